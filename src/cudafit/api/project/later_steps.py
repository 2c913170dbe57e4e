"""Whether a later install command replaces the framework that an earlier one pinned."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.catalog.lookup import find_builds
from cudafit.catalog.metadata import all_metadata
from cudafit.catalog.specs import family_name, spec_of
from cudafit.compat.wheels import wheel_mismatch
from cudafit.model.manifest import Choice, Dependency
from cudafit.model.project import Project
from cudafit.model.ranges import exact_version, matches, overlap, public
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.resolve.request import Target, applicable
from cudafit.resolve.written import Written


class Replacement(NamedTuple):
    pin: Requirement
    later: Requirement
    release: str
    need: Requirement
    choice: Choice
    """What is installed in the end, without what stays behind."""
    left_behind: tuple[str, ...]
    """The packages that were built for the pin, and that the later command does not ask for."""


def replacement_of(project: Project, written: Written, target: Target) -> Replacement | None:
    """pip takes the newest release of each package in turn, and upgrades what that requires."""
    name = next(iter(project.frameworks), "")
    first, own = next(iter(written.asked.get(name, ())), None), written.choice.dependencies
    if first is None or first.origin not in ("listed", "in-image"):
        return None
    if matches("999", pinned := public(first.requirement.specifier)):
        return None
    target = target._replace(python=written.environment.python.version)
    listed = {each.name for each in own}
    for later in own[own.index(first) + 1 :] if first in own else ():
        if later.channels or _is_same_step(project, first, later):
            continue
        release, needs = _newest(later.requirement, target)
        need = next((each for each in needs if each.name == name), None)
        if need is None or overlap(need.specifier, pinned):
            # What it brings may need another framework, unless that was installed before.
            below = [r for r in needs if _goes_with(r.name, name) and r.name not in listed]
            if not below:
                continue
            later = replace(later, requirement=replace(below[0], origin=later.requirement.origin))
            release, needs = _newest(later.requirement, target)
            need = next((each for each in needs if each.name == name), None)
        if need is None or overlap(need.specifier, pinned):
            continue
        step = [*_step_of(project, later, own)]
        if _is_held(name, later.requirement, step):
            return None
        kept = [d for d in own if not _goes_with(d.name, name) or _is_same_step(project, later, d)]
        again = [each for each in step if _goes_with(each.name, name)]
        again += (r for each in step for r in _newest(each, target)[1] if _goes_with(r.name, name))
        added = (replace(r, specifier="") for r in again if r.name != name)
        new = [replace(later, requirement=r) for r in (need, *added)]
        gone = {d.name for d in own if d not in kept} - {family_name(d.name) for d in new}
        choice = Choice((*kept, *new), written.choice.options)
        stale = tuple(sorted(each for each in gone if each in project.imports and each != name))
        return Replacement(first.requirement, later.requirement, release, need, choice, stale)
    return None


def _goes_with(package: str, framework: str) -> bool:
    spec = spec_of(package)
    return spec.name == framework or (spec.builds_on == framework and spec.released_with_framework)


def _is_list(project: Project, path: str) -> bool:
    """One command installs all of such a file. In a README or a Dockerfile, each line is one."""
    return any(m.path == path and m.kind not in ("readme", "image") for m in project.manifests)


def _is_same_step(project: Project, one: Dependency, other: Dependency) -> bool:
    here, there = one.requirement.origin, other.requirement.origin
    if bool(one.channels) != bool(other.channels):
        return False
    if _is_list(project, here.path) and _is_list(project, there.path):
        return True
    return (here.path, here.line) == (there.path, there.line)


def _step_of(
    project: Project, later: Dependency, own: tuple[Dependency, ...]
) -> Iterator[Requirement]:
    """All that its command asks for, with what was there already."""
    path = later.requirement.origin.path
    lists = (m for m in project.manifests if any(r.origin.path == path for r in m.requirements))
    every = [d for each in lists for d in each.choices[0].dependencies]
    every = every if _is_list(project, path) else [*own]
    return (each.requirement for each in every if _is_same_step(project, later, each))


def _is_held(name: str, later: Requirement, step: list[Requirement]) -> bool:
    """A cap holds the framework. So does an installed package that pip has settled on before."""
    names = [each.name for each in step]
    before = names[: names.index(later.name)] if later.name in names else names
    tied = (each for each in step if name in (family_name(each.name), spec_of(each.name).builds_on))
    return any(
        (each.name != later.name and not matches("999", each.specifier) and _pins(each, name))
        or (each.name in before and each.name != name and _goes_with(each.name, name))
        for each in tied
    )


def _pins(requirement: Requirement, name: str) -> bool:
    """Whether a capped requirement caps the framework too."""
    rows = find_builds(requirement)[:1] if family_name(requirement.name) != name else ()
    needs = [r for row in rows for r in parse_requirements(row.requires) if r.name == name]
    return not needs or any(exact_version(each.specifier) for each in needs)


def _newest(requirement: Requirement, target: Target) -> tuple[str, list[Requirement]]:
    """The newest release for this Python, and what it requires. Empty if that is not known."""
    machine, python = target.machine, target.python
    if requirement.url or requirement.is_constraint:
        return "", []
    stated = all_metadata().get(requirement.name, ())
    rows = [(r.version, r.requires) for r in stated if matches(f"{python}.99", r.requires_python)]
    rows = [row for row in rows if matches(row[0], requirement.specifier)]
    if not stated and spec_of(requirement.name).builds_on:
        builds = (row for row in find_builds(requirement) if row.is_for(machine) and row.is_on_pypi)
        rows = [
            (row.version, row.requires)
            for row in builds
            if not wheel_mismatch(
                row.package().tags, python, False, machine.os, machine.arch, machine.glibc
            )
        ]
    version, requires = next(iter(rows), ("", ()))
    return version, applicable(parse_requirements(requires), target)
