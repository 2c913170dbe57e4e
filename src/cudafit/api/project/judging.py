"""Judges a project with the packages that are installed, or else with those of a plan."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.api.fixes import add_fixes, with_commands
from cudafit.api.project.drift import drift_of
from cudafit.api.project.lines import needs_framework_first
from cudafit.api.project.own_way import OwnWay, in_image, is_for_tools, judge_own_way
from cudafit.catalog.lookup import find_builds, has_builds
from cudafit.catalog.specs import family_name, package_name, spec_of
from cudafit.compat.cuda import cuda_supports_gpu
from cudafit.compat.gpus import capabilities
from cudafit.compat.toolkit import base_framework, toolkit_to_use
from cudafit.evaluate import evaluate, fault_of
from cudafit.model.environment import Environment, Python
from cudafit.model.evidence import Evidence, Gap, Location
from cudafit.model.machine import MachineOverrides
from cudafit.model.manifest import MACHINE, Choice, Installation
from cudafit.model.package import Build, Package
from cudafit.model.plan import Plan
from cudafit.model.problem import Problem
from cudafit.model.project import THIS_PROJECT, Project
from cudafit.model.ranges import public
from cudafit.model.report import Report
from cudafit.model.requirement import Requirement
from cudafit.resolve.request import Target, applicable, by_package
from cudafit.rules.phrases import listed
from cudafit.rules.project.code import code_problems, unmet
from cudafit.rules.project.default_target import default_target_problems
from cudafit.rules.project.imports import unlisted_imports
from cudafit.rules.project.pins import (
    InstalledDoesNotFit,
    NoReleaseFits,
    PinsDoNotFit,
    open_ended_pins,
)
from cudafit.rules.project.tools import nvcc_not_known
from cudafit.sources.project.dependencies import requirements_of

# With these, the framework itself must change, and then to a release that the code can use.
_NEED_A_PLAN = ("gpu-too-new", "gpu-too-old")


class Subject(NamedTuple):
    """What `project` puts to the rules."""

    environment: Environment
    problems: tuple[Problem, ...] = ()
    """Those of the project's requirements, and of the installed packages that the plan replaces."""
    plan: Plan | None = None
    own_way: OwnWay | None = None


def subject_of(
    env: Environment, overrides: MachineOverrides, only_python: bool, only_pypi: bool = False
) -> Subject:
    """With `only_python`, the user has named the environment to run it in."""
    own, usual = env.project or Project(), env.python.version
    way = own.installation or Installation(installer="pip", path="", choices=(Choice(()),))
    is_apart = way.is_managed and not only_python
    if is_apart:
        gaps = tuple(gap for gap in env.gaps if gap.layer not in ("package", "libraries", "python"))
        env = replace(env, packages=(), gaps=gaps, assumed=())
        env = in_image(env, way.stage) if way.stage else env
        own = env.project or own
    errors = (f for f in evaluate(env).findings if f.severity == "error" and f.code in _NEED_A_PLAN)
    unfit = [f for f in errors if spec_of(f.subject).kind == "framework"]
    must_change = unfit or any(p.version and unmet(own, p.name, p.version) for p in env.packages)
    has_frameworks = all(map(env.framework, own.frameworks))
    if has_frameworks and not must_change and (whole := _with_the_rest(env, own)):
        doubts = (Gap(text, "program") for text in way.doubts if is_apart)
        return Subject(replace(whole, gaps=(*whole.gaps, *doubts)))
    if not capabilities(env.machine):
        from cudafit.api.project.plan import pip_requirements

        requirements, problems = pip_requirements(own, Target(env.machine, python=usual))
        gap = Gap("No GPU is known, so no plan was made. Give --gpu.", "gpu")
        problems += open_ended_pins(own, requirements) if not way.lock else ()
        return Subject(replace(env, gaps=(*env.gaps, gap)), tuple(problems))
    only = overrides.python or (usual if only_python and not must_change else None)
    by_conda = way.installer in ("conda", "pixi") or (env.python.kind == "conda" and not is_apart)
    target = Target(
        env.machine.static_facts(), "conda" if by_conda else "pip", only, usual, only_pypi
    )
    machine = replace(target.machine, tools=env.machine.tools)
    if overrides.gpus and not (way.stage or overrides.snapshot):
        # Of a described machine, only the toolkit that is stated is known.
        machine = replace(machine, tools=None, cuda=overrides.cuda)
    own_way = judge_own_way(env, own, way, target._replace(machine=machine))
    replaced = (*code_problems(env, own), *(finding.problem for finding in unfit))
    before = tuple(InstalledDoesNotFit(each, env) for each in replaced if has_frameworks)
    return _planned(env, way, own_way, target, before)


def _planned(
    env: Environment,
    way: Installation,
    own_way: OwnWay,
    target: Target,
    before: tuple[Problem, ...],
) -> Subject:
    from cudafit.api.project.plan import plan_project

    own, nvcc = env.project or Project(), env.machine.tool("nvcc")
    requirements = requirements_of((*own_way.written.choice.dependencies, *way.further))
    drift = drift_of(own, way, own_way.written)
    own = replace(own, requirements=drift.applied_to(requirements))
    plan, problems = plan_project(
        own, target, nvcc.version if nvcc and own.compiles else None, own_way
    )
    problems, untested = (
        _without_tested_releases(problems, own_way) if plan.setup else (problems, [])
    )
    brought = {spec_of(each.name).import_name for each in own_way.written.environment.packages}
    unlisted, unseen = unlisted_imports(own, way, brought) if way.path else ([], [])
    problems += (*own_way.later_problems, *drift.problems, *unlisted)
    problems += needs_framework_first(own_way.written, way, plan)
    if plan.setup is None:
        # Whichever alternative is taken, it will not be with these packages.
        is_open = plan.possible is None
        gaps = (*(Gap(text, "package") for text in plan.reasons if is_open), *env.gaps)
        # An environment without the framework is not the one that the project will run in.
        packages = env.packages if is_open and all(map(env.framework, own.frameworks)) else ()
        rest = replace(env, packages=packages, python=Python(target.python), gaps=gaps)
        return Subject(rest, tuple(problems), plan, own_way)
    fails = any(each.severity == "error" for each in problems)
    is_moot = fails or not way.path or is_for_tools(own, way)
    unjudged = () if is_moot else _not_as_written(own, own_way, plan, way)
    source = f"that {way.path} installs" if own_way.is_stated and not fails else "of the plan"
    gaps = tuple(gap for gap in env.gaps if gap.layer not in ("package", "libraries"))
    planned = replace(
        env,
        python=replace(plan.environment.python, conda=env.python.conda),
        packages=plan.environment.packages,
        project=replace(own, is_planned=True, cxx11=None),
        assumed=(f"The packages are those {source}, and are not read from disk.", *own_way.assumed),
        gaps=(*gaps, *own_way.gaps, *unjudged, *unseen, *drift.gaps, *untested),
    )
    return Subject(planned, (*problems, *before), plan, own_way)


def _without_tested_releases(
    problems: list[Problem], own_way: OwnWay
) -> tuple[list[Problem], list[Gap]]:
    """A reader takes a later release, where the one that the authors tested with cannot work."""
    own = (each for each in own_way.written.choice.dependencies if each.is_only_tested)
    tested = {each.requirement.origin: each.requirement for each in own}
    kept, gaps = [], []
    for problem in problems:
        pins = problem.pins if isinstance(problem, PinsDoNotFit) else ()
        if pins and all(pin.origin in tested for pin in pins):
            text = f"{pins[0].origin} says that it was tested with {tested[pins[0].origin]}, which "
            text += "does not work here. Whether it runs with the plan's release is not known."
            gaps.append(Gap(text, "package"))
        else:
            kept.append(problem)
    return kept, gaps


def _not_as_written(own: Project, own_way: OwnWay, plan: Plan, way: Installation) -> Iterator[Gap]:
    """That the plan fits says nothing of another release, which the project's files install."""
    for pin in own_way.other_locked:
        spec = spec_of(pin.name)
        is_used = spec.name in own.imports or not (
            spec.often_a_dependency or spec.optional != "never"
        )
        if is_used and not find_builds(pin):
            yield Gap(f"{way.path} locks {pin}, and the catalog has no build of that.", "package")
    for package, build in own_way.written.environment.builds():
        planned = plan.environment.framework(build.framework)
        # A lock was solved as a whole, so what merely came along with it needs no other release.
        spec = spec_of(package.name)
        came_along = way.lock and spec.often_a_dependency and spec.name not in own.imports
        came_along = came_along or package.name in own_way.on_cpu_by_design(own)
        if planned and not came_along and public(planned[0].version) != public(package.version):
            text = f"{way.path} installs {package}, and its other GPU packages are known to work "
            yield Gap(f"{text}only with the plan's {planned[0]}.", "package")


def _with_the_rest(env: Environment, own: Project) -> Environment | None:
    """With the project's other requirements. None if they cannot be added to what is installed."""
    there = {package_name(package.name) for package in env.packages}
    absent = [r for r in own.requirements if package_name(r.name) not in (*there, *MACHINE)]
    if not (absent and own.uses_gpu_packages):
        return env
    target = Target(env.machine.static_facts(), python=env.python.version)
    absent = applicable(absent, target)
    names, added = {each.name: each.name for each in absent if not each.is_constraint}, []
    if asked := by_package(absent):
        from cudafit.resolve.plan import solution_for

        installed = {family_name(p.name): p for p, build in env.gpu_builds() if build.framework}
        kept = (Requirement(name, f"=={public(p.version)}") for name, p in installed.items())
        if not (installed and (solution := solution_for([*kept, *absent], target, installed))):
            return None
        added = [each.package for each in solution.choices if each.name not in {*installed, *there}]
        names |= {package.name: str(package) for package in added}
        added += (Package(name, "", basis="requested") for name in asked if not has_builds(name))
    later = [f"You will install {listed(names.values())}, which it also asks for."] if names else []
    return replace(env, packages=(*env.packages, *added), assumed=(*env.assumed, *later))


def report_on(subject: Subject) -> Report:
    report = evaluate(_with_own_code(subject.environment), subject.problems)
    if subject.plan is None:
        return add_fixes(report)
    return with_commands(_under_the_refusal(report))


def _under_the_refusal(report: Report) -> Report:
    """Where no release can work, this machine's nvcc is not the one that will be used."""
    first = next((f for f in report.findings if isinstance(f.problem, NoReleaseFits)), None)
    if first is None:
        return report
    of_tools = ("toolkit-mismatch", "host-compiler-unsupported")
    own = (f for f in report.findings if f.layer != "program")
    moot = [f for f in own if f.code in of_tools or fault_of(f) == ("driver-too-old", THIS_PROJECT)]
    rest = (finding for finding in report.findings if finding not in (first, *moot))
    folded = tuple(each for root in moot for each in root.family)
    return replace(report, findings=(replace(first, consequences=folded), *rest))


def _with_own_code(env: Environment) -> Environment:
    """What the project compiles is GPU software too, with a CUDA that the driver must run."""
    own = env.project or Project()
    if not (own.compiles or any(group.flags for group in own.flag_groups)):
        return env
    cuda = toolkit_to_use(env)
    suits = cuda and all(cuda_supports_gpu(cuda, gpu) for gpu in capabilities(env.machine))
    origin = Evidence("this machine's toolkit, or the nearest one that suits")
    build = Build(origin, local=True, cuda=cuda if suits and not base_framework(env) else None)
    itself = Package(THIS_PROJECT, own.name, build=build, is_own_code=True)
    gaps = (*env.gaps, *_build_gaps(env, own, cuda is not None))
    plainly = ("No file says how to build it, so you compile each .cu file with a plain nvcc.",)
    assumed = (*env.assumed, *(plainly if own.is_built_plainly else ()))
    return replace(env, packages=(*env.packages, itself), gaps=gaps, assumed=assumed)


def _build_gaps(env: Environment, own: Project, has_toolkit: bool) -> Iterator[Gap]:
    if own.compiles and env.machine.tools is None:
        yield Gap(nvcc_not_known(own), "toolkit", None, not has_toolkit)
    is_unseen = own.compiles and not (own.flag_groups or own.default_target or own.frameworks)
    if is_unseen and (script := next((p for p in own.builders if p == "setup.py"), None)):
        supposed = replace(own, default_target=Location(script, None, ""))
        if any(default_target_problems(env, supposed)):
            text = f"{script} is not seen to name a GPU architecture, and nvcc's default one would "
            yield Gap(f"{text}not run here.", "program")
    for group in own.flag_groups:
        if group.computed and group.role == "main" and not (group.flags or group.framework):
            text = f"{group} computes its architectures at build time, so they were not checked."
            yield Gap(text, "program", decisive=False)
