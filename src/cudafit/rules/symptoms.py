"""Sets what a program printed beside what the rules found.

A finding of the rules that accounts for a message leads, with the message as evidence. Where none
does, the message's own causes are ranked.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from cudafit.catalog.libraries import library_stem
from cudafit.catalog.messages import Cause
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Layer
from cudafit.model.log_match import LogMatch
from cudafit.model.package import Build, Package
from cudafit.model.report import Finding, Fix
from cudafit.rules.base import listed
from cudafit.rules.conditions import commands, worded
from cudafit.rules.readings import NO_FAULT, Hypothesis, hypotheses_of

_OF_THE_BUILD_ITSELF = ("gpu-too-new", "gpu-too-old", "driver-too-old", "cpu-only-build")
_MOST_FAULTS, _MOST_RIVALS, _MOST_LINES = 3, 3, 3
_LAYERS: dict[str, Layer] = {
    **dict.fromkeys(("no-gpu", "gpu-hidden", "out-of-memory", "hardware-fault"), "gpu"),
    **dict.fromkeys(("driver-unavailable", "driver-library-mismatch", "driver-too-old"), "driver"),
    **dict.fromkeys(("cuda-library-missing", "cudnn-mismatch", "library-conflict"), "libraries"),
    **dict.fromkeys(("toolkit-mismatch", "host-compiler-unsupported", "jit-toolchain"), "toolkit"),
    **dict.fromkeys(("system-library-missing", "cpu-unsupported"), "system"),
    **dict.fromkeys(NO_FAULT, "program"),
}

PAGES = {
    "program-error": """\
The error is the program's own: a wrong index, shape or device, or a misuse of a library. The GPU,
the driver and the packages are not at fault, although the message may name CUDA.

You may see: "device-side assert triggered", "Expected all tensors to be on the same device", or
"Cannot re-initialize CUDA in forked subprocess".

What to do: reinstall nothing. Run the same code on the CPU, or with CUDA_LAUNCH_BLOCKING=1, for a
message that names the real line.
""",
    "harmless-message": """\
The message looks alarming and does no harm. Frameworks print several such lines at every start,
some of them marked as errors.

You may see: "Unable to register cuFFT factory", "Could not find TensorRT", or "successful NUMA node
read from SysFS had negative value".

What to do: nothing. If the program fails, the cause is in another line, usually the last ones.
""",
    "hardware-fault": """\
The GPU itself reports a fault, or has stopped answering. No change of packages mends that.

You may see: "GPU has fallen off the bus", "uncorrectable ECC error encountered", or Xid lines in
the kernel's log.

What to do: power the machine off and on. If it returns, check the power supply, the cooling and the
card's seating; in a cluster or a cloud, report the node and take another.
""",
}


def weighed(env: Environment, findings: list[Finding], order: Sequence[str]) -> list[Finding]:
    """`order` has the codes, root causes first."""
    rest, answers = list(findings), list[Finding]()
    for hypothesis in hypotheses_of(env, findings, order):
        lost = hypothesis.log_match.value("missing")
        if lost and env.told and hypothesis.code == "harmless-message":
            rest = [f for f in rest if not any(lost in fact.text for fact in f.evidence)]
        if earlier := next((a for a in answers if _accounts_for(env, a, hypothesis)), None):
            answers[answers.index(earlier)] = _with_line(earlier, hypothesis.log_match)
        elif failures(answers) and (
            hypothesis.message.kind == "vague" or _follows(hypothesis, answers)
        ):
            # It is what the failure above looks like further on.
            continue
        elif found := next((f for f in rest if _accounts_for(env, f, hypothesis)), None):
            rest.remove(found)
            answers.append(_confirmed(env, _nearest(env, found, hypothesis), hypothesis))
        elif len(failures(answers)) < _MOST_FAULTS or hypothesis.code == "harmless-message":
            answers += _by_message(env, hypothesis, rivals=not failures(answers))
    answers = _with_the_rest(env, answers, rest)
    answers.sort(key=_prominence)
    noise = [finding for finding in answers if finding.code == "harmless-message"]
    if noise and (failures(answers) or len(noise) > _MOST_FAULTS):
        return [*(finding for finding in answers if finding not in noise), _as_one(noise)]
    return answers


def _with_the_rest(env: Environment, answers: list[Finding], rest: list[Finding]) -> list[Finding]:
    """Adds the findings that account for no message."""
    broken = any(answer.severity == "error" for answer in answers)
    cues = {log_match.name for log_match in env.log_matches}
    settled = failures(answers) or "still-works" in cues
    wants_gpu = env.machine.gpus or env.machine.cuda or "gpu-wanted" in cues

    def is_doubted(package: Package, build: Build) -> bool:
        if build.framework and not build.uses_gpu:
            return not wants_gpu
        guessed = package.name in env.guessed and build.origin.basis == "inferred"
        return guessed and "something-fails" not in cues

    doubted = {package.name for package, build in env.builds() if is_doubted(package, build)}
    kept = []
    for finding in rest:
        solid = finding.code in _OF_THE_BUILD_ITSELF and finding.subject not in env.guessed
        if not env.told or (solid and broken) or not (settled or finding.subject in doubted):
            kept.append(finding)
        # What a program printed is better evidence than versions that a person recalls.
        elif finding.severity == "error" and finding.code != "no-matching-wheel":
            kept.append(replace(finding, severity="warning", confidence="possible"))
    # A fault that is known to be there goes before a guess among several.
    sure = [answer for answer in answers if not answer.rivals]
    return [*sure, *kept, *(answer for answer in answers if answer.rivals)]


def _as_one(noise: list[Finding]) -> Finding:
    """Beside a failure, one line on all of them is enough."""
    quotes = sorted((fact for each in noise for fact in each.evidence), key=lambda e: e.line or 0)
    numbers = [*dict.fromkeys(fact.line for fact in quotes)]
    where = f"line {numbers[0]} is" if len(numbers) == 1 else f"lines {listed(numbers)} are"
    return replace(
        noise[0],
        confidence="certain",
        summary=f"{where} harmless",
        evidence=tuple(replace(fact, detail=True) for fact in quotes),
        effect=" ".join(f"{each.summary[0].upper()}{each.summary[1:]}." for each in noise[:6]),
        fixes=(),
    )


def _follows(hypothesis: Hypothesis, answers: list[Finding]) -> bool:
    """After a failure of the environment, a program goes on to make errors that seem its own."""
    quoted = (fact for a in answers if a.severity == "error" for fact in a.evidence[:1])
    line = hypothesis.log_match.evidence.line or 0
    return hypothesis.code == "program-error" and any(
        0 <= line - (e.line or 0) <= 2 for e in quoted
    )


def _prominence(finding: Finding) -> int:
    if finding.code == "program-error" and finding.confidence != "possible":
        return 1
    return {"error": 0, "warning": 2, "note": 3}[finding.severity]


def failures(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if _prominence(finding) < 2]


def _accounts_for(env: Environment, finding: Finding, hypothesis: Hypothesis) -> bool:
    message, cause = hypothesis.message, hypothesis.causes[0]
    if finding.summary in (cause.summary, worded(cause.summary, env, hypothesis.log_match)):
        return True
    if finding.code in NO_FAULT or (cause.code in NO_FAULT and message.kind != "vague"):
        return False
    if finding.code == "package-mismatch":
        # Of the many pairs that may clash, only one that the message is about will do.
        words = f"{cause.summary} {message.means} {hypothesis.log_match.evidence.text}".lower()
        pair = [p.name for p in env.packages if p.version and str(p) in finding.summary]
        if not pair or not all(name == finding.subject or name in words for name in pair):
            return False
    codes = message.codes
    if finding.severity != "error":
        foreseen = finding.layer == "libraries" and finding.confidence == "likely"
        return finding.code == cause.code or (
            foreseen and finding.code in codes and message.kind == "vague"
        )
    if library_stem(hypothesis.log_match.value("missing") or "") not in (None, "cuda", "nvml"):
        codes |= {"cuda-library-missing", "cudnn-mismatch"}
    return any(each.code in codes for each in (finding, *finding.consequences))


def _nearest(env: Environment, root: Finding, hypothesis: Hypothesis) -> Finding:
    """Of a root cause and what is folded under it, the one that the message is about leads."""
    alone = replace(root, consequences=())
    family = (alone, *root.consequences)
    own = next((each for each in family if _accounts_for(env, each, hypothesis)), alone)
    return replace(own, consequences=tuple(each for each in family if each is not own))


def _with_line(finding: Finding, log_match: LogMatch) -> Finding:
    quoted = [fact for fact in finding.evidence if fact.text.startswith("Line ")]
    if any(fact.line == log_match.evidence.line for fact in quoted):
        return finding
    fact = replace(log_match.evidence, detail=len(quoted) >= _MOST_LINES)
    others = [fact for fact in finding.evidence if fact not in quoted]
    lines = sorted([*quoted, fact], key=lambda fact: fact.line or 0)
    return replace(finding, evidence=(*lines, *others))


def _confirmed(env: Environment, finding: Finding, hypothesis: Hypothesis) -> Finding:
    """The message shows that what the rules foresaw did happen."""
    guessed = finding.subject in env.guessed
    finding = replace(
        finding,
        severity="error" if hypothesis.is_fatal else finding.severity,
        confidence="likely" if guessed or finding.confidence == "possible" else finding.confidence,
    )
    return _with_line(finding, hypothesis.log_match)


def _by_message(env: Environment, hypothesis: Hypothesis, rivals: bool) -> list[Finding]:
    log_match, message, (first, *others), _ = hypothesis
    others = [cause for cause in others if cause.code != first.code][:_MOST_RIVALS] * rivals
    # A clear message's further causes are for other circumstances.
    others *= message.kind == "vague" or bool(message.ask and not first.when)

    def finding(cause: Cause, evidence: tuple[Evidence, ...], effect: str) -> Finding:
        fix = Fix(worded(cause.fix, env, log_match), commands(cause.commands, env, log_match))
        return Finding(
            code=cause.code,
            severity="note" if cause.code in NO_FAULT else "warning",
            confidence="possible",
            summary=worded(cause.summary, env, log_match),
            evidence=evidence,
            effect=effect,
            fixes=(fix,) * bool(cause.fix),
            layer=_LAYERS.get(cause.code, "package"),
        )

    leader = finding(first, (log_match.evidence,), worded(message.means, env, log_match))
    question = Fix(
        worded(message.ask, env, log_match), commands(message.ask_commands, env, log_match)
    )
    leader = replace(
        leader,
        severity=leader.severity if first.code in NO_FAULT or not hypothesis.is_fatal else "error",
        confidence="likely" if message.kind == "vague" or len(message.cause) > 1 else "certain",
        rivals=tuple(finding(cause, (), "") for cause in others),
        question=question if others and message.ask else None,
    )
    return [leader]
