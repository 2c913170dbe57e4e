"""The tables in a package's folder: what its own files do not say about it."""

import re
from functools import cache
from typing import Literal, TypeVar

from cudafit.catalog.specs import package_name, specs
from cudafit.catalog.tables import Row, load
from cudafit.model.ranges import matches
from cudafit.model.version import Version

_DEEPEST_BRACKETS = 4


class PackageRow(Row, frozen=True, kw_only=True):
    """Every range is in pip's syntax, and every condition that is given must hold."""

    package: str
    """By default its folder's name. A row about one of the package's parts names that part."""
    versions: str = ""


class Clash(PackageRow, frozen=True, kw_only=True):
    """Another package with which it fails."""

    other: str
    when: Literal["listed", "unmet", "newer", "differs"] = "listed"
    """The other is in `other_versions`, or outside the requirement, or later, or not equal."""
    other_versions: str = ""
    instead: str = ""
    """The versions of the other to install, for a listed clash. A plan takes every one that covers
    a release, so they must overlap."""
    severity: Literal["error", "warning"] = "error"
    """A warning where only some feature breaks."""
    os: str | None = None
    effect: str
    unless_variable: str | None = None


class Needs(PackageRow, frozen=True, kw_only=True):
    cudnn: Version | None = None
    cpu_flag: str | None = None
    linux_driver: Version | None = None
    windows_driver: Version | None = None
    """These two are given where they are more than its CUDA needs."""


class KnownFault(PackageRow, frozen=True, kw_only=True):
    """A fault that the binaries do not show."""

    code: str = "known-bug"
    severity: Literal["error", "warning"]
    capabilities: tuple[Version, ...] = ()
    without_native_code: bool = False
    several_gpus: bool = False
    cuda: str = ""
    libraries: tuple[tuple[str, str], ...] = ()
    """Pairs of a library's stem and its versions."""
    calls: tuple[str, ...] = ()
    """How the calls that meet it start, if the rest works."""
    summary: str
    effect: str
    fix: str


class FieldReport(PackageRow, frozen=True, kw_only=True):
    """What someone saw on a real GPU. A report of failure is kept as narrow as its evidence."""

    outcome: Literal["works", "fails"]
    os: str | None = None
    via: str | None = None
    """How CUDA and cuDNN were installed: conda, system, or the package's own extra."""
    capabilities: tuple[Version, ...] = ()
    cuda: str = ""
    cudnn: str = ""
    text: str
    """What was seen, in one sentence."""


class Recipe(PackageRow, frozen=True, kw_only=True):
    """What upstream compiles a release with."""

    os: Literal["linux", "windows"]
    cuda: Version | None = None
    """The one toolkit that was tested, for a package that names one."""
    cudas: tuple[Version, ...] = ()
    """The toolkits of upstream's own builds, oldest first, for a package that has several."""
    accepts_cuda: str = ""
    """Every toolkit that its source is known to accept; empty if that is not known."""
    cudnn: Version | None = None
    """The tested one, or the oldest in upstream's own builds."""
    compiler: str
    bazel: Version | None = None
    pythons: tuple[Version, ...]


class CxxAbi(PackageRow, frozen=True, kw_only=True):
    """The value of _GLIBCXX_USE_CXX11_ABI in upstream's wheels for Linux on x86-64."""

    cxx11: bool


class CxxStandard(PackageRow, frozen=True, kw_only=True):
    """The oldest C++ that these headers accept. One that ends in a slash is a whole folder."""

    least: int
    headers: tuple[str, ...]


class Api(PackageRow, frozen=True, kw_only=True):
    """Names that only these versions have. A dotted name covers everything below it."""

    kind: Literal["name", "attribute", "keyword", "header", "symbol", "field", "pattern"] = "name"
    """The first three are Python's. A keyword is `under` its callable, and is known only of a
    library. A field is written after its struct and a dot."""
    under: str = ""
    """The module that holds the names."""
    names: str
    """For a pattern, the words that describe what it matches."""
    pattern: str = ""
    """In `re`'s syntax. ARGUMENT stands for one argument of a call, with its brackets balanced."""
    unless_in_file: str = ""
    """Text that shows a file to be written for the later versions."""
    sign: str = ""
    """Text that every match of the pattern has, by which a file is ruled out quickly."""
    instead: str = ""
    """What porting the code takes."""
    unless: str = ""
    """A package with which the later versions have the names too."""
    capabilities: tuple[Version, ...] = ()
    """If given, the limit holds only on these GPUs, and only for a name that has another row."""
    is_addition: bool = False
    """One of the thousands of harvested names that came with some release."""


R = TypeVar("R", bound=PackageRow)
TABLES: dict[type, str] = {Clash: "clashes", Needs: "needs", KnownFault: "known_faults"}
TABLES |= {FieldReport: "field_reports", Recipe: "recipes", CxxAbi: "cxx_abi", Api: "apis"}
TABLES |= {CxxStandard: "cxx_standards"}
_found: dict[tuple[type, str, str], tuple[PackageRow, ...]] = {}


def all_rows(kind: type[R]) -> tuple[R, ...]:
    return load(TABLES[kind], kind)


def rows_for(kind: type[R], distribution: str, version: str) -> tuple[R, ...]:
    """The rows of a table that cover one release."""
    if (key := (kind, distribution, version)) not in _found:
        name = package_name(distribution)
        own = (row for row in all_rows(kind) if row.package == name)
        _found[key] = tuple(row for row in own if matches(version, row.versions))
    return _found[key]  # type: ignore[return-value]


@cache
def source_pattern(pattern: str) -> re.Pattern[str]:
    """That of an `Api` or a port."""
    inside = r"[^()]*"
    for _ in range(_DEEPEST_BRACKETS):
        inside = rf"(?:[^()]|\({inside}\))*"
    return re.compile(pattern.replace("ARGUMENT", rf"(?:[^(),]|\({inside}\))*"))


def calls_with_faults() -> list[str]:
    return [call for row in all_rows(KnownFault) for call in row.calls]


def field_reports(
    distribution: str, version: str, os: str, via: str, cuda: Version | None
) -> list[FieldReport]:
    """The caller still has to compare them with its GPUs and its cuDNN."""
    rows = rows_for(FieldReport, distribution, version)
    near = (row for row in rows if row.os in (None, os) and row.via in (None, via))
    return [row for row in near if matches(str(cuda), row.cuda)]


@cache
def apis(kind: str) -> dict[str, Api]:
    """By full name. A row in apis.toml goes before the harvested one for that name."""
    every = (*load("added", Api), *load("removed", Api), *all_rows(Api))
    rows = [row for row in every if row.kind == kind and not row.capabilities]
    if kind == "pattern":
        return {row.names: row for row in rows}
    return {f"{row.under}.{name}".lstrip("."): row for row in rows for name in row.names.split()}


@cache
def api_of(name: str) -> tuple[str, Api] | None:
    """The longest known name that a dotted name starts with, and its row."""
    while name and name not in apis("name"):
        name = name.rpartition(".")[0]
    return (name, apis("name")[name]) if name else None


@cache
def modules_with_apis() -> frozenset[str]:
    parts = (name.split(".") for name in apis("name"))
    return frozenset(".".join(each[:end]) for each in parts for end in range(1, len(each)))


@cache
def packages_by_module() -> dict[str, str]:
    """The top-level modules whose use is followed in a project's source."""
    with_names = {name.partition(".")[0]: row.package for name, row in apis("name").items()}
    return with_names | {spec.import_name: spec.name for spec in specs() if spec.import_name}
