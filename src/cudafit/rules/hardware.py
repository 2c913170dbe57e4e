"""Whether there is a GPU with memory to spare, and a CPU that the packages can run on."""

from cudafit.catalog.facts import Needs, rows_for
from cudafit.compat.gpus import visible_gpus
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Gpu
from cudafit.model.outcome import Failed, Outcomes, Passed, Unknown, failed_or_passed
from cudafit.model.package import Build, Package
from cudafit.model.problem import Description, PackageProblem, Problem, Severity
from cudafit.rules.phrases import declared

# A CUDA context alone takes some hundreds of MiB.
_NO_ROOM_MIB, _LITTLE_ROOM_MIB = 256, 1024


class NoGpu(Problem, frozen=True):
    severity: Severity
    code, layer = "no-gpu", "gpu"

    def describe(self, env: Environment) -> Description:
        machine = env.machine
        seen = "macOS has no CUDA." if machine.os == "macos" else "No NVIDIA GPU is on the PCI bus."
        example = 'cudafit check --gpu "RTX 4090" --driver 570.133.07'
        fixes = [Fix("describe the machine that this environment will run on", (example,))]
        fixes.append(Fix("see what a diagnosis looks like", ("cudafit check --example",)))
        if machine.slurm:
            fixes.insert(0, Fix("check from a GPU node", ("srun --gres=gpu:1 cudafit check",)))
        elif machine.container and self.severity == "error":
            fixes.append(Fix("if the host has a GPU, start the container with --gpus all"))
        effect = "So nothing can run on a GPU here."
        return Description("this machine has no NVIDIA GPU", [Evidence(seen)], effect, fixes)


class GpuMemoryFull(Problem, frozen=True):
    gpu: Gpu
    severity: Severity
    code, layer, confidence = "out-of-memory", "gpu", "likely"

    def describe(self, env: Environment) -> Description:
        return Description(
            f"the memory of the {self.gpu.name} is nearly all in use",
            [Evidence(f"{self.gpu.free_mib} MiB of its {self.gpu.total_mib} MiB are free.")],
            "So a program that starts now may fail, often with a cuDNN or cuBLAS error.",
            [Fix("find the process that holds it, and wait for it or end it", ("nvidia-smi",))],
        )


class CpuFeatureMissing(PackageProblem, frozen=True):
    feature: str
    source: str
    code = "cpu-unsupported"

    def describe(self, env: Environment) -> Description:
        return Description(
            f"{self.name} {self.reason(env)}",
            [
                declared(f"{self.package} is compiled for {self.feature} ({self.source})."),
                Evidence(f"The CPU does not list {self.feature} among its features."),
            ],
            'So the import fails, often with only "Illegal instruction".',
            [
                Fix("in a virtual machine, choose the host's CPU type"),
                Fix(f"build {self.name} from source on this machine"),
            ],
        )

    def reason(self, env: Environment) -> str:
        return f"needs {self.feature}, which this CPU lacks"


def gpu_present(env: Environment) -> Outcomes:
    gpus, driver = env.machine.gpus, env.machine.driver
    # A hung driver lists no GPU either, and that is no proof that there is none.
    if gpus == () and driver.failure is None and driver.kernel_module is None:
        is_needed = any(build.framework or build.modules for _, build in env.gpu_builds())
        yield Failed(NoGpu("error" if is_needed else "warning"))
    if not gpus and (gpus is None or driver.failure or driver.kernel_module):
        yield Unknown("gpu", "The GPU is not known; name it with --gpu.")
    for gpu in gpus or ():
        text = f"The compute capability of the {gpu.name} is not known; give it with --gpu."
        yield Passed() if gpu.capability else Unknown("gpu", text)


def gpu_memory(env: Environment) -> Outcomes:
    gpus = visible_gpus(env.machine)
    all_full = all(gpu.free_mib is not None and gpu.free_mib < _NO_ROOM_MIB for gpu in gpus)
    limits = ((gpu, min(_LITTLE_ROOM_MIB, (gpu.total_mib or 0) // 4)) for gpu in gpus)
    own = (gpu for gpu, limit in limits if gpu.free_mib is not None and gpu.free_mib < limit)
    return failed_or_passed(GpuMemoryFull(gpu, "error" if all_full else "warning") for gpu in own)


def cpu_features(env: Environment, package: Package, build: Build) -> Outcomes:
    flags = env.machine.cpu_flags
    # The catalog describes upstream's own wheels.
    is_upstreams = build.framework and not build.local and package.installer != "conda"
    if flags is None or env.machine.arch != "x86_64" or not is_upstreams:
        return [Passed()]
    rows = (r for r in rows_for(Needs, package.name, package.version) if r.cpu_flag not in flags)
    lacking = (CpuFeatureMissing(package, r.cpu_flag.upper(), r.source) for r in rows if r.cpu_flag)
    return failed_or_passed(lacking, *["cpu-unsupported"] if "avx2" in flags else [])
