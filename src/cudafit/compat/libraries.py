"""How a toolkit or a cuDNN that is known only by its version answers a package's links."""

from collections.abc import Iterable

from cudafit.catalog.nvidia.libraries import (
    library_name,
    library_stem,
    number_in_name,
    toolkits_with,
)
from cudafit.model.package import Library, NeededLibrary
from cudafit.model.version import Version


def may_be(stated: Version, release: Version) -> bool:
    """12 may be 12.4, and so may 12.4.1."""
    return not stated.below(release) and not release.below(stated)


def toolkits_for(links: Iterable[NeededLibrary]) -> list[Version]:
    """The toolkits that have every one of these names that any toolkit has, oldest first."""
    sets = [set(found) for link in links if (found := toolkits_with(link.name))]
    return sorted(set.intersection(*sets)) if sets else []


def answered(
    link: NeededLibrary, cuda: Version | None, cudnn: Version | None, via: str
) -> NeededLibrary:
    """A link that neither has anything to do with comes back as it is."""
    stem = library_stem(link.name)
    if stem == "cudnn" and cudnn:
        there = number_in_name(link.name) == cudnn.major
        copy = Library(link.name if there else f"cuDNN {cudnn}", via, cudnn if there else None)
    elif stem and cuda and (releases := toolkits_with(link.name)):
        there = cuda in releases or any(may_be(cuda, release) for release in releases)
        os = "windows" if link.name.lower().endswith(".dll") else "linux"
        name = link.name if there else library_name(stem, cuda.cut(2), os)
        copy = Library(name or f"CUDA {cuda}", via, owner=None if there else f"CUDA {cuda}")
    else:
        return link
    if there:
        return NeededLibrary(link.name, link.needed_by, link.optional, "found", copy)
    return NeededLibrary(link.name, link.needed_by, link.optional, "missing", nearby=(copy,))
