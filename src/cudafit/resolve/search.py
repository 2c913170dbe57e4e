"""Finds builds that the rules pass on a machine, and that go with one another."""

import logging
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.catalog.lookup import find_builds
from cudafit.catalog.specs import family_name, spec_of
from cudafit.evaluate import MACHINE_RULES, PAIR_RULES, evaluate, run
from cudafit.model.outcome import Failed, Passed
from cudafit.model.package import Package
from cudafit.model.problem import Problem
from cudafit.model.ranges import public, version_key
from cudafit.model.report import Report
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.resolve.backtracking import Backtracking
from cudafit.resolve.candidates import Candidate, Exclude, judge_for
from cudafit.resolve.dependencies import brought_by
from cudafit.resolve.providers import OWN
from cudafit.resolve.request import (
    Requirements,
    Target,
    by_package,
    contradicted,
    is_for_gpu,
    watched_requirements,
)
from cudafit.rules.installation import CpuOnlyBuild
from cudafit.rules.requirements import install_together
from cudafit.rules.wheel import WheelDoesNotInstall

_log = logging.getLogger(__name__)
Domains = dict[str, list[Candidate]]
Ranges = tuple[tuple[str, str, tuple[Candidate, ...]], ...]
Near = Mapping[str, Package] | None
"""For these packages, the search takes the nearest releases and not the newest."""


class Solution(NamedTuple):
    choices: tuple[Candidate, ...]
    """Frameworks first."""
    pythons: tuple[Version, ...]
    report: Report
    candidates: Domains
    """All that were considered, refused ones included."""

    @property
    def fits(self) -> bool:
        """If not, the rules found no error, and could not judge everything."""
        return self.report.verdict == "fits"


class Refusal(NamedTuple):
    candidate: Candidate
    problem: Problem
    partner: Candidate | None = None
    """What the candidate needs, if that is what has the problem."""


class Conflict(NamedTuple):
    problems: tuple[Problem, ...]
    """The errors that the rules gave; never none. The one nearest to a solution comes first."""
    core: tuple[str, ...] = ()
    """The fewest packages that cannot be installed together. None, if the machine is at fault."""
    refusals: tuple[Refusal, ...] = ()
    """Why the builds of the package that was asked for fail."""
    ranges: Ranges = ()
    """If three conflict: a package, a second one, and the builds of the second that suit it."""


def resolve(requirements: Requirements, target: Target) -> Solution | Conflict:
    search = _Search(requirements, target, None, None)
    return search.solution() or search.conflict()


def fitting(
    requirements: Requirements, target: Target, near: Near = None, exclude: Exclude = None
) -> Solution | None:
    """A solution that every rule passes. It spends no time on explaining why there is none."""
    if contradicted(requirements):
        return None
    solution = _Search(requirements, target, near, exclude).solution()
    if solution and not target.machine.gpus:
        # A text may name no GPU. The fix is then for what it does name.
        return solution
    return solution if solution and solution.fits else None


class _Search:
    def __init__(self, requirements: Requirements, target: Target, near: Near, exclude: Exclude):
        limits = watched_requirements(requirements)
        self._judge = judge_for(target._replace(usual_python=None), limits)
        self._near, self._exclude = near or {}, exclude
        self._env, self._requirements = self._judge.env, requirements
        self._asked = by_package(requirements)
        self._all: Domains = {}
        self._brings: dict[Candidate, Mapping[str, Requirement]] = {}
        self._pairs = self._judge.pairs
        self._errors: tuple[Problem, ...] = ()
        self._backtracking = Backtracking(self._allowed)

    def solution(self) -> Solution | None:
        if self._machine_problems() or not self._filter():
            return None
        domains = {name: self._usable(name) for name in self._all}
        least = {name: self._flaws(own[0]) for name, own in domains.items()}
        flawless = {n: [c for c in own if self._flaws(c) == least[n]] for n, own in domains.items()}
        flawless |= {n: domains[n] for n in domains if not (n in self._asked or _is_framework(n))}
        preferred = Backtracking(self._preferred)
        preferred.dead_ends = self._backtracking.dead_ends
        if not (found := preferred.best(flawless)):
            if not self._backtracking.is_solvable(domains):
                return None
            found = preferred.best(domains) or self._backtracking.best(domains) or []
        return self._confirm(self._with_providers([each for each in found if each.package.name]))

    def _machine_problems(self) -> tuple[Problem, ...]:
        outcomes = (result.outcome for result in run(MACHINE_RULES, None, self._env))
        failed = (each.problem for each in outcomes if isinstance(each, Failed))
        return tuple(each for each in failed if each.severity == "error" or each.code == "no-gpu")

    def _filter(self) -> bool:
        """Judges each build by itself. It stops at a package of which no build passes."""
        waiting = sorted(self._asked, key=lambda name: len(find_builds(*self._asked[name])))
        for name in waiting:
            own = [r for r in self._requirements if family_name(r.name) == name and is_for_gpu(r)]
            found = self._judge.candidates(name, own or [Requirement(name)], self._exclude)
            self._all[name] = found
            passing = [each for each in found if each.passes]
            _log.debug("%s: %d of %d builds pass by themselves", name, len(passing), len(found))
            if name in self._asked and not passing:
                return False
            for each in passing:
                self._brings[each] = brought_by(each.package, self._env.machine)
                waiting += (other for other in self._brings[each] if other not in waiting)
        order = [*self._asked, *waiting]
        ordered = sorted(self._all, key=lambda n: (bool(spec_of(n).builds_on), order.index(n)))
        self._all = {name: self._all[name] for name in ordered}
        return True

    def _usable(self, name: str) -> list[Candidate]:
        """Best first. A package that was not asked for is best left out."""
        passing = [each for each in self._all[name] if each.passes]
        if anchor := self._near.get(name):
            passing = _nearest_first(passing, anchor)
        passing.sort(key=self._flaws)
        return passing if name in self._asked else [_absent(name), *passing]

    def _flaws(self, candidate: Candidate) -> tuple[bool, ...]:
        # When fixing what is installed, nearness counts for more than a toolkit's age or testing.
        return candidate.flaws[:-2] if self._near else candidate.flaws

    def _allowed(self, chosen: Sequence[Candidate], other: Candidate) -> bool:
        return self._pair(chosen[-1], other)[0] is None and self._go_together(chosen, other)

    def _preferred(self, chosen: Sequence[Candidate], other: Candidate) -> bool:
        last = chosen[-1]
        is_flawless = self._allowed(chosen, other) and self._pair(last, other)[1]
        return is_flawless and self._providers_suit(chosen, other)

    def _go_together(self, chosen: Sequence[Candidate], other: Candidate) -> bool:
        last = chosen[-1]
        for one, absent in ((last, other), (other, last)):
            if not absent.package.name and absent.name in self._brings.get(one, ()):
                return False
        return bool(self._env.python.version or _pythons([*chosen, other]))

    def _pair(self, one: Candidate, other: Candidate) -> tuple[Problem | None, bool]:
        """The error that two builds have together, and whether they are a pair without a flaw."""
        if not (one.package.version and other.package.version):
            return None, True
        if (known := self._pairs.get((one, other))) is None:
            a, b = (c.release.package() if c.release else c.package for c in (one, other))
            a, b = (b, a) if spec_of(b.name).builds_on else (a, b)
            problem = self._worst(a, b)
            error = problem if problem and problem.severity == "error" else None
            known = error, not problem and _are_twins(a, b)
            self._pairs[one, other] = self._pairs[other, one] = known
        return known

    def _worst(self, one: Package, other: Package) -> Problem | None:
        warning = None
        for rule in PAIR_RULES:
            for outcome in (rule(self._env, one, other), rule(self._env, other, one)):
                if isinstance(outcome, Failed) and outcome.problem.severity == "error":
                    return outcome.problem
                warning = outcome.problem if isinstance(outcome, Failed) else warning
        return warning

    def _providers_install(self, chosen: Sequence[Candidate], other: Candidate) -> bool:
        one, two = chosen[-1], other
        if one.provider is OWN and two.provider is OWN:
            return True
        one, two = sorted((one, two), key=lambda each: each.package.name)
        return isinstance(install_together(self._env, one.package, two.package), Passed)

    def _providers_suit(self, chosen: Sequence[Candidate], other: Candidate) -> bool:
        """Of two toolkits with the same file names, the loader would take only one."""
        one, two = chosen[-1].provider, other.provider
        both = one.kind == two.kind == "system"
        if both and one.cuda and two.cuda and one.cuda.major == two.cuda.major:
            return one.cuda == two.cuda and len({one.cudnn, two.cudnn} - {None}) < 2
        return self._providers_install(chosen, other)

    def _with_providers(self, chosen: list[Candidate]) -> list[Candidate]:
        """Gives up the best provider of a build where it conflicts with another build's."""
        if Backtracking(self._providers_suit).is_solvable({each.name: [each] for each in chosen}):
            return chosen
        domains = {each.name: [each] for each in chosen}
        for name, release in ((each.name, each.release) for each in chosen if each.release):
            domains[name] += (c for c in self._judge.with_each_provider(name, release) if c.passes)
        tests = self._providers_suit, self._providers_install
        tries = (Backtracking(accepts).best(domains) for accepts in tests)
        return next(filter(None, tries), chosen)

    def _confirm(self, chosen: list[Candidate]) -> Solution | None:
        """The whole set is evaluated like any environment, with each Python that it could have."""
        _log.debug("chose %s", ", ".join(str(each.package) for each in chosen))
        python, usual = self._env.python.version, self._judge.target.usual_python
        common = [Version.of(*each) for each in sorted(_pythons(chosen) - {_ANY.parts})[::-1]]
        pythons = [python] if python else common or [usual or _ANY]
        for index, version in enumerate(pythons):
            report = self._evaluate(chosen, version)
            if report.verdict != "broken":
                minors = tuple(each.cut(2) for each in pythons[index:])
                return Solution(tuple(chosen), minors, report, self._all)
            self._errors = _errors(report)
        return None

    def _evaluate(self, chosen: Sequence[Candidate], python: Version) -> Report:
        packages = tuple(each.package for each in chosen if each.package.name)
        own = replace(self._env.python, version=python)
        return evaluate(replace(self._env, python=own, packages=packages))

    def conflict(self) -> Conflict:
        if problems := self._machine_problems() or self._errors:
            return Conflict(problems)
        domains = {name: self._usable(name) for name in self._all}
        empty = [name for name, own in domains.items() if not own]
        core = empty[:1] or list(domains)
        # The packages that caused the fewest dead ends are the likeliest to be innocent.
        for name in sorted(core, key=self._backtracking.dead_ends.__getitem__, reverse=True)[::-1]:
            rest = {other: domains[other] for other in core if other != name}
            core = core if self._backtracking.is_solvable(rest) else list(rest)
        _log.debug("these conflict by themselves: %s", ", ".join(core))
        asked = [name for name in core if name in self._asked]
        lead = max(asked, key=lambda name: bool(spec_of(name).builds_on))
        others = [name for name in core if name != lead]
        found = [self._refusal(each, others) for each in self._all[lead]]
        refusals = tuple(filter(None, found))
        if all(found):
            problems = tuple(sorted((each.problem for each in refusals), key=says_little))
            return Conflict(problems, tuple(core), refusals)
        ranges = self._ranges(core, domains)
        return Conflict(self._nearest_errors(core, domains), tuple(core), (), ranges)

    def _refusal(self, candidate: Candidate, others: list[str]) -> Refusal | None:
        """None if no one other package rules the candidate out."""
        if candidate.problem and not candidate.passes:
            return Refusal(candidate, candidate.problem)
        for name in others:
            if name not in self._asked and name not in self._brings[candidate]:
                continue
            clashes = [self._pair(candidate, other)[0] for other in self._all[name]]
            partners = [c for c, clash in zip(self._all[name], clashes, strict=True) if not clash]
            if not partners:
                return next((Refusal(candidate, clash) for clash in clashes if clash), None)
            if not any(other.passes for other in partners):
                refusals = (Refusal(candidate, c.problem, c) for c in partners if c.problem)
                return min(refusals, key=lambda each: says_little(each.problem))
        return None

    def _nearest_errors(self, core: list[str], domains: Domains) -> tuple[Problem, ...]:
        """Those of a set in which each package goes with as many of the others as it can."""
        chosen: list[Candidate] = []
        for name in sorted(core, key=lambda name: (name not in self._asked, len(domains[name]))):
            present = [each for each in domains[name] if each.package.name] or self._all[name]
            chosen.append(max(present, key=lambda c: sum(self._allowed([o], c) for o in chosen)))
        python = self._env.python.version or Version.of(*max(_pythons(chosen[:1])))
        return _errors(self._evaluate(chosen, python))

    def _ranges(self, core: list[str], domains: Domains) -> Ranges:
        hub, found = max(core, key=[spec_of(name).builds_on for name in core].count), []
        for name in (name for name in core if name in self._asked and name != hub):
            own = (c for c in domains[hub] if any(self._allowed([o], c) for o in domains[name]))
            found.append((name, hub, tuple(each for each in own if each.package.version)))
        # Ranges that overlap do not show the conflict.
        is_shared = any(all(each in own for _, _, own in found) for each in domains[hub])
        return () if is_shared else tuple(found)


_ANY = Version("3")


@cache
def _absent(name: str) -> Candidate:
    return Candidate(name, Package("", ""))


def _is_framework(name: str) -> bool:
    return spec_of(name).kind == "framework"


def _pythons(candidates: Sequence[Candidate]) -> frozenset[tuple[int, ...]]:
    """The numbers of the Pythons for which all have a wheel."""
    sets = [_wheel_pythons(each) for each in candidates if each.release]
    return frozenset.intersection(*sets) if sets else frozenset([_ANY.parts])


@lru_cache(maxsize=8192)
def _wheel_pythons(candidate: Candidate) -> frozenset[tuple[int, ...]]:
    pythons = candidate.release.pythons if candidate.release else ()
    return frozenset(each.parts for each in pythons)


def _are_twins(extension: Package, other: Package) -> bool:
    """What is released with a framework is best taken from the same index as the framework."""
    spec = spec_of(extension.name)
    is_its_framework = spec.released_with_framework and spec.builds_on == other.name
    tags = {each.version.partition("+")[2] for each in (extension, other)}
    return not is_its_framework or len(tags) == 1


def _errors(report: Report) -> tuple[Problem, ...]:
    return tuple(each.problem for each in report.every_finding() if each.severity == "error")


def says_little(problem: Problem) -> tuple[bool, bool]:
    """Beside other builds, it says little that one is for the CPU or for another Python."""
    return isinstance(problem, CpuOnlyBuild), isinstance(problem, WheelDoesNotInstall)


def _nearest_first(candidates: list[Candidate], anchor: Package) -> list[Candidate]:
    own = version_key(public(anchor.version))
    versions = (version_key(each.package.version) for each in candidates)
    minors = sorted({each.release[:2] for each in (own, *versions)})

    def distance(candidate: Candidate) -> tuple[int, bool, bool, bool]:
        package = candidate.package
        version = version_key(public(package.version))
        steps = abs(minors.index(version.release[:2]) - minors.index(own.release[:2]))
        same_cuda = bool(package.build and anchor.build and package.build.cuda == anchor.build.cuda)
        is_same = version == own
        is_renamed = is_same and package.name != anchor.name
        # A tag such as +cu128 was chosen, perhaps for a GPU that is not known here.
        keeps_cuda = same_cuda and (is_same or "+cu" in anchor.version)
        return steps, not is_same, not keeps_cuda, is_renamed

    return sorted(candidates, key=distance)
