"""The facts and fixes that several problems word alike."""

from collections.abc import Iterable

from msgspec.structs import replace

from cudafit.compat.gpu_code import usual_targets
from cudafit.compat.gpus import gpus_to_judge
from cudafit.model.action import Fix, Install, Rebuild, Setup, SetVariable
from cudafit.model.code import ptx_of, target
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import DriverLibrary, Gpu, Machine
from cudafit.model.package import Build, Library, Module, Package, base_name, folder_name
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version

SYSTEMS = {"linux": "Linux", "windows": "Windows", "wsl": "WSL", "macos": "macOS"}
CODE_SOURCES = {
    "measured": "the catalog's record of its wheel",
    "inferred": "inferred from the wheel of another patch release",
    "documented": "according to upstream's build scripts",
}


def listed(words: Iterable[object], last: str = "and") -> str:
    *first, final = [*map(str, words)] or [""]
    return f"{', '.join(first)} {last} {final}" if first else final


def declared(text: str, detail: bool = False) -> Evidence:
    """A fact from a document or from metadata."""
    return Evidence(text, basis="declared", detail=detail)


def with_origin(text: str, origin: Evidence | None) -> Evidence:
    """A sentence, with how it is known."""
    return replace(origin, text=f"{text} ({origin.text}).") if origin else Evidence(f"{text}.")


def gpu_label(gpu: Gpu) -> str:
    target = f"sm_{gpu.capability.major}{gpu.capability.minor}" if gpu.capability else "unknown"
    return f"the {gpu.name if gpu.has_name else 'GPU'} ({target})"


def gpu_names(machine: Machine) -> str:
    return listed(f"the {gpu.name}" for gpu in gpus_to_judge(machine))


def capability_fact(gpu: Gpu) -> Evidence:
    name = gpu.name if gpu.has_name else "GPU"
    return with_origin(f"The {name} has compute capability {gpu.capability}", gpu.origin)


def cuda_fact(package: Package) -> Evidence:
    build = package.build
    who = f"{package.name.capitalize()} uses" if package.is_own_code else f"{package} was built for"
    origin = build.origin if build else None
    if build and build.code_source in CODE_SOURCES and build.origin.basis == "measured":
        origin = replace(build.origin, text=CODE_SOURCES[build.code_source])
    return with_origin(f"{who} CUDA {build and build.cuda}", origin)


def driver_fact(machine: Machine) -> Evidence:
    driver = machine.driver
    if driver.version is None:
        return with_origin(f"The driver's CUDA version is {driver.cuda}", driver.origin)
    cuda = f", whose CUDA version is {driver.cuda}" if driver.cuda else ""
    return with_origin(f"The driver is {driver.version}{cuda}", driver.origin)


def code_fact(owner: object, build: Build, module: Module) -> Evidence:
    targets = [target(name) for name in usual_targets(module.code)]
    sass = listed(f"{each.capability}{each.suffix}" for each in targets if not each.is_ptx)
    ptx = listed(f"{each.capability}{each.suffix}" for each in targets if each.is_ptx)
    little = "PTX for little of it" if ptx_of(module.code) else "no PTX"
    held = f"{f'code for {sass}' if sass else 'no machine code'}, and "
    text = f"{owner} has {held}{f'PTX for {ptx}' if ptx else little}"
    if build.code_source == "binary":
        return Evidence(f"{text} (read from {base_name(module.path)}).", module.path)
    if build.code_source == "log":
        return declared(f"{text} ({module.path}).")
    basis = "declared" if build.code_source == "documented" else build.code_source
    return Evidence(f"{text} ({CODE_SOURCES[build.code_source]}).", basis=basis)


def copy_of(library: Library) -> str:
    """A path with what is known of the file."""
    known = library.owner or (library.version and f"version {library.version}")
    return f"{library.path} ({known})" if known else library.path


def loaded_fact(library: Library, detail: bool = False) -> Evidence:
    text = f"The loader takes {copy_of(library)}, through {library.via}."
    return Evidence(text, library.path, detail=detail)


def take_off(copy: Library | DriverLibrary) -> Fix:
    """How to keep the loader from taking this copy. It never advises deleting a file."""
    if copy.entry is not None:
        action = SetVariable(copy.via, remove=(copy.entry,))
        return Fix(f"take {copy.entry or 'the empty entry'} off {copy.via}", actions=(action,))
    if copy.via == "ld.so.cache":
        return Fix(f"take {folder_name(copy.path)} out of /etc/ld.so.conf.d", ("sudo ldconfig",))
    return Fix(f"uninstall or upgrade whatever put {copy.path} there")


def put_first(env: Environment, copies: Iterable[Library]) -> Fix:
    folders = tuple(dict.fromkeys(folder_name(copy.path) for copy in copies))
    name = "PATH" if env.machine.os == "windows" else "LD_LIBRARY_PATH"
    which = folders[0] if len(folders) == 1 else "their folders"
    return Fix(f"put {which} first on {name}", actions=(SetVariable(name, folders),))


def install(name: str, specifier: str) -> Fix:
    action = Install(Setup(pins=(Requirement(name, specifier),)))
    return Fix(f"install {name}{specifier}", actions=(action,))


def rebuild(env: Environment, package: Package, cuda: Version | None = None) -> tuple[Rebuild, ...]:
    """The action that compiles a package again, if the user compiled it in the first place."""
    if not (package.build and package.build.local):
        return ()
    gpus = (gpu for gpu in env.machine.gpus or () if gpu.visible is not False)
    capabilities = tuple(sorted({gpu.capability for gpu in gpus if gpu.capability}))
    return (Rebuild(package.name, capabilities, cuda, package.source, package.editable),)
