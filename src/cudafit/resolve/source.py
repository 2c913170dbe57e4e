"""How to compile TensorFlow or PyTorch for GPUs that no wheel serves."""

from __future__ import annotations

from collections.abc import Iterator

from cudafit.catalog.cuda import architecture, toolkit, toolkits
from cudafit.catalog.cudnn import cudnn_ranges
from cudafit.catalog.packages import matches
from cudafit.catalog.recipes import Recipe, recipes
from cudafit.catalog.releases import releases
from cudafit.model.environment import Environment, Python
from cudafit.model.errors import InputError
from cudafit.model.plan import Plan, SourceBuild
from cudafit.model.requirement import public
from cudafit.model.version import Version
from cudafit.resolve.ranges import order
from cudafit.resolve.reasons import SYSTEMS, gpu_names
from cudafit.resolve.request import Request, Target, Want
from cudafit.rules.base import listed
from cudafit.rules.driver_age import runs_cuda
from cudafit.rules.gpus import capabilities
from cudafit.rules.judge import judge

_REPOSITORIES = {
    "tensorflow": "https://github.com/tensorflow/tensorflow",
    "torch": "https://github.com/pytorch/pytorch",
}


def source_plan(request: Request, target: Target) -> Plan:
    if len(request.wants) != 1 or request.others or request.wants[0].project not in _REPOSITORIES:
        raise InputError("--from-source takes one requirement, for tensorflow or torch")
    want, machine = request.wants[0], target.machine
    gpus = capabilities(machine)
    if faults := [f.summary for f in judge(Environment(machine)).findings if f.severity == "error"]:
        return Plan(
            possible=False,
            environment=Environment(machine),
            reasons=(f"No build would run: {faults[0]}.",),
        )
    obstacle = f"The catalog has no recipe for {want} with CUDA on {SYSTEMS[target.os]}."
    for index, (version, recipe) in enumerate(_versions(want, target)):
        pythons = [p for p in recipe.pythons if target.python is None or p == target.python.cut(2)]
        cuda = next((cuda for cuda in _toolkits(recipe) if _serves(cuda, gpus, target)), None)
        if cuda and (pythons or not recipe.pythons):
            python = target.python or max(pythons, default=None)
            return _plan(want.project, version, recipe, cuda, python, gpus, target)
        if index == 0:
            takes = listed(dict.fromkeys(each.major for each in _toolkits(recipe)), "or")
            obstacle = f"{want.project} {version} cannot be built for Python {target.python}."
            if cuda is None:
                obstacle = f"{want.project} {version} builds with CUDA {takes}, "
                obstacle += f"which does not serve {gpu_names(machine)} on this driver."
    return Plan(
        possible=False, environment=Environment(machine, Python(target.python)), reasons=(obstacle,)
    )


def _versions(want: Want, target: Target) -> Iterator[tuple[str, Recipe]]:
    known = {public(row.version) for row in releases(want.project) if want.admits(row)}
    rows = [row for row in recipes(want.project) if row.os == target.os]
    for version in sorted(known, key=order, reverse=True):
        if recipe := next((row for row in rows if row.covers(want.project, version)), None):
            yield version, recipe


def _toolkits(recipe: Recipe) -> list[Version]:
    """The tested ones; those that its source accepts; later minors, which may know a newer GPU."""
    tested = sorted(filter(None, {recipe.cuda, *recipe.cudas}), reverse=True)
    later = (row.version for row in toolkits() if tested and row.version.major == tested[0].major)
    accepted = (
        row.version
        for row in reversed(toolkits())
        if recipe.accepts_cuda and matches(str(row.version), recipe.accepts_cuda)
    )
    return list(dict.fromkeys([*tested, *accepted, *(v for v in later if v > tested[0])]))


def _serves(cuda: Version, gpus: list[Version], target: Target) -> bool:
    rows = [architecture(capability) for capability in gpus]
    return runs_cuda(target.machine, cuda) is not False and all(
        row and row.is_known_to(cuda) for row in rows
    )


def _cudnn(recipe: Recipe, cuda: Version, gpus: list[Version]) -> Version | None:
    """The tested one if it supports the GPUs, or else the first later one that does."""
    floor = recipe.cudnn
    rows = (
        row
        for row in cudnn_ranges()
        if row.cuda_major in (None, cuda.major) and row.lowest <= gpus[0]
        if row.highest is None or gpus[-1].major <= row.highest.major
    )
    if floor is None:
        return max((row.last for row in rows), default=None)
    return min((max(row.first, floor) for row in rows if not row.last.below(floor)), default=None)


def _plan(
    project: str,
    version: str,
    recipe: Recipe,
    cuda: Version,
    python: Version | None,
    gpus: list[Version],
    target: Target,
) -> Plan:
    cudnn, row = _cudnn(recipe, cuda, gpus), toolkit(cuda)
    tools = [f"CUDA Toolkit {cuda}", cudnn and f"cuDNN {cudnn}", recipe.compiler]
    tools += [recipe.bazel and f"Bazel {recipe.bazel}", python and f"Python {python}"]
    if project == "torch":
        variables, steps = _torch(gpus)
    else:
        variables, steps = _tensorflow(order(version).release, cuda, cudnn, gpus, target)
    build = SourceBuild(
        project=project,
        repository=_REPOSITORIES[project],
        tag=f"v{version}",
        tools=tuple(str(tool) for tool in tools if tool),
        variables=tuple(variables.items()),
        steps=steps,
    )
    reasons = [f"CUDA {cuda} can compile for compute capability {listed(gpus)}."]
    if row and row.max_gcc and target.os == "linux":
        reasons.append(f"Its nvcc accepts gcc up to {row.max_gcc}.")
    warnings = [
        "cudafit has not run this build; it follows the makers' instructions for this release."
    ]
    if cuda not in (recipe.cuda, *recipe.cudas):
        warnings.append(
            f"This release was not tested with CUDA {cuda}, and may need patches for it."
        )
    components = {
        "python": python,
        "cuda": cuda,
        "cudnn": cudnn,
        "bazel": recipe.bazel,
        project: version,
    }
    return Plan(
        possible=True,
        environment=Environment(target.machine, Python(python)),
        components=tuple((name, str(value)) for name, value in components.items() if value),
        reasons=tuple(reasons),
        warnings=tuple(warnings),
        source_build=build,
    )


_Steps = tuple[dict[str, str], tuple[tuple[str, ...], ...]]


def _torch(gpus: list[Version]) -> _Steps:
    pip = ("python", "-m", "pip", "install")
    variables = {"USE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": ";".join(map(str, gpus))}
    return variables, (
        (*pip, "-r", "requirements.txt", "cmake", "ninja"),
        (*pip, "--no-build-isolation", "-v", "."),
    )


def _tensorflow(
    release: tuple[int, ...],
    cuda: Version,
    cudnn: Version | None,
    gpus: list[Version],
    target: Target,
) -> _Steps:
    """The eras are set out in catalog/data/recipes.toml."""
    windows, flags = target.os == "windows", target.machine.cpu_flags
    # With the CPU unknown, the compiler's own default runs everywhere.
    cpu = "-Wno-sign-compare" if flags is None else "-march=native"
    if windows:
        best = (f"/arch:{name.upper()}" for name in ("avx2", "avx") if name in (flags or ()))
        cpu = next(best, "/O2")
    prefix = "HERMETIC" if release >= (2, 18) else "TF"
    variables = {"TF_NEED_CUDA": "1", "CC_OPT_FLAGS": cpu}
    variables[f"{prefix}_CUDA_COMPUTE_CAPABILITIES"] = ",".join(map(str, gpus))
    if prefix == "TF":
        variables |= {
            "TF_CUDA_VERSION": str(cuda),
            **({"TF_CUDNN_VERSION": str(cudnn.major)} if cudnn else {}),
        }
    else:
        # Its own download knows few toolkits, so the installed one is used.
        variables |= {
            "HERMETIC_CUDA_VERSION": f"{cuda}.0",
            "LOCAL_CUDA_PATH": f"/usr/local/cuda-{cuda}",
        }
        variables |= {"HERMETIC_CUDNN_VERSION": f"{cudnn.cut(2)}.0"} if cudnn else {}
    build = ("bazel", "build", "--config=opt", "--config=cuda")
    package = "tensorflow/tools/pip_package"
    configure = ("python", "configure.py") if release >= (1, 4) else ("./configure",)
    if release >= (2, 17):
        wheel = ["--config=cuda_wheel"] * (release >= (2, 18))
        wheel += ["--repo_env=USE_PYWRAP_RULES=1"] * (release >= (2, 20))
        return variables, (
            configure,
            (*build, *wheel, f"//{package}:wheel", "--repo_env=WHEEL_NAME=tensorflow"),
        )
    script = f"bazel-bin/{package}/build_pip_package"
    script = script.replace("/", "\\") if windows else f"./{script}"
    return variables, (
        configure,
        (
            *build,
            *["--define=no_tensorflow_py_deps=true"] * windows,
            f"//{package}:build_pip_package",
        ),
        (script, "dist"),
    )
