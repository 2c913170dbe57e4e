"""Finds releases that the rules pass on a machine, and that go with one another."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.catalog.field_reports import FieldReport, reports_on
from cudafit.catalog.packages import clashes, matches
from cudafit.catalog.releases import Release, releases
from cudafit.model.environment import Environment, Python
from cudafit.model.package import Package
from cudafit.model.report import Finding, Report
from cudafit.model.requirement import needs_of, public
from cudafit.model.version import Version
from cudafit.resolve.ranges import joined, order, witness
from cudafit.resolve.request import Request, Target, Want
from cudafit.resolve.supply import Supply, supplied, supplies
from cudafit.rules.gpus import capabilities, first_toolkit
from cudafit.rules.judge import judge

# Built anew for each build of torch, and tagged like it.
_TWINS = ("torchvision", "torchaudio")
_MOST_SUPPLIES = 12


class Choice(NamedTuple):
    want: Want
    release: Release
    supply: Supply
    package: Package
    reported: FieldReport | None = None
    """Someone's report that this combination works."""


class Rejection(NamedTuple):
    """Why a release was passed over. `detail` completes the wording of its `kind`."""

    release: Release
    kind: str
    detail: str = ""
    finding: Finding | None = None


class Solution(NamedTuple):
    choices: tuple[Choice, ...]
    pythons: tuple[Version, ...]
    report: Report


@cache
def newest_first(project: str, os: str, arch: str | None) -> tuple[Release, ...]:
    """Of one version, the build on the usual index comes first, and then the newest CUDA."""

    def rank(row: Release) -> tuple[object, ...]:
        cuda = row.build.cuda if row.build and row.build.cuda else Version("0")
        return order(public(row.version)), not row.is_elsewhere, cuda, row.name == project

    rows = (row for row in releases(project) if (row.os, row.arch) == (os, arch))
    return tuple(sorted(rows, key=rank, reverse=True))


@cache
def caps(name: str, version: str, os: str) -> dict[str, str]:
    """The limits on other packages that a release needs and does not state."""
    found: dict[str, list[str]] = {}
    for row in clashes():
        # A plan for jaxlib installs jax too.
        covered = row.covers(name, version) or (name == "jaxlib" and row.covers("jax", version))
        if row.when == "listed" and covered and row.os in (None, os):
            found.setdefault(row.other, []).append(row.instead)
    return {other: joined(ranges) for other, ranges in found.items()}


def limits(choice: Choice) -> dict[str, str]:
    """Every range to which a choice holds another package."""
    release = choice.release
    found: dict[str, str] = {}
    stated = (
        need for need in needs_of(release.requires) if need.extra in (None, *choice.supply.extras)
    )
    ranges = [
        (need.name, need.versions)
        for need in (*stated, *needs_of(choice.supply.pins))
        if not need.by_python
    ]
    for name, versions in [*ranges, *caps(release.name, release.version, release.os).items()]:
        found[name] = joined([found.get(name, ""), versions])
    return found


class Search:
    """Depth first, over each want's releases in order of preference.

    `installed` makes it prefer the nearest release to the newest.
    """

    def __init__(
        self,
        request: Request,
        target: Target,
        installed: Mapping[str, Package] | None = None,
        exclude: Callable[[Release], bool] = lambda _: False,
    ) -> None:
        self.request, self.target, self._installed = request, target, installed or {}
        self.rejections: dict[str, list[Rejection]] = {}
        """For each project, from the last time that it was tried."""
        self._exclude = exclude
        self._faults: dict[int, Rejection] = {}
        """Patch releases share one Build, and with it a fault of its GPU code or its CUDA."""

    def solve(self) -> Solution | None:
        return self._extend((), None)

    def candidates(self, want: Want) -> list[Release]:
        rows = newest_first(want.project, self.target.os, self.target.machine.arch)
        found = [row for row in rows if want.admits(row) and not self._exclude(row)]
        if (present := self._installed.get(want.project)) is None:
            return found
        own = order(public(present.version))
        minors = sorted({own.release[:2], *(order(row.version).release[:2] for row in found)})

        def distance(row: Release) -> tuple[int, bool, bool, bool]:
            version = order(public(row.version))
            steps = abs(minors.index(version.release[:2]) - minors.index(own.release[:2]))
            same_cuda = bool(row.build and present.build and row.build.cuda == present.build.cuda)
            return (
                steps,
                version != own,
                not (version == own and same_cuda),
                version == own and row.name != present.name,
            )

        return sorted(found, key=distance)

    def _extend(
        self, chosen: tuple[Choice, ...], pythons: tuple[Version, ...] | None
    ) -> Solution | None:
        want = self.request.wants[len(chosen)]
        rejected = self.rejections[want.project] = []
        for option in self._options(want, chosen, pythons, rejected):
            if len(option.choices) == len(self.request.wants):
                return option
            if solution := self._extend(option.choices, option.pythons):
                return solution
            later = self.request.wants[len(option.choices) :]
            stuck = [w for w in later if w.project in self.rejections][-1]
            rejected.append(Rejection(option.choices[-1].release, "partner", str(stuck)))
        return None

    def _options(
        self,
        want: Want,
        chosen: tuple[Choice, ...],
        pythons: tuple[Version, ...] | None,
        rejected: list[Rejection],
    ) -> Iterator[Solution]:
        """A flawless release is offered at once; the others wait, and come least flawed first."""
        flawed: list[tuple[tuple[bool, ...], int, Solution]] = []
        for release in self.candidates(want):
            shared = tuple(p for p in release.pythons if pythons is None or p in pythons)
            if self.target.python:
                shared = tuple(p for p in shared if p == self.target.python.cut(2))
            outcome = self._misfit(release, want, chosen, shared) or self._judged(
                release, want, chosen, shared
            )
            if isinstance(outcome, Rejection):
                rejected.append(outcome)
            # To mend what is installed, nearness counts for more than a toolkit's age or testing.
            elif any(flaws := _flaws(outcome)[: 3 if self._installed else None]):
                flawed.append((flaws, len(flawed), outcome))
                kind = ("unproven", "jit", "warning", "predates", "untested")[flaws.index(True)]
                rejected.append(Rejection(release, kind, finding=next(iter(_own(outcome)), None)))
            else:
                yield outcome
        for _, _, solution in sorted(flawed, key=lambda entry: entry[:2]):
            rejected[:] = [r for r in rejected if r.release is not solution.choices[-1].release]
            yield solution

    def _misfit(
        self, release: Release, want: Want, chosen: tuple[Choice, ...], pythons: tuple[Version, ...]
    ) -> Rejection | None:
        """What can be told without the rules."""
        build, glibc = release.build, self.target.machine.glibc
        for other in chosen:
            if not _go_together(release, other.release):
                return Rejection(release, "partner", str(other.package))
        if want.project not in _TWINS and not (build and build.uses_gpu):
            return Rejection(release, "cpu")
        if not pythons:
            return Rejection(release, "python")
        if glibc and release.glibc and glibc < release.glibc and self.target.via != "docker":
            return Rejection(release, "glibc", str(glibc))
        return None

    def _judged(
        self, release: Release, want: Want, chosen: tuple[Choice, ...], pythons: tuple[Version, ...]
    ) -> Solution | Rejection:
        first: Rejection | None = None
        if fault := self._faults.get(id(release.build)):
            return fault._replace(release=release)
        for _, supply in zip(range(_MOST_SUPPLIES), supplies(release, self.target), strict=False):
            choice = Choice(want, release, supply, supplied(release, supply))
            outcome = self._conflict(choice, chosen) or self._by_rules(choice, chosen, pythons)
            if isinstance(outcome, Solution):
                return outcome
            # No other toolkit or cuDNN mends a fault of the package itself.
            if outcome.kind == "unproven" or (
                outcome.finding and outcome.finding.layer != "libraries"
            ):
                if outcome.finding and outcome.finding.confidence == "certain" and not chosen:
                    self._faults[id(release.build)] = outcome
                return outcome
            first = first or outcome
        return first or Rejection(release, "supply")

    def _conflict(self, choice: Choice, chosen: tuple[Choice, ...]) -> Rejection | None:
        own = limits(choice)
        for other in self.request.others:
            if other.name in own and not witness(joined([own[other.name], other.versions])):
                return Rejection(choice.release, "limit", f"{other.name}{own[other.name]}")
        for earlier in chosen:
            theirs, mine = earlier.supply, choice.supply
            one_toolkit = theirs.kind == mine.kind in ("conda", "system")
            ranges = limits(earlier)
            differ = theirs.cuda != mine.cuda or len({theirs.cudnn, mine.cudnn} - {None}) > 1
            shared = (joined([own[name], ranges[name]]) for name in own.keys() & ranges.keys())
            # The wheels of cuDNN for two CUDA majors write the same files.
            cudnns = {name for name in (*own, *ranges) if name.startswith("nvidia-cudnn-cu")}
            if (one_toolkit and differ) or len(cudnns) > 1 or not all(map(witness, shared)):
                return Rejection(choice.release, "partner", str(earlier.package))
        return None

    def _by_rules(
        self, choice: Choice, chosen: tuple[Choice, ...], pythons: tuple[Version, ...]
    ) -> Solution | Rejection:
        packages = tuple(each.package for each in (*chosen, choice))
        machine = replace(self.target.machine, tools=None)
        report = judge(Environment(machine, Python(max(pythons)), packages))
        for finding in report.findings:
            if finding.severity == "error" or finding.code == "abi-mismatch":
                return Rejection(choice.release, finding.code, finding=finding)
        # A maker's silence on its targets is no reason to refuse; a doubt about this GPU is.
        doubted = any(finding.code == "gpu-too-new" for finding in report.findings)
        documented = choice.release.basis == "documented"
        own = (gap for gap in report.gaps if gap.decisive and gap.subject == choice.package.name)
        unread = any(gap.layer == "driver" or not documented for gap in own)
        if unread or (doubted and report.verdict != "fits"):
            return Rejection(choice.release, "unproven")
        for told in _reports(choice, self.target):
            if told.outcome == "fails":
                return Rejection(choice.release, "reported", told.text)
            choice = choice._replace(reported=told)
        return Solution((*chosen, choice), pythons, report)


def _go_together(release: Release, other: Release) -> bool:
    tags = {each.version.partition("+")[2] for each in (release, other)}
    if release.name in _TWINS and other.name == "torch" and len(tags) > 1:
        return False
    # Some torchaudio releases state no torch; each needs at least the torch of its own number.
    if (release.name, other.name) == ("torchaudio", "torch") and order(
        public(other.version)
    ) < order(public(release.version)):
        return False
    variants = release.build.variants if release.build else ()
    if (
        variants
        and other.build
        and other.build.cuda
        and other.build.cuda.major not in {v.major for v in variants}
    ):
        return False
    return all(
        matches(target.version, need.versions)
        for source, target in ((release, other), (other, release))
        for need in needs_of(source.requires)
        if need.name == target.name and need.extra is None
    )


def _own(solution: Solution) -> list[Finding]:
    name = solution.choices[-1].package.name
    return [finding for finding in solution.report.findings if finding.subject == name]


def _flaws(solution: Solution) -> tuple[bool, ...]:
    """Worst first: not fully judged, not native, warned of, a CUDA before the GPU, untested."""
    choice, own = solution.choices[-1], _own(solution)
    build, machine = choice.release.build, solution.report.environment.machine
    cuda = choice.supply.cuda or (build.cuda if build and build.framework else None)
    return (
        any(gap.decisive and gap.subject == choice.package.name for gap in solution.report.gaps),
        bool(build and build.framework) and any(f.code == "gpu-too-new" for f in own),
        any(finding.severity == "warning" and finding.code == "known-bug" for finding in own),
        bool(cuda and cuda.below(first_toolkit(machine))),
        not (choice.supply.tested or choice.reported),
    )


def _reports(choice: Choice, target: Target) -> Iterator[FieldReport]:
    release, supply = choice.release, choice.supply
    cuda = supply.cuda or (release.build.cuda if release.build else None)
    for row in reports_on(release.name, release.version, target.os, supply.kind, cuda):
        same_gpu = not row.capabilities or set(row.capabilities) & set(capabilities(target.machine))
        if same_gpu and matches(str(supply.cudnn), row.cudnn):
            yield row
