"""What a command has to show, in a form that every output format can lay out."""

from collections.abc import Callable
from typing import NamedTuple

from cudafit.model.report import Report, Verdict
from cudafit.render.matrix import Matrix
from cudafit.render.page import Page


class Section(NamedTuple):
    """Plain text throughout; each format escapes it. The parts are shown in this order."""

    title: str
    paragraphs: tuple[str, ...] = ()
    table: tuple[tuple[str, ...], ...] = ()
    """The first row is its header."""
    lines: tuple[str, ...] = ()
    """Shown as they are: commands, lines of a log, a diff."""
    folded: bool = False
    """Bulk that a reader opens at will; the terminal shows it only with -v."""


class View(NamedTuple):
    title: str
    document: Callable[[], dict[str, object]]
    """The fields of its JSON."""
    report: Report | None = None
    sections: tuple[Section, ...] = ()
    """They follow the report's findings."""
    closing: str | None = None
    """Stands in for the sentence after the verdict."""
    terminal: Callable[[Page], None] | None = None
    """A layout of its own for the terminal, in place of the report and the sections."""
    opening: str | None = None
    """Comes first. Where there is no report, it is the answer in one line."""
    verdict: Verdict | None = None
    """Colours the opening, where there is no report."""
    matrix: Matrix | None = None
    folder: str | None = None
    """Where the relative paths in the evidence start."""
