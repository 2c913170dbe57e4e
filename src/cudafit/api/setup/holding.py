"""Holds each package to the project's date, and lets go of only those that must move.

The whole list is first resolved on the earliest day that allows it. Each package is then pulled
back to its own earliest day, by telling uv to prefer that version.
"""

import datetime
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.api.setup.repairs import Repair
from cudafit.api.setup.wanted import BUILD_TOOLS
from cudafit.apply.dated_index import CannotBuild, DatedIndex, Day
from cudafit.apply.resolve import NoSolution
from cudafit.catalog.modules import with_requirements
from cudafit.catalog.specs import spec_of
from cudafit.model.project_setup import Wanted
from cudafit.model.ranges import exact_version, matches
from cudafit.model.requirement import Requirement, normalised
from cudafit.resolve.pinned import Pinned
from cudafit.resolve.request import is_for_gpu

_STEP = datetime.timedelta(days=122)
# A package is taken to work with releases of its dependencies that are up to this much older.
_REACH = datetime.timedelta(days=3 * 365)
_EARLIER = datetime.timedelta(days=2 * 365)
_THREADS = 6
_MOST_TRIES = 200


class Held(NamedTuple):
    pins: tuple[str, ...]
    day: Day
    """Nothing is newer than this."""
    built_later: tuple[str, ...]
    """Those that cannot be built until the others are installed."""
    notes: tuple[str, ...]


class Holder:
    def __init__(
        self,
        index: DatedIndex,
        wanted: Wanted,
        date: datetime.date,
        stack_date: datetime.date,
        repair: Repair,
        log: Callable[[str], None],
    ) -> None:
        self._index, self._date, self._repair, self._log = index, date, repair, log
        self._stack_date = max(date, stack_date)
        self._fixed = wanted.fixed
        self._open = [*wanted.listed, *wanted.limits]
        self._wheels_only: set[str] = set()
        self._from_source: set[str] = set()
        self._later: list[str] = []
        self._notes: dict[str, str] = {}

    def hold(self) -> Held:
        """Raises NoSolution if the GPU packages cannot be installed even with no other range."""
        names = [each.name for each in self._open if not each.is_constraint]
        self._prefer_wheels(with_requirements([*names, *(each.name for each in self._fixed)]))
        with ThreadPoolExecutor(_THREADS) as pool:
            self._open = [*filter(None, pool.map(self._as_offered, self._open))]
        day, pinned = self._earliest()
        for _ in range(2):
            preferred = self._preferred(pinned, day)
            if _has_all(pinned, preferred):
                break
            pinned = self._try(day, preferred) or pinned
        for each in self._open:
            version = pinned.versions.get(each.name)
            if version and each.name in self._notes:
                self._notes[each.name] += f" It gets {version}."
        pins = tuple(str(replace(pin, extras=())) for pin in pinned.pins)
        return Held(pins, day, tuple(self._later), tuple(self._notes.values()))

    def _prefer_wheels(self, names: Iterable[str]) -> bool:
        """Old source releases of compiled packages rarely build. Says whether it found any."""
        own = {*names} - self._wheels_only - self._from_source
        own = {name for name in own if name not in {r.name for r in self._fixed if is_for_gpu(r)}}
        with ThreadPoolExecutor(_THREADS) as pool:
            offers = pool.map(lambda name: self._index.offered(Requirement(name), None, True), own)
            found = {
                name for name, each in zip(own, offers, strict=True) if each and each.is_compiled
            }
        self._wheels_only |= found
        return bool(found)

    def _as_offered(self, requirement: Requirement) -> Requirement | None:
        name, wheels_only = requirement.name, requirement.name in self._wheels_only
        if self._index.offered(requirement, None, wheels_only):
            return requirement
        if not self._index.offered(Requirement(name), None, wheels_only):
            if not requirement.is_constraint:
                self._notes[name] = f"{name} is left out: the index has no release for this Python."
            return None
        if not requirement.is_constraint:
            self._notes[name] = f"{requirement} has no wheel for this Python."
        loose = _loosened(requirement)
        return loose if self._index.offered(loose, None, wheels_only) else _loosened(loose)

    def _requirements(self) -> list[Requirement]:
        return [*self._fixed, *self._open, *map(Requirement, BUILD_TOOLS)]

    def _resolve(self, day: Day, preferred: dict[str, str]) -> Pinned:
        while True:
            self._log(f"Resolving with the releases up to {day or 'today'}.")
            try:
                pinned = self._index.resolve(
                    self._requirements(), day, self._wheels_only, preferred
                )
            except CannotBuild as error:
                self._log(str(error))
                if not self._avoid_building(normalised(error.name), str(error)):
                    raise
                continue
            new = pinned.versions.keys() - self._wheels_only
            self._prefer_wheels(new)
            pins = (pin for pin in pinned.pins if pin.name in new & self._wheels_only)
            if all(self._index.offered(pin, None, True) for pin in pins):
                return pinned

    def _avoid_building(self, name: str, message: str) -> bool:
        own = [each for each in self._open if each.name == name and not each.is_constraint]
        if own and "ModuleNotFoundError" in message and "pkg_resources" not in message:
            self._later.append(str(own[0]))
            self._open.remove(own[0])
            return True
        is_new = name not in self._wheels_only | self._from_source
        if is_new and self._index.offered(Requirement(name), None, True):
            self._wheels_only.add(name)
            return True
        return False

    def _try(self, day: Day, preferred: dict[str, str]) -> Pinned | None:
        try:
            return self._resolve(day, preferred)
        except NoSolution as error:
            self._log(str(error))
            return None

    def _earliest(self) -> tuple[Day, Pinned]:
        days: list[Day] = [*_days(self._stack_date), None]
        if pinned := self._try(days[0], {}):
            return days[0], pinned
        found = {len(days) - 1: self._with_fewer_ranges()}

        def is_solved(at: int) -> bool:
            if pinned := self._try(days[at], {}):
                found[at] = pinned
            return at in found

        if not is_solved(0):
            bisect_left(range(len(days) - 1), True, lo=1, key=is_solved)
        return days[min(found)], found[min(found)]

    def _with_fewer_ranges(self) -> Pinned:
        for _ in range(_MOST_TRIES):
            try:
                return self._resolve(None, {})
            except NoSolution as error:
                self._log(str(error))
                if not self._let_go(error):
                    raise
        raise NoSolution("too many of the project's pins conflict")

    def _let_go(self, error: NoSolution) -> bool:
        """Gives up one thing that uv's account of the conflict names."""
        message = str(error)
        named = [normalised(each) for each in re.findall(r"[A-Za-z0-9][\w.-]*", message)]
        named = [normalised(error.name)] if isinstance(error, CannotBuild) else named
        ranged = [each for each in self._open if each.specifier and each.name in named]
        lacking = map(normalised, re.findall(r"Wheels are required for `([\w.-]+)`", message))
        unranged = {*lacking} - {each.name for each in ranged}
        # A framework may pin a small package to a release without a wheel.
        small = {name for name in unranged if not spec_of(name).usually_installed}
        if small := small & self._wheels_only:
            self._wheels_only -= small
            self._from_source |= small
            return True
        if ranged:
            # A library gives way before the package that the project wants it for.
            first = min(ranged, key=lambda each: (not each.is_constraint, _depth(each, message)))
            self._open[self._open.index(first)] = _loosened(first)
            self._notes.setdefault(first.name, f"{first} conflicts with the other packages.")
            return True
        own = [each for each in self._open if isinstance(error, CannotBuild) and each.name in named]
        for each in own:
            self._open.remove(each)
            self._notes[each.name] = f"{each.name} is left out: its source release does not build."
        return bool(own)

    def _preferred(self, pinned: Pinned, last: Day) -> dict[str, str]:
        """A dependency is of its parents' time; where they differ, it is as old as they allow."""
        asked = {each.name: each for each in self._open if not each.is_constraint}
        parents = {n: [p for p, own in pinned.graph.items() if n in own] for n in pinned.graph}
        kept = {*(r.name for r in self._fixed if is_for_gpu(r)), *self._repair.released}
        dates = dict.fromkeys(kept, self._stack_date)
        preferred: dict[str, str] = {}

        def settle(name: str) -> tuple[datetime.date, str | None]:
            wishes = [dates[each] for each in parents[name] if each in dates]
            wishes += [self._date] if name in asked else []
            # A framework uses these without requiring them.
            wishes += [self._date, self._stack_date] if spec_of(name).usually_installed else []
            if name in BUILD_TOOLS or spec_of(name).backends or not wishes:
                wishes = [self._stack_date]
            if name in self._repair.earlier:
                wishes = [self._date - _EARLIER]
            own = [r.specifier for r in self._requirements() if r.name == name and r.specifier]
            requirement = Requirement(name, ",".join(own))
            for day in _days(max(min(wishes), max(wishes) - _REACH)):
                if last and day >= last:
                    break
                if found := self._index.offered(requirement, day, name in self._wheels_only):
                    return day, found.version
            return last or datetime.date.today(), None

        with ThreadPoolExecutor(_THREADS) as pool:
            while waiting := [name for name in pinned.graph if name not in dates]:
                ready = [n for n in waiting if all(p in dates for p in parents[n])] or waiting[:1]
                for name, (day, version) in zip(ready, [*pool.map(settle, ready)], strict=True):
                    dates[name] = day
                    preferred |= {name: version} if version else {}
        return preferred


def _has_all(pinned: Pinned, preferred: dict[str, str]) -> bool:
    return all(matches(pinned.versions[name], f"=={own}") for name, own in preferred.items())


def _days(first: datetime.date) -> list[datetime.date]:
    count = max((datetime.date.today() - first) // _STEP, 0)
    return [first + number * _STEP for number in range(count + 1)]


def _loosened(requirement: Requirement) -> Requirement:
    """An exact pin first becomes a lower bound, so that the nearest release is taken."""
    version = exact_version(requirement.specifier)
    bounds = re.findall(r"(?:==|~=)(\d+(?:\.\d+)*)", requirement.specifier)
    least = version or next(iter(bounds), None)
    return replace(requirement, specifier=f">={least}" if least else "")


def _depth(requirement: Requirement, message: str) -> int:
    """0 if the message says that something depends on it."""
    name = re.escape(requirement.name)
    return 0 if re.search(rf"depends? on {name}(?![\w-])", " ".join(message.split())) else 1
