"""Judges what a project's own way of installing gives on this machine."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.api.project.drift.wheels import pythons_with_wheels
from cudafit.api.project.later_steps import replacement_of
from cudafit.api.project.lines import of_lines
from cudafit.catalog.installing import channel_of
from cudafit.catalog.libraries import library_releases
from cudafit.catalog.lookup import has_builds
from cudafit.catalog.modules import is_known_distribution, with_requirements
from cudafit.catalog.specs import family_name, spec_of
from cudafit.compat.cuda import nvcc_matches
from cudafit.compat.images import uses_compat_driver
from cudafit.evaluate import evaluate
from cudafit.model.api_use import PYTHON_2
from cudafit.model.credentials import without_credentials
from cudafit.model.environment import Environment, Python
from cudafit.model.evidence import Evidence, Gap, Location
from cudafit.model.machine import Driver, Tool
from cudafit.model.manifest import MACHINE, Choice, Dependency, Installation, Stage
from cudafit.model.package import Package
from cudafit.model.problem import Problem
from cudafit.model.project import Project
from cudafit.model.ranges import intersect, is_within, matches, overlap, public
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.model.version import Version
from cudafit.resolve.request import Target
from cudafit.resolve.written import Written, as_written, omits_its_framework
from cudafit.rules.known_faults import HasKnownFault
from cudafit.rules.phrases import listed
from cudafit.rules.project.code import CodeNeedsOtherVersion, unmet
from cudafit.rules.project.installation import (
    IndexLacksRelease,
)
from cudafit.rules.project.libraries import LaterStepReplacesFramework
from cudafit.rules.project.pins import PlainInstallDoesNotFit, WrittenBuildDoesNotFit
from cudafit.sources.project.manifests.conda import USUAL_CHANNELS

_BETWEEN_PACKAGES = ("package-mismatch", "abi-mismatch")


class OwnWay(NamedTuple):
    written: Written
    problems: tuple[Problem, ...]
    toolkit_problems: tuple[Problem, ...]
    """Those of this machine's nvcc, which a plan may share."""
    gaps: tuple[Gap, ...]
    assumed: tuple[str, ...]
    later_problems: tuple[Problem, ...] = ()
    """Those of further commands, which a plan with the same builds does not have."""

    @property
    def is_stated(self) -> bool:
        """Whether the project's files install GPU software, and do not leave it to the reader."""
        return any(d.origin != "described" for own in self.written.asked.values() for d in own)

    @property
    def other_locked(self) -> list[Requirement]:
        """The releases of a lock's GPU packages whose very builds the catalog lacks."""
        judged = {family_name(package.name) for package in self.written.environment.packages}
        locked = (d for d in self.written.choice.dependencies if d.origin == "locked")
        own = (d for d in locked if has_builds(d.name) and not d.channels)
        others = (d.requirement for d in own if family_name(d.name) not in judged)
        return [Requirement(each.name, public(each.specifier)) for each in others]

    def on_cpu_by_design(self, project: Project) -> set[str]:
        """A second framework's CPU build works, although a plan takes its GPU build."""
        builds = self.written.environment.builds()
        own = (package.name for package, build in builds if not build.uses_gpu)
        return {name for name in own if family_name(name) not in project.frameworks[:1]}

    @property
    def passes(self) -> bool:
        return not any(p.severity == "error" for p in (*self.problems, *self.toolkit_problems))


def in_image(env: Environment, stage: Stage) -> Environment:
    """The machine as a container of that image sees it."""
    machine, cuda, via = env.machine, stage.cuda, str(stage.location)
    has_nvcc = cuda and stage.flavour == "devel"
    has_libraries = cuda and not stage.brings_cuda
    machine = replace(
        machine,
        os="linux",
        glibc=None,
        tools=(Tool("nvcc", None, cuda, via), Tool("gcc")) if has_nvcc else None,
        cuda=cuda if has_libraries else None,
        cudnn=(stage.cudnn or Version("0")) if has_libraries else None,
    )
    if cuda and stage.is_known and uses_compat_driver(machine, cuda):
        origin = Evidence("through the image's forward-compatibility libcuda", basis="inferred")
        machine = replace(machine, driver=Driver(None, cuda.cut(2), origin))
    # What was looked for on this machine says nothing of the image.
    own = env.project and replace(env.project, named=(), nvcc_search=None, missing_headers=())
    return replace(env, machine=machine, python=Python(), project=own)


def judge_own_way(env: Environment, project: Project, way: Installation, target: Target) -> OwnWay:
    """With the first of its extras or variants that passes, or else the usual one."""
    judged = []
    for choice in way.choices:
        judged.append(found := _judged(env, project, way, choice, target))
        if found.passes:
            left = _left_to_the_reader(env, project, way, found, target)
            gaps = [each for each in left if isinstance(each, Gap)]
            gaps += _of_conda(project, way, found.written)
            gaps += _of_idle_packages(project, found)
            gaps += _of_known_faults(project, found.written)
            later = [each for each in left if not isinstance(each, Gap)]
            later += _replaced_later(env, project, way, found.written, target)
            judged[-1] = found._replace(gaps=(*found.gaps, *gaps), later_problems=(*later,))
            if not left:
                return judged[-1]
    # This choice leaves the framework out, and none of those that install it passes.
    return next((each for each in judged if each.passes), None) or _unless_held(project, judged[0])


def _unless_held(project: Project, found: OwnWay) -> OwnWay:
    """A pinned package whose requirements are unknown may cap the framework."""
    name, own = next(iter(project.frameworks), ""), found.written.choice.dependencies
    asked = found.written.asked.get(name, ())
    is_open = asked and all(matches("999", each.requirement.specifier) for each in asked)
    is_listed = any(family_name(d.name) == name for d in own)
    capped = (d.requirement for d in own if not matches("999", d.requirement.specifier))
    unread = (r for r in capped if r.name not in MACHINE and not is_known_distribution(r.name))
    # Beside a listed framework, only a package that is named after it is likely to be tied to it.
    unread = (each for each in unread if not is_listed or name in each.name.split("-"))
    is_plain = not any(each.channels or each.sites for each in own)
    holder = next(unread, None) if is_open and is_plain else None
    if holder is None:
        return found
    text = f"The newest {name} does not work here. Whether a package such as {holder.name} holds "
    gap = Gap(f"{text}it back is not known, since its requirements were not read.", "package")
    return found._replace(problems=(), toolkit_problems=(), gaps=(*found.gaps, gap))


def _left_to_the_reader(
    env: Environment, project: Project, way: Installation, own_way: OwnWay, target: Target
) -> list[Gap | Problem]:
    """Where nothing installs the framework, the build that pip takes by itself has to work.

    If the project tells the reader to choose a build, that choice is the fact that is missing.
    """
    listed_there = own_way.written.choice.dependencies
    name = next(iter(project.frameworks), "")
    origins = {each.origin for each in listed_there if family_name(each.name) == name}
    is_installed = name in own_way.written.asked or origins
    if not name or (own_way.is_stated and is_installed and origins != {"described"}):
        return []
    if _serves_a_script(project, name):
        return []
    described = (each.requirement for each in listed_there if family_name(each.name) == name)
    own = next(described, Requirement(name, origin=Location(way.path, None, name)))
    plain = _judged(env, project, way, Choice((*listed_there, Dependency(own))), target)
    # Code for an older release sends the reader elsewhere too, and what was not read may bring one.
    is_for_older = unmet(project, name, plain.written.version(name) or "0")
    if plain.passes and not (is_for_older and plain.written.version(name)):
        return [*_of_known_faults(project, plain.written)]
    unfit = (each for each in plain.problems if isinstance(each, WrittenBuildDoesNotFit))
    first = next((p for p in unfit if p.severity == "error" and p.problem.subject == name), None)
    # The framework that the project does install may be the one that it runs on.
    has_another = len(project.frameworks) > 1
    if first and not (project.guides_to_framework or is_for_older or has_another or way.doubts):
        return [PlainInstallDoesNotFit(first.problem, first.environment, own)]
    text = f"{way.path or 'The project'} does not install {name}, and a plain `pip install "
    return [Gap(f"{text}{own}` would not work here. The plan below does.", "package")]


def _serves_a_script(project: Project, framework: str) -> bool:
    """The product is a compiled program, and no entry point starts with the framework."""
    needed = {each.text for each in project.needed_modules}
    return _is_native(project) and spec_of(framework).import_name not in needed


def is_for_tools(project: Project, way: Installation) -> bool:
    """The product is a compiled program, and a subfolder lists what its scripts need."""
    return _is_native(project) and "/" in way.path and not way.stage


def _is_native(project: Project) -> bool:
    """Whether make or CMake builds it from the top, and no framework compiles any of it."""
    top = [each for each in project.builders if "/" not in each]
    by_framework = project.run_time_builds or any(p.endswith("setup.py") for p in top)
    return bool(project.compiles and top and not by_framework)


def _of_conda(project: Project, way: Installation, written: Written) -> Iterator[Gap]:
    """Without a lock, what conda's solver takes beside the framework is not known."""
    name, own = next(iter(project.frameworks), ""), written.choice.dependencies
    first = next((each for each in written.asked.get(name, ()) if each.channels), None)
    package = next((p for p in written.environment.packages if family_name(p.name) == name), None)
    if way.lock or first is None or package is None:
        return
    upstream = channel_of(name)
    if package.installer != "conda":
        for each in [d for d in own if d.channels and spec_of(d.name).builds_on == name][:1]:
            text = f"pip replaces conda's {name} with {package.version}. Whether it also replaces "
            yield Gap(f"{text}conda's {each.name} is not known.", "package")
    elif upstream and upstream.channel in first.channels and "+cuda" not in package.version:
        for bad in parse_requirements((upstream.fails_with,)) if upstream.fails_with else ():
            if not _is_held(upstream.held_by, own) and overlap(
                bad.specifier, *(d.requirement.specifier for d in own if d.name == bad.name)
            ):
                text = f"{name} from the {upstream.channel} channel cannot be imported with {bad}, "
                yield Gap(f"{text}and {way.path} does not rule that out.", "package")


def _is_held(holder: str, own: Sequence[Dependency]) -> bool:
    """Whether Anaconda's channel alone serves a pin within that requirement."""
    for limit in parse_requirements((holder,)) if holder else ():
        for each in (d for d in own if d.name == limit.name and "defaults" in d.channels):
            is_alone = "conda-forge" not in each.channels and each.channels != USUAL_CHANNELS
            if is_alone and is_within(each.requirement.specifier, limit.specifier):
                return True
    return False


def _of_idle_packages(project: Project, own_way: OwnWay) -> Iterator[Gap]:
    """A library may import a package merely because it is installed."""
    unfit = {p.problem.subject for p in own_way.problems if isinstance(p, WrittenBuildDoesNotFit)}
    importers = [name for name in project.libraries if library_releases(name)[0].made_for]
    for package in own_way.written.environment.packages if importers else ():
        if package.name in unfit and _is_idle(package, project, own_way.written):
            text = f"pip takes {package}, which cannot be imported here. Whether {importers[0]} "
            yield Gap(f"{text}imports it is not known.", "package")


def _of_known_faults(project: Project, written: Written) -> Iterator[Gap]:
    """A fault that is only a warning matters to code that makes the call which meets it."""
    findings = evaluate(written.environment).findings if project.faulty_calls else ()
    for row in (f.problem.row for f in findings if isinstance(f.problem, HasKnownFault)):
        for at in [each for each in project.faulty_calls if each.text in row.calls][:1]:
            text = f"{at} calls {at.text.rstrip('.(')}, and {row.summary}. "
            yield Gap(f"{text}Whether that call runs on the GPU is not known.", "program")


def _replaced_later(
    env: Environment, project: Project, way: Installation, written: Written, target: Target
) -> Iterator[Problem]:
    is_by_pip = way.installer in ("pip", "conda", "docker") and not way.lock
    if not (found := is_by_pip and replacement_of(project, written, target)):
        return
    target = target._replace(python=written.environment.python.version)
    after = _judged(env, project, way, found.choice, target)
    name = found.need.name
    if version := after.written.version(name):
        works = after.passes and not unmet(project, name, version)
        stale = next(iter(found.left_behind), None) if works else None
        if stale or not works:
            facts = (found.pin, found.later, found.release, found.need)
            yield LaterStepReplacesFramework(*facts, version, stale)


def _written(project: Project, choice: Choice, target: Target, code_runs_on: str) -> Written:
    """For a Python on which the other pins have wheels too, if the GPU packages allow one."""
    used = [*project.imports, *(each.text for each in project.needed_modules)]
    # A framework's own extension, such as the one for images, hands it arrays of what it brings.
    used += with_requirements(n for n in project.imports if spec_of(n).released_with_framework)
    found = as_written(choice, target, used, code_runs_on)
    pythons = intersect([code_runs_on, pythons_with_wheels(choice.dependencies, target.machine)])
    if target.python or matches(str(found.environment.python.version), pythons):
        return found
    other = as_written(choice, target, used, pythons)
    suits = other.has_wheels and matches(str(other.environment.python.version), pythons)
    return other if suits else found


def _judged(
    env: Environment, project: Project, way: Installation, choice: Choice, target: Target
) -> OwnWay:
    old = [use for use in project.uses if use.package == "python" and use.versions != PYTHON_2]
    written = _written(project, choice, target, intersect(use.versions for use in old))
    there = replace(written.environment, machine=replace(target.machine, tools=None))
    problems: list[Problem] = [
        *map(IndexLacksRelease, written.not_served),
        *of_lines(written, way),
    ]
    is_aside = is_for_tools(project, way)
    of_builds = _of_builds(project, way, written, there)
    problems += (replace(each, severity="warning") if is_aside else each for each in of_builds)
    python = str(written.environment.python.version)
    if not target.python and (uses := [u for u in old if not matches(python, u.versions)]):
        problems.append(CodeNeedsOtherVersion("python", python, tuple(uses)))
    nvcc, main = env.machine.tool("nvcc"), next(iter(project.frameworks), None)
    base, extensions = there.framework(main), spec_of(main).extensions
    by_nvcc: list[Problem] = []
    is_checked = project.compiles and extensions and extensions.checks_nvcc and not is_aside
    if (
        is_checked
        and main
        and base
        and base[1].cuda
        and nvcc
        and nvcc.version
        and not nvcc_matches(nvcc.version, base[1].cuda)
    ):
        building = replace(there, machine=env.machine, compiling=True)
        own = (
            f.problem for f in evaluate(building).every_finding() if f.code == "toolkit-mismatch"
        )
        by_nvcc += (_as_written(each, building, written, way, main) for each in own)
    gaps = [Gap(text, "program") for text in way.doubts]
    if _is_unjudged(written, main or ""):
        gaps.append(Gap(f"Which build of {main} {way.path} installs is not known.", "package"))
    for each in written.not_understood:
        where = without_credentials(listed(each.sites or each.channels))
        text = (
            f"{each.requirement.origin} takes {each.name} from {where}, whose builds are not known."
        )
        gaps.append(Gap(text, "package"))
    return OwnWay(written, (*problems,), (*by_nvcc,), (*gaps,), (*_assumed(written, way, target),))


def _is_unjudged(written: Written, name: str) -> bool:
    """Silence is not a pass: the files ask for it, and no build was found that they allow."""
    is_listed = any(each.origin == "listed" for each in written.asked.get(name, ()))
    return is_listed and not (written.version(name) or written.not_understood or written.not_served)


def _of_builds(
    project: Project, way: Installation, written: Written, there: Environment
) -> Iterator[WrittenBuildDoesNotFit]:
    """The framework that the code mostly imports must work. Another may only serve a tool."""
    main = project.frameworks[:1] if project.imports else ()
    locked_by_conda = {p.name for p in there.packages if way.lock and p.installer == "conda"}
    by_conda = {p.name for p in there.packages if p.installer == "conda" and not way.stage}
    needed = {each.text for each in project.needed_modules}
    # Such a release fails only as it is imported, and lists often name it out of habit.
    idle = {p.name for p in there.packages if _is_idle(p, project, written)}
    for helper, use in project.helpers:
        version = written.version(use.package)
        needed |= {helper} if version and not matches(public(version), use.versions) else set()
    for finding in evaluate(there).findings:
        name = family_name(finding.subject or "")
        is_other = bool(main) and spec_of(name).kind == "framework" and name not in main
        problem = _as_written(finding.problem, there, written, way, name)
        if finding.code == "cpu-only-build" and name in main and name in project.imports:
            yield problem
        elif finding.severity != "error" or not finding.subject:
            continue
        elif finding.code in _BETWEEN_PACKAGES and name in locked_by_conda:
            # Its solver has matched them, by other requirements than those of the wheels.
            continue
        elif finding.code == "abi-mismatch" and {name, spec_of(name).builds_on} <= by_conda:
            # conda takes builds for one CUDA, whichever wheels stand in for them here.
            continue
        elif name in idle or (spec_of(name).optional != "never" and name not in needed):
            yield replace(problem, severity="warning")
        elif not is_other:
            yield problem
        elif name in project.imports:
            yield (
                replace(problem, severity="warning") if spec_of(name).falls_back_to_cpu else problem
            )


def _is_idle(package: Package, project: Project, written: Written) -> bool:
    """Whether pip takes it beside any framework, and nothing is seen to import or require it."""
    if not omits_its_framework(package) or package.name in project.imports:
        return False
    others = (each.name for each in written.choice.dependencies if each.name != package.name)
    return package.name not in with_requirements(others)


def _as_written(
    problem: Problem, env: Environment, written: Written, way: Installation, name: str
) -> WrittenBuildDoesNotFit:
    asking = written.asked.get(name) or [d for d in written.choice.dependencies if d.name == name]
    path = asking[0].requirement.origin.path if asking else way.path
    return WrittenBuildDoesNotFit(problem, env, path, tuple(asking))


def _assumed(written: Written, way: Installation, target: Target) -> Iterator[str]:
    env = written.environment
    if written.choice.options:
        yield f"You install it with {' '.join(written.choice.options)}."
    if env.packages and not (target.python or written.python_is_stated):
        yield f"You install it for Python {env.python.version}."
    own = written.choice.dependencies
    is_brought = way.stage or any("cudnn" in each.name for each in own)
    for package, build in env.builds() if not is_brought else ():
        spec = spec_of(package.name)
        is_unseen = any("cudnn" in k.name and k.state == "not-looked-for" for k in build.links)
        is_unseen &= package.installer != "conda" and spec.uses_system_cuda
        if is_unseen and spec.borrows_libraries_from not in written.asked:
            yield f"The machine has a cuDNN for {package}; {way.path} does not install one."
    stand_ins = [p for p in env.packages if p.installer == "conda" and "+cuda" not in p.version]
    if stand_ins:
        whose = "The image's" if way.stage else "conda's"
        names = listed(each.name for each in stand_ins)
        alike = "are built like the wheels" if stand_ins[1:] else "is built like the wheel"
        yield f"{whose} {names} {alike} of the same release and CUDA."
