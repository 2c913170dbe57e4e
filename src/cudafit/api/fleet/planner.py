"""The fewest plans that serve many machines.

Machines are planned for together as one that has all their GPUs and the oldest of everything else.
The rules then judge that plan on each real machine.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from cudafit.compat.cuda import driver_cuda_version
from cudafit.compat.gpus import gpus_to_judge
from cudafit.evaluate import evaluate
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.fleet import GroupPlan
from cudafit.model.machine import Driver, Machine
from cudafit.model.plan import Plan
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.resolve.plan import make_plan, solution_for, unknown_packages
from cudafit.resolve.request import Target, applicable, by_package, parse_all

Places = frozenset[int]

_UNLIMITED = Version("999999")


class Planner:
    """Machines are identified by their index. One without a known GPU gets no plan."""

    def __init__(
        self, requirements: Sequence[str], machines: Sequence[Machine], python: Version | None
    ) -> None:
        self._requirements, self._python = requirements, python
        resting = (machine.static_facts() for machine in machines)
        self._machines = {
            place: replace(machine, gpus=gpus, tools=None, container=None, slurm=None)
            for place, machine in enumerate(resting)
            if (gpus := tuple(replace(gpu, visible=True) for gpu in gpus_to_judge(machine)))
        }
        self._solvable: dict[Machine, bool] = {}
        self._plans: dict[Machine, Plan] = {}

    def one_plan(self) -> GroupPlan | None:
        everyone = frozenset(self._machines)
        plan = self._plan(everyone) if len(self._platforms()) == 1 else None
        return GroupPlan(tuple(sorted(everyone)), plan) if plan else None

    def fewest(self) -> Iterator[GroupPlan]:
        """Machines without a plan come last, with the reasons for the first of them."""
        hopeless: list[int] = []
        for platform in self._platforms():
            parts = [platform] if self._plan(platform) else self._split(platform)
            for part in parts:
                if plan := self._plan(part):
                    yield GroupPlan(tuple(sorted(part)), plan)
                else:
                    hopeless += part
            hopeless += platform.difference(*parts)
        if hopeless:
            target = self._target(self._machines[min(hopeless)])
            yield GroupPlan(tuple(sorted(hopeless)), self._make_plan(target))

    def _platforms(self) -> list[Places]:
        found: dict[object, set[int]] = {}
        for place, machine in self._machines.items():
            found.setdefault((machine.os, machine.arch, machine.jetson), set()).add(place)
        return [frozenset(places) for places in found.values()]

    def _split(self, places: Places) -> list[Places]:
        # A plan for one machine also works on the same machine with a newer driver.
        teams: list[list[int]] = []
        for place in sorted(places, key=lambda place: _age(self._machines[place])):
            own = self._machines[place]
            team = next((t for t in teams if _no_better(self._machines[t[0]], own)), None)
            if team and _sound(own):
                team.append(place)
            elif self._possible(frozenset([place])):
                teams.append([place])
        # The newest come first, so that an old GPU holds back as few machines as possible.
        dealt = [frozenset(team) for team in reversed(teams)]
        tries = (self._dealt(dealt, [], most) for most in range(1, len(teams) + 1))
        parts = next(filter(None, tries), [])
        # Where the rules refuse the common plan on a real machine, each gets its own.
        apart = ([p] if self._plan(p) else [frozenset([i]) for i in sorted(p)] for p in parts)
        return [each for some in apart for each in some]

    def _dealt(self, teams: list[Places], parts: list[Places], most: int) -> list[Places] | None:
        if not teams:
            return parts
        for index, part in enumerate([*parts, frozenset()][:most]):
            joined = part | teams[0]
            if self._possible(joined):
                changed = [*parts[:index], joined, *parts[index + 1 :]]
                if found := self._dealt(teams[1:], changed, most):
                    return found
        return None

    def _possible(self, places: Places) -> bool:
        machines = [self._machines[place] for place in sorted(places)]
        machine = _merged(machines)
        if machine not in self._solvable:
            target = self._target(machine)
            request = self._request(target)
            # make_plan would go on to look for alternatives, which takes far longer.
            self._solvable[machine] = not by_package(request) or bool(solution_for(request, target))
        return self._solvable[machine] and all(map(_sound, machines))

    def _plan(self, places: Places) -> Plan | None:
        if not self._possible(places):
            return None
        machines = [self._machines[place] for place in sorted(places)]
        target = self._target(_merged(machines))
        if target.machine not in self._plans:
            self._plans[target.machine] = self._make_plan(target)
        plan = self._plans[target.machine]
        verdicts = (evaluate(replace(plan.environment, machine=each)).verdict for each in machines)
        return plan if plan.setup and "broken" not in verdicts else None

    def _target(self, machine: Machine) -> Target:
        return Target(machine, usual_python=self._python)

    def _request(self, target: Target) -> list[Requirement]:
        return applicable(parse_all(self._requirements), target)

    def _make_plan(self, target: Target) -> Plan:
        request = self._request(target)
        plan = make_plan(request, target)
        return replace(plan, gaps=(*unknown_packages(request), *plan.gaps))


@lru_cache(4096)
def _sound(machine: Machine) -> bool:
    """Whether its driver supports its GPUs."""
    return evaluate(Environment(machine)).verdict != "broken"


def _capabilities(machine: Machine) -> list[Version]:
    return sorted(gpu.capability for gpu in machine.gpus or () if gpu.capability)


def _age(machine: Machine) -> tuple[list[Version], Version, Version]:
    return _capabilities(machine), machine.driver.version or _UNLIMITED, machine.glibc or _UNLIMITED


def _no_better(machine: Machine, other: Machine) -> bool:
    (gpus, driver, glibc), (their_gpus, their_driver, their_glibc) = _age(machine), _age(other)
    same = (gpus, machine.cpu_flags) == (their_gpus, other.cpu_flags)
    return same and driver <= their_driver and glibc <= their_glibc


def _oldest(versions: Iterable[Version | None]) -> Version | None:
    return min(filter(None, versions), default=None)


def _merged(machines: list[Machine]) -> Machine:
    gpus = {gpu.capability: gpu for machine in reversed(machines) for gpu in machine.gpus or ()}
    flags = [set(machine.cpu_flags) for machine in machines if machine.cpu_flags is not None]
    origin = Evidence("the oldest among these nodes")
    level = _oldest(map(driver_cuda_version, machines))
    merged = replace(
        machines[0],
        gpus=tuple(gpus[capability] for capability in sorted(filter(None, gpus))),
        driver=Driver(_oldest(machine.driver.version for machine in machines), level, origin),
        cpu_flags=tuple(sorted(set.intersection(*flags))) if flags else None,
        glibc=_oldest(machine.glibc for machine in machines),
        libstdcxx=_oldest(machine.libstdcxx for machine in machines),
        msvc_runtime=_oldest(machine.msvc_runtime for machine in machines),
        cuda=machines[0].cuda if len({machine.cuda for machine in machines}) == 1 else None,
    )
    # The oldest driver need not know a GPU in another node, so only its CUDA version counts.
    return merged if _sound(merged) else replace(merged, driver=Driver(None, level, origin))
