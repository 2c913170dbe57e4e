"""The toolkit with which the user's code is to be compiled, and the targets that it accepts."""

from cudafit.catalog.nvidia import cuda as catalog
from cudafit.catalog.nvidia.conda import offers
from cudafit.catalog.specs import frameworks
from cudafit.compat.cuda import cuda_supports_gpu, nvcc_matches
from cudafit.compat.gpu_code import runs
from cudafit.compat.gpus import capabilities, first_toolkit, gpus_to_judge
from cudafit.model.code import Fatbins, target
from cudafit.model.environment import Environment
from cudafit.model.machine import Gpu, Machine
from cudafit.model.package import Build, Package
from cudafit.model.version import Version

# The first version of conda-forge's cuda-libraries-dev that `micromamba search` listed.
FIRST_WITH_HEADERS = Version("12.1")


def base_framework(env: Environment) -> tuple[Package, Build] | None:
    """The one that the code is compiled against. Without a project, one whose builder checks."""
    specs = {spec.name: spec.extensions for spec in frameworks() if spec.extensions}
    checking = [name for name, extensions in specs.items() if extensions.checks_nvcc]
    names = [name for name in env.project.frameworks if name in specs] if env.project else checking
    return next((pair for pair in map(env.framework, names) if pair and pair[1].cuda), None)


def unsupported_gpus(env: Environment, cuda: Version) -> list[Gpu]:
    """A toolkit need not support a later GPU, if the project's flags serve that GPU as they are."""
    groups = [g for g in env.project.flag_groups if g.role == "main"] if env.project else []

    def is_served(capability: Version) -> bool:
        runnable = (g for g in groups if not g.computed and runs(g.images(), capability))
        served = [g for g in runnable if not refused_targets(env, cuda, g.images(chosen=False))]
        return bool(groups) and served == groups

    gpus = ((gpu, gpu.capability) for gpu in gpus_to_judge(env.machine) if gpu.capability)
    return [gpu for gpu, own in gpus if not (cuda_supports_gpu(cuda, own) or is_served(own))]


def has_frameworks_toolkit(env: Environment) -> bool:
    """Whether the machine's CUDA is the very one that the framework was built with."""
    base, own = base_framework(env), env.machine.cuda
    cuda = base[1].cuda if base and base[1].origin.basis != "inferred" else None
    return bool(own and cuda and own.cut(2) == cuda.cut(2))


def toolkit_to_use(env: Environment) -> Version | None:
    """The machine's nvcc if it suits, or else the nearest one that does; None if nothing tells."""
    nvcc, base = env.machine.tool("nvcc"), base_framework(env)
    own, cuda = nvcc.version if nvcc else None, base[1].cuda if base else None
    if own and not unsupported_gpus(env, own) and (not cuda or nvcc_matches(own, cuda)):
        return own
    gpus = capabilities(env.machine)
    versions = (row.version for row in catalog.toolkits())
    able = [each for each in versions if all(cuda_supports_gpu(each, gpu) for gpu in gpus)]
    if cuda:
        return next((v for v in able if nvcc_matches(v, cuda) and not v.below(cuda)), cuda.cut(2))
    if own and able:
        return able[0] if own < able[0] else able[-1]
    return None


def refused_targets(env: Environment, cuda: Version | None, images: Fatbins) -> tuple[Version, ...]:
    """Those that `cuda` cannot compile; without one, those that no CUDA for these GPUs can."""

    def is_refused(capability: Version) -> bool:
        if cuda:
            return not cuda_supports_gpu(cuda, capability)
        row = catalog.architecture(capability)
        return row is not None and row.is_dropped_by(first_toolkit(env.machine))

    targets = {target(name).capability for name in images.sass + images.ptx}
    return tuple(sorted(filter(is_refused, targets)))


def installed_toolkit(machine: Machine, cuda: Version) -> str | None:
    """The folder of a toolkit of that version, with its nvcc."""
    own = [
        t for t in machine.tools or () if t.path and t.version and t.version.cut(2) == cuda.cut(2)
    ]
    nvccs = [tool.path or "" for tool in own if tool.name == "nvcc"]
    roots = (tool.path for tool in own if tool.name == "toolkit" and tool.path)
    return next((root for root in roots if any(nvcc.startswith(root) for nvcc in nvccs)), None)


def conda_toolkit(machine: Machine, cuda: Version) -> Version | None:
    """That toolkit if conda-forge has it for this machine, or the next of its major version."""
    if machine.os in ("windows", "macos") or machine.jetson:
        return None
    rows = offers("cuda-nvcc", "linux", machine.arch or "x86_64")
    versions = sorted(version.cut(2) for row in rows for version in row.versions)
    least = max(cuda.cut(2), FIRST_WITH_HEADERS)
    return next((v for v in versions if v.major == cuda.major and not v < least), None)


def older_gcc(machine: Machine, cuda: Version) -> int | None:
    """The newest gcc that this toolkit accepts, if the machine's own is newer."""
    row, gcc = catalog.toolkit(cuda), machine.tool("gcc")
    limit = row.max_gcc if row else None
    return limit if limit and gcc and gcc.version and gcc.version.major > limit else None
