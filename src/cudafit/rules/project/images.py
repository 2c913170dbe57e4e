"""Whether a project's Docker images suit its wheels, its build and the machine."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.catalog import releases as catalog
from cudafit.catalog.cuda import architecture
from cudafit.catalog.packages import matches, project_name
from cudafit.catalog.supply import answered
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.project import Demand, Project, Stage
from cudafit.model.report import Finding, Fix
from cudafit.model.version import Version
from cudafit.rules.base import Results, driver_fact, listed
from cudafit.rules.driver_age import runs_cuda
from cudafit.rules.gpus import capabilities
from cudafit.rules.project.toolkit import knows


def _finding(code: str, summary: str, facts: list[Evidence], effect: str, fix: str) -> Finding:
    """A warning, since Docker is only one way to run a project."""
    return Finding(
        code=code,
        severity="warning",
        confidence="likely",
        summary=summary,
        evidence=tuple(facts),
        effect=effect,
        fixes=(Fix(fix),),
        layer="program",
    )


def check(env: Environment, project: Project) -> Results:
    last = {stage.location.path: stage for stage in project.stages}
    # Which build another index holds is not known.
    elsewhere = {manifest.path for manifest in project.manifests if manifest.indexes}
    for stage in project.stages:
        image = stage.location.fact(f"starts from {stage.location.text}")
        if stage.compiles and stage.flavour in ("base", "runtime") and not stage.brings_cuda:
            yield _finding(
                "toolkit-mismatch",
                f"{stage.location.path} compiles CUDA code in an image without nvcc",
                [image, stage.compiles.fact("compiles")],
                "So the build fails, or leaves the GPU code out.",
                f"start from the devel image in place of {stage.flavour}",
            )
        for demand in stage.demands if stage.cuda and not stage.brings_cuda else ():
            if demand.location.path not in elsewhere:
                yield from _wheel(env, stage, image, demand, last[stage.location.path] is stage)
        if last[stage.location.path] is stage:
            yield from _machine(env, stage, image)
    for location in project.gpuless_services:
        yield _finding(
            "driver-unavailable",
            f"the compose service {location.text} asks for no GPU",
            [location.fact("runs a CUDA image, and has no gpus, runtime or device reservation")],
            "So its container has no driver, and finds no GPU.",
            "add `gpus: all` to it, or reserve a device under deploy.resources.reservations",
        )


def _machine(env: Environment, stage: Stage, image: Evidence) -> Results:
    cuda, path = stage.cuda, stage.location.path
    if stage.flavour == "cpu" and "cpu" not in path.lower():
        effect = "So TensorFlow in it uses only the CPU."
        summary = f"{path} starts from an image without GPU support"
        yield _finding("cpu-only-build", summary, [image], effect, "take the tag that ends in -gpu")
    if cuda is None:
        return
    if runs_cuda(env.machine, cuda) is False:
        yield _finding(
            "driver-too-old",
            f"the driver is too old for the CUDA {cuda} of {path}",
            [image, driver_fact(env.machine)],
            "So the container refuses to start, or finds no GPU.",
            "start from an image of an older CUDA, or upgrade the driver",
        )
    for capability in capabilities(env.machine):
        same_major = (Version.of(capability.major, minor) for minor in range(capability.minor + 1))
        able = [each for each in same_major if architecture(each) and knows(cuda, each)]
        row = architecture(capability)
        if row and not able and (stage.compiles or stage.flavour != "base"):
            too_new = cuda.below(row.first_toolkit)
            bound = f"{row.first_toolkit} or newer" if too_new else f"{row.last_toolkit} or older"
            yield _finding(
                "gpu-too-new" if too_new else "gpu-too-old",
                f"the CUDA {cuda} of {path} does not support this GPU",
                [image, Evidence(f"{row.name} needs CUDA {bound}.", basis="declared")],
                "So what uses the image's nvcc or libraries fails.",
                f"start from an image of CUDA {bound}",
            )


def _release(env: Environment, demand: Demand) -> Iterator[catalog.Release]:
    """What pip would take for a pin. An open range depends on the image's Python, and is left."""
    if not demand.name.startswith("cupy-cuda") and not any(
        op in demand.versions for op in ("==", "<", "~")
    ):
        return
    rows = [
        row
        for row in catalog.releases(project_name(demand.name))
        if (row.name, row.os, row.arch) == (demand.name, "linux", env.machine.arch)
        and matches(row.version, demand.versions)
        and ("+" in demand.versions) == ("+" in row.version)
    ]
    yield from sorted(rows, key=lambda row: Version.find(row.version) or Version("0"))[-1:]


def _wheel(env: Environment, stage: Stage, image: Evidence, demand: Demand, final: bool) -> Results:
    for release in (
        _release(env, demand)
        if demand.location != replace(stage.location, text=demand.location.text)
        else ()
    ):
        build, name = release.build, f"{release.name} {release.version}"
        if not (build and build.framework and build.cuda and stage.cuda):
            continue
        facts = [
            image,
            demand.location.fact(f"installs {name}, which was built for CUDA {build.cuda}"),
        ]
        fix = f"start from an image of CUDA {build.cuda}"
        if build.framework == "torch" and stage.compiles and build.cuda.major != stage.cuda.major:
            summary = f"the nvcc of {stage.location.path} does not suit {name}"
            yield _finding("toolkit-mismatch", summary, facts, "So torch refuses to compile.", fix)
        cudnn = stage.cudnn or Version("0")
        links = (k for k in build.links if k.state == "not-looked-for" and not k.optional)
        lost = [k.name for k in links if answered(k, stage.cuda, cudnn, "").state == "missing"]
        if lost and final and "[" not in demand.location.text:
            only_cudnn = all("cudnn" in each for each in lost)
            yield _finding(
                "cudnn-mismatch" if only_cudnn else "cuda-library-missing",
                f"the image of {stage.location.path} lacks libraries that {name} loads",
                [*facts, Evidence(f"The image has no {listed(lost[:3])}.", basis="inferred")],
                "So it falls back to the CPU, or fails on import.",
                fix + (f" with cuDNN {build.cudnn.major}" if build.cudnn else ""),
            )
