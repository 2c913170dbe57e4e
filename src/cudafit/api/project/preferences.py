"""Narrows a request that can be met to what a project's authors used, as far as that still fits."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudafit.catalog.packages import matches, project_of
from cudafit.catalog.releases import releases
from cudafit.model.project import Demand, Project
from cudafit.model.requirement import public
from cudafit.model.version import Version
from cudafit.resolve.plan import searchable
from cudafit.resolve.ranges import joined
from cudafit.resolve.request import Request, Target
from cudafit.resolve.search import Search


def _stated(project: Project, name: str) -> list[Demand]:
    manifests = (
        x for kind in ("lock", "readme", "image") for x in project.manifests if x.kind == kind
    )
    demands = [*project.demands, *(d for x in manifests if not x.aside for d in x.demands)]
    return [d for d in demands if (project_of(d.name) or d.name) == name and d.versions]


def _cudas(project: Project) -> Iterator[tuple[int, str]]:
    for demand in _stated(project, "cuda"):
        if found := re.match(r"==(\d+)", demand.versions):
            yield int(found[1]), f"{demand.location} names CUDA {found[1]}."
    for location in (location for x in project.manifests if not x.aside for location in x.indexes):
        if found := re.search(r"/whl/cu(\d\d)", location.text):
            yield int(found[1]), f"{location} names builds for CUDA {found[1]}."


def preferred(
    project: Project, request: Request, target: Target, nvcc: Version | None
) -> tuple[Request, Target, list[str]]:
    """Also gives the reasons. Each wish is kept if a solution remains."""
    because = []

    def fits(request: Request, target: Target) -> bool:
        return Search(request, searchable(target)).solve() is not None

    def first_as(versions: str = "", cuda_major: int | None = None) -> Request:
        want = request.wants[0]
        want = want._replace(
            versions=joined([want.versions, versions]), cuda_major=cuda_major or want.cuda_major
        )
        return request._replace(wants=(want, *request.wants[1:]))

    name = request.wants[0].project
    if (
        nvcc
        and request.wants[0].cuda_major is None
        and fits(first_as(cuda_major=nvcc.major), target)
    ):
        request = first_as(cuda_major=nvcc.major)
        because.append(f"The nvcc at hand is {nvcc}, so the build is one for CUDA {nvcc.major}.")
    for demand in (d for d in _stated(project, name) if d not in project.demands):
        narrower = first_as(public(demand.versions))
        if not demand.versions.startswith("=="):
            continue
        named = f"{demand.location} names {demand.location.text.removesuffix('.*')}"
        if fits(narrower, target):
            request = narrower
            because.append(f"{named}.")
            break
        because.append(f"{named}, which does not go with the rest.")
    wishes = [
        (u.versions, f"{u.locations[0]} is Python 2.")
        for u in project.uses
        if u.package == "python"
    ]
    wishes += (
        (d.versions, f"{d.location} names {d.location.text.removesuffix('.*')}.")
        for d in _stated(project, "python")
    )
    pythons = sorted({each for row in releases(name) for each in row.pythons}, reverse=True)
    usual = target.usual_python.cut(2) if target.usual_python else None
    for versions, reason in wishes if target.python is None else ():
        allowed = [p for p in (usual, *pythons) if p and _allows(versions, p)]
        able = (p for p in dict.fromkeys(allowed) if fits(request, target._replace(python=p)))
        if python := next(able, None):
            target = target._replace(python=python)
            because += [reason] * (python != usual)
            break
    for major, reason in _cudas(project) if request.wants[0].cuda_major is None else ():
        if fits(first_as(cuda_major=major), target):
            request = first_as(cuda_major=major)
            because.append(reason)
            break
    return request, target, because


def _allows(versions: str, python: Version) -> bool:
    """Some patch release of it will do, and a stated patch release stands for its minor."""
    minors = re.sub(r"(==\d+\.\d+)\.\d+(?:\.\*)?", r"\1.*", versions)
    return any(matches(f"{python}.{patch}", minors) for patch in (0, 99))
