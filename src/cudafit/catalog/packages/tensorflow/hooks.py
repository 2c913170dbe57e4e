"""TensorFlow. From 1.14 it opens CUDA's libraries at run time, by the names in cuda_config.h."""

import re

from msgspec.structs import replace

from cudafit.catalog.facts import Needs, rows_for
from cudafit.loader.process import Process
from cudafit.model.evidence import Evidence
from cudafit.model.package import Build, NeededLibrary, Package
from cudafit.model.version import Version
from cudafit.sources.installed import framework as base
from cudafit.sources.installed.contents import Contents

_TOPS = ("tensorflow", "tensorflow_core")
_EXTENSION = (
    *(f"{top}/python/_pywrap_tensorflow_internal.*" for top in _TOPS),
    "tensorflow/python/_pywrap_tensorflow.*",
)
_MAIN = ("tensorflow/libtensorflow_cc.so*", *_EXTENSION)
_CONFIG = (
    "include/external/local_config_cuda/cuda/cuda/cuda_config.h",
    "include/third_party/gpus/cuda/cuda_config.h",
    "include/third_party/gpus/cuda/include/cuda_config.h",
)
# Without any one of these it registers no GPU (TryDlopenCUDALibraries in dlopen_checker.cc).
_OPENED = ("cudart", "cublas", "cufft", "cusolver", "cusparse", "cudnn")
# 1.0 has no cuda_config.h, and opens these at run time; on Windows its runtime is linked in.
_OPENED_BY_1_0 = {
    False: "libcudart.so.8.0 libcublas.so.8.0 libcudnn.so.5 libcufft.so.8.0 libcurand.so.8.0",
    True: "cublas64_80.dll cudnn64_5.dll cufft64_80.dll curand64_80.dll",
}


def describe(package: Package, contents: Contents) -> Build:
    def inside(*names: str) -> str | None:
        return contents.path(*(f"{top}/{name}" for top in _TOPS for name in names))

    main = contents.libraries(*_MAIN)
    modules = base.modules(contents, base.own_libraries(contents), main)
    links = base.linked(contents, contents.libraries(*_MAIN, "*/libtensorflow_framework.so*"))
    info = inside("python/platform/build_info.py")
    claimed = re.search(r"is_cuda_build\W+(True|False)", contents.text(info))
    if not (claimed[1] == "True" if claimed else modules or links):
        origin = Evidence("was built for the CPU only", info or main[-1])
        return Build(origin, "tensorflow", uses_gpu=False)
    header = inside(*_CONFIG)
    config = dict(re.findall(r'#define TF_(\w+)_VERSION "([^"]+)"', contents.text(header)))
    if not links and config:
        links = _opened(config, main[-1])
    elif package.version.startswith("1.0."):
        names = _OPENED_BY_1_0[main[-1].endswith(".pyd")].split()
        links = tuple(NeededLibrary(name, main[-1]) for name in names)
    built = contents.text(inside("include/third_party/gpus/cudnn/include/cudnn_version.h"))
    numbers = re.findall(r"#define CUDNN_M(?:AJ|IN)OR (\d+)", built)
    cudnn = base.cudnn_of(links)
    needs = (row.cudnn for row in rows_for(Needs, package.name, package.version) if row.cudnn)
    floor = Version(".".join(numbers)) if numbers else next(needs, None)
    origin = Evidence("read from cuda_config.h", header) if config else Evidence("by its libraries")
    cuda = _cuda(config.get("CUDA", "")) or base.cuda_of(links)
    cudnn = floor if floor and cudnn and floor.major == cudnn.major else cudnn
    return Build(origin, "tensorflow", cuda=cuda, cudnn=cudnn, modules=modules, links=links)


def _cuda(stated: str) -> Version | None:
    """12.5.1, or on Windows 64_112. A bare major is left to the library names."""
    if found := re.fullmatch(r"64_(\d+)(\d)|(\d+)\.(\d+).*", stated):
        return Version(".".join(filter(None, found.groups())))
    return None


def _opened(config: dict[str, str], needed_by: str) -> tuple[NeededLibrary, ...]:
    def link(stem: str, key: str) -> NeededLibrary:
        shared = "CUDA" if stem == "cudart" else "CUDA_LIB"
        suffix = config.get(key) or config.get(shared) or config.get("CUDA", "")
        name = f"{stem}{suffix}.dll" if suffix.startswith("64_") else f"lib{stem}.so.{suffix}"
        return NeededLibrary(name, needed_by)

    links = [link(stem, stem.upper()) for stem in _OPENED]
    # The releases for CUDA 12 no longer ask for cuRAND; cuBLASLt came with CUDA 11.
    major = (_cuda(config.get("CUDA", "")) or Version("12")).major
    if major >= 11:
        links.append(link("cublasLt", "CUBLAS"))
    if major < 12:
        links.append(link("curand", "CURAND"))
    return tuple(links)


def load(context: base.LoadContext, contents: Contents, build: Build) -> tuple[Process, Build]:
    process = context.process.fork()
    extension = base.open_modules(process, contents.libraries(*_EXTENSION))
    core = [lib for lib in process.loaded() if "libtensorflow_framework" in lib.path] or extension
    for link in build.links if core else ():
        process.open(link.name, core[0])
    if build.uses_gpu and extension:
        beside = context.host.join(context.host.parent(extension[0].path), "platform", "cuda")
        usual = [f"/usr/local/cuda-{build.cuda}"]
        build = replace(build, jit_tools=base.xla_tools(context, [beside, *usual]))
    return process, build


FRAMEWORK = base.Framework(_EXTENSION, describe, load)
