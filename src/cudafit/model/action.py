"""Changes to a machine or an environment, as values. Only `export` turns them into commands."""

from __future__ import annotations

from msgspec import Struct

from cudafit.model.package import Package
from cudafit.model.version import Version


class SetVariable(Struct, frozen=True, tag=True):
    """With nothing to put first or to remove, the variable is unset."""

    name: str
    first: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    inside: bool = False
    """The entries of `first` are relative to the environment's folder."""
    option: str | None = None
    """The variable is no list; it is set to this text and the one entry of `first`."""


class CallFirst(Struct, frozen=True, tag=True):
    """A line for the user's program, after which a package finds NVIDIA's wheels."""

    package: str
    call: str


class Pin(Struct, frozen=True):
    """A requirement in pip's syntax, and the maker's own site if the usual index lacks it."""

    requirement: str
    index_url: str | None = None
    find_links: str | None = None


class Setup(Struct, frozen=True, kw_only=True):
    """What to install, in the order of these fields."""

    python: Version | None = None
    """For a new environment."""
    name: str = "gpu"
    system: tuple[str, ...] = ()
    """What only NVIDIA's installers bring."""
    remove: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    pins: tuple[Pin, ...] = ()
    restore: tuple[str, ...] = ()
    """Requirements to install again, since another package has touched their files."""
    variables: tuple[SetVariable, ...] = ()
    calls: tuple[str, ...] = ()
    """What the user's program must call first."""


class Install(Struct, frozen=True, tag=True):
    setup: Setup
    packages: tuple[Package, ...]
    """As the catalog predicts them afterwards."""


class Rebuild(Struct, frozen=True, tag=True):
    package: str
    capabilities: tuple[Version, ...]
    cuda: Version | None = None
    """Another toolkit to compile with."""
    source: str | None = None
    """What to hand pip, where the installer recorded it."""
    editable: bool = False


class UseDriver(Struct, frozen=True, tag=True):
    version: Version


Action = SetVariable | CallFirst | Install | Rebuild | UseDriver
