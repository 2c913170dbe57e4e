"""The whole list of Python packages that a project is to get."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudafit.catalog.modules import distributions_of, is_known_distribution
from cudafit.catalog.nvidia.wheels import is_nvidia_wheel
from cudafit.catalog.specs import family_name, is_watched, spec_of
from cudafit.model.api_use import TOOLKIT
from cudafit.model.manifest import MACHINE, Dependency
from cudafit.model.project import Project
from cudafit.model.project_setup import Stack, Wanted
from cudafit.model.ranges import overlap, public
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.resolve.dependencies import is_frozen_with
from cudafit.resolve.request import is_for_gpu, other_requirements
from cudafit.rules.phrases import listed
from cudafit.rules.project.pins import code_range

BUILD_TOOLS = ("pip", "setuptools", "wheel")
"""They are of the GPU stack's time, since its builder calls into them."""
# The wheels of later releases no longer hold these modules.
_ONCE_IN_BUILD_TOOLS = {"pkg_resources": Requirement("setuptools", "<82", is_constraint=True)}


def is_for_pip(dependency: Dependency) -> bool:
    """A conda package's name may be a stranger's on PyPI, so only known ones are carried over."""
    name = dependency.name
    if name in MACHINE or name.startswith("_"):
        return False
    return not dependency.channels or is_watched(name) or is_known_distribution(name)


def is_of_second_framework(requirement: Requirement, project: Project) -> bool:
    """Such a one mostly writes logs or loads data, and two seldom share their CUDA libraries."""
    spec = spec_of(requirement.name)
    base = spec_of(spec.builds_on) if spec.builds_on else spec
    is_framework = base.kind == "framework" and bool(base.import_name)
    return is_framework and base.name not in project.frameworks[:1] and bool(project.frameworks)


def requirements_in(dependencies: Sequence[Dependency], project: Project) -> list[Requirement]:
    """With the GPU packages that the code imports and no file lists, where an index has them."""
    own = [each.requirement for each in dependencies if is_for_pip(each)]
    pinned = (each.requirement for each in dependencies if each.origin in ("locked", "vendor"))
    own += (
        replace(each, is_constraint=False) for each in pinned if spec_of(each.name).has_gpu_code
    )
    names = {family_name(each.name) for each in own if not each.is_constraint}
    for module in project.needed_modules:
        holders = distributions_of(module.text)
        if holders and names.isdisjoint(map(family_name, holders)):
            own.append(Requirement(holders[0], origin=module))
    return own


def wanted_for(
    stack: Stack,
    project: Project,
    requirements: Sequence[Requirement],
    dependencies: Sequence[Dependency],
) -> Wanted:
    setup = stack.plan.setup if stack.plan else None
    if setup is None:
        return Wanted()
    brought = {r.name for p in _packages(stack) for r in parse_requirements(p)}
    # A companion that the framework brings under another name would overwrite that one's files.
    twins = {name.removesuffix("-nightly") for name in brought if name.endswith("-nightly")}
    fixed = [each for each in setup.pins if each.specifier or each.url or is_for_gpu(each)]
    names = {each.name: each for each in setup.pins}
    kept = [each for each in requirements if not _goes_with_stack(each, stack, project)]
    own = [replace(r, specifier=public(r.specifier)) for r in other_requirements(kept)]
    own = [r for r in own if not r.url and r.name not in BUILD_TOOLS]
    own += (replace(r, specifier="") for r in setup.pins if r.name not in {o.name for o in own})
    own = [
        each if overlap(each.specifier, names.get(each.name, each).specifier) else _loose(each)
        for each in own
        if not is_for_gpu(each) and each.name not in twins
    ]
    second = [each for each in requirements if is_of_second_framework(each, project)]
    own += (replace(each, specifier=public(each.specifier)) for each in second if not each.url)
    others = ", ".join(dict.fromkeys(each.name for each in second))
    doubt = f"Only the main framework is chosen for the GPU, so these may not use it: {others}."
    return Wanted(
        fixed=tuple(each for each in fixed if each.name not in twins),
        listed=tuple(each for each in own if not each.is_constraint),
        limits=(*(each for each in own if each.is_constraint), *_of_the_code(project, fixed)),
        left_out=(*_left_out(project, dependencies), *([doubt] if second else [])),
    )


def with_build_requirements(wanted: Wanted, stated: Sequence[Requirement]) -> Wanted:
    """The build runs in the environment itself, so what that has already keeps its version."""
    there = {*BUILD_TOOLS, *(each.name for each in (*wanted.fixed, *wanted.listed))}
    further = {r.name: r for r in stated if not (r.name in there or r.url or is_for_gpu(r))}
    return wanted._replace(listed=(*wanted.listed, *further.values()))


def _packages(stack: Stack) -> list[tuple[str, ...]]:
    return [package.requires for package in stack.plan.environment.packages] if stack.plan else []


def _loose(requirement: Requirement) -> Requirement:
    return replace(requirement, specifier="")


def _goes_with_stack(requirement: Requirement, stack: Stack, project: Project) -> bool:
    """Its version follows from the framework's, so the project's pin says nothing of another."""
    is_frozen = any(is_frozen_with(requirement, name) for name in project.frameworks)
    is_frozen |= is_nvidia_wheel(requirement.name) and "==" in requirement.specifier
    return is_frozen or (stack.has_moved and bool(spec_of(requirement.name).backends))


def _of_the_code(project: Project, fixed: Sequence[Requirement]) -> Iterator[Requirement]:
    pinned = {family_name(each.name) for each in fixed if is_for_gpu(each)}
    project = replace(project, uses=(*project.uses, *project.library_uses))
    way = project.installation
    imported = (each.text for each in (way.unnamed_imports if way else ()))
    yield from filter(None, map(_ONCE_IN_BUILD_TOOLS.get, imported))
    for name in dict.fromkeys(use.package for use in project.uses):
        if name not in (*pinned, *MACHINE, TOOLKIT):
            yield Requirement(name, code_range(project, name), is_constraint=True)


def _left_out(project: Project, dependencies: Sequence[Dependency]) -> Iterator[str]:
    way = project.installation
    yield from way.left_out if way else ()
    others = [d.name for d in dependencies if not is_for_pip(d) and d.name not in MACHINE]
    if others:
        yield f"These conda packages are not known on PyPI, and are left out: {', '.join(others)}."
    unknown = [m.text for m in way.unnamed_imports if not distributions_of(m.text)] if way else []
    if unknown := [each for each in unknown if each not in _ONCE_IN_BUILD_TOOLS]:
        yield f"The code imports {listed(unknown)}, and no file says which package has that."
