"""Whether what earlier builds left in a project's tree is what today's build would make."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from cudafit.compat.cuda import nvcc_matches
from cudafit.compat.gpu_code import is_general, runs
from cudafit.compat.gpus import capabilities
from cudafit.model.action import Fix
from cudafit.model.code import Code, Fatbins, ptx_of, sass_of
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.outcome import Failed, Outcomes, Passed
from cudafit.model.package import base_name
from cudafit.model.problem import Description, Problem, Severity
from cudafit.model.project import THIS_PROJECT, ArchFlagGroup, BuildArtifact, Project
from cudafit.rules.phrases import listed

_MOST_SHOWN = 6
# Linking with nvcc adds an empty fatbin for its default target, in CUDA 8, 9-10, 11-12 and 13.
_LINK_STUBS = {("sm_20",), ("sm_30",), ("sm_52",), ("sm_75",)}


class BuildProblem(Problem, frozen=True):
    """One in the code that the project compiles."""

    subject, is_in_own_code = THIS_PROJECT, True


class Stale(NamedTuple):
    artifact: BuildArtifact
    differs_in: Literal["framework", "symbols", "cuda", "gpu-code", "python", "its-library"]
    fails: bool
    targets: tuple[str, ...] = ()


class StaleArtifacts(BuildProblem, frozen=True):
    found: tuple[Stale, ...]
    code = "stale-build"

    @property
    def severity(self) -> Severity:
        sure = (e.fails and (e.artifact.is_object or not e.artifact.tracked) for e in self.found)
        return "error" if any(sure) else "warning"

    def describe(self, env: Environment) -> Description:
        found = enumerate((each.artifact.path, _why(env, each)) for each in self.found)
        facts = [Evidence(f"{p} {why}.", p, detail=i >= _MOST_SHOWN) for i, (p, why) in found]
        if tracked := [each.artifact.path for each in self.found if each.artifact.tracked]:
            facts.append(Evidence(f"git tracks {listed(tracked)}, so --fix does not move that."))
        count = "a file" if len(self.found) == 1 else f"{len(self.found)} files"
        effect = "make and setuptools compare only the times of files, so they keep the old code."
        fix = Fix("delete what is stale, and build again")
        return Description(f"the tree holds {count} from an earlier build", facts, effect, [fix])


def _why(env: Environment, stale: Stale) -> str:
    artifact, base = stale.artifact, env.framework(stale.artifact.framework)
    if stale.differs_in == "gpu-code" and env.project:
        groups = [group for group in env.project.flag_groups if group.role != "aside"]
        images = tuple(group.images() for group in groups)
        asked = () if any(g.computed for g in groups) else sass_of(images) or ptx_of(images)
        unusable = ", which this GPU cannot run" if stale.fails else ""
        now = f"; the flags now say {listed(asked)}" if asked else ""
        return f"holds code for {listed(stale.targets)}{unusable}{now}"
    if stale.differs_in == "symbols" and base:
        return f"needs {artifact.unmet[0]}, which {base[0]} lacks"
    if stale.differs_in == "cuda" and base:
        return f"was linked with CUDA {artifact.cuda}, and {base[0]} has {base[1].cuda}"
    if stale.differs_in == "python":
        return f"is for Python {artifact.python}, not {env.python.version}"
    if stale.differs_in == "framework":
        return f"was linked against {artifact.framework}"
    return "went into a library that is stale"


def artifacts_are_current(env: Environment, project: Project) -> Outcomes:
    found = tuple(sorted(stale(env, project), key=lambda each: not each.fails))
    yield Failed(StaleArtifacts(found)) if found else Passed()


def stale(env: Environment, project: Project) -> list[Stale]:
    """Only what the project can make again counts."""
    if not project.builders and not project.flag_groups:
        return []
    firsts = (next(_differences(env, project, each), None) for each in project.artifacts)
    found = {each.artifact.path: each for each in firsts if each}

    def home(artifact: BuildArtifact) -> str:
        return posixpath.dirname(builder_of(project, artifact.path) or "")

    # An object does not say which headers it was compiled with, but it went into the library.
    homes = {home(each.artifact) for each in found.values() if each.artifact.framework}
    for artifact in project.artifacts if homes else ():
        is_object = artifact.is_object and artifact.path.endswith((".o", ".obj"))
        if is_object and home(artifact) in homes:
            found.setdefault(artifact.path, Stale(artifact, "its-library", False))
    return list(found.values())


def _differences(env: Environment, project: Project, artifact: BuildArtifact) -> Iterator[Stale]:
    base, python = env.framework(artifact.framework), env.python.version
    if artifact.framework and project.frameworks and artifact.framework not in project.frameworks:
        yield Stale(artifact, "framework", True)
    if base and artifact.unmet:
        yield Stale(artifact, "symbols", True)
    if base and base[1].cuda and artifact.cuda and not nvcc_matches(artifact.cuda, base[1].cuda):
        yield Stale(artifact, "cuda", True)
    groups = [group for group in project.flag_groups if group.role != "aside"]
    for fatbins in _own_code(artifact) if project.compiles else ():
        fails = not all(runs(fatbins, capability) for capability in capabilities(env.machine))
        # Where the flags are at fault too, they come first.
        is_current = any(_gives(g, fatbins) for g in groups if not (fails and g.computed))
        if not is_current and (fails or groups):
            yield Stale(artifact, "gpu-code", fails, fatbins.sass or fatbins.ptx)
    if python and artifact.python and artifact.python != python.cut(2):
        twins = (each for each in project.artifacts if each.python == python.cut(2))
        if _module(artifact) not in map(_module, twins):
            yield Stale(artifact, "python", False)


def _module(artifact: BuildArtifact) -> tuple[str, str]:
    return posixpath.dirname(artifact.path), base_name(artifact.path).partition(".")[0]


def _own_code(artifact: BuildArtifact) -> Code:
    code = artifact.code
    if not artifact.is_object:
        real = (g for g in code if g.ptx or g.count > 1 or g.sass not in _LINK_STUBS)
        code = tuple(real) or code
    # NVIDIA's static libraries bring code for every GPU.
    return tuple(group for group in code if not is_general((group,))) or code


def _gives(group: ArchFlagGroup, code: Fatbins) -> bool:
    least, most = group.images(chosen=False), group.images()
    same = set(code.sass) <= set(most.sass) and bool(code.sass or set(code.ptx) & set(most.ptx))
    return set(least.sass) <= set(code.sass) and (group.computed or same)


def made_by(artifact: BuildArtifact, groups: Sequence[ArchFlagGroup]) -> bool:
    return any(_gives(group, fatbins) for group in groups for fatbins in artifact.code)


def builder_of(project: Project, path: str) -> str | None:
    """The build file nearest above a path; within a folder, the one that calls the others."""

    def rank(builder: str) -> tuple[int, int]:
        name = base_name(builder).lower()
        kind = 0 if "makefile" in name else {"setup.py": 2, "cmakelists.txt": 3}.get(name, 1)
        return -builder.count("/"), kind

    above = (b for b in project.builders if path.startswith(b[: -len(base_name(b))]))
    return min(above, key=rank, default=None)
