"""Packages without GPU code whose releases drop names that projects use, such as transformers.

A library's names are a table of their own, which is loaded only if a project imports that library.
"""

import re
from functools import cache

import msgspec

from cudafit.catalog.facts import Api
from cudafit.catalog.tables import CATALOG, Row, load
from cudafit.model.ranges import overlap
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version

FOLDER = CATALOG / "library"


class Library(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    module: str
    held_by: str = ""
    """A package whose pin may hold it back, by requirements that were not read."""
    is_for_extras: bool = False
    """Programs often run without coming to their uses of it, so a lost name is only a doubt."""


class Need(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a release cannot be imported without, although its metadata does not say so."""

    package: str
    versions: str
    name: str = ""
    """The name that it uses. Without one, it tests the version itself."""
    error: str = ""
    """Given if the need was not read from its code, but shown by running it."""

    @property
    def reason(self) -> str:
        """It follows the release's name in a sentence."""
        wanted = f"{self.package}{self.versions}"
        if self.error:
            return f'needs {wanted}: on another release, a small program ended in "{self.error}"'
        uses = f"uses {self.name} as it is imported, which needs" if self.name else "accepts only"
        return f"{uses} {wanted}"


class _FailedPair(Row, frozen=True, kw_only=True):
    name: str
    version: str
    package: str
    versions: str
    """Those of the package with which it was not seen to fail."""
    error: str


class LibraryRelease(Row, frozen=True, kw_only=True):
    """A minor release, as read from its last wheel."""

    name: str
    first: str
    last: str
    pythons: tuple[Version, Version]
    """The oldest and the newest."""
    requires: tuple[str, ...] = ()
    """Those on other libraries, and on the packages of the catalog."""
    made_for: tuple[str, ...] = ()
    """The frameworks that its extras of the same name require."""
    needs: tuple[Need, ...] = ()


class Withdrawn(Row, frozen=True, kw_only=True):
    """Releases that projects ask for, and that the usual index does not give."""

    name: str
    versions: str = ""
    pythons: str = ""
    """Those on which it fails. Older ones have only tools that still accept it."""
    what: str
    """It follows the name in a sentence."""
    instead: str
    is_certain: bool = True
    """False if only some releases of pip refuse it, which does not bear on a lock file."""
    is_only_unbuildable: bool = False
    """The index has its source, which older tools can build, so a plan keeps it."""
    successor: str = ""
    """The package that a plan takes in its place."""


class Leftover(Row, frozen=True, kw_only=True):
    name: str
    since: str
    """The first release that brings the other package."""
    leaves: str
    breaks: tuple[str, ...]
    """The releases that use that package if it is there, and then cannot be imported."""


class WheelSpans(Row, frozen=True, kw_only=True):
    """For each Python, the runs of releases that have a wheel for Linux on x86-64."""

    name: str
    by_python: dict[str, tuple[tuple[str, str], ...]]


class Changed(Row, frozen=True, kw_only=True):
    """Something that old code does, and that can fail on a framework's later releases."""

    package: str
    what: str
    pattern: str = ""
    """It is searched for in each statement."""
    example: str
    error: str = ""
    """How the example ends on the release that `source` names."""
    versions: str = ""
    """Those on which it is known to work still."""
    is_for_some_inputs: bool = False
    """It works on most inputs, so it raises no doubt in a branch that may never run."""
    sign: str = ""
    """If given, files with this text are searched whole, however new the code is."""
    still_accepted: tuple[str, ...] = ()
    """Keywords that have left the signatures, and that work all the same."""


class GpuCall(Row, frozen=True, kw_only=True):
    call: str
    least: Version
    """The compute capability below which it raises an error."""


class Implied(Row, frozen=True, kw_only=True):
    keyword: str
    value: str
    imports: str


class _Repository(Row, frozen=True, kw_only=True):
    address: str


@cache
def libraries() -> dict[str, Library]:
    """By name. Each stands before those that it requires."""
    return {each.name: each for each in load("library_list", Library)}


@cache
def library_modules() -> dict[str, str]:
    return {each.module: each.name for each in libraries().values()}


@cache
def library_names(module: str) -> dict[str, Api]:
    """By full name. Empty for a module that is not a library's."""
    rows = (row for row in _rows(module) if row.kind == "name")
    return {f"{row.under}.{name}": row for row in rows for name in row.names.split()}


@cache
def library_keywords(module: str) -> tuple[Api, ...]:
    return tuple(row for row in _rows(module) if row.kind == "keyword")


def _rows(module: str) -> tuple[Api, ...]:
    return load(library_modules()[module], Api) if module in library_modules() else ()


def releases_as_read(name: str) -> tuple[LibraryRelease, ...]:
    return load(f"{name}-releases", LibraryRelease)[::-1]


@cache
def library_releases(name: str) -> tuple[LibraryRelease, ...]:
    """Newest first. A need that was seen takes the place of the lower one that was read."""
    failed = {row.version: row for row in load("pairs", _FailedPair) if row.name == name}

    def as_seen(release: LibraryRelease) -> LibraryRelease:
        if (row := failed.get(release.last)) is None:
            return release
        seen = Need(row.package, row.versions, error=row.error)
        kept = (n for n in release.needs if not (n.package == row.package and n.versions[0] == ">"))
        return msgspec.structs.replace(release, needs=(seen, *kept))

    return tuple(map(as_seen, releases_as_read(name)))


@cache
def withdrawn() -> dict[str, Withdrawn]:
    return {row.name: row for row in load("withdrawn", Withdrawn)}


@cache
def wheel_spans() -> dict[str, WheelSpans]:
    return {row.name: row for row in load("wheel_spans", WheelSpans)}


def pythons_with_wheel(pin: Requirement) -> list[Version]:
    """Oldest first. Empty for a release that is later than the catalog."""
    return sorted(
        Version(python)
        for python, spans in wheel_spans()[pin.name].by_python.items()
        if any(overlap(pin.specifier, f">={first},<={last}") for first, last in spans)
    )


def leftovers() -> tuple[Leftover, ...]:
    return load("leftovers", Leftover)


def changed_behaviour() -> tuple[Changed, ...]:
    return load("changed", Changed)


@cache
def gpu_calls() -> tuple[GpuCall, ...]:
    return load("gpu_calls", GpuCall)


def implied_imports() -> tuple[Implied, ...]:
    return load("implied", Implied)


def is_settled_repository(address: str) -> bool:
    """Whether its latest commit is known to ask for no particular release of anything."""
    known = "|".join(re.escape(row.address) for row in load("repositories", _Repository))
    return bool(re.search(rf"(?i)[/@](?:{known})(?:\.git)?(?![\w.-])", address))
