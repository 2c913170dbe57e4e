"""PyTorch. It loads as `_load_global_deps` and `_load_dll_libraries` in its __init__.py do."""

import re

from msgspec.structs import replace

from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.loader.process import Process
from cudafit.loader.symbols import misses
from cudafit.model.evidence import Evidence
from cudafit.model.package import Build, Module, Package
from cudafit.model.version import Version
from cudafit.sources.installed import framework as base
from cudafit.sources.installed.contents import Contents

_EXTENSION = ("torch/_C.*",)
_MAIN = ("*/lib/*torch_cuda_cu.*", "*/lib/*torch_cuda.*", "*/lib/*torch.*", "*/lib/*caffe2_gpu.*")
_OPENED_LATER = ("torch/lib/*torch_cuda_linalg.*", "torch/lib/*caffe2_nvrtc.*")


def describe(package: Package, contents: Contents) -> Build:
    path = contents.path("torch/version.py")
    text = contents.text(path)

    def assigned(name: str) -> str | None:
        found = re.search(rf"^{name}\b[^=\n]*= *['\"]([^'\"]+)", text, re.MULTILINE)
        return found[1] if found else None

    modules = base.modules(contents, base.own_libraries(contents), contents.libraries(*_MAIN))
    links = base.linked(contents, contents.libraries(*_MAIN, "torch/lib/*torch_cuda*", *_EXTENSION))
    cuda = Version.find(assigned("cuda")) or base.cuda_of(links)
    if cuda is None and not modules:
        made_for = "AMD's ROCm" if assigned("hip") else "the CPU only"
        return Build(Evidence(f"was built for {made_for}", path), "torch", uses_gpu=False)
    origin, local = Evidence("read from torch/version.py", path), "a0+git" in package.version
    build = Build(origin, "torch", local=local, cuda=cuda and cuda.cut(2), modules=modules)
    return replace(build, cudnn=base.required_cudnn(package), links=links)


def load(context: base.LoadContext, contents: Contents, build: Build) -> tuple[Process, Build]:
    if context.host.windows:
        process = _start_on_windows(context, contents, build)
    else:
        process = _start_on_linux(context, contents, build)
    # Before 1.5, torch made its symbols global and extensions did not link to it.
    shared = not contents.libraries("torch/lib/*torch_global_deps.*")
    lazy = shared and "RTLD_LAZY" in contents.text(contents.path("torch/__init__.py"))
    for path in contents.libraries(*_EXTENSION):
        process.open(path, shared=shared, lazy=lazy)
    base.open_modules(process, contents.libraries(*_OPENED_LATER), optional=True)
    if not build.modules:
        # conda keeps libtorch in a package of its own, outside site-packages.
        paths = [library.path for library in process.loaded() if "torch_cuda." in library.path]
        binaries = ((path, process.files.binary(path, code=True)) for path in paths)
        own = (Module(path, binary.code) for path, binary in binaries if binary and binary.code)
        build = replace(build, modules=tuple(own))
    return process, build


def _start_on_linux(context: base.LoadContext, contents: Contents, build: Build) -> Process:
    process = context.process.fork()
    first = contents.libraries("torch/lib/libtorch_global_deps.so")
    if not first:
        return process
    source = contents.text(contents.path("torch/__init__.py"))

    def preload(within: str) -> None:
        for name in dict.fromkeys(re.findall(r"""["'](lib[\w-]+\.so)\.[*\d]""", within)):
            if library_stem(name):
                # An earlier torch may have left another major version, to which nothing binds.
                linked = (link.name for link in build.links if link.name.startswith(name))
                pattern = next(linked, f"{name}.*[0-9]")
                base.preload(process, base.wheel_libraries(context, pattern)[:1])

    process.open(first[0], shared=True)
    lost = [lookup for lookup in process.lookups if not lookup.found]
    if any(library_stem(lookup.name) for lookup in lost) or misses(process):
        # It then loads NVIDIA's wheels by their paths, and tries again.
        process = context.process.fork()
        preload(source)
        process.open(first[0], shared=True)
    elif after := re.search(r"/proc/self/maps(.*?)\n +except", source, re.DOTALL):
        # Later releases preload some or all of them after a success too.
        preload(after[1] if re.search(r"lib[\w-]+\.so\.\*", after[1]) else source)
    return process


def _start_on_windows(context: base.LoadContext, contents: Contents, build: Build) -> Process:
    host, process = context.host, context.process.fork()
    dlls = contents.libraries("torch/lib/*.dll")
    folders = [*(host.parent(path) for path in dlls[:1]), *process.dll_folders]
    if build.cuda and not any(host.glob(folder, "cudart64*.dll") for folder in folders):
        variable = f"CUDA_PATH_V{build.cuda.major}_{build.cuda.minor}"
        programs = host.variables.get("PROGRAMFILES", r"C:\Program Files")
        usual = rf"{programs}\NVIDIA GPU Computing Toolkit\CUDA\v{build.cuda}"
        folders.append(host.join(host.variables.get(variable, usual), "bin"))
    process.dll_folders = tuple(folders)
    for path in dlls:
        process.open(path, manner="retried")
    return process


FRAMEWORK = base.Framework(_EXTENSION, describe, load)
