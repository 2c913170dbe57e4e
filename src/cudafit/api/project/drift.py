"""What has changed on the index since a project was written, apart from its GPU packages."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.catalog.libraries import libraries, library_releases, uncapped, withdrawn
from cudafit.catalog.specs import family_name
from cudafit.model.evidence import Gap
from cudafit.model.manifest import Installation
from cudafit.model.problem import Problem
from cudafit.model.project import Project
from cudafit.model.ranges import intersect, matches, newest_allowed, overlap, public
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.resolve.libraries import (
    Taken,
    holds_for,
    libraries_as_written,
    nearest_without,
    unmet_needs,
)
from cudafit.resolve.written import Written
from cudafit.rules.project.libraries import (
    LibraryLacksName,
    LibraryNeedsOtherVersion,
    ReleaseIsWithdrawn,
)


class Drift(NamedTuple):
    problems: tuple[Problem, ...] = ()
    gaps: tuple[Gap, ...] = ()
    limits: tuple[Requirement, ...] = ()
    """What a plan must add to avoid the problems."""

    def applied_to(self, requirements: tuple[Requirement, ...]) -> tuple[Requirement, ...]:
        def kept(each: Requirement) -> Requirement:
            ranges = (limit.specifier for limit in self.limits if limit.name == each.name)
            return each if overlap(each.specifier, *ranges) else replace(each, specifier="")

        gone = [p.requirement for p in self.problems if isinstance(p, ReleaseIsWithdrawn)]
        return (*(kept(each) for each in requirements if each not in gone), *self.limits)


def drift_of(project: Project, way: Installation, written: Written) -> Drift:
    """A lock file holds the releases that the project was written for."""
    python = written.environment.python.version
    if way.lock or python is None or not project.frameworks:
        return Drift()
    own = written.choice.dependencies
    stated = (each for each in way.further if each.requirement.origin not in project.needed_modules)
    further = (each for each in stated if each.name in libraries())
    taken = libraries_as_written((*own, *further), project.libraries, python)
    if way.stage:
        # The base image may hold a release already, which pip then keeps.
        taken = {
            n: t if _is_pinned(t) else t._replace(unless="the image") for n, t in taken.items()
        }
    versions = {family_name(p.name): public(p.version) for p in written.environment.packages}
    versions |= {name: each.version for name, each in taken.items()}
    found = [*_withdrawn(written), *_uncapped(written, str(python))]
    for name, each in taken.items():
        found += _of_code(project, name, each)
        if name in project.libraries:
            found += _of_import(name, taken, versions, written)
    return Drift(
        tuple(problem for each in found for problem in each.problems),
        tuple(gap for each in found for gap in each.gaps),
        tuple(limit for each in found for limit in each.limits),
    )


def _is_pinned(taken: Taken) -> bool:
    return any("==" in each.specifier for each in taken.pins)


def _withdrawn(written: Written) -> Iterator[Drift]:
    pips = (d.requirement.specifier for d in written.choice.dependencies if d.name == "pip")
    chooses_pip = not matches("999", intersect(pips))
    for each in written.choice.dependencies:
        own, row = each.requirement, withdrawn().get(each.name)
        is_plain = not (each.channels or each.sites or own.url or own.is_constraint)
        if row and is_plain and matches(newest_allowed(own.specifier) or "", row.versions):
            if row.is_certain:
                limits = parse_requirements((row.successor,)) if row.successor else ()
                yield Drift((ReleaseIsWithdrawn(own, row),), (), limits)
            elif not chooses_pip:
                text = f"{own.origin} asks for {own}, which {row.what}; {row.instead}."
                yield Drift((), (Gap(text, "program"),))


def _uncapped(written: Written, python: str) -> Iterator[Drift]:
    """Whether the program imports it, and whether another package sets the cap, is not known."""
    own = [each.requirement for each in written.choice.dependencies if not each.channels]
    every = [*own, *written.environment.requirements]
    every += (r for p in written.environment.packages for r in parse_requirements(p.requires))
    for row in (row for row in uncapped() if matches(python, row.pythons)):
        pins = [each for each in own if each.name == row.name]
        newest = newest_allowed(intersect(each.specifier for each in pins)) or ""
        (need,) = parse_requirements((row.needs,))
        top = newest_allowed(intersect(each.specifier for each in every if each.name == need.name))
        if matches(newest, row.versions) and not matches(top or "0", need.specifier):
            text = f"{pins[0].origin} asks for {pins[0]}, which can be imported only with {need}. "
            yield Drift((), (Gap(f"{text}No file sets that limit.", "program"),), (need,))


def _of_code(project: Project, name: str, taken: Taken) -> Iterator[Drift]:
    every = [use for use in project.library_uses if use.package == name]
    if not (uses := tuple(use for use in every if not matches(taken.version, use.versions))):
        return
    limit = Requirement(name, intersect(use.versions for use in every))
    if taken.unless:
        at = uses[0].locations[0]
        text = f"{at} uses {at.text}, which {name} {taken.version} no longer has. It runs only if "
        yield Drift((), (Gap(f"{text}{taken.unless} keeps it at {limit}.", "program"),), (limit,))
    else:
        yield Drift((LibraryLacksName(taken.version, taken.pins, uses, limit),), (), (limit,))


def _of_import(
    name: str, taken: Mapping[str, Taken], versions: Mapping[str, str], written: Written
) -> Iterator[Drift]:
    own, needs = taken[name], unmet_needs(taken[name].release, versions)
    for need in needs:
        other = need.package
        limit = Requirement(other, need.versions)
        if other not in libraries() and (nearest := nearest_without(need, own, versions)):
            limit = Requirement(name, nearest)
        is_open = own.unless or (other in taken and taken[other].unless)
        if is_open or not holds_for(need, own):
            text = f"{name} {own.release.last} works only with {other}{need.versions}, and a fresh "
            text += f"install may get {name} {own.version} with {other} {versions[other]}."
            yield Drift((), (Gap(text, "program"),), (limit,))
        else:
            theirs = (d.requirement for d in written.choice.dependencies if d.name == other)
            listed = dict.fromkeys((*own.pins, *theirs))
            facts = (name, own.version, need, versions[other], own.release.source, (*listed,))
            yield Drift((LibraryNeedsOtherVersion(*facts, limit),), (), (limit,))
    if not (needs or _is_pinned(own)):
        yield from _beyond_its_framework(name, own, versions)


def _beyond_its_framework(name: str, taken: Taken, versions: Mapping[str, str]) -> Iterator[Drift]:
    """The project's authors cannot have tried a release that has since left their framework."""

    def unmet(texts: tuple[str, ...]) -> list[Requirement]:
        own = (each for each in parse_requirements(texts) if each.name in versions)
        return [each for each in own if not matches(versions[each.name], each.specifier)]

    for need in unmet(taken.release.made_for):
        older = (each for each in library_releases(name) if not unmet(each.made_for))
        limits = [Requirement(name, f"<={each.last}") for each in older][:1]
        text = f"A fresh install gets {name} {taken.version}, which is made for {need}. Whether it "
        text += f"works with {need.name} {versions[need.name]} is not known."
        yield Drift((), (Gap(text, "program"),), tuple(limits))
