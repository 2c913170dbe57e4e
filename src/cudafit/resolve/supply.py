"""The ways in which a release can get the CUDA libraries that it does not bring."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from msgspec.structs import replace

from cudafit.catalog.conda import offers
from cudafit.catalog.cuda import toolkits
from cudafit.catalog.cudnn import cudnn_ranges, cudnn_support
from cudafit.catalog.libraries import library_stem, toolkits_with
from cudafit.catalog.packages import matches, project_of
from cudafit.catalog.recipes import recipes
from cudafit.catalog.releases import Release, releases
from cudafit.catalog.supply import answered, may_be, toolkits_for
from cudafit.model.package import Build, NeededLibrary, Package
from cudafit.model.requirement import Need, needs_of
from cudafit.model.version import Version
from cudafit.resolve.request import Target
from cudafit.rules.driver_age import runs_cuda
from cudafit.rules.gpus import first_toolkit

# From CUDA 13 only these of NVIDIA's wheels have the major in their name; an extra that names
# others so cannot be installed. Nor can one that names TensorRT, whose wheels are elsewhere.
_UNRESOLVABLE = re.compile(r"tensorrt.*|nvidia-(?!cudnn|nccl|nvshmem|cusparselt).*-cu13")
_LAST_CUDATOOLKIT = Version("11.8")


class Supply(NamedTuple):
    kind: Literal["own", "extra", "wheels", "conda", "system"]
    cuda: Version | None = None
    cudnn: Version | None = None
    extras: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    tested: bool = True
    """It is what the release's makers test or install."""


def lacking(build: Build) -> list[NeededLibrary]:
    return [link for link in build.links if link.state == "not-looked-for"]


def supplied(release: Release, supply: Supply) -> Package:
    """The package as the rules would find it once installed."""
    package = release.package()
    if package.build and package.build.extends:
        # Its framework has loaded CUDA's libraries before it, and picks among its variants.
        return replace(package, build=replace(package.build, links=(), variants=()))
    if package.build is None or supply.kind == "own":
        return package
    links = tuple(
        answered(link, supply.cuda, supply.cudnn, "the plan")
        if link.state == "not-looked-for"
        else link
        for link in package.build.links
    )
    return replace(package, build=replace(package.build, links=links))


def supplies(release: Release, target: Target) -> Iterator[Supply]:
    """Best first. NVIDIA's wheels, where they will do, spare the user every other way."""
    build = release.build
    links = lacking(build) if build and not build.extends else []
    if build is None or not any(
        toolkits_with(k.name) or library_stem(k.name) == "cudnn" for k in links
    ):
        yield Supply("own")
        return
    if build.cuda and runs_cuda(target.machine, build.cuda) is False:
        # No supply can help, and the rules will say why.
        yield Supply("own")
        return
    cudas = _toolkits(release, build, links, target)
    in_wheels = [*_by_extra(release, build, target)]
    # Before CUDA 12 NVIDIA's wheels are of one toolkit only, and on Windows nothing finds them.
    if not in_wheels and cudas and cudas[0].major >= 12 and target.os == "linux":
        in_wheels = [*_by_wheels(build, links, max(cudas), target)]
    yield from in_wheels
    if not in_wheels:
        by_hand = target.via in ("pip", "uv")
        for cuda in cudas:
            yield from (_by_system if by_hand else _by_conda)(release, build, links, cuda, target)


def _tested(release: Release, target: Target) -> tuple[Version | None, Version | None]:
    rows = (row for row in recipes(project_of(release.name) or "") if row.os == target.os)
    row = next((row for row in rows if row.covers(release.name, release.version)), None)
    return (row.cuda, row.cudnn) if row else (None, None)


def _toolkits(
    release: Release, build: Build, links: list[NeededLibrary], target: Target
) -> list[Version]:
    """Those that know every GPU first; then the one that is there, the tested one, the newest."""
    machine, floor = target.machine, build.cuda
    fitting = toolkits_for(build.links) or [row.version for row in toolkits()]
    fitting = [
        cuda for cuda in fitting if floor and cuda.major == floor.major and not cuda.below(floor)
    ]
    first = first_toolkit(machine)
    tested = _tested(release, target)[0] or (floor if floor and len(floor.parts) > 1 else None)

    def rank(cuda: Version) -> tuple[int, ...]:
        there = machine.cuda is not None and may_be(machine.cuda, cuda)
        return (
            runs_cuda(machine, cuda) is False,
            cuda < first,
            not there,
            cuda != tested,
            -cuda.minor,
        )

    return sorted(fitting, key=rank)


def _wants_cudnn(build: Build, links: list[NeededLibrary]) -> Version | None:
    return build.cudnn if any(library_stem(link.name) == "cudnn" for link in links) else None


def _one_of_each_kind(versions: list[Version], cuda: Version) -> list[Version]:
    """Releases that support the same GPUs stand or fall together, so the first will do."""
    found: dict[object, Version] = {}
    for version in versions:
        found.setdefault(cudnn_support(version, cuda.major), version)
    return list(found.values())


def _suits(version: Version, floor: Version) -> bool:
    return version.major == floor.major and not version.below(floor)


@cache
def _cudnn_wheels(name: str, os: str, arch: str | None) -> list[Version]:
    rows = (row for row in releases("cudnn") if (row.name, row.os, row.arch) == (name, os, arch))
    return sorted(filter(None, (Version.find(row.version) for row in rows)), reverse=True)


def _with_cudnn_wheel(
    supply: Supply, need: Need, floor: Version, target: Target
) -> Iterator[Supply]:
    """The newest is what pip would take. An older one has to be pinned."""
    offered = _cudnn_wheels(need.name, target.os, target.machine.arch)
    allowed = [v for v in offered if _suits(v, floor) and matches(str(v), need.versions)]
    if not allowed and (exact := re.fullmatch(r"==([\d.]+)", need.versions)):
        allowed = [Version(exact[1])]
    for version in _one_of_each_kind(allowed, supply.cuda or floor):
        by_itself = (
            supply.kind == "extra"
            and matches(str(version), need.versions)
            and version == next((v for v in offered if matches(str(v), need.versions)), version)
        )
        pins = supply.pins if by_itself else (*supply.pins, f"{need.name}=={version}")
        yield supply._replace(cudnn=version, pins=pins)


def _by_extra(release: Release, build: Build, target: Target) -> Iterator[Supply]:
    needs = [n for n in needs_of(release.requires) if n.extra and re.search("cud|ctk", n.extra)]
    needs = [
        need for need in needs if need.name.startswith(("nvidia-", "cuda-toolkit", "tensorrt"))
    ]
    if not needs or not build.cuda or any(_UNRESOLVABLE.fullmatch(need.name) for need in needs):
        return
    if target.os == "windows" and not (release.finds_wheels or build.preloader):
        return
    runtime = next((need.versions for need in needs if "runtime" in need.name), "")
    allowed = (row.version for row in toolkits() if row.version.major == build.cuda.major)
    exact = re.fullmatch(r"==(\d+\.\d+)\.\d+", runtime)
    cuda = Version(exact[1]) if exact else max(allowed, default=build.cuda)
    supply = Supply("extra", cuda, extras=tuple(dict.fromkeys(need.extra or "" for need in needs)))
    cudnn = next((need for need in needs if "cudnn" in need.name), None)
    if cudnn and build.cudnn:
        yield from _with_cudnn_wheel(supply, cudnn, build.cudnn, target)
    else:
        yield supply


def _by_wheels(
    build: Build, links: list[NeededLibrary], cuda: Version, target: Target
) -> Iterator[Supply]:
    stems = {
        (library_stem(k.name) or "").lower().removesuffix("lt")
        for k in links
        if toolkits_with(k.name)
    }
    # XLA compiles at run time, with the ptxas and libdevice of nvcc's package.
    stems |= {"nvcc"} if stems and build.framework in ("tensorflow", "jax") else set()
    stems |= {"cudart"} if build.framework == "cupy" else set()
    pins = (f"cuda-toolkit[{','.join(sorted(stems))}]=={cuda.major}.*",) if stems else ()
    supply = Supply("wheels", cuda, pins=pins)
    if floor := _wants_cudnn(build, links):
        need = Need(f"nvidia-cudnn-cu{cuda.major}", "", None, False)
        yield from _with_cudnn_wheel(supply, need, floor, target)
    else:
        yield supply


def _by_conda(
    release: Release, build: Build, links: list[NeededLibrary], cuda: Version, target: Target
) -> Iterator[Supply]:
    arch = target.machine.arch or ""
    name = "cudatoolkit" if cuda <= _LAST_CUDATOOLKIT else "cuda-libraries"
    if not any(may_be(cuda, v) for offer in offers(name, target.os, arch) for v in offer.versions):
        return
    tested_cuda, tested_cudnn = _tested(release, target)
    supply = Supply("conda", cuda, conda=(f"{name}={cuda}",), tested=tested_cuda in (None, cuda))
    floor = _wants_cudnn(build, links)
    if floor is None:
        yield supply
        return
    beside = (offer for offer in offers("cudnn", target.os, arch) if matches(str(cuda), offer.cuda))
    versions = {version for offer in beside for version in offer.versions if _suits(version, floor)}
    for version in _tested_first(sorted(versions, reverse=True), tested_cudnn or floor, cuda):
        yield supply._replace(cudnn=version, conda=(*supply.conda, f"cudnn={version}"))


def _by_system(
    release: Release, build: Build, links: list[NeededLibrary], cuda: Version, target: Target
) -> Iterator[Supply]:
    tested_cuda, tested_cudnn = _tested(release, target)
    supply = Supply("system", cuda, tested=tested_cuda in (None, cuda))
    floor = _wants_cudnn(build, links)
    if floor is None:
        yield supply
        return
    best, there = max(tested_cudnn or floor, floor), target.machine.cudnn
    versions = [there] if there and _suits(there, floor) else []
    # The wheels of cuDNN 7's time were often built with a later minor than was documented, and a
    # bare major would leave the user to guess. For both, the last releases are the safest.
    exact = len(best.parts) > 1 and best.major != 7
    versions += [best] if exact and cudnn_support(best, cuda.major) else []
    known = {
        version.cut(3) for row in offers("cudnn", "linux", "x86_64") for version in row.versions
    }
    known |= {row.first for row in cudnn_ranges()}
    built = sorted(v for v in known if _suits(v, best) and cudnn_support(v, cuda.major))
    versions += _one_of_each_kind(built[::-1], cuda) + built[:1]
    for version in dict.fromkeys([*versions, best]):
        yield supply._replace(cudnn=version)


def _tested_first(newest_first: list[Version], tested: Version, cuda: Version) -> list[Version]:
    same = [
        version for version in newest_first if len(tested.parts) > 1 and may_be(tested, version)
    ]
    return list(dict.fromkeys([*same[:1], *_one_of_each_kind(newest_first, cuda)]))
