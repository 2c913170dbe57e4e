"""Plans for packages above a framework, by what the catalog knows of their requirements."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.catalog.libraries import LibraryRelease, Need, libraries, library_releases
from cudafit.catalog.metadata import USUAL_PYTHON, Metadata, all_metadata
from cudafit.catalog.nvidia.wheels import NUMBERED_BY_CUDA, is_nvidia_wheel
from cudafit.catalog.specs import spec_of
from cudafit.compat.cuda import driver_runs_cuda
from cudafit.compat.roles import is_on_default_path
from cudafit.model.environment import Environment, Python
from cudafit.model.errors import InputError
from cudafit.model.plan import Alternative, Plan
from cudafit.model.ranges import (
    exact_version,
    highest_bound,
    is_within,
    matches,
    overlap,
    version_key,
)
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.model.version import Version
from cudafit.resolve.plan import make_plan, searchable
from cudafit.resolve.request import (
    Requirements,
    Target,
    by_package,
    contradicted,
    is_for_gpu,
    likely_meant,
    other_requirements,
)
from cudafit.resolve.search import fitting
from cudafit.rules.phrases import listed


class Dependent(NamedTuple):
    """A release of a requested package, and what it adds to the request."""

    row: Metadata
    needs: tuple[Requirement, ...]
    least_cuda: int = 0

    def __str__(self) -> str:
        return f"{self.row.name} {self.row.version}"

    @property
    def is_capped(self) -> bool:
        own = (each.specifier for each in self.needs if is_for_gpu(each))
        return any(re.search("<|==|~=", specifier) for specifier in own)

    def premise(self) -> str:
        cuda = [f"CUDA {self.least_cuda}"] if self.least_cuda else []
        return f"{self} requires {listed([*filter(is_for_gpu, self.needs), *cuda])}"


def plan_with_dependents(requirements: Requirements, target: Target) -> Plan:
    asked = [each for each in other_requirements(requirements) if not each.is_constraint]
    if not (asked or by_package(requirements)):
        raise InputError("there is no requirement to plan for")
    if not (target.python or target.usual_python) and any(_may_bring(r, target) for r in asked):
        plan = plan_with_dependents(requirements, target._replace(python=USUAL_PYTHON))
        if plan.setup:
            why = f"Python {USUAL_PYTHON} has wheels of most packages; see --python-version."
            return replace(plan, reasons=(*plan.reasons, why))
    request, reasons, is_sample = [*requirements], [], False
    for each in asked:
        if limits := _unstated(each, requirements):
            request += limits
            reasons.append(f"{each} can be imported only with {listed(limits)}.")
    releases = {each: releases_of(each, target) for each in asked}
    gaps = [_not_judged(each, requirements) for each in asked if releases[each] is None]
    # A package that caps its framework has the fewest choices, so it goes first.
    above = [(each, own) for each, own in releases.items() if own and own[0].needs]
    for each, own in sorted(above, key=lambda pair: not pair[1][0].is_capped):
        found = _newest_that_fits(own, request, target)
        chosen = found or own[0]
        if not (found or exact_version(each.specifier)):
            gaps.append(f"The catalog has only some releases of {each.name}; --resolve tries all.")
            is_sample = True
        request += chosen.needs
        is_pinned = (chosen.is_capped or chosen is not own[0]) and not exact_version(each.specifier)
        request += [Requirement(each.name, f"=={chosen.row.version}")] if is_pinned else []
        if any(map(is_for_gpu, chosen.needs)):
            reasons.append(f"{chosen.premise()}.")
        if chosen is not own[0]:
            reasons.append(f"It is held back: {own[0].premise()}, for which nothing fits here.")
    if reasons and (clashing := contradicted(request)):
        env = Environment(target.machine, Python(target.python))
        end = f"No version satisfies {listed(dict.fromkeys(map(str, clashing)))} together."
        plan = Plan(possible=False, environment=env, via=target.via, reasons=(end,))
    else:
        plan = make_plan(request, target)
    if reasons:
        others = tuple(_for_request(plan.alternatives, requirements))
        plan = replace(plan, reasons=(*reasons, *plan.reasons), alternatives=others)
    possible = None if is_sample or (gaps and plan.possible) else plan.possible
    return replace(plan, possible=possible, gaps=(*gaps, *plan.gaps))


def with_what_they_bring(requirements: Requirements, target: Target) -> list[Requirement]:
    """Adds the needs of each package above a framework, in its newest release that fits."""
    request = [*requirements]
    for each in other_requirements(requirements):
        own = None if each.is_constraint else releases_of(each, target)
        if own and own[0].is_capped and (chosen := _newest_that_fits(own, request, target)):
            request += (*chosen.needs, Requirement(each.name, f"=={chosen.row.version}"))
    return request


def _unstated(pin: Requirement, request: Requirements) -> list[Requirement]:
    """What every release in a library's range needs of the requested GPU packages."""
    rows = library_releases(pin.name) if pin.name in libraries() and pin.specifier else ()
    own = [row for row in rows if overlap(pin.specifier, f">={row.first},<={row.last}")]
    needs = (need for row in own[-1:] for need in row.needs if need.package in by_package(request))
    shared = (need for need in needs if all(_has_need(row, need) for row in own))
    return [Requirement(each.package, each.versions, is_constraint=True) for each in shared]


def _has_need(release: LibraryRelease, need: Need) -> bool:
    own = (each.versions for each in release.needs if each.package == need.package)
    return any(is_within(versions, need.versions) for versions in own)


def _may_bring(requirement: Requirement, target: Target) -> bool:
    own = releases_of(requirement, target)
    return own is None or any(map(is_for_gpu, own[0].needs if own else ()))


def _newest_that_fits(
    releases: list[Dependent], request: Requirements, target: Target
) -> Dependent | None:
    searched = searchable(target)
    for each in releases:
        cuda = Version.of(each.least_cuda, 0)
        if each.least_cuda and driver_runs_cuda(searched.machine, cuda) is False:
            continue
        whole = [*request, *each.needs]
        if not by_package(whole) or fitting(whole, searched):
            return each
    return None


def releases_of(requirement: Requirement, target: Target) -> list[Dependent] | None:
    """Newest first. None if the catalog cannot tell what the requirement brings."""
    rows, spec = all_metadata().get(requirement.name, []), spec_of(requirement.name)
    if requirement.url:
        return None
    if not rows:
        is_known = (spec.name and not spec.cpu_only) or is_nvidia_wheel(requirement.name)
        return [] if is_known else None
    every = [_dependent(row, requirement.extras, target) for row in rows]
    own = [each for each in every if matches(each.row.version, requirement.specifier)]
    if python := target.python or target.usual_python:
        own = [e for e in own if matches(f"{python.cut(2)}.99", e.row.requires_python)] or own
    if own or any(each.is_capped for each in every):
        return own or None
    # No release limits its framework from above, so an earlier one stands for one in between.
    bound = version_key(highest_bound(requirement.specifier) or "0")
    earlier = [each for each in every if version_key(each.row.version) <= bound]
    unlimited = tuple(Requirement(each.name) for each in every[-1].needs if is_for_gpu(each))
    row = replace(rows[-1], version=highest_bound(requirement.specifier) or "")
    return [Dependent(row, earlier[0].needs if earlier else unlimited)]


def _dependent(row: Metadata, extras: tuple[str, ...], target: Target) -> Dependent:
    stated = [*_stated(row, extras, target)]
    needs = [each for each in stated if _counts(each, row.name)]
    # A plan pins a release that caps its framework, so its other limits hold too.
    limits = (each for each in stated if spec_of(each.name).kind == "companion")
    if Dependent(row, tuple(needs)).is_capped:
        needs += (replace(each, is_constraint=True, extras=()) for each in limits)
    waiting, seen = [*stated], {row.name}
    for each in waiting:
        if each.name not in seen and is_on_default_path(each.name, row.name):
            seen.add(each.name)
            rows = all_metadata().get(each.name, ())
            below = next((r for r in rows if matches(r.version, each.specifier)), None)
            further = [*_stated(below, each.extras, target)] if below else []
            waiting += further
            # The installer may take another release of that package, so only names are sure.
            named = {need.name for need in needs}
            needs += (
                Requirement(r.name)
                for r in further
                if _counts(r, each.name) and r.name not in named
            )
    bindings = (each for each in stated if each.name in NUMBERED_BY_CUDA)
    least = max((13 for each in bindings if not overlap(each.specifier, "<13")), default=0)
    return Dependent(row, tuple(needs), least)


def _stated(row: Metadata, extras: tuple[str, ...], target: Target) -> Iterator[Requirement]:
    machine, python = target.machine, target.python or target.usual_python or Version("3.99")
    for each in parse_requirements(row.requires):
        if any(each.applies(machine.os, machine.arch, python, extra) for extra in ("", *extras)):
            yield replace(each, marker="")


def _counts(requirement: Requirement, of: str) -> bool:
    spec = spec_of(requirement.name)
    is_for_cpu = spec.often_a_dependency and requirement.name == spec.name
    return is_for_gpu(requirement) and is_on_default_path(requirement.name, of) and not is_for_cpu


def _not_judged(requirement: Requirement, request: Requirements) -> str:
    """A lone misspelt name is refused."""
    name, known = requirement.name, by_package(request)
    meant = None if requirement.url or name in all_metadata() else likely_meant(name)
    if meant and not known:
        raise InputError(f"the catalog has no package {name}; did you mean {meant}?")
    hint = f" Did you mean {meant}?" if meant and meant not in (*known, name) else ""
    what = requirement if name in all_metadata() and not requirement.url else name
    return f"{what} is not in the catalog, so only --resolve can judge what it brings.{hint}"


def _for_request(others: tuple[Alternative, ...], request: Requirements) -> Iterator[Alternative]:
    """Another release of a framework is no way out for a package that requires this one."""
    asked = [str(each) for each in request if not each.is_constraint]
    for other in others:
        if other.changes not in ("release", "build") and "--gpu" in other.command:
            options = other.command[other.command.index("--gpu") :]
            yield replace(other, command=(*other.command[:2], *asked, *options))
