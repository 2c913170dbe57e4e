"""What is asked for, and for which machine."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.catalog.lookup import CUDA_EXTRA, cuda_major_of, has_builds, wheel_system
from cudafit.catalog.nvidia.wheels import is_nvidia_wheel
from cudafit.catalog.specs import family_name, is_watched, spec_of, specs
from cudafit.model.errors import InputError
from cudafit.model.machine import Machine
from cudafit.model.plan import Via
from cudafit.model.ranges import intersect, overlap
from cudafit.model.requirement import CONDA_FORGE, Requirement, parse_requirement
from cudafit.model.version import Version

Requirements = Sequence[Requirement]


class Target(NamedTuple):
    machine: Machine
    via: Via = "pip"
    python: Version | None = None
    """The only Python that will do."""
    usual_python: Version | None = None
    """The one to take if it will do."""
    only_pypi: bool = False
    """Upstream's own sites cannot be reached."""
    libraries_beside: bool = False
    """With pip, CUDA's libraries may come from conda-forge, in a folder beside the environment."""

    @property
    def os(self) -> str:
        """The system whose wheels it takes."""
        return wheel_system(self.machine)


def parse_all(texts: Iterable[str]) -> list[Requirement]:
    def parse(text: str) -> Requirement:
        if (found := parse_requirement(text.removeprefix(CONDA_FORGE))) is None:
            hint = "; write == for a version" if re.search(r"\w[= ]\d", text) else ""
            raise InputError(f"{text!r} is not a requirement in pip's syntax{hint}")
        return replace(found, from_conda=text.startswith(CONDA_FORGE))

    return [parse(text) for text in texts]


def with_conda_builds(requirements: Requirements, via: Via) -> list[Requirement]:
    """A framework's conda name asks for conda-forge's build, and its extensions follow it."""
    names = {name: s.name for s in specs() if s.conda for name in s.conda_names if name != s.name}
    has_conda = via in ("conda", "docker")
    own = [
        replace(r, name=names[r.name], from_conda=True) if has_conda and r.name in names else r
        for r in requirements
    ]
    for each in (each for each in own if each.from_conda):
        if not has_conda:
            raise InputError(f"{each} needs --via conda")
        if not spec_of(each.name).conda:
            known = ", ".join(spec.name for spec in specs() if spec.conda)
            raise InputError(f"the catalog has conda-forge's builds only of {known}")

    def framework(requirement: Requirement) -> str:
        return spec_of(requirement.name).builds_on or family_name(requirement.name)

    bases = dict.fromkeys(framework(each) for each in own if each.from_conda)
    own += (Requirement(name) for name in bases if name not in by_package(own))
    follows = (spec_of(each.name).conda and framework(each) in bases for each in own)
    return [replace(r, from_conda=bool(flag)) for r, flag in zip(own, follows, strict=True)]


def applicable(requirements: Iterable[Requirement], target: Target) -> list[Requirement]:
    """Those whose markers hold on the target, without their markers."""
    machine = target.machine
    # With no Python known, a plan takes one of the newest.
    python = target.python or target.usual_python or Version("3.99")
    kept = (each for each in requirements if each.applies(machine.os, machine.arch, python))
    return [replace(each, marker="") for each in kept]


def is_for_gpu(requirement: Requirement) -> bool:
    """Whether the resolver chooses its build. Any other requirement is left to the installer."""
    spec = spec_of(requirement.name)
    is_compiled = not spec.from_source or overlap(requirement.specifier, spec.from_source.versions)
    return spec.has_gpu_code and is_compiled and not requirement.url


def by_package(requirements: Requirements) -> dict[str, list[Requirement]]:
    """The requirements on each GPU package that is asked for, frameworks first."""
    found: dict[str, list[Requirement]] = {}
    asked = filter(is_for_gpu, requirements)
    for each in sorted(asked, key=lambda each: bool(spec_of(each.name).builds_on)):
        found.setdefault(family_name(each.name), []).append(each)
    return {name: own for name, own in found.items() if not all(r.is_constraint for r in own)}


def contradicted(requirements: Requirements) -> list[Requirement]:
    """Those on a GPU package that no one version can satisfy together."""
    groups = (own for own in by_package(requirements).values() if len(own) > 1)
    return next((own for own in groups if not overlap(*(each.specifier for each in own))), [])


def other_requirements(requirements: Requirements) -> list[Requirement]:
    """One for each of the other packages."""
    found: dict[str, Requirement] = {}
    for each in (each for each in requirements if not is_for_gpu(each)):
        found[each.name] = merge_requirements([found.get(each.name, each), each])
    return list(found.values())


def watched_requirements(requirements: Requirements) -> tuple[Requirement, ...]:
    """Those of the other packages that the rules compare with the GPU packages."""
    others = other_requirements(requirements)
    return tuple(each for each in others if is_watched(each.name) or is_nvidia_wheel(each.name))


def merge_requirements(requirements: Requirements) -> Requirement:
    """One requirement that says what all these say about one package."""
    return replace(
        max(requirements, key=lambda each: (bool(each.url), cuda_major_of(each) is not None)),
        specifier=intersect(each.specifier for each in requirements),
        extras=tuple(sorted({extra for each in requirements for extra in each.extras})),
        is_constraint=all(each.is_constraint for each in requirements),
        from_conda=any(each.from_conda for each in requirements),
    )


def with_specifier(requirements: Requirements, name: str, specifier: str) -> list[Requirement]:
    """The same request, with another range for one package and no limit on its CUDA."""
    own = [each for each in requirements if family_name(each.name) == name]
    extras = {e for each in own for e in each.extras if not CUDA_EXTRA.search(e)}
    new = Requirement(
        name, specifier, tuple(sorted(extras)), from_conda=any(r.from_conda for r in own)
    )
    return list(dict.fromkeys(new if each in own else each for each in requirements))


def likely_meant(name: str) -> str | None:
    import difflib

    known = [spec for spec in specs() if has_builds(spec.name)]
    names = {name: s.name for s in known for name in (s.name, *s.aliases, *s.distributions)}
    close = difflib.get_close_matches(name, names, 1, 0.8)
    # A longer name that starts with a known one is a package of its own.
    if not close or (name.startswith(close[0]) and len(name) > len(close[0]) + 1):
        return None
    return names[close[0]]
