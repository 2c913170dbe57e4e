"""Which causes of each message are still possible, and which message tells the most."""

from collections.abc import Sequence
from typing import NamedTuple

from cudafit.catalog.lookup import has_builds
from cudafit.catalog.messages import Cause, Message, message_named
from cudafit.catalog.specs import family_name, spec_of
from cudafit.diagnosis.conditions import holds
from cudafit.model.environment import Environment
from cudafit.model.log_match import LogMatch
from cudafit.model.outcome import Passed, Result
from cudafit.model.report import Finding
from cudafit.rules.codes import CAUSES, NO_FAULT
from cudafit.rules.gpu_code import HAS_CODE

_KINDS = ("clear", "vague", "warning")
_NEED_A_GPU = ("cpu-only-build", "driver-unavailable", "gpu-hidden", "driver-too-old")
_OF_ANY_DEVICE = ("out-of-memory", "package-mismatch", "wrong-environment", "run-failed", *NO_FAULT)
_NO_GPU = Cause(
    code="no-gpu",
    summary="this machine has no NVIDIA GPU, which CUDA needs",
    fix="run on a machine that has one, or set the program to use the CPU",
)


class Hypothesis(NamedTuple):
    match: LogMatch
    message: Message
    causes: tuple[Cause, ...]
    """At least one; the likeliest first."""
    confirmed: bool = False
    """It is a warning that names a cause of the failure, or a message that the rules explain."""

    @property
    def code(self) -> str:
        return self.causes[0].code

    @property
    def is_vague(self) -> bool:
        return self.message.kind == "vague" or self.match.is_clue

    @property
    def is_fatal(self) -> bool:
        stops = self.message.kind != "warning" or (
            self.message.uses_cpu and self.code not in NO_FAULT
        )
        return (stops and self.match.standing == "open") or self.confirmed


def is_guessed(env: Environment, name: str | None) -> bool:
    return any(package.name == name and package.basis == "guessed" for package in env.packages)


def hypotheses_of(
    env: Environment, findings: list[Finding], results: Sequence[Result]
) -> list[Hypothesis]:
    """The most telling first."""
    ruled_out = _ruled_out(env, results) - {finding.code for finding in findings}
    standing = (match for match in env.log_matches if match.standing in ("open", "aside"))
    possible = ((m, _possible_causes(env, findings, m, ruled_out)) for m in standing)
    hypotheses = [Hypothesis(m, message_named(m.name), causes) for m, causes in possible if causes]
    hypotheses = [each for each in hypotheses if not _is_beside_the_point(env, each)]
    failed = (each.message for each in hypotheses if each.is_fatal and each.code not in NO_FAULT)
    suspected = {code for message in failed for code in message.codes} - set(NO_FAULT)
    # Findings about libraries rest on a toolkit version that a person recalls.
    errors = (each for each in findings if each.severity == "error" and each.layer != "libraries")
    found = {each.code for each in errors if not is_guessed(env, each.subject)}
    hidden = {name for each in hypotheses for name in each.message.hides}

    def rank(hypothesis: Hypothesis) -> tuple[int, bool, bool, int]:
        kind = "clear" if hypothesis.confirmed else hypothesis.message.kind
        is_minor = hypothesis.code == "harmless-message" or not hypothesis.is_fatal
        kind = "warning" if is_minor else "clear" if kind == "warning" else kind
        in_passing = hypothesis.match.in_passing and not hypothesis.confirmed
        # Other failures often end in a crash, which may have any cause.
        is_crash = "run-failed" in hypothesis.message.codes
        if hypothesis.message.is_last_resort:
            return 1, True, True, 1
        if hypothesis.match.is_clue:
            # A symptom whose circumstances are stated says more than one with only its usual cause.
            return 1, not hypothesis.causes[0].when, True, -len(hypothesis.causes[0].when)
        return _KINDS.index(kind), is_crash, in_passing, list(CAUSES).index(hypothesis.code)

    # A tool that is missing stops a build, though it is only a warning elsewhere.
    if env.compiling and not (suspected or any(each.is_fatal for each in hypotheses)):
        suspected = {"toolkit-mismatch"}
    # A person who shows no error, and opens with a warning or asks for help, is stopped by it.
    if not any(each.is_fatal for each in hypotheses) and not env.has_match("still-works"):
        is_stuck = env.has_match("asks-for-help") and not any(h.match.is_clue for h in hypotheses)
        own = (each for each in hypotheses if each.match.is_title or is_stuck)
        suspected |= {each.code for each in own if each.code not in NO_FAULT}
    lacking = {h.match.value("library") for h in hypotheses if h.is_fatal and _is_dated(h)}

    def is_confirmed(hypothesis: Hypothesis) -> bool:
        if hypothesis.is_fatal:
            return bool(hypothesis.message.codes & found)
        # A warning about one package does not explain a name that another's release lacks.
        is_of_another = lacking and lacking.isdisjoint(hypothesis.message.packages)
        is_beside = is_of_another and hypothesis.match.standing == "aside"
        return hypothesis.code in suspected and not is_beside

    shown = (each for each in hypotheses if each.message.name not in hidden)
    return sorted((each._replace(confirmed=is_confirmed(each)) for each in shown), key=rank)


def _is_dated(hypothesis: Hypothesis) -> bool:
    return hypothesis.message.raised_by == "other-release"


def _is_beside_the_point(env: Environment, hypothesis: Hypothesis) -> bool:
    match, message = hypothesis.match, hypothesis.message
    if env.has_match("proposal") and (match.is_clue or match.is_paraphrase):
        return True
    # What a program printed beats what a person says.
    if (match.is_clue or match.is_paraphrase) and message.name in _refuted(env):
        return True
    # Far down in a long report, a word such as "build" or "version" is not its topic.
    if message.is_last_resort and env.run and env.run.has_other_topic and message.symptoms:
        return True
    # Other makers' runtimes borrow CUDA's names and messages.
    is_loose = hypothesis.is_vague or match.is_paraphrase or message.kind == "warning"
    return env.has_match("other-accelerator") and is_loose and hypothesis.code not in _OF_ANY_DEVICE


def _refuted(env: Environment) -> set[str]:
    printed = (message_named(match.name) for match in env.log_matches)
    return {name for message in printed if message.kind == "context" for name in message.hides}


def causes_that_hold(env: Environment, match: LogMatch) -> list[Cause]:
    causes = message_named(match.name).cause
    meant = (each for each in causes if all(holds(c, env, match) for c in each.when))
    return [each for each in meant if not any(holds(c, env, match) for c in each.unless)]


def _possible_causes(
    env: Environment, findings: list[Finding], match: LogMatch, ruled_out: set[str]
) -> tuple[Cause, ...]:
    message, causes = message_named(match.name), causes_that_hold(env, match)
    if not causes:
        # With no cause of its own, a message may still confirm what the rules found.
        errors = (f for f in findings if f.code in message.codes and f.severity == "error")
        return tuple(Cause(code=error.code, summary=error.summary) for error in errors)
    if message.is_last_resort and message.symptoms:
        causes = [cause for cause in causes if cause.code not in ruled_out]
        if not causes:
            return ()
    if message.kind == "vague":
        # A condition that holds outweighs recalled versions, but not what was measured.
        left = [c for c in causes if (c.when and env.is_from_text) or c.code not in ruled_out]
        causes = left or causes
    no_gpu = not env.machine.gpus and holds("no-nvidia|macos", env, match)
    # Elsewhere a toolkit is of use without a GPU, as on a login node.
    codes = (*_NEED_A_GPU, "toolkit-mismatch") if env.machine.os == "macos" else _NEED_A_GPU
    return (_NO_GPU,) if no_gpu and causes[0].code in codes else tuple(causes)


def _ruled_out(env: Environment, results: Sequence[Result]) -> set[str]:
    """The codes that a rule excludes, by a pass for the machine or for a known framework build."""
    known = {None, *(p.name for p, b in env.gpu_builds() if b.framework and p.basis != "guessed")}
    passes = (r.outcome for r in results if isinstance(r.outcome, Passed) and r.subject in known)
    codes = {code for each in passes for code in each.rules_out}
    # A package that the text only names may be the one without code for the GPU.
    read = {family_name(package.name) for package, _ in env.builds()}
    named = (spec_of(package.name) for package in env.packages if has_builds(package.name))
    if any(spec.name not in read and not spec.released_with_framework for spec in named):
        codes -= set(HAS_CODE.rules_out)
    # pip keeps a build for the CPU, whatever index a later command names.
    commands = (match.value("arguments") or "" for match in env.log_matches)
    if any("/whl/cu" in each for each in commands) and not any(p.version for p, _ in env.builds()):
        codes.discard("cpu-only-build")
    if env.has_match("built-with-cuda"):
        codes.add("cpu-only-build")
    return codes
