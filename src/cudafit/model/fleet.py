"""Many machines, judged together."""

from msgspec import Struct

from cudafit.model.plan import Plan
from cudafit.model.report import Report, Verdict
from cudafit.model.version import Version


class Group(Struct, frozen=True):
    """Nodes that are alike. The report is that of the first."""

    nodes: tuple[str, ...]
    report: Report


class Unanswered(Struct, frozen=True):
    node: str
    reason: str


class GroupPlan(Struct, frozen=True):
    groups: tuple[int, ...]
    """Indexes into `Fleet.groups`."""
    plan: Plan


class ArchitectureList(Struct, frozen=True):
    groups: tuple[int, ...]
    capabilities: tuple[Version, ...]
    toolkits: tuple[Version, ...]
    """The toolkits that compile for all these GPUs, and that every driver supports."""


class Fleet(Struct, frozen=True, kw_only=True):
    groups: tuple[Group, ...]
    """The largest first."""
    unanswered: tuple[Unanswered, ...]
    not_asked: tuple[str, ...]
    """Nodes to which Slurm gives no GPU."""
    requirements: tuple[str, ...]
    plans: tuple[GroupPlan, ...]
    architectures: tuple[ArchitectureList, ...]

    @property
    def verdict(self) -> Verdict:
        verdicts = {group.report.verdict for group in self.groups}
        if "broken" in verdicts:
            return "broken"
        return "unknown" if self.unanswered or "unknown" in verdicts else "fits"

    def fails(self, strict: bool = False) -> bool:
        missed = strict and bool(self.unanswered)
        return missed or any(group.report.fails(strict) for group in self.groups)
