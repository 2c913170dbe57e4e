"""What came of changing an environment."""

from typing import Literal

from msgspec import Struct

from cudafit.model.action import Fix, SetVariable
from cudafit.model.plan import Plan
from cudafit.model.report import Finding, Report
from cudafit.model.verification import Verification

Ending = Literal["not-needed", "by-hand", "declined", "applied", "rolled-back", "half-done"]


class Offer(Struct, frozen=True, kw_only=True):
    """A fix that cudafit can carry out, before it does."""

    finding: Finding
    fix: Fix
    commands: tuple[tuple[str, ...], ...]
    variables: tuple[SetVariable, ...] = ()
    scripts: tuple[str, ...] = ()
    """The activation scripts that will set them."""
    copied: tuple[str, ...] = ()
    copied_bytes: int = 0
    unsafe: tuple[str, ...] = ()
    """The packages that `undo` could not bring back."""
    diff: tuple[str, ...] = ()
    """Of the manifest, where a project's tool keeps the environment."""
    others: tuple[tuple[int, Fix], ...] = ()
    """The finding's other such fixes, each with its number for --pick."""


class Fixed(Struct, frozen=True, kw_only=True):
    ending: Ending
    report: Report
    """Of the environment as it is now."""
    offer: Offer | None = None
    reason: str | None = None
    """Why the fix was not made, or not kept."""
    interrupted: bool = False


class Created(Struct, frozen=True, kw_only=True):
    plan: Plan
    folder: str
    python: str
    activate: tuple[str, ...]
    """The commands with which the user starts to use it."""
    report: Report
    verification: Verification | None = None

    @property
    def last_report(self) -> Report:
        return self.verification.report if self.verification else self.report


class Step(Struct, frozen=True):
    """One thing that `undo` takes back."""

    name: str
    now: str
    then: str


class Undoing(Struct, frozen=True, kw_only=True):
    target: str
    summary: str
    time: str
    finished: bool
    steps: tuple[Step, ...]
    lost: tuple[Step, ...] = ()
    """What cannot be brought back: a package with the version that it had, or a file."""
    aside: str | None = None
    """Where the files go that an interrupted installer left."""
    kept: str | None = None
    """Where the files go that appeared during a build, and are not plainly its output."""
    earlier: int = 0
    """How many more records the target has."""
