"""Mechanical rewrites that let old source work with later releases, and keep its meaning."""

import re
from functools import cache
from typing import Literal

from msgspec import field

from cudafit.catalog.facts import PackageRow
from cudafit.catalog.tables import load

Language = Literal["python", "native", "python-build", "shell", "make", "cmake"]
"""`python` is code outside strings; `python-build` is a Python file that sets compiler flags."""


class Port(PackageRow, frozen=True, kw_only=True):
    """A row has either `renames` or a `pattern`. `versions` are those that need the pattern."""

    summary: str
    renames: dict[str, str] = field(default_factory=dict)
    """For a dotted Python name, another or an expression. It covers the names below it too, and
    applies to the releases that lack the name."""
    languages: tuple[Language, ...] = ("python",)
    pattern: str = ""
    """In `re`'s syntax. ARGUMENT stands for one argument of a call, with its brackets balanced."""
    becomes: str = ""
    in_files: str = ""
    """A pattern that the file must match from its start."""
    include: str = ""
    """A header that the new text needs."""
    ports: str = ""
    """A pattern for the removed names that it deals with."""
    only_with_uses: bool = False
    """It applies only to a project that uses one of those names."""
    example: str
    """In its first language. It fails before the rewrite, and passes after it."""


def ports() -> tuple[Port, ...]:
    return load("ports", Port)


@cache
def renames() -> dict[str, tuple[str, Port]]:
    return {old: (new, row) for row in ports() for old, new in row.renames.items()}


def can_be_ported(name: str) -> bool:
    """For a name in the tables of removed names, which may be that of a whole module."""
    by_rename = (
        f"{old}.".startswith(f"{name}.") or name.startswith(f"{old}.") for old in renames()
    )
    return any(by_rename) or any(re.fullmatch(row.ports, name) for row in ports())
