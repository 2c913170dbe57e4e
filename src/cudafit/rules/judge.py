"""Runs every rule, puts the root cause first, and gives the verdict."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.catalog.packages import project_of
from cudafit.model.environment import Environment
from cudafit.model.evidence import Gap
from cudafit.model.report import SEVERITIES, Finding, Report, Verdict
from cudafit.rules import (
    abi,
    driver_age,
    driver_state,
    field_reports,
    gpu_code,
    hardware,
    known_faults,
    library_code,
    local_build,
    missing_libraries,
    platform,
    project,
    requirements,
    right_package,
    toolchain,
    visibility,
    wrong_libraries,
)
from cudafit.rules import probe_runs as probe_runs
from cudafit.rules.base import listed

RULES = (
    hardware.RULE,
    driver_state.RULE,
    visibility.RULE,
    driver_age.RULE,
    platform.RULE,
    right_package.RULE,
    gpu_code.RULE,
    library_code.RULE,
    local_build.RULE,
    wrong_libraries.RULE,
    missing_libraries.RULE,
    abi.RULE,
    requirements.RULE,
    toolchain.RULE,
    known_faults.RULE,
    field_reports.RULE,
    project.RULE,
    probe_runs.RULE,
)

# These call for another build of the package, which will have needs of its own.
_OF_THIS_BUILD = (
    "driver-too-old",
    "cuda-library-missing",
    "cudnn-mismatch",
    "library-conflict",
    "jit-toolchain",
    "known-bug",
)

# Each code, in the order in which faults are best mended, with the codes that follow from it.
_CAUSES: dict[str, tuple[str, ...]] = {
    "no-gpu": (),
    "driver-library-mismatch": (),
    "driver-unavailable": (),
    "gpu-hidden": (),
    "wrong-environment": (),
    "no-matching-wheel": _OF_THIS_BUILD,
    "cpu-unsupported": (),
    "cpu-only-build": ("abi-mismatch", "cuda-library-missing"),
    "gpu-too-old": _OF_THIS_BUILD,
    "gpu-too-new": _OF_THIS_BUILD,
    "driver-too-old": (),
    "library-conflict": ("cudnn-mismatch", "abi-mismatch"),
    "abi-mismatch": ("package-mismatch", "cuda-library-missing", "cudnn-mismatch"),
    "system-library-missing": (),
    "package-mismatch": (),
    "cuda-library-missing": ("jit-toolchain",),
    "cudnn-mismatch": (),
    "stale-build": (),
    "arch-flag-mismatch": (),
    "toolkit-mismatch": (),
    "host-compiler-unsupported": (),
    "build-prerequisite-missing": (),
    "jit-toolchain": (),
    "known-bug": (),
    "out-of-memory": (),
    "hardware-fault": (),
    "wrong-result": (),
    "run-failed": (),
    "program-error": (),
    "harmless-message": (),
}


Fault = tuple[str, str | None]


def pages() -> dict[str, str]:
    """The `why` page of every code, in the order of `_CAUSES`."""
    from cudafit.rules.symptoms import PAGES

    found = PAGES | {code: page for rule in RULES for code, page in rule.pages.items()}
    return {code: found[code] for code in _CAUSES}


def judge(env: Environment) -> Report:
    results = [result for rule in RULES for result in rule.check(env)]
    findings = _folded(env, [result for result in results if isinstance(result, Finding)])
    if env.log_matches or env.told:
        from cudafit.rules.symptoms import weighed

        findings = weighed(env, findings, list(_CAUSES))
    errors = [finding for finding in findings if finding.severity == "error"]
    # What a rule would need to know is moot where an error already stands.
    settled = {finding.subject or finding.layer for finding in errors}
    wanted = (r for r in results if isinstance(r, Gap) and not settled & {r.subject, r.layer})
    gaps = tuple(dict.fromkeys([*env.gaps, *wanted]))
    undecided = any(gap.decisive for gap in gaps) or any(finding.rivals for finding in findings)
    verdict: Verdict = "fits"
    if errors:
        verdict = "broken"
    elif undecided or not env.machine.gpus or not any(env.gpu_builds()):
        verdict = "unknown"
    return Report(verdict, env, tuple(findings), gaps, (*env.assumed, *_assumed(env)))


def fault_of(finding: Finding) -> Fault:
    """What stays the same of a finding in another report, whichever build is installed there."""
    return finding.code, finding.subject and (project_of(finding.subject) or finding.subject)


def _assumed(env: Environment) -> Iterator[str]:
    for package, build in env.gpu_builds():
        if names := [link.name for link in build.links if link.state == "not-looked-for"]:
            yield f"{package.name} will find {listed(names)}."
        if env.to_install and build.extends and not env.framework(build.extends):
            yield f"{package.name} will have the {build.extends} that it was built against."


def _folded(env: Environment, findings: list[Finding]) -> list[Finding]:
    order = list(_CAUSES)
    findings.sort(
        key=lambda finding: (SEVERITIES.index(finding.severity), order.index(finding.code))
    )
    frameworks = {p.name: env.framework(build.extends) for p, build in env.builds()}

    def follows(finding: Finding, cause: Finding) -> bool:
        if finding.code in probe_runs.OUTCOMES and cause.code not in probe_runs.OUTCOMES:
            return cause.severity == "error" and cause.subject in (None, finding.subject)
        framework = frameworks.get(finding.subject or "")
        related = cause.subject in (finding.subject, framework and framework[0].name)
        if cause.subject is None or not related:
            return False
        # Two clashes of one package are two things to mend.
        clash = (finding.layer, cause.code) == ("package", "package-mismatch")
        same = finding.code == cause.code and not clash
        return same or (cause.severity == "error" and finding.code in _CAUSES[cause.code])

    roots: list[Finding] = []
    for finding in dict.fromkeys(findings):
        index = next((i for i, root in enumerate(roots) if follows(finding, root)), None)
        if index is None:
            roots.append(finding)
        elif finding.summary not in (f.summary for f in roots[index].family):
            roots[index] = replace(roots[index], consequences=(*roots[index].consequences, finding))
    return roots
