"""Gives each finding the fixes that the rules, asked again, agree to."""

from __future__ import annotations

from functools import reduce
from itertools import islice

from msgspec.structs import replace

from cudafit.model.action import Action, Install, Rebuild, UseDriver
from cudafit.model.environment import Environment
from cudafit.model.report import SEVERITIES, Finding, Fix, Report
from cudafit.resolve.changes import changed
from cudafit.resolve.repair import other_releases, within_all_limits
from cudafit.resolve.ways_out import NVIDIA_TENSORFLOW, nvidia_tensorflow_helps
from cudafit.rules.judge import Fault, fault_of, judge

_MOST_FIXES = 3


def with_fixes(report: Report) -> Report:
    """A message in a log stays whatever is changed, so only what the rules find can be proven."""
    base = report
    if report.environment.log_matches or report.environment.told:
        base = judge(replace(report.environment, log_matches=(), guessed=()))
    provable = _faults(base, *SEVERITIES)
    findings = (_mended(base, f) if fault_of(f) in provable else f for f in report.findings)
    return replace(report, findings=tuple(findings))


def cost(change: Action) -> int:
    """A variable or a call, packages, NVIDIA's installers, a rebuild, Python, the driver."""
    if isinstance(change, Install):
        return 4 if change.setup.python else 2 if change.setup.system else 1
    return 5 if isinstance(change, UseDriver) else 3 if isinstance(change, Rebuild) else 0


def _mended(report: Report, finding: Finding) -> Finding:
    env = report.environment

    def proven(fixes: list[Fix]) -> list[Fix]:
        return [replace(fix, predicted=True) for fix in fixes if _holds(report, finding, fix)]

    typed = (fix for fix in finding.fixes if fix.changes)
    fixes = proven(
        [
            replace(fix, changes=tuple(within_all_limits(env, c) for c in fix.changes))
            for fix in typed
        ]
    )
    # Another release is no smaller a step than a variable or one package's version.
    if finding.severity != "note" and all(max(map(cost, fix.changes)) > 1 for fix in fixes):
        fixes += proven(list(other_releases(env, finding)))
    fixes.sort(key=lambda fix: max(map(cost, fix.changes)))
    # Where no change of packages is proven, the rule's own words are the best there is.
    if all(isinstance(change, UseDriver) for fix in fixes for change in fix.changes):
        fixes += [fix for fix in finding.fixes if not fix.changes]
    fixes = fixes[:_MOST_FIXES] or list(finding.fixes)
    package = env.package(finding.subject or "")
    old_tensorflow = package and package.build and package.build.framework == "tensorflow"
    if package and old_tensorflow and finding.code == "gpu-too-new":
        fixes += [Fix(NVIDIA_TENSORFLOW)] * nvidia_tensorflow_helps(package.version, env.machine)
    return replace(finding, fixes=tuple(fixes))


def _faults(report: Report, *severities: str) -> set[Fault]:
    return {fault_of(each) for each in report.every_finding() if each.severity in severities}


def _holds(report: Report, finding: Finding, fix: Fix) -> bool:
    env: Environment = reduce(changed, fix.changes, report.environment)
    return is_mended(report, finding, judge(env))


def is_mended(before: Report, finding: Finding, after: Report) -> bool:
    """The finding is gone, and nothing else has broken."""
    # A message may have raised the finding to an error.
    own = (f.severity for f in before.findings if fault_of(f) == fault_of(finding))
    remaining = _faults(after, "error", finding.severity, *islice(own, 1))
    return fault_of(finding) not in remaining and not new_errors(before, after)


def new_errors(before: Report, after: Report) -> set[Fault]:
    return _faults(after, "error") - _faults(before, "error")
