"""A report for the terminal: the layers, the root cause, one step."""

from cudafit.model.report import Finding, Report
from cudafit.render.layers import write_layers
from cudafit.render.page import Page, Tone
from cudafit.render.summary import (
    brief_notes,
    claim,
    cuda_versions,
    is_prominent,
    label,
    steps,
    verdict_text,
)

TONES: dict[str, Tone] = {"error": "bad", "warning": "warn", "note": "faint"}
TONES |= {"broken": "bad", "unknown": "warn", "fits": "good"}
_MOST_GAPS = 5


def write_report(page: Page, report: Report, verbose: bool = False) -> None:
    write_findings(page, report, verbose)
    page.gap()
    write_verdict(page, report, verbose)


def write_findings(page: Page, report: Report, verbose: bool) -> None:
    write_layers(page, report, verbose)
    for finding in report.findings:
        if is_prominent(finding) or verbose:
            _write_finding(page, finding, verbose)
    page.gap()
    for note in brief_notes(report, verbose):
        page.paragraph(note.summary, (label(note), "faint"))
    gaps = report.gaps if verbose else report.gaps[:_MOST_GAPS]
    for gap in gaps:
        page.paragraph(gap.text, ("not judged: ", "warn"))
    if len(gaps) < len(report.gaps):
        more = len(report.gaps) - len(gaps)
        page.paragraph(f"{more} more; -v lists them.", ("not judged: ", "warn"))
    for text in report.assumed:
        page.paragraph(text, ("assumed: ", "faint"))


def _write_finding(page: Page, finding: Finding, verbose: bool) -> None:
    page.gap()
    page.paragraph(claim(finding), (label(finding), TONES[finding.severity]), tone="strong")
    page.gap()
    for fact in finding.evidence:
        if verbose or not fact.detail:
            page.paragraph(fact.text, "  ", hang=2)
        if verbose and fact.path and fact.path not in fact.text:
            page.line("    ", (fact.path, "faint"))
    if finding.effect:
        page.paragraph(finding.effect, "  ", hang=2)
    for other in finding.consequences:
        if verbose or other.severity != "note":
            page.paragraph(other.summary, ("  also: ", "faint"))
        for fact in other.evidence if verbose else ():
            page.paragraph(fact.text, " " * 8, tone="faint", hang=2)
    page.gap()
    for kind, fix in steps(finding):
        tone: Tone = "good" if kind in ("fix", "or") else "warn"
        page.paragraph(fix.summary, "  ", (f"{kind:>3}: ", tone))
        for command in fix.commands:
            page.line(" " * 9, (command, "faint" if command.startswith("# ") else "command"))


def write_verdict(page: Page, report: Report, verbose: bool, closing: str | None = None) -> None:
    text = verdict_text(report)
    if errors := [finding for finding in report.findings if finding.severity == "error"]:
        more = "" if verbose else ", and -v shows all evidence"
        text += f" `cudafit why {errors[0].code}` tells more{more}."
    if versions := cuda_versions(report):
        page.paragraph(versions, ("CUDA: ", "strong"))
    page.paragraph(closing or text, (f"{report.verdict.capitalize()}: ", TONES[report.verdict]))
