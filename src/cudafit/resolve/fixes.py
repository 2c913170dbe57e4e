"""Gives each finding the fixes that the rules, asked again, agree to."""

from collections.abc import Iterable
from functools import partial, reduce
from itertools import islice

from msgspec.structs import replace

from cudafit.evaluate import Fault, evaluate, fault_of
from cudafit.model.action import Action, EditFile, Fix, Install, Rebuild, UseCompat, UseDriver
from cudafit.model.environment import Environment
from cudafit.model.problem import SEVERITIES
from cudafit.model.report import Finding, Report
from cudafit.resolve.alternatives import forks
from cudafit.resolve.installs import is_in_place, joined, with_own_installers
from cudafit.resolve.libraries_above import with_libraries_kept
from cudafit.resolve.predict import after_action
from cudafit.resolve.repair import other_releases, within_all_limits

_MOST_FIXES = 3


def with_fixes(report: Report) -> Report:
    """A message in a log stays whatever is changed, so only what the rules find can be proven."""
    base, env = report, report.environment
    if env.log_matches or env.is_from_text:
        packages = (replace(p, basis="stated") if p.basis == "guessed" else p for p in env.packages)
        base = evaluate(replace(env, log_matches=(), packages=tuple(packages)))
    known = _faults(base, *SEVERITIES)
    findings = (_with_proven_fixes(base, f) if fault_of(f) in known else f for f in report.findings)
    return replace(report, findings=tuple(findings))


def _cost(fix: Fix) -> int:
    """Rising: a variable or call, packages, NVIDIA's installers, a rebuild, Python, the driver."""

    def cost(action: Action) -> int:
        if isinstance(action, Install):
            return 4 if action.setup.python else 2 if action.setup.system else 1
        return {UseCompat: 2, Rebuild: 3, UseDriver: 5}.get(type(action), 0)

    return max(map(cost, fix.actions))


def _is_provable(fix: Fix) -> bool:
    return bool(fix.actions) and not any(isinstance(action, EditFile) for action in fix.actions)


def _with_proven_fixes(report: Report, finding: Finding) -> Finding:
    env = report.environment

    def proven(fixes: Iterable[Fix]) -> list[Fix]:
        whole = (with_libraries_kept(env, fix) for fix in fixes)
        after = ((fix, after_fix(report, fix)) for fix in whole)
        return [replace(f, predicted=True) for f, new in after if is_fixed(report, finding, new)]

    typed = filter(_is_provable, finding.fixes)
    limited = partial(within_all_limits, env)
    fixes = proven(replace(fix, actions=tuple(map(limited, fix.actions))) for fix in typed)
    # Another release is no smaller a step than a variable or one package's version.
    if finding.severity != "note" and all(_cost(fix) > 1 for fix in fixes):
        fixes += proven(other_releases(env, finding))
    fixes = sorted((_for_whole_finding(report, finding, fix) for fix in fixes), key=_cost)
    # Where no change of packages is proven, the rule's own advice is the best there is.
    if all(isinstance(action, UseDriver | UseCompat) for fix in fixes for action in fix.actions):
        fixes += [fix for fix in finding.fixes if not _is_provable(fix)]
    has_compat = any(isinstance(action, UseCompat) for fix in fixes for action in fix.actions)
    fixes = fixes[: _MOST_FIXES + has_compat] or list(finding.fixes)
    fixes = [_by_own_installers(env, fix) for fix in fixes]
    package = env.package(finding.subject or "")
    if finding.code == "gpu-too-new" and package and package.version:
        fixes += map(Fix, forks(package.name, f"=={package.version}", env.machine))
    return replace(finding, fixes=tuple(fixes))


def after_fix(report: Report, fix: Fix) -> Report:
    return evaluate(reduce(after_action, fix.actions, report.environment))


def _for_whole_finding(report: Report, finding: Finding, fix: Fix) -> Fix:
    """One cause may hit several frameworks, and each then needs another build."""
    same = {fault_of(each) for each in finding.consequences if each.code == finding.code}
    for _ in same if is_in_place(fix) else ():
        after = after_fix(report, fix)
        left = (f for f in after.findings if fault_of(f) in same and f.severity == "error")
        if (other := next(left, None)) is None:
            break
        further = filter(is_in_place, other_releases(after.environment, other))
        if (
            step := next((f for f in further if is_fixed(after, other, after_fix(after, f))), None)
        ) is None:
            return replace(fix, summary=f"{fix.summary}; {other.subject} then still fails")
        fix = joined(fix, replace(step, predicted=True))
    return fix


def _by_own_installers(env: Environment, fix: Fix) -> Fix:
    def changed(action: Action) -> Action:
        if isinstance(action, Install):
            return replace(action, setup=with_own_installers(env, action.setup))
        return action

    return replace(fix, actions=tuple(map(changed, fix.actions)))


def _faults(report: Report, *severities: str) -> set[Fault]:
    return {fault_of(each) for each in report.every_finding() if each.severity in severities}


def is_fixed(before: Report, finding: Finding, after: Report) -> bool:
    """The finding is gone, and nothing else has broken."""
    # A message may have raised the finding to an error.
    own = (f.severity for f in before.findings if fault_of(f) == fault_of(finding))
    remaining = _faults(after, "error", finding.severity, *islice(own, 1))
    return fault_of(finding) not in remaining and not new_errors(before, after)


def new_errors(before: Report, after: Report) -> set[Fault]:
    return _faults(after, "error") - _faults(before, "error")
