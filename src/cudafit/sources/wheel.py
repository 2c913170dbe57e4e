"""Sees a wheel, or loose binaries, as a package, so that the ordinary rules can judge it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from itertools import product

from msgspec.structs import replace

from cudafit.catalog.libraries import library_stem
from cudafit.model.binary import Binary
from cudafit.model.environment import Python
from cudafit.model.evidence import Evidence
from cudafit.model.package import Build, Library, NeededLibrary, Package, base_name, normalised
from cudafit.model.version import Version
from cudafit.sources.installed import extension
from cudafit.sources.installed.contents import Contents, Storage, record_of, with_metadata
from cudafit.sources.installed.frameworks import FRAMEWORKS, base

_WHEEL_NAME = re.compile(
    r"([^-]+)-([^-]+)(?:-\d[^-]*)?-([^-]+)-([^-]+)-([^- ]+?)(?: ?\(\d+\))?\.whl", re.IGNORECASE
)
_WHEEL_WORDS = {"cudart": "(cudart|runtime)", "cublaslt": "cublas", "nvtoolsext": "nvtx"}
_PLATFORMS = {"elf": "linux_{}", "pe": "win_{}"}


def wheel_package(
    file_name: str,
    names: list[str],
    text: Callable[[str], str],
    binaries: Mapping[str, Binary],
    cuda: Version | None,
) -> Package:
    def metadata(name: str) -> str:
        found = (n for n in names if re.fullmatch(rf"[^/]+\.dist-info/{name}", n))
        return next(map(text, found), "")

    named = _WHEEL_NAME.fullmatch(file_name)
    package = Package(normalised(named[1]), named[2]) if named else Package(file_name, "")
    package = with_metadata(package, metadata("METADATA"), metadata("WHEEL"))
    if named:
        # Installers go by the file's name, and the WHEEL file sometimes disagrees with it.
        tags = product(*(part.split(".") for part in named.groups()[2:]))
        package = replace(package, tags=tuple("-".join(tag) for tag in tags))
    roots = {found[0] for n in names if (found := re.match(r"[^/]+\.data/(pure|plat)lib/", n))}
    contents = Contents(record_of(names), Storage(str, text, binaries.get), roots)
    framework = next((f for f in FRAMEWORKS if contents.libraries(*f.marker)), None)
    if framework:
        build: Build | None = framework.describe(package, contents)
    elif own := extension.gpu_libraries(contents):
        build = extension.describe(package, contents, own, False, Python(), cuda)[0]
    else:
        build = _nvidia_build(package, binaries)
    if build is None:
        return package
    return replace(
        package,
        build=replace(build, links=tuple(_brought(package, k, binaries) for k in build.links)),
    )


def loose_packages(binaries: Mapping[str, Binary]) -> list[Package]:
    """Each binary that has to do with CUDA, as a package of its own."""
    packages = []
    for path, binary in binaries.items():
        name = base_name(path)
        platform = _PLATFORMS.get(binary.format, "").format(binary.arch)
        python = re.search(r"\.(?:cpython-|cp)(\d+)(t?)", name)
        pythons = (
            [f"cp{python[1]}-cp{python[1]}{python[2]}"] if python else ["py2-none", "py3-none"]
        )
        tags = tuple(f"{tag}-{platform}" for tag in pythons) if platform else ("py3-none-any",)
        package = Package(name, "", tags=tags)
        if library_stem(name):
            build = _nvidia_build(package, {path: binary})
        elif binary.code or any(map(library_stem, binary.needed)):
            contents = Contents("", Storage(str, lambda _: None, binaries.get))
            build = extension.describe(package, contents, {path: binary}, False, Python(), None)[0]
        else:
            continue
        packages.append(replace(package, build=build))
    return packages


def _nvidia_build(package: Package, binaries: Mapping[str, Binary]) -> Build | None:
    """One of NVIDIA's own libraries is judged as it would be when a package loads it."""
    version = Version.find(package.version)
    links = tuple(
        NeededLibrary(
            base_name(path),
            path,
            state="found",
            found=Library(path, "the input", version, str(package), binary.code),
        )
        for path, binary in binaries.items()
        if library_stem(base_name(path))
    )
    named = re.search(r"-cu(\d\d)$", package.name)
    cuda = Version(named[1]) if named else base.cuda_of(links)
    return Build(Evidence("by its name"), cuda=cuda, links=links) if links else None


def _brought(
    package: Package, link: NeededLibrary, binaries: Mapping[str, Binary]
) -> NeededLibrary:
    """A library that is inside the wheel, or in one of NVIDIA's wheels that it always requires."""
    if link.found:
        return link
    if path := next(
        (path for path in binaries if base_name(path).lower() == link.name.lower()), None
    ):
        return replace(
            link,
            state="found",
            found=Library(path, "the wheel", None, str(package), binaries[path].code),
        )
    stem = (library_stem(link.name) or "").lower()
    word = _WHEEL_WORDS.get(stem, stem)
    for text in package.requires:
        name = re.split(r"[ (=<>~;]", text)[0]
        if re.match(rf"(nvidia|cuda-toolkit).*\b{word}\b", name.lower()) and "extra ==" not in text:
            pin = re.search(r"== *([\d.]+)", text.partition(";")[0]) if stem == "cudnn" else None
            copy = Library(
                link.name,
                "its requirements",
                Version.find(pin[1]) if pin else None,
                name.partition("[")[0],
            )
            return replace(link, state="found", found=copy)
    return link
