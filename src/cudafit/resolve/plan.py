"""A plan for a request: the best solution with its reasons, or why there is none."""

import datetime
from collections.abc import Iterator
from itertools import starmap

from msgspec.structs import replace

from cudafit.catalog.lookup import has_builds, releases
from cudafit.catalog.nvidia.libraries import version_of
from cudafit.catalog.specs import family_name, spec_of
from cudafit.model.environment import Environment, Python
from cudafit.model.errors import InputError
from cudafit.model.plan import Alternative, Plan
from cudafit.model.ranges import overlap, public
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.resolve import reasons
from cudafit.resolve.alternatives import alternatives, command
from cudafit.resolve.compiling import limits_for_wheels
from cudafit.resolve.drivers import driver_needed, with_newest_driver
from cudafit.resolve.request import (
    Requirements,
    Target,
    by_package,
    is_for_gpu,
    likely_meant,
    merge_requirements,
    other_requirements,
)
from cudafit.resolve.search import Conflict, Near, Solution, fitting, resolve
from cudafit.resolve.setup import display_name, held_back, setup_for
from cudafit.rules.phrases import listed

# Other packages stay compatible with a release for about this long.
_ERA = datetime.timedelta(days=180)
# Before this, common packages were published as source that today's Python cannot build.
_FIRST_ERA = datetime.date(2021, 1, 1)


def make_plan(requirements: Requirements, target: Target) -> Plan:
    """The requirements are those that apply on the target."""
    env = Environment(target.machine, Python(target.python))
    plan = Plan(possible=None, environment=env, via=target.via)
    if not by_package(requirements):
        python = (target.python or target.usual_python or Version("3")).cut(2)
        setup = replace(setup_for((), requirements, target, python), python=python)
        return replace(plan, possible=True, setup=setup)
    searched = searchable(target)
    # pip brings no Python, so the one in use is worth an older release.
    usual = target.usual_python if target.via == "pip" and not target.python else None
    targets = [searched._replace(python=usual.cut(2))] if usual else []
    # So is a wheel, where a newer framework would mean compiling.
    limits = [] if target.only_pypi else limits_for_wheels(requirements)
    tries = [([*requirements, *limits], each) for each in (*targets, searched) if limits]
    tries += [([*requirements], each) for each in targets]
    found = next(filter(None, starmap(fitting, tries)), None) or resolve(requirements, searched)
    if isinstance(found, Conflict):
        env = replace(env, machine=searched.machine)
        because = reasons.why_impossible(found, requirements, env)
        others = alternatives(requirements, found.core, searched, target)
        if found.problems[0].code == "package-mismatch":
            others = (each for each in others if each.changes != "build")
        plan = replace(plan, possible=False, problems=found.problems)
        return replace(plan, reasons=tuple(because), alternatives=tuple(others))
    asked = by_package(requirements)
    if lacked := [c.name for c in found.choices if c.release is None and has_builds(c.name)]:
        own = (merge_requirements(asked.get(name) or [Requirement(name)]) for name in lacked)
        return replace(plan, reasons=tuple(map(_not_in_catalog, own)))
    return plan_of(found, requirements, target)


def searchable(target: Target) -> Target:
    """Where the driver is not known, any will do."""
    driver = target.machine.driver
    known = driver.version is not None or driver.cuda is not None
    return target if known else target._replace(machine=with_newest_driver(target.machine))


def solution_for(requirements: Requirements, target: Target, near: Near = None) -> Solution | None:
    """For the packages that the catalog has builds of. It is far quicker than a whole plan."""
    known = [each for each in requirements if has_builds(each.name) or not is_for_gpu(each)]
    return fitting(known, searchable(target), near)


def choose_python(solution: Solution, target: Target) -> Version:
    usual = target.usual_python.cut(2) if target.usual_python else None
    will_do = usual in solution.pythons or not any(each.release for each in solution.choices)
    return usual if usual and will_do else max(solution.pythons)


def unknown_packages(requirements: Requirements) -> Iterator[str]:
    """A gap for each package that the catalog lacks. A lone misspelt name is refused."""
    if not (asked := [each for each in requirements if not each.is_constraint]):
        raise InputError("there is no requirement to plan for")
    known = by_package(asked)
    for other in other_requirements(asked):
        meant = likely_meant(other.name)
        if meant and not known and not other.url:
            raise InputError(f"the catalog has no package {other.name}; did you mean {meant}?")
        hint = f" Did you mean {meant}?" if meant and meant not in (*known, other.name) else ""
        if spec_of(other.name).kind != "companion":
            yield f"{other.name} is not in the catalog, and is passed through as it is.{hint}"


def _not_in_catalog(requirement: Requirement) -> str:
    name = family_name(requirement.name)
    rows = releases(name, requirement.from_conda)
    newest, oldest = public(rows[0].version), public(rows[-1].version)
    if not overlap(requirement.specifier, f"<={newest}"):
        date = max(row.checked for row in rows)
        return f"{requirement} is newer than the catalog of {date}, which ends at {name} {newest}."
    if not overlap(requirement.specifier, f">={oldest}"):
        return f"{requirement} is older than the catalog, which starts at {name} {oldest}."
    return f"The catalog has no build of {requirement}, so it cannot be judged."


def plan_of(solution: Solution, requirements: Requirements, target: Target) -> Plan:
    python, choices, report = choose_python(solution, target), solution.choices, solution.report
    searched = searchable(target)
    setup = replace(setup_for(choices, requirements, target, python), python=python)
    because: list[str] = []
    for choice in choices:
        because += reasons.why_chosen(choice, searched.machine)
        # An extension's newer releases are for a newer framework, which has been explained.
        because += () if spec_of(choice.name).builds_on else reasons.why_not_newer(choice, solution)
    if held := held_back(choices, setup.pins, requirements, target):
        because.append(f"The plan adds {listed(held)}; later releases break the packages above.")
    for pin in setup.pins:
        if pin.find_links and (spec := spec_of(pin.name)).from_source:
            wheels = f"{spec.builds_on}{spec.from_source.wheels_for}"
            because.append(f"{pin.name} has wheels for {wheels}; with any other it is compiled.")
    for name in (each.requirement.name for each in setup.compiled):
        because.append(f"PyPI has no GPU wheel of {name}, so nvcc and a C++ compiler build it.")
    # A plan that only compiles names no particular Python.
    if target.python is None and python != Version("3"):
        in_use = target.usual_python and python == target.usual_python.cut(2)
        which = "one in use" if in_use else "newest with wheels for these"
        because.append(f"Python {python} is the {which}.")
    warnings = [f"{f.summary}. {f.effect}" for f in report.findings if f.severity == "warning"]
    if searched is not target and (driver := driver_needed(report.environment)):
        warnings.append(f"This plan needs driver {driver} or newer. Give --driver to use yours.")
    rows = [choice.release for choice in choices if choice.release]
    doubted = [each.name for each in choices if each.flaws.not_judged and each.release]
    others = [*alternatives(requirements, doubted, searched, target)] if doubted else []
    pinned = [*requirements, *(Requirement(family_name(r.name), f"=={r.version}") for r in rows)]
    if setup.system and not setup.compiled and fitting(pinned, searched._replace(via="conda")):
        summary = "conda can bring CUDA and cuDNN too, with nothing to install by hand"
        words = command(pinned, target._replace(via="conda"))
        others.append(Alternative("installer", summary, words))
    newest = max((row.released for row in rows if row.released), default=None)
    is_old = newest and newest + 2 * _ERA < max(row.checked for row in rows)
    gaps = [*(gap.text for gap in report.gaps), *report.assumed]
    if lacks_nvcc := bool(setup.compiled) and target.via == "docker":
        gaps.append("The image has no nvcc, so start from one of NVIDIA's devel images.")
    return Plan(
        via=target.via,
        possible=True if solution.fits and not lacks_nvcc else None,
        environment=replace(report.environment, machine=target.machine, python=Python(python)),
        setup=setup,
        components=(
            ("python", str(python)),
            *_libraries(solution),
            *(display_name(c) for c in choices if c.release),
        ),
        reasons=tuple(because),
        alternatives=tuple(others),
        warnings=tuple(warnings),
        gaps=tuple(gaps),
        era=max(newest + _ERA, _FIRST_ERA) if newest and is_old else None,
    )


def _libraries(solution: Solution) -> list[tuple[str, str]]:
    builds = [(c.provider, build) for c in solution.choices if (build := c.package.build)]
    builds.sort(key=lambda pair: not pair[1].framework)
    cudas = (provider.cuda or build.cuda for provider, build in builds)
    cudnns = (p.cudnn or version_of("cudnn", build.links) or build.cudnn for p, build in builds)
    firsts = {"cuda": next(filter(None, cudas), None), "cudnn": next(filter(None, cudnns), None)}
    return [(name, str(version)) for name, version in firsts.items() if version]
