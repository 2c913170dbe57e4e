"""Compares a package's releases, and says which of them have each name that came or went."""

from __future__ import annotations

import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec
from packaging.utils import parse_wheel_filename

from cudafit.model.version import Version
from tools.names.native_names import Headers
from tools.names.python_names import Modules, really_import
from tools.names.wheels import Wheel


class Subject(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One table of subjects.toml, which explains the keys."""

    module: str = ""
    skipped: str = "$^"
    imported: tuple[str, ...] = ()
    added_since: str = ""
    headers: str = "$^"
    declaring: str = "$^"
    symbols: str = "$^"
    namespace: str = ""
    structs: tuple[str, ...] = ()
    kept_in: str = ""
    kept_advice: str = ""
    starts: tuple[str, ...] = ()
    true_test: str = "(?!)"
    refuses_before: dict[str, str] = {}
    deep: str = "$^"
    files: str = "$^"
    renamed: dict[str, str] = {}
    advice: dict[str, str] = {}

    @property
    def curated(self) -> list[str]:
        """The Python names that are looked for even if they are private or deep."""
        names = (name for key in (*self.renamed, *self.advice) for name in key.split())
        return [n for n in names if self.module and re.fullmatch(rf"{self.module}(\.\w+)+", n)]


class Name(NamedTuple):
    kind: str
    text: str


class Change(NamedTuple):
    name: Name
    versions: str
    having: Wheel
    lacking: Wheel
    """It is the release before or after the one that has the name."""


def removals(
    subject: Subject, series: Sequence[Sequence[Wheel]], pythons: dict[Version, str]
) -> list[Change]:
    wheels = [wheel for each in series for wheel in each]
    if subject.imported:
        found = _by_importing(subject, wheels, pythons)
    else:
        names = {name for wheel in wheels for name in _candidates(subject, wheel)}
        names |= {Name("name", text) for text in subject.curated}
        found = {wheel: set(_present(subject, wheel, names)) for wheel in wheels}
    removed = {}
    for old, new in (pair for each in series for pair in pairwise(each)):
        for name in found[old] - found[new]:
            later = [wheel for wheel in wheels if wheel.release >= new.release]
            lacking = [wheel.release for wheel in later if name not in found[wheel]]
            if len(lacking) == len(later):
                limit = f"<{str(new.release).removesuffix('.0')}"
                removed.setdefault(name, Change(name, limit, old, new))
            elif subject.imported and name in found[wheels[-1]]:
                # Only an import is sure enough to show that a name left and came back.
                gap = ",".join(f"!={release}.*" for release in lacking)
                removed.setdefault(name, Change(name, gap, old, new))
    return [each for each in removed.values() if not _goes_with_its_module(each, removed)]


def removed_files(subject: Subject, wheels: Sequence[Wheel], known: list[Change]) -> list[Change]:
    """Modules whose names live on as words, since they moved into another package."""
    found = [Modules(wheel.path, subject.module).names for wheel in wheels]
    taken, removed = {each.name.text for each in known}, []
    for at, (old, new) in enumerate(pairwise(wheels)):
        for text in found[at].difference(*found[at + 1 :], taken):
            if re.fullmatch(subject.files, text) and not re.search(subject.skipped, text):
                limit = f"<{str(new.release).removesuffix('.0')}"
                removed.append(Change(Name("name", text), limit, old, new))
    return removed


def additions(subject: Subject, series: Sequence[Sequence[Wheel]]) -> list[Change]:
    """The newest release's Python names of which no release before some point has a trace."""
    wheels = [wheel for each in series for wheel in each]
    newest = Modules(wheels[-1].path, subject.module)
    # Most classes at the top are compiled, and got their stubs releases after they came.
    names = {*newest.candidates(re.compile(rf"{subject.skipped}|^\w+\.[A-Z]"))}
    found = {}
    for wheel in wheels:
        modules = Modules(wheel.path, subject.module)
        found[wheel] = {name for name in names if modules.has(name)}
    added = {}
    for old, new in (pair for each in series for pair in pairwise(each)):
        earlier = (found[wheel] for wheel in wheels if wheel.release <= old.release)
        fresh = found[new].difference(*earlier)
        for text in fresh if new.release >= Version(subject.added_since) else ():
            limit = f">={str(new.release).removesuffix('.0')}"
            added.setdefault(name := Name("name", text), Change(name, limit, new, old))
    return [each for each in added.values() if not _goes_with_its_module(each, added)]


def _goes_with_its_module(change: Change, changes: dict[Name, Change]) -> bool:
    above = changes.get(Name("name", change.name.text.rpartition(".")[0]))
    return above is not None and above.versions == change.versions


def _candidates(subject: Subject, wheel: Wheel) -> Iterator[Name]:
    if subject.module:
        listed = Modules(wheel.path, subject.module).candidates(
            re.compile(subject.skipped), subject.deep
        )
        yield from (Name("name", text) for text in listed)
    headers = Headers(wheel.path)
    yield from (Name("header", p) for p in headers.paths if re.fullmatch(subject.headers, p))
    for code in headers.code(subject.declaring):
        for found in re.finditer(subject.symbols, code):
            yield Name("symbol", subject.namespace + "".join(found.groups("")))
    for struct in subject.structs:
        yield from (Name("field", f"{struct}.{field}") for field in headers.fields(struct))


def _present(subject: Subject, wheel: Wheel, names: set[Name]) -> Iterator[Name]:
    modules, headers = Modules(wheel.path, subject.module), Headers(wheel.path)
    fields = {f"{each}.{field}" for each in subject.structs for field in headers.fields(each)}
    tests = {"name": modules.has, "symbol": headers.has_symbol}
    tests |= {"header": headers.paths.__contains__, "field": fields.__contains__}
    return (name for name in names if tests[name.kind](name.text))


def _by_importing(
    subject: Subject, wheels: Sequence[Wheel], pythons: dict[Version, str]
) -> dict[Wheel, set[Name]]:
    def ask(wheel: Wheel, names: set[str], listing: tuple[str, ...]) -> set[str]:
        tag = next(iter(parse_wheel_filename(wheel.path.name)[3])).interpreter
        python = pythons[Version(f"{tag[2]}.{tag[3:]}")]
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel.path) as archive:
            archive.extractall(folder)
            return really_import(python, subject.module, names, listing, Path(folder))[1]

    listed = {name for wheel in wheels for name in ask(wheel, set(), subject.imported)}
    names = {name for name in listed if not re.search(subject.skipped, name)} | {*subject.curated}
    return {wheel: {Name("name", text) for text in ask(wheel, names, ())} for wheel in wheels}
