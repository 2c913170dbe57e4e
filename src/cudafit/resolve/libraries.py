"""The releases of libraries, such as transformers, that a project's own files install."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from cudafit.catalog.libraries import LibraryRelease, libraries, library_releases
from cudafit.catalog.modules import requirements_by_name, with_requirements
from cudafit.catalog.specs import spec_of
from cudafit.catalog.trials import nearest_trials, turns
from cudafit.model.manifest import Dependency
from cudafit.model.ranges import exact_version, intersect, matches, newest_allowed, overlap, public
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.model.version import Version

BY_THE_READER = "your own install"


class Taken(NamedTuple):
    release: LibraryRelease
    version: str
    pins: tuple[Requirement, ...]
    """The project's own requirements on it."""
    unless: str = ""
    """The package or installer that may make it an older release."""


def libraries_as_written(
    dependencies: Sequence[Dependency], used: Collection[str], python: Version
) -> dict[str, Taken]:
    """The newest of each that the pins and the other libraries allow. `used` are imported."""
    asked = [each for each in dependencies if not each.requirement.is_constraint]
    brought = with_requirements(each.name for each in asked)
    there = {*brought, *used}
    there -= {each.name for each in asked if each.requirement.url}
    ranges: dict[str, list[str]] = {}
    for each in dependencies:
        ranges.setdefault(each.name, []).append(public(each.requirement.specifier))
    found: dict[str, Taken] = {}
    names = [name for name in libraries() if name in there]
    for name in sorted(names, key=lambda name: _is_open(*ranges.get(name, ()))):
        allowed = intersect(ranges.get(name, ()))
        releases = [r for r in library_releases(name) if _version_in(r, allowed)]
        releases = [r for r in releases if r.pythons[0] <= python <= r.pythons[1]] or (
            releases if exact_version(allowed) else []
        )
        suiting = (r for r in releases if _suits(r, ranges))
        if release := next(suiting, None):
            pins = tuple(each.requirement for each in dependencies if each.name == name)
            version = _version_in(release, allowed)
            is_sure = exact_version(allowed)
            unless = "" if is_sure else next(_holders(name, asked), "")
            # Where nothing installs it, the README's prose may well name a release.
            unless = unless if name in brought else BY_THE_READER
            found[name] = Taken(release, version, pins, unless)
            for need in parse_requirements(release.requires):
                ranges.setdefault(need.name, []).append(need.specifier)
    return found


def _is_open(*ranges: str) -> bool:
    return all(matches("999", each) for each in ranges)


def _version_in(release: LibraryRelease, allowed: str) -> str:
    """Empty if the range has nothing of this minor release."""
    if matches(release.last, allowed):
        return release.last
    minor = ".".join(release.first.split(".")[:2])
    return (exact_version(allowed) or release.first) if overlap(allowed, f"=={minor}.*") else ""


def _suits(release: LibraryRelease, ranges: Mapping[str, list[str]]) -> bool:
    return all(
        overlap(need.specifier, *ranges.get(need.name, ()))
        for need in parse_requirements(release.requires)
    )


def _holders(name: str, asked: Sequence[Dependency]) -> Iterator[str]:
    """An old release of another package may cap the library, by requirements that are not known."""
    for each in asked:
        own = each.requirement
        if each.name == name and each.channels:
            yield "conda"
        elif each.name in libraries() or spec_of(each.name).released_with_framework:
            continue
        elif not _is_open(own.specifier) and _may_hold(own, name):
            yield str(own)


def _may_hold(pin: Requirement, library: str) -> bool:
    held_by = libraries()[library].held_by
    if pin.name == held_by:
        return True
    is_required = library in requirements_by_name().get(pin.name, ())
    return is_required and (bool(held_by) or not _is_seen_to_leave(pin, library))


def _is_seen_to_leave(pin: Requirement, library: str) -> bool:
    """Whether fresh installs of that release kept none of the library's limits that were tried."""
    near = nearest_trials(pin.name, newest_allowed(pin.specifier) or "0")
    limits = {str(each.limit) for each in turns() if each.name == library and not each.is_major}
    return bool(near and limits and all(limits.isdisjoint(each.holds) for each in near))
