"""Whether a project's architecture flags compile, suit each GPU, and agree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cudafit.catalog import cuda as catalog
from cudafit.model.action import SetVariable
from cudafit.model.code import Fatbins, Support, target
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.project import FROM_SHELL, ITSELF, ArchFlagGroup, Project
from cudafit.model.report import Finding, Fix, Severity
from cudafit.model.version import Version
from cudafit.rules.base import Results, capability_fact, driver_fact, listed
from cudafit.rules.driver_age import driver_level
from cudafit.rules.gpus import gpus_to_judge
from cudafit.rules.project.artifacts import made_by
from cudafit.rules.project.toolkit import knows, refused, toolkit
from cudafit.rules.support import support

_MOST_SHOWN = 6
_REWRITE = "run this again with --fix, to rewrite"


def in_words(images: Fatbins) -> str:
    def named(names: tuple[str, ...]) -> str:
        return listed(f"{target(name).capability}{target(name).suffix}" for name in names)

    if images.sass and named(images.sass) == named(images.ptx):
        return f"{named(images.sass)}, with PTX"
    if not images.sass:
        return f"{named(images.ptx)}, as PTX only"
    return named(images.sass) + (
        f", with PTX for {named(images.ptx)}" if images.ptx else ", no PTX"
    )


def level(flag_group: ArchFlagGroup, capability: Version) -> Support | None:
    """None where the build works further targets out."""
    found = support((flag_group.images(),), capability) if flag_group.flags else "none"
    return None if flag_group.computed and found != "native" else found


def is_specialised(flag_group: ArchFlagGroup) -> bool:
    images = flag_group.images(chosen=False)
    names = images.sass or images.ptx
    return bool(names) and all(target(name).suffix for name in names)


def check(env: Environment, project: Project) -> Results:
    flag_groups = [
        flag_group
        for flag_group in project.flag_groups
        if flag_group.role != "aside" and flag_group.flags
    ]
    cuda = toolkit(env)
    yield from _refusals(env, project, flag_groups, cuda)
    for gpu in gpus_to_judge(env.machine):
        if gpu.capability:
            yield from _for_gpu(env, project, flag_groups, gpu.capability, capability_fact(gpu))
    stated = [
        flag_group
        for flag_group in flag_groups
        if flag_group.role == "main" and not flag_group.computed
    ]
    if len({flag_group.images().sass for flag_group in stated}) > 1:
        yield _finding(
            "note",
            f"{len(stated)} places state GPU architectures, and they disagree",
            _facts(stated),
            "So a GPU that one part of the build serves may fail in another.",
            Fix("give them all the same targets"),
        )


def _fact(flag_group: ArchFlagGroup, words: str, detail: bool = False) -> Evidence:
    words += " (by TORCH_CUDA_ARCH_LIST in this shell)" * (flag_group.setting == FROM_SHELL)
    return Evidence(f"{flag_group} {words}.", flag_group.path, flag_group.line, "declared", detail)


def _facts(flag_groups: Sequence[ArchFlagGroup], lead: str = "compiles for") -> list[Evidence]:
    facts = [
        _fact(flag_group, f"{lead} {in_words(flag_group.images())}", index >= _MOST_SHOWN)
        for index, flag_group in enumerate(flag_groups)
    ]
    more = len(flag_groups) - _MOST_SHOWN
    return facts + [Evidence(f"There are {more} more such places.")] * (more > 0)


def _finding(
    severity: Severity,
    summary: str,
    facts: Sequence[Evidence],
    effect: str,
    *fixes: Fix,
    code: str = "arch-flag-mismatch",
) -> Finding:
    return Finding(
        code=code,
        severity=severity,
        summary=summary,
        evidence=tuple(facts),
        effect=effect,
        fixes=fixes,
        layer="package",
        subject=ITSELF,
    )


def _severity(flag_groups: Sequence[ArchFlagGroup]) -> Severity:
    sure = (p.role == "main" and not all(flag.chosen for flag in p.flags) for p in flag_groups)
    return "error" if any(sure) else "warning"


def _roles(project: Project, flag_groups: Sequence[ArchFlagGroup]) -> Iterator[Evidence]:
    if _severity(flag_groups) == "error":
        return
    by_torch = [p for p in project.flag_groups if p.path == "setup.py" and not p.flags]
    for flag_group in by_torch[:1]:
        yield _fact(flag_group, "leaves the targets to torch, so `pip install .` is not affected")


def _mend(flag_groups: Sequence[ArchFlagGroup], *usual: Fix) -> tuple[Fix, ...]:
    if any(flag_group.setting == FROM_SHELL for flag_group in flag_groups):
        unset = SetVariable("TORCH_CUDA_ARCH_LIST")
        return (Fix("unset the variable, so that torch builds for this GPU", changes=(unset,)),)
    return usual


def _where(flag_groups: Sequence[ArchFlagGroup]) -> str:
    return str(flag_groups[0]) if len(flag_groups) == 1 else f"{len(flag_groups)} places"


def _refusals(
    env: Environment, project: Project, flag_groups: list[ArchFlagGroup], cuda: Version | None
) -> Results:
    # A Dockerfile compiles with the toolkit of its own image.
    bad = {
        flag_group: targets
        for flag_group in flag_groups
        if (
            targets := refused(
                env, toolkit_at(project, flag_group, cuda), flag_group.images(chosen=False)
            )
        )
    }
    if not bad:
        return
    facts = []
    for index, (flag_group, targets) in enumerate(bad.items()):
        own = toolkit_at(project, flag_group, cuda)
        who = f"CUDA {own} does not know" if own else "no CUDA for this GPU knows"
        facts.append(
            _fact(flag_group, f"asks for {listed(targets)}, which {who}", index >= _MOST_SHOWN)
        )
    yield _finding(
        _severity([*bad]),
        f"nvcc refuses the GPU architectures in {_where([*bad])}",
        [*facts, *_roles(project, [*bad])],
        'So that build stops with "Unsupported gpu architecture".',
        *_mend([*bad], Fix(f"{_REWRITE} them")),
        code="toolkit-mismatch",
    )


def toolkit_at(
    project: Project, flag_group: ArchFlagGroup, usual: Version | None
) -> Version | None:
    stages = [stage for stage in project.stages if stage.location.path == flag_group.path]
    before = [stage for stage in stages if (stage.location.line or 0) < flag_group.line] or stages[
        :1
    ]
    return before[-1].cuda if before else usual


def _for_gpu(
    env: Environment,
    project: Project,
    flag_groups: list[ArchFlagGroup],
    capability: Version,
    gpu: Evidence,
) -> Results:
    # An extra that is written for one kind of GPU is not meant for the others.
    flag_groups = [p for p in flag_groups if p.role == "main" or not is_specialised(p)]
    missing = [flag_group for flag_group in flag_groups if level(flag_group, capability) == "none"]
    slow = [flag_group for flag_group in flag_groups if level(flag_group, capability) == "jit"]
    number = f"{capability.major}{capability.minor}"
    fixes = [
        Fix(f"{_REWRITE} the flags and move old products aside"),
        Fix(f"add sm_{number} by hand{_then(project, missing or slow)}"),
    ]
    cuda, driver = toolkit(env), driver_level(env.machine)
    if missing:
        fine = [p for p in flag_groups if p.role == "main" and level(p, capability) == "native"]
        # Without a line, they get no annotation as if they were at fault.
        right = (Evidence(fact.text) for fact in _facts(fine[:2], "disagrees, and is right:"))
        facts = [gpu, *_facts(missing), *right]
        yield _finding(
            _severity(missing),
            f"the flags in {_where(missing)} leave this GPU out",
            [*facts, *_roles(project, missing)],
            'So its kernels fail with "invalid device function" or "no kernel image".',
            *_mend(missing, *fixes),
        )
    if not slow:
        return
    made, read = (each and catalog.ptx_isa_of(each) for each in (cuda, driver))
    if cuda and made and read and read < made and knows(cuda, capability):
        yield _finding(
            _severity(slow),
            f"the flags in {_where(slow)} rely on PTX that the driver cannot compile",
            [gpu, *_facts(slow), driver_fact(env.machine)],
            f'So PTX from CUDA {cuda} fails as "compiled with an unsupported toolchain".',
            *_mend(slow, *fixes),
        )
    elif not any(refused(env, cuda, p.images(chosen=False)) for p in slow):
        yield _finding(
            "note",
            f"the flags in {_where(slow)} serve this GPU only through PTX",
            [gpu, *_facts(slow)],
            "So the driver compiles the code on first use, which only costs time.",
            *_mend(slow, *fixes),
        )


def _then(project: Project, flag_groups: Sequence[ArchFlagGroup]) -> str:
    paths = [artifact.path for artifact in project.artifacts if made_by(artifact, flag_groups)]
    return f", delete {listed(paths)}, and build again" if paths else ""
