"""What the rules make of a Stack."""

from __future__ import annotations

from typing import Literal, get_args

from msgspec import Struct

from cudafit.model.action import Action
from cudafit.model.binary import Binary
from cudafit.model.code import Support
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap, Layer
from cudafit.model.version import Version

Severity = Literal["error", "warning", "note"]
Confidence = Literal["certain", "likely", "possible"]
Verdict = Literal["fits", "broken", "unknown"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The gravest first."""


class Fix(Struct, frozen=True):
    summary: str
    commands: tuple[str, ...] = ()
    """`export` makes these from the changes, where there are any."""
    changes: tuple[Action, ...] = ()
    predicted: bool = False
    """On the changed Stack the rules no longer find the fault, and find no new one."""


class Finding(Struct, frozen=True, kw_only=True):
    """Worded as facts, then what follows from them, then the steps, cheapest first."""

    code: str
    severity: Severity = "error"
    confidence: Confidence = "certain"
    summary: str
    evidence: tuple[Evidence, ...]
    effect: str
    fixes: tuple[Fix, ...]
    layer: Layer
    subject: str | None = None
    """The package concerned."""
    consequences: tuple[Finding, ...] = ()
    rivals: tuple[Finding, ...] = ()
    """Other causes that the text does not rule out, the likeliest first."""
    question: Fix | None = None
    """What would decide among them."""

    @property
    def family(self) -> tuple[Finding, ...]:
        """Itself, and what is folded under it."""
        return (self, *self.consequences)


class Report(Struct, frozen=True):
    verdict: Verdict
    environment: Environment
    findings: tuple[Finding, ...]
    gaps: tuple[Gap, ...]
    assumed: tuple[str, ...] = ()

    def every_finding(self) -> list[Finding]:
        """Also those that are folded under a cause."""
        return [each for root in self.findings for each in root.family]

    def fails(self, strict: bool = False) -> bool:
        warned = any(finding.severity == "warning" for finding in self.findings)
        return self.verdict == "broken" or (strict and (warned or self.verdict == "unknown"))


class Inspected(Struct, frozen=True):
    """One binary; inside a wheel, `path` is the member's."""

    input: str
    path: str
    binary: Binary
    support: tuple[tuple[Version, Support], ...] = ()


class Inspection(Struct, frozen=True):
    binaries: tuple[Inspected, ...]
    environment: Environment
    report: Report | None
    """Only if a machine was described."""


class Explanation(Struct, frozen=True):
    report: Report
    unrecognised: tuple[Evidence, ...] = ()
    """Lines that look like the error, where no known message accounts for it."""
    others: tuple[tuple[int, Report], ...] = ()
    """Further set-ups in a thread, each with its first line."""
