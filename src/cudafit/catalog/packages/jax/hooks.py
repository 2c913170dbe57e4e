"""JAX. Its GPU code is in a plugin package, or before 0.4.30 in a CUDA build of jaxlib."""

import re

from msgspec.structs import replace

from cudafit.catalog.nvidia.libraries import library_name
from cudafit.loader.process import Process
from cudafit.model.evidence import Evidence
from cudafit.model.package import Build, NeededLibrary, Package
from cudafit.model.version import Version
from cudafit.sources.installed import framework as base
from cudafit.sources.installed.contents import Contents

_PLUGIN = "jax_plugins/xla_cuda*/xla_cuda_plugin.so"
_CORE = ("jaxlib/xla_extension.*", "jaxlib/_jax.*")
# Its start-up check (_check_cuda_versions) loads each of these, and fails without one.
_OPENED = ("cudart", "cublas", "cufft", "cupti", "cusparse", "cusolver")


def describe(package: Package, contents: Contents) -> Build:
    main = contents.libraries(_PLUGIN, *_CORE)
    text = f"{main[0]} {package.version}"
    tag = re.search(r"xla_cuda(\d\d)|\+cuda(\d\d)(?:\.cudnn(\d)(\d+))?", text)
    modules = base.modules(contents, base.own_libraries(contents), main)
    links = base.linked(contents, base.own_libraries(contents))
    if not (tag or modules or links):
        return Build(Evidence("has no CUDA plugin installed", main[0]), "jax", uses_gpu=False)
    cuda = Version(tag[1] or tag[2]) if tag else base.cuda_of(links)
    if cuda and not links:
        # 11.8 stands for CUDA 11, whose first release has other names.
        release = Version("11.8") if cuda.major == 11 else cuda
        names = filter(None, (library_name(stem, release, "linux") for stem in _OPENED))
        links = tuple(NeededLibrary(name, main[0]) for name in names)
    cudnn = Version(f"{tag[3]}.{tag[4]}") if tag and tag[3] else base.cudnn_of(links)
    origin = Evidence("by its name" if tag else "by its libraries", main[0])
    return Build(origin, "jax", cuda=cuda, cudnn=cudnn, modules=modules, links=links)


def load(context: base.LoadContext, contents: Contents, build: Build) -> tuple[Process, Build]:
    process = context.process.fork()
    major = build.cuda and build.cuda.major
    source = contents.text(contents.path(f"jax_plugins/xla_cuda{major}/__init__.py"))
    for folder, listed in re.findall(r'^ +_load\("(\w+)", \[(.*)\]', source, re.MULTILINE):
        for name in re.findall(r'"(.+?)"', listed):
            found = base.wheel_libraries(context, name)
            base.preload(process, [path for path in found if f"/{folder}/" in path][:1])
    main = base.open_modules(process, contents.libraries(_PLUGIN, *_CORE))
    if not build.uses_gpu or not main:
        return process, build
    cudnn = build.cudnn or base.required_cudnn(context.package(f"jax-cuda{major}-plugin"))
    names = [link.name for link in build.links]
    for name in dict.fromkeys(names + ([f"libcudnn.so.{cudnn.major}"] if cudnn else [])):
        process.open(name, main[0])
    beside = [context.host.join(context.host.parent(main[0].path), "cuda")]
    return process, replace(build, cudnn=cudnn, jit_tools=base.xla_tools(context, beside))


FRAMEWORK = base.Framework((_PLUGIN, *_CORE), describe, load)
