"""Snapshot version 1. The model's types of the same names say what each field means.

A stored name, type or default never changes. When the model renames an attribute, rename it here
too, and keep the stored name with `field(name=...)`.
"""

from typing import Literal

from msgspec import Struct, field

from cudafit.model.version import Version

_BEFORE_VARIABLES = (
    *("RPATH", "LD_PRELOAD", "the folder of", "Python's folder", "add_dll_directory"),
    *("System32", "the Windows folder", "the working folder"),
)


class _Stored(Struct, omit_defaults=True):
    pass


class Evidence(_Stored):
    text: str
    path: str | None = None
    line: int | None = None
    basis: Literal["measured", "declared", "inferred"] = "measured"
    detail: bool = False


class Gap(_Stored):
    text: str
    layer: Literal[
        "gpu", "driver", "system", "python", "package", "libraries", "toolkit", "program"
    ]
    subject: str | None = None
    decisive: bool = True


class Gpu(_Stored):
    name: str
    capability: Version | None
    origin: Evidence
    uuid: str | None = None
    total_mib: int | None = None
    free_mib: int | None = None
    visible: bool | None = None
    mig_instances: int | None = None


class Status(_Stored):
    code: int
    text: str


class DriverLibrary(_Stored):
    path: str
    via: str
    kind: Literal["driver", "stub", "compat"] = "driver"
    version: Version | None = None
    shadowed: tuple[str, ...] = ()
    entry: str | None = None


class Driver(Struct, frozen=True, omit_defaults=True):
    version: Version | None = None
    cuda: Version | None = None
    origin: Evidence | None = None
    library: DriverLibrary | None = None
    library_searched: tuple[str, ...] | None = None
    kernel_module: Version | None = None
    nouveau: bool = False
    nvml_error: Status | None = None
    cuda_error: Status | None = None
    failure: str | None = None
    module_flavour: Literal["open", "proprietary"] | None = None
    lost_gpus: tuple[tuple[int, Status], ...] = ()


class Tool(_Stored):
    name: str
    path: str | None = None
    version: Version | None = None
    via: str = ""
    newest_gcc: int | None = None


class ImageLibcuda(_Stored):
    path: str
    route: Literal["search", "toolkit", "script", "listed", "beside"]
    kind: Literal["driver", "stub", "compat"]
    via: str = ""
    entry: str | None = None
    version: Version | None = None
    cuda: Version | None = None
    branches: tuple[int, ...] = ()


class Image(_Stored):
    name: str
    arch: str | None = None
    user: str | None = None
    libcudas: tuple[ImageLibcuda, ...] = ()
    only_cached: tuple[str, ...] = ()
    driver_libraries: tuple[str, ...] = ()
    other_pythons: tuple[str, ...] = ()
    has_uv: bool = False
    externally_managed: bool = False


class Machine(_Stored):
    os: Literal["linux", "windows", "wsl", "macos"] | None = None
    arch: str | None = None
    gpus: tuple[Gpu, ...] | None = None
    driver: Driver = Driver()
    variables: tuple[tuple[str, str], ...] = ()
    container: str | None = None
    slurm: Literal["job", "login"] | None = None
    jetson: str | None = None
    wsl_version: int | None = None
    cpu_flags: tuple[str, ...] | None = None
    glibc: Version | None = None
    libstdcxx: Version | None = None
    msvc_runtime: Version | None = None
    tools: tuple[Tool, ...] | None = None
    cuda: Version | None = None
    cudnn: Version | None = None
    distribution: tuple[str, ...] = ()
    image: Image | None = None


class Python(_Stored):
    version: Version | None = None
    executable: str | None = None
    prefix: str | None = None
    kind: Literal["venv", "conda", "system", "embedded"] | None = None
    conda: str | None = None
    free_threaded: bool = False
    has_headers: bool | None = None
    foreign_commands: tuple[Evidence, ...] = field(default=(), name="rivals")
    python_is_foreign: bool = False
    is_packaged: bool = False

    def __post_init__(self) -> None:
        # Release 0.1.0 recorded this only in its wording.
        self.python_is_foreign |= any("`python`" in fact.text for fact in self.foreign_commands)


class Fatbins(_Stored):
    sass: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    isa: Version | None = None
    count: int = 1
    is_stub: bool = False


class Library(_Stored):
    path: str
    via: str = ""
    version: Version | None = None
    owner: str | None = None
    code: tuple[Fatbins, ...] = ()
    replaced: tuple[str, ...] = ()
    entry: str | None = None
    precedence: Literal["before-variables", "usual", "doubtful"] = "usual"

    def __post_init__(self) -> None:
        # Release 0.1.0 recorded this only in its wording.
        if self.via.startswith(_BEFORE_VARIABLES):
            self.precedence = "before-variables"
        elif self.via == "PATH, which Python 3.8+ may not search":
            self.precedence = "doubtful"


class NeededLibrary(_Stored):
    name: str
    needed_by: str = field(name="wanted_by")
    optional: bool = False
    state: Literal["found", "missing", "not-looked-for"] = "not-looked-for"
    found: Library | None = None
    shadowed: tuple[Library, ...] = ()
    searched: tuple[str, ...] = ()
    nearby: tuple[Library, ...] = ()
    part_of_framework: bool = False


class UndefinedSymbols(_Stored):
    needed_by: str = field(name="wanted_by")
    names: tuple[str, ...]
    count: int = 1
    library: str | None = None
    winner: Library | None = None
    provider: Library | None = field(default=None, name="cure")
    optional: bool = False


class Module(_Stored):
    path: str
    code: tuple[Fatbins, ...]


class Build(_Stored):
    origin: Evidence
    framework: str | None = None
    extends: str | None = None
    uses_gpu: bool = True
    local: bool = False
    cuda: Version | None = None
    cudnn: Version | None = None
    built_against: str | None = None
    modules: tuple[Module, ...] = ()
    links: tuple[NeededLibrary, ...] = ()
    undefined: tuple[UndefinedSymbols, ...] = field(default=(), name="unbound")
    variants: tuple[Version, ...] = ()
    for_other_python: tuple[str, ...] = ()
    jit_tools: tuple[Tool, ...] | None = None
    preloader: str | None = None


class Package(_Stored):
    name: str
    version: str
    location: str | None = None
    installer: str | None = None
    tags: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    requires_python: str | None = None
    build: Build | None = None
    source: str | None = None
    editable: bool = False
    overwritten_by: str | None = None
    role: Literal["asked", "needed", "optional"] = "asked"
    brought_by: tuple[str, ...] = ()


class Snapshot(Struct, kw_only=True):
    """What `cudafit snapshot` writes. A field that has its default value is left out."""

    schema: Literal[1] = 1
    kind: Literal["cudafit-snapshot"] = "cudafit-snapshot"
    cudafit: str
    redacted: bool
    machine: Machine
    python: Python
    assumed: tuple[str, ...]
    gaps: tuple[Gap, ...]
    packages: tuple[Package, ...]
