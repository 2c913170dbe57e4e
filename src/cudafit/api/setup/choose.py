"""Chooses the stack that needs the smallest change: the project's own, or the nearest that fits."""

import datetime
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.api.setup.port import is_portable, unmet_uses
from cudafit.api.setup.toolkit import Toolkits
from cudafit.api.setup.wanted import is_of_second_framework
from cudafit.catalog.lookup import has_builds, releases
from cudafit.catalog.specs import family_name, frameworks, spec_of
from cudafit.model.api_use import PYTHON_2
from cudafit.model.manifest import MACHINE, Dependency
from cudafit.model.project import Project
from cudafit.model.project_setup import Stack
from cudafit.model.ranges import highest_bound, intersect, matches, overlap, public, version_key
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.resolve.dependencies import is_frozen_with
from cudafit.resolve.dependents import with_what_they_bring
from cudafit.resolve.plan import plan_of, solution_for
from cudafit.resolve.request import Target, by_package, is_for_gpu
from cudafit.resolve.search import Solution
from cudafit.rules.project.pins import code_range

_OLDEST_PYTHON = Version("3.7")
# Most packages have wheels for a Python about this long after the frameworks do.
_LAG = datetime.timedelta(days=180)


class NoStack(Exception):
    """Why nothing can be set up."""


class Request(NamedTuple):
    project: Project
    dependencies: Sequence[Dependency]
    requirements: Sequence[Requirement]
    date: datetime.date
    needs_toolkit: bool
    saved_pins: Sequence[Requirement] = ()
    saved_python: Version | None = None


def choose(request: Request, target: Target, toolkits: Toolkits) -> Stack:
    project = request.project
    if old := next(
        (u for u in project.uses if (u.package, u.versions) == ("python", PYTHON_2)), None
    ):
        raise NoStack(f"{old.locations[0]} is Python 2, which setup cannot port; {old.instead}")
    if not (request.requirements or project.frameworks):
        return _with_compilers(Stack(), None, request, toolkits)
    lacking = None
    for pins, reason, has_moved in _attempts(request):
        for asked in _for_each_cuda(pins, request, toolkits):
            if not (found := _solved(asked, request, target)):
                continue
            try:
                return _stack(*found, request, toolkits, reason)._replace(has_moved=has_moved)
            except NoStack as error:
                lacking = lacking or error
    raise lacking or NoStack("no release of its GPU packages works on this machine")


def release_dates(name: str) -> dict[str, datetime.date]:
    """By public version, oldest first."""
    rows = reversed(releases(name))
    return {public(row.version): row.released for row in rows if row.released}


def _attempts(request: Request) -> Iterator[tuple[list[Requirement], str, bool]]:
    """Each request for the resolver, with its reason, and whether it leaves the project's own."""
    project = request.project
    others = [replace(r, specifier="") for r in request.requirements if not is_for_gpu(r)]
    others = [r for r in others if not any(_is_frozen(r, request, f) for f in project.frameworks)]
    imported = [Requirement(name) for name in (*project.frameworks, *project.imports)]
    imported = [each for each in imported if has_builds(each.name) or spec_of(each.name).backends]
    imported = [each for each in imported if not is_of_second_framework(each, project)]
    own = [replace(r, specifier=public(r.specifier)) for r in request.requirements if is_for_gpu(r)]
    own = [each for each in own if not is_of_second_framework(each, project)]
    own = [replace(each, index_url=None, find_links=None) for each in own]
    loose = [*imported, *(replace(each, specifier="") for each in own), *others]
    main = next(iter(project.frameworks), None)
    if request.saved_pins:
        yield [*request.saved_pins, *loose], "These are the versions that were saved.", True
    if main is None or not has_builds(main):
        yield [*imported, *own, *others], "", False
        yield loose, "Its pins of GPU packages do not work on this machine.", True
        return
    stated = _stated(request.dependencies, main)
    home, because = _home(main, stated, request.date)
    for version in _nearest_first(main, home, stated, project):
        pin = Requirement(main, f"=={version}")
        reason = f"{because}." if version == home else f"{because}; {version} is the nearest that "
        reason += "" if version == home else "suits the GPU, the driver, the code and a toolkit."
        if matches(version, stated):
            yield [pin, *imported, *own, *others], reason, version != home
        yield [pin, *loose], reason, True


def _is_frozen(requirement: Requirement, request: Request, framework: str) -> bool:
    pins = (each for each in request.requirements if each.name == requirement.name)
    return any(is_frozen_with(each, framework) for each in pins)


def _stated(dependencies: Sequence[Dependency], name: str) -> str:
    own = [public(d.requirement.specifier) for d in dependencies if family_name(d.name) == name]
    return intersect(own) if overlap(*own) else own[0]


def _home(name: str, stated: str, date: datetime.date) -> tuple[str, str]:
    """The release that its authors most likely used, and what says so."""
    dates = release_dates(name)
    allowed = [version for version in dates if matches(version, stated)]
    current = [version for version in allowed if dates[version] <= date]
    if not allowed:
        return highest_bound(stated) or "0", f"The project asks for {name}{stated}"
    version = current[-1] if current else allowed[0]
    if not matches("999", stated):
        return version, f"The project asks for {name}{stated}"
    return version, f"At the project's date, {date}, it got {name} {version}"


def _nearest_first(name: str, home: str, stated: str, project: Project) -> list[str]:
    """Releases that need no port come first, and those that need one by hand come last."""
    versions = [*release_dates(name)]
    last_patches = {version_key(each).release[:2]: each for each in versions}
    order = [each for each in versions if each == home or each in last_patches.values()]
    start = sum(version_key(each) < version_key(home) for each in order)

    def rank(version: str) -> tuple[int, ...]:
        unmet, steps = unmet_uses(project, {name: version}), order.index(version) - start
        by_hand = sum(not is_portable(use) for use in unmet)
        # An older release may lack what the code uses, in ways that the catalog does not know.
        return by_hand, bool(unmet), not matches(version, stated), steps < 0, abs(steps)

    return sorted(order, key=rank)


def _for_each_cuda(
    pins: list[Requirement], request: Request, toolkits: Toolkits
) -> Iterator[list[Requirement]]:
    """Where the resolver's first choice has no toolkit, another build of the release may."""
    yield pins
    if request.needs_toolkit and request.project.frameworks:
        for major in toolkits.majors():
            yield [*pins, Requirement(request.project.frameworks[0], extras=(f"cu{major}",))]


def _solved(
    asked: list[Requirement], request: Request, target: Target
) -> tuple[Solution | None, list[Requirement], Target] | None:
    if not by_package(asked):
        every = [python for spec in frameworks() for python in _pythons(spec.name, None)]
        return None, asked, target._replace(python=target.python or _python(every, request))
    if not solution_for(asked, target):
        return None
    asked = _of_their_time(with_what_they_bring(asked, target), request, target)
    solution = solution_for(asked, target)
    python = solution and (target.python or _python(solution.pythons, request))
    if python is None:
        return None
    target = target._replace(python=python)
    return (solution, asked, target) if (solution := solution_for(asked, target)) else None


def _of_their_time(asked: list[Requirement], request: Request, target: Target) -> list[Requirement]:
    """Each other GPU package stays within the code's limits and the date, if it can."""
    for name in filter(has_builds, by_package(asked)):
        current = [v for v, date in release_dates(name).items() if date <= request.date]
        for specifier in (code_range(request.project, name), current and f"<={current[-1]}"):
            more = [*asked, Requirement(name, specifier or "")]
            if specifier and solution_for(more, target):
                asked = more
    return asked


def _pythons(name: str, date: datetime.date | None) -> set[Version]:
    rows = releases(name) if has_builds(name) else ()
    dated = (row for row in rows if row.released and (date is None or row.released <= date))
    return {python for row in dated for python in row.pythons}


def _python(offered: Sequence[Version], request: Request) -> Version | None:
    """The saved or the stated one, or else the newest that was usual at the project's date."""
    able = sorted({each for each in offered if not each < _OLDEST_PYTHON})
    stated = (d.requirement for d in request.dependencies if d.name == MACHINE[0])
    ranges = [f"=={request.saved_python}"] if request.saved_python else []
    ranges.append(code_range(request.project, "python"))
    ranges += (re.sub(r"(==\d+\.\d+)\.[\d.*]+", r"\1.*", each.specifier) for each in stated)
    for versions in ranges:
        able = [each for each in able if overlap(versions, f"=={each}.*")] or able
    names = request.project.frameworks[:1] or [spec.name for spec in frameworks()]
    usual = {python for name in names for python in _pythons(name, _time_of(name, request))}
    return max((each for each in able if each in usual), default=able[0] if able else None)


def _time_of(name: str, request: Request) -> datetime.date:
    """A project that pins an old framework has its other pins from that time too."""
    stated, date = _stated(request.dependencies, name), request.date - _LAG
    if matches("999", stated) or not has_builds(name):
        return date
    return min(date, release_dates(name).get(_home(name, stated, request.date)[0], date))


def _stack(
    solution: Solution | None,
    asked: list[Requirement],
    target: Target,
    request: Request,
    toolkits: Toolkits,
    reason: str,
) -> Stack:
    from cudafit.resolve.plan import make_plan

    plan = plan_of(solution, asked, target) if solution else make_plan(asked, target)
    rows = (choice.release for choice in solution.choices) if solution else ()
    dates = (release_dates(family_name(r.name)).get(public(r.version)) for r in rows if r)
    stack = Stack(plan, released=max(filter(None, dates), default=None), reasons=(reason,))
    base = plan.environment.framework(next(iter(request.project.frameworks), None))
    if plan.setup and plan.setup.compiled:
        request = request._replace(needs_toolkit=True)
    return _with_compilers(stack, base[1].cuda if base else None, request, toolkits)


def _with_compilers(
    stack: Stack, cuda: Version | None, request: Request, toolkits: Toolkits
) -> Stack:
    if not request.needs_toolkit:
        return stack
    toolkit = toolkits.choose(cuda)
    if toolkit is None:
        raise NoStack(toolkits.what_to_install(cuda))
    packages = stack.plan.environment.packages if stack.plan else ()
    return stack._replace(toolkit=toolkit, gcc=toolkits.gcc_for(toolkit, packages))
