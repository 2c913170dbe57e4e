"""Whether a library, such as Transformers, can be imported beside the other packages.

`versions` is always the public version of each of those, by name.
"""

from collections.abc import Mapping

from cudafit.catalog.libraries import LibraryRelease, Need, leftovers, library_releases
from cudafit.model.ranges import matches, overlap
from cudafit.model.requirement import Requirement, parse_requirements


def release_of(name: str, version: str) -> LibraryRelease | None:
    """The minor release that this version belongs to, if that was read."""
    minor = version.split(".")[:2]
    return next((r for r in library_releases(name) if r.first.split(".")[:2] == minor), None)


def unmet_needs(release: LibraryRelease, versions: Mapping[str, str]) -> list[Need]:
    return [
        need
        for need in release.needs
        if need.package in versions and not matches(versions[need.package], need.versions)
    ]


def holds_for(need: Need, release: LibraryRelease, version: str) -> bool:
    """A need was read from the last wheel of a minor release, and a patch may have brought it."""
    every = library_releases(release.name)
    before = every[every.index(release) + 1 :][:1]
    earlier = ((n.package, n.versions) for each in before for n in each.needs)
    return version == release.last or (need.package, need.versions) in earlier


def nearest_without(need: Need, release: LibraryRelease, versions: Mapping[str, str]) -> str:
    """The range of the library's releases that ends or starts at the nearest one that works."""
    every = library_releases(release.name)
    at = every.index(release)
    if need.versions.startswith(">"):
        older = (r for r in every[at:] if _is_made_for(r, versions))
        older = (r for r in older if not unmet_needs(r, versions))
        return next((f"<={each.last}" for each in older), "")
    newer = (r for r in every[at::-1] if not unmet_needs(r, versions))
    return next((f">={each.last}" for each in newer), "")


def _is_made_for(release: LibraryRelease, versions: Mapping[str, str]) -> bool:
    own = (each for each in parse_requirements(release.made_for) if each.name in versions)
    return all(matches(versions[each.name], each.specifier) for each in own)


def left_in_the_way(pin: Requirement, present: str) -> list[str]:
    """What has to go if the pin replaces the present release, which is empty if not known."""
    rows = (row for row in leftovers() if row.name == pin.name)
    rows = (row for row in rows if not present or matches(present, f">={row.since}"))
    return [
        row.leaves
        for row in rows
        if (new := newest_in(pin.name, pin.specifier))
        and any(matches(new.first, each) for each in row.breaks)
    ]


def newest_in(name: str, specifier: str) -> LibraryRelease | None:
    """The release that an installer takes from this range."""
    own = (r for r in library_releases(name) if overlap(specifier, f">={r.first},<={r.last}"))
    return next(own, None)
