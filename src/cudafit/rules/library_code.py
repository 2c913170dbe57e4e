"""Whether the NVIDIA libraries that a package loads have code for each GPU."""

from __future__ import annotations

from msgspec.structs import replace

from cudafit.catalog.cudnn import cudnn_ranges, cudnn_support
from cudafit.catalog.libraries import copies_of, library_stem, library_title
from cudafit.model.code import sass_of, target
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Gpu
from cudafit.model.package import Build, NeededLibrary, Package, base_name
from cudafit.model.report import Fix
from cudafit.model.version import Version
from cudafit.rules.base import Results, Rule, capability_fact
from cudafit.rules.gpu_code import age_finding, for_some_gpus
from cudafit.rules.gpus import gpus_to_judge
from cudafit.rules.support import judged_as, support


def check(env: Environment) -> Results:
    for package, build in env.gpu_builds():
        yield from for_some_gpus(
            {
                gpu: [
                    r
                    for link in build.links
                    for r in _library(gpu, gpu.capability, package, build, link)
                ]
                for gpu in gpus_to_judge(env.machine)
                if gpu.capability
            }
        )


def _library(
    gpu: Gpu, capability: Version, package: Package, build: Build, link: NeededLibrary
) -> Results:
    library, stem = link.found, library_stem(link.name)
    if library is None or stem is None:
        return
    title = f"{library_title(stem)} {library.version or ''}".strip()
    rigid = stem == "cudnn" and library.version is not None and library.version.major < 9
    if library.code:
        level = support(library.code, capability, nvidia=True)
        shared = support(library.code, judged_as(capability, build.cuda), nvidia=True)
        if "native" in (level, shared) or (level == "jit" and not rigid):
            return
        held = [target(name).capability for name in sass_of(library.code)] or [capability]
        too_new = capability > held[0]
        fact = Evidence(
            f"{title} has code for {held[0]} to {held[-1]} (read from {base_name(library.path)}).",
            library.path,
        )
    elif stem == "cudnn" and library.version and not _cudnn_was_read(build):
        cuda = build.cuda.major if build.cuda else None
        row = cudnn_support(library.version, cuda) or cudnn_support(library.version, None)
        too_new = bool(
            row
            and row.highest
            and row.highest.major < capability.major
            and not row.forward_compatible
        )
        if row is None or not (too_new or capability < row.lowest):
            return
        fact = Evidence(
            f"{title} supports {row.lowest} to {row.highest or 'the newest'}.", basis="declared"
        )
    else:
        return
    which = "a newer" if too_new else "an older"
    advice = f"install {which} {library_title(stem)}"
    if stem == "cudnn" and not too_new and (last := _last_cudnn(capability, library.version)):
        advice = f"install cuDNN {last}, the last for this GPU"
    finding = age_finding(
        too_new,
        package,
        f"the {library_title(stem)} that {package.name} loads does not support this GPU",
        [capability_fact(gpu), fact],
        f"So {'convolutions' if stem == 'cudnn' else 'calls to it'} fail or give wrong results.",
        [Fix(advice)],
        "warning" if link.optional or stem == "nccl" else "error",
    )
    yield replace(finding, layer="libraries")


def _cudnn_was_read(build: Build) -> bool:
    return any(copy.code for copy in copies_of("cudnn", build.links))


def _last_cudnn(capability: Version, installed: Version | None) -> Version | None:
    rows = (row for row in cudnn_ranges() if row.lowest <= capability)
    return max(
        (r.last for r in rows if installed and r.last.major == installed.major), default=None
    )


RULE = Rule(check, {})
