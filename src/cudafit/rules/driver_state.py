"""Whether a driver is installed, loaded, reachable and of one piece."""

from __future__ import annotations

from msgspec.structs import replace

from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.machine import Machine
from cudafit.model.report import Confidence, Finding, Fix
from cudafit.rules.base import Results, Rule, take_off
from cudafit.rules.visibility import all_hidden

# From nvml.h and cuda.h.
_NVML_MISMATCH = 18
_CUDA_STUB, _CUDA_NO_DEVICE, _CUDA_INVALID_DEVICE = 34, 100, 101
_CUDA_NOT_READY, _CUDA_MISMATCH, _CUDA_COMPAT_REFUSED = 802, 803, 804
_WSL_LIBRARIES = "/usr/lib/wsl/"

_PAGES = {
    "driver-unavailable": """\
There is a GPU, but programs cannot reach a working driver. The CUDA toolkit and the driver are
separate things: no pip or conda package brings the driver.

You may see: "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver",
"libcuda.so.1: cannot open shared object file", "Found no NVIDIA driver", or "CUDA driver is a stub
library".

The usual causes: no driver is installed; its kernel module did not load after a kernel update or
under Secure Boot; nouveau holds the card; a container was started without GPUs; a toolkit's stubs
folder is on LD_LIBRARY_PATH; WSL is version 1, or has a Linux driver installed inside it.

What to do: the finding names the cause that it saw. Under WSL, install only the Windows driver.
""",
    "driver-library-mismatch": """\
The driver has two halves, a kernel module and libraries, which must be of exactly one version.

You may see: "Failed to initialize NVML: Driver/library version mismatch", CUDA error 803 ("system
has unsupported display driver / cuda driver combination") or 804 ("forward compatibility was
attempted on non supported HW").

The usual causes: the driver was upgraded, perhaps unattended, and the old module is still running;
or a container's cuda-compat library is loaded, which GeForce cards do not support.

What to do: reboot. For a compat library, take its folder off the search path.
""",
}


def check(env: Environment) -> Results:
    machine = env.machine
    driver = machine.driver
    if machine.gpus == () and driver.failure is None and driver.kernel_module is None:
        return
    if finding := _mismatch(machine) or _wrong_library(machine) or _unreachable(machine):
        yield finding
    elif driver.failure:
        # Many GPUs without persistence mode can also take that long, so this is no verdict.
        yield Gap(f"{driver.failure}, so it is not known whether the driver works.", "driver")
        fix = Fix(
            "try nvidia-smi; if that fails too, look for Xid errors in the system log, and reboot"
        )
        facts = [Evidence(f"{driver.failure}.")]
        silent = _finding("the driver does not respond", facts, fix, confidence="possible")
        yield replace(silent, severity="warning", effect="So programs may hang or crash alike.")


def _finding(
    summary: str,
    facts: list[Evidence],
    *fixes: Fix,
    code: str = "driver-unavailable",
    confidence: Confidence = "certain",
) -> Finding:
    effect = "So CUDA cannot start, and programs see no GPU."
    return Finding(
        code=code,
        confidence=confidence,
        summary=summary,
        evidence=tuple(facts),
        effect=effect,
        fixes=fixes,
        layer="driver",
    )


def _answers(machine: Machine) -> list[Evidence]:
    statuses = {"NVML": machine.driver.nvml_error, "CUDA": machine.driver.cuda_error}
    return [
        Evidence(f'{who} answers "{s.text}" (error {s.code}).') for who, s in statuses.items() if s
    ]


def _loaded(machine: Machine) -> list[Evidence]:
    library = machine.driver.library
    if library is None:
        return []
    facts = [Evidence(f"Programs load {library.path}, found through {library.via}.", library.path)]
    return facts + [Evidence(f"That hides {path}.", path) for path in library.shadowed]


def _mismatch(machine: Machine) -> Finding | None:
    driver, library = machine.driver, machine.driver.library
    cuda = driver.cuda_error.code if driver.cuda_error else None
    refused = cuda in (_CUDA_MISMATCH, _CUDA_COMPAT_REFUSED)
    module, own = driver.kernel_module, library and library.version
    if library and library.kind == "compat":
        newer = own and (running := module or driver.version) and own.major > running.major
        geforce = [
            gpu.name for gpu in machine.gpus or () if "GeForce" in gpu.name and not gpu.visible
        ]
        if not (refused or (geforce and newer)):
            return None
        facts = _loaded(machine) + _answers(machine)
        facts += [
            Evidence(f"It does not support the {name}.", basis="inferred") for name in geforce[:1]
        ]
        fix = take_off(library)
        summary = "a forward-compatibility libcuda is loaded, which does not work here"
        return _finding(summary, facts, fix, code="driver-library-mismatch")
    differ = module and own and module != own
    if not (differ or refused or (driver.nvml_error and driver.nvml_error.code == _NVML_MISMATCH)):
        return None
    facts = _answers(machine)
    if differ and library:
        facts.append(
            Evidence(f"The running kernel module is {module}.", "/proc/driver/nvidia/version")
        )
        facts.append(Evidence(f"The library {library.path} is {own}.", library.path))
    fixes = [Fix("reboot, so that the upgraded kernel module is loaded")]
    if differ and library and any(path.endswith(f".{module}") for path in library.shadowed):
        fixes.insert(0, take_off(library))
    summary = "the driver's kernel module and its libraries are of different versions"
    return _finding(summary, facts, *fixes, code="driver-library-mismatch")


def _wrong_library(machine: Machine) -> Finding | None:
    library, error = machine.driver.library, machine.driver.cuda_error
    if library is None:
        return None
    summary = "the toolkit's stub libcuda is loaded, not the driver's"
    if library.kind == "stub":
        stub = Evidence("That file is only for linking; every call to it fails.")
        fixes = [take_off(library)] + [_install(machine)] * (not library.shadowed)
        return _finding(summary, [*_loaded(machine), stub], *fixes)
    if error and error.code == _CUDA_STUB:
        fix = Fix("take every stubs folder off LD_LIBRARY_PATH and LD_PRELOAD")
        return _finding(summary, _answers(machine), fix, confidence="likely")
    if machine.os == "wsl" and not library.path.startswith(_WSL_LIBRARIES):
        hidden = any(path.startswith(_WSL_LIBRARIES) for path in library.shadowed)
        if hidden and library.version and not any(gpu.visible for gpu in machine.gpus or ()):
            fix = Fix("uninstall the Linux NVIDIA driver packages; WSL uses the Windows driver")
            summary = "a Linux driver inside WSL hides the Windows one"
            return _finding(summary, _loaded(machine), fix)
    return None


def _unreachable(machine: Machine) -> Finding | None:
    driver = machine.driver
    cuda = driver.cuda_error.code if driver.cuda_error else None
    cards = [
        Evidence(f"The machine has a GPU: {gpu.name} ({gpu.origin.text}).", gpu.origin.path)
        for gpu in (machine.gpus or ())[:1]
    ]
    if machine.wsl_version == 1:
        fix = Fix("convert it, from PowerShell", ("wsl --set-version DISTRIBUTION 2",))
        return _finding("WSL 1 has no access to GPUs", [Evidence("The kernel is WSL 1's.")], fix)
    if driver.library_searched is not None:
        name = "nvcuda.dll" if machine.os == "windows" else "libcuda.so.1"
        facts = [*cards, Evidence(f"The loader finds no {name}, which comes with the driver.")]
        facts += [Evidence(f"Looked in {f}.", f, detail=True) for f in driver.library_searched]
        summary = (
            "the driver's CUDA library is missing"
            if driver.version
            else "no NVIDIA driver is installed"
        )
        if machine.container:
            summary = "this container was not given the GPU driver"
        return _finding(summary, facts, _install(machine))
    works = any(gpu.visible for gpu in machine.gpus or ())
    if driver.version and cuda in (_CUDA_NO_DEVICE, _CUDA_INVALID_DEVICE) and all_hidden(machine):
        return None
    if works or not (cuda or (driver.nvml_error and not machine.jetson)):
        return None
    facts = cards + _answers(machine)
    if cuda == _CUDA_NOT_READY:
        fix = Fix("start the NVSwitch service", ("sudo systemctl start nvidia-fabricmanager",))
        return _finding(
            "the driver is waiting for the fabric manager", facts, fix, confidence="likely"
        )
    if driver.nouveau:
        fix = Fix("blacklist nouveau, rebuild the initramfs and reboot")
        return _finding("nouveau holds the GPU, not NVIDIA's driver", facts, fix)
    if machine.os == "linux" and not (driver.version or driver.kernel_module or machine.container):
        fix = Fix(
            "load it; if that fails, rebuild it for this kernel, and check Secure Boot",
            ("sudo modprobe nvidia",),
        )
        return _finding("the driver's kernel module is not loaded", facts, fix)
    fixes = [_install(machine)] if machine.container or machine.slurm == "job" else []
    return _finding("the driver fails to start CUDA", facts, *fixes, Fix("reboot"))


def _install(machine: Machine) -> Fix:
    if machine.container:
        option = {
            "Apptainer": "--nv",
            "Podman": "--device nvidia.com/gpu=all",
            "Kubernetes": "a limit of nvidia.com/gpu: 1",
        }.get(machine.container, "--gpus all")
        if machine.driver.version and machine.driver.library_searched is not None:
            option = "NVIDIA_DRIVER_CAPABILITIES=compute,utility"
        return Fix(f"start the container with {option}")
    if machine.slurm == "job":
        return Fix("ask Slurm for a GPU, with --gres=gpu:1")
    if machine.os == "wsl":
        return Fix(
            "install NVIDIA's driver on Windows, not inside WSL, and restart WSL",
            ("wsl --shutdown",),
        )
    if machine.jetson:
        return Fix("install JetPack's driver package, nvidia-l4t-cuda")
    return Fix("install NVIDIA's driver, and reboot")


RULE = Rule(check, _PAGES)
