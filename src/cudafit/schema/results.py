"""The public results. Their fields are those of the JSON: add to them, never change one."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal


class Result:
    """What every public result can do: be printed, be shown in a notebook, and be JSON."""

    _forms: Any
    """Set by whoever makes the result. Its `json`, `text` and `html` are strings."""

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        document: dict[str, Any] = json.loads(self._forms.json)
        return document

    def __str__(self) -> str:
        return str(self._forms.text)

    def _repr_html_(self) -> str:
        return str(self._forms.html)


@dataclass(frozen=True, kw_only=True)
class Gpu:
    name: str
    compute_capability: str | None


@dataclass(frozen=True, kw_only=True)
class Image:
    name: str
    arch: str | None
    python: str | None
    """The path of the Python that was judged, inside the image."""
    other_pythons: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Stack:
    """The set-up that was judged. What is not known is None."""

    gpus: tuple[Gpu, ...]
    driver: str | None
    os: str | None
    arch: str | None
    python: str | None
    cuda: str | None
    """The toolkit's version, not the driver's CUDA version."""
    cudnn: str | None
    packages: Mapping[str, str | None]
    image: Image | None
    """The container image, if one was judged."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    text: str
    path: str | None
    line: int | None
    basis: Literal["measured", "declared", "inferred"]


@dataclass(frozen=True, kw_only=True)
class Action:
    """One step of a fix. In the JSON, a field is present only where it applies to the `type`."""

    type: Literal[
        "install",
        "remove",
        "set-variable",
        "edit-file",
        "rebuild",
        "use-driver",
        "use-python",
        "manual",
    ]
    installer: Literal["pip", "conda"] | None = None
    packages: tuple[str, ...] = ()
    """Requirements to install, or the names of what to remove or rebuild."""
    indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    reinstall: bool = False
    name: str | None = None
    """The variable, which is set to `value`, or gains `prepend` and loses `remove` as entries."""
    value: str | None = None
    prepend: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    path: str | None = None
    line: int | None = None
    compute_capabilities: tuple[str, ...] = ()
    cuda: str | None = None
    version: str | None = None
    """Of the driver or of Python."""
    text: str | None = None
    """A step that a person must take."""


@dataclass(frozen=True, kw_only=True)
class Fix:
    summary: str
    commands: tuple[str, ...]
    predicted: bool
    """The rules pass the changed set-up."""
    actions: tuple[Action, ...]


@dataclass(frozen=True, kw_only=True)
class OtherCause:
    code: str
    summary: str
    fixes: tuple[Fix, ...]


@dataclass(frozen=True, kw_only=True)
class Step:
    summary: str
    commands: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Finding:
    code: str
    severity: Literal["error", "warning", "note"]
    confidence: Literal["certain", "likely", "possible"]
    summary: str
    package: str | None
    evidence: tuple[Evidence, ...]
    effect: str
    fixes: tuple[Fix, ...]
    consequences: tuple[Finding, ...]
    other_causes: tuple[OtherCause, ...]
    """Those that a text does not rule out, the likeliest first."""
    question: Step | None
    """What would decide among them."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Result):
    """A verdict and its grounds. Print it, or leave it as the last value of a notebook cell."""

    verdict: Literal["fits", "broken", "unknown"]
    stack: Stack
    findings: tuple[Finding, ...]
    """The likeliest root cause first."""
    gaps: tuple[str, ...]
    assumed: tuple[str, ...]

    def raise_if_broken(self) -> None:
        """Raise BrokenError, with the whole report as its message. `unknown` passes."""
        if self.verdict == "broken":
            raise BrokenError(self)

    def __repr__(self) -> str:
        words = [self.verdict, *(f.code for f in self.findings if f.severity != "note")]
        return f"<cudafit.{type(self).__name__}: {', '.join(words)}>"


@dataclass(frozen=True, kw_only=True)
class LogLine:
    text: str
    line: int | None


@dataclass(frozen=True, kw_only=True)
class OtherSetup:
    """A further machine in a thread, or a further run, from its first `line` on."""

    line: int
    verdict: Literal["fits", "broken", "unknown"]
    stack: Stack
    findings: tuple[Finding, ...]
    gaps: tuple[str, ...]
    assumed: tuple[str, ...]
    path: str | None = None
    """Given if several files were read."""


@dataclass(frozen=True, kw_only=True)
class RunLines:
    """The lines that show the GPU in use, the last work, and the failure that ended the run."""

    gpu: str | None = None
    work: str | None = None
    failure: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Explanation(Report):
    """The report on a text."""

    unrecognised: tuple[LogLine, ...]
    """Lines that look like the error, where no known message accounts for it."""
    other_setups: tuple[OtherSetup, ...]
    run: RunLines = RunLines()
    path: str | None = None
    """Of several files, the one that the report is about."""


class BrokenError(RuntimeError):
    """The software will not run on the machine."""

    # A traceback then names it as an `except` clause must.
    __module__ = "cudafit"

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        causes = (f.summary for f in self.report.findings if f.severity == "error")
        return f"{next(causes, self.report.verdict)}\n\n{self.report}"


@dataclass(frozen=True, kw_only=True)
class Binary:
    input: str
    path: str
    """Inside a wheel, the member's name."""
    format: str
    arch: str | None
    sass: tuple[str, ...]
    ptx: tuple[str, ...]
    ptx_isa: str | None
    fatbins: int
    needed: tuple[str, ...]
    glibc: str | None
    file_version: str | None
    support: Mapping[str, Literal["native", "jit", "partial", "none"]]
    """By compute capability, such as "8.6"."""


@dataclass(frozen=True, kw_only=True)
class Wheel:
    name: str
    version: str
    tags: tuple[str, ...]
    cuda: str | None
    cudnn: str | None
    libraries: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Inspection(Result):
    """What some wheels, libraries or folders hold."""

    binaries: tuple[Binary, ...]
    wheels: tuple[Wheel, ...]
    gaps: tuple[str, ...]
    report: Report | None
    """Only if a machine was given."""

    def __repr__(self) -> str:
        verdict = f", {self.report.verdict}" if self.report else ""
        count = len(self.binaries)
        return f"<cudafit.Inspection: {count} {'binary' if count == 1 else 'binaries'}{verdict}>"


@dataclass(frozen=True, kw_only=True)
class PlanFile:
    """The installer's own file, such as environment.yml."""

    name: str
    text: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Result):
    """What to install."""

    possible: bool | None
    """None if the request is newer than the catalog."""
    components: Mapping[str, str]
    commands: tuple[str, ...]
    reasons: tuple[str, ...]
    alternatives: tuple[Step, ...]
    warnings: tuple[str, ...]
    gaps: tuple[str, ...]
    resolved: bool
    file: PlanFile | None

    def __repr__(self) -> str:
        parts = ", ".join(f"{name} {version}" for name, version in self.components.items())
        outcome = {True: parts, False: "nothing fits", None: "unknown"}[self.possible]
        return f"<cudafit.Plan: {outcome}>"


@dataclass(frozen=True, kw_only=True)
class Flags:
    """One place in a project that says which GPUs to compile for."""

    path: str
    line: int
    lines: tuple[int, ...]
    sass: tuple[str, ...]
    ptx: tuple[str, ...]
    computed: bool


@dataclass(frozen=True, kw_only=True)
class Installation:
    """The project's own way of installing, and the options that choose one of its extras."""

    installer: Literal["pip", "uv", "poetry", "pdm", "pipenv", "pixi", "conda", "docker"]
    path: str
    options: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class ProjectReport(Report):
    """The report on a repository."""

    flags: tuple[Flags, ...]
    stale: tuple[str, ...]
    code_needs: Mapping[str, str]
    plan: Plan | None
    installation: Installation | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Pages(Result):
    """What findings mean."""

    pages: Mapping[str, str]
    """By the finding's code."""

    def __repr__(self) -> str:
        return f"<cudafit.Pages: {', '.join(self.pages)}>"
