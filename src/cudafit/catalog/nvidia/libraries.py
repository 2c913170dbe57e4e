"""The file names of NVIDIA's libraries.

The number in a name is the library's own, not the toolkit's: CUDA 12 has libcufft.so.11.
"""

import re
from collections.abc import Iterable
from functools import cache

from cudafit.catalog.nvidia.cuda import toolkits
from cudafit.catalog.tables import Row, load
from cudafit.model.package import Library, NeededLibrary
from cudafit.model.version import Version

# auditwheel, delvewheel and torchvision put a hash in the name of each library that they bundle.
_HASH = r"(?:[-.][0-9a-f]{6,64})*"
_SHARED_OBJECT = re.compile(rf"lib([\w-]+?){_HASH}(?:\.alt)?(?:\.so[.0-9]*|[.0-9]*\.dylib)")
_DLL = re.compile(rf"([\w-]+?)(?:64)?(?:_[0-9][0-9_.]*)?{_HASH}(?:\.alt)?\.dll")


class Component(Row, frozen=True, kw_only=True):
    title: str
    stems: tuple[str, ...]
    """Each is also its file's name, less prefix and numbers, unless the next two are given."""
    linux: tuple[str, ...] | None = None
    windows: tuple[str, ...] | None = None
    """A name ending in `_` stands for all that start with it."""


class LibraryNames(Row, frozen=True, kw_only=True):
    stems: tuple[str, ...]
    first: Version
    last: Version
    linux: tuple[str, ...] = ()
    windows: tuple[str, ...] = ()
    """Patterns with {stem}, {major} and {minor}; several where updates differ, the newest last."""

    def names(self, stem: str, cuda: Version, os: str) -> tuple[str, ...]:
        if stem not in self.stems or cuda < self.first or self.last.below(cuda):
            return ()
        patterns = {"linux": self.linux, "wsl": self.linux, "windows": self.windows}.get(os, ())
        return tuple(p.format(stem=stem, major=cuda.major, minor=cuda.minor) for p in patterns)


def library_name(stem: str, cuda: Version, os: str) -> str | None:
    """The name that programs built with this toolkit ask for.

    A bare major has a name only if all its releases agree on one.
    """
    if len(cuda.parts) == 1:
        releases = (row.version for row in toolkits() if row.version.major == cuda.major)
        names = {library_name(stem, release, os) for release in releases} - {None}
        return names.pop() if len(names) == 1 else None
    for row in load("libraries", LibraryNames):
        if found := row.names(stem, cuda, os):
            return found[-1]
    return None


@cache
def toolkits_with(name: str) -> tuple[Version, ...]:
    """The toolkit releases that ship a file of this name, oldest first."""
    stem = library_stem(name)
    if stem is None:
        return ()
    os, fold = ("windows", str.lower) if name.lower().endswith(".dll") else ("linux", str)
    rows = [row for row in load("libraries", LibraryNames) if stem in row.stems]
    names = ((t.version, n) for t in toolkits() for r in rows for n in r.names(stem, t.version, os))
    return tuple(dict.fromkeys(version for version, own in names if fold(own) == fold(name)))


@cache
def _stems(windows: bool) -> dict[str, str]:
    stems = {}
    for row in load("components", Component):
        names = row.windows if windows else row.linux
        for stem in row.stems:
            stems.update({name.lower(): stem for name in ((stem,) if names is None else names)})
    return stems


@cache
def library_stem(name: str) -> str | None:
    """Which of NVIDIA's libraries a file of this name is, if any."""
    name = name.lower()
    windows = name.endswith(".dll")
    found = (_DLL if windows else _SHARED_OBJECT).fullmatch(name) if len(name) < 256 else None
    if found is None:
        return None
    stems = _stems(windows)
    return stems.get(found[1]) or stems.get(found[1][: found[1].find("_") + 1])


def copies_of(stem: str, links: Iterable[NeededLibrary]) -> list[Library]:
    """What the loader takes for one of NVIDIA's libraries, or for its parts."""
    return [link.found for link in links if link.found and library_stem(link.name) == stem]


def version_of(stem: str, links: Iterable[NeededLibrary]) -> Version | None:
    return next((copy.version for copy in copies_of(stem, links) if copy.version), None)


def number_in_name(name: str) -> int | None:
    """8 for libcudnn.so.8 and cudnn64_8.dll."""
    found = re.search(r"(?:\.so\.|_(?=\d+\.dll))(\d+)", name, re.IGNORECASE)
    return int(found[1]) if found else None


def library_title(stem: str) -> str:
    """The name that NVIDIA's documents use."""
    return next((row.title for row in load("components", Component) if stem in row.stems), stem)
