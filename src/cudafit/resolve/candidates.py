"""The builds that a requirement allows, each judged by itself on the target."""

import logging
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cudafit.catalog.facts import FieldReport, field_reports
from cudafit.catalog.lookup import Release, find_builds
from cudafit.catalog.specs import spec_of
from cudafit.compat.gpus import capabilities, first_toolkit
from cudafit.evaluate import package_results
from cudafit.model.environment import Environment, Python
from cudafit.model.errors import InputError
from cudafit.model.outcome import Failed, Unknown
from cudafit.model.package import Package
from cudafit.model.problem import Problem
from cudafit.model.ranges import exact_version, matches, newest_allowed, overlap
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.resolve.providers import OWN, CudaProvider, lacking, provided, providers
from cudafit.resolve.request import Requirements, Target, merge_requirements
from cudafit.rules.gpu_code import GpuProblem, OnlyPtxForGpu
from cudafit.rules.installation import CpuOnlyBuild, asks_for_cpu

_MOST_PROVIDERS = 16
_log = logging.getLogger(__name__)
Exclude = Callable[[Release], bool] | None


class Flaws(NamedTuple):
    """What makes a build that passes less desirable. The worst comes first."""

    not_judged: bool = False
    cpu_only: bool = False
    relies_on_ptx: bool = False
    has_warning: bool = False
    cuda_older_than_gpu: bool = False
    untested: bool = False


class Candidate(Struct, frozen=True, eq=False):
    name: str
    """Of the package's folder in the catalog."""
    package: Package
    """As the rules judge it, with the libraries that the provider brings."""
    release: Release | None = None
    """None if the catalog has no build that the requirement allows."""
    provider: CudaProvider = OWN
    problem: Problem | None = None
    """The error that rules it out, or else the warning behind its flaws."""
    flaws: Flaws = Flaws()
    reported: FieldReport | None = None
    """Someone's report that this combination works."""

    @property
    def passes(self) -> bool:
        return not self.problem or self.problem.severity != "error" or self.is_for_cpu_on_purpose

    @property
    def is_for_cpu_on_purpose(self) -> bool:
        """That is an error only if no other framework uses the GPU, which is not known yet."""
        return isinstance(self.problem, CpuOnlyBuild) and asks_for_cpu(self.package)


class Judge:
    """Puts builds to the rules for one target, and remembers the answers."""

    def __init__(self, target: Target, others: tuple[Requirement, ...]) -> None:
        # A container brings its own glibc, and no plan compiles anything.
        glibc = None if target.via == "docker" else target.machine.glibc
        python = Python(target.python, kind="conda" if target.via in ("conda", "docker") else None)
        self.env = Environment(replace(target.machine, tools=None, glibc=glibc), python, (), others)
        self.target = target
        self._best: dict[int, Candidate] = {}
        self.pairs: dict[tuple[Candidate, Candidate], tuple[Problem | None, bool]] = {}

    def candidates(
        self, name: str, requirements: Requirements, exclude: Exclude = None
    ) -> list[Candidate]:
        """Newest first. Builds for another platform are there only if there is no other."""
        asks_for_tag = any("+" in each.specifier for each in requirements)
        rows = [r for r in find_builds(*requirements) if asks_for_tag or "+cpu" not in r.version]
        rows = [r for r in rows if r.is_on_pypi or r.from_conda or not self.target.only_pypi]
        own = [row for row in rows if row.is_for(self.env.machine)]
        if rows:
            wanted = (row for row in own or rows[:1] if not (exclude and exclude(row)))
            return [self._with_best_provider(name, row) for row in wanted]
        return [self._judge(Candidate(name, _uncatalogued(merge_requirements(requirements))))]

    def with_each_provider(self, name: str, release: Release) -> Iterator[Candidate]:
        for provider in islice(providers(release, self.target), _MOST_PROVIDERS):
            package = provided(release.package(), provider)
            yield self._judge(Candidate(name, package, release, provider))

    def _with_best_provider(self, name: str, release: Release) -> Candidate:
        if id(release) not in self._best:
            best = self._judge(Candidate(name, release.package(), release))
            # No toolkit or cuDNN can fix a problem of the package itself.
            if best.passes and lacking(best.package.build):
                tried = []
                for each in self.with_each_provider(name, release):
                    tried.append(each)
                    if each.passes and not _faults_libraries(each):
                        break
                best = min(tried, key=lambda each: (not each.passes, _faults_libraries(each)))
            self._best[id(release)] = best
            if best.problem and _log.isEnabledFor(logging.DEBUG):
                verb = "is a last resort" if best.passes else "is refused"
                _log.debug("%s %s: it %s", best.package, verb, best.problem.reason(self.env))
        return self._best[id(release)]

    def _judge(self, candidate: Candidate) -> Candidate:
        package, provider, machine = candidate.package, candidate.provider, self.env.machine
        problems, is_unknown = [], False
        for _, _, outcome in package_results(replace(self.env, packages=(package,)), package):
            if isinstance(outcome, Failed) and outcome.problem.severity == "error":
                return replace(candidate, problem=outcome.problem)
            problems += [outcome.problem] if isinstance(outcome, Failed) else []
            is_unknown |= isinstance(outcome, Unknown) and outcome.decisive
        build = package.build
        is_framework = bool(build and build.framework)
        by_ptx = [each for each in problems if is_framework and isinstance(each, OnlyPtxForGpu)]
        # A build that lacks only some kernels for a GPU is still better than an older release.
        others = (p for p in problems if p.layer != "package" or not isinstance(p, GpuProblem))
        warnings = [each for each in others if each.severity == "warning"]
        cuda = provider.cuda or (build.cuda if build and is_framework else None)
        reported = self._report_of_success(candidate, cuda)
        is_pure = candidate.release and candidate.release.is_pure
        is_for_cpu = build and not build.uses_gpu and not is_pure
        flaws = Flaws(
            not_judged=is_unknown,
            cpu_only=bool(is_for_cpu) and not spec_of(package.name).released_with_framework,
            relies_on_ptx=bool(by_ptx),
            has_warning=bool(warnings),
            cuda_older_than_gpu=bool(cuda and cuda.below(first_toolkit(machine))),
            untested=not (provider.tested or reported),
        )
        problem = next(iter(warnings + by_ptx), None)
        return replace(candidate, problem=problem, flaws=flaws, reported=reported)

    def _report_of_success(self, candidate: Candidate, cuda: Version | None) -> FieldReport | None:
        package, provider = candidate.package, candidate.provider
        os, gpus = self.target.os, set(capabilities(self.env.machine))
        for row in field_reports(package.name, package.version, os, provider.kind, cuda):
            same_gpu = not row.capabilities or gpus.intersection(row.capabilities)
            if row.outcome == "works" and same_gpu and matches(str(provider.cudnn), row.cudnn):
                return row
        return None


def judge_for(target: Target, others: tuple[Requirement, ...]) -> Judge:
    # Versions such as 11 and 11.0 are equal, and only their text tells them apart.
    return _shared_judge(repr(target), target, others)


@lru_cache(maxsize=128)
def _shared_judge(_: str, target: Target, others: tuple[Requirement, ...]) -> Judge:
    return Judge(target, others)


def _faults_libraries(candidate: Candidate) -> bool:
    return candidate.problem is not None and candidate.problem.layer == "libraries"


def _uncatalogued(requirement: Requirement) -> Package:
    """The rules judge what they can from its name, and from a version that its range allows."""
    specifier = requirement.specifier
    if not overlap(specifier):
        raise InputError(f"no version can satisfy {requirement}")
    has_top = "<" in specifier or "==" in specifier
    version = (exact_version(specifier) or newest_allowed(specifier) or "") if has_top else ""
    return Package(requirement.name, version, basis="requested")
