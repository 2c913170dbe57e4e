"""A finding as sections, for a view that holds several reports."""

from collections.abc import Iterator

from cudafit.model.report import Finding
from cudafit.render.summary import claim, label, shown_facts, steps
from cudafit.render.view import Section


def headline(finding: Finding) -> str:
    return label(finding) + claim(finding)


def finding_sections(finding: Finding, where: str, verbose: bool) -> Iterator[Section]:
    facts = (fact.text for fact in shown_facts(finding, verbose))
    also = (f"Also: {other.summary}." for other in finding.consequences if other.severity != "note")
    yield Section(f"{where}: {headline(finding)}", (*facts, *filter(None, [finding.effect]), *also))
    for kind, step in steps(finding):
        yield Section("", (f"{kind.capitalize()}: {step.summary}",), lines=step.commands)
