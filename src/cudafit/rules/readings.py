"""Which causes of each message remain open on a Stack, and which message tells the most."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cudafit.catalog.libraries import version_of
from cudafit.catalog.messages import Cause, Message, message_named
from cudafit.catalog.packages import project_of
from cudafit.model.environment import Environment
from cudafit.model.log_match import LogMatch
from cudafit.model.report import Finding
from cudafit.rules.conditions import holds

NO_FAULT = ("program-error", "harmless-message")
_KINDS = ("clear", "vague", "warning")
_MOOT_WITHOUT_A_GPU = ("cpu-only-build", "driver-unavailable", "gpu-hidden", "driver-too-old")
_NO_GPU = Cause(
    code="no-gpu",
    summary="this machine has no NVIDIA GPU, which CUDA needs",
    fix="run on a machine that has one, or set the program to use the CPU",
)


class Hypothesis(NamedTuple):
    log_match: LogMatch
    message: Message
    causes: tuple[Cause, ...]
    """At least one; the likeliest first."""
    borne_out: bool = False
    """It is a warning that names a cause of the failure, or a message that the rules explain."""

    @property
    def code(self) -> str:
        return self.causes[0].code

    @property
    def is_fatal(self) -> bool:
        return self.message.kind != "warning" or self.borne_out


def hypotheses_of(
    env: Environment, findings: list[Finding], order: Sequence[str]
) -> list[Hypothesis]:
    """The most telling first. `order` has the codes, root causes first."""
    hypotheses = [
        Hypothesis(log_match, message_named(log_match.name), causes)
        for log_match in env.log_matches
        if (causes := _open_causes(env, findings, log_match))
    ]
    failed = (r.message for r in hypotheses if r.is_fatal and r.code not in NO_FAULT)
    suspected = {code for message in failed for code in message.codes} - set(NO_FAULT)
    # Those of libraries rest on a toolkit that a person recalls.
    found = {
        finding.code
        for finding in findings
        if finding.severity == "error" and finding.layer != "libraries"
        if finding.subject not in env.guessed
    }
    hidden = {name for hypothesis in hypotheses for name in hypothesis.message.hides}

    def rank(hypothesis: Hypothesis) -> tuple[int, bool, bool, int]:
        kind = "clear" if hypothesis.borne_out else hypothesis.message.kind
        kind = "warning" if hypothesis.code == "harmless-message" else kind
        in_passing = hypothesis.log_match.in_passing and not hypothesis.borne_out
        # A crash that may have any cause is what other failures end in.
        is_crash = "run-failed" in hypothesis.message.codes
        return _KINDS.index(kind), is_crash, in_passing, order.index(hypothesis.code)

    weighed = (
        r._replace(borne_out=bool(r.message.codes & found) if r.is_fatal else r.code in suspected)
        for r in hypotheses
        if r.message.name not in hidden
    )
    return sorted(weighed, key=rank)


def _open_causes(
    env: Environment, findings: list[Finding], log_match: LogMatch
) -> tuple[Cause, ...]:
    message = message_named(log_match.name)
    causes = [
        cause
        for cause in message.cause
        if all(holds(each, env, log_match) for each in cause.when)
        and not any(holds(each, env, log_match) for each in cause.unless)
    ]
    if not causes:
        # With no cause of its own, a message may still confirm what the rules found.
        errors = (f for f in findings if f.code in message.codes and f.severity == "error")
        return tuple(Cause(code=error.code, summary=error.summary) for error in errors)
    if message.kind == "vague":
        # A condition that holds outweighs recalled versions, but not what was measured.
        cleared = _cleared(env) - {finding.code for finding in findings}
        causes = [c for c in causes if (c.when and env.told) or c.code not in cleared] or causes
    no_gpu = not env.machine.gpus and holds("no-nvidia|macos", env, log_match)
    return (_NO_GPU,) if no_gpu and causes[0].code in _MOOT_WITHOUT_A_GPU else tuple(causes)


def _cleared(env: Environment) -> set[str]:
    """The faults that the rules knew enough to look for."""
    machine = env.machine
    builds = [b for p, b in env.gpu_builds() if b.framework and p.name not in env.guessed]
    unread = any(
        project_of(package.name) not in (None, "torchvision", "torchaudio") and not package.build
        for package in env.packages
        if project_of(package.name) not in {build.framework for build in builds}
    )
    all_code_read = machine.gpus and any(build.modules for build in builds) and not unread
    looked = {
        "gpu-too-new": all_code_read,
        "gpu-too-old": all_code_read,
        "driver-too-old": machine.driver.version and any(build.cuda for build in builds),
        "cpu-only-build": builds,
        "cudnn-mismatch": any(version_of("cudnn", build.links) for build in builds),
        "driver-unavailable": any(gpu.visible for gpu in machine.gpus or ()),
        "cpu-unsupported": "avx2" in (machine.cpu_flags or ()),
    }
    return {code for code, known in looked.items() if known}
