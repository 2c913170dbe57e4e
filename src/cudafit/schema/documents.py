"""The type of each document that --json prints. tools/schemas.py publishes them.

Those that the Python API returns are in the modules beside this one.
A field whose default is UNSET is absent where it does not apply.
"""

import json
from dataclasses import dataclass, make_dataclass
from typing import Any, Literal

import msgspec
from msgspec import UNSET, UnsetType

from cudafit.schema import results
from cudafit.schema.machines import Comparison, Fleet
from cudafit.schema.results import Binary, Finding, Pages, Plan, Report, Stack, Wheel
from cudafit.schema.verification import Verification

Verdict = Literal["fits", "broken", "unknown"]


@dataclass(frozen=True, kw_only=True)
class EnvironmentFix:
    outcome: Literal["not-needed", "by-hand", "declined", "applied", "rolled-back", "half-done"]
    summary: str | None
    commands: tuple[str, ...]
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class FixedReport(Report):
    fix: EnvironmentFix


@dataclass(frozen=True, kw_only=True)
class Inspection:
    binaries: tuple[Binary, ...]
    wheels: tuple[Wheel, ...]
    gaps: tuple[str, ...]
    verdict: Verdict | UnsetType = UNSET
    stack: Stack | UnsetType = UNSET
    findings: tuple[Finding, ...] | UnsetType = UNSET
    assumed: tuple[str, ...] | UnsetType = UNSET


@dataclass(frozen=True, kw_only=True)
class FailedRun(results.Explanation):
    status: int


@dataclass(frozen=True, kw_only=True)
class ProjectFix:
    outcome: Literal["shown", "declined", "applied", "not-needed", "by-hand"]
    diff: str
    edited: tuple[str, ...]
    moved: tuple[str, ...]
    left: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ProjectReport(results.ProjectReport):
    fix: ProjectFix | None


@dataclass(frozen=True, kw_only=True)
class SetupStep:
    name: Literal["choose", "submodules", "tools", "packages", "port", "build", "proof"]
    outcome: Literal["done", "unchanged", "failed", "not-run"]
    log: str | None
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class SetupCommand:
    folder: str
    command: str


@dataclass(frozen=True, kw_only=True)
class SetupOffer:
    date: str
    toolkit: str | None
    conda: tuple[str, ...]
    packages: tuple[str, ...]
    diff: str
    commands: tuple[SetupCommand, ...]
    left: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ProjectSetup:
    outcome: Literal["ready", "failed", "declined", "shown"]
    python: str | None
    activate: str | None
    steps: tuple[SetupStep, ...]
    offer: SetupOffer | None


@dataclass(frozen=True, kw_only=True)
class SetupReport(ProjectReport):
    setup: ProjectSetup


@dataclass(frozen=True, kw_only=True)
class BroughtToolkit:
    outcome: Literal["ready", "declined", "shown"]
    folder: str
    conda: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class CreatedEnvironment:
    folder: str
    activate: tuple[str, ...]
    check: Report
    verify: Verification | None


@dataclass(frozen=True, kw_only=True)
class CreatedPlan(Plan):
    # Where no plan is possible, nothing is created.
    created: CreatedEnvironment | UnsetType = UNSET


@dataclass(frozen=True, kw_only=True)
class Undo:
    outcome: Literal["undone", "forgotten", "declined"]
    target: str
    summary: str
    restored: tuple[str, ...]
    lost: tuple[str, ...]


DOCUMENTS: dict[str, type] = {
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


def document_schema(name: str) -> dict[str, Any]:
    """The JSON Schema of one of DOCUMENTS."""
    fields: list[tuple[str, Any]] = [("schema", Literal[1])]
    numbered = make_dataclass("Document", fields, bases=(DOCUMENTS[name],), frozen=True)
    numbered.__doc__ = f"What `cudafit {name.replace('-', ' --')} --json` prints."
    # The round trip turns a default that is a tuple into a list.
    schema: dict[str, Any] = json.loads(json.dumps(msgspec.json.schema(numbered)))
    return schema
