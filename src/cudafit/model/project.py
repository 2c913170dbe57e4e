"""A repository, as far as it bears on GPUs. Paths are relative to its folder, with slashes."""

import datetime
from typing import Literal

from msgspec import Struct

from cudafit.model.api_use import ApiUse
from cudafit.model.code import Code, Fatbins, in_order
from cudafit.model.evidence import Location
from cudafit.model.manifest import Installation, Manifest, Stage
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version

THIS_PROJECT = "this project"
"""What messages call the code that the project compiles."""
NVCC_ADDITIONS = "NVCC_APPEND_FLAGS"
"""The variable whose flags nvcc adds to every command line."""
Form = Literal["item", "arch", "value", "fixed"]
"""One of a list; a lone -arch, which -gencode may follow; room for one target; not editable."""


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
    """nvcc, or the name of the variable or the framework's builder that sets them."""
    framework: str | None = None
    """The framework that picks the targets, if the project states none. Any flags are then from
    that framework's variable in the user's shell."""
    flags: tuple[Flag, ...] = ()
    computed: bool = False
    """The build computes further targets as it runs."""
    elsewhere: tuple[Fatbins, ...] = ()
    """What other files add to the same compilation. Each of them has a group of its own."""
    role: Literal["main", "other", "aside"] = "main"
    """`other` is a second way to build, such as a Dockerfile; `aside` is for tests or releases."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def images(self, *, chosen: bool = True) -> Fatbins:
        groups = [flag.images for flag in self.flags if chosen or not flag.chosen]
        groups += self.elsewhere if chosen else ()
        sass = in_order(name for group in groups for name in group.sass)
        return Fatbins(sass, in_order(name for group in groups for name in group.ptx))


class NamedTool(Struct, frozen=True, kw_only=True):
    """A toolkit or compiler that a build file names outright."""

    location: Location
    kind: Literal["toolkit", "nvcc", "compiler"]
    version: Version | None = None
    present: bool | None = None
    gives_headers: bool = False
    """It is the toolkit's include folder that is named."""


class AbiFlag(Struct, frozen=True):
    location: Location
    cxx11: bool | None
    """None for a command that compiles against a framework, and leaves it to the compiler."""


class StandardFlag(Struct, frozen=True):
    """A flag that sets the C++ standard, under which a package's header is compiled."""

    location: Location
    start: int
    """Where the two characters of its year are, in the decoded file."""
    standard: int
    """The newest that its build names."""
    package: str
    included: Location


class Switch(Struct, frozen=True, kw_only=True):
    """A variable whose default leaves the GPU code out of the build."""

    location: Location
    """Its text is the name."""
    builder: str
    default: str | None
    """None if the build leaves it unset."""
    value: str
    """What turns the GPU code on."""
    is_fixed: bool = False
    """Only an edit changes it."""
    given_at: Location | None = None
    """Where the README or a script gives it that value."""


class BuildLine(Struct, frozen=True, kw_only=True):
    """How the README says to start a build file."""

    location: Location
    builder: str
    tool: Literal["pip", "in-place", "make", "cmake", "script"]
    words: tuple[str, ...] = ()
    """pip's options, make's targets and variables, CMake's options, or the script's path."""
    extras: str = ""
    variables: tuple[tuple[str, str], ...] = ()
    needs_framework: str | None = None
    """The framework, or other package, that the build imports, and that pip's isolation hides."""
    always_needs_it: bool = False
    """That import is under no condition."""
    started_in: str | None = None
    """For a setup.py that is started from another folder, to which its paths are then relative."""


class NvccSearch(Struct, frozen=True, kw_only=True):
    """Where a build takes nvcc from."""

    location: Location
    places: tuple[str, ...]
    """In order: PATH, a toolkit's folder, or $NAME for a variable that may hold one."""
    framework: str | None = None
    """The framework that searches, and that takes CUDA's headers from beside nvcc."""
    via: str = ""
    """The place that decides on this machine."""
    folder: str | None = None
    lacks: Literal["nvcc", "headers"] | None = None


class Header(Struct, frozen=True):
    """One of NVIDIA's headers that the source includes."""

    name: str
    location: Location
    """Its text is what is included there, which may be a framework's header that brings this."""


class BuildArtifact(Struct, frozen=True, kw_only=True):
    """A compiled file in the tree."""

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
    is_own: bool = True
    """The project's build is shown to make it. If not, it may be a download or a backup."""


class Project(Struct, frozen=True, omit_defaults=True, kw_only=True):
    name: str = "project"
    written: datetime.date | None = None
    """By its repository's history, which is read only if no lock file dates its packages."""
    changed_calls: tuple[ApiUse, ...] | None = None
    """What its framework has come to treat differently. None if that was not looked for."""
    gpu_calls: tuple[tuple[Location, Version], ...] = ()
    """Each is a call that needs at least that compute capability."""
    least_gpu: tuple[Location, Version] | None = None
    """Where its README asks for at least that compute capability."""
    faulty_calls: tuple[Location, ...] = ()
    """Each text is how a call starts that meets a known fault of some builds."""
    risky_calls: tuple[ApiUse, ...] = ()
    """Calls that may fail outside those versions, however new the code is."""
    guides_to_framework: bool = True
    """False if none of its files says where the reader is to get the framework, or which build."""
    compiles: bool = False
    builders: tuple[str, ...] = ()
    """The files that start a build."""
    build_lines: tuple[BuildLine, ...] = ()
    templates: tuple[tuple[str, str, str], ...] = ()
    """A build file, an example beside it, and the file that it includes and that is not there."""
    switches: tuple[Switch, ...] = ()
    run_time_builds: tuple[Location, ...] = ()
    """Where the program has a framework compile an extension. Each text names that framework."""
    nvcc_search: NvccSearch | None = None
    headers: tuple[Header, ...] = ()
    missing_headers: tuple[Header, ...] = ()
    has_borrowed_tools: bool = False
    """The machine is a described one, and this machine's tools stand in for its own."""
    flag_groups: tuple[ArchFlagGroup, ...] = ()
    typed_build: Location | None = None
    """The README's nvcc line, where that is its only build. The text is the command."""
    is_built_plainly: bool = False
    """Not even the README has such a line, so `typed_build` is the one that a reader would type."""
    default_target: Location | None = None
    """Where the main build takes up nvcc, if it leaves the architecture to that."""
    targets_in_shell: Fatbins | None = None
    """What the variables that nvcc itself reads add to every compilation."""
    required_packages: tuple[Location, ...] = ()
    """Each text names a package that the main build looks for on the machine."""
    unbuilt_kernel: str | None = None
    """A .cu file, in a project that is not seen to compile any."""
    named: tuple[NamedTool, ...] = ()
    abi_flags: tuple[AbiFlag, ...] = ()
    standards: tuple[StandardFlag, ...] = ()
    cxx11: bool | None = None
    """The C++ ABI of the installed framework, where it was read."""
    artifacts: tuple[BuildArtifact, ...] = ()
    empty_submodules: tuple[Location, ...] = ()
    frameworks: tuple[str, ...] = ()
    """Those that it is built on, the main one first."""
    imports: tuple[str, ...] = ()
    needed_modules: tuple[Location, ...] = ()
    """Each text is a module that the code imports, and that neither it nor Python holds."""
    central_modules: frozenset[str] = frozenset()
    """Those of them that most entry points import as they start."""
    uses: tuple[ApiUse, ...] = ()
    helpers: tuple[tuple[str, ApiUse], ...] = ()
    """Each is a package that the project installs, and a use that needs it in later versions."""
    libraries: tuple[str, ...] = ()
    """Those of the catalog's libraries that the reached code imports."""
    locked_libraries: tuple[Requirement, ...] = ()
    library_uses: tuple[ApiUse, ...] = ()
    gpu_packages: tuple[str, ...] = ()
    """The other packages with GPU code that it requires."""
    mixed_implementations: tuple[tuple[str, Location], ...] = ()
    """Where it takes a package's classes both from that package and from a framework's copy."""
    device_settings: tuple[Location, ...] = ()
    """Each text is a value of CUDA_VISIBLE_DEVICES."""
    manifests: tuple[Manifest, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    """Those of the usual way to install it."""
    installation: Installation | None = None
    stages: tuple[Stage, ...] = ()
    gpuless_services: tuple[Location, ...] = ()
    is_planned: bool = False
    """The environment's packages are those of a plan for this project."""

    @property
    def uses_gpu_packages(self) -> bool:
        return bool(self.frameworks or self.gpu_packages)
