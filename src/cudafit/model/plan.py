"""The answer to "what exactly should I install?"."""

from __future__ import annotations

import datetime
from typing import Literal

from msgspec import Struct

from cudafit.model.action import Setup
from cudafit.model.environment import Environment
from cudafit.model.problem import Problem

Via = Literal["pip", "uv", "conda", "docker"]
Shell = Literal["posix", "powershell", "cmd"]
BuildSteps = tuple[dict[str, str], tuple[tuple[str, ...], ...]]
"""The variables to set, and the words of each command."""


class Alternative(Struct, frozen=True):
    """A request that can be met, with one thing changed."""

    changes: Literal["release", "python", "driver", "system", "installer", "build", "code", "gpu"]
    summary: str
    command: tuple[str, ...] = ()
    """The words of the cudafit command that plans it."""
    release: tuple[str, str] | None = None
    """The name and version of the package, where its release is what changes."""


class PlanFile(Struct, frozen=True):
    name: str
    text: str


class Plan(Struct, frozen=True, kw_only=True):
    possible: bool | None
    """None where the rules cannot judge the request. There may still be a `setup` to try."""
    environment: Environment
    """The machine, and the packages as the catalog predicts them."""
    via: Via = "pip"
    setup: Setup | None = None
    components: tuple[tuple[str, str], ...] = ()
    problems: tuple[Problem, ...] = ()
    """What the rules found against the request, if it is not possible."""
    reasons: tuple[str, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    warnings: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    era: datetime.date | None = None
    """For an old framework: the date up to which other packages are of its time."""
    source_build: SourceBuild | None = None
    resolved: bool = False
    commands: tuple[str, ...] = ()
    file: PlanFile | None = None


class SourceBuild(Struct, frozen=True, kw_only=True):
    """How to compile a framework for particular GPUs."""

    project: str
    repository: str
    tag: str
    tools: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    steps: tuple[tuple[str, ...], ...]
