"""Does this Python environment really compute the right numbers?"""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from cudafit.api.fixes import add_fixes
from cudafit.api.verify.probe_runs import frameworks_to_try, run_probes
from cudafit.catalog.frameworks import PROBES
from cudafit.host.host import Host
from cudafit.model.environment import Environment
from cudafit.model.errors import InputError
from cudafit.model.evidence import Gap
from cudafit.model.machine import Driver
from cudafit.model.probe_run import TIMEOUT, Device, ProbeRun
from cudafit.model.progress import Progress
from cudafit.model.report import Finding, Report
from cudafit.model.verification import Verification
from cudafit.rules.judge import judge
from cudafit.rules.probe_runs import OUTCOMES, own_failures
from cudafit.rules.readings import NO_FAULT
from cudafit.sources.live import read_environment

_LONGEST_TIMEOUT = 86_400


def verify(
    python: str | None = None,
    *,
    device: Device = "gpu",
    timeout: float = TIMEOUT,
    host: Host | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Runs the environment's own code. `timeout` is in seconds, for each probe."""
    if device not in ("gpu", "cpu"):
        raise InputError(f"the device is gpu or cpu, not {device!r}")
    if not 0 < timeout <= _LONGEST_TIMEOUT:
        raise InputError(f"--timeout takes seconds, more than 0 and at most {_LONGEST_TIMEOUT}")
    host = host or Host.here()

    def reading(what: str, done: int, total: int) -> None:
        if progress:
            progress(f"Reading {what}", done, total)

    env = read_environment(host, python, reading)
    if device == "cpu":
        env = replace(env, machine=replace(env.machine, gpus=None, driver=Driver()))
    env = replace(env, probe_runs=run_probes(host, env, device, timeout, progress))
    report = _explained(env, _on_cpu if device == "cpu" else _on_gpu)
    return Verification(
        add_fixes(replace(report, gaps=(*report.gaps, *_untried(env, device)))), device
    )


def _explained(env: Environment, judged: Callable[[Environment], Report]) -> Report:
    """The rules' report, given what the failed probes printed."""
    plain, told = judged(env), env
    known = {finding.summary for finding in plain.findings}
    causes: dict[str | None, str] = {}
    for probe_run in own_failures(env):
        told = _with_output(told, probe_run)
        # Each is read alone as well, to learn which new finding is the cause of which failure.
        for finding in judged(_with_output(env, probe_run)).findings:
            if finding.severity == "error" and finding.summary not in known:
                causes.setdefault(probe_run.package, finding.summary)
    report = judged(told) if told.log_matches else plain
    # The user has not seen the harmless messages, and the program is ours.
    roots = {f.summary: f for f in report.findings if f.code not in NO_FAULT}
    for outcome in [finding for finding in roots.values() if finding.code in OUTCOMES]:
        if cause := roots.get(causes.get(outcome.subject, "")):
            del roots[outcome.summary]
            roots[cause.summary] = replace(cause, consequences=(*cause.consequences, outcome))
    return replace(report, findings=tuple(roots.values()))


def _with_output(env: Environment, probe_run: ProbeRun) -> Environment:
    from cudafit.sources.log import with_output

    first = probe_run.failures[0]
    return with_output(env, first.output, probe_run.status if first.result == "crashed" else None)


def _on_gpu(env: Environment) -> Report:
    """What was seen to work need no longer be known from the catalog."""
    report = judge(env)
    if not Verification(report, "gpu").passed:
        # Without the probes there is no answer to the question that was asked.
        return replace(report, verdict="unknown") if report.verdict == "fits" else report
    tried = {probe_run.package for probe_run in env.probe_runs}
    gaps = tuple(
        gap
        for gap in report.gaps
        if not (gap.subject in tried if gap.subject else gap.layer in ("gpu", "driver"))
    )
    settled = report.verdict == "unknown" and not any(gap.decisive for gap in gaps)
    return replace(report, gaps=gaps, verdict="fits" if settled else report.verdict)


def _on_cpu(env: Environment) -> Report:
    """A package's faults, such as a missing CUDA library, matter here only if they stop it."""
    failed = {
        probe_run.package: probe_run.failures[0]
        for probe_run in env.probe_runs
        if probe_run.failures
    }

    def bearing(finding: Finding) -> list[Finding]:
        stopped_import = any(
            finding.subject in (None, package) and (probe.name, probe.result) == ("import", "error")
            for package, probe in failed.items()
        )
        own = finding.code in OUTCOMES or finding.subject is None
        foretold = finding.code == "cpu-unsupported" and finding.subject in failed
        if finding.code != "cpu-only-build" and (own or stopped_import or foretold):
            return [finding]
        return [each for other in finding.consequences for each in bearing(other)]

    found = judge(env).findings if failed else ()
    findings = tuple(each for finding in found for each in bearing(finding))
    return Report("broken" if failed else "unknown", env, findings, env.gaps)


def _untried(env: Environment, device: Device) -> list[Gap]:
    tried = {build.framework for _, build in frameworks_to_try(env, device)}
    unable = "has no CPU mode" if device == "cpu" else "is built for the CPU only"
    why = dict.fromkeys(PROBES, unable)
    return [
        Gap(
            f"{package} {why.get(build.framework, 'has no probes')}, so it was not tried.",
            "package",
            package.name,
            decisive=False,
        )
        for package, build in env.builds()
        if build.framework and build.framework not in tried
    ]
