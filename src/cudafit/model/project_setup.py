"""What `setup` will do in a project, and how that ended."""

import datetime
from typing import Literal, NamedTuple

from cudafit.model.plan import Plan
from cudafit.model.project_result import Edit, ProjectResult
from cudafit.model.report import Finding
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version

HOME = ".cudafit"
"""The folder, inside the project's, that holds the environment, the logs and what is saved."""
StepName = Literal["choose", "submodules", "tools", "packages", "port", "build", "proof"]


class Toolkit(NamedTuple):
    version: Version
    folder: str | None = None
    """Given for the machine's own; conda-forge brings any other."""


class Stack(NamedTuple):
    """The Python, the GPU packages and the compilers."""

    plan: Plan | None = None
    """None for a project without Python."""
    toolkit: Toolkit | None = None
    gcc: int | None = None
    """The major version to bring; None where the machine's compiler is used, or none is needed."""
    released: datetime.date | None = None
    """When the newest of its GPU packages came out."""
    has_moved: bool = False
    """The framework is not the release that the project names, or that was current at its date."""
    reasons: tuple[str, ...] = ()

    @property
    def python(self) -> Version | None:
        return self.plan.setup.python if self.plan and self.plan.setup else None


class Wanted(NamedTuple):
    """The Python packages to install."""

    fixed: tuple[Requirement, ...] = ()
    """The plan's GPU packages, and its limits on others."""
    listed: tuple[Requirement, ...] = ()
    """The project's other requirements. Their ranges hold as far as the rest allows."""
    limits: tuple[Requirement, ...] = ()
    """The ranges that the code needs, which also hold only as far as the rest allows."""
    left_out: tuple[str, ...] = ()

    def shown(self) -> tuple[str, ...]:
        fixed = {each.name for each in self.fixed}
        own = (each for each in self.listed if each.specifier or each.name not in fixed)
        return tuple(map(str, (*self.fixed, *own)))


class Porting(NamedTuple):
    edits: tuple[Edit, ...] = ()
    reasons: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """What is rewritten, each with its files."""
    left: tuple[str, ...] = ()
    """A sentence for each place that has to be ported by hand."""


class BuildCommand(NamedTuple):
    words: tuple[str, ...]
    folder: str = ""
    """Where it runs, relative to the project."""
    variables: tuple[tuple[str, str], ...] = ()
    makes_gpu_code: bool = False
    """If it then leaves no binary with GPU code, it has failed."""
    is_optional: bool = False
    """Its failure does not end the setup: it is not the README's, builds no kernels where another
    command does, or installs a package from an address."""


class Offer(NamedTuple):
    """All that is shown before the user is asked."""

    folder: str
    date: datetime.date
    stack: Stack
    conda: tuple[str, ...]
    conda_bytes: int
    wanted: Wanted
    porting: Porting
    stale: tuple[str, ...]
    submodules: tuple[str, ...]
    builds: tuple[BuildCommand, ...]
    is_saved: bool
    """The exact versions are those that an earlier setup saved."""


class ToolkitOffer(NamedTuple):
    """Of a toolkit that is brought by itself."""

    folder: str
    conda: tuple[str, ...]
    conda_bytes: int


class StepResult(NamedTuple):
    name: StepName
    outcome: Literal["done", "unchanged", "failed", "not-run"]
    log: str | None = None
    notes: tuple[str, ...] = ()
    """What it did or showed; for one that failed, the cause."""


class SetupResult(NamedTuple):
    outcome: Literal["ready", "failed", "declined", "shown"]
    project: ProjectResult
    """Of the folder as it is afterwards."""
    offer: Offer | None = None
    steps: tuple[StepResult, ...] = ()
    python: str | None = None
    activate: str | None = None
    cause: Finding | None = None
    """What `explain` makes of the log of the step that failed."""
