"""Whether what earlier builds left in a project's tree is what today's build would make."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cudafit.model.code import Code, Fatbins, in_order, sass_of
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.package import base_name
from cudafit.model.project import ITSELF, ArchFlagGroup, BuildArtifact, Project
from cudafit.model.report import Finding, Fix
from cudafit.rules.base import Results, listed
from cudafit.rules.gpus import capabilities
from cudafit.rules.project.toolkit import names
from cudafit.rules.support import is_general, runs

_MOST_SHOWN = 6
# Linking with nvcc adds an empty fatbin for its default target, in CUDA 8, 9-10, 11-12 and 13.
_LINK_STUBS = {("sm_20",), ("sm_30",), ("sm_52",), ("sm_75",)}


class Stale(NamedTuple):
    artifact: BuildArtifact
    why: str
    fails: bool


def _own_code(artifact: BuildArtifact) -> Code:
    code = artifact.code
    if not artifact.is_object:
        real = (g for g in code if g.ptx or g.count > 1 or g.sass not in _LINK_STUBS)
        code = tuple(real) or code
    # NVIDIA's static libraries bring code for every GPU.
    return tuple(group for group in code if not is_general((group,))) or code


def _gives(flag_group: ArchFlagGroup, group: Fatbins) -> bool:
    least, most = flag_group.images(chosen=False), flag_group.images()
    if not set(least.sass) <= set(group.sass):
        return False
    same = set(group.sass) <= set(most.sass) and bool(group.sass or set(group.ptx) & set(most.ptx))
    return flag_group.computed or same


def made_by(artifact: BuildArtifact, flag_groups: Sequence[ArchFlagGroup]) -> bool:
    return any(_gives(flag_group, group) for flag_group in flag_groups for group in artifact.code)


def stale(env: Environment, project: Project) -> list[Stale]:
    """Only what the project can make again counts."""
    if not project.builders and not project.flag_groups:
        return []
    found = {
        artifact.path: verdict
        for artifact in project.artifacts
        if (verdict := next(_faults(env, project, artifact), None))
    }
    # An object does not say which headers it was compiled with, but it went into the library.
    for library in [each for each in found.values() if each.artifact.framework]:
        home = posixpath.dirname(builder_of(project, library.artifact.path) or "")
        for artifact in project.artifacts:
            near = posixpath.dirname(builder_of(project, artifact.path) or "") == home
            if artifact.is_object and near and artifact.path.endswith((".o", ".obj")):
                why = f"is from the same build as {base_name(library.artifact.path)}"
                found.setdefault(artifact.path, Stale(artifact, why, False))
    return list(found.values())


def _faults(env: Environment, project: Project, artifact: BuildArtifact) -> Iterator[Stale]:
    base, python = env.framework(artifact.framework), env.python.version
    if artifact.framework and project.frameworks and artifact.framework not in project.frameworks:
        yield Stale(artifact, f"was linked against {artifact.framework}", True)
    if base and artifact.unmet:
        yield Stale(artifact, f"needs {artifact.unmet[0]}, which {base[0]} lacks", True)
    if base and base[1].cuda and artifact.cuda and artifact.cuda.major != base[1].cuda.major:
        why = f"was linked with CUDA {artifact.cuda}, and {base[0]} has {base[1].cuda}"
        yield Stale(artifact, why, True)
    if project.compiles:
        yield from _by_code(env, project, artifact)
    if python and artifact.python and artifact.python != python.cut(2):
        stem = artifact.path.rpartition("/")[0], base_name(artifact.path).partition(".")[0]
        twins = (p for p in project.artifacts if p.python == python.cut(2))
        if stem not in {
            (posixpath.dirname(p.path), base_name(p.path).split(".")[0]) for p in twins
        }:
            yield Stale(artifact, f"is for Python {artifact.python}, not {python.cut(2)}", False)


def _by_code(env: Environment, project: Project, artifact: BuildArtifact) -> Iterator[Stale]:
    flag_groups = [flag_group for flag_group in project.flag_groups if flag_group.role != "aside"]
    stated = [flag_group for flag_group in flag_groups if not flag_group.computed]
    for group in _own_code(artifact):
        fails = not all(runs(group, capability) for capability in capabilities(env.machine))
        # Where the flags are at fault too, they come first.
        current = any(
            _gives(flag_group, group) for flag_group in (stated if fails else flag_groups)
        )
        if not current and (fails or flag_groups):
            held = listed(group.sass or group.ptx)
            asked = in_order(sass_of(tuple(flag_group.images() for flag_group in stated)))
            asked = asked or in_order(
                name for flag_group in stated for name in names(flag_group.images())
            )
            why = f"holds code for {held}" + ", which this GPU cannot run" * fails
            now = f"; the flags now say {listed(asked)}" if asked and stated == flag_groups else ""
            yield Stale(artifact, why + now, fails)


def builder_of(project: Project, path: str) -> str | None:
    """The build file nearest above a path; within a folder, the one that calls the others."""

    def rank(builder: str) -> tuple[int, int]:
        name = base_name(builder).lower()
        kind = 0 if "makefile" in name else {"setup.py": 2, "cmakelists.txt": 3}.get(name, 1)
        return -builder.count("/"), kind

    above = (b for b in project.builders if path.startswith(b[: -len(base_name(b))]))
    return min(above, key=rank, default=None)


def check(env: Environment, project: Project) -> Results:
    found = sorted(stale(env, project), key=lambda each: not each.fails)
    if not found:
        return
    facts = [
        Evidence(
            f"{each.artifact.path} {each.why}.", each.artifact.path, detail=index >= _MOST_SHOWN
        )
        for index, each in enumerate(found)
    ]
    fails = any(each.fails and not each.artifact.tracked for each in found)
    tracked = [each.artifact.path for each in found if each.artifact.tracked]
    if tracked:
        facts.append(Evidence(f"git tracks {listed(tracked)}, so --fix moves none of that."))
    count = "a product" if len(found) == 1 else f"{len(found)} products"
    yield Finding(
        code="stale-build",
        severity="error"
        if fails or any(e.fails and e.artifact.is_object for e in found)
        else "warning",
        summary=f"the tree holds {count} of an earlier build",
        evidence=tuple(facts),
        effect="make and setuptools compare only the times of files, so they keep the old code.",
        fixes=(Fix("delete what is stale, and build again"),),
        layer="package",
        subject=ITSELF,
    )
