"""Which drivers a machine could have, and which a solution needs."""

from msgspec.structs import replace

from cudafit.catalog.nvidia.cuda import driver_floor, toolkits
from cudafit.compat.cuda import last_driver
from cudafit.compat.gpus import architectures_of
from cudafit.evaluate import evaluate
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Driver, Machine
from cudafit.model.version import Version


def with_newest_driver(machine: Machine) -> Machine:
    """The newest that still supports every GPU."""
    last = last_driver(machine) or toolkits()[-1].branch
    return replace(machine, driver=Driver(last, origin=Evidence("assumed", basis="inferred")))


def driver_needed(env: Environment) -> Version | None:
    """The oldest driver on which the rules still pass an environment."""
    machine, os = env.machine, env.machine.os or "linux"
    floors = [driver_floor(build.cuda, os) for _, build in env.gpu_builds() if build.cuda]
    if (least := max(filter(None, [*floors, _first_driver(machine)]), default=None)) is None:
        return None
    shipped = filter(None, (row.shipped_driver(os) for row in toolkits()))
    for driver in (least, *(each for each in shipped if least < each)):
        changed = replace(env, machine=replace(machine, driver=Driver(driver)))
        if evaluate(changed).verdict != "broken":
            return driver
    return None


def later_drivers(machine: Machine) -> list[Version]:
    """Those at which something more becomes possible, up to the last that supports every GPU."""
    own, last = machine.driver.version, with_newest_driver(machine).driver.version
    if own is None or last is None:
        return []
    first = _first_driver(machine) or Version("0")
    floors = {first, last, *(row.driver_floor(machine.os or "linux") for row in toolkits())}
    return sorted(v for v in floors if v and own.below(v) and not (v.below(first) or last.below(v)))


def _first_driver(machine: Machine) -> Version | None:
    firsts = (row.first_driver(machine.os or "linux") for row in architectures_of(machine))
    return max(filter(None, firsts), default=None)
