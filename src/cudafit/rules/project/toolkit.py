"""The toolkit with which a project is to be built, and the targets that it takes."""

from __future__ import annotations

from cudafit.catalog import cuda as catalog
from cudafit.model.code import Fatbins, target
from cudafit.model.environment import Environment
from cudafit.model.machine import Gpu
from cudafit.model.package import Build, Package
from cudafit.model.version import Version
from cudafit.rules.gpus import capabilities, first_toolkit, gpus_to_judge
from cudafit.rules.support import runs


def framework(env: Environment) -> tuple[Package, Build] | None:
    """The one against which the project's CUDA code is compiled."""
    names = env.project.frameworks if env.project else ()
    found = (env.framework(name) for name in names if name in ("torch", "tensorflow"))
    return next((pair for pair in found if pair and pair[1].cuda), None)


def suits(nvcc: Version, build: Build) -> bool:
    series = catalog.series(build.cuda or nvcc)
    return nvcc.cut(len(series.parts)) == series


def knows(cuda: Version, capability: Version) -> bool:
    row = catalog.architecture(capability)
    return row.is_known_to(cuda) if row else capability.major >= 2


def unknown_gpus(env: Environment, cuda: Version) -> list[Gpu]:
    """A later GPU need not be known to it, if the stated flags serve that GPU as they are."""
    flag_groups = [p for p in env.project.flag_groups if p.role == "main"] if env.project else []

    def served(capability: Version) -> bool:
        return bool(flag_groups) and all(
            not flag_group.computed
            and runs(flag_group.images(), capability)
            and all(
                knows(cuda, target(n).capability) for n in names(flag_group.images(chosen=False))
            )
            for flag_group in flag_groups
        )

    return [
        gpu
        for gpu in gpus_to_judge(env.machine)
        if gpu.capability and not (knows(cuda, gpu.capability) or served(gpu.capability))
    ]


def names(images: Fatbins) -> tuple[str, ...]:
    return images.sass + images.ptx


def toolkit(env: Environment) -> Version | None:
    """The nvcc at hand if it will do, else the nearest that will; None if nothing tells."""
    nvcc, base = env.machine.tool("nvcc"), framework(env)
    at_hand = nvcc.version if nvcc else None
    if at_hand and not unknown_gpus(env, at_hand) and (not base or suits(at_hand, base[1])):
        return at_hand
    able = [
        row.version
        for row in catalog.toolkits()
        if all(knows(row.version, each) for each in capabilities(env.machine))
    ]
    if base and (cuda := base[1].cuda):
        same = (each for each in able if suits(each, base[1]) and not each.below(cuda))
        return next(same, cuda.cut(2))
    if at_hand and able:
        return able[0] if at_hand < able[0] else able[-1]
    return None


def refused(env: Environment, cuda: Version | None, images: Fatbins) -> tuple[Version, ...]:
    """Targets that `cuda` cannot compile; without one, those that none for these GPUs can."""
    floor = first_toolkit(env.machine)

    def fails(capability: Version) -> bool:
        if cuda:
            return not knows(cuda, capability)
        row = catalog.architecture(capability)
        return row is not None and row.is_dropped_by(floor)

    return tuple(sorted(filter(fails, {target(name).capability for name in names(images)})))
