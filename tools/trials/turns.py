"""When each limit was first passed by a release, and for which Pythons."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudafit.catalog.libraries import FOLDER
from cudafit.catalog.trials import turns
from cudafit.model.ranges import matches
from cudafit.model.requirement import parse_requirements
from tools.harvest.index import Index
from tools.harvest.projects import LINUX
from tools.names.libraries import stated_in
from tools.names.wheels import cached


def add_turns(limits: Sequence[str], majors: Sequence[str], cache: Path) -> None:
    """The past does not change, so the rows that are there stay."""
    known = {(str(each.limit), each.is_major) for each in turns()}
    for own, is_major in ((limits, False), (majors, True)):
        new = [each for each in own if (each, is_major) not in known]
        text = "".join(_rows(Index(), new, is_major, cache))
        with (FOLDER / "turns.toml").open("a", encoding="utf-8") as file:
            file.write(text)


def _rows(index: Index, limits: Sequence[str], is_major: bool, cache: Path) -> Iterator[str]:
    for limit in parse_requirements(tuple(limits)):
        releases = index.releases(limit.name, LINUX)
        first = next(each for each in releases if not matches(each.version, limit.specifier))
        pythons = [each for each in first.pythons if each.major == 3]
        if first.platform != LINUX:
            # Some indexes do not say which Pythons a pure wheel is for.
            with zipfile.ZipFile(cached(index, first, cache, whole=False)) as archive:
                allowed = stated_in(archive).get("requires_python", "")
            pythons = [each for each in pythons if matches(f"{each}.99", allowed)]
        yield f'\n[[row]]\nname = "{limit.name}"\nbefore = "{limit.specifier}"\n'
        # Wheels for new Pythons are added later.
        first = first._replace(wheels=first.wheels[::-1])
        yield f'released = {index.upload(first).date}\npython = "{pythons[0]}"\n'
        yield "is_major = true\n" if is_major else ""
        yield f'source = "{first.wheels[0].file}"\n'
