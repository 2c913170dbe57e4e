"""A plan that suits both a project's code and the GPU, or why there is none."""

from collections.abc import Iterator
from itertools import product

from msgspec.structs import replace

from cudafit.api.project.own_way import OwnWay
from cudafit.api.project.preferences import preferred
from cudafit.catalog.lookup import find_builds, has_builds
from cudafit.catalog.nvidia.cuda import architectures
from cudafit.catalog.specs import family_name, is_watched, package_name, spec_of
from cudafit.compat.cuda import nvcc_matches
from cudafit.compat.gpus import capabilities
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Driver, Gpu
from cudafit.model.manifest import MACHINE, Manifest
from cudafit.model.package import Package
from cudafit.model.plan import Alternative, Plan
from cudafit.model.problem import Problem
from cudafit.model.project import Project
from cudafit.model.ranges import highest_bound, intersect, overlap, public
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.resolve.alternatives import anchor
from cudafit.resolve.dependencies import is_frozen_with
from cudafit.resolve.dependents import with_what_they_bring
from cudafit.resolve.plan import make_plan, solution_for
from cudafit.resolve.request import Requirements, Target, applicable, by_package
from cudafit.resolve.written import Written
from cudafit.rules.phrases import listed
from cudafit.rules.project.code import porting, unmet, use_facts
from cudafit.rules.project.pins import (
    NoReleaseFits,
    PinsDoNotFit,
    PinsLeaveNoRelease,
    code_range,
    contradictory_pins,
    open_ended_pins,
)
from cudafit.sources.project.dependencies import is_chosen_for_cpu

_MOST_OTHER_MANIFESTS = 3


def pip_requirements(project: Project, target: Target) -> tuple[list[Requirement], list[Problem]]:
    """Those for pip that apply on the target. Pins that contradict the code lose their ranges."""
    requirements = applicable((r for r in project.requirements if r.name not in MACHINE), target)
    requirements = [each for each in requirements if not _is_cpu_twin(each, requirements)]
    requirements = [each for each in requirements if each not in _helpers(project)]
    contradictions = [*contradictory_pins(project, requirements)]
    names = {each.name for each in contradictions}
    pins = [pin for each in contradictions for pin in each.pins]
    # What was built for the pinned release has to move with it.
    pins += (each for each in requirements if spec_of(each.name).builds_on in names)
    return _loosened(requirements, pins), [*contradictions]


def _is_cpu_twin(one: Requirement, every: Requirements) -> bool:
    """pip installs onnxruntime beside onnxruntime-gpu, so its pin does not bind that one."""
    rows = (row for row in spec_of(one.name).cpu_only if row.when == "listed" and not row.versions)
    others = {r.name for r in every if package_name(r.name) == package_name(one.name)} - {one.name}
    return bool(others) and any(one.name in row.distributions for row in rows)


def _helpers(project: Project) -> list[Requirement]:
    """They stay as they are asked for, where the resolver would take a build for the GPU."""
    every, main = project.requirements, project.frameworks[:1]
    own = (each for each in every if is_chosen_for_cpu(each.name, every))
    return [each for each in own if family_name(each.name) not in main]


def _loosened(requirements: Requirements, pins: Requirements) -> list[Requirement]:
    return [replace(each, specifier="") if each in pins else each for each in requirements]


def _request(project: Project, requirements: Requirements) -> list[Requirement]:
    """What the files ask for, and what the code imports, in the versions that the code can use."""
    imported = map(spec_of, project.imports)
    names = [s.name for s in imported if s.backends or s.builds_on in project.frameworks]
    names += (use.package for use in project.uses if spec_of(use.package).kind == "companion")
    for_cpu = {family_name(each.name) for each in _helpers(project)}
    every = dict.fromkeys(name for name in (*project.frameworks, *names) if name not in for_cpu)
    used = (Requirement(name, code_range(project, name)) for name in every)
    return [*used, *(replace(r, specifier=r.specifier.replace("+cpu", "")) for r in requirements)]


def plan_project(
    project: Project, target: Target, nvcc: Version | None, own_way: OwnWay
) -> tuple[Plan, list[Problem]]:
    """Also gives the problems of its requirements. `nvcc` is given if the project compiles."""
    requirements, problems = pip_requirements(project, target)
    request, as_pinned = _request(project, requirements), [*own_way.problems]
    installed = _as_installed(requirements, own_way.written)
    given_up = {each.name for each in problems if isinstance(each, PinsLeaveNoRelease)}
    if not by_package(request):
        return _with_notes(project, make_plan(request, target)), [*problems, *as_pinned]
    # Where the quick search doubts the newest Python, a whole plan may still take another.
    if solution_for(request, target) or (plan := make_plan(request, target)).possible:
        problems += as_pinned
    else:
        plan = _with_notes(project, plan)
        if plan.possible is None:
            return plan, [*problems, *as_pinned, *open_ended_pins(project, installed)]
        if plan.problems[0].subject is None:
            # The machine itself is at fault, and its own finding says so.
            return plan, problems
        first = plan.problems[0], plan.environment
        if all(each.code != plan.problems[0].code for each in as_pinned):
            problems += as_pinned[:1]
        if (found := _with_fewer_pins(project, requirements, target)) is None:
            plan = _with_ports(project, request, target, plan)
            if project.uses and not any(each.changes == "code" for each in plan.alternatives):
                # The pins hide that the code too keeps it from the releases that would work.
                unpinned = _request(project, _loosened(requirements, requirements))
                ports = _with_ports(project, unpinned, target, make_plan(unpinned, target))
                own = (each for each in ports.alternatives if each.changes == "code")
                plan = replace(plan, alternatives=(*own, *plan.alternatives))
            uses = tuple(use for use in project.uses if use.package != "python")
            name = next(iter(by_package(request)))
            return plan, [NoReleaseFits(*first, name, uses, plan), *problems]
        pins, request = found
        # Pinned libraries that hold the framework back are a part of that build's problem.
        are_frozen = all(any(is_frozen_with(pin, f) for f in project.frameworks) for pin in pins)
        are_for_cpu = {pin.name for pin in pins} <= own_way.on_cpu_by_design(project)
        if not (are_for_cpu or (are_frozen and any(each in problems for each in as_pinned))):
            problems.insert(0, PinsDoNotFit(*first, tuple(pins), plan))
        requirements = _loosened(requirements, pins)
        given_up |= {package_name(pin.name) for pin in pins}
    limiting = replace(project, uses=tuple(u for u in project.uses if u.package not in given_up))
    python = own_way.written.environment.python.version
    python = python.cut(2) if python and own_way.written.python_is_stated else None
    problems += [*open_ended_pins(limiting, installed, python), *_other_manifests(project, target)]
    same = _same_builds(request, target, own_way) if own_way.passes else None
    if same:
        request, target = same
        because = ["These are the builds that the project's own files install."]
    else:
        request = with_what_they_bring(_from_its_channel(request, target, own_way), target)
        request, target, because = preferred(project, request, target, nvcc, own_way.written)
    plan = _without_frozen_libraries(request, target, own_way.written)
    base = plan.environment.framework(next(iter(project.frameworks), None))
    if base and base[1].cuda and nvcc and nvcc_matches(nvcc, base[1].cuda):
        problems += own_way.toolkit_problems
    facts = use_facts(use for use in project.uses if use.package != "python")
    reasons = (*(fact.text for fact in facts if not fact.detail), *because, *plan.reasons)
    return _with_notes(project, replace(plan, reasons=reasons)), problems


def _without_frozen_libraries(request: Requirements, target: Target, written: Written) -> Plan:
    """A frozen list has the libraries of one build, and the installer refuses them with another."""
    plan = make_plan(request, target)
    builds = {str(package) for package in written.environment.packages}
    new = (build for package, build in plan.environment.gpu_builds() if str(package) not in builds)
    moved = [build.framework for build in new if build.framework]
    frozen = [each for each in request if any(is_frozen_with(each, name) for name in moved)]
    if not frozen:
        return plan
    plan = make_plan([each for each in request if each not in frozen], target)
    names = listed([frozen[0].name, *([f"{len(frozen) - 1} more"] if frozen[1:] else ())])
    reason = f"The plan leaves out the pins of {names}, since {moved[0]} brings its own."
    return replace(plan, reasons=(*plan.reasons, reason))


def _as_installed(requirements: Requirements, written: Written) -> list[Requirement]:
    """A lock file, the Python or another package may keep a range from its newest release."""
    tops = {
        d.name: highest_bound(d.requirement.specifier)
        for d in written.choice.dependencies
        if d.origin == "vendor"
    }

    def held(each: Requirement) -> Requirement:
        version = written.version(family_name(each.name)) or tops.get(each.name)
        return replace(each, specifier=f"=={public(version)}") if version else each

    return [*map(held, requirements)]


def _same_builds(
    request: Requirements, target: Target, own_way: OwnWay
) -> tuple[list[Requirement], Target] | None:
    """The request for what the project's own files install, if the code can use that."""
    env, pins = own_way.written.environment, []
    for package, build in env.gpu_builds():
        name, version = package.name, package.version
        if package.installer != "conda":
            pins.append(Requirement(name, f"==={version}"))
        elif "+cuda" in version and spec_of(name).conda and target.via == "conda":
            pins.append(Requirement(family_name(name), f"==={version}", from_conda=True))
        else:
            pins.append(
                Requirement(name, f"==={version}" if build.framework else f"=={public(version)}")
            )
    pins += (each for each in own_way.other_locked if find_builds(each))
    there = target._replace(python=target.python or env.python.version)
    return ([*request, *pins], there) if pins and solution_for([*request, *pins], there) else None


def _from_its_channel(request: Requirements, target: Target, own_way: OwnWay) -> list[Requirement]:
    """What the project takes from conda-forge stays conda-forge's build, if one of those fits."""
    asked = own_way.written.asked.items() if target.via == "conda" else ()
    names = [
        name for name, own in asked if "conda-forge" in own[0].channels and spec_of(name).conda
    ]
    by_conda = [*request, *(Requirement(name, from_conda=True) for name in names)]
    return by_conda if names and solution_for(by_conda, target) else [*request]


def _is_used(project: Project, manifest: Manifest) -> bool:
    return any(each in project.requirements for each in manifest.requirements)


def _with_fewer_pins(
    project: Project, requirements: Requirements, target: Target
) -> tuple[list[Requirement], list[Requirement]] | None:
    """The pins to give up, and the request for the nearest releases that then fit."""
    pinned = [each for each in requirements if each.specifier]
    own = [each for each in pinned if has_builds(each.name)]
    others = [each for each in pinned if each not in own and is_watched(each.name)]
    near: dict[str, Package] = {}
    for name, asked in by_package(_request(project, requirements)).items():
        near |= anchor(name, asked, target.machine) if any(each.specifier for each in asked) else {}
    for pins in filter(None, (*([each] for each in others), others, own, own + others)):
        request = _request(project, _loosened(requirements, pins))
        if solution := solution_for(request, target, near):
            chosen = (c for c in solution.choices if c.name in by_package(request))
            exact = (Requirement(c.name, f"=={public(c.package.version)}") for c in chosen)
            return pins, [*request, *exact]
    return None


def _other_manifests(project: Project, target: Target) -> Iterator[Problem]:
    """A lock file or a conda environment is a second way to install, with pins of its own."""
    seen = {each.origin.text for each in project.requirements}
    others = [m for m in project.manifests if m.kind in ("lock", "environment") and not m.aside]
    way = project.installation
    others = [each for each in others if not (way and each.path in (way.path, way.manifest))]
    for manifest, name in product(others[:_MOST_OTHER_MANIFESTS], project.frameworks):
        unseen = (each for each in manifest.requirements if each.origin.text not in seen)
        own = [each for each in unseen if family_name(each.name) == name]
        # A lock file may hold a build for each system, of which one will do.
        requests = [[Requirement(name, public(r.specifier))] for r in own if overlap(r.specifier)]
        if requests and not any(solution_for(request, target) for request in requests):
            plan = make_plan(requests[0], target)
            if plan.possible is False:
                yield PinsDoNotFit(plan.problems[0], plan.environment, (own[0],), plan, "warning")


def _with_ports(project: Project, request: Requirements, target: Target, plan: Plan) -> Plan:
    """The alternatives that keep the code come first. Another release means porting it."""
    keeping, ports = [], []
    for each in plan.alternatives:
        if each.release and (uses := unmet(project, *each.release)):
            name = package_name(each.release[0])
            still = (u.versions for u in project.uses if u.package == name and u not in uses)
            versions = intersect([f">={each.release[1]}", *still])
            ports.append(Alternative("code", f"port the code to {name}{versions}{porting(uses)}"))
        else:
            keeping.append(each)
    return replace(plan, alternatives=(*keeping, *ports, *_older_gpu(request, target)))


def _older_gpu(request: Requirements, target: Target) -> Iterator[Alternative]:
    own = min(capabilities(target.machine))
    for row in reversed(architectures()):
        if row.capability < own and not row.integrated and row.capability.major >= 6:
            gpu = Gpu(row.name, row.capability, Evidence("assumed"))
            machine = replace(target.machine, gpus=(gpu,), driver=Driver())
            if solution_for(request, target._replace(machine=machine)):
                summary = f"run it as it is on a GPU no newer than {row.name} ({row.example})"
                yield Alternative("gpu", summary)
                return


def _with_notes(project: Project, plan: Plan) -> Plan:
    """Adds the limits on other packages that matter, and what the plan does not carry over."""
    if plan.setup is None:
        return plan
    shown = dict(plan.components)
    watched = (pin for pin in plan.setup.pins if is_watched(pin.name) and not has_builds(pin.name))
    limits = ((r.name, r.specifier) for r in watched if r.specifier and r.name not in shown)
    manifests = [each for each in project.manifests if _is_used(project, each)]
    notes = [*project.installation.left_out] if project.installation else []
    indexes = (index for each in manifests for index in each.indexes if "/whl/" not in index.text)
    notes += (f"{index} names another index, which the plan does not use." for index in indexes)
    setup = replace(plan.setup, pins=(*plan.setup.pins, *_helpers(project)))
    components = (*plan.components, *limits)
    return replace(plan, setup=setup, components=components, gaps=(*plan.gaps, *notes))
