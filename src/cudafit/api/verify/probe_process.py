"""Runs one probe script in the target interpreter, and reads what it reports."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from cudafit.api.verify.reference_ops import reference_ops
from cudafit.catalog.lookup import folder_of
from cudafit.host import child, probes
from cudafit.model.probe_run import Device, Probe, Result

_SCRIPT = os.path.join(os.path.dirname(probes.__file__), "probe_main.py")
_MARK = "--- next probe ---"
_MOST_OUTPUT, _LONGEST_DETAIL = 20_000, 300
# If one of these fails, the rest would fail in the same way.
_VITAL = ("start", "import", "device", "first-operation")


class SeenGpu(msgspec.Struct, frozen=True):
    name: str
    capability: tuple[int, int]


class Job(NamedTuple):
    engine: str
    """The name of a framework's folder in the catalog, or "driver"."""
    device: Device
    probes: Sequence[str]
    """The first loads the engine."""
    deadline: float
    """For each probe."""
    first: str | None = None
    """A module to import before the engine."""


class Run(NamedTuple):
    probes: tuple[Probe, ...]
    files: frozenset[str]
    """The shared libraries that were loaded at the end of any probe."""
    gpus: tuple[SeenGpu, ...]
    status: int | None


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    began: str | None = None
    ended: str | None = None
    result: Literal["skipped", "fell-back", "error"] | None = None
    detail: str = ""
    seconds: float = 0.0
    busy: float = 0.0
    values: tuple[float, ...] = ()
    files: tuple[str, ...] = ()
    gpus: tuple[SeenGpu, ...] = ()


def run_job(
    python: str, variables: Mapping[str, str], job: Job, tell: Callable[[str, float], None]
) -> Run:
    """`tell` hears which probe is running, and for how many seconds it has been."""
    began: list[str] = []
    ended: list[_Line] = []
    elapsed = 0.0

    def heard(text: str) -> bool:
        try:
            # Unlike msgspec's, this parser takes NaN.
            line = msgspec.convert(json.loads(text), _Line)
        except (ValueError, msgspec.ValidationError):
            return False  # A start-up hook of the environment may print too.
        if line.began in job.probes:
            began.append(str(line.began))
        elif line.ended in job.probes:
            ended.append(line)
        return line.began in job.probes

    def waited(seconds: float) -> None:
        nonlocal elapsed
        elapsed = seconds
        tell(began[-1] if began else job.probes[0], seconds)

    # This variable would stop the script from importing the modules beside it.
    variables = {name: value for name, value in variables.items() if name != "PYTHONSAFEPATH"}
    command = [python, "-B", "-u", _SCRIPT]
    outcome = child.follow(command, variables, job.deadline, _encoded(job), heard, waited)
    # Count from the end, since the start of very long output is dropped.
    printed = ([""] * len(began) + outcome.errors.split(_MARK))[-len(began) or -1 :]
    found = [_probe(line, text) for line, text in zip(ended, printed, strict=False)]
    if len(ended) < len(began) or not began:
        found.append(_cut_short(began[-1] if began else "python", outcome, elapsed, printed[-1]))
    elif len(found) < len(job.probes) and not (ended[-1].result and ended[-1].ended in _VITAL):
        found.append(_cut_short(job.probes[len(found)], outcome, 0.0, printed[-1]))
    files = frozenset(path for line in ended for path in line.files)
    return Run(tuple(found), files, ended[0].gpus if ended else (), outcome.status)


def _encoded(job: Job) -> bytes:
    steps: list[dict[str, object]] = []
    for name in job.probes:
        steps.append({"name": name, "vital": name in _VITAL})
        if operation := reference_ops().get(name):
            keys = ("operation", "inputs", "dtype", "rounds")
            steps[-1] |= {key: getattr(operation, key) for key in keys}
    script = folder_of(job.engine) / "probe.py"
    if job.engine == "driver":
        script = Path(_SCRIPT).with_name("probe_driver.py")
    settings = {"script": str(script), "device": job.device, "deadline": job.deadline}
    return json.dumps(settings | {"first": job.first, "steps": steps, "mark": _MARK}).encode()


def _probe(line: _Line, printed: str) -> Probe:
    name = str(line.ended)
    result: Result = line.result or "passed"
    deviation, detail = None, _one_line(line.detail)
    if line.result is None and (operation := reference_ops().get(name)):
        result, deviation, detail = operation.mark(line.values)
    output = "" if result in ("passed", "skipped") else _end_of(printed)
    return Probe(name, result, line.seconds, line.busy, deviation, detail, output)


def _cut_short(name: str, outcome: child.Outcome, seconds: float, printed: str) -> Probe:
    result: Result = "error"
    if outcome.failure and outcome.status is not None:
        result = "crashed"
    elif outcome.status is None and seconds:
        result = "hung"
    detail = f"the process {outcome._replace(errors=printed).complaint}"
    return Probe(name, result, seconds, detail=detail, output=_end_of(printed))


def _one_line(text: str) -> str:
    """The first paragraph; what follows is advice on debugging, or a stack."""
    line = " ".join(re.split(r"\n\s*\n|\n\s+\[\[", text.strip())[0].split())
    return line if len(line) <= _LONGEST_DETAIL else f"{line[:_LONGEST_DETAIL]}..."


def _end_of(printed: str) -> str:
    # ONNX Runtime colours its log, and on Windows writes it in UTF-16.
    text = re.sub(r"\x1b\[[\d;]*m|\r(?=\n)", "", printed.replace("\0", "")).strip()[-_MOST_OUTPUT:]
    return text.encode("utf-8", "replace").decode()
