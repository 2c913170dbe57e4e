"""Which build of a package a text means."""

from __future__ import annotations

import re
from typing import NamedTuple

from cudafit.catalog.frameworks import FRAMEWORK_NAMES, USE_THE_TOOLKIT
from cudafit.catalog.packages import project_of
from cudafit.catalog.releases import Release, releases
from cudafit.catalog.supply import may_be, toolkits_for
from cudafit.model.machine import Machine
from cudafit.model.package import NeededLibrary, Package
from cudafit.model.version import Version
from cudafit.sources.log.facts import Facts
from cudafit.sources.log.links import extras_of

# Before it, the usual index has torch for Arm without CUDA (pytorch/pytorch issue 168065).
_FIRST_ARM_CUDA = Version("2.11")


class Variant(NamedTuple):
    row: Release | None
    """None for a build that the catalog lacks."""
    cuda: Version | None
    guessed: bool


def is_cpu_build(package: Package, facts: Facts, machine: Machine) -> bool:
    name, version = package.name, Version.find(package.version)
    if name == "torch":
        index = None if "+" in package.version else facts.value("index")
        on_arm = machine.arch == "aarch64" and version is not None and version < _FIRST_ARM_CUDA
        return package.version.endswith("+cpu") or index == "cpu" or (index == "usual" and on_arm)
    if project_of(name) == "jax":
        return machine.os == "windows" and "+cu" not in package.version
    # Only a listing gives the exact name; people leave the "-gpu" out.
    exact = facts.says("listed", name) and not facts.first("own_build", "opened")
    old = name == "tensorflow" and version is not None and version < Version("2.1")
    return name in ("tensorflow-cpu", "tensorflow-intel") or (
        exact and (old or name == "onnxruntime") and machine.gpus is not None
    )


def variant_of(project: str, package: Package, facts: Facts, machine: Machine) -> Variant:
    cuda, sure = _cuda_of(project, package, facts, machine)
    rows = [] if _is_custom(project, package, facts, machine) else _rows(project, package, machine)
    cudas = {row: row.build.cuda if row.build else None for row in rows}
    fitting = [row for row, own in cudas.items() if own and cuda and may_be(cuda, own)]
    usual = [row for row in rows if not row.is_elsewhere]
    # pip's listing would show another build's tag, and conda's torch has none.
    listed = facts.says("listed", package.name) and not facts.first("conda")
    untagged = listed and machine.os in ("linux", "wsl")
    if sure and (fitting or project not in USE_THE_TOOLKIT or project == "paddle"):
        meant = fitting
    elif rows and (untagged or facts.value("index") == "usual" or len(set(cudas.values())) == 1):
        meant, sure = usual or rows, True
    else:
        # On Windows the usual torch is for the CPU, so people take another.
        others = [] if (project, machine.os) == ("torch", "windows") else usual or rows
        meant, sure = [row for row in usual if row in fitting] + fitting + others, sure and not rows
    return Variant(next(iter(meant), None), cuda, not sure)


def _is_custom(project: str, package: Package, facts: Facts, machine: Machine) -> bool:
    released = re.fullmatch(r"\d+(\.\d+)+(\.post\d+)?(\+cu\d+)?", package.version)
    by_conda = facts.says("from_conda", package.name) and project != "torch"
    own = project in FRAMEWORK_NAMES and facts.first("own_build")
    return bool(by_conda or own or machine.jetson or not released)


def _cuda_of(
    project: str, package: Package, facts: Facts, machine: Machine
) -> tuple[Version | None, bool]:
    """The CUDA that it was built for, and whether the text says so outright."""
    if tag := re.search(r"(?:\+cu|\.post(?=1\d\d$))(\d\d?)(\d)$", package.version):
        return Version(f"{tag[1]}.{tag[2]}"), True
    names = " ".join([package.name, *extras_of(project, facts)])
    if major := re.search(r"cu(?:da)?(1\d)(?!\d)", names):
        return Version(major[1]), True
    told = facts.version("built_cuda") or Version.find(facts.value("index"))
    if told and project in ("torch", "torchvision", "torchaudio", "paddle"):
        return told.cut(2), project in FRAMEWORK_NAMES
    asked = [
        NeededLibrary(fact.value, "") for fact in facts.of("opened") + facts.of("named_missing")
    ]
    if project in USE_THE_TOOLKIT and (fitting := toolkits_for(asked)):
        return fitting[0], len(fitting) == 1
    return machine.cuda and machine.cuda.cut(2), False


def _rows(project: str, package: Package, machine: Machine) -> list[Release]:
    """The builds of the very release if the catalog has it, and else of its last sibling."""
    version = Version.find(package.version) or Version("0")
    platform = "windows" if machine.os == "windows" else "linux", machine.arch or "x86_64"
    rows = [
        (own, row)
        for row in releases(project)
        if (row.os, row.arch) == platform
        if (own := Version.find(row.version)) and own.parts[:2] == version.parts[:2]
        if not package.name.startswith("cupy-") or row.name == package.name
    ]
    exact = [pair for pair in rows if len(version.parts) > 2 and pair[0].cut(3) == version.cut(3)]
    # Before 1.0, it is the third number that counts.
    near = rows if version.major or project == "torchvision" else []
    newest = max((own for own, _ in exact or near), default=None)
    found = [row for own, row in exact or near if own == newest]
    # Of torch, the build for the CPU is one of those that may be meant.
    for_gpu = [row for row in found if row.build and row.build.uses_gpu]
    return found if project == "torch" else for_gpu or found
