"""What follows from probes that failed, stalled or could not be run."""

from collections.abc import Iterator

from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Layer
from cudafit.model.outcome import Outcomes, Unknown, failed_or_passed
from cudafit.model.probe_run import PREPARATIONS, TITLES, Probe, ProbeRun
from cudafit.model.problem import Description, Problem, Severity
from cudafit.rules.phrases import listed

OUTCOME_CODES = ("wrong-result", "run-failed")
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


class ProbeFailed(Problem, frozen=True):
    run: ProbeRun
    subject = property(lambda self: self.run.package)
    about = property(lambda self: self.run.gpu)
    confidence = property(lambda self: "likely" if self.probe.result == "hung" else "certain")

    @property
    def probe(self) -> Probe:
        return self.run.failures[0]

    @property
    def code(self) -> str:
        return "wrong-result" if self.probe.result in ("wrong", "nan") else "run-failed"

    @property
    def layer(self) -> Layer:
        first = self.run.probes[0]
        if first.name == "python" or self.run.package:
            return "python" if first.name == "python" else "package"
        return "gpu" if "NO_DEVICE" in first.detail else "driver"

    def describe(self, env: Environment) -> Description:
        run, fixes = self.run, [*self._fixes()]
        wrong = "So a program would run without an error, and its results would be wrong."
        effects = {
            "wrong": wrong,
            "nan": wrong,
            "fell-back": "So programs run without an error, but not on the GPU.",
            "hung": "So it is stuck, or so slow that programs will seem to be.",
        }
        effect = effects.get(self.probe.result, "So a program that does the same will fail too.")
        if sound := [r.place for r in env.probe_runs if r.package == run.package and r.passed]:
            fixes.insert(0, Fix(f"use only {listed(sound, 'or')}, through CUDA_VISIBLE_DEVICES"))
        return Description(_summary(run), [*self._facts(env)], effect, fixes)

    def _facts(self, env: Environment) -> Iterator[Evidence]:
        first, *later = self.run.failures
        wrong = "Against the CPU's result, "
        leads = {"wrong": wrong, "nan": wrong, "fell-back": "The sign: ", "error": "The error: "}
        detail = leads.get(first.result, "") + first.detail.rstrip(".")
        yield Evidence(f"{detail[:1].upper()}{detail[1:]}.")
        if later:
            yield Evidence(f"It also failed in {listed(TITLES[probe.name] for probe in later)}.")
        for each in (library for library in self.run.libraries if library.agrees is False):
            text = f"It loaded {each.loaded}, where {each.predicted or 'none'} was expected."
            yield Evidence(text, each.loaded)
        for other in env.probe_runs if self.run.package is None else ():
            if other.gpu == self.run.gpu and _failed_on_device(other):
                yield Evidence(f"Then {_summary(other)}.")

    def _fixes(self) -> Iterator[Fix]:
        run, first = self.run, self.probe
        if first.result == "hung":
            slow = "compiling, or reading a slow disk" if run.package else "waiting for a busy GPU"
            yield Fix(f"it may only be {slow}; allow longer with --timeout 1800")
        elif first.output:
            yield Fix("read what it printed, with -v")
        if first.name == "python":
            yield Fix("repair this Python, or name another with --python")
        elif run.package is None:
            yield Fix("restart the machine; if that does not help, reinstall the driver")
            yield Fix("look in the system's log for the GPU's own errors, which are marked Xid")
        elif first.name == "import":
            yield Fix(f"reinstall {run.who}, preferably in a new environment")
        else:
            if first.name.startswith("half"):
                yield Fix("compute in float32, which passed")
            yield Fix(f"try another release of {run.who} in a new environment")


class DriverRefusesKernel(ProbeFailed, frozen=True):
    """Our kernel is PTX. It is a warning if a framework with code for this GPU ran anyway."""

    severity: Severity

    @property
    def code(self) -> str:
        return self._refusal()[0]

    def _refusal(self) -> tuple[str, Fix | None]:
        known = (row for words, row in _REFUSALS.items() if words in self.probe.detail)
        return next(known, ("driver-unavailable", None))

    def describe(self, env: Environment) -> Description:
        words, fix = super().describe(env), self._refusal()[1]
        effect = "So nothing will compute on this GPU, whatever is installed."
        if self.severity != "error":
            effect = "So code that the driver has to compile may fail."
        summary = f"the driver cannot run a kernel on {self.run.place}"
        return Description(summary, words.evidence, effect, [fix] if fix else words.fixes)


class ProbeStalled(Problem, frozen=True):
    run: ProbeRun
    probe: Probe
    code, severity, confidence = "gpu-too-new", "warning", "possible"
    subject = property(lambda self: self.run.package)

    def describe(self, env: Environment) -> Description:
        return Description(
            f"{self.run.who} stalls for {self.probe.seconds:.0f} s on {self.run.place}",
            [Evidence(f"The processor was busy that long in {TITLES[self.probe.name]}.")],
            "So the driver seems to be compiling PTX, since there is no code for this GPU.",
            [
                Fix(f"install a release of {self.run.who} that was built for this GPU"),
                Fix("set CUDA_CACHE_MAXSIZE=4294967296, so that it is compiled only once"),
            ],
        )


def probes_pass(env: Environment) -> Outcomes:
    problems: list[Problem] = []
    for run in own_failures(env):
        first = run.failures[0]
        if run.package is None and (first.name, first.result) == ("kernel", "error"):
            spared = any(r.package and r.gpu == run.gpu and r.passed for r in env.probe_runs)
            problems.append(DriverRefusesKernel(run, "warning" if spared else "error"))
        else:
            problems.append(ProbeFailed(run))
    for run in env.probe_runs:
        computing = (probe for probe in run.probes if probe.name not in PREPARATIONS)
        slow = [probe for probe in computing if min(probe.seconds, probe.busy) >= _STALL_SECONDS]
        if slow and run.device == "gpu" and run.package:
            problems.append(ProbeStalled(run, slow[0]))
        for probe in (probe for probe in run.probes if probe.result == "skipped"):
            text = f"{run.who} was not tried with {TITLES[probe.name]}: {probe.detail}."
            yield Unknown("run", text, decisive=False)
    yield from failed_or_passed(problems)


def own_failures(env: Environment) -> list[ProbeRun]:
    """Where the driver alone runs no kernel, a framework's failure to do so says nothing new."""
    failed = [run for run in env.probe_runs if run.failures]
    dead = {run.gpu for run in failed if run.package is None}
    return [run for run in failed if not (run.gpu in dead and _failed_on_device(run))]


def _failed_on_device(run: ProbeRun) -> bool:
    return bool(run.package and run.failures and run.failures[0].name not in PREPARATIONS)


def _summary(run: ProbeRun) -> str:
    probe = run.failures[0]
    if probe.name == "python":
        return "this Python cannot run the probes"
    if probe.result == "fell-back":
        return f"{run.who} falls back to the CPU"
    verbs = {
        "wrong": "gets wrong numbers from",
        "nan": "gets NaN from",
        "crashed": "crashes in",
        "hung": "hangs in",
    }
    place = "" if probe.name in PREPARATIONS else f" on {run.place}"
    return f"{run.who} {verbs.get(probe.result, 'fails in')} {TITLES[probe.name]}{place}"
