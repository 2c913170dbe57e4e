"""Which GPUs, libraries and Pythons does this wheel, library or folder suit?"""

from collections.abc import Sequence

from msgspec.structs import replace

from cudafit.api.fixes import with_commands
from cudafit.catalog.nvidia.cuda import architectures
from cudafit.compat.gpu_code import file_support
from cudafit.host.host import Host
from cudafit.model.binary import Binary
from cudafit.model.environment import Environment
from cudafit.model.machine import NO_OVERRIDES, MachineOverrides
from cudafit.model.package import Package
from cudafit.model.progress import Progress
from cudafit.model.report import Inspected, Inspection


def inspect(
    paths: Sequence[str],
    overrides: MachineOverrides = NO_OVERRIDES,
    *,
    here: bool = False,
    python: str | None = None,
    host: Host | None = None,
    progress: Progress | None = None,
) -> Inspection:
    """Given a machine in any way, the inputs are also judged as if installed there."""
    from cudafit.sources.artifacts import read_artifacts

    host = host or Host.here()
    here = here or python is not None or overrides.snapshot is not None
    target = None
    if here or overrides != NO_OVERRIDES:
        from cudafit.sources.machine.overrides import apply_overrides
        from cudafit.sources.target import read_start

        apply_overrides(Environment(), overrides)
        target = read_start(host, overrides, python, packages=False) if here else Environment()
    artifacts = [a for path in paths for a in read_artifacts(host, path, overrides.cuda, progress)]
    packages: list[Package] = [artifact.package for artifact in artifacts if artifact.package]
    gaps = tuple(gap for artifact in artifacts for gap in artifact.gaps)
    env, report = Environment(packages=tuple(packages), gaps=gaps), None
    if target is not None:
        from cudafit.evaluate import evaluate
        from cudafit.resolve.dependencies import with_dependencies
        from cudafit.sources.wheel import loose_packages

        packages += [p for a in artifacts if not a.package for p in loose_packages(a.binaries)]
        there = replace(target, packages=tuple(packages), gaps=target.gaps + gaps)
        moved = apply_overrides(there, overrides)
        report = with_commands(evaluate(with_dependencies(moved)))
    capabilities = [row.capability for row in architectures() if not row.integrated]
    if report:
        capabilities += filter(None, (g.capability for g in report.environment.machine.gpus or ()))

    def inspected(given: str, path: str, binary: Binary) -> Inspected:
        own = sorted(set(capabilities)) if binary.code else []
        support = tuple((each, file_support(path, binary.code, each)) for each in own)
        return Inspected(given, path, binary, support)

    binaries = tuple(inspected(a.path, *pair) for a in artifacts for pair in a.binaries.items())
    return Inspection(binaries, env, report)
