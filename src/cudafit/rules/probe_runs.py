"""What follows from probes that failed, stalled or could not be run."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap, Layer
from cudafit.model.probe_run import PREPARATIONS, TITLES, Probe, ProbeRun
from cudafit.model.report import Finding, Fix
from cudafit.rules.base import Results, Rule, listed

OUTCOMES = ("wrong-result", "run-failed")

_STALL_SECONDS = 30
# By words in the name of the driver's error: the code, and the step.
_REFUSALS = {
    "OUT_OF_MEMORY": (
        "out-of-memory",
        Fix("find the process that holds the memory, and wait or end it", ("nvidia-smi",)),
    ),
    "ECC_UNCORRECTABLE": ("hardware-fault", Fix("power the machine off and on")),
    "UNAVAILABLE": (
        "driver-unavailable",
        Fix("wait for the process that has the GPU to itself", ("nvidia-smi",)),
    ),
    "JIT_COMPILER_NOT_FOUND": (
        "driver-unavailable",
        Fix("install the driver's libnvidia-ptxjitcompiler, or pass it to the container"),
    ),
}

_PAGES = {
    "wrong-result": """\
A small computation ran without an error and gave wrong numbers. `cudafit verify` compares each
result with the CPU's, and leaves room for TF32 and half precision, so this is no rounding error.

You may see: a loss that is NaN from the first step, a model that never learns, or black images.

The usual causes: a framework, CUDA or cuDNN that is older than the GPU; libraries of different
releases mixed in one process; a card that is overclocked, too hot or failing.

What to do: trust no result from this set-up. If only half precision is wrong, use float32. Try
another release in a new environment; if that is wrong too, or if the driver's own kernel is,
suspect the hardware.
""",
    "run-failed": """\
A probe of `cudafit verify` raised an error, crashed, hung or fell back to the CPU, and nothing that
cudafit knows explains why. Where something does, that finding is shown instead, with this below it.

A probe that seems to hang may only be slow. A build with no code for the GPU has the driver compile
its PTX, which can take half an hour; an import from a network disk can take minutes. --timeout
gives each probe longer.

What to do: read what the probe printed, with -v. `cudafit verify --device cpu` tells a broken
package from a fault on the way to the GPU.
""",
}


def check(env: Environment) -> Results:
    for probe_run in own_failures(env):
        others = [each for each in env.probe_runs if each.package and each.gpu == probe_run.gpu]
        finding = _failure(probe_run) if probe_run.package else _driver_failure(probe_run, others)
        if sound := [
            t.place for t in env.probe_runs if t.package == probe_run.package and t.passed
        ]:
            step = Fix(f"use only {listed(sound, 'or')}, through CUDA_VISIBLE_DEVICES")
            finding = replace(finding, fixes=(step, *finding.fixes))
        yield finding
    for probe_run in env.probe_runs:
        yield from _stall(probe_run)
        for probe in probe_run.probes:
            if probe.result == "skipped":
                text = f"{probe_run.who} was not tried with {TITLES[probe.name]}: {probe.detail}."
                yield Gap(text, _layer(probe_run), probe_run.package, decisive=False)


def own_failures(env: Environment) -> list[ProbeRun]:
    """Where the driver alone runs no kernel, a framework's failure to do so says nothing new."""
    failed = [probe_run for probe_run in env.probe_runs if probe_run.failures]
    dead = {probe_run.gpu for probe_run in failed if probe_run.package is None}
    return [
        probe_run
        for probe_run in failed
        if not (probe_run.gpu in dead and _failed_on_device(probe_run))
    ]


def _failed_on_device(probe_run: ProbeRun) -> bool:
    return bool(
        probe_run.package and probe_run.failures and probe_run.failures[0].name not in PREPARATIONS
    )


def _layer(probe_run: ProbeRun) -> Layer:
    first = probe_run.probes[0]
    if first.name == "python":
        return "python"
    if probe_run.package:
        return "package"
    return "gpu" if "NO_DEVICE" in first.detail else "driver"


def _summary(probe_run: ProbeRun, probe: Probe) -> str:
    who, title = probe_run.who, TITLES[probe.name]
    if probe.name == "python":
        return "this Python cannot run the probes"
    if probe.result == "fell-back":
        return f"{who} falls back to the CPU"
    verb = {
        "wrong": "gets wrong numbers from",
        "nan": "gets NaN from",
        "crashed": "crashes in",
        "hung": "hangs in",
    }.get(probe.result, "fails in")
    return f"{who} {verb} {title}" + f" on {probe_run.place}" * (probe.name not in PREPARATIONS)


def _facts(probe_run: ProbeRun) -> Iterator[Evidence]:
    first, *later = probe_run.failures
    lead = {
        "wrong": "Against the CPU's result, ",
        "nan": "Against the CPU's result, ",
        "fell-back": "The sign: ",
        "error": "The error: ",
    }.get(first.result)
    detail = lead + first.detail if lead else first.detail[:1].upper() + first.detail[1:]
    yield Evidence(f"{detail.rstrip('.')}.")
    if later:
        yield Evidence(f"It also failed in {listed(TITLES[probe.name] for probe in later)}.")
    for library in probe_run.libraries:
        if library.agrees is False:
            text = f"It loaded {library.loaded}, where {library.predicted or 'none'} was expected."
            yield Evidence(text, library.loaded)


def _failure(probe_run: ProbeRun) -> Finding:
    first = probe_run.failures[0]
    wrong = first.result in ("wrong", "nan")
    effect = "So a program that does the same will fail too."
    if wrong:
        effect = "So a program would run without an error, and its results would be wrong."
    elif first.result == "fell-back":
        effect = "So programs run without an error, but not on the GPU."
    elif first.result == "hung":
        effect = "So it is stuck, or so slow that programs will seem to be."
    return Finding(
        code="wrong-result" if wrong else "run-failed",
        confidence="likely" if first.result == "hung" else "certain",
        summary=_summary(probe_run, first),
        evidence=tuple(_facts(probe_run)),
        effect=effect,
        fixes=tuple(_steps(probe_run, first)),
        layer=_layer(probe_run),
        subject=probe_run.package,
    )


def _steps(probe_run: ProbeRun, first: Probe) -> Iterator[Fix]:
    if first.result == "hung":
        slow = (
            "compiling, or reading a slow disk" if probe_run.package else "waiting for a busy GPU"
        )
        yield Fix(f"it may only be {slow}; allow longer with --timeout 1800")
    elif first.output:
        yield Fix("read what it printed, with -v")
    if first.name == "python":
        yield Fix("repair this Python, or name another with --python")
    elif probe_run.package is None:
        yield Fix("restart the machine; if that does not help, reinstall the driver")
        yield Fix("look in the system's log for the GPU's own errors, which are marked Xid")
    elif first.name == "import":
        yield Fix(f"reinstall {probe_run.who}, best in a new environment")
    else:
        if first.name.startswith("half"):
            yield Fix("compute in float32, which passed")
        yield Fix(f"try another release of {probe_run.who} in a new environment")


def _driver_failure(probe_run: ProbeRun, frameworks: list[ProbeRun]) -> Finding:
    first, finding = probe_run.failures[0], _failure(probe_run)
    facts = [
        Evidence(f"Then {_summary(t, t.failures[0])}.")
        for t in filter(_failed_on_device, frameworks)
    ]
    finding = replace(finding, evidence=(*finding.evidence, *facts))
    if (first.name, first.result) != ("kernel", "error"):
        return finding
    known = (row for words, row in _REFUSALS.items() if words in first.detail)
    code, step = next(known, ("driver-unavailable", None))
    # Our kernel is PTX, and a framework with code for this GPU can do without the compiler.
    spared = any(t.passed for t in frameworks)
    return replace(
        finding,
        code=code,
        severity="warning" if spared else "error",
        summary=f"the driver cannot run a kernel on {probe_run.place}",
        effect="So code that the driver has to compile may fail."
        if spared
        else "So nothing will compute on this GPU, whatever is installed.",
        fixes=(step,) if step else finding.fixes,
    )


def _stall(probe_run: ProbeRun) -> Results:
    if probe_run.device != "gpu" or probe_run.package is None:
        return
    for probe in probe_run.probes:
        if probe.name not in PREPARATIONS and min(probe.seconds, probe.busy) >= _STALL_SECONDS:
            yield Finding(
                code="gpu-too-new",
                severity="warning",
                confidence="possible",
                summary=f"{probe_run.who} stalls for {probe.seconds:.0f} s on {probe_run.place}",
                evidence=(Evidence(f"The processor was busy that long in {TITLES[probe.name]}."),),
                effect="So the driver seems to compile PTX, for want of code made for this GPU.",
                fixes=(
                    Fix(f"install a release of {probe_run.who} that was built for this GPU"),
                    Fix("set CUDA_CACHE_MAXSIZE=4294967296, so that it is compiled only once"),
                ),
                layer="package",
                subject=probe_run.package,
            )
            return


RULE = Rule(check, _PAGES)
