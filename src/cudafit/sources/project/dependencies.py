"""Compares what a project lists with what its source imports, to tell what it is built on."""

from collections.abc import Iterable
from functools import cache
from itertools import chain

from msgspec.structs import replace

from cudafit.catalog.metadata import all_metadata
from cudafit.catalog.specs import family_name, frameworks, is_watched, spec_of, specs
from cudafit.model.manifest import MACHINE, Choice, Dependency, Installation
from cudafit.model.project import Project
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.sources.project.usage import Usage


def with_installation(project: Project, way: Installation | None, usage: Usage) -> Project:
    """Where nothing installs a framework that the code imports, the README's prose stands in."""
    requirements = requirements_of(way.choices[0].dependencies if way else ())
    frameworks = frameworks_of(requirements, usage)
    lacking = set(frameworks) - {family_name(each.name) for each in requirements}
    readmes = (each for each in project.manifests if each.kind == "readme")
    prose = [d for each in readmes for d in each.choices[0].dependencies if d.name in lacking]
    if prose := prose[:1]:
        way = way or Installation(
            installer="pip", path=prose[0].requirement.origin.path, choices=(Choice(()),)
        )
        choices = (replace(c, dependencies=(*c.dependencies, *prose)) for c in way.choices)
        way, requirements = (
            replace(way, choices=tuple(choices)),
            (*requirements, prose[0].requirement),
        )
    return replace(
        project,
        installation=way,
        requirements=requirements,
        frameworks=frameworks,
        gpu_packages=gpu_packages_of(requirements),
    )


def bears_on_gpu(dependencies: Iterable[Dependency]) -> bool:
    asked = (each for each in dependencies if not each.requirement.is_constraint)
    return any(spec_of(each.name).has_gpu_code or _underneath(each.name) for each in asked)


def brings_framework(dependencies: Iterable[Dependency]) -> bool:
    asked = (each.name for each in dependencies if not each.requirement.is_constraint)
    return any(_is_main_framework(name) or _underneath(name) for name in asked)


def _is_main_framework(name: str) -> bool:
    return spec_of(name).kind == "framework" and not spec_of(name).often_a_dependency


@cache
def _underneath(name: str) -> tuple[str, ...]:
    """The frameworks that its newest release always brings."""
    rows = all_metadata().get(name, [])[:1]
    stated = (
        r for row in rows for r in parse_requirements(row.requires) if "extra" not in r.marker
    )
    return tuple(spec_of(each.name).name for each in stated if _is_main_framework(each.name))


def requirements_of(dependencies: Iterable[Dependency]) -> tuple[Requirement, ...]:
    """What a plan is to meet. A lock's versions are left open, and conda's own packages out."""
    found: list[Requirement] = []
    for each in dependencies:
        own = each.requirement
        if each.origin in ("locked", "vendor") or (
            each.origin == "described" and each.name in MACHINE
        ):
            found += [replace(own, specifier="")] if spec_of(each.name).has_gpu_code else []
        elif (
            each.name in MACHINE
            or is_watched(each.name)
            or not (each.channels or each.name[0] == "_")
        ):
            found.append(own)
    asked = [each for each in found if not each.is_constraint]
    named = {family_name(each.name) for each in asked}
    for own in asked:
        found += (
            replace(own, name=n, specifier="", extras=())
            for n in _underneath(own.name)
            if n not in named
        )
        named.update(_underneath(own.name))
    return tuple(dict.fromkeys(found))


def frameworks_of(requirements: tuple[Requirement, ...], usage: Usage) -> tuple[str, ...]:
    """The one that most files import, and any other that is both required and imported."""
    counts = usage.importers.copy()
    required = {family_name(each.name) for each in requirements if not each.is_constraint}
    for spec in specs():
        # Using a package is using the framework that it runs on.
        asked_for = (name for name in spec.backends if name in required)
        backend = next(chain(asked_for, spec.backends), None)
        if framework := spec.builds_on or backend:
            counts[framework] += counts[spec.name] or spec.name in required
            required |= {framework} if spec.builds_on and spec.name in required else set()
    names = (spec.name for spec in frameworks() if spec.import_name)
    names = (name for name in names if not _is_a_helper(name, requirements))
    ranked = sorted(names, key=lambda name: (-counts[name], name not in required))
    first = ranked[:1] if counts[ranked[0]] or ranked[0] in required else []
    return tuple(dict.fromkeys([*first, *(n for n in ranked if n in required and counts[n])]))


def is_chosen_for_cpu(name: str, requirements: tuple[Requirement, ...]) -> bool:
    """Whether a runtime that often comes along is asked for only as its package for the CPU."""
    spec = spec_of(name)
    own = {each.name for each in requirements if family_name(each.name) == family_name(name)}
    for_cpu = {each for row in spec.cpu_only for each in row.distributions}
    return bool(spec.often_a_dependency and own and own <= for_cpu)


def _is_a_helper(name: str, requirements: tuple[Requirement, ...]) -> bool:
    """Beside another engine for the GPU, that choice was made on purpose."""
    engines = (spec_of(each) for each in gpu_packages_of(requirements))
    has_engine = any(not each.builds_on and each.uses_system_cuda for each in engines)
    return has_engine and is_chosen_for_cpu(name, requirements)


def gpu_packages_of(requirements: tuple[Requirement, ...]) -> tuple[str, ...]:
    """Those that are not frameworks whose use is followed in the source."""
    asked = (spec_of(each.name) for each in requirements if not each.is_constraint)
    own = (s.name for s in asked if s.has_gpu_code and (s.kind == "gpu" or not s.import_name))
    return tuple(dict.fromkeys(own))
