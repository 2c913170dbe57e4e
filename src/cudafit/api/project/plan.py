"""A plan that suits both a project's code and the GPU, or why there is none."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.api.project.pins import (
    against_code,
    applicable,
    code_range,
    impossible,
    loosened,
    open_ended,
    other_listings,
    unfit,
)
from cudafit.api.project.preferences import preferred
from cudafit.catalog.cuda import architectures
from cudafit.catalog.packages import is_watched, project_of
from cudafit.model.action import Pin
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Driver, Gpu
from cudafit.model.plan import Alternative, Plan
from cudafit.model.project import Demand, Project
from cudafit.model.report import Finding
from cudafit.model.requirement import need_of, needs_of, public
from cudafit.model.version import Version
from cudafit.resolve.plan import make_plan, searchable
from cudafit.resolve.ranges import joined
from cudafit.resolve.request import Request, Target, parse_request
from cudafit.resolve.search import Search
from cudafit.resolve.ways_out import near
from cudafit.rules.gpus import capabilities
from cudafit.rules.project.needs import porting, unmet, use_facts


class Planned(NamedTuple):
    plan: Plan
    findings: tuple[Finding, ...]
    """What is wrong with the project's own requirements."""


def _request(project: Project, demands: Sequence[Demand], target: Target) -> Request:
    imported = [n for n in ("keras", "torchvision", "torchaudio") if n in project.imports]
    own = [n for n in imported if n == "keras" or "torch" in project.frameworks]
    texts = [demand.location.text.replace("+cpu", "") for demand in demands]
    texts += (name + code_range(project, name) for name in (*project.frameworks, *own))
    request = parse_request(texts, target)
    wants = (want._replace(versions=joined([want.versions])) for want in request.wants)
    ranges = {other.name: "" for other in request.others}
    for other in request.others:
        ranges[other.name] = joined([ranges[other.name], other.versions])
    first = {other.name: other for other in reversed(request.others)}
    others = (first[name]._replace(versions=versions) for name, versions in ranges.items())
    return Request(tuple(wants), tuple(others))


def plan_project(project: Project, target: Target, nvcc: Version | None) -> Planned:
    """`nvcc` is the one at hand, if the project compiles."""
    demands = applicable(project.demands, target)
    torn, findings = against_code(project, demands)
    demands = loosened(demands, torn)
    request = _request(project, demands, target)
    if not Search(request, searchable(target)).solve():
        plan = make_plan(request, target)
        if plan.possible is None:
            return Planned(plan, (*findings, *open_ended(project, demands, False)))
        if (freed := _with_fewer_pins(project, demands, target)) is None:
            plan = _with_ways_out(project, request, target, _tidied(project, plan, request))
            return Planned(plan, (impossible(project, request, target, plan), *findings))
        loose, relaxed = freed
        findings.insert(0, unfit(loose, request, target, plan, "error"))
        demands, request = loosened(demands, loose), relaxed
    findings += open_ended(project, demands, True)
    findings += other_listings(project, target)
    request, chosen, because = preferred(project, request, target, nvcc)
    plan = make_plan(request, chosen)
    uses = (use for use in project.uses if use.package != "python")
    facts = [fact.text for fact in use_facts(uses) if not fact.detail]
    return Planned(
        _tidied(project, replace(plan, reasons=(*facts, *because, *plan.reasons)), request),
        tuple(findings),
    )


def _with_fewer_pins(
    project: Project, demands: list[Demand], target: Target
) -> tuple[list[Demand], Request] | None:
    """The pins to give up, and the request for the nearest releases that then fit."""
    pinned = [demand for demand in demands if demand.versions]
    others = [d for d in pinned if not project_of(d.name) and is_watched(d.name)]
    wanted = [d for d in pinned if project_of(d.name)]
    nearest = {
        name: package
        for want in _request(project, demands, target).wants
        for name, package in near(want, target).items()
        if want.versions
    }
    for loose in filter(None, (*([each] for each in others), others, wanted, wanted + others)):
        request = _request(project, loosened(demands, loose), target)
        if solution := Search(request, searchable(target), nearest).solve():
            exact = (
                c.want._replace(versions=f"=={public(c.release.version)}") for c in solution.choices
            )
            return loose, request._replace(wants=tuple(exact))
    return None


def _with_ways_out(project: Project, request: Request, target: Target, plan: Plan) -> Plan:
    """Those that keep the code come first; another release means porting it."""
    keeping, ported = [], []
    for way in plan.alternatives:
        name, _, rest = way.summary.partition(" ")
        version, own = public(rest.partition(" ")[0]), project_of(name)
        if own and (uses := unmet(project, name, version)):
            still = joined(u.versions for u in project.uses if u.package == own and u not in uses)
            text = f"port the code to {own}>={version}{f',{still}' * bool(still)}{porting(uses)}"
            ported.append(Alternative(text))
        else:
            keeping.append(way)
    return replace(plan, alternatives=(*keeping, *ported, *_older_gpu(request, target)))


def _older_gpu(request: Request, target: Target) -> Iterator[Alternative]:
    own = min(capabilities(target.machine))
    for row in reversed(architectures()):
        if row.capability < own and not row.integrated and row.capability.major >= 6:
            gpu = Gpu(row.name, row.capability, Evidence("supposed"))
            machine = replace(target.machine, gpus=(gpu,), driver=Driver())
            if Search(request, searchable(target._replace(machine=machine))).solve():
                yield Alternative(f"run it as it is on a {row.name} GPU or older ({row.example})")
                return


def _tidied(project: Project, plan: Plan, request: Request) -> Plan:
    """One requirement for each package."""
    plan = replace(plan, gaps=tuple(t for t in plan.gaps if "not in the catalog" not in t))
    if plan.setup is None:
        return plan
    ranges = {other.name: other.versions for other in request.others}
    pins: dict[str, Pin] = {}
    for pin in plan.setup.pins:
        need = need_of(pin.requirement)
        if need and (need.name in ranges or need.name in pins):
            ranges[need.name] = joined([ranges.get(need.name, ""), need.versions])
            exact = re.search(r"==[\d.]+(?=,|$)", ranges[need.name])
            ranges[need.name] = exact[0] if exact else ranges[need.name]
            written = pins.get(need.name, pin).requirement
            extras = written[written.find("[") : written.find("]") + 1] if "[" in written else ""
            pin = replace(pin, requirement=need.name + extras + ranges[need.name])
        pins[need.name if need else pin.requirement] = pin
    shown = dict(plan.components)
    held = [n for n in needs_of(tuple(p.requirement for p in pins.values())) if is_watched(n.name)]
    more = (
        (n.name, n.versions)
        for n in held
        if n.versions and not project_of(n.name) and n.name not in shown
    )
    manifests = [x for x in project.manifests if any(d in project.demands for d in x.demands[:1])]
    notes = [text for manifest in manifests for text in manifest.left_out]
    notes += (
        f"{location} names a further package index, which the plan does not use."
        for manifest in manifests
        for location in manifest.indexes
        if "/whl/" not in location.text
    )
    return replace(
        plan,
        setup=replace(plan.setup, pins=tuple(pins.values())),
        components=(*plan.components, *more),
        gaps=(*plan.gaps, *notes),
    )
