"""Packages that have no GPU wheel on PyPI: upstream's page of wheels, or a build from source."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.catalog.nvidia.cuda import toolkits
from cudafit.catalog.specs import FromSource, spec_of
from cudafit.compat.cuda import cuda_supports_gpu, driver_cuda_version, nvcc_matches
from cudafit.compat.gpus import capabilities
from cudafit.model.action import Compile, Download, Setup, SetVariable
from cudafit.model.machine import Machine
from cudafit.model.package import Package
from cudafit.model.ranges import matches, version_key
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.resolve.request import Requirements, Target, is_for_gpu

# Without isolation, pip installs nothing for the build.
_BUILD_TOOLS = tuple(map(Requirement, ("setuptools", "wheel", "packaging", "ninja")))


def limits_for_wheels(requirements: Requirements) -> list[Requirement]:
    """The framework's versions for which upstream has wheels of the requested packages."""
    own = ((spec_of(each.name), each) for each in requirements if not each.is_constraint)
    return [
        Requirement(spec.builds_on, spec.from_source.wheels_for)
        for spec, each in own
        if spec.builds_on and spec.from_source and spec.from_source.wheels and is_for_gpu(each)
    ]


def with_source_builds(setup: Setup, frameworks: dict[str, Package], target: Target) -> Setup:
    """Takes such packages out of the pins, and adds the way to install each."""
    for pin in setup.pins:
        spec = spec_of(pin.name)
        if not (spec.from_source and is_for_gpu(pin)):
            continue
        way, framework = spec.from_source, frameworks.get(spec.builds_on or "")
        others = tuple(each for each in setup.pins if each is not pin)
        cuda = _toolkit(way, framework, target.machine)
        if framework and (page := _page_of_wheels(way, framework, target)):
            setup = replace(setup, pins=(*others, replace(pin, find_links=page)))
        elif way.by_conda and target.via in ("conda", "docker"):
            specs = pin.name + pin.specifier, way.by_conda, f"cuda-version<{cuda.major + 1}"
            setup = replace(setup, pins=others, conda=(*setup.conda, *specs))
        else:
            tools = (tool for tool in _BUILD_TOOLS if tool.name not in {p.name for p in others})
            pins = (*others, *(tools if spec.builds_on else ()))
            build = _compile(pin, way, target.machine)
            setup = replace(setup, pins=pins, compiled=(*setup.compiled, build))
            setup = _with_toolkit(setup, cuda, target)
    return setup


def _page_of_wheels(way: FromSource, framework: Package, target: Target) -> str | None:
    cuda = framework.build.cuda if framework.build and framework.installer != "conda" else None
    is_served = target.machine.arch in (None, "x86_64") and not target.only_pypi
    if not (way.wheels and cuda and is_served and matches(framework.version, way.wheels_for)):
        return None
    minor = ".".join(map(str, version_key(framework.version).release[:2]))
    return way.wheels.format(framework=minor, cuda=f"{cuda.major}{cuda.minor}")


def _toolkit(way: FromSource, framework: Package | None, machine: Machine) -> Version:
    """The machine's own if it suits; else the framework's, or the newest that the driver knows."""
    gpus, newest = capabilities(machine), driver_cuda_version(machine)
    base = framework.build.cuda if framework and framework.build else None

    def suits(cuda: Version) -> bool:
        if not all(cuda_supports_gpu(cuda, gpu) for gpu in gpus):
            return False
        if base:
            return cuda.cut(2) == base.cut(2) if way.needs_same_cuda else nvcc_matches(cuda, base)
        return not (newest and newest.major < cuda.major)

    if machine.cuda and suits(machine.cuda):
        return machine.cuda.cut(2)
    able = [row.version for row in toolkits() if suits(row.version)] or [toolkits()[-1].version]
    if base:
        return next((each for each in able if not each.below(base)), base.cut(2))
    return max((each for each in able if not (newest and newest.below(each))), default=able[0])


def _compile(pin: Requirement, way: FromSource, machine: Machine) -> Compile:
    gpus, framework = capabilities(machine), spec_of(pin.name).builds_on

    def variables() -> Iterator[tuple[str, str]]:
        numbers = ";".join(f"{gpu.major}{gpu.minor}" for gpu in gpus) or "native"
        yield from ((k, value.format(architectures=numbers)) for k, value in way.variables.items())
        if gpus and (extensions := spec_of(framework).extensions) and extensions.arch_variable:
            yield extensions.arch_variable, ";".join(map(str, gpus))

    source = replace(pin, url=way.url) if way.url and not pin.specifier else pin
    return Compile(source, tuple(variables()), needs_framework=bool(framework))


def _with_toolkit(setup: Setup, cuda: Version, target: Target) -> Setup:
    if Download(cuda) in setup.system or (
        target.machine.cuda and target.machine.cuda.cut(2) == cuda
    ):
        return setup
    setup = replace(setup, system=(*setup.system, Download(cuda)))
    if target.os == "windows":
        # NVIDIA's installer sets CUDA_PATH and PATH itself.
        return setup
    root, last = Download(cuda).folder, setup.compiled[-1]
    homes = ("CUDA_HOME", root), ("CUDACXX", f"{root}/bin/nvcc")
    compiled = (*setup.compiled[:-1], replace(last, variables=(*homes, *last.variables)))
    # A framework loads CUDA's libraries for its extensions; any other package needs the toolkit's.
    path = () if last.needs_framework else (SetVariable("LD_LIBRARY_PATH", (f"{root}/lib64",)),)
    return replace(setup, compiled=compiled, variables=(*setup.variables, *path))
