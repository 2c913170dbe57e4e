"""Whether a driver is installed, loaded and reachable, and its parts are of one version."""

from typing import Literal

from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Machine
from cudafit.model.outcome import Failed, Outcomes, Passed, Unknown
from cudafit.model.problem import Confidence, Description, Problem
from cudafit.rules.phrases import take_off, with_origin
from cudafit.rules.visibility import all_hidden

# From nvml.h and cuda.h.
_NVML_MISMATCH = 18
_CUDA_STUB, _CUDA_NO_DEVICE, _CUDA_INVALID_DEVICE = 34, 100, 101
_CUDA_NOT_READY, _CUDA_MISMATCH, _CUDA_COMPAT_REFUSED = 802, 803, 804
_WSL_LIBRARIES = "/usr/lib/wsl/"
_EFFECT = "So CUDA cannot start, and programs see no GPU."


class DriverVersionsDiffer(Problem, frozen=True):
    code, layer = "driver-library-mismatch", "driver"

    def describe(self, env: Environment) -> Description:
        module, library = env.machine.driver.kernel_module, env.machine.driver.library
        facts = _errors(env.machine)
        fixes = [Fix("reboot, so that the upgraded kernel module is loaded")]
        if module and library and library.version and module != library.version:
            facts += [
                Evidence(f"The running kernel module is {module}.", "/proc/driver/nvidia/version"),
                Evidence(f"The library {library.path} is {library.version}.", library.path),
            ]
            if any(path.endswith(f".{module}") for path in library.shadowed):
                fixes.insert(0, take_off(library))
        summary = "the driver's kernel module and its libraries are of different versions"
        return Description(summary, facts, _EFFECT, fixes)


class CompatLibraryRefused(Problem, frozen=True):
    geforce: str | None
    """The name of a GeForce card in the machine; forward compatibility supports none."""
    code, layer = "driver-library-mismatch", "driver"

    def describe(self, env: Environment) -> Description:
        facts, library = _loaded(env.machine) + _errors(env.machine), env.machine.driver.library
        if self.geforce:
            facts.append(Evidence(f"It does not support the {self.geforce}.", basis="inferred"))
        summary = "a forward-compatibility libcuda is loaded, which does not work here"
        return Description(summary, facts, _EFFECT, [take_off(library)] if library else [])


class WrongDriverLibrary(Problem, frozen=True):
    kind: Literal["stub", "linux-in-wsl"]
    confidence: Confidence = "certain"
    code, layer = "driver-unavailable", "driver"

    def describe(self, env: Environment) -> Description:
        machine, library = env.machine, env.machine.driver.library
        if self.kind == "linux-in-wsl":
            fix = Fix("uninstall the Linux NVIDIA driver packages; WSL uses the Windows driver")
            summary = "a Linux driver inside WSL hides the Windows one"
            return Description(summary, _loaded(machine), _EFFECT, [fix])
        summary = "the toolkit's stub libcuda is loaded, not the driver's"
        if library is None or library.kind != "stub":
            fix = Fix("take every stubs folder off LD_LIBRARY_PATH and LD_PRELOAD")
            return Description(summary, _errors(machine), _EFFECT, [fix])
        facts = [*_loaded(machine), Evidence("That file is only for linking; every call fails.")]
        fixes = [take_off(library)] if library.shadowed else [take_off(library), _install(machine)]
        return Description(summary, facts, _EFFECT, fixes)


class DriverNotInstalled(Problem, frozen=True):
    code, layer = "driver-unavailable", "driver"

    def describe(self, env: Environment) -> Description:
        machine = env.machine
        name = "nvcuda.dll" if machine.os == "windows" else "libcuda.so.1"
        facts = _card(machine)
        facts.append(Evidence(f"The loader finds no {name}, which comes with the driver."))
        searched = machine.driver.library_searched or ()
        facts += [Evidence(f"Looked in {folder}.", folder, detail=True) for folder in searched]
        summary = "no NVIDIA driver is installed"
        if machine.container:
            summary = "this container was not given the GPU driver"
        elif machine.driver.version:
            summary = "the driver's CUDA library is missing"
        return Description(summary, facts, _EFFECT, [_install(machine)])


class DriverDoesNotStart(Problem, frozen=True):
    cause: Literal["wsl-1", "fabric-manager", "nouveau", "module-not-loaded", "unknown"]
    confidence: Confidence = "certain"
    code, layer = "driver-unavailable", "driver"

    def describe(self, env: Environment) -> Description:
        machine = env.machine
        facts = _card(machine) + _errors(machine)
        if self.cause == "wsl-1":
            summary, facts = "WSL 1 has no access to GPUs", [Evidence("The kernel is WSL 1's.")]
            fixes = [Fix("convert it, from PowerShell", ("wsl --set-version DISTRIBUTION 2",))]
        elif self.cause == "fabric-manager":
            summary = "the driver is waiting for the fabric manager"
            start = "sudo systemctl start nvidia-fabricmanager"
            fixes = [Fix("start the NVSwitch service", (start,))]
        elif self.cause == "nouveau":
            summary = "nouveau holds the GPU, not NVIDIA's driver"
            fixes = [Fix("blacklist nouveau, rebuild the initramfs and reboot")]
        elif self.cause == "module-not-loaded":
            summary = "the driver's kernel module is not loaded"
            advice = "load it; if that fails, rebuild it for this kernel, and check Secure Boot"
            fixes = [Fix(advice, ("sudo modprobe nvidia",))]
        else:
            summary, fixes = "the driver fails to start CUDA", [Fix("reboot")]
            if machine.container or machine.slurm == "job":
                fixes.insert(0, _install(machine))
        return Description(summary, facts, _EFFECT, fixes)


class DriverDoesNotRespond(Problem, frozen=True):
    """Many GPUs without persistence mode can also take that long, so this is not an error."""

    code, layer, severity, confidence = "driver-unavailable", "driver", "warning", "possible"

    def describe(self, env: Environment) -> Description:
        advice = "try nvidia-smi; if it fails too, look for Xid errors in dmesg, and reboot"
        facts = [Evidence(f"{env.machine.driver.failure}.")]
        effect = "So programs may hang or crash in the same way."
        return Description("the driver does not respond", facts, effect, [Fix(advice)])


def driver_works(env: Environment) -> Outcomes:
    machine, driver = env.machine, env.machine.driver
    if machine.gpus == () and driver.failure is None and driver.kernel_module is None:
        yield Passed()
    elif problem := _mismatch(machine) or _wrong_library(machine) or _unreachable(machine):
        yield Failed(problem)
    elif driver.failure:
        yield Unknown("driver", f"{driver.failure}, so it is not known whether the driver works.")
        yield Failed(DriverDoesNotRespond())
    else:
        has_answered = any(gpu.visible for gpu in machine.gpus or ())
        yield Passed(("driver-unavailable",) if has_answered else ())


def _mismatch(machine: Machine) -> Problem | None:
    driver, library = machine.driver, machine.driver.library
    refused = driver.cuda_error and driver.cuda_error.code in (_CUDA_MISMATCH, _CUDA_COMPAT_REFUSED)
    module, own = driver.kernel_module, library and library.version
    if library and library.kind == "compat":
        newer = own and (running := module or driver.version) and own.major > running.major
        unlisted = (gpu.name for gpu in machine.gpus or () if not gpu.visible)
        geforce = next((name for name in unlisted if "GeForce" in name), None)
        return CompatLibraryRefused(geforce) if refused or (geforce and newer) else None
    by_nvml = driver.nvml_error and driver.nvml_error.code == _NVML_MISMATCH
    differ = module and own and module != own
    return DriverVersionsDiffer() if differ or refused or by_nvml else None


def _wrong_library(machine: Machine) -> Problem | None:
    library, error = machine.driver.library, machine.driver.cuda_error
    if library is None:
        return None
    if library.kind == "stub" or (error and error.code == _CUDA_STUB):
        return WrongDriverLibrary("stub", "certain" if library.kind == "stub" else "likely")
    if machine.os == "wsl" and not library.path.startswith(_WSL_LIBRARIES):
        hidden = any(path.startswith(_WSL_LIBRARIES) for path in library.shadowed)
        if hidden and library.version and not any(gpu.visible for gpu in machine.gpus or ()):
            return WrongDriverLibrary("linux-in-wsl")
    return None


def _unreachable(machine: Machine) -> Problem | None:
    driver = machine.driver
    cuda = driver.cuda_error.code if driver.cuda_error else None
    if machine.wsl_version == 1:
        return DriverDoesNotStart("wsl-1")
    if driver.library_searched is not None:
        return DriverNotInstalled()
    works = any(gpu.visible for gpu in machine.gpus or ())
    if driver.version and cuda in (_CUDA_NO_DEVICE, _CUDA_INVALID_DEVICE) and all_hidden(machine):
        return None
    if works or not (cuda or (driver.nvml_error and not machine.jetson)):
        return None
    if cuda == _CUDA_NOT_READY:
        return DriverDoesNotStart("fabric-manager", "likely")
    if driver.nouveau:
        return DriverDoesNotStart("nouveau")
    has_module = driver.version or driver.kernel_module or machine.container
    lacks_module = machine.os == "linux" and not has_module
    return DriverDoesNotStart("module-not-loaded" if lacks_module else "unknown")


def _card(machine: Machine) -> list[Evidence]:
    first = (machine.gpus or ())[:1]
    return [with_origin(f"The machine has a GPU: {gpu.name}", gpu.origin) for gpu in first]


def _errors(machine: Machine) -> list[Evidence]:
    statuses = {"NVML": machine.driver.nvml_error, "CUDA": machine.driver.cuda_error}
    answers = ((who, status) for who, status in statuses.items() if status)
    return [Evidence(f'{who} answers "{own.text}" (error {own.code}).') for who, own in answers]


def _loaded(machine: Machine) -> list[Evidence]:
    if (library := machine.driver.library) is None:
        return []
    facts = [Evidence(f"Programs load {library.path}, found through {library.via}.", library.path)]
    return facts + [Evidence(f"That hides {path}.", path) for path in library.shadowed]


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
        advice = "install NVIDIA's driver on Windows, not inside WSL, and restart WSL"
        return Fix(advice, ("wsl --shutdown",))
    if machine.jetson:
        return Fix("install JetPack's driver package, nvidia-l4t-cuda")
    return Fix("install NVIDIA's driver, and reboot")
