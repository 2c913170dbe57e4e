"""How to compile a framework for GPUs that no wheel serves."""

from collections.abc import Iterator
from importlib import import_module

from cudafit.catalog.facts import Recipe, rows_for
from cudafit.catalog.lookup import find_builds
from cudafit.catalog.nvidia.cuda import architecture, toolkit, toolkits
from cudafit.catalog.nvidia.cudnn import cudnn_ranges
from cudafit.catalog.specs import spec_of, specs
from cudafit.compat.cuda import cuda_supports_gpu, driver_runs_cuda
from cudafit.compat.gpus import capabilities
from cudafit.evaluate import evaluate
from cudafit.model.environment import Environment, Python
from cudafit.model.errors import InputError
from cudafit.model.machine import Machine
from cudafit.model.plan import Plan, SourceBuild
from cudafit.model.ranges import matches, public, version_key
from cudafit.model.version import Version
from cudafit.resolve.request import (
    Requirements,
    Target,
    by_package,
    other_requirements,
)
from cudafit.rules.phrases import SYSTEMS, gpu_names, listed


def source_plan(requirements: Requirements, target: Target) -> Plan:
    machine, gpus, asked = target.machine, capabilities(target.machine), by_package(requirements)
    name = next(iter(asked), "")
    if len(asked) != 1 or other_requirements(requirements) or not spec_of(name).repository:
        names = listed((spec.name for spec in specs() if spec.repository), "or")
        raise InputError(f"--from-source takes one requirement, for {names}")
    obstacle = f"The catalog has no recipe to build that {name} with CUDA on {SYSTEMS[target.os]}."
    errors = [f.summary for f in evaluate(Environment(machine)).findings if f.severity == "error"]
    for index, (version, recipe) in enumerate(() if errors else _versions(requirements, target)):
        pythons = [p for p in recipe.pythons if target.python is None or p == target.python.cut(2)]
        cuda = next((cuda for cuda in _toolkits(recipe) if _serves(cuda, gpus, machine)), None)
        if cuda and (pythons or not recipe.pythons):
            python = target.python or max(pythons, default=None)
            return _plan(name, version, recipe, cuda, python, target)
        if index == 0 and cuda:
            obstacle = f"{name} {version} cannot be built for Python {target.python}."
        elif index == 0:
            takes = listed(dict.fromkeys(each.major for each in _toolkits(recipe)), "or")
            obstacle = f"{name} {version} builds with CUDA {takes}, "
            obstacle += f"which does not support {gpu_names(machine)} on this driver."
    reason = f"No build would run: {errors[0]}." if errors else obstacle
    env = Environment(machine, Python(target.python))
    return Plan(possible=False, environment=env, reasons=(reason,))


def _versions(requirements: Requirements, target: Target) -> Iterator[tuple[str, Recipe]]:
    for version in dict.fromkeys(public(row.version) for row in find_builds(*requirements)):
        rows = rows_for(Recipe, requirements[0].name, version)
        yield from [(version, row) for row in rows if row.os == target.os][:1]


def _toolkits(recipe: Recipe) -> list[Version]:
    """The tested ones; those that its source accepts; later minors, for a newer GPU."""
    tested = sorted(filter(None, {recipe.cuda, *recipe.cudas}), reverse=True)
    later = (row.version for row in toolkits() if tested and row.version.major == tested[0].major)
    newest_first = (row.version for row in reversed(toolkits()) if recipe.accepts_cuda)
    accepted = (each for each in newest_first if matches(str(each), recipe.accepts_cuda))
    return list(dict.fromkeys([*tested, *accepted, *(v for v in later if v > tested[0])]))


def _serves(cuda: Version, gpus: list[Version], machine: Machine) -> bool:
    supported = all(architecture(each) and cuda_supports_gpu(cuda, each) for each in gpus)
    return supported and driver_runs_cuda(machine, cuda) is not False


def _cudnn(recipe: Recipe, cuda: Version, gpus: list[Version]) -> Version | None:
    """The tested one if it supports the GPUs, or else the first later one that does."""
    floor = recipe.cudnn
    own = (r for r in cudnn_ranges() if r.cuda_major in (None, cuda.major) and r.lowest <= gpus[0])
    rows = (row for row in own if row.highest is None or gpus[-1].major <= row.highest.major)
    if floor is None:
        return max((row.last for row in rows), default=None)
    return min((max(row.first, floor) for row in rows if not row.last.below(floor)), default=None)


def _plan(
    name: str, version: str, recipe: Recipe, cuda: Version, python: Version | None, target: Target
) -> Plan:
    gpus, row = capabilities(target.machine), toolkit(cuda)
    cudnn = _cudnn(recipe, cuda, gpus)
    tools = [f"CUDA Toolkit {cuda}", cudnn and f"cuDNN {cudnn}", recipe.compiler]
    tools += [recipe.bazel and f"Bazel {recipe.bazel}", python and f"Python {python}"]
    build_steps = import_module(f"cudafit.catalog.packages.{name}.recipe").build_steps
    variables, steps = build_steps(version_key(version).release, cuda, cudnn, gpus, target.machine)
    reasons = [f"CUDA {cuda} can compile for compute capability {listed(gpus)}."]
    if row and row.max_gcc and target.os == "linux":
        reasons.append(f"Its nvcc accepts gcc up to {row.max_gcc}.")
    warnings = ["cudafit has not run this build; it follows upstream's instructions."]
    if cuda not in (recipe.cuda, *recipe.cudas):
        warnings.append(f"This release was not tested with CUDA {cuda}, and may need patches.")
    components = {"python": python, "cuda": cuda, "cudnn": cudnn, "bazel": recipe.bazel}
    components[name] = Version.find(version)
    return Plan(
        possible=True,
        environment=Environment(target.machine, Python(python)),
        components=tuple((part, str(value)) for part, value in components.items() if value),
        reasons=tuple(reasons),
        warnings=tuple(warnings),
        source_build=SourceBuild(
            project=name,
            repository=spec_of(name).repository or "",
            tag=f"v{version}",
            tools=tuple(str(tool) for tool in tools if tool),
            variables=tuple(variables.items()),
            steps=steps,
        ),
    )
