"""Which build of a package a text means."""

import re
from typing import NamedTuple

from cudafit.catalog.lookup import Release, build_for_pin, builds_like
from cudafit.catalog.specs import PackageSpec, spec_of
from cudafit.compat.libraries import may_be, toolkits_for
from cudafit.model.machine import Machine
from cudafit.model.package import NeededLibrary, Package
from cudafit.model.version import Version
from cudafit.sources.log.facts import Facts
from cudafit.sources.log.links import extras_of


class Variant(NamedTuple):
    row: Release | None
    """None for a build that the catalog lacks."""
    cuda: Version | None
    guessed: bool


def is_cpu_build(package: Package, facts: Facts, machine: Machine) -> bool:
    spec, version = spec_of(package.name), package.version
    index = facts.value("index") if spec.built_per_cuda and "+" not in version else None
    is_listed = facts.says("listed", package.name) and not facts.first("own_build", "opened")
    holds = {"always": "+cu" not in version, "from-pypi": index == "pypi"}
    holds["listed"] = is_listed and machine.gpus is not None
    rows = (r for r in spec.cpu_only if r.covers(package.name, version, machine.os, machine.arch))
    return version.endswith("+cpu") or index == "cpu" or any(holds.get(row.when) for row in rows)


def variant_of(package: Package, facts: Facts, machine: Machine) -> Variant:
    spec = spec_of(package.name)
    if "+" in package.version and (named := build_for_pin(package.name, package.version, machine)):
        return Variant(named, named.cuda, False)
    cuda, sure = _cuda_of(spec, package, facts, machine)
    is_custom = _is_custom(spec, package, facts, machine)
    rows = [] if is_custom else builds_like(package.name, package.version, machine)
    # Where each index has its own build, the one for the CPU is among those that may be meant.
    is_per_cuda = spec.built_per_cuda and spec.kind == "framework"
    rows = rows if is_per_cuda else [r for r in rows if r.build and r.build.uses_gpu] or rows
    fitting = [row for row in rows if row.cuda and cuda and may_be(cuda, row.cuda)]
    on_pypi = [row for row in rows if row.is_on_pypi]
    # pip's listing would show another build's tag, and conda's packages have none.
    by_pip = facts.says("listed", package.name) and not facts.first("conda")
    is_untagged = by_pip and machine.os in ("linux", "wsl")
    if sure and (fitting or not spec.uses_system_cuda or spec.built_per_cuda):
        meant = fitting
    elif rows and (
        is_untagged or facts.value("index") == "pypi" or len({row.cuda for row in rows}) == 1
    ):
        meant, sure = on_pypi or rows, True
    else:
        # On Windows, PyPI's build of such a framework is for the CPU, so people take another.
        others = [] if is_per_cuda and machine.os == "windows" else on_pypi or rows
        meant = [row for row in on_pypi if row in fitting] + fitting + others
        sure = sure and not rows
    return Variant(next(iter(meant), None), cuda, not sure)


def _is_custom(spec: PackageSpec, package: Package, facts: Facts, machine: Machine) -> bool:
    released = re.fullmatch(r"\d+(\.\d+)+(\.post\d+)?(\+cu\d+)?", package.version)
    is_framework = spec.kind == "framework"
    by_conda = facts.says("from_conda", package.name) and not (is_framework and spec.built_per_cuda)
    is_own = is_framework and facts.first("own_build")
    return bool(by_conda or is_own or machine.jetson or not released)


def _cuda_of(
    spec: PackageSpec, package: Package, facts: Facts, machine: Machine
) -> tuple[Version | None, bool]:
    """The CUDA that it was built for, and whether the text says so outright."""
    if tag := re.search(r"(?:\+cu|\.post(?=1\d\d$))(\d\d?)(\d)$", package.version):
        return Version(f"{tag[1]}.{tag[2]}"), True
    names = " ".join([package.name, *extras_of(spec.name, facts)])
    if major := re.search(r"cu(?:da)?(1\d)(?!\d)", names):
        return Version(major[1]), True
    stated = facts.version("built_cuda") or Version.find(facts.value("index"))
    if stated and spec.built_per_cuda:
        return stated.cut(2), spec.kind == "framework"
    asked = [NeededLibrary(f.value, "") for f in facts.of("opened") + facts.of("named_missing")]
    if spec.uses_system_cuda and (fitting := toolkits_for(asked)):
        return fitting[0], len(fitting) == 1
    return machine.cuda and machine.cuda.cut(2), False
