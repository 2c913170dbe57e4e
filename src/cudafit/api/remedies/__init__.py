"""Finishes the fixes that the rules could not prove, with what a text tells and stated assumptions.

docs/development/messages.md says what each remedy does.
"""

from collections.abc import Callable

from msgspec.structs import replace

from cudafit.api.remedies import (
    applications,
    builds,
    dependants,
    extensions,
    forks,
    libraries,
    missing,
    pins,
    pythons,
    releases,
    stated,
    toolkit,
    tools,
)
from cudafit.api.remedies.case import Case, case_of
from cudafit.catalog.messages import Cause, Remedy
from cudafit.diagnosis.conditions import fill_in
from cudafit.diagnosis.hypotheses import causes_that_hold
from cudafit.export.advice import cause_commands
from cudafit.export.shell import remark
from cudafit.model.action import Fix, Install, UseDriver
from cudafit.model.environment import Environment
from cudafit.model.report import Finding, Report

_REMEDIES: dict[Remedy, Callable[[Case], list[Fix]]] = {
    "another-build": builds.another_build,
    "match-framework": extensions.match_framework,
    "library": libraries.library,
    "rebuild": tools.rebuild,
    "driver": tools.driver,
    "toolkit": toolkit.toolkit,
    "compiler": tools.compiler,
    "other-release": releases.other_release,
    "earlier-python": pythons.earlier_python,
    "missing-package": missing.missing_package,
}
# For the findings of the rules, which have no row to say it.
_BY_CODE: dict[str, Remedy] = {
    **dict.fromkeys(("gpu-too-new", "gpu-too-old", "cpu-only-build"), "another-build"),
    **dict.fromkeys(("driver-too-old", "no-matching-wheel"), "another-build"),
    **dict.fromkeys(("cuda-library-missing", "cudnn-mismatch"), "library"),
    "abi-mismatch": "match-framework",
    "arch-flag-mismatch": "rebuild",
    "toolkit-mismatch": "toolkit",
    "host-compiler-unsupported": "compiler",
}
# By the row that shows how the program is run.
_LAST_STEPS = {
    "uv-project": "put the same pins in pyproject.toml, or `uv sync` will undo this",
    "installed-globally": "use the application's own Python for it, which is in its `venv` folder",
    "notebook": "then restart the notebook's kernel",
}
_BY_CHECK = Fix(
    "in the failing environment, let cudafit read what is installed and work the change out",
    ("cudafit check --fix",),
)
_FIXED_BY_CHECK = ("gpu-too-new", "gpu-too-old", "cpu-only-build", "driver-too-old", "abi-mismatch")
_WITHOUT_A_GPU = Fix(
    "set the program's device to `cpu` (on a Mac, `mps`), or run it on a machine with an NVIDIA GPU"
)


def with_remedies(report: Report) -> Report:
    env = report.environment
    finished = (_finished(env, each) for each in report.findings)
    return replace(report, findings=tuple(_with_way_to_be_sure(env, each) for each in finished))


def _with_way_to_be_sure(env: Environment, finding: Finding) -> Finding:
    """An installation that rests on assumptions gets an alternative that needs none."""
    unproven = (fix for fix in finding.fixes[:1] if not fix.predicted)
    is_planned = any(isinstance(action, Install) for fix in unproven for action in fix.actions)
    is_offered = any(fix.commands == _BY_CHECK.commands for fix in finding.fixes)
    is_in_python = any(build.framework for _, build in env.builds()) or env.has_match("in-python")
    is_of_use = is_planned and is_in_python and finding.code in _FIXED_BY_CHECK
    if env.is_from_text and is_of_use and not (is_offered or finding.question):
        return replace(finding, fixes=(*finding.fixes, _BY_CHECK))
    return finding


def _finished(env: Environment, finding: Finding) -> Finding:
    case, fixes = case_of(env, finding), finding.fixes
    if case.cause and fixes:
        fixes = _of_cause(case, case.cause)
    elif env.is_from_text and finding.severity != "note" and not _is_finished(finding):
        found = _for_a_rule(case)
        # The remedy for a toolkit is the rule's own fix, fitted to what the text tells.
        is_other = finding.code != "toolkit-mismatch"
        fixes = (*found, *(fix for fix in fixes if (fix.actions and is_other) or not found))
    if env.is_from_text and fixes and fixes[0].predicted:
        fixes = (builds.add_companions(case, fixes[0]), *fixes[1:])
    if env.is_from_text and finding.layer == "libraries" and finding.severity != "note":
        fixes = (*libraries.if_older_than_gpu(case),) or fixes
    if finding.severity != "note" and finding.code in ("abi-mismatch", "cuda-library-missing"):
        fixes = (*extensions.upstreams_other_build(case), *fixes)
    if finding.code == "package-mismatch" and fixes and not (fixes[0].commands or fixes[0].actions):
        fixes = (*releases.upgrade_of_caller(case), *fixes)
    fixes = applications.with_upgrade_first(case, fixes)
    # Where pip lists no release at all, another index will not serve this Python either.
    is_unserved = env.has_match("pip-lists-no-version") and case.value("variant")
    has_own_way = case.cause and (case.cause.commands or case.cause.remedy) and not is_unserved
    if env.is_from_text and finding.code == "no-matching-wheel" and not has_own_way:
        fixes = (*dict.fromkeys((*builds.other_python(case), *fixes)),)
    if env.is_from_text and finding.code in ("gpu-too-new", "cuda-library-missing"):
        fixes = forks.with_fork_first(case, fixes)
    if finding.severity != "note":
        proven = [fix for fix in fixes[:1] if fix.predicted]
        known = *stated.library_that_is_there(case), *proven, *stated.release_that_worked(case)
        fixes = (*known, *stated.successor_of_withdrawn(case), *fixes[len(proven) :])
    is_by_hand = case.cause and case.cause.by_hand
    if env.is_from_text and finding.layer == "libraries" and fixes and not is_by_hand:
        fixes = (_with_way_to_the_version(case, fixes[0]), *fixes[1:])
    fixes = tuple(applications.with_name_checked(case, each) for each in fixes)
    if env.is_from_text and finding.code == "package-mismatch":
        fixes = tuple(dependants.with_dependants(case, each) for each in fixes)
        fixes = tuple(dependants.without_leftovers(case, each) for each in fixes)
    others = tuple(_finished(env, each) for each in finding.other_causes)
    return replace(finding, fixes=tuple(_to_the_end(env, f) for f in fixes), other_causes=others)


def _with_way_to_the_version(case: Case, fix: Fix) -> Fix:
    """Which release of a library is needed may be written only in the binary that asks for it."""
    if _is_exact(fix) or fix.actions or case.finding.severity == "note":
        return fix
    why = remark("in the failing environment, this names the version and the commands:", case.shell)
    return replace(fix, commands=(why, "cudafit check"))


def _of_cause(case: Case, cause: Cause) -> tuple[Fix, ...]:
    found = _REMEDIES[cause.remedy](case._replace(cause=cause)) if cause.remedy else []
    own = _rows_own(case, cause)
    return (*found, *([own] if _is_exact(own) or not found else []))


def _for_a_rule(case: Case) -> list[Fix]:
    """A message's exact fix for particular circumstances goes before the usual one for the code."""
    code = case.finding.code
    causes = causes_that_hold(case.env, case.match) if case.match else []
    cause = next((each for each in causes if each.code == code), None)
    own = [*filter(_is_exact, [_rows_own(case, cause)] if cause else [])]
    own = own or _of_the_library(case)
    if cause and own and _is_particular(cause):
        return [*_of_cause(case, cause)]
    found = _REMEDIES[_BY_CODE[code]](case) if code in _BY_CODE else []
    return found or own or ([_WITHOUT_A_GPU] if code == "no-gpu" else [])


def _of_the_library(case: Case) -> list[Fix]:
    """A program's own words on a missing library have a fix, where the loader's have none."""
    if case.finding.code != "cuda-library-missing":
        return []
    matches = (each for each in case.env.log_matches if each.standing == "open")
    causes = ((match, cause) for match in matches for cause in causes_that_hold(case.env, match))
    own = ((match, cause) for match, cause in causes if cause.code == "jit-toolchain")
    return [_rows_own(case._replace(match=match), cause) for match, cause in own][:1]


def _is_particular(cause: Cause) -> bool:
    if cause.remedy:
        return bool(cause.when and cause.commands)
    return bool(cause.when or cause.commands)


def _is_finished(finding: Finding) -> bool:
    """The rules know nothing of how the user's own code is built, or chooses its device."""
    if finding.code == "no-gpu":
        return False
    is_own = finding.problem.is_in_own_code and finding.code == "arch-flag-mismatch"
    # The rules know only that a driver is needed, and not how this system installs one.
    changes = (action for fix in finding.fixes[:1] for action in fix.actions)
    if is_own or any(isinstance(action, UseDriver) for action in changes):
        return False
    return any(fix.predicted or fix.commands for fix in finding.fixes[:1])


def _rows_own(case: Case, cause: Cause) -> Fix:
    assert case.match
    summary = fill_in(cause.fix, case.env, case.match)
    return pins.suited_to_machine(case, Fix(summary, cause_commands(cause, case.env, case.match)))


def _is_exact(fix: Fix) -> bool:
    return bool(fix.commands or fix.actions) or "`" in fix.summary


def _to_the_end(env: Environment, fix: Fix) -> Fix:
    """With the step that makes an installation take effect, and last."""
    by_pip = any(" pip install " in command for command in fix.commands)
    installs = by_pip or any(isinstance(action, Install) for action in fix.actions)
    # No GPU is visible while an image is built, so a build for "this GPU" cannot go there.
    is_own_build = any(command.endswith(" --no-build-isolation .") for command in fix.commands)
    if is_own_build and env.is_from_text and env.machine.container:
        return replace(fix, summary=f"{fix.summary}; do it inside the running container")
    if not (env.is_from_text and installs):
        return fix
    steps = (step for row, step in _LAST_STEPS.items() if env.has_match(row))
    step = next(steps, "add this to the image's Dockerfile" if env.machine.container else None)
    return replace(fix, summary=f"{fix.summary}; {step}") if step else fix
