"""Weighs what a project says against what its source does, to tell what it stands on."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cudafit.catalog.frameworks import WITH_READER
from cudafit.catalog.packages import matches, project_name
from cudafit.model.project import ApiUse, Demand, Manifest
from cudafit.sources.project.manifests import MACHINE
from cudafit.sources.project.usage import MOST_LOCATIONS, Usage

_KINDS = ("requirements", "metadata", "environment")
_SMALL_SHARE = 10


def is_leftover(
    use: ApiUse, uses: Sequence[ApiUse], demands: Sequence[Demand], usage: Usage
) -> bool:
    """A file or two among many, which are mere tools, or at odds with all the rest."""
    count = len(use.locations)
    if count >= MOST_LOCATIONS or count * _SMALL_SHARE > usage.importers[use.package]:
        return False
    ranges = [d.versions for d in demands if project_name(d.name) == use.package]
    ranges += (u.versions for u in uses if u.package == use.package and len(u.locations) > count)
    bound = r"(?:>=?|==|~=)" if use.versions.startswith("<") else "=="
    versions = re.findall(rf"{bound}(\d+(?:\.\d+)*)", " ".join(ranges))
    return any(not matches(version, use.versions) for version in versions) or all(
        re.search(r"(^|/)(tools|scripts)/", location.path) for location in use.locations
    )


def bears(package: str, frameworks: tuple[str, ...]) -> bool:
    project_environment = {"keras": bool(frameworks), "torchvision": "torch" in frameworks}
    return project_environment.get(package, package in frameworks)


def usual_demands(manifests: list[Manifest], usage: Usage) -> tuple[Demand, ...]:
    """The first listing and the package's metadata; the others only fill in a framework."""

    def rank(manifest: Manifest) -> tuple[int, int, bool, int]:
        for_gpu = bool(
            re.search(r"requirements.(?:gpu|cuda)|(?:gpu|cuda).requirements", manifest.path)
        )
        depth = manifest.path.removeprefix("requirements/").count("/")
        return depth, _KINDS.index(manifest.kind), not for_gpu, len(manifest.path)

    ranked = sorted((x for x in manifests if not x.aside and x.kind in _KINDS), key=rank)
    demands: list[Demand] = []
    for manifest in ranked:
        named = {project_name(each.name) for each in demands}
        if manifest is ranked[0] or (manifest.kind == "metadata" and "/" not in manifest.path):
            demands += manifest.demands
        else:
            wanted = {*usage.importers, *MACHINE} - named
            demands += (d for d in manifest.demands if project_name(d.name) in wanted)
    return tuple(dict.fromkeys(demands))


def frameworks_of(demands: tuple[Demand, ...], usage: Usage) -> tuple[str, ...]:
    """The one that most files import, and any other that is both required and imported."""
    counts = usage.importers.copy()
    required = {project_name(each.name) for each in demands}
    backend = next(
        (name for name in ("tensorflow", "torch", "jax") if name in required), "tensorflow"
    )
    counts[backend] += counts["keras"] or "keras" in required
    counts["torch"] += counts["torchvision"]
    ranked = sorted(WITH_READER, key=lambda name: (-counts[name], name not in required))
    found = [name for name in ranked if name in required and counts[name]]
    if counts[ranked[0]] or ranked[0] in required:
        found.insert(0, ranked[0])
    return tuple(dict.fromkeys(found))
