"""What is said of a snapshot that was just taken."""

from functools import partial

from cudafit.export.shell import line, usual_shell
from cudafit.model.environment import Environment
from cudafit.model.report import Report
from cudafit.render.view import Section, View
from cudafit.schema.snapshot_file import document


def snapshot_view(
    taken: Environment, redacted: bool, report: Report | None, written: str | None
) -> View:
    """The file is too long to post, so the Markdown and HTML forms show its findings."""
    shell = usual_shell(taken.machine.os)
    privacy = "User and host names, home folders, GPU UUIDs and credentials in URLs are replaced."
    privacy = privacy if redacted else "Nothing is redacted."
    if written:
        opening = f"Wrote {written}. It lists all installed packages, and their paths. {privacy}"
        command = ["cudafit", "check", "--snapshot", written]
        section = Section("To judge it anywhere", lines=(line(command, shell),))
    else:
        opening = None
        section = Section("For a file to attach", lines=("cudafit snapshot -o snapshot.json",))
    fields = partial(document, taken, redacted)
    return View("cudafit snapshot", fields, report, (section,), opening=opening)
