"""Writes catalog/library/trials/NAME.toml, by installing releases of NAME and importing them.

    python -m tools.trials CACHE [NAME...] --python python3.11 --python python3.9 --framework WHEEL
    python -m tools.trials CACHE turns         # adds new limits to catalog/library/turns.toml

It runs the code of those packages, so use a machine that holds nothing of value. A release is
tried with the first Python for which it has a wheel, and with the next if no limit cures it.
"""

from __future__ import annotations

import argparse
import datetime
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby, pairwise
from operator import attrgetter
from pathlib import Path

import msgspec

from cudafit.catalog.libraries import FOLDER
from cudafit.model.ranges import matches
from tools.harvest.index import Index, Listed
from tools.harvest.projects import LINUX
from tools.names.wheels import minor_of
from tools.trials.trial import Environment, Outcome, Subject
from tools.trials.turns import add_turns

_FIRST_SAMPLES = 4
_MOST_PYTHONS = 2
_SOURCE = "a fresh install of each release that was tried"


class _Subjects(msgspec.Struct, forbid_unknown_fields=True):
    limits: list[str]
    majors: list[str]
    packages: dict[str, Subject]


def _outcome(listed: Listed, subject: Subject, every: Sequence[Environment]) -> Outcome | None:
    usable = [each for each in every if each.version in listed.pythons]
    first = None
    for environment in usable[: 1 if subject.on_framework else _MOST_PYTHONS]:
        found = environment.try_release(f"{listed.name}=={listed.version}", subject)
        print(listed.name, listed.version, found, flush=True)
        if found and (found.needs or not found.error):
            return found._replace(later_error=first.error if first else "")
        first = first or found
    return first


def sampled(count: int, outcome: Callable[[int], Outcome | None]) -> list[int]:
    """The places to try: a few, and then the middle of each gap whose ends fail differently."""

    def kind(at: int) -> object:
        found = outcome(at)
        return found and (found.needs, bool(found.error), bool(found.later_error))

    places = {(count - 1) * step // _FIRST_SAMPLES for step in range(_FIRST_SAMPLES + 1)}
    while middles := {
        (low + high) // 2
        for low, high in pairwise(sorted(places))
        if kind(low) != kind(high) and high - low > 1
    }:
        places |= middles
    return sorted(places)


def _rows(
    releases: Sequence[Listed], trial: Callable[[Listed], Outcome | None], tries_all: bool = False
) -> Iterator[str]:
    outcome = cache(lambda at: trial(releases[at]))
    places = range(len(releases)) if tries_all else sampled(len(releases), outcome)
    tried = [(releases[at].version, outcome(at)) for at in places]
    for _, group in groupby(tried, lambda pair: pair[1] and pair[1].kind):
        own = [*group]
        if found := own[-1][1]:
            row = {"tried": [version for version, _ in own], "python": str(found.python)}
            row |= {"needs": found.needs, "holds": found.holds, "error": found.error}
            row |= {"later_error": found.later_error}
            yield "\n[[row]]\n"
            yield from (f"{key} = {json.dumps(value)}\n" for key, value in row.items() if value)


def main() -> None:
    file = Path(__file__).with_name("subjects.toml")
    subjects = msgspec.toml.decode(file.read_bytes(), type=_Subjects)
    parser = argparse.ArgumentParser(description="Writes catalog/library/trials/NAME.toml.")
    parser.add_argument("cache", type=Path, help="holds the environments")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--python", action="append", default=[], help="the newest first")
    parser.add_argument("--framework", default="", help="a CPU wheel for the first Python")
    options = parser.parse_args()
    every = [
        Environment(python, options.cache, subjects.limits, options.framework)
        for python in options.python
    ]
    pythons = {each.version for each in every}
    start = f"# Written by `python -m tools.trials`.\nchecked = {datetime.date.today()}\n"
    for name in options.names or (*subjects.packages, "turns"):
        if name == "turns":
            add_turns(subjects.limits, subjects.majors, options.cache)
            continue
        subject = subjects.packages[name]
        listed = (r for r in Index().releases(name, LINUX) if pythons.intersection(r.pythons))
        releases = [each for each in listed if matches(each.version, subject.versions)]
        # A release may have both a pure wheel and one for Linux.
        key = minor_of if subject.by_minor else attrgetter("version")
        releases = [*{key(each): each for each in releases}.values()]
        head = f'{start}name = "{name}"\nsource = "{_SOURCE}"\n'
        rows = _rows(releases, partial(_outcome, subject=subject, every=every), subject.every)
        (FOLDER / "trials" / f"{name}.toml").write_text("".join([head, *rows]), "utf-8")


if __name__ == "__main__":
    main()
