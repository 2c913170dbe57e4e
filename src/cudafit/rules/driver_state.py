"""Whether a driver is installed, loaded and reachable, and its parts are of one version."""

from typing import Literal

from cudafit.catalog.nvidia.cuda import architecture
from cudafit.compat.gpus import gpus_to_judge
from cudafit.model.action import Fix, UseDriver
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Gpu, Machine, ModuleFlavour
from cudafit.model.outcome import Failed, Outcomes, Passed, Unknown
from cudafit.model.problem import Confidence, Description, Problem, Severity
from cudafit.rules.driver_version import unsupported
from cudafit.rules.phrases import capability_fact, declared, take_off, with_origin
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
        fixes = [Fix("reboot, so that the upgraded kernel module is loaded", ("sudo reboot",))]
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
        fixes = [take_off(library)] if library else []
        if library and library.entry is None and env.machine.container:
            fixes = [Fix("use an image for an older CUDA, or one without the cuda-compat package")]
            fixes += (
                [Fix(f"upgrade the host's driver to {library.version}")] if library.version else []
            )
        return Description(summary, facts, _EFFECT, fixes)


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


class WrongKernelModule(Problem, frozen=True):
    gpu: Gpu
    generation: str
    needed: ModuleFlavour
    code, layer = "driver-unavailable", "driver"

    def describe(self, env: Environment) -> Description:
        machine, driver = env.machine, env.machine.driver
        state = "loaded" if driver.kernel_module else "installed"
        facts = [
            capability_fact(self.gpu),
            declared(f"{self.generation} GPUs run only with the {self.needed} kernel module."),
            Evidence(f"The {state} module is the {driver.module_flavour} one."),
            *_errors(machine),
        ]
        version = driver.kernel_module or driver.version
        where = " on the host" if machine.container else ""
        advice = f"install the driver with the {self.needed} kernel module{where}"
        fix = Fix(advice, (), (UseDriver(version),) if version else ())
        summary = f"the {driver.module_flavour} kernel module cannot run the {self.gpu.name}"
        return Description(summary, facts, "So the driver ignores this GPU.", [fix])


class GpuOffTheBus(Problem, frozen=True):
    severity: Severity
    code, layer, confidence = "driver-unavailable", "driver", "likely"

    def describe(self, env: Environment) -> Description:
        facts = [
            Evidence(f'For GPU {index}, NVML answers "{error.text}" (error {error.code}).')
            for index, error in env.machine.driver.lost_gpus
        ]
        advice = "turn the machine off and on; if it comes back, check power, cooling and the slot"
        fixes = [Fix(advice), Fix("confirm it: look for Xid 79", ("sudo dmesg | grep -i xid",))]
        fixes = fixes[:1] if env.machine.os in ("windows", "wsl") else fixes
        effect = _EFFECT if self.severity == "error" else "So programs get only the other GPUs."
        return Description("a GPU has fallen off the bus", facts, effect, fixes)


class DriverDoesNotRespond(Problem, frozen=True):
    """Many GPUs without persistence mode can also take that long, so this is not an error."""

    code, layer, severity, confidence = "driver-unavailable", "driver", "warning", "possible"

    def describe(self, env: Environment) -> Description:
        advice = "try nvidia-smi; if it fails too, look for Xid errors in dmesg, and reboot"
        facts = [Evidence(f"{env.machine.driver.failure}.")]
        effect = "So programs may hang or crash in the same way."
        fixes = [Fix(advice), Fix("if nvidia-smi is only slow, wait longer with --timeout 120")]
        return Description("the driver does not respond", facts, effect, fixes)


def driver_works(env: Environment) -> Outcomes:
    machine, driver = env.machine, env.machine.driver
    if machine.gpus == () and driver.failure is None and driver.kernel_module is None:
        yield Passed()
    elif problem := _mismatch(machine) or _wrong_library(machine):
        yield Failed(problem)
    elif not (_works(machine) or machine.jetson) and _refuses_every_gpu(machine):
        # The rule about versions names that cause, and loading the module would not help.
        yield Passed()
    elif problem := _wrong_module(machine) or _lost(machine) or _unreachable(machine):
        yield Failed(problem)
    elif driver.failure:
        yield Unknown("driver", f"{driver.failure}, so it is not known whether the driver works.")
        yield Failed(DriverDoesNotRespond())
    else:
        yield Passed(("driver-unavailable",) if _works(machine) else ())


def _works(machine: Machine) -> bool:
    return any(gpu.visible for gpu in machine.gpus or ())


def _refuses_every_gpu(machine: Machine) -> bool:
    gpus = gpus_to_judge(machine)
    return bool(gpus and machine.driver.library) and all(unsupported(machine, g) for g in gpus)


def _wrong_module(machine: Machine) -> Problem | None:
    flavour = machine.driver.module_flavour
    for gpu in gpus_to_judge(machine) if flavour and not _works(machine) else ():
        row = gpu.capability and architecture(gpu.capability)
        if row and row.kernel_module and row.kernel_module != flavour:
            return WrongKernelModule(gpu, row.name, row.kernel_module)
    return None


def _lost(machine: Machine) -> Problem | None:
    severity: Severity = "warning" if _works(machine) else "error"
    return GpuOffTheBus(severity) if machine.driver.lost_gpus else None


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
    differ = module and own and module != own and not _works(machine)
    return DriverVersionsDiffer() if differ or refused or by_nvml else None


def _wrong_library(machine: Machine) -> Problem | None:
    library, error = machine.driver.library, machine.driver.cuda_error
    if library is None:
        return None
    if library.kind == "stub" or (error and error.code == _CUDA_STUB):
        return WrongDriverLibrary("stub", "certain" if library.kind == "stub" else "likely")
    if machine.os == "wsl" and not library.path.startswith(_WSL_LIBRARIES):
        hidden = any(path.startswith(_WSL_LIBRARIES) for path in library.shadowed)
        if hidden and library.version and not _works(machine):
            return WrongDriverLibrary("linux-in-wsl")
    return None


def _unreachable(machine: Machine) -> Problem | None:
    driver = machine.driver
    cuda = driver.cuda_error.code if driver.cuda_error else None
    if machine.wsl_version == 1:
        return DriverDoesNotStart("wsl-1")
    if driver.library_searched is not None:
        return DriverNotInstalled()
    if (
        driver.is_running
        and cuda in (_CUDA_NO_DEVICE, _CUDA_INVALID_DEVICE)
        and all_hidden(machine)
    ):
        return None
    if _works(machine) or not (cuda or (driver.nvml_error and not machine.jetson)):
        return None
    if cuda == _CUDA_NOT_READY:
        return DriverDoesNotStart("fabric-manager", "likely")
    if driver.nouveau:
        return DriverDoesNotStart("nouveau")
    has_module = driver.is_running or driver.kernel_module or machine.container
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
