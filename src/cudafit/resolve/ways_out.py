"""The nearest requests that can be met, when one cannot."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.model.machine import Driver, Machine
from cudafit.model.package import Package
from cudafit.model.plan import Alternative
from cudafit.model.requirement import public
from cudafit.resolve.drivers import later_drivers
from cudafit.resolve.ranges import order, witness
from cudafit.resolve.request import Request, Target, Want
from cudafit.resolve.search import Search, Solution
from cudafit.resolve.setup import label
from cudafit.resolve.source import source_plan
from cudafit.rules.gpus import capabilities, gpus_to_judge

NVIDIA_TENSORFLOW = (
    "keep TensorFlow 1 code with NVIDIA's own build of 1.15, on Linux or in WSL 2: "
    "see github.com/NVIDIA/tensorflow"
)


def ways_out(request: Request, target: Target, stated: Target) -> Iterator[Alternative]:
    """Each is a request that has been solved, with one thing changed."""
    machine = target.machine
    for index, want in enumerate(request.wants):
        free = request._replace(
            wants=(*request.wants[:index], Want(want.project), *request.wants[index + 1 :])
        )
        nearest = near(want, target)
        if want != Want(want.project, extras=want.extras) and (
            solution := Search(free, target, nearest).solve()
        ):
            name, version = label(solution.choices[index])
            exact = Want(want.project, f"=={public(version)}", extras=want.extras)
            asked = request._replace(wants=tuple(exact if w is want else w for w in request.wants))
            yield Alternative(f"{name} {version} fits", command(asked, stated))
    if target.python and (solution := Search(request, target._replace(python=None)).solve()):
        python = min(
            solution.pythons, key=lambda each: abs(each.minor - (target.python or each).minor)
        )
        yield Alternative(
            f"with Python {python}, {_named(solution)} fits",
            command(request, stated._replace(python=python)),
        )
    for driver in later_drivers(machine):
        upgraded = replace(machine, driver=Driver(driver))
        if solution := Search(request, target._replace(machine=upgraded)).solve():
            summary = f"with driver {driver}, {_named(solution)} fits"
            yield Alternative(summary, command(request, stated._replace(machine=upgraded)))
            break
    in_wsl = target._replace(machine=replace(machine, os="wsl"))
    if (
        target.os == "windows"
        and _suits_wsl(machine)
        and (solution := Search(request, in_wsl).solve())
    ):
        yield Alternative(
            f"in WSL 2, {_named(solution)} fits",
            command(request, stated._replace(machine=replace(stated.machine, os="wsl"))),
        )
    if target.via in ("conda", "docker") and (
        solution := Search(request, target._replace(via="pip")).solve()
    ):
        summary = f"with CUDA from NVIDIA's installer, {_named(solution)} fits"
        yield Alternative(summary, command(request, stated._replace(via="pip")))
    if machine.jetson:
        yield Alternative(
            "take the builds that NVIDIA makes for your JetPack, which the catalog lacks"
        )
    yield from _other_builds(request, stated)


def near(want: Want, target: Target) -> dict[str, Package]:
    """What a search starts from, to find the release nearest to a want."""
    if asked_for := Search(Request((want,)), target).candidates(want):
        return {want.project: asked_for[0].package()}
    inside = witness(want.versions)
    return {want.project: Package(want.project, inside)} if inside else {}


def _other_builds(request: Request, target: Target) -> Iterator[Alternative]:
    for want in request.wants:
        inside = witness(want.versions)
        if (
            want.project == "tensorflow"
            and inside
            and nvidia_tensorflow_helps(inside, target.machine)
        ):
            yield Alternative(NVIDIA_TENSORFLOW)
        alone = Request((want,))
        if want.project in ("tensorflow", "torch") and source_plan(alone, target).possible:
            yield Alternative(
                f"build {want.project} from source", (*command(alone, target), "--from-source")
            )


def nvidia_tensorflow_helps(version: str, machine: Machine) -> bool:
    """Its releases were built with CUDA 11.0 to 12.1, for Ampere to Hopper."""
    majors = [capability.major for capability in capabilities(machine)]
    return order(version).major == 1 and max(majors, default=0) in (8, 9)


def _suits_wsl(machine: Machine) -> bool:
    return all(capability.major >= 6 for capability in capabilities(machine))


def _named(solution: Solution) -> str:
    return " ".join(label(solution.choices[0]))


def _requirement(want: Want) -> str:
    """With all that was asked for, so that planning it again gives what was solved here."""
    cuda = [f"cuda{want.cuda_major}"] if want.cuda_major and not want.name else []
    extras = ",".join([*cuda, *want.extras])
    return f"{want.name or want.project}{f'[{extras}]' if extras else ''}{want.versions}"


def command(request: Request, target: Target) -> tuple[str, ...]:
    machine = target.machine
    words = [
        "cudafit",
        "plan",
        *map(_requirement, request.wants),
        *(other.text for other in request.others),
    ]
    for gpu in gpus_to_judge(machine):
        named = gpu.origin.basis == "inferred" and "PCI" not in gpu.origin.text
        words += ["--gpu", gpu.name if named else str(gpu.capability)]
    options: dict[str, object] = {
        "--driver": machine.driver.version,
        "--os": machine.os,
        "--python-version": target.python,
    }
    options["--arch"] = None if machine.arch == "x86_64" else machine.arch
    options["--via"] = None if target.via == "pip" else target.via
    return (
        *words,
        *(word for name, value in options.items() if value for word in (name, str(value))),
    )
