"""Two set-ups, side by side."""

from typing import Literal

from msgspec import Struct

from cudafit.model.report import Report

Kind = Literal["gpu", "driver", "variable", "system", "python", "package", "library", "toolkit"]


class Explained(Struct, frozen=True):
    """A finding that only one side has."""

    side: int
    finding: int
    """Its index in that side's findings."""
    predicted: bool
    """With the other side's value the rules no longer find it. If not, it is only related."""


class Difference(Struct, frozen=True):
    kind: Kind
    name: str
    values: tuple[str, str]
    explains: tuple[Explained, ...] = ()
    minor: bool = False
    """It has no bearing on GPU work, or follows from another difference."""


class Side(Struct, frozen=True):
    source: str
    kind: Literal["snapshot", "log", "interpreter"]
    report: Report


class Comparison(Struct, frozen=True):
    sides: tuple[Side, Side]
    differences: tuple[Difference, ...]
    """Those that explain a finding come first."""
    shared: tuple[int, ...]
    """The indexes of the first side's errors and warnings that the second has too."""
    uncompared: tuple[str, ...]
    """What is known of only one side."""

    def fails(self, strict: bool = False) -> bool:
        return any(side.report.fails(strict) for side in self.sides)
