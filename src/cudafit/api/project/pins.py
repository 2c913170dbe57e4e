"""What is wrong with a project's own requirements, for its code or for the GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudafit.catalog.packages import matches, project_of
from cudafit.catalog.releases import releases
from cudafit.model.evidence import Evidence
from cudafit.model.plan import Plan
from cudafit.model.project import Demand, Project
from cudafit.model.report import Finding, Fix, Severity
from cudafit.model.requirement import public
from cudafit.resolve.plan import make_plan, obstacle, searchable
from cudafit.resolve.ranges import joined, order, witness
from cudafit.resolve.reasons import gpu_names
from cudafit.resolve.request import Request, Target, Want, applies
from cudafit.resolve.search import Search
from cudafit.rules.base import listed
from cudafit.rules.project.needs import unmet, use_facts

_NOT_FOR_PIP = ("python", "cuda", "cudnn")
_MOST_OTHER_LISTINGS = 3


def applicable(demands: Sequence[Demand], target: Target) -> list[Demand]:
    """Those for pip whose markers hold on the target."""
    return [d for d in demands if d.name not in _NOT_FOR_PIP and applies(d.location.text, target)]


def _key(name: str) -> str:
    return project_of(name) or name


def code_range(project: Project, name: str) -> str:
    """Where code needs both an older and a newer release, the old part is taken for the real."""
    ranges = [use.versions for use in project.uses if use.package == name]
    together = joined(ranges)
    return together if witness(together) else joined(r for r in ranges if r.startswith("<"))


def loosened(demands: Sequence[Demand], loose: Sequence[Demand]) -> list[Demand]:
    return [
        replace(d, versions="", location=replace(d.location, text=d.name)) if d in loose else d
        for d in demands
    ]


def pin_findings(project: Project, target: Target) -> tuple[Finding, ...]:
    """What can be said of the pins without a GPU to plan for."""
    demands = applicable(project.demands, target)
    torn, findings = against_code(project, demands)
    return (*findings, *open_ended(project, loosened(demands, torn), False))


def against_code(project: Project, demands: list[Demand]) -> tuple[list[Demand], list[Finding]]:
    """Pins that leave no release for the code, or for one another."""
    torn, findings = [], []
    for name in dict.fromkeys(_key(demand.name) for demand in demands):
        own = [demand for demand in demands if _key(demand.name) == name and demand.versions]
        if witness(joined([*(d.versions for d in own), code_range(project, name)])) or not own:
            continue
        torn += own
        uses = [use for use in project.uses if use.package == name]
        whom = "its code can use" if uses else "meets them all"
        findings.append(
            _finding(
                "package-mismatch",
                f"the project's pins leave no {name} that {whom}",
                [*map(_asks, own), *use_facts(uses)],
                "So installing its requirements fails, or gives a release on which it fails.",
                [Fix("set those pins aside, as any plan below does")],
            )
        )
    return torn, findings


def _asks(demand: Demand) -> Evidence:
    return demand.location.fact(f"asks for {demand.location.text}")


def _finding(
    code: str,
    summary: str,
    facts: Sequence[Evidence],
    effect: str,
    fixes: Sequence[Fix],
    severity: Severity = "error",
) -> Finding:
    return Finding(
        code=code,
        severity=severity,
        confidence="likely",
        summary=summary,
        evidence=tuple(facts),
        effect=effect,
        fixes=tuple(fixes),
        layer="program",
    )


def open_ended(project: Project, demands: list[Demand], planned: bool) -> Iterator[Finding]:
    """pip takes the newest release that a pin allows, whatever the code can use."""
    facts: list[Evidence] = []
    uses, names = [], []
    for name in dict.fromkeys(use.package for use in project.uses if use.package != "python"):
        own = [demand for demand in demands if _key(demand.name) == name]
        allowed = joined(demand.versions for demand in own)
        known = (public(row.version) for row in releases(name))
        newest = max((v for v in known if matches(v, allowed)), key=order, default=witness(allowed))
        if newest and (failing := unmet(project, name, newest)):
            facts += map(_asks, own)
            uses += failing
            names.append(name)
    if uses:
        limits = listed(name + code_range(project, name) for name in names)
        yield _finding(
            "package-mismatch",
            f"the requirements let pip install releases of {listed(names)} that the code cannot use"
            if facts
            else f"the code needs {limits}, which no requirements file says",
            [*facts, *use_facts(uses)],
            "So a fresh install fails with an ImportError or AttributeError, or does not compile.",
            [Fix(f"install {limits}" + ", as the plan below does" * planned)],
            "error" if facts else "warning",
        )


def unfit(
    pins: Sequence[Demand], request: Request, target: Target, plan: Plan, severity: Severity
) -> Finding:
    code = obstacle(request, target)
    keeping = (
        way for way in plan.alternatives if way.summary.startswith(("with ", "in ", "keep "))
    )
    return _finding(
        code,
        f"nothing that {pins[0].location.path} allows {_fails(code, target)}",
        [*map(_asks, pins), *(Evidence(text) for text in plan.reasons[:3])],
        "So installing from that file gives nothing that can use the GPU.",
        [
            Fix("follow the plan below; nothing was found in the code that needs those pins"),
            *(Fix(way.summary) for way in keeping),
        ],
        severity,
    )


def _fails(code: str, target: Target) -> str:
    return {
        "no-matching-wheel": "has a build for this Python and system",
        "cpu-only-build": "has a GPU build for this system",
        "package-mismatch": "goes with the other packages",
        "driver-too-old": "runs on this driver",
    }.get(code, f"works on {gpu_names(target.machine)}")


def other_listings(project: Project, target: Target) -> Iterator[Finding]:
    """A lock file or a conda environment is a second way to install, with pins of its own."""
    seen = {demand.location.text for demand in project.demands}
    others = [x for x in project.manifests if x.kind in ("lock", "environment") and not x.aside]
    for manifest in others[:_MOST_OTHER_LISTINGS]:
        for name in project.frameworks:
            own = [
                d for d in manifest.demands if _key(d.name) == name and d.location.text not in seen
            ]
            # A lock file may hold a build for each system, of which one will do.
            requests = [Request((Want(name, public(d.versions)),)) for d in own]
            if not own or not all(witness(request.wants[0].versions) for request in requests):
                continue
            if not any(Search(request, searchable(target)).solve() for request in requests):
                plan = make_plan(requests[0], target)
                if plan.possible is False:
                    yield unfit(own[:1], requests[0], target, plan, "warning")


def impossible(project: Project, request: Request, target: Target, plan: Plan) -> Finding:
    uses = [use for use in project.uses if use.package != "python"]
    name = request.wants[0].project
    which = " that this code can use" if uses else ""
    code = obstacle(request, target)
    return _finding(
        code,
        f"no {name}{which} {_fails(code, target)}",
        [
            *use_facts(uses),
            *(Evidence(t, detail=i > 0 and bool(uses)) for i, t in enumerate(plan.reasons)),
        ],
        "So no choice of versions makes it run here as it is.",
        [Fix(way.summary) for way in plan.alternatives] or [Fix("use another machine")],
    )
