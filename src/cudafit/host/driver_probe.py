"""Asks NVML and libcuda about the GPUs. Runs as a child, since a sick driver hangs or crashes.

Each answer is one line of JSON, flushed at once, so that what came before a hang is kept.
The arguments are the seconds that it may live, and the folders to import from.
"""

from __future__ import annotations

import ctypes
import gc
import json
import sys

# Every command waits for this program, and importing `typing` would be a tenth of its time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def say(**facts: object) -> None:
    print(json.dumps(facts), flush=True)


def ask_nvml() -> None:
    if sys.platform != "win32":
        # Importing the binding is half of this program's time, and needless without its library.
        try:
            ctypes.CDLL("libnvidia-ml.so.1")
        except OSError:
            return
    import pynvml as nvml

    def attempt(function: Callable[..., Any], *arguments: object) -> Any:
        try:
            return function(*arguments)
        except (nvml.NVMLError, UnicodeError):
            return None

    def instances(gpu: object) -> int | None:
        mode = attempt(nvml.nvmlDeviceGetMigMode, gpu)
        most = attempt(nvml.nvmlDeviceGetMaxMigDeviceCount, gpu) if mode and mode[0] else None
        if most is None:
            return None
        by_index = nvml.nvmlDeviceGetMigDeviceHandleByIndex
        return sum(attempt(by_index, gpu, index) is not None for index in range(most))

    try:
        nvml.nvmlInit()
    except nvml.NVMLError as error:
        say(nvml_error={"code": error.value, "text": str(error)})
        return
    say(version=attempt(nvml.nvmlSystemGetDriverVersion))
    say(nvml_level=attempt(nvml.nvmlSystemGetCudaDriverVersion))
    for index in range(attempt(nvml.nvmlDeviceGetCount) or 0):
        try:
            gpu = nvml.nvmlDeviceGetHandleByIndex(index)
        except nvml.NVMLError as error:
            say(lost=[index, {"code": error.value, "text": str(error)}])
            continue
        memory = attempt(nvml.nvmlDeviceGetMemoryInfo, gpu)
        say(
            nvml_gpu={
                "name": attempt(nvml.nvmlDeviceGetName, gpu),
                "capability": attempt(nvml.nvmlDeviceGetCudaComputeCapability, gpu),
                "uuid": attempt(nvml.nvmlDeviceGetUUID, gpu),
                "total_mib": memory and memory.total >> 20,
                "free_mib": memory and memory.free >> 20,
                "mig_instances": instances(gpu),
            }
        )


def ask_cuda() -> None:
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return

    def number(function: Callable[..., int], *arguments: int) -> int | None:
        value = ctypes.c_int()
        return None if function(ctypes.byref(value), *arguments) else value.value

    say(cuda_level=number(cuda.cuDriverGetVersion))
    if status := cuda.cuInit(0):
        text = ctypes.c_char_p()
        cuda.cuGetErrorString(status, ctypes.byref(text))
        say(cuda_error={"code": status, "text": (text.value or b"").decode("ascii", "replace")})
        return
    for index in range(number(cuda.cuDeviceGetCount) or 0):
        device = number(cuda.cuDeviceGet, index) or 0
        name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
        cuda.cuDeviceGetName(name, len(name), device)
        has_uuid = hasattr(cuda, "cuDeviceGetUuid") and not cuda.cuDeviceGetUuid(uuid, device)
        # Attributes 75 and 76 are the two halves of the compute capability.
        capability = [number(cuda.cuDeviceGetAttribute, half, device) for half in (75, 76)]
        say(
            cuda_gpu={
                "name": name.value.decode("utf-8", "replace"),
                "capability": None if None in capability else capability,
                "uuid": uuid.raw.hex() if has_uuid else None,
            }
        )


def ask(name: str, questions: Callable[[], None]) -> None:
    say(asking=name)
    try:
        questions()
    except OSError as error:
        # On Windows, ctypes turns a crash into this.
        say(failure=f"{name} crashed ({error})")


if __name__ == "__main__":
    gc.disable()
    if sys.platform != "win32":
        import signal

        # Ends a hung probe even if cudafit has been killed meanwhile.
        signal.alarm(int(sys.argv[1]))
    sys.path += sys.argv[2:]
    try:
        ask("NVML", ask_nvml)
    finally:
        ask("libcuda", ask_cuda)
    # Python would otherwise search every object for reference cycles when it exits.
    gc.freeze()
