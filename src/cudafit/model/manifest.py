"""What a repository says that it needs, and how it is installed."""

from typing import Literal

from msgspec import Struct

from cudafit.model.evidence import Location
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version

Installer = Literal["pip", "uv", "poetry", "pdm", "pipenv", "pixi", "conda", "docker"]
MACHINE = ("python", "cuda", "cudnn")
"""The names of requirements that are not for pip."""


class Dependency(Struct, frozen=True):
    """A requirement, and where its installer looks for it. The name is the one that pip uses."""

    requirement: Requirement
    sites: tuple[str, ...] = ()
    """Indexes and pages of wheels, other than the user's usual index."""
    only_there: bool = False
    """The usual index is not asked."""
    channels: tuple[str, ...] = ()
    """Given for a conda package, in order."""
    build: str = ""
    """conda's build string, or a pattern for it."""
    origin: Literal["listed", "locked", "described", "in-image", "vendor"] = "listed"
    """A `described` one is named in prose, which leaves its build open. A `vendor` one is the
    image maker's own build, of which no wheel exists."""
    is_built_apart: bool = False
    """A command names it without --no-build-isolation."""
    is_only_tested: bool = False
    """Prose says that the authors used this release, and not that no other will do."""

    @property
    def name(self) -> str:
        return self.requirement.name


class Choice(Struct, frozen=True):
    """All that is installed with one of a project's extras, groups or environments."""

    dependencies: tuple[Dependency, ...]
    options: tuple[str, ...] = ()
    """The words that choose it, as in --extra cu128."""


class Manifest(Struct, frozen=True):
    """What one file says that the project needs."""

    path: str
    kind: Literal["requirements", "metadata", "environment", "image", "lock", "readme"]
    choices: tuple[Choice, ...]
    """The first is what is installed with no option."""
    installer: Installer = "pip"
    name: str | None = None
    """Of the package that it describes."""
    indexes: tuple[Location, ...] = ()
    """Each text is one of pip's options with its value."""
    unlisted: tuple[Location, ...] = ()
    """Folders and addresses to install from. Each text is as pip takes it."""
    left_out: tuple[str, ...] = ()
    is_whole: bool = True
    """False if some of its requirements are computed, or could not be read."""
    locked_names: frozenset[str] = frozenset()
    dropped: tuple[Requirement, ...] = ()
    """Those that its installer passes over in silence."""
    aside: bool = False
    invalid: tuple[Location, ...] = ()
    """The lines of a requirements file that are not in pip's syntax."""

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return tuple(each.requirement for each in self.choices[0].dependencies)


class Stage(Struct, frozen=True, kw_only=True):
    """One FROM of a Dockerfile; the location's text is the image."""

    location: Location
    cuda: Version | None = None
    cudnn: Version | None = None
    flavour: Literal["base", "runtime", "devel", "cpu"] | None = None
    least_capability: Version | None = None
    checks_driver: bool = False
    """Its NVIDIA_REQUIRE_CUDA stops it from starting on a driver for an older CUDA."""
    is_known: bool = True
    """False for a base image of which the catalog knows nothing."""
    compiles: Location | None = None
    dependencies: tuple[Dependency, ...] = ()
    brings_cuda: bool = False
    """It installs CUDA's packages itself."""
    has_old_key: bool = False
    """Its apt lists NVIDIA's repository, and has only the key that NVIDIA withdrew in 2022."""
    refused_update: Location | None = None
    """The first `apt update` that this makes fail."""

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return tuple(each.requirement for each in self.dependencies)


class Installation(Struct, frozen=True, kw_only=True):
    """The project's own way of installing."""

    installer: Installer
    path: str
    """The file that decides what is installed."""
    choices: tuple[Choice, ...]
    manifest: str | None = None
    """The file in which a change belongs."""
    lock: str | None = None
    stage: Stage | None = None
    further: tuple[Dependency, ...] = ()
    """What the project needs and this way does not name: other files list it, or it is imported."""
    unnamed_imports: tuple[Location, ...] = ()
    """Each text is a module that no file lists, and that this way is not seen to bring."""
    is_closed: bool = False
    """All that it installs is known, so a module that it is not seen to bring is absent."""
    folders: tuple[str, ...] = ()
    """Packages that the repository itself holds."""
    addresses: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    dropped: tuple[Requirement, ...] = ()
    dead_addresses: tuple[Location, ...] = ()
    """Those in a protocol that their host no longer serves. `addresses` has them mended."""
    setup_script_line: Location | None = None
    """Where the README installs it by running setup.py, and in no other way."""
    invalid_lines: tuple[Location, ...] = ()
    doubts: tuple[str, ...] = ()
    """What was not understood."""

    @property
    def is_managed(self) -> bool:
        """Its installer makes an environment of its own, and undoes what pip changes there."""
        return self.installer not in ("pip", "conda")


class Change(Struct, frozen=True, kw_only=True):
    """What a project's own files must say instead."""

    choice: Choice
    pins: tuple[Requirement, ...] = ()
    conda: tuple[str, ...] = ()
    """Match specs for conda-forge."""
    cuda: Version | None = None
    python: Version | None = None
    image: str | None = None
