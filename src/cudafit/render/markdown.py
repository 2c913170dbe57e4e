"""A view as a comment to post. Nothing that came from a log or a file can act as markup in it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from cudafit import __version__
from cudafit.model.evidence import Evidence
from cudafit.model.report import Finding, Report
from cudafit.render.layers import layer_rows, row_state
from cudafit.render.matrix import MEANINGS, Matrix
from cudafit.render.prose import Cleaner, pieces
from cudafit.render.summary import (
    brief_notes,
    cuda_versions,
    is_prominent,
    place,
    quotation,
    sentence,
    shown_facts,
    steps,
    verdict_text,
)
from cudafit.render.view import Section, View

Blocks = Iterator[str]

_MARKS = {"error": "**Fails:** ", "warning": "**Warning:** "}
_STARTS_A_BLOCK = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[-+=])")


def as_markdown(view: View, verbose: bool = False, redact: Callable[[str], str] = str) -> str:
    return "\n\n".join(filter(None, _Writer(verbose, redact).view(view)))


def _ticks(text: str, least: int) -> str:
    """More backticks than any run in the text, so that it cannot close them."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _span(text: str) -> str:
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"{ticks}{text}{ticks}"


def _folded(title: str, blocks: Iterable[str]) -> Blocks:
    # Blank lines make the summary Markdown too, so that it needs no second kind of escaping.
    yield from ("<details><summary>", title, "</summary>", *blocks, "</details>")


class _Writer:
    def __init__(self, verbose: bool, redact: Callable[[str], str]) -> None:
        self._verbose, self._clean = verbose, Cleaner(redact)

    def view(self, view: View) -> Blocks:
        report = view.report
        if view.opening:
            opening = self._text(view.opening)
            yield opening if report else f"**{opening}**"
        if report:
            closing = self._text(view.closing or verdict_text(report))
            yield f"**{report.verdict.capitalize()}:** {closing}"
            for finding in report.findings:
                if is_prominent(finding) or self._verbose:
                    yield from self._finding(finding)
        if view.matrix:
            yield from self._matrix(view.matrix)
        for section in view.sections:
            yield from self._section(section)
        if report:
            yield from self._stack(report)
        elif view.closing:
            yield self._text(view.closing)
        credit = f"Written by {_span(view.title)} (version {__version__}). {self._clean.notice()}"
        yield f"<sub>{credit.strip()}</sub>"

    def _finding(self, finding: Finding) -> Blocks:
        yield f"### {self._text(finding.summary)}"
        doubt = "" if finding.confidence == "certain" else f", {finding.confidence}"
        yield f"{finding.severity.capitalize()} {_span(finding.code)}{doubt}."
        yield self._list(map(self._fact, shown_facts(finding, self._verbose)))
        yield self._text(finding.effect)
        for other in finding.consequences:
            if self._verbose or other.severity != "note":
                yield f"Also: {self._text(sentence(other.summary))}"
            if self._verbose:
                yield self._list(map(self._fact, other.evidence))
        for label, fix in steps(finding):
            yield f"**{label.capitalize()}:** {self._text(sentence(fix.summary))}"
            yield self._block(fix.commands)

    def _fact(self, fact: Evidence) -> str:
        if quoted := quotation(fact):
            return quoted[0] + _span(self._clean(quoted[1]))
        where = place(fact) if self._verbose or fact.line else None
        return self._text(fact.text) + (f" ({self._text(where)})" if where else "")

    def _stack(self, report: Report) -> Blocks:
        rows = list(layer_rows(report.environment))
        if rows:
            yield "### Set-up"
            marked = ((row, _MARKS.get(row_state(report, row), "")) for row in rows)
            cells = ((self._text(row.label), mark + self._text(row.text)) for row, mark in marked)
            yield self._table(("Layer", "What is there"), cells)
        if self._verbose and (details := [text for row in rows for text in row.details]):
            yield from _folded("Details", [self._block(details)])
        notes = brief_notes(report, self._verbose)
        versions = cuda_versions(report)
        remarks = [f"CUDA: {versions}"] if versions else []
        remarks += (f"Note: {sentence(note.summary)}" for note in notes)
        remarks += (f"Not judged: {gap.text}" for gap in report.gaps)
        remarks += (f"Assumed: {text}" for text in report.assumed)
        yield self._list(map(self._text, remarks))

    def _matrix(self, matrix: Matrix) -> Blocks:
        yield "### GPU code, by compute capability"
        cells = {**MEANINGS, "none": "-"}
        columns = (f"{c} (this GPU)" if c in matrix.present else str(c) for c in matrix.columns)
        rows = ((_span(self._clean(name)), *(cells[x] for x in own)) for name, own in matrix.rows)
        yield self._table(("Binary", *columns), rows)

    def _section(self, section: Section) -> Blocks:
        blocks = list(map(self._text, section.paragraphs))
        if section.table:
            header, *rows = ([self._text(cell) for cell in row] for row in section.table)
            blocks.append(self._table(header, rows))
        blocks.append(self._block(section.lines))
        title = self._text(section.title)
        if section.folded:
            yield from _folded(title, blocks)
        else:
            yield from (title and f"### {title}", *blocks)

    def _text(self, text: str) -> str:
        words = " ".join(self._clean(text).split())
        marked = "".join(_span(piece) if code else piece for piece, code in pieces(words))
        return _STARTS_A_BLOCK.sub(r"\1\\\2", marked)

    def _block(self, lines: Sequence[str]) -> str:
        text = "\n".join(self._clean.lines(lines))
        fence = _ticks(text, 3)
        return text and f"{fence}\n{text}\n{fence}"

    def _list(self, items: Iterable[str]) -> str:
        return "\n".join(f"- {item}" for item in items)

    def _table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
        # A table is split at its bars before code spans are read.
        lines = (header, ["---"] * len(header), *rows)
        escaped = ((cell.replace("|", "\\|") for cell in row) for row in lines)
        return "\n".join(f"| {' | '.join(row)} |" for row in escaped)
