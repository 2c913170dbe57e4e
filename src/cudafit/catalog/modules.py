"""Which distribution holds a module, and which others it brings, as read from wheels."""

import sys
from collections.abc import Iterable
from functools import cache

import msgspec

from cudafit.catalog.specs import specs
from cudafit.catalog.tables import CATALOG, Row, load

FILE = CATALOG / "modules.tsv"
STANDARD_LIBRARY = "python"
"""Stands in the table for a distribution, in the rows of Python's own modules."""


class _Usual(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    module: str
    distribution: str


class _Wrapper(Row, frozen=True, kw_only=True):
    module: str
    imports: str


def cells_of(line: str) -> list[str]:
    """The distribution, what was read, its modules and its requirements."""
    return f"{line}\t\t".split("\t")[:4]


@cache
def _rows() -> list[list[str]]:
    return [cells_of(line) for line in FILE.read_text("utf-8").splitlines()[1:]]


@cache
def _holders() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for distribution, _, modules, _ in _rows():
        for module in modules.split():
            found.setdefault(module, []).append(distribution)
    return found


@cache
def requirements_by_name() -> dict[str, list[str]]:
    return {name: own.split() for name, _, _, own in _rows()}


def with_requirements(distributions: Iterable[str]) -> dict[str, bool]:
    """These and all that they bring, each with whether its own requirements are known.

    Those are of one recent release, and an older one may require others.
    """
    requires = requirements_by_name()
    found: dict[str, bool] = {}
    waiting = [*distributions]
    while waiting:
        if (name := waiting.pop()) not in found:
            found[name] = name in requires
            waiting += requires.get(name, ())
    return found


@cache
def _usual() -> dict[str, str]:
    own = {spec.import_name: spec.name for spec in specs() if spec.import_name}
    return own | {row.module: row.distribution for row in load("modules", _Usual)}


@cache
def _namespaces() -> frozenset[str]:
    parts = (module.split(".") for module in _holders() if "." in module)
    above = {".".join(each[:end]) for each in parts for end in range(1, len(each))}
    return frozenset(above - _holders().keys())


def is_shared(module: str) -> bool:
    """Whether other distributions put their modules inside this one."""
    return any(each.startswith(f"{module}.") for each in _holders())


def is_standard(module: str) -> bool:
    """Whether some Python, 2 or 3, comes with this top-level module."""
    is_listed = STANDARD_LIBRARY in _holders().get(module, ())
    return is_listed or module in sys.stdlib_module_names or module == "__main__"


def top_level(name: str) -> str:
    """The first part of a dotted name, or more of it in a namespace such as google.protobuf."""
    module, *rest = name.removesuffix(".*").split(".")
    while rest and module in _namespaces():
        module += f".{rest.pop(0)}"
    return module


@cache
def imported_with(name: str) -> tuple[str, ...]:
    """Its top-level module, and any that it imports although its package does not require it."""
    rows = (row for row in load("wrappers", _Wrapper) if f"{name}.".startswith(f"{row.module}."))
    return (top_level(name), *(row.imports for row in rows))


def distributions_of(module: str) -> tuple[str, ...]:
    """All that are known to hold it, the usual one first."""
    module = top_level(module)
    if is_standard(module):
        return ()
    usual = [_usual()[module]] if module in _usual() else []
    return tuple(dict.fromkeys([*usual, *_holders().get(module, ())]))


def modules_of(distribution: str) -> list[str]:
    return [module for row in _rows() if row[0] == distribution for module in row[2].split()]


def is_known_distribution(name: str) -> bool:
    """Whether one of its wheels was read."""
    return any(row[0] == name for row in _rows())
