"""The GPUs that a program gets to see, which are those that the rules judge."""

import re
from collections.abc import Sequence
from functools import lru_cache

from cudafit.catalog.nvidia.cuda import Architecture, architecture
from cudafit.model.machine import Gpu, Machine
from cudafit.model.version import Version


def selected(value: str, gpus: tuple[Gpu, ...]) -> list[int]:
    """The GPUs that a value of CUDA_VISIBLE_DEVICES names, read as CUDA reads it."""
    chosen: list[int] = []
    for entry in (entry.strip() for entry in value.split(",")):
        if number := re.match(r"\+?[0-9]{1,9}", entry):
            matches = [int(number[0])] if int(number[0]) < len(gpus) else []
        elif entry.startswith("MIG-"):
            matches = [i for i, gpu in enumerate(gpus) if gpu.mig_instances != 0][:1]
        elif entry.startswith("GPU-") and not any(gpu.uuid for gpu in gpus):
            return list(range(len(gpus)))
        else:
            named = len(entry) > len("GPU-")
            matches = [i for i, g in enumerate(gpus) if named and (g.uuid or "").startswith(entry)]
        if len(matches) != 1:
            break
        if matches[0] in chosen:
            return []
        chosen += matches
    return chosen


def visible_gpus(machine: Machine) -> tuple[Gpu, ...]:
    gpus, value = machine.gpus or (), machine.variable("CUDA_VISIBLE_DEVICES")
    if any(gpu.visible for gpu in gpus):
        return tuple(gpu for gpu in gpus if gpu.visible)
    usable = tuple(gpu for gpu in gpus if gpu.mig_instances != 0)
    if value is None:
        return usable
    chosen = selected(value, gpus)
    # By default CUDA numbers the fastest GPU first, so among unlike ones a number tells nothing.
    by_bus = machine.variable("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or "GPU-" in value
    if chosen and not by_bus and len({gpu.name for gpu in gpus}) > 1:
        return usable
    return tuple(gpus[index] for index in chosen if gpus[index].mig_instances != 0)


@lru_cache(maxsize=64)
def gpus_to_judge(machine: Machine) -> Sequence[Gpu]:
    """One GPU of each known capability: the visible ones, or all if none is."""
    gpus = reversed(visible_gpus(machine) or machine.gpus or ())
    return tuple({gpu.capability: gpu for gpu in gpus if gpu.capability}.values())[::-1]


def capabilities(machine: Machine) -> list[Version]:
    """Those of the GPUs to judge, the oldest first."""
    return sorted(gpu.capability for gpu in gpus_to_judge(machine) if gpu.capability)


def architectures_of(machine: Machine) -> list[Architecture]:
    """The catalog's rows for the GPUs to judge, as far as it has them."""
    return list(filter(None, map(architecture, capabilities(machine))))


@lru_cache(maxsize=64)
def first_toolkit(machine: Machine) -> Version:
    """The oldest CUDA that is not older than any of its GPUs."""
    return max((row.first_toolkit for row in architectures_of(machine)), default=Version("0"))
