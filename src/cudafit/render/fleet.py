"""A fleet: its groups, their findings, and what serves them all."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from cudafit.catalog.specs import arch_variables, frameworks
from cudafit.export.shell import assignment, usual_shell
from cudafit.model.fleet import ArchitectureList, Fleet, Group
from cudafit.model.report import Finding
from cudafit.render.document import Document, plan_document, report_document
from cudafit.render.findings import finding_sections
from cudafit.render.plan import plan_opening, plan_sections
from cudafit.render.view import Section, View
from cudafit.rules.phrases import listed

_MOST_RUNS, _LONGEST_IN_TITLE = 8, 30


def fleet_view(fleet: Fleet, verbose: bool = False) -> View:
    sections = (*_groups(fleet, verbose), *_findings(fleet, verbose), *_absent(fleet, verbose))
    sections += (*_plans(fleet), *_architectures(fleet))
    view = View("cudafit fleet", lambda: _document(fleet), sections=sections)
    return view._replace(opening=_opening(fleet), verdict=fleet.verdict)


def node_list(nodes: Sequence[str], whole: bool = True) -> str:
    """As Slurm and pdsh write and read it: gpu[01-04,07],login."""
    runs: list[tuple[str, str, str, str]] = []
    for node in nodes:
        found = re.fullmatch(r"([^.]*?)([0-9]{1,9})([^.0-9]*(?:\..*)?)", node)
        start, number, end = found.groups() if found else (node, "", "")
        last = runs[-1][3] if runs and runs[-1][:2] == (start, end) else ""
        if last and number == str(int(last) + 1).zfill(len(last)):
            runs[-1] = (*runs[-1][:3], number)
        else:
            runs.append((start, end, number, number))
    shown = runs if whole else runs[:_MOST_RUNS]
    names = []
    for (start, end, _), own in groupby(shown, lambda run: (*run[:2], bool(run[2]))):
        numbers = ",".join(a if a == b else f"{a}-{b}" for _, _, a, b in own)
        plain = numbers.isdecimal() or not numbers
        names.append(f"{start}{numbers}{end}" if plain else f"{start}[{numbers}]{end}")
    return ",".join(names) + (" and more (-v lists all)" if len(shown) < len(runs) else "")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _named(places: Sequence[int], fleet: Fleet) -> str:
    if len(places) == len(fleet.groups) > 1:
        return "all groups"
    words: list[object] = []
    for _, run in groupby(enumerate(places), lambda pair: pair[1] - pair[0]):
        numbers = [place + 1 for _, place in run]
        words += [f"{numbers[0]} to {numbers[-1]}"] if len(numbers) > 2 else numbers
    return f"group{'s' if len(places) > 1 else ''} {listed(words)}"


def _headed(title: str, places: Sequence[int], fleet: Fleet, *texts: str) -> Section:
    """A title is not wrapped, so a long list of groups goes below it."""
    if len(named := _named(places, fleet)) > _LONGEST_IN_TITLE:
        return Section(title, (f"For {named}.", *texts))
    return Section(f"{title} ({named})" if len(fleet.groups) > 1 else title, texts)


def _opening(fleet: Fleet) -> str:
    nodes: Counter[str] = Counter()
    for group in fleet.groups:
        nodes[group.report.verdict] += len(group.nodes)
    parts = [
        (nodes["fits"], "fits" if nodes["fits"] == 1 else "fit"),
        (nodes["broken"], "is broken" if nodes["broken"] == 1 else "are broken"),
        (nodes["unknown"], "could not be fully judged"),
        (len(fleet.unanswered), "did not answer"),
    ]
    total = _count(sum(number for number, _ in parts), "node")
    return f"Of {total}, {listed(f'{number:,} {words}' for number, words in parts if number)}."


def _gpus(group: Group) -> str:
    gpus = group.report.environment.machine.gpus
    counts = Counter(re.sub(r"^(NVIDIA )?(GeForce )?", "", gpu.name) for gpu in gpus or ())
    named = ", ".join(f"{n} x {name}" if n > 1 else name for name, n in counts.items())
    return named or ("unknown" if gpus is None else "none")


def _groups(fleet: Fleet, verbose: bool) -> Iterator[Section]:
    rows = []
    for number, group in enumerate(fleet.groups, 1):
        env = group.report.environment
        frameworks = [str(package) for package, build in env.builds() if build.framework]
        software = frameworks + ([f"Python {env.python.version}"] if env.python.version else [])
        driver = str(env.machine.driver.version or "none")
        size = f"{len(group.nodes):,}"
        verdict = group.report.verdict
        rows.append((str(number), size, verdict, _gpus(group), driver, ", ".join(software)))
    header = ("Group", "Nodes", "Verdict", "GPUs", "Driver", "Software")
    yield Section("", table=(header, *rows))
    names = ((str(n), node_list(group.nodes, verbose)) for n, group in enumerate(fleet.groups, 1))
    yield Section("", table=(("Group", "Names"), *names))


def _findings(fleet: Fleet, verbose: bool) -> Iterator[Section]:
    """Groups share an entry where they have the same fault and the same fixes."""
    alike: dict[object, tuple[Finding, list[int]]] = {}
    gaps: dict[str, list[int]] = {}
    for place, group in enumerate(fleet.groups):
        for finding in group.report.findings:
            if verbose or finding.severity != "note":
                fixes = tuple((fix.summary, fix.commands) for fix in finding.fixes)
                key = finding.code, finding.severity, finding.summary, fixes, verbose and place
                alike.setdefault(key, (finding, []))[1].append(place)
        for gap in group.report.gaps:
            gaps.setdefault(gap.text, []).append(place)
    for finding, places in sorted(alike.values(), key=lambda entry: entry[0].severity != "error"):
        first, *fixes_shown = finding_sections(finding, f"Group {places[0] + 1}", verbose)
        likewise = (f"Likewise {_named(places[1:], fleet)}.",) if places[1:] else ()
        yield first._replace(paragraphs=first.paragraphs + likewise)
        yield from fixes_shown
    if gaps:
        texts = (f"In {_named(places, fleet)}: {text}" for text, places in gaps.items())
        yield Section("Not judged", tuple(texts))


def _absent(fleet: Fleet, verbose: bool) -> Iterator[Section]:
    reasons: dict[str, list[str]] = {}
    for each in fleet.unanswered:
        reasons.setdefault(each.reason, []).append(each.node)
    if reasons:
        texts = (f"{node_list(nodes, verbose)}: {reason}" for reason, nodes in reasons.items())
        yield Section("Did not answer", tuple(texts))
    if fleet.not_asked:
        yield Section("Not asked", (f"{node_list(fleet.not_asked, verbose)}: no GPU in Slurm",))


def _plans(fleet: Fleet) -> Iterator[Section]:
    wanted = listed(fleet.requirements)
    if not fleet.requirements and fleet.architectures:
        example = f"--plan {frameworks()[0].name}"
        yield Section("Plan", (f"No framework is installed. Name one, as in {example}.",))
    possible = sum(bool(each.plan.setup) for each in fleet.plans)
    for number, each in enumerate(fleet.plans, 1):
        plan = each.plan
        lead = "One plan" if possible == 1 else f"Plan {number} of {possible}"
        if plan.setup:
            yield _headed(f"{lead} for {wanted}", each.groups, fleet)
        else:
            yield _headed(f"No plan for {wanted}", each.groups, fleet, f"{plan_opening(plan)}:")
        for section in plan_sections(plan, usual_shell(plan.environment.machine.os), None):
            brief = bool(plan.setup) and section.title == "Why"
            titled = section.title not in ("Commands", "Why") or brief
            yield section._replace(title=section.title if titled else "", folded=brief)


def _dotted_list(found: ArchitectureList) -> str:
    return ";".join(map(str, found.capabilities)) + "+PTX"


def _cmake_list(found: ArchitectureList) -> str:
    *older, newest = (f"{each.major}{each.minor}" for each in found.capabilities)
    return ";".join([*(f"{number}-real" for number in older), newest])


def _architectures(fleet: Fleet) -> Iterator[Section]:
    for number, found in enumerate(fleet.architectures, 1):
        total = len(fleet.architectures)
        lead = "One architecture list" if total == 1 else f"Architecture list {number} of {total}"
        toolkits = " to ".join(dict.fromkeys(map(str, found.toolkits[:1] + found.toolkits[-1:])))
        text = f"These GPUs and drivers all take CUDA {toolkits}."
        text += " For an extension, use the CUDA of its framework."
        text = text if toolkits else "The catalog knows no toolkit for these GPUs."
        shell = usual_shell(fleet.groups[found.groups[0]].report.environment.machine.os)
        values = dict.fromkeys(arch_variables(), _dotted_list(found))
        values["CUDAARCHS"] = _cmake_list(found)
        lines = tuple(assignment(name, value, shell) for name, value in values.items())
        yield _headed(lead, found.groups, fleet, text)._replace(lines=lines)


def _texts(values: Iterable[object]) -> list[str]:
    return list(map(str, values))


def _document(fleet: Fleet) -> Document:
    return {
        "verdict": fleet.verdict,
        "groups": [{"nodes": g.nodes, **report_document(g.report)} for g in fleet.groups],
        "unanswered": [{"node": each.node, "reason": each.reason} for each in fleet.unanswered],
        "not_asked": fleet.not_asked,
        "requirements": fleet.requirements,
        "plans": [
            {
                "groups": p.groups,
                **plan_document(p.plan, usual_shell(p.plan.environment.machine.os)),
            }
            for p in fleet.plans
        ],
        "architectures": [
            {
                "groups": found.groups,
                "compute_capabilities": _texts(found.capabilities),
                "toolkits": _texts(found.toolkits),
                **dict.fromkeys(arch_variables().values(), _dotted_list(found)),
                "cmake": _cmake_list(found),
            }
            for found in fleet.architectures
        ],
    }
