"""Which GPUs a program gets to see."""

from __future__ import annotations

from cudafit.model.action import SetVariable
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Machine
from cudafit.model.report import Finding, Fix
from cudafit.rules.base import Results, Rule, listed
from cudafit.rules.gpus import selected, visible_gpus

_PAGE = """\
The machine has a working GPU, but CUDA programs are told not to use it. nvidia-smi ignores
CUDA_VISIBLE_DEVICES, so it still shows the card.

You may see: "no CUDA-capable device is detected", torch.cuda.device_count() == 0, or an empty
list from tf.config.list_physical_devices("GPU").

The variable lists GPU numbers, counted from 0, or UUIDs. CUDA reads it up to the first entry that
names no GPU, so "", "-1", "1" on a one-GPU machine, and "0" with the quotes as part of the value
all hide everything. Slurm sets it to the GPUs that the job asked for. A GPU in MIG mode is usable
only through one of its instances.

What to do: unset the variable, and remove it from the profile or script that sets it. In a Slurm
job, ask for a GPU instead.
"""


def _withheld_by_slurm(machine: Machine) -> bool:
    """A job that asked for no GPU still sees the cards on the bus, but the driver offers none."""
    error = machine.driver.cuda_error
    return machine.slurm == "job" and bool(machine.driver.version and error and error.code == 100)


def all_hidden(machine: Machine) -> bool:
    return bool(machine.gpus) and (not visible_gpus(machine) or _withheld_by_slurm(machine))


def check(env: Environment) -> Results:
    machine = env.machine
    if not machine.gpus or not all_hidden(machine):
        return
    value = machine.variable("CUDA_VISIBLE_DEVICES")
    ask_slurm = Fix("ask Slurm for a GPU, with --gres=gpu:1; it then sets the variable itself")
    if visible_gpus(machine):
        yield Finding(
            code="gpu-hidden",
            confidence="likely",
            summary="this Slurm job was given no GPU",
            evidence=(Evidence("The node has a GPU and a driver, which offers this job none."),),
            effect="So CUDA finds no device.",
            fixes=(ask_slurm,),
            layer="gpu",
        )
        return
    if value is None or selected(value, machine.gpus):
        yield Finding(
            code="gpu-hidden",
            summary="the GPU is in MIG mode and has no instance",
            evidence=(Evidence("The driver reports MIG mode on, and no MIG device."),),
            effect="So CUDA finds no device.",
            fixes=(Fix("create a MIG instance, or turn MIG off", ("sudo nvidia-smi -mig 0",)),),
            layer="gpu",
        )
        return
    numbered = listed(f"{index} ({gpu.name})" for index, gpu in enumerate(machine.gpus))
    unset = SetVariable("CUDA_VISIBLE_DEVICES")
    fix = Fix("unset the variable, and remove it from the script that sets it", changes=(unset,))
    if machine.slurm == "job":
        fix = ask_slurm
    yield Finding(
        code="gpu-hidden",
        summary="CUDA_VISIBLE_DEVICES hides every GPU",
        evidence=(
            Evidence(f"CUDA_VISIBLE_DEVICES is set to {value!r}, which selects no GPU."),
            Evidence(f"The machine has GPU {numbered}."),
        ),
        effect="So CUDA finds no device, although nvidia-smi shows one.",
        fixes=(fix,),
        layer="gpu",
    )


RULE = Rule(check, {"gpu-hidden": _PAGE})
