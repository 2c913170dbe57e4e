"""The only place where a name and a version become builds."""

import datetime
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, reduce
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from cudafit.catalog.specs import family_name, spec_of
from cudafit.catalog.tables import CATALOG
from cudafit.model.machine import Machine
from cudafit.model.package import Build, Package
from cudafit.model.ranges import matches, public, version_key
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version, decode_hook

CUDA_EXTRA = re.compile("cu|ctk")
"""Matches the names of the extras that choose a CUDA version or bring its libraries."""


class Release(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    cache_hash=True,
):
    """One build of one release, for one system and processor."""

    name: str
    version: str
    """As pip is to be asked for it: 2.5.1, or 2.5.1+cu121 on upstream's own site."""
    os: Literal["linux", "windows"]
    arch: str
    pythons: tuple[Version, ...]
    """The minor versions for which it has a wheel."""
    index_url: str | None = None
    find_links: str | None = None
    wheel_url: str | None = None
    """For a wheel that no index lists; {python} stands for a tag such as cp311."""
    from_conda: bool = False
    """It is conda-forge's own build, and no wheel."""
    glibc: Version | None = None
    released: datetime.date | None = None
    requires: tuple[str, ...] = ()
    """Those of its requirements, markers and extras included, that bear on GPU work."""
    build: Build | None = None
    finds_wheels: bool = False
    """It finds the libraries of NVIDIA's wheels with no variable set and no call made."""
    like: str | None = None
    """The version of the sibling from which an inferred row takes what it does not state."""
    basis: Literal["measured", "inferred", "documented"]
    sha256: str | None = None
    source: str
    """The wheel's file name, or the document."""
    checked: datetime.date

    @property
    def is_on_pypi(self) -> bool:
        return not (self.index_url or self.find_links or self.wheel_url or self.from_conda)

    @property
    def is_pure(self) -> bool:
        return self.source.endswith("-any.whl")

    @property
    def cuda(self) -> Version | None:
        return self.build.cuda if self.build else None

    def is_for(self, machine: Machine) -> bool:
        return self.arch == (machine.arch or "x86_64") and self.os == wheel_system(machine)

    def package(self) -> Package:
        """What the rules judge in its place before it is installed."""
        return _package(self)


_DECODER = msgspec.json.Decoder(Release, dec_hook=decode_hook)


def wheel_system(machine: Machine) -> str:
    """The system whose wheels a machine takes."""
    return "linux" if machine.os in ("wsl", None) else str(machine.os)


@cache
def _package(row: Release) -> Package:
    spec, build = spec_of(row.name), row.build
    if build:
        framework = spec.name if spec.kind == "framework" else None
        build = replace(build, framework=framework, extends=spec.builds_on, code_source=row.basis)
        # An extension's framework has loaded CUDA's libraries before it.
        build = replace(build, links=()) if spec.builds_on or spec.preloads_wheels else build
    platform = f"manylinux_{row.glibc.major}_{row.glibc.minor}" if row.glibc else "linux"
    platform = "win_amd64" if row.os == "windows" else f"{platform}_{row.arch}"
    tags = _tags(row.pythons, platform)
    package = Package(row.name, row.version, tags=tags, requires=row.requires, build=build)
    return replace(package, basis="requested", installer="conda" if row.from_conda else None)


@cache
def _tags(pythons: tuple[Version, ...], platform: str) -> tuple[str, ...]:
    return tuple(f"cp{each.major}{each.minor}-none-{platform}" for each in pythons)


def folder_of(name: str) -> Path:
    """Where the builds of a package are, or those of NVIDIA's cuDNN wheels."""
    return CATALOG / ("nvidia/cudnn_wheels" if name == "cudnn" else f"packages/{name}")


@cache
def releases(name: str, from_conda: bool = False) -> tuple[Release, ...]:
    """Newest first; of one version, PyPI's build first, and then by CUDA version, newest first.

    `name` is that of a folder. A row in builds.jsonl replaces the same one in documented.jsonl.
    """
    rows: dict[tuple[str, str, str, str], Release] = {}
    files = ("conda.jsonl",) if from_conda else ("builds.jsonl", "documented.jsonl")
    for path in (folder_of(name) / file for file in files):
        for row in _DECODER.decode_lines(path.read_bytes()) if path.exists() else ():
            rows.setdefault((row.name, row.version, row.os, row.arch), row)
    own = rows.values()
    whole = [_inherit(r, rows[r.name, r.like, r.os, r.arch]) if r.like else r for r in own]

    def rank(row: Release) -> tuple[object, ...]:
        cuda = row.cuda.parts if row.cuda else ()
        return version_key(public(row.version)), row.is_on_pypi, cuda, row.name == name

    return tuple(sorted(whole, key=rank, reverse=True))


def _inherit(row: Release, sibling: Release) -> Release:
    fields = ("glibc", "requires", "build")
    own = {name: getattr(row, name) or getattr(sibling, name) for name in fields}
    return replace(row, **own, finds_wheels=sibling.finds_wheels)


@cache
def has_builds(distribution: str) -> bool:
    spec = spec_of(distribution)
    return bool(spec.name) and any(map(spec.has_file, ("builds.jsonl", "documented.jsonl")))


def cuda_major_of(requirement: Requirement) -> int | None:
    """The CUDA major version that its name or its extras ask for."""
    found = re.search(r"cu(?:da)?(1\d)", " ".join([requirement.name, *requirement.extras]))
    return int(found[1]) if found else None


def builds_meeting(
    requirement: Requirement, among: Iterable[Release] | None = None
) -> Iterator[Release]:
    """As with pip, ==2.5.1 also takes 2.5.1+cu121. With ===, it is exactly one build."""
    name, specifier, major = requirement.name, requirement.specifier, cuda_major_of(requirement)
    spec = spec_of(name)
    by_name = "===" in specifier or (spec.name_decides_build and name != spec.name)
    if among is None:
        among = releases(spec.name, requirement.from_conda) if has_builds(name) else ()
    for row in among:
        suits_cuda = major is None or (row.cuda and row.cuda.major == major)
        if (
            suits_cuda
            and (row.name == name or row.from_conda or not by_name)
            and matches(row.version, specifier)
        ):
            yield row


def find_builds(*requirements: Requirement) -> list[Release]:
    """The builds, for every system, that meet all these requirements on one package."""
    return [*_find_builds(requirements)]


@lru_cache(maxsize=1024)
def _find_builds(requirements: tuple[Requirement, ...]) -> tuple[Release, ...]:
    first, *others = sorted(requirements, key=lambda each: not each.from_conda)
    return (*reduce(lambda rows, each: builds_meeting(each, rows), others, builds_meeting(first)),)


def build_for_pin(name: str, version: str, machine: Machine) -> Release | None:
    """The build that pip installs for NAME==VERSION."""
    rows = find_builds(Requirement(family_name(name), f"=={version}"))
    pinned = (row for row in rows if row.name == name and row.is_for(machine))
    reachable = (row for row in pinned if "+" in version or "+" not in row.version)
    return max(reachable, key=lambda row: version_key(row.version), default=None)


def builds_like(name: str, version: str, machine: Machine) -> list[Release]:
    """The builds of a release that a person names: its own, or else a sibling's."""
    asked, spec = version_key(public(version)), spec_of(name)
    every = find_builds(Requirement(name if spec.name_decides_build else spec.name))
    rows = [row for row in every if row.is_for(machine)]
    numbered = [(version_key(public(row.version)), row) for row in rows]
    is_whole = len(asked.release) > 2
    # Before 1.0, it is usually the third number that counts.
    has_siblings = asked.major or spec.released_with_framework
    for is_meant in (
        lambda own: is_whole and own == asked,
        lambda own: is_whole and own.release[:3] == asked.release[:3],
        lambda own: has_siblings and own.release[:2] == (asked.major, asked.minor),
    ):
        if found := [(own.release, row) for own, row in numbered if is_meant(own)]:
            return [row for numbers, row in found if numbers == found[0][0]]
    return []
