"""The steps that the frameworks' hooks share. Each hooks.py is in its package's folder."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from itertools import product
from typing import NamedTuple

from cudafit.catalog.nvidia.libraries import library_stem, number_in_name
from cudafit.catalog.specs import frameworks
from cudafit.compat.libraries import toolkits_for
from cudafit.host.host import Host
from cudafit.loader.process import Process
from cudafit.loader.search import Loaded
from cudafit.model.code import majors
from cudafit.model.machine import Tool
from cudafit.model.package import Build, Module, NeededLibrary, Package, base_name
from cudafit.model.requirement import parse_requirements
from cudafit.model.version import Version
from cudafit.sources.installed.contents import Contents
from cudafit.sources.installed.interpreter import Interpreter
from cudafit.sources.installed.libraries import Libraries
from cudafit.sources.installed.links import DRIVER_STEMS
from cudafit.sources.machine.toolchain import libdevice, program


class LoadContext(NamedTuple):
    """The environment in which a package is loaded."""

    host: Host
    interpreter: Interpreter
    libraries: Libraries
    package: Callable[[str], Package | None]
    process: Process
    """Python at its start; fork it."""


class Framework(NamedTuple):
    """What a framework's hooks.py provides, under the name FRAMEWORK."""

    marker: tuple[str, ...]
    """Globs for a library that only this framework's package has."""
    describe: Callable[[Package, Contents], Build]
    """Reads the package alone, so it serves a wheel too. Links are listed, not looked for."""
    load: Callable[[LoadContext, Contents, Build], tuple[Process, Build]]
    """Opens what an import and a first computation would."""


@cache
def framework_hooks() -> dict[str, Framework]:
    names = (spec.name for spec in frameworks() if spec.has_file("hooks.py"))
    return {n: import_module(f"cudafit.catalog.packages.{n}.hooks").FRAMEWORK for n in names}


def own_libraries(contents: Contents) -> list[str]:
    """Without the copies of NVIDIA's libraries that it bundles."""
    return [path for path in contents.libraries() if not library_stem(base_name(path))]


def modules(
    contents: Contents, paths: Iterable[str], main: Iterable[str] = ()
) -> tuple[Module, ...]:
    """Those that hold GPU code. The first of `main` leads, or else the one for the most GPUs."""
    found = [Module(p, b.code) for p in paths if (b := contents.binary(p)) and b.code]
    found.sort(key=lambda m: (-len(majors(m.code)), -sum(group.count for group in m.code)))
    first = next((module for path in main for module in found if module.path == path), None)
    return tuple(sorted(found, key=lambda module: module is not first))


def linked(contents: Contents, paths: Iterable[str]) -> tuple[NeededLibrary, ...]:
    """The NVIDIA libraries that these binaries name in their headers."""
    found: dict[str, NeededLibrary] = {}
    for path in paths:
        binary = contents.binary(path)
        for name in binary.needed if binary else ():
            if library_stem(name) not in (None, *DRIVER_STEMS):
                found.setdefault(name, NeededLibrary(name, path))
    return tuple(found.values())


def cuda_of(links: Iterable[NeededLibrary]) -> Version | None:
    """The CUDA version that these library names show, such as 10.1, or just 12."""
    names = (re.sub(r"[-.][0-9a-f]{8}(?=\.)", "", link.name) for link in links)
    common = toolkits_for(NeededLibrary(name, "") for name in names)
    if not common or common[0].major != common[-1].major:
        return None
    return common[0] if len(common) == 1 or common[0].major < 11 else common[0].cut(1)


def cudnn_of(links: Iterable[NeededLibrary]) -> Version | None:
    numbers = (number_in_name(link.name) for link in links if library_stem(link.name) == "cudnn")
    return next((Version.of(number) for number in numbers if number), None)


def required_cudnn(package: Package | None) -> Version | None:
    """The lowest minor release that its requirements on NVIDIA's cuDNN wheel allow."""
    for each in parse_requirements(package.requires) if package else ():
        found = re.search(r"[=>~]=(\d+\.\d+)", each.specifier)
        if found and each.name.startswith("nvidia-cudnn"):
            return Version(found[1])
    return None


def open_modules(process: Process, paths: Iterable[str], optional: bool = False) -> list[Loaded]:
    return [found for path in paths if (found := process.open(path, optional=optional))]


def preload(process: Process, paths: Iterable[str]) -> None:
    for path in paths:
        if found := process.open(path, optional=True, lazy=True):
            found.via = "the package's own preloading" if found.via == "its path" else found.via


def wheel_libraries(context: LoadContext, name: str) -> list[str]:
    """Where NVIDIA's wheels have put a library; `name` may be a pattern."""
    folders = ("bin", "bin/*") if context.host.windows else ("lib",)
    places = product(context.interpreter.sites, folders, ("nvidia/*", "cusparselt"))
    return [p for site, sub, top in places for p in context.host.glob(site, f"{top}/{sub}/{name}")]


def xla_tools(context: LoadContext, beside: list[str]) -> tuple[Tool, ...]:
    """The ptxas and libdevice that XLA finds (tsl/platform/default/cuda_root_path.cc)."""
    host = context.host
    flag = re.search(r"--xla_gpu_cuda_data_dir=(\S+)", host.variables.get("XLA_FLAGS", ""))
    roots = [(flag[1].strip("'\""), "XLA_FLAGS")] if flag else []
    for site in context.interpreter.sites:
        roots += [(root, "the environment") for root in host.glob(site, "nvidia/cu*")]
    roots += [(root, "the package") for root in beside]
    roots += [(host.variables.get(n, ""), n) for n in ("CUDA_ROOT", "CUDA_HOME", "CUDA_DIR")]
    roots.append(("/usr/local/cuda", "the usual place"))
    roots = [(root, via) for root, via in roots if root]
    places = [(host.join(root, "bin", host.program_name("ptxas")), via) for root, via in roots]
    places += [(path, "PATH") for path in host.programs("ptxas")]
    tools = [program(host, "ptxas", *p) for p in [p for p in places if host.is_file(p[0])][:1]]
    found = ((libdevice(host, root), via) for root, via in roots)
    devices = [Tool("libdevice", path, via=via) for path, via in found if path]
    return (*tools, *devices[:1])
