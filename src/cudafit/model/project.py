"""A repository, as far as it bears on GPUs. Paths are relative to its folder, with slashes."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from cudafit.model.code import Code, Fatbins, in_order
from cudafit.model.evidence import Evidence
from cudafit.model.version import Version

ITSELF = "this project"
"""The name of the Package that stands for what the project compiles."""

BY_TORCH, FROM_SHELL = "CUDAExtension", "$TORCH_CUDA_ARCH_LIST"
"""The settings of a torch extension that states no targets, without and with that variable."""

Form = Literal["item", "arch", "value", "fixed"]
"""One of a list; a lone -arch, which -gencode may follow; room for one target; not editable."""


class Location(Struct, frozen=True):
    """Something that a file says."""

    path: str
    line: int | None
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path

    def fact(self, words: str) -> Evidence:
        return Evidence(f"{self} {words}.", self.path, self.line, "declared")


class Flag(Struct, frozen=True, kw_only=True):
    """A target as it is written. `start` and `end` count characters of the decoded file."""

    line: int
    start: int
    end: int
    images: Fatbins
    form: Form
    joiner: str = " "
    """What goes between it and another of its kind."""
    quote: str = ""
    """What must enclose the two."""
    chosen: bool = False
    """A condition in the build decides whether it applies."""


class ArchFlagGroup(Struct, frozen=True, kw_only=True):
    """Flags that end up in one compilation."""

    path: str
    line: int
    setting: str
    """nvcc, or the name of a list such as TORCH_CUDA_ARCH_LIST."""
    flags: tuple[Flag, ...] = ()
    computed: bool = False
    """The build works further targets out as it runs."""
    role: Literal["main", "other", "aside"] = "main"
    """`other` is a second way to build, such as a Dockerfile; `aside` is for tests or releases."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def images(self, *, chosen: bool = True) -> Fatbins:
        groups = [flag.images for flag in self.flags if chosen or not flag.chosen]
        return Fatbins(
            in_order(name for group in groups for name in group.sass),
            in_order(name for group in groups for name in group.ptx),
        )


class NamedTool(Struct, frozen=True, kw_only=True):
    """A toolkit or compiler that a build file names outright."""

    location: Location
    kind: Literal["toolkit", "nvcc", "compiler"]
    version: Version | None = None
    present: bool | None = None


class AbiFlag(Struct, frozen=True):
    location: Location
    cxx11: bool | None
    """None for a command that compiles against a framework, and leaves it to the compiler."""


class BuildArtifact(Struct, frozen=True, kw_only=True):
    """What an earlier build left in the tree."""

    path: str
    is_object: bool = False
    code: Code = ()
    cuda: Version | None = None
    """By the CUDA libraries that it links."""
    framework: str | None = None
    unmet: tuple[str, ...] = ()
    """Libraries and symbols of its framework that the installed one lacks."""
    python: Version | None = None
    tracked: bool = False
    """git has it, or could not be asked."""


class ApiUse(Struct, frozen=True, kw_only=True):
    """Code that only some versions of a package can run."""

    package: str
    versions: str
    locations: tuple[Location, ...]
    """The first few, one for each file."""
    instead: str = ""
    source: str = ""


class Demand(Struct, frozen=True):
    """A requirement; the spot's text is in pip's syntax."""

    name: str
    versions: str
    location: Location


class Manifest(Struct, frozen=True, kw_only=True):
    """What one file says that the project needs."""

    path: str
    kind: Literal["requirements", "metadata", "environment", "image", "lock", "readme"]
    demands: tuple[Demand, ...] = ()
    """Python, CUDA and cuDNN go by the names python, cuda and cudnn."""
    indexes: tuple[Location, ...] = ()
    """Each text is one of pip's options with its value."""
    left_out: tuple[str, ...] = ()
    aside: bool = False


class Stage(Struct, frozen=True, kw_only=True):
    """One FROM of a Dockerfile; the spot's text is the image."""

    location: Location
    cuda: Version | None = None
    cudnn: Version | None = None
    flavour: Literal["base", "runtime", "devel", "cpu"] | None = None
    compiles: Location | None = None
    demands: tuple[Demand, ...] = ()
    brings_cuda: bool = False
    """It installs CUDA's packages itself."""


class Project(Struct, frozen=True, omit_defaults=True, kw_only=True):
    name: str = "project"
    compiles: bool = False
    builders: tuple[str, ...] = ()
    """The files that start a build."""
    flag_groups: tuple[ArchFlagGroup, ...] = ()
    named: tuple[NamedTool, ...] = ()
    abi_flags: tuple[AbiFlag, ...] = ()
    cxx11: bool | None = None
    """The C++ ABI of the installed framework, where it was read."""
    artifacts: tuple[BuildArtifact, ...] = ()
    empty_submodules: tuple[Location, ...] = ()
    frameworks: tuple[str, ...] = ()
    """Those that it stands on, the main one first."""
    imports: tuple[str, ...] = ()
    uses: tuple[ApiUse, ...] = ()
    mixed_keras: tuple[Location, ...] = ()
    device_settings: tuple[Location, ...] = ()
    """Each text is a value of CUDA_VISIBLE_DEVICES."""
    manifests: tuple[Manifest, ...] = ()
    demands: tuple[Demand, ...] = ()
    """Those of the usual way to install it."""
    stages: tuple[Stage, ...] = ()
    gpuless_services: tuple[Location, ...] = ()
    replaced: tuple[tuple[str, str], ...] | None = None
    """Where the Stack holds a plan's packages: names and versions of those installed now."""
