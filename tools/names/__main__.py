"""Writes each package's removed.toml and added.toml.

python -m tools.names CACHE torch numpy --python python3.7 --python python3.12 --confirm PYTHON
"""

from __future__ import annotations

import argparse
import datetime
import json
import subprocess
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from cudafit.catalog.libraries import FOLDER, libraries
from cudafit.catalog.tables import CATALOG
from cudafit.model.ranges import matches, public
from cudafit.model.version import Version
from tools.harvest.index import Index
from tools.names.compare import Change, Subject, additions, removals, removed_files
from tools.names.libraries import releases_table
from tools.names.native_names import Headers
from tools.names.python_names import Modules, really_import
from tools.names.wheels import SERIES, Wheel, wheels_of

_SUBJECTS = msgspec.toml.decode(
    Path(__file__).with_name("subjects.toml").read_bytes(), type=dict[str, Subject]
)
_HEADER = "# Written by `python -m tools.names`. The replacements are in its subjects.toml.\n"


def _confirmed(subject: Subject, found: list[Change], python: str) -> list[Change]:
    """Drops each name that an installed release has although it should not."""
    names = [each.name.text for each in found if each.name.kind == "name"]
    try:
        version, there = really_import(python, subject.module, names)
    except subprocess.CalledProcessError:
        print(f"{python} could not import {subject.module}.", file=sys.stderr)
        return found
    lacking = (each for each in found if not matches(public(version), each.versions))
    wrong = {each.name.text for each in lacking} & there
    print(f"{subject.module} {version} was imported. It still has:", *sorted(wrong) or ["none"])
    return [each for each in found if each.name.text not in wrong]


def _replacements(subject: Subject, found: list[Change], newest: Wheel) -> Iterator[str]:
    modules, headers = Modules(newest.path, subject.module), Headers(newest.path)
    for old, new in subject.renamed.items():
        if all(each.name.text != old for each in found):
            print(f"{old} has a replacement, and no row.", file=sys.stderr)
        is_own = subject.module and new.startswith(f"{subject.module}.")
        is_native = "." not in old and new.isidentifier()
        if (is_own and not modules.has(new)) or (is_native and not headers.has_symbol(new)):
            sys.exit(f"{new}, which is to replace {old}, is not in {newest.path.name}")
    for text in (each.name.text for each in found):
        globs = ((glob, words) for key, words in subject.advice.items() for glob in key.split())
        advice = next((words for glob, words in globs if fnmatchcase(text, glob)), "")
        kept = subject.kept_in + text.removeprefix(subject.module)
        if text in subject.renamed:
            yield f"{subject.renamed[text]} replaces {text}"
        elif subject.kept_in and not advice and "/" not in text and modules.has(kept):
            yield subject.kept_advice
        else:
            yield advice


def _table(subject: Subject, found: list[Change], replacements: Iterable[str]) -> Iterator[str]:
    rows = defaultdict(list)
    for each, instead in zip(found, replacements, strict=True):
        old, new = (" ".join(w.path.name.split("-")[:2]) for w in (each.having, each.lacking))
        source = f"in the {old} wheel, and not in {new}".replace("_", "-")
        rows[each.lacking.release, each.versions, each.name.kind, instead, source] += [each]
    for (_, versions, kind, instead, source), own in sorted(rows.items()):
        under = subject.module if kind == "name" else ""
        names = sorted(each.name.text.removeprefix(under).lstrip(".") for each in own)
        lines = textwrap.wrap(" ".join(names), 100, break_long_words=False, break_on_hyphens=False)
        values = {"versions": versions, "kind": kind, "under": under, "instead": instead}
        yield "\n[[row]]\n"
        yield from (f"{key} = {json.dumps(value)}\n" for key, value in values.items() if value)
        yield f'source = "{source}"\n'
        yield "names = '''" + "\n".join(["", *lines] if lines[1:] else lines) + "'''\n"


def _version_of(python: str) -> Version:
    said = subprocess.check_output([python, "--version"], text=True)
    return Version(said.split()[1]).cut(2)


def _write_releases(index: Index, name: str, cache: Path) -> None:
    head = f"# Written by `python -m tools.names`.\nchecked = {datetime.date.today()}\n"
    rows = releases_table(index, name, _SUBJECTS[name], cache)
    text = "".join([head, f'name = "{name}"\n', *rows])
    (FOLDER / f"{name}-releases.toml").write_text(text, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Writes each package's removed.toml and added.toml."
    )
    parser.add_argument("cache", type=Path, help="keeps the text of the wheels between runs")
    parser.add_argument("subjects", nargs="+", choices=_SUBJECTS)
    parser.add_argument("--python", action="append", default=[], help="one to import wheels with")
    parser.add_argument("--confirm", action="append", default=[], help="a Python with the package")
    options = parser.parse_args()
    options.cache.mkdir(exist_ok=True)
    index, pythons = Index(), {_version_of(python): python for python in options.python}
    for name in options.subjects:
        subject = _SUBJECTS[name]
        if name in libraries() and not subject.module:
            _write_releases(index, name, options.cache)
            continue
        usable = tuple(pythons) if subject.imported else ()
        series = [[*wheels_of(index, each, options.cache, usable)] for each in SERIES[name]]
        found = removals(subject, series, pythons)
        found += removed_files(subject, series[-1], found)
        added = additions(subject, series) if subject.added_since else []
        for python in options.confirm if subject.module and not subject.imported else ():
            found, added = (_confirmed(subject, each, python) for each in (found, added))
        head = f"{_HEADER}checked = {datetime.date.today()}\n"
        file = CATALOG / "packages" / name / "removed.toml"
        if not subject.module:
            # What comes with the toolkit is known by the toolkit's version.
            file, head = CATALOG / "nvidia/removed" / f"{name}.toml", f'{head}package = "cuda"\n'
        elif name in libraries():
            file, head = FOLDER / f"{name}.toml", f'{head}package = "{name}"\n'
            _write_releases(index, name, options.cache)
        file.parent.mkdir(exist_ok=True)
        replacements = _replacements(subject, found, series[-1][-1])
        file.write_text(head + "".join(_table(subject, found, replacements)), "utf-8")
        if added:
            text = "".join(
                [head, "is_addition = true\n", *_table(subject, added, [""] * len(added))]
            )
            file.with_name("added.toml").write_text(text, "utf-8")
        count = sum(map(len, series))
        print(f"{name}: {len(found)} names went and {len(added)} came, in {count} wheels")


if __name__ == "__main__":
    main()
