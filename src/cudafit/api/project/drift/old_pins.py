"""Pinned releases that cannot be imported beside today's release of something that they bring."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from cudafit.api.project.drift.found import Drift, doubt
from cudafit.catalog.libraries import libraries
from cudafit.catalog.modules import with_requirements
from cudafit.catalog.specs import spec_of
from cudafit.catalog.trials import Nearest, trials, turn_of, with_habit
from cudafit.model.ranges import matches
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.resolve.fresh import FreshInstall
from cudafit.resolve.libraries import Taken
from cudafit.rules.phrases import listed
from cudafit.rules.project.libraries import PinFailsToImport

_STILL_MOVING = Version("3.8")
"""The oldest Python of the trials."""


def of_old_pins(fresh: FreshInstall) -> Iterator[Drift]:
    """Only what the program may import as it starts bears on the verdict."""
    at_start = {*with_requirements(fresh.central), *with_habit("found")}
    for name in filter(fresh.is_capped, fresh.listed):
        if near := fresh.trials_of(name):
            for found in _of_pin(fresh, fresh.pins(name)[0], near):
                yield found if name in at_start else _aside(found)
        elif name in trials() and name in fresh.central and fresh.is_from_index(name):
            pin, oldest = fresh.pins(name)[0], trials()[name][0]
            # The oldest release that was tried has drifted already, and this one is older still.
            if oldest.error and fresh.python >= _STILL_MOVING:
                text = f"{pin.origin} asks for {pin}, which is older than any release that was "
                yield doubt(f"{text}tried. Whether it can still be imported is not known.")


def of_older_libraries(fresh: FreshInstall, taken: Mapping[str, Taken]) -> Iterator[Drift]:
    """Beside the newest framework, a library may fail in ways that the other checks cannot see."""
    if any(fresh.is_capped(name) for name in fresh.listed if spec_of(name).kind == "framework"):
        return
    judged = {*taken, *(each.name for each in fresh.environment.packages)}
    for name in sorted(fresh.imported & fresh.listed.keys() & libraries().keys()):
        pin = fresh.pins(name)[0]
        if name in taken:
            for need in (each for each in taken[name].release.needs if each.package not in judged):
                if spec_of(need.package).has_gpu_code and not matches("999", need.versions):
                    text = f"{pin.origin} asks for {pin}, which needs {need.package}"
                    yield doubt(f"{text}{need.versions}. No file sets that limit.")
        elif fresh.is_capped(name) and not fresh.trials_of(name):
            text = f"{pin.origin} asks for {pin}, which was not read. Whether it can be imported "
            yield doubt(f"{text}beside today's packages is not known.")


def _of_pin(fresh: FreshInstall, pin: Requirement, near: Nearest) -> Iterator[Drift]:
    needs = dict.fromkeys((*near.below.needs, *near.above.needs))
    passed = [turn for turn in map(turn_of, needs) if fresh.passes(turn)]
    limits, start = tuple(turn.limit for turn in passed), f"{pin.origin} asks for {pin}"
    # Between two unlike trials, only what both showed is known.
    shown = [t for t in passed if all(str(t.limit) in trial.needs for trial in near)]
    is_sure = any(not any(fresh.holders(turn)) for turn in shown)
    if is_sure and pin.name in fresh.central:
        theirs = tuple(each for limit in limits for each in fresh.pins(limit.name))
        yield Drift((PinFailsToImport(pin, near.below, limits, theirs),), (), limits)
    elif passed:
        verb = "can be imported only with" if shown else "may need"
        text = f"{start}, which {verb} {listed(map(str, limits))}. No file sets that limit."
        yield doubt(text, *limits)
    elif error := max(each.incurable_on(fresh.python) for each in near):
        yield doubt(f"{start}. A fresh install of that release, or one near it, gave: {error}")


def _aside(found: Drift) -> Drift:
    return found._replace(gaps=tuple(replace(gap, decisive=False) for gap in found.gaps))
