"""The view of check."""

from functools import partial

from cudafit.model.report import Report
from cudafit.render.document import report_document
from cudafit.render.page import Page
from cudafit.render.report import write_report
from cudafit.render.view import View


def check_view(
    report: Report, example: bool = False, verbose: bool = False, snapshot: str | None = None
) -> View:
    opening = None
    if example:
        opening = "An example: a recorded environment, not this machine."
    elif snapshot:
        opening = "A snapshot, not this machine. Its paths may be redacted."

    def write(page: Page) -> None:
        if opening:
            page.line((opening, "faint"))
            page.gap()
        write_report(page, report, verbose)

    document = partial(report_document, report)
    return View("cudafit check", document, report, terminal=write, opening=opening)
