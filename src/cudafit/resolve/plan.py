"""A plan for a request: the best solution with its reasons, or why there is none."""

from __future__ import annotations

import datetime
from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.catalog.cuda import architecture
from cudafit.catalog.libraries import version_of
from cudafit.catalog.releases import releases
from cudafit.model.environment import Environment, Python
from cudafit.model.errors import InputError
from cudafit.model.plan import Alternative, Plan
from cudafit.model.requirement import public
from cudafit.model.version import Version
from cudafit.resolve import reasons
from cudafit.resolve.drivers import driver_needed, with_newest_driver
from cudafit.resolve.ranges import order, witness
from cudafit.resolve.request import Request, Target, Want, likely_meant
from cudafit.resolve.search import Search, Solution
from cudafit.resolve.setup import held_back, label, setup_for
from cudafit.resolve.ways_out import command, ways_out
from cudafit.rules.base import listed
from cudafit.rules.gpus import gpus_to_judge
from cudafit.rules.judge import judge

# Other packages stay compatible with a release for about this long.
_ERA = datetime.timedelta(days=180)
# Before this, common packages were published as source that today's Python cannot build.
_FIRST_ERA = datetime.date(2021, 1, 1)


def make_plan(request: Request, target: Target) -> Plan:
    gaps = tuple(_gaps(request))
    if beyond := next(filter(None, map(_beyond_catalog, request.wants)), None):
        return Plan(
            possible=None,
            environment=Environment(target.machine),
            via=target.via,
            reasons=(beyond,),
        )
    if not request.wants:
        python = target.python or target.usual_python or Version("3")
        setup = replace(setup_for((), request.others, target, python), python=python.cut(2))
        return Plan(
            possible=True,
            environment=Environment(target.machine),
            via=target.via,
            setup=setup,
            gaps=gaps,
        )
    searched = searchable(target)
    any_driver = searched is not target
    # pip brings no Python, so the one in use is worth an older release.
    if target.via == "pip" and target.python is None and target.usual_python:
        search = Search(request, searched._replace(python=target.usual_python.cut(2)))
        if solution := search.solve():
            return _possible(search, solution, target, gaps, any_driver)
    search = Search(request, searched)
    if solution := search.solve():
        return _possible(search, solution, target, gaps, any_driver)
    early = _before_catalog(search)
    if early and not _outgrown(search, early):
        oldest = min((public(row.version) for row in releases(early.project)), key=order)
        text = f"{early} is older than the catalog, which starts at {early.project} {oldest}."
        return Plan(
            possible=None, environment=Environment(target.machine), via=target.via, reasons=(text,)
        )
    return Plan(
        possible=False,
        environment=Environment(target.machine, Python(target.python)),
        via=target.via,
        reasons=tuple(_outgrown(search, early) if early else _why_impossible(search)),
        alternatives=tuple(ways_out(request, searched, target)),
        gaps=gaps,
    )


def searchable(target: Target) -> Target:
    """Where the driver is not known, any will do."""
    driver = target.machine.driver
    known = driver.version is not None or driver.cuda is not None
    return target if known else target._replace(machine=with_newest_driver(target.machine))


def obstacle(request: Request, target: Target) -> str:
    """The finding code that best says why a request has no solution."""
    search = Search(request, searchable(target))
    if _before_catalog(search):
        return "gpu-too-new"
    search.solve()
    kinds = {rejection.kind for each in search.rejections.values() for rejection in each}
    codes = {
        "limit": "package-mismatch",
        "driver-too-old": "driver-too-old",
        "gpu-too-new": "gpu-too-new",
        "unproven": "gpu-too-new",
        "gpu-too-old": "gpu-too-old",
        "partner": "package-mismatch",
    }
    usual = "cpu-only-build" if kinds == {"cpu"} else "no-matching-wheel"
    return next((code for kind, code in codes.items() if kind in kinds), usual)


def _before_catalog(search: Search) -> Want | None:
    for want in search.request.wants:
        inside = witness(want.versions)
        if inside and all(order(inside) < order(row.version) for row in releases(want.project)):
            return want
    return None


def _outgrown(search: Search, want: Want) -> list[str]:
    """What is older than a release that already predates the GPU, predates it too."""
    rows = Search(Request((Want(want.project),)), search.target).candidates(Want(want.project))
    builds = [(row, row.build.cuda) for row in rows if row.build and row.build.framework]
    for gpu in gpus_to_judge(search.target.machine) if builds else ():
        row = architecture(gpu.capability) if gpu.capability else None
        release, cuda = builds[-1]
        if row and cuda and cuda.major < row.first_toolkit.major:
            return [
                f"Even {want.project} {public(release.version)}, which came later, was built for "
                f"CUDA {cuda}, and the {gpu.name} ({row.name}) needs CUDA {row.first_toolkit}."
            ]
    return []


def choose_python(solution: Solution, target: Target) -> Version:
    usual = target.usual_python.cut(2) if target.usual_python else None
    return usual if usual and usual in solution.pythons else max(solution.pythons)


def _gaps(request: Request) -> Iterator[str]:
    for other in request.others:
        meant = likely_meant(other.name)
        if meant and not request.wants:
            raise InputError(
                f"the catalog has no package called {other.name}; did you mean {meant}?"
            )
        hint = (
            f" Did you mean {meant}?"
            if meant and meant not in (w.project for w in request.wants)
            else ""
        )
        yield f"{other.name} is not in the catalog, and is passed through as it is.{hint}"


def _beyond_catalog(want: Want) -> str | None:
    rows = releases(want.project)
    newest, inside = max((public(row.version) for row in rows), key=order), witness(want.versions)
    if inside is None:
        raise InputError(f"no version can satisfy {want}")
    if order(inside) <= order(newest) or any(
        Want(want.project, want.versions).admits(row) for row in rows
    ):
        return None
    date = max(row.checked for row in rows)
    return (
        f"{want} is newer than the catalog, which ends at {want.project} {newest} (as of {date})."
    )


def _possible(
    search: Search, solution: Solution, target: Target, gaps: tuple[str, ...], any_driver: bool
) -> Plan:
    python, choices = choose_python(solution, target), solution.choices
    setup = replace(setup_for(choices, search.request.others, target, python), python=python)
    because: list[str] = []
    for choice in choices:
        name, version = label(choice)
        because += reasons.why_chosen(choice, search.target, f"{name} {version}")
        own = order(public(choice.release.version))
        newer = (
            r
            for r in search.rejections[choice.want.project]
            if order(public(r.release.version)) > own
        )
        # A companion's newer releases are for a newer framework, which has been explained.
        if not (choice.release.build and choice.release.build.extends):
            because += (
                f"Not {line}" for line in reasons.why_not(choice.want.project, newer, search.target)
            )
    if held := held_back(choices, search.request.others):
        because.append(f"Later releases of other packages break it, hence {listed(held)}.")
    if target.python is None:
        which = (
            "is the one in use"
            if target.usual_python and python == target.usual_python.cut(2)
            else "is the newest with wheels for these"
        )
        because.append(f"Python {python} {which}.")
    components = [("python", str(python)), *_libraries(solution), *map(label, choices)]
    warnings = [
        f"{f.summary}. {f.effect}" for f in solution.report.findings if f.severity == "warning"
    ]
    if any_driver and (driver := driver_needed(solution, search.target.machine)):
        warnings.append(
            f"This plan needs driver {driver} or newer; give --driver to plan for yours."
        )
    alternatives = []
    chosen = tuple(c.want._replace(versions=f"=={c.release.version}") for c in choices)
    by_conda = Search(search.request._replace(wants=chosen), search.target._replace(via="conda"))
    if setup.system and by_conda.solve():
        summary = "conda can bring CUDA and cuDNN too, with nothing to install by hand"
        alternatives.append(
            Alternative(summary, command(by_conda.request, target._replace(via="conda")))
        )
    dates = [choice.release.released for choice in choices if choice.release.released]
    checked = max(choice.release.checked for choice in choices)
    return Plan(
        possible=True,
        environment=replace(
            solution.report.environment, machine=target.machine, python=Python(python)
        ),
        via=target.via,
        setup=setup,
        components=tuple(components),
        reasons=tuple(because),
        alternatives=tuple(alternatives),
        warnings=tuple(warnings),
        gaps=(*gaps, *(gap.text for gap in solution.report.gaps), *solution.report.assumed),
        era=max(max(dates) + _ERA, _FIRST_ERA)
        if dates and max(dates) + 2 * _ERA < checked
        else None,
    )


def _libraries(solution: Solution) -> Iterator[tuple[str, str]]:
    builds = [
        (choice.supply, build) for choice in solution.choices if (build := choice.package.build)
    ]
    if cuda := next(filter(None, (supply.cuda or build.cuda for supply, build in builds)), None):
        yield "cuda", str(cuda)
    for supply, build in builds:
        if cudnn := supply.cudnn or version_of("cudnn", build.links) or build.cudnn:
            yield "cudnn", str(cudnn)
            return


def _why_impossible(search: Search) -> Iterator[str]:
    target = search.target
    place = f"{reasons.SYSTEMS[target.os]} on {target.machine.arch}"
    if target.os == "macos":
        yield "macOS has no CUDA."
        return
    alone = judge(Environment(target.machine)).findings
    if fault := next((finding for finding in alone if finding.severity == "error"), None):
        yield from (fact.text for fact in fault.evidence)
        yield fault.effect
        return
    # The first want that fails by itself is the shortest explanation.
    for want in search.request.wants:
        single = Search(Request((want,), search.request.others), target)
        if not single.candidates(want):
            yield f"The catalog has no build of {want} for {place}."
            return
        if len(search.request.wants) > 1 and single.solve() is None:
            search = single
            break
    project = search.request.wants[0].project
    rejections = search.rejections[project]
    yield from reasons.why_not(project, rejections, target)
    # Of the newest release, the build for the oldest CUDA came nearest; it is listed last.
    faults = [(public(r.release.version), r.finding) for r in rejections if r.finding]
    if faults:
        finding = dict(faults)[faults[0][0]]
        yield from (fact.text for fact in finding.evidence if not fact.detail)
