"""Whether there is a GPU, with memory to spare, and a CPU that the packages can run on."""

from __future__ import annotations

from cudafit.catalog.packages import needs
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.machine import Machine
from cudafit.model.report import Finding, Fix
from cudafit.rules.base import Results, Rule, has_gpu_software
from cudafit.rules.gpus import visible_gpus

# A CUDA context alone takes some hundreds of MiB.
_NO_ROOM_MIB, _LITTLE_ROOM_MIB = 256, 1024

_PAGES = {
    "no-gpu": """\
The machine has no NVIDIA GPU: the driver lists none, and none is on the PCI bus. That is normal
for a Mac, a cluster's login node, a build server, or a virtual machine to which no card is passed.

You may see: "Found no NVIDIA driver on your system", or "failed call to cuInit".

What to do: run on a machine that has a GPU. To judge this environment against that machine from
here, describe it: `cudafit check --gpu "RTX 4090" --driver 570.133.07`
""",
    "out-of-memory": """\
The GPU's memory is used up. A program that starts now cannot even set up cuDNN or cuBLAS, and
their messages often do not mention memory.

You may see: "CUDA out of memory", CUBLAS_STATUS_NOT_INITIALIZED, CUDNN_STATUS_INTERNAL_ERROR, or
"Failed to get convolution algorithm".

What to do: nvidia-smi lists the processes that hold the memory; a notebook left running is the
usual one. TensorFlow and JAX take most of the memory at start unless TF_FORCE_GPU_ALLOW_GROWTH=true
or XLA_PYTHON_CLIENT_PREALLOCATE=false is set.
""",
    "cpu-unsupported": """\
The package was compiled for CPU instructions that this processor lacks, most often AVX. A virtual
machine may hide them even where the real processor has them.

You may see: "Illegal instruction (core dumped)" on import, a notebook's kernel that dies without a
word, or on Windows "DLL load failed" with an initialisation error.

What to do: in a virtual machine, choose the host's CPU type. Otherwise build the package from
source on this machine.
""",
}


def check(env: Environment) -> Results:
    machine = env.machine
    if machine.gpus == () and not _driver_sees_trouble(machine):
        yield _no_gpu(env)
    elif machine.gpus is None:
        yield Gap("The GPU is not known; name it with --gpu.", "gpu")
    for gpu in machine.gpus or ():
        if gpu.capability is None:
            yield Gap(
                f"The compute capability of the {gpu.name} is not known; give it with --gpu.", "gpu"
            )
    yield from _memory(machine)
    yield from _cpu(env)


def _driver_sees_trouble(machine: Machine) -> bool:
    """A hung driver lists no GPU either, and that is no proof that there is none."""
    return machine.driver.failure is not None or machine.driver.kernel_module is not None


def _no_gpu(env: Environment) -> Finding:
    machine = env.machine
    seen = "macOS has no CUDA." if machine.os == "macos" else "No NVIDIA GPU is on the PCI bus."
    fixes = [
        Fix(
            "describe the machine that this environment will run on",
            ('cudafit check --gpu "RTX 4090" --driver 570.133.07',),
        ),
        Fix("see what a diagnosis looks like", ("cudafit check --example",)),
    ]
    if machine.slurm:
        fixes.insert(0, Fix("check from a GPU node", ("srun --gres=gpu:1 cudafit check",)))
    elif machine.container and has_gpu_software(env):
        fixes.append(Fix("if the host has a GPU, start the container with --gpus all"))
    return Finding(
        code="no-gpu",
        severity="error" if has_gpu_software(env) else "warning",
        summary="this machine has no NVIDIA GPU",
        evidence=(Evidence(seen),),
        effect="So nothing can run on a GPU here.",
        fixes=tuple(fixes),
        layer="gpu",
    )


def _memory(machine: Machine) -> Results:
    gpus = visible_gpus(machine)
    all_full = all(gpu.free_mib is not None and gpu.free_mib < _NO_ROOM_MIB for gpu in gpus)
    for gpu in gpus:
        free, total = gpu.free_mib, gpu.total_mib
        if free is not None and total and free < min(_LITTLE_ROOM_MIB, total // 4):
            yield Finding(
                code="out-of-memory",
                severity="error" if all_full else "warning",
                confidence="likely",
                summary=f"the memory of the {gpu.name} is nearly all in use",
                evidence=(Evidence(f"{free} MiB of its {total} MiB are free."),),
                effect="So a program that starts now may fail, often with a cuDNN or cuBLAS error.",
                fixes=(Fix("find the process that holds it, and wait or end it", ("nvidia-smi",)),),
                layer="gpu",
            )


def _cpu(env: Environment) -> Results:
    flags = env.machine.cpu_flags
    if flags is None or env.machine.arch != "x86_64":
        return
    for package, build in env.builds():
        # The catalog speaks of the makers' own wheels.
        if build.local or package.installer == "conda" or not build.framework:
            continue
        for row in needs(package.name, package.version):
            if row.cpu_flag and row.cpu_flag not in flags:
                flag = row.cpu_flag.upper()
                yield Finding(
                    code="cpu-unsupported",
                    summary=f"{package.name} needs {flag}, which this CPU lacks",
                    evidence=(
                        Evidence(
                            f"{package} is compiled for {flag} ({row.source}).", basis="declared"
                        ),
                        Evidence(f"The CPU does not list {flag} among its features."),
                    ),
                    effect='So the import fails, often with only "Illegal instruction".',
                    fixes=(
                        Fix("in a virtual machine, choose the host's CPU type"),
                        Fix(f"build {package.name} from source on this machine"),
                    ),
                    layer="package",
                    subject=package.name,
                )


RULE = Rule(check, _PAGES)
