"""What `project` finds, and what its fix changes."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from cudafit.model.plan import Plan
from cudafit.model.report import Report
from cudafit.model.text import Saved

ASIDE = ".cudafit-stale"
"""The folder, inside the project's, into which stale build output is moved."""


class Edit(NamedTuple):
    path: str
    old: bytes
    new: bytes


class Relock(NamedTuple):
    """A lock file, and the command that writes it again, in its own folder."""

    path: str
    command: tuple[str, ...]


class ProjectFix(NamedTuple):
    edits: tuple[Edit, ...] = ()
    stale: tuple[str, ...] = ()
    left: tuple[str, ...] = ()
    """A sentence for each flag or file that stays as it is."""
    relock: Relock | None = None

    def diff(self) -> Iterator[str]:
        """In the unified format, without line ends."""
        return (line.rstrip("\r\n") for line in self._lines())

    def patch(self) -> Iterator[str]:
        """With line ends, as `git apply` takes it."""
        for line in self._lines():
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"

    def _lines(self) -> Iterator[str]:
        import difflib

        for edit in self.edits:
            old, new = (re.findall(r"[^\n]+\n?|\n", Saved.of(d).text) for d in (edit.old, edit.new))
            yield from difflib.unified_diff(old, new, f"a/{edit.path}", f"b/{edit.path}", n=1)


Ending = Literal["shown", "declined", "applied", "not-needed", "by-hand"]


class ProjectResult(NamedTuple):
    folder: str
    """As it was given."""
    report: Report
    plan: Plan | None = None
    """Only where the environment lacks a framework that suits the code and the GPU."""
    project_fix: ProjectFix | None = None
    ending: Ending | None = None
    rebuild: tuple[str, ...] = ()
    """The commands that build it."""
    is_as_written: bool = False
    """The project's own way of installing was judged, and not only a plan or what is installed."""
    options: tuple[str, ...] = ()
    """The extra, group or environment with which it was judged."""
    setup_command: str = ""
    """Given if `setup` can work on this machine for the one that was judged."""
