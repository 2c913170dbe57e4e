"""The fewest lists of architectures with which to compile for many machines."""

from collections.abc import Iterator, Sequence

from cudafit.catalog.nvidia.cuda import architecture, toolkits
from cudafit.compat.cuda import driver_runs_cuda
from cudafit.compat.gpus import gpus_to_judge
from cudafit.model.fleet import ArchitectureList
from cudafit.model.machine import Machine
from cudafit.model.version import Version


def architecture_lists(machines: Sequence[Machine]) -> Iterator[ArchitectureList]:
    """Each GPU allows a range of toolkits. Greedily taking the latest start needs fewest lists."""
    own = enumerate((machine, gpus_to_judge(machine.static_facts())) for machine in machines)
    gpus = ((place, machine, gpu.capability) for place, (machine, its) in own for gpu in its)
    needs = [(_toolkits(machine, own), own, place) for place, machine, own in gpus if own]
    while needs:
        last = max((allowed[0] for allowed, _, _ in needs if allowed), default=None)
        served = [need for need in needs if last is None or last in need[0]]
        needs = [need for need in needs if need not in served]
        yield ArchitectureList(
            tuple(sorted({place for _, _, place in served})),
            tuple(sorted({capability for _, capability, _ in served})),
            tuple(t for t in served[0][0] if all(t in allowed for allowed, _, _ in served)),
        )


def _toolkits(machine: Machine, capability: Version) -> list[Version]:
    if (row := architecture(capability)) is None:
        return []
    compiling = [each.version for each in toolkits() if row.is_known_to(each.version)]
    # A driver that is too old for its own GPU has to change anyway, and a finding says so.
    return [v for v in compiling if driver_runs_cuda(machine, v) is not False] or compiling
