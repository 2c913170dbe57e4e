"""Libraries whose release lacks a name or cannot be imported, and releases that are gone."""

from collections.abc import Iterator, Mapping

from cudafit.api.project.drift.found import Drift, doubt
from cudafit.catalog.libraries import libraries, library_releases, withdrawn
from cudafit.catalog.specs import family_name
from cudafit.compat.library_needs import holds_for, nearest_without, release_of, unmet_needs
from cudafit.model.manifest import Installation
from cudafit.model.project import Project
from cudafit.model.ranges import intersect, matches, newest_allowed, public
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.model.version import Version
from cudafit.resolve.libraries import (
    BY_THE_READER,
    Taken,
    libraries_as_written,
)
from cudafit.resolve.written import Written
from cudafit.rules.project.libraries import (
    LibraryLacksName,
    LibraryNeedsOtherVersion,
    ReleaseIsWithdrawn,
)


def taken_libraries(
    project: Project, way: Installation, written: Written, python: Version
) -> dict[str, Taken]:
    own = written.choice.dependencies
    stated = (each for each in way.further if each.requirement.origin not in project.needed_modules)
    further = (each for each in stated if each.name in libraries())
    taken = libraries_as_written((*own, *further), project.libraries, python)
    if way.stage:
        # The base image may hold a release already, which pip then keeps.
        return {n: t if _is_pinned(t) else t._replace(unless="the image") for n, t in taken.items()}
    return taken


def of_libraries(project: Project, written: Written, taken: Mapping[str, Taken]) -> Iterator[Drift]:
    versions = {family_name(p.name): public(p.version) for p in written.environment.packages}
    versions |= {name: each.version for name, each in taken.items()}
    needed = project.central_modules or {each.text for each in project.needed_modules}
    for name, each in taken.items():
        yield from _of_code(project, name, each)
        # Code may import a library for a side task, and leave it to whoever wants that task.
        is_wanted = each.unless != BY_THE_READER or libraries()[name].module in needed
        if name in project.libraries and is_wanted:
            yield from _of_import(name, taken, versions, written)


def of_locked_libraries(project: Project, written: Written) -> Iterator[Drift]:
    """A solver heeds only metadata, so locked releases may still clash as they are imported."""
    taken = {}
    for pin in project.locked_libraries:
        version = pin.specifier.removeprefix("==")
        if release := release_of(pin.name, version):
            taken[pin.name] = Taken(release, version, (pin,))
    versions = {family_name(p.name): public(p.version) for p in written.environment.packages}
    versions |= {name: each.version for name, each in taken.items()}
    for name in taken:
        if name in project.libraries and libraries()[name].module in project.central_modules:
            yield from _of_import(name, taken, versions, written)


def _is_pinned(taken: Taken) -> bool:
    return any("==" in each.specifier for each in taken.pins)


def of_withdrawn(written: Written, python: Version) -> Iterator[Drift]:
    pips = (d.requirement.specifier for d in written.choice.dependencies if d.name == "pip")
    chooses_pip = not matches("999", intersect(pips))
    for each in written.choice.dependencies:
        own, row = each.requirement, withdrawn().get(each.name)
        is_plain = not (each.channels or each.sites or own.url or own.is_constraint)
        is_plain &= bool(row and matches(str(python.cut(2)), row.pythons))
        if row and is_plain and matches(newest_allowed(own.specifier) or "", row.versions):
            if row.is_certain:
                limits = parse_requirements((row.successor,)) if row.successor else ()
                yield Drift((ReleaseIsWithdrawn(own, row),), (), limits)
            elif not chooses_pip:
                text = f"{own.origin} asks for {own}, which {row.what}; {row.instead}."
                yield doubt(text)


def _of_code(project: Project, name: str, taken: Taken) -> Iterator[Drift]:
    every = [use for use in project.library_uses if use.package == name]
    if not (uses := tuple(use for use in every if not matches(taken.version, use.versions))):
        return
    limit = Requirement(name, intersect(use.versions for use in every))
    at = uses[0].locations[0]
    text = f"{at} uses {at.text}, which {name} {taken.version} no longer has."
    if taken.unless:
        yield doubt(f"{text} It runs only if {taken.unless} keeps it at {limit}.", limit)
    elif libraries()[name].is_for_extras:
        yield doubt(f"{text} Whether the program comes to that line is not known.", limit)
    else:
        yield Drift((LibraryLacksName(taken.version, taken.pins, uses, limit),), (), (limit,))


def _of_import(
    name: str, taken: Mapping[str, Taken], versions: Mapping[str, str], written: Written
) -> Iterator[Drift]:
    own, needs = taken[name], unmet_needs(taken[name].release, versions)
    for need in needs:
        other = need.package
        limit = Requirement(other, need.versions)
        stays = other not in taken or (_is_pinned(taken[other]) and not _is_pinned(own))
        if stays and (nearest := nearest_without(need, own.release, versions)):
            limit = Requirement(name, nearest)
        is_open = own.unless or (other in taken and taken[other].unless)
        if is_open or not holds_for(need, own.release, own.version):
            text = f"{name} {own.release.last} works only with {other}{need.versions}, and a fresh "
            text += f"install may get {name} {own.version} with {other} {versions[other]}."
            yield doubt(text, limit)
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
        yield doubt(text, *limits)
