"""A solution as a fix: installed in a new environment, or in place of what is there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudafit.catalog.packages import matches, project_of
from cudafit.catalog.releases import Release
from cudafit.catalog.supply import may_be
from cudafit.model.action import Install, Pin, Setup
from cudafit.model.environment import Environment
from cudafit.model.package import Package
from cudafit.model.report import Finding, Fix
from cudafit.model.requirement import need_of, needs_of, public
from cudafit.resolve.plan import choose_python
from cudafit.resolve.ranges import order, witness
from cudafit.resolve.request import Target
from cudafit.resolve.search import Choice, Solution, limits
from cudafit.resolve.setup import label, setup_for
from cudafit.rules.base import listed, rebuild_of

# These wheels put their files in one place, whichever CUDA they are for.
_OVERLAPPING = re.compile(r"nvidia-(?:cudnn|nccl|cusparselt|nvshmem)-cu(\d+)")


def anew(solution: Solution, target: Target) -> Fix:
    python, choices = choose_python(solution, target), solution.choices
    setup = replace(setup_for(choices, (), target, python), python=python)
    summary = f"make a new environment with Python {python} and {_described(choices, setup)}"
    return Fix(summary, changes=(Install(setup, tuple(choice.package for choice in choices)),))


def is_same_build(release: Release, package: Package | None) -> bool:
    if package is None or release.name != package.name:
        return False
    if public(release.version) != public(package.version):
        return False
    new, old = release.build, package.build
    if new is None or old is None or new.cuda is None or old.cuda is None:
        return release.version == package.version
    return new.uses_gpu == old.uses_gpu and may_be(new.cuda, old.cuda)


def in_place(
    env: Environment,
    finding: Finding,
    solution: Solution,
    installed: dict[str, Package],
    target: Target,
) -> Fix:
    moved = moved_by(solution, installed)
    choices = [
        c if c in moved else _as_installed(c, installed[c.want.project]) for c in solution.choices
    ]
    links = (link for each in installed.values() if each.build for link in each.build.links)
    if any(link.found and link.found.entry for link in links):
        # A variable outranks the RUNPATH by which a release finds NVIDIA's wheels.
        choices = [c._replace(release=replace(c.release, finds_wheels=False)) for c in choices]
    setup = setup_for(choices, (), target, choose_python(solution, target))
    setup = replace(
        setup,
        remove=tuple(_in_the_way(env, moved, setup)),
        pins=tuple(_needed_pins(env, setup)),
    )
    predicted = [*(choice.package for choice in choices), *_pulled_along(env, choices)]
    summary = f"install {_described(moved, setup) if moved else _libraries(choices, setup)}"
    if finding.code == "cpu-only-build":
        summary = summary.replace("install", "install the CUDA build of", 1)
    elif not moved and finding.layer == "package":
        summary = f"install the packages that go with {' '.join(label(choices[0]))}"
    rebuilds = []
    for choice in moved:
        if _leaves_tensorflow_1(choice, installed.get(choice.want.project)):
            summary += ", which means porting TensorFlow 1 code"
        for package, build in env.builds():
            if build.extends != choice.want.project or project_of(package.name) in installed:
                continue
            if build.local:
                rebuilds.append(rebuild_of(env, package))
                summary += f", and compile {package.name} again"
            elif build.uses_gpu or build.extends == "torch":
                predicted.append(Package(package.name, package.version))
                summary += f"; then find the {package.name} that goes with it"
    return Fix(summary, changes=(Install(setup, tuple(predicted)), *rebuilds))


def moved_by(solution: Solution, installed: dict[str, Package]) -> list[Choice]:
    choices = solution.choices
    return [c for c in choices if not is_same_build(c.release, installed.get(c.want.project))]


def _pulled_along(env: Environment, choices: list[Choice]) -> Iterator[Package]:
    """pip moves these into the ranges that the new releases state."""
    ranges = {name: text for choice in choices for name, text in limits(choice).items()}
    for name, versions in ranges.items():
        present = env.package(name)
        outside = present and not present.build and not matches(present.version, versions)
        if outside and (version := witness(versions)):
            yield Package(name, version)


def _leaves_tensorflow_1(choice: Choice, old: Package | None) -> bool:
    if old is None or old.build is None or old.build.framework != "tensorflow":
        return False
    return order(old.version).major < order(choice.release.version).major


def _as_installed(choice: Choice, package: Package) -> Choice:
    """One build may go by two versions, such as 2.5.1 and 2.5.1+cu124; pip is to leave it be."""
    release = replace(
        choice.release, version=package.version, index_url=None, find_links=None, wheel_url=None
    )
    return choice._replace(release=release)


def _needed_pins(env: Environment, setup: Setup) -> Iterator[Pin]:
    for pin in setup.pins:
        need = need_of(pin.requirement)
        present = env.package(need.name) if need else None
        exact = "==" in pin.requirement
        if present and exact and "+" in present.version and "+" not in pin.requirement:
            # ==2.5.1 also takes 2.5.1+cpu, from wherever the installed one came.
            yield replace(pin, requirement=pin.requirement.replace("==", "==="))
        # A limit on a package that is not installed would only bring it in.
        elif present or exact or need is None or need.name not in ("h5py", "keras"):
            yield pin


def _in_the_way(env: Environment, moved: list[Choice], setup: Setup) -> Iterator[str]:
    """What pip would leave beside the new build, or would mistake for it."""
    asked = {need.name for need in needs_of(tuple(pin.requirement for pin in setup.pins))}
    for package in env.packages:
        for choice in moved:
            release, overlap = choice.release, _OVERLAPPING.fullmatch(package.name)
            build = release.build if release.build and release.build.framework else None
            if project_of(package.name) == choice.want.project:
                same_version = public(package.version) == public(release.version)
                twin = package.name == release.name and same_version
                if twin or package.overwritten_by or package.name not in {*asked, release.name}:
                    yield package.name
            elif overlap and build and build.cuda and int(overlap[1]) != build.cuda.major:
                yield package.name


def _described(choices: Sequence[Choice], setup: Setup) -> str:
    text = listed(" ".join(label(choice)) for choice in choices)
    return f"{text}, with {_libraries(choices, setup)}" if setup.conda or setup.system else text


def _libraries(choices: Sequence[Choice], setup: Setup) -> str:
    choice = choices[0]
    supply, name = choice.supply, label(choice)[0]
    if supply.kind == "own":
        return f"the packages that {name} requires"
    versions = listed([f"CUDA {supply.cuda}"] + [f"cuDNN {supply.cudnn}"] * bool(supply.cudnn))
    source = {"conda": "conda-forge", "system": "NVIDIA's installers"}.get(
        supply.kind, "NVIDIA's wheels"
    )
    return f"{versions} from {source}"
