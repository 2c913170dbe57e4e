"""Which drivers a machine could have, and which a solution needs."""

from __future__ import annotations

from msgspec.structs import replace

from cudafit.catalog.cuda import driver_floor, toolkits
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Driver, Machine
from cudafit.model.version import Version
from cudafit.resolve.search import Solution
from cudafit.rules.driver_age import last_driver
from cudafit.rules.gpus import architectures_of
from cudafit.rules.judge import judge


def with_newest_driver(machine: Machine) -> Machine:
    """The newest that still drives every GPU."""
    last = last_driver(machine) or toolkits()[-1].branch
    return replace(machine, driver=Driver(last, origin=Evidence("assumed", basis="inferred")))


def driver_needed(solution: Solution, machine: Machine) -> Version | None:
    """The oldest driver on which the rules still pass a solution."""
    os, env = machine.os or "linux", solution.report.environment
    floors = [driver_floor(build.cuda, os) for _, build in env.gpu_builds() if build.cuda]
    least = max(filter(None, [*floors, _first_driver(machine)]), default=None)
    if least is None:
        return None
    shipped = filter(None, (row.shipped_driver(os) for row in toolkits()))
    for driver in (least, *(each for each in shipped if least < each)):
        moved = replace(env, machine=replace(machine, driver=Driver(driver)))
        if judge(moved).verdict != "broken":
            return driver
    return None


def later_drivers(machine: Machine) -> list[Version]:
    """Those at which something more becomes possible, up to the last that drives every GPU."""
    own, last = machine.driver.version, with_newest_driver(machine).driver.version
    if own is None or last is None:
        return []
    first = _first_driver(machine) or Version("0")
    floors = {first, last, *(row.driver_floor(machine.os or "linux") for row in toolkits())}
    return sorted(v for v in floors if v and own.below(v) and not (v.below(first) or last.below(v)))


def _first_driver(machine: Machine) -> Version | None:
    firsts = (row.first_driver(machine.os or "linux") for row in architectures_of(machine))
    return max(filter(None, firsts), default=None)
