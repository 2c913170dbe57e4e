"""Changes to a machine or an environment, as values. Only `export` turns them into commands."""

from msgspec import Struct

from cudafit.model.package import Package
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version


class SetVariable(Struct, frozen=True):
    """With nothing to put first or to remove, the variable is unset."""

    name: str
    first: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    inside: bool = False
    """The entries of `first` are relative to the environment's folder."""
    option: str | None = None
    """The variable is not a list; it is set to this text followed by the one entry of `first`."""


class CallFirst(Struct, frozen=True):
    """A line for the user's program, after which a package finds NVIDIA's wheels."""

    package: str
    call: str


class Download(Struct, frozen=True):
    """What goes beside the environment: a toolkit, or a cuDNN for that toolkit."""

    cuda: Version
    cudnn: Version | None = None
    conda: tuple[str, ...] = ()
    """conda-forge's packages with the libraries of both, which then get a folder of their own."""

    @property
    def folder(self) -> str:
        """Where the installer for Linux puts the toolkit."""
        return f"/usr/local/cuda-{self.cuda}"

    def __str__(self) -> str:
        if self.conda:
            return f"conda-forge's {' and '.join(self.conda)} into a folder of their own"
        toolkit = f"CUDA Toolkit {self.cuda}"
        return f"cuDNN {self.cudnn} for CUDA {self.cuda}" if self.cudnn else toolkit


class Compile(Struct, frozen=True):
    """A package to build from source, once the others are installed."""

    requirement: Requirement
    variables: tuple[tuple[str, str], ...] = ()
    needs_framework: bool = False
    """Its build imports the framework, so it cannot be isolated."""


class Setup(Struct, frozen=True, kw_only=True):
    """What to install, in the order of these fields."""

    python: Version | None = None
    """For a new environment."""
    name: str = "gpu"
    system: tuple[Download, ...] = ()
    remove: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    pins: tuple[Requirement, ...] = ()
    compiled: tuple[Compile, ...] = ()
    restore: tuple[str, ...] = ()
    """Requirements to install again, since another package has overwritten their files."""
    variables: tuple[SetVariable, ...] = ()
    calls: tuple[str, ...] = ()
    """What the user's program must call first."""


class Install(Struct, frozen=True):
    setup: Setup
    packages: tuple[Package, ...] = ()
    """As the catalog predicts them afterwards."""


class Rebuild(Struct, frozen=True):
    package: str
    capabilities: tuple[Version, ...]
    cuda: Version | None = None
    """Another toolkit to compile with."""
    source: str | None = None
    """What to give pip, where the installer recorded it."""
    editable: bool = False


class UseDriver(Struct, frozen=True):
    version: Version


class UseCompat(Struct, frozen=True):
    """Install one of NVIDIA's forward-compatibility packages, and load its libcuda."""

    package: str
    cuda: Version


class EditFile(Struct, frozen=True):
    """A line of a project's file has to change, in the way that the fix's summary says."""

    path: str
    line: int | None


Action = SetVariable | CallFirst | Install | Rebuild | UseDriver | UseCompat | EditFile


class Fix(Struct, frozen=True):
    """A fix without actions is a step for the user to take by hand."""

    summary: str
    commands: tuple[str, ...] = ()
    """`export` adds the commands of the actions."""
    actions: tuple[Action, ...] = ()
    predicted: bool = False
    """On the changed environment the rules no longer find the problem, and find no new one."""
