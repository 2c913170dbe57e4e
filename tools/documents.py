"""The type of each document that --json prints. tools/schemas.py publishes them.

The types that the Python API returns are in cudafit.schema.results. No other is needed at run time.
A field whose default is UNSET is absent where it does not apply.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from msgspec import UNSET, UnsetType

from cudafit.schema import results
from cudafit.schema.results import Binary, Finding, Plan, Report, Stack, Wheel

Verdict = Literal["fits", "broken", "unknown"]
record = dataclass(frozen=True, kw_only=True)


@record
class EnvironmentFix:
    outcome: Literal["not-needed", "by-hand", "declined", "applied", "rolled-back", "half-done"]
    summary: str | None
    commands: tuple[str, ...]
    reason: str | None


@record
class FixedReport(Report):
    fix: EnvironmentFix


@record
class Inspection:
    binaries: tuple[Binary, ...]
    wheels: tuple[Wheel, ...]
    gaps: tuple[str, ...]
    verdict: Verdict | UnsetType = UNSET
    stack: Stack | UnsetType = UNSET
    findings: tuple[Finding, ...] | UnsetType = UNSET
    assumed: tuple[str, ...] | UnsetType = UNSET


@record
class FailedRun(results.Explanation):
    status: int


@record
class ProjectFix:
    outcome: Literal["shown", "declined", "applied", "not-needed", "by-hand"]
    diff: str
    edited: tuple[str, ...]
    moved: tuple[str, ...]
    left: tuple[str, ...]


@record
class ProjectReport(results.ProjectReport):
    fix: ProjectFix | None


@record
class SetupStep:
    name: Literal["choose", "submodules", "tools", "packages", "port", "build", "proof"]
    outcome: Literal["done", "unchanged", "failed", "not-run"]
    log: str | None
    notes: tuple[str, ...]


@record
class SetupCommand:
    folder: str
    command: str


@record
class SetupOffer:
    date: str
    toolkit: str | None
    conda: tuple[str, ...]
    packages: tuple[str, ...]
    diff: str
    commands: tuple[SetupCommand, ...]
    left: tuple[str, ...]


@record
class ProjectSetup:
    outcome: Literal["ready", "failed", "declined", "shown"]
    python: str | None
    activate: str | None
    steps: tuple[SetupStep, ...]
    offer: SetupOffer | None


@record
class SetupReport(ProjectReport):
    setup: ProjectSetup


@record
class BroughtToolkit:
    outcome: Literal["ready", "declined", "shown"]
    folder: str
    conda: tuple[str, ...]


@record
class VisibleGpu:
    index: int
    name: str | None


@record
class Probe:
    name: str
    result: Literal["passed", "wrong", "nan", "fell-back", "error", "crashed", "hung", "skipped"]
    seconds: float
    deviation: float | None
    detail: str | None
    output: str | None


@record
class LoadedLibrary:
    name: str
    loaded: str | None
    predicted: str | None
    agrees: bool | None


@record
class ProbeRun:
    framework: str | None
    package: str | None
    gpu: VisibleGpu | None
    probes: tuple[Probe, ...]
    libraries: tuple[LoadedLibrary, ...]


@record
class Verification(Report):
    verified: bool
    passed: bool
    device: Literal["gpu", "cpu"]
    trials: tuple[ProbeRun, ...]


@record
class CreatedEnvironment:
    folder: str
    activate: tuple[str, ...]
    check: Report
    verify: Verification | None


@record
class CreatedPlan(Plan):
    # Where no plan is possible, nothing is created.
    created: CreatedEnvironment | UnsetType = UNSET


@record
class Undo:
    outcome: Literal["undone", "forgotten", "declined"]
    target: str
    summary: str
    restored: tuple[str, ...]
    lost: tuple[str, ...]


@record
class ExplainedFinding:
    side: Literal["a", "b"]
    code: str
    summary: str
    predicted: bool


@record
class Difference:
    kind: Literal["gpu", "driver", "variable", "system", "python", "package", "library", "toolkit"]
    name: str
    a: str
    b: str
    explains: tuple[ExplainedFinding, ...]
    minor: bool


@record
class Side(Report):
    source: str
    kind: Literal["snapshot", "log", "interpreter"]


@record
class Comparison:
    differences: tuple[Difference, ...]
    uncompared: tuple[str, ...]
    a: Side
    b: Side


@record
class NodeGroup(Report):
    nodes: tuple[str, ...]


@record
class UnansweredNode:
    node: str
    reason: str


@record
class GroupPlan(Plan):
    groups: tuple[int, ...]


@record
class ArchitectureList:
    groups: tuple[int, ...]
    compute_capabilities: tuple[str, ...]
    toolkits: tuple[str, ...]
    torch: str
    cmake: str


@record
class Fleet:
    verdict: Verdict
    groups: tuple[NodeGroup, ...]
    unanswered: tuple[UnansweredNode, ...]
    not_asked: tuple[str, ...]
    requirements: tuple[str, ...]
    plans: tuple[GroupPlan, ...]
    architectures: tuple[ArchitectureList, ...]


@record
class Pages:
    pages: Mapping[str, str]


DOCUMENTS = {
    "check": Report,
    "check-fix": FixedReport,
    "diff": Comparison,
    "explain": results.Explanation,
    "fleet": Fleet,
    "inspect": Inspection,
    "plan": Plan,
    "plan-create": CreatedPlan,
    "project": ProjectReport,
    "run": FailedRun,
    "setup": SetupReport,
    "setup-toolkit": BroughtToolkit,
    "undo": Undo,
    "verify": Verification,
    "why": Pages,
}
"""By the command's name, followed by the option that changes its document."""
