"""Whether a project's architecture flags compile, suit each GPU, and agree."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudafit.catalog.nvidia.cuda import ptx_isa_of
from cudafit.compat.cuda import cuda_supports_gpu, driver_cuda_version
from cudafit.compat.gpu_code import support
from cudafit.compat.gpus import gpus_to_judge
from cudafit.compat.toolkit import refused_targets, toolkit_to_use
from cudafit.model.action import EditFile, Fix, SetVariable
from cudafit.model.code import Fatbins, Support, target
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Location
from cudafit.model.machine import Gpu
from cudafit.model.outcome import Outcomes, Unknown, failed_or_passed
from cudafit.model.problem import Description, Problem, Severity
from cudafit.model.project import ArchFlagGroup, Project
from cudafit.model.version import Version
from cudafit.rules.phrases import capability_fact, driver_fact, listed
from cudafit.rules.project.artifacts import BuildProblem, made_by

_MOST_SHOWN, _MOST_BUILDS = 6, 100
Groups = tuple[ArchFlagGroup, ...]


class FlagProblem(BuildProblem, frozen=True):
    groups: Groups
    code = "arch-flag-mismatch"

    @property
    def severity(self) -> Severity:
        sure = (g.role == "main" and not all(flag.chosen for flag in g.flags) for g in self.groups)
        return "error" if any(sure) else "warning"

    @property
    def where(self) -> str:
        return str(self.groups[0]) if len(self.groups) == 1 else f"{len(self.groups)} places"

    def facts(self, env: Environment, predicates: Sequence[str] = ()) -> Iterator[Evidence]:
        predicates = predicates or [f"compiles for {in_words(g.images())}" for g in self.groups]
        for index, (group, words) in enumerate(zip(self.groups, predicates, strict=True)):
            words += f" (by {group.setting} in this shell)" if group.framework else ""
            yield Location(group.path, group.line, "").fact(words, index >= _MOST_SHOWN)
        if (more := len(self.groups) - _MOST_SHOWN) > 0:
            yield Evidence(f"There are {more} more such places.")
        for group in env.project.flag_groups if env.project and self.severity == "warning" else ():
            if group.path == "setup.py" and group.framework and not group.flags:
                words = f"leaves the targets to {group.framework}, so `pip install .` works"
                yield Location(group.path, group.line, "").fact(words)

    def fixes(self, env: Environment, gpu: Gpu | None = None) -> list[Fix]:
        if by_shell := next((group for group in self.groups if group.framework), None):
            summary = f"unset the variable, so that {by_shell.framework} builds for this GPU"
            return [Fix(summary, (), (SetVariable(by_shell.setting),))]
        edits = tuple(EditFile(group.path, group.line) for group in self.groups)
        summary = "run this again with --fix, to rewrite the flags and move old build output aside"
        is_typed = env.project and env.project.typed_build
        own = (each.capability for each in gpus_to_judge(env.machine) if each.capability)
        if is_typed and (oldest := min(own, default=None)):
            flag = f"-arch=sm_{oldest.major}{oldest.minor}"
            return [Fix(f"give that command `{flag}` in place of its own targets", (), edits)]
        fixes = [Fix(summary, (), edits)]
        if gpu and gpu.capability and env.project:
            paths = made_by(env.project, self.groups)
            then = f", delete {listed(paths)}, and build again" if paths else ""
            number = f"{gpu.capability.major}{gpu.capability.minor}"
            fixes.append(Fix(f"add sm_{number} by hand{then}", (), edits))
        return fixes


class FlagsRefused(FlagProblem, frozen=True):
    refusals: tuple[tuple[Version | None, tuple[Version, ...]], ...]
    """For each group: the CUDA that compiles it, and the targets that this CUDA refuses."""
    code = "toolkit-mismatch"

    def describe(self, env: Environment) -> Description:
        predicates = [
            f"asks for {listed(targets)}, which "
            + (f"CUDA {cuda} does not support" if cuda else "no CUDA for this GPU supports")
            for cuda, targets in self.refusals
        ]
        summary = f"nvcc refuses the GPU architectures in {self.where}"
        effect = 'So that build stops with "Unsupported gpu architecture".'
        return Description(summary, [*self.facts(env, predicates)], effect, self.fixes(env))


class FlagsMissGpu(FlagProblem, frozen=True):
    gpu: Gpu
    right: Groups
    """Those that do serve it."""

    def describe(self, env: Environment) -> Description:
        # Without a line, they get no annotation as if they were at fault.
        groups = self.right[:2]
        right = (Evidence(f"{g} disagrees, and is right: {in_words(g.images())}.") for g in groups)
        summary = f"the flags in {self.where} leave this GPU out"
        facts = [capability_fact(self.gpu), *self.facts(env), *right]
        effect = 'So its kernels fail with "invalid device function" or "no kernel image".'
        return Description(summary, facts, effect, self.fixes(env, self.gpu))


class FlagsRelyOnPtx(FlagProblem, frozen=True):
    gpu: Gpu
    refused_cuda: Version | None = None
    """The CUDA that makes the PTX, if the driver is too old to compile that."""

    @property
    def severity(self) -> Severity:
        return super().severity if self.refused_cuda else "note"

    def describe(self, env: Environment) -> Description:
        facts = [capability_fact(self.gpu), *self.facts(env)]
        summary = f"the flags in {self.where} serve this GPU only through PTX"
        effect = "So the driver compiles the code on first use, which only costs time."
        if cuda := self.refused_cuda:
            facts.append(driver_fact(env.machine))
            summary = f"the flags in {self.where} rely on PTX that the driver cannot compile"
            effect = f'So PTX from CUDA {cuda} fails as "compiled with an unsupported toolchain".'
        return Description(summary, facts, effect, self.fixes(env, self.gpu))


class FlagsDisagree(FlagProblem, frozen=True):
    severity = "note"

    def describe(self, env: Environment) -> Description:
        return Description(
            f"{len(self.groups)} places state GPU architectures, and they disagree",
            [*self.facts(env)],
            "So a GPU that one part of the build serves may fail in another.",
            [Fix("give them all the same targets")],
        )


def in_words(images: Fatbins) -> str:
    targets = ([*map(target, names)] for names in (images.sass, images.ptx))
    sass, ptx = (listed(f"{each.capability}{each.suffix}" for each in own) for own in targets)
    if not sass:
        return f"{ptx}, as PTX only"
    which = "" if sass == ptx else f" for {ptx}"
    return f"{sass}, with PTX{which}" if ptx else f"{sass}, no PTX"


def level(group: ArchFlagGroup, capability: Version) -> Support | None:
    """None where the build computes further targets."""
    found = support((group.images(),), capability) if group.flags else "none"
    return None if group.computed and found != "native" else found


def is_specialised(group: ArchFlagGroup) -> bool:
    images = group.images(chosen=False)
    names = images.sass or images.ptx
    return bool(names) and all(target(name).suffix for name in names)


def toolkit_at(project: Project, group: ArchFlagGroup, usual: Version | None) -> Version | None:
    """A Dockerfile compiles with the toolkit of its own image."""
    stages = [stage for stage in project.stages if stage.location.path == group.path]
    before = [stage for stage in stages if (stage.location.line or 0) < group.line] or stages[:1]
    return before[-1].cuda if before else usual


def flags_suit(env: Environment, project: Project) -> Outcomes:
    for group in project.flag_groups:
        if group.computed and not (group.flags or group.framework) and group.role == "main":
            text = f"{group} computes its architectures at build time, so they were not checked."
            yield Unknown("gpu-code", text, decisive=False)
    yield from _beyond_their_gpu(env, project)
    yield from failed_or_passed(_problems(env, project))


def _beyond_their_gpu(env: Environment, project: Project) -> Iterator[Unknown]:
    """-arch=sm_90a adds plain PTX too, but is chosen for instructions which that PTX lacks."""
    for group in (g for g in project.flag_groups if g.role == "main" and is_specialised(g)):
        for gpu in gpus_to_judge(env.machine):
            if gpu.capability and level(group, gpu.capability) == "jit":
                text = f"{group} compiles for {listed(group.images().sass)}, whose own "
                text += f"instructions do not run on compute capability {gpu.capability}. "
                text += "Whether the code works without them is not known."
                yield Unknown("gpu-code", text)


def _problems(env: Environment, project: Project) -> Iterator[Problem]:
    groups = [group for group in project.flag_groups if group.role != "aside" and group.flags]
    cuda, refusals = toolkit_to_use(env), {}
    for group in groups:
        own = toolkit_at(project, group, cuda)
        if targets := refused_targets(env, own, group.images(chosen=False)):
            refusals[group] = own, targets
    if refusals:
        own_groups = _as_they_count(project, tuple(refusals))
        yield FlagsRefused(own_groups, tuple(refusals.values()))
    # An extra that is written for one kind of GPU is not meant for the others.
    general = [group for group in groups if group.role == "main" or not is_specialised(group)]
    for gpu in gpus_to_judge(env.machine):
        yield from _for_gpu(env, general, gpu, gpu.capability, cuda) if gpu.capability else ()
    stated = tuple(group for group in groups if group.role == "main" and not group.computed)
    if len({group.images().sass for group in stated}) > 1:
        yield FlagsDisagree(stated)


def _as_they_count(project: Project, failing: Groups) -> Groups:
    """In a collection of programs with no common build, a few do not decide for the rest."""
    paths = {group.path for group in project.flag_groups if group.role == "main"}
    folders = [each[: each.rfind("/") + 1] for each in project.builders]
    is_nested = any(a != b and b.startswith(a) for a in folders[:_MOST_BUILDS] for b in folders)
    is_few = 2 * len({group.path for group in failing}) < len(paths)
    if is_nested or project.build_lines or project.frameworks or not is_few:
        return failing
    return tuple(replace(group, role="other") for group in failing)


def _for_gpu(
    env: Environment,
    groups: list[ArchFlagGroup],
    gpu: Gpu,
    capability: Version,
    cuda: Version | None,
) -> Iterator[Problem]:
    kinds = ("none", "jit", "native")
    missing, by_ptx, native = (tuple(g for g in groups if level(g, capability) == k) for k in kinds)
    if missing:
        yield FlagsMissGpu(missing, gpu, tuple(group for group in native if group.role == "main"))
    made, read = (each and ptx_isa_of(each) for each in (cuda, driver_cuda_version(env.machine)))
    if by_ptx and cuda and made and read and read < made and cuda_supports_gpu(cuda, capability):
        yield FlagsRelyOnPtx(by_ptx, gpu, cuda)
    elif by_ptx and not any(refused_targets(env, cuda, g.images(chosen=False)) for g in by_ptx):
        yield FlagsRelyOnPtx(by_ptx, gpu)
