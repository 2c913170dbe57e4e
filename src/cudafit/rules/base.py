"""The shape of a rule, and the phrases that rules share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.model.action import Install, Pin, Rebuild, Setup, SetVariable
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.machine import DriverLibrary, Gpu, Machine
from cudafit.model.package import Build, Library, Package, base_name, folder_name
from cudafit.model.project import ITSELF
from cudafit.model.report import Finding, Fix
from cudafit.model.version import Version

Results = Iterator[Finding | Gap]


class Rule(NamedTuple):
    """`check` yields nothing to pass, a Finding to fail, and a Gap for what it would need to know.

    `pages` has the `cudafit why` page of each code that is at home in the module.
    """

    check: Callable[[Environment], Results]
    pages: Mapping[str, str]


def listed(words: Iterable[object], last: str = "and") -> str:
    *first, final = [*map(str, words)] or [""]
    return f"{', '.join(first)} {last} {final}" if first else final


def said(text: str, origin: Evidence | None) -> Evidence:
    """A sentence, with how it is known."""
    return replace(origin, text=f"{text} ({origin.text}).") if origin else Evidence(f"{text}.")


def capability_fact(gpu: Gpu) -> Evidence:
    if gpu.name.startswith("GPU "):
        return said(f"The GPU has compute capability {gpu.capability}", gpu.origin)
    return said(f"The {gpu.name} has compute capability {gpu.capability}", gpu.origin)


def cuda_fact(package: Package, build: Build) -> Evidence:
    if package.name == ITSELF:
        return said(f"This project would be built with CUDA {build.cuda}", build.origin)
    return said(f"{package} was built for CUDA {build.cuda}", build.origin)


def driver_fact(machine: Machine) -> Evidence:
    driver = machine.driver
    if driver.version is None:
        return said(f"The driver's CUDA level is {driver.cuda}", driver.origin)
    level = f", whose CUDA level is {driver.cuda}" if driver.cuda else ""
    return said(f"The driver is {driver.version}{level}", driver.origin)


def copy_of(library: Library) -> str:
    """A path with what is known of the file."""
    known = library.owner or (library.version and f"version {library.version}")
    return f"{library.path} ({known})" if known else library.path


def take_off(copy: Library | DriverLibrary) -> Fix:
    """How to keep the loader from taking this copy. It never advises deleting a file."""
    if copy.entry is not None:
        change = SetVariable(copy.via, remove=(copy.entry,))
        return Fix(f"take {copy.entry or 'the empty entry'} off {copy.via}", changes=(change,))
    if copy.via == "ld.so.cache":
        return Fix(f"take {folder_name(copy.path)} out of /etc/ld.so.conf.d", ("sudo ldconfig",))
    return Fix(f"uninstall or upgrade whatever put {copy.path} there")


def put_first(env: Environment, copies: Iterable[Library]) -> Fix:
    folders = tuple(dict.fromkeys(folder_name(copy.path) for copy in copies))
    name = "PATH" if env.machine.os == "windows" else "LD_LIBRARY_PATH"
    which = folders[0] if len(folders) == 1 else "their folders"
    return Fix(f"put {which} first on {name}", changes=(SetVariable(name, folders),))


def install(name: str, versions: str) -> Fix:
    return Fix(
        f"install {name}{versions}", changes=(Install(Setup(pins=(Pin(name + versions),)), ()),)
    )


def rebuild_of(env: Environment, package: Package, cuda: Version | None = None) -> Rebuild:
    capabilities = sorted(
        {
            gpu.capability
            for gpu in env.machine.gpus or ()
            if gpu.capability and gpu.visible is not False
        }
    )
    return Rebuild(package.name, tuple(capabilities), cuda, package.source, package.editable)


def asker(path: str, package: Package) -> str:
    return package.name if path == "Python" else base_name(path)


def has_gpu_software(env: Environment) -> bool:
    return any(build.framework or build.modules for _, build in env.gpu_builds())
