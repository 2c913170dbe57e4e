"""The public results of snapshot, diff and fleet. Add to their fields, and never change one."""

from dataclasses import dataclass
from typing import Literal

from cudafit.schema.results import Plan, Report, Result


@dataclass(frozen=True, kw_only=True)
class ExplainedFinding:
    side: Literal["a", "b"]
    code: str
    summary: str
    predicted: bool


@dataclass(frozen=True, kw_only=True)
class Difference:
    kind: Literal["gpu", "driver", "variable", "system", "python", "package", "library", "toolkit"]
    name: str
    a: str
    b: str
    explains: tuple[ExplainedFinding, ...]
    minor: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class Side(Report):
    source: str
    kind: Literal["snapshot", "log", "interpreter"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Result):
    """What differs between two set-ups, and which difference explains a failure."""

    differences: tuple[Difference, ...]
    uncompared: tuple[str, ...]
    a: Side
    b: Side

    def __repr__(self) -> str:
        return f"<cudafit.Comparison: a {self.a.verdict}, b {self.b.verdict}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class NodeGroup(Report):
    nodes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class UnansweredNode:
    node: str
    reason: str


@dataclass(frozen=True, kw_only=True, repr=False)
class GroupPlan(Plan):
    groups: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class ArchitectureList:
    groups: tuple[int, ...]
    compute_capabilities: tuple[str, ...]
    toolkits: tuple[str, ...]
    torch: str
    cmake: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Fleet(Result):
    """Which of many machines fit, and what would serve them all."""

    verdict: Literal["fits", "broken", "unknown"]
    groups: tuple[NodeGroup, ...]
    unanswered: tuple[UnansweredNode, ...]
    not_asked: tuple[str, ...]
    requirements: tuple[str, ...]
    plans: tuple[GroupPlan, ...]
    architectures: tuple[ArchitectureList, ...]

    def __repr__(self) -> str:
        count = sum(len(group.nodes) for group in self.groups)
        return f"<cudafit.Fleet: {self.verdict}, {count} {'node' if count == 1 else 'nodes'}>"


@dataclass(frozen=True, kw_only=True, repr=False)
class Snapshot(Result):
    """A machine and one of its environments, in a form that can be judged anywhere."""

    text: str
    """What `cudafit snapshot -o` writes."""

    def __repr__(self) -> str:
        return f"<cudafit.Snapshot: {len(self.text):,} bytes>"
