"""What became of old releases that were installed afresh and imported, and when packages turned."""

import datetime
from functools import cache
from typing import Literal, NamedTuple

import msgspec

from cudafit.catalog.tables import Row, load
from cudafit.model.ranges import version_key
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version


class Trial(Row, frozen=True, kw_only=True):
    """Releases of one package that behaved alike, with no unlike one tried between them."""

    name: str
    tried: tuple[str, ...]
    python: Version
    needs: tuple[str, ...] = ()
    """The limits without which the import failed, and with which it worked."""
    holds: tuple[str, ...] = ()
    """The limits that the install kept by itself."""
    error: str = ""
    """The first failure. Without `needs`, no limit cured it."""
    later_error: str = ""
    """A failure on a later Python, which no limit cured."""

    def incurable_on(self, python: Version) -> str:
        if python > self.python and self.later_error:
            return self.later_error
        return self.error if python >= self.python and not self.needs else ""


class Turn(Row, frozen=True, kw_only=True):
    """The first release past a limit that older packages or older code may need."""

    name: str
    before: str
    released: datetime.date
    python: Version
    """The oldest on which that release installs."""
    is_major: bool = False
    """Code from before it is in doubt. The others break only packages that were not ready."""

    @property
    def limit(self) -> Requirement:
        return Requirement(self.name, self.before)


class Unstated(Turn, frozen=True, kw_only=True):
    """From this release on, the package needs more of another than its metadata says."""

    needs: str
    imported_by: tuple[str, ...] = ()
    """The packages that import it as they start, and that do not cap it."""
    only_for: str = ""
    """What fails, if the import itself works. That makes it only a doubt."""
    limits_the_other: bool = False
    """The fix meets the need, since the earlier releases are too old to go back to."""


class _Habit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    habit: Literal["steady", "found"]
    names: str


class Nearest(NamedTuple):
    """The trials on each side of a release. They are the same one if it lies within that."""

    below: Trial
    above: Trial


@cache
def trials() -> dict[str, list[Trial]]:
    """By package, the oldest first."""
    found: dict[str, list[Trial]] = {}
    for row in load("trials", Trial):
        found.setdefault(row.name, []).append(row)
    return found


def nearest_trials(name: str, version: str) -> Nearest | None:
    """None if the package was not tried, or only in later releases."""
    rows, key = trials().get(name, []), version_key(version)
    earlier = [row for row in rows if version_key(row.tried[0]) <= key]
    later = (row for row in rows if version_key(row.tried[-1]) >= key)
    return Nearest(earlier[-1], next(later, rows[-1])) if earlier else None


def turns() -> tuple[Turn, ...]:
    return load("turns", Turn)


def unstated_needs() -> tuple[Unstated, ...]:
    return load("unstated", Unstated)


@cache
def turn_of(limit: str) -> Turn:
    return next(each for each in turns() if str(each.limit) == limit)


@cache
def with_habit(habit: Literal["steady", "found"]) -> frozenset[str]:
    rows = (row for row in load("habits", _Habit) if row.habit == habit)
    return frozenset(name for row in rows for name in row.names.split())


@cache
def is_tried(name: str) -> bool:
    """Whether a pin of this package bears on what the trials show."""
    return name in trials() or any(each.name == name for each in turns())
