"""Says why a release was chosen, why others were not, and why a request has no solution."""

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

from cudafit.catalog.nvidia.cuda import driver_floor, series
from cudafit.compat.gpu_code import judged_as, support
from cudafit.compat.gpus import capabilities
from cudafit.model.environment import Environment
from cudafit.model.machine import Machine
from cudafit.model.ranges import public, version_key
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.resolve.candidates import Candidate
from cudafit.resolve.request import Requirements, by_package, merge_requirements
from cudafit.resolve.search import Conflict, Refusal, Solution, says_little
from cudafit.resolve.setup import display_name
from cudafit.rules.abi import AbiProblem
from cudafit.rules.driver_version import DriverTooOldForCuda
from cudafit.rules.phrases import CODE_SOURCES, gpu_names, listed
from cudafit.rules.requirements import PairProblem, RequirementsConflict

_MOST_RUNS = 6


def why_chosen(choice: Candidate, machine: Machine) -> Iterator[str]:
    build, provider, name = choice.package.build, choice.provider, " ".join(display_name(choice))
    if build and build.modules and build.framework:
        gpus = (judged_as(capability, build.cuda) for capability in capabilities(machine))
        levels = (support(build.modules[0].code, each) for each in gpus)
        kinds = {"native": "native code", "jit": "code that the driver can compile"}
        kind = kinds.get(min(levels, key=lambda level: level == "native"), "most of its kernels")
        text = f"{name} has {kind} for {gpu_names(machine)} ({CODE_SOURCES[build.code_source]})."
        if build.cuda and (floor := driver_floor(build.cuda, machine.os or "linux")):
            text += f" Its CUDA {build.cuda} runs on driver {floor} and later."
        yield text
    elif build and build.extends:
        yield f"{name} is the newest release that works with this {build.extends} on this machine."
    elif build:
        yield f"{name} is the newest release with no known problem on this machine."
    if provider.kind in ("conda", "system"):
        standing = "is what upstream tested" if provider.tested else "has the libraries it loads"
        cudnn = f", and it accepts cuDNN {provider.cudnn}" if provider.cudnn else ""
        yield f"CUDA {provider.cuda} {standing}{cudnn}."
    elif provider.kind == "extra" and provider.pins:
        yield f"cuDNN is held at {provider.cudnn}, the newest that supports {gpu_names(machine)}."
    if choice.reported:
        yield f"Reported to work: {choice.reported.text}"


def why_not_newer(choice: Candidate, solution: Solution) -> Iterator[str]:
    own = version_key(public(choice.package.version))
    every = solution.candidates[choice.name]
    newer = [each for each in every if version_key(public(each.package.version)) > own]
    usable = {public(each.package.version) for each in newer if each.passes and not any(each.flaws)}
    refused = (c for c in newer if c.problem and public(c.package.version) not in usable)
    refusals = [Refusal(each, each.problem) for each in refused if each.problem]
    yield from _runs(refusals, solution.report.environment)
    if usable and (others := [c.name for c in solution.choices if c is not choice]):
        partners = f"the {listed(others, 'or')} that this machine can have"
        yield f"{_subject(choice.name, usable)} conflicts with {partners}."
    rest = {public(c.package.version) for c in newer if c.passes and not c.problem} - usable
    if rest:
        yield f"{_subject(choice.name, rest)} needs a CUDA that is untested, or older than the GPU."


def why_impossible(conflict: Conflict, request: Requirements, env: Environment) -> Iterator[str]:
    """The premises, starting from what was asked for, and then the conclusion."""
    if not conflict.core:
        words = conflict.problems[0].describe(env)
        yield from (*(fact.text for fact in words.evidence if not fact.detail), words.effect)
        return
    named = by_package(request)
    asked = [str(merge_requirements(named[name])) for name in named if name in conflict.core]
    others = (each.other for each in conflict.problems if isinstance(each, PairProblem))
    asked += dict.fromkeys(str(each) for each in others if isinstance(each, Requirement))
    yield f"The request is for {listed(asked)}."
    yield from _runs(conflict.refusals, env)
    for name, other, builds in conflict.ranges:
        by_cuda = groupby(sorted(builds, key=_cuda), lambda each: _cuda(each).major)
        spans = ((cuda, _span(other, [c.package.version for c in own])) for cuda, own in by_cuda)
        suited = listed((f"{span} for CUDA {cuda}" for cuda, span in spans if cuda), "or")
        yield f"Here, the requested {name} works only with {suited or f'another {other}'}."
    words = conflict.problems[0].describe(env)
    if not (conflict.refusals or conflict.ranges):
        yield f"Every set of their builds fails. In the nearest one, {words.summary}."
    if not conflict.refusals or conflict.problems[0].code not in (
        "package-mismatch",
        "abi-mismatch",
    ):
        yield from (fact.text for fact in words.evidence if not fact.detail)
    together = "cannot be installed together" if len(asked) > 1 else "has no build that works"
    yield f"So {listed(asked)} {together} on this machine."


def _runs(refusals: Iterable[Refusal], env: Environment) -> Iterator[str]:
    """One sentence for each run of versions that fail alike, the newest first."""
    by_version: dict[str, list[Refusal]] = {}
    for each in refusals:
        by_version.setdefault(public(each.candidate.package.version), []).append(each)
    telling = [_most_telling(own) for own in by_version.values()]
    runs = [[*run] for _, run in groupby(telling, key=lambda own: {_kind(each) for each in own})]
    for run in runs[:_MOST_RUNS]:
        candidate, versions = run[0][0].candidate, [own[0].candidate.package.version for own in run]
        phrases = dict.fromkeys(_phrase(each, env, len(run) > 1) for each in run[0])
        name = candidate.name
        subject = _subject(name, versions) if candidate.release else f"That {name}"
        yield f"{subject} {'; another build of it '.join(phrases)}."
    if rest := [own[0].candidate for run in runs[_MOST_RUNS:] for own in run]:
        versions = [each.package.version for each in rest]
        yield f"{_subject(rest[0].name, versions)} fails too; -vv says why."


def _most_telling(refusals: list[Refusal]) -> list[Refusal]:
    """Of builds that fail alike, the one for the oldest CUDA came nearest."""
    least = min(says_little(each.problem) for each in refusals)
    kept = (each for each in refusals if says_little(each.problem) == least)
    by_cuda = sorted(kept, key=lambda each: _cuda(each.partner or each.candidate), reverse=True)
    return list({_kind(each): each for each in by_cuda}.values())


def _cuda(candidate: Candidate) -> Version:
    return (candidate.release and candidate.release.cuda) or Version("0")


def _kind(refusal: Refusal) -> tuple[object, ...]:
    problem = refusal.problem
    cuda = series(problem.cuda) if isinstance(problem, DriverTooOldForCuda) else None
    is_own = problem.subject == refusal.candidate.package.name
    partner = refusal.partner and refusal.partner.name
    return type(problem), problem.code, problem.about, cuda, is_own, partner


def _phrase(refusal: Refusal, env: Environment, of_several: bool) -> str:
    problem, partner = refusal.problem, refusal.partner
    if partner:
        version = public(partner.package.version)
        needed = f"a {partner.name} that" if of_several else f"{partner.name} {version}, which"
        return f"requires {needed} {problem.reason(env)}"
    is_own = problem.subject == refusal.candidate.package.name
    if isinstance(problem, RequirementsConflict) and not is_own:
        own, package = problem.theirs, refusal.candidate.package
        return RequirementsConflict(package, problem.package, own, problem.own).reason(env)
    other = getattr(problem, "framework" if isinstance(problem, AbiProblem) else "other", None)
    if not is_own:
        why = "" if of_several else f", which {problem.reason(env)}"
        return f"conflicts with {problem.subject}{why}"
    if of_several and other:
        name = other if isinstance(other, Requirement) else other.name
        return f"conflicts with {name} (the newest {problem.reason(env)})"
    return problem.reason(env)


def _subject(name: str, versions: Collection[str]) -> str:
    span = _span(name, versions)
    return span if len({*map(public, versions)}) == 1 else f"Every {span}"


def _span(name: str, versions: Collection[str]) -> str:
    oldest, *later = sorted({*map(public, versions)}, key=version_key)
    return f"{name} from {oldest} to {later[-1]}" if later else f"{name} {oldest}"
