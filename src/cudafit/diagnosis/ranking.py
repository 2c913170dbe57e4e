"""Sets what a program printed beside what the rules found.

A finding of the rules that accounts for a message leads, with the message as evidence. Where none
does, the message's own causes are ranked.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudafit.catalog.messages import Cause, message_named
from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.diagnosis.conditions import commands, fill_in
from cudafit.diagnosis.hypotheses import (
    Hypothesis,
    causes_that_hold,
    hypotheses_of,
    is_guessed,
)
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Layer
from cudafit.model.log_match import LogMatch
from cudafit.model.outcome import Result
from cudafit.model.package import Build, Package, base_name
from cudafit.model.problem import Description, Problem, Severity
from cudafit.model.report import Finding
from cudafit.rules.codes import NO_FAULT
from cudafit.rules.missing_libraries import LibrariesMissing
from cudafit.rules.phrases import listed
from cudafit.rules.requirements import PairProblem

_OF_THE_BUILD_ITSELF = ("gpu-too-new", "gpu-too-old", "driver-too-old", "cpu-only-build")
# Such a build fails in so many ways that it may account for any trouble.
_OF_THE_GPU = ("gpu-too-new", "gpu-too-old", "arch-flag-mismatch")
_MOST_FAULTS, _MOST_OTHER_CAUSES, _MOST_LINES = 3, 3, 3
_LAYERS: dict[str, Layer] = {
    **dict.fromkeys(("no-gpu", "gpu-hidden", "out-of-memory", "hardware-fault"), "gpu"),
    **dict.fromkeys(("driver-unavailable", "driver-library-mismatch", "driver-too-old"), "driver"),
    **dict.fromkeys(("cuda-library-missing", "cudnn-mismatch", "library-conflict"), "libraries"),
    **dict.fromkeys(("toolkit-mismatch", "host-compiler-unsupported", "jit-toolchain"), "toolkit"),
    **dict.fromkeys(("system-library-missing", "cpu-unsupported"), "system"),
    **dict.fromkeys(NO_FAULT, "program"),
}


class LoggedFailure(Problem, frozen=True):
    """One cause of a known message, which no rule could confirm."""

    match: LogMatch
    cause: Cause
    code = property(lambda self: self.cause.code)
    layer = property(lambda self: _LAYERS.get(self.code, "package"))
    severity = property(lambda self: "note" if self.code in NO_FAULT else "warning")
    about = property(lambda self: self.match.name)
    confidence = "possible"

    def describe(self, env: Environment) -> Description:
        match, cause = self.match, self.cause
        fix = Fix(fill_in(cause.fix, env, match))
        summary = fill_in(cause.summary, env, match)
        means = fill_in(message_named(match.name).means, env, match)
        return Description(summary, [match.evidence], means, [fix] if cause.fix else [])


def rank_findings(
    env: Environment, findings: list[Finding], results: Sequence[Result]
) -> list[Finding]:
    unused = env.run.bystanders if env.run and env.is_from_text else ()
    aside = [_as_a_warning(each) for each in findings if each.subject in unused]
    findings = [each for each in findings if each.subject not in unused]
    telling = tuple(m for m in env.log_matches if not m.is_clue)
    ranked = _ranked(replace(env, log_matches=telling), findings, results)
    is_settled = failures(ranked) or env.has_match("still-works")
    if len(telling) < len(env.log_matches) and not is_settled:
        ranked = _ranked(env, findings, results)
    return sorted([*ranked, *(f for f in aside if not _is_refuted(env, f))], key=_prominence)


def _as_a_warning(finding: Finding) -> Finding:
    is_error = finding.severity == "error"
    return replace(finding, severity="warning", confidence="possible") if is_error else finding


def _ranked(env: Environment, findings: list[Finding], results: Sequence[Result]) -> list[Finding]:
    rest, answers = list(findings), list[Finding]()
    for hypothesis in hypotheses_of(env, findings, results):
        lost = hypothesis.match.value("missing")
        if lost and env.is_from_text and hypothesis.code == "harmless-message":
            rest = [finding for finding in rest if not _lacks(finding.problem, base_name(lost))]
        if earlier := next((each for each in answers if _accounts_for(each, hypothesis)), None):
            answers[answers.index(earlier)] = _with_line(earlier, hypothesis.match)
        elif failures(answers) and (hypothesis.is_vague or _follows(hypothesis, answers)):
            # This is how the failure above looks further on.
            continue
        elif found := next((each for each in rest if _accounts_for(each, hypothesis)), None):
            rest.remove(found)
            answers.append(_confirmed(env, _nearest(found, hypothesis), hypothesis))
        elif len(failures(answers)) < _MOST_FAULTS or hypothesis.code == "harmless-message":
            answers.append(_by_message(env, hypothesis, is_first=not failures(answers)))
    answers = sorted(_with_the_rest(env, answers, rest), key=_prominence)
    answers += _survived(env)
    noise = [finding for finding in answers if finding.code == "harmless-message"]
    if noise and (failures(answers) or len(noise) > _MOST_FAULTS):
        return [*(finding for finding in answers if finding not in noise), _as_one(noise)]
    return answers


def _survived(env: Environment) -> Iterator[Finding]:
    """Work that follows a message shows that it did no harm, so no fix is offered for it."""
    past = (m for m in reversed(env.log_matches) if m.standing in ("survived", "passed"))
    lines: set[int | None] = set()
    for match in reversed({match.name: match for match in past}.values()):
        cause = next(iter(causes_that_hold(env, match)), None)
        if cause and cause.code in NO_FAULT and match.evidence.line not in lines:
            yield Finding.of(LoggedFailure(match, cause), env)
        elif cause and match.standing == "passed" and match.evidence.line not in lines:
            found = Finding.of(LoggedFailure(match, cause), env)
            summary = f"{found.summary} (line {match.evidence.line}), but the run went on"
            yield replace(found, severity="note", summary=summary)
        elif cause and match.standing == "survived":
            went_on = Cause(code="harmless-message", summary="the run went on after this message")
            yield replace(Finding.of(LoggedFailure(match, went_on), env), effect="")
        lines.add(match.evidence.line if cause else None)


def _lacks(problem: Problem, library: str) -> bool:
    return isinstance(problem, LibrariesMissing) and library in (k.name for k in problem.libraries)


def _with_the_rest(env: Environment, answers: list[Finding], rest: list[Finding]) -> list[Finding]:
    """Adds the findings that account for no message."""
    broken = any(answer.severity == "error" for answer in answers)
    context = {match.name for match in env.log_matches}
    settled = failures(answers) or "still-works" in context
    wants_gpu = env.machine.gpus or env.machine.cuda or "gpu-wanted" in context

    def is_doubted(package: Package, build: Build) -> bool:
        if build.framework and not build.uses_gpu:
            return not wants_gpu
        guessed = package.basis == "guessed" and build.origin.basis == "inferred"
        return guessed and "something-fails" not in context

    doubted = {package.name for package, build in env.builds() if is_doubted(package, build)}
    kept = []
    for finding in (finding for finding in rest if not _is_refuted(env, finding)):
        solid = finding.code in _OF_THE_BUILD_ITSELF and not is_guessed(env, finding.subject)
        is_aside = env.run and env.run.has_other_topic and finding.code not in _OF_THE_GPU
        is_open = not (settled or is_aside or finding.subject in doubted)
        if is_open or not env.is_from_text or (solid and broken):
            kept.append(finding)
        # What a program printed is better evidence than versions that a person recalls.
        elif finding.severity == "error" and finding.code != "no-matching-wheel":
            kept.append(_as_a_warning(finding))
    # A problem that is known to be there goes before a guess among several.
    sure = [answer for answer in answers if not answer.other_causes]
    return [*sure, *kept, *(answer for answer in answers if answer.other_causes)]


def _is_refuted(env: Environment, finding: Finding) -> bool:
    """What the rules predict from versions counts for nothing against a run that worked."""
    run = env.run
    if not env.is_from_text:
        return False
    if finding.code == "driver-too-old" and env.has_match("cuda-starts"):
        return True
    if env.has_match("other-accelerator") and finding.code in (
        "cpu-only-build",
        "no-gpu",
        "abi-mismatch",
    ):
        return True
    if not (run and run.work):
        return False
    is_on_cpu = finding.code == "cpu-only-build" and not is_guessed(env, finding.subject)
    return bool(run.gpu) or not is_on_cpu


def _as_one(noise: list[Finding]) -> Finding:
    """Beside a failure, one line on all the harmless messages is enough."""
    quotes = sorted((fact for each in noise for fact in each.evidence), key=lambda e: e.line or 0)
    numbers = [*dict.fromkeys(fact.line for fact in quotes)]
    where = f"line {numbers[0]} is" if len(numbers) == 1 else f"lines {listed(numbers)} are"
    summaries = [*dict.fromkeys(each.summary for each in noise)][:6]
    effect = " ".join(f"{text[0].upper()}{text[1:]}." for text in summaries)
    facts = tuple(replace(fact, detail=True) for fact in quotes)
    problem, severity = noise[0].problem, noise[0].severity
    return Finding(problem, severity, "certain", f"{where} harmless", facts, effect, ())


def _follows(hypothesis: Hypothesis, answers: list[Finding]) -> bool:
    """After a failure of the environment, a program goes on to make errors that seem its own."""
    quoted = (fact for each in answers if each.severity == "error" for fact in each.evidence[:1])
    line = hypothesis.match.evidence.line or 0
    is_near = any(0 <= line - (fact.line or 0) <= 2 for fact in quoted)
    return is_near and hypothesis.code == "program-error"


def _prominence(finding: Finding) -> int:
    if finding.code == "program-error" and finding.confidence != "possible":
        return 1
    return {"error": 0, "warning": 2, "note": 3}[finding.severity]


def failures(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if _prominence(finding) < 2]


def _accounts_for(finding: Finding, hypothesis: Hypothesis) -> bool:
    message, cause, problem = hypothesis.message, hypothesis.causes[0], finding.problem
    logged = (problem.match.name, problem.cause) if isinstance(problem, LoggedFailure) else None
    if logged == (message.name, cause):
        return True
    if finding.code in NO_FAULT or (cause.code in NO_FAULT and message.kind != "vague"):
        return False
    if _is_another_clash(finding, hypothesis):
        return False
    codes = message.codes
    if finding.severity != "error":
        foreseen = finding.layer == "libraries" and finding.confidence == "likely"
        is_covered = foreseen and finding.code in codes and message.kind == "vague"
        return is_covered or finding.code == cause.code
    if library_stem(hypothesis.match.value("missing") or "") not in (None, "cuda", "nvml"):
        codes |= {"cuda-library-missing", "cudnn-mismatch"}
    own = (each for each in finding.family if not _is_another_clash(each, hypothesis))
    return any(each.code in codes for each in own)


def _is_another_clash(finding: Finding, hypothesis: Hypothesis) -> bool:
    """Of the many pairs that may clash, only one that the message is about accounts for it."""
    other = finding.problem.other.name if isinstance(finding.problem, PairProblem) else None
    line = (hypothesis.match.evidence.quotation or "").lower()
    is_meant = other and (other in hypothesis.message.packages or other in line)
    return finding.code == "package-mismatch" and not is_meant


def _nearest(root: Finding, hypothesis: Hypothesis) -> Finding:
    """Of a root cause and what is folded under it, the one that the message is about leads."""
    family = (replace(root, consequences=()), *root.consequences)
    own = next((each for each in family if _accounts_for(each, hypothesis)), family[0])
    return replace(own, consequences=tuple(each for each in family if each is not own))


def _with_line(finding: Finding, match: LogMatch) -> Finding:
    quoted = [fact for fact in finding.evidence if fact.quotation is not None]
    if any(fact.line == match.evidence.line for fact in quoted):
        return finding
    fact = replace(match.evidence, detail=len(quoted) >= _MOST_LINES)
    others = [fact for fact in finding.evidence if fact not in quoted]
    lines = sorted([*quoted, fact], key=lambda fact: fact.line or 0)
    return replace(finding, evidence=(*lines, *others))


def _confirmed(env: Environment, finding: Finding, hypothesis: Hypothesis) -> Finding:
    """The message shows that what the rules predicted did happen."""
    if hypothesis.match.standing == "aside" and env.run and env.run.has_other_topic:
        finding = finding if finding.code in _OF_THE_GPU else _as_a_warning(finding)
    is_doubtful = is_guessed(env, finding.subject) or finding.confidence == "possible"
    severity: Severity = "error" if hypothesis.is_fatal else finding.severity
    confidence = "likely" if is_doubtful else finding.confidence
    finding = replace(finding, severity=severity, confidence=confidence)
    return _with_line(finding, hypothesis.match)


def _by_message(env: Environment, hypothesis: Hypothesis, is_first: bool) -> Finding:
    match, message, (first, *others), _ = hypothesis
    others = [cause for cause in others if cause.code != first.code][:_MOST_OTHER_CAUSES]
    # A clear message's further causes are for other circumstances.
    if not is_first or not (message.kind == "vague" or (message.ask and not first.when)):
        others = []
    leader = Finding.of(LoggedFailure(match, first), env)
    question = Fix(fill_in(message.ask, env, match), commands(message.ask_commands, env, match))
    # That a program crashed, which its writer knows, says nothing against the environment.
    is_a_bare_crash = first.code == "run-failed" and env.run and env.run.is_reported
    is_error = hypothesis.is_fatal and first.code not in NO_FAULT and not is_a_bare_crash
    is_open = hypothesis.is_vague or len(message.cause) > 1
    return replace(
        leader,
        severity="error" if is_error else leader.severity,
        confidence="possible" if is_error and match.is_clue else "likely" if is_open else "certain",
        other_causes=tuple(Finding.of(LoggedFailure(match, cause), env) for cause in others),
        question=question if others and message.ask else None,
    )
