"""The view of `plan --create`: what will be downloaded, and what was made."""

from cudafit.model.applied import Created
from cudafit.model.plan import Plan, Shell
from cudafit.render.document import Document, plan_document, report_document
from cudafit.render.page import Page
from cudafit.render.report import write_report
from cudafit.render.text import write_section, write_view
from cudafit.render.view import Section, View


def write_downloads(page: Page, plan: Plan) -> None:
    if plan.setup is None:
        return
    setup, texts = plan.setup, []
    if plan.via == "conda":
        texts.append(f"From conda-forge: {', '.join([f'python={setup.python}', *setup.conda])}.")
    elif plan.via == "uv":
        texts.append(f"Python {setup.python}, if uv finds none here.")
    places: dict[str, list[str]] = {}
    for pin in setup.pins:
        place = pin.index_url or pin.find_links or "your package index"
        places.setdefault(place, []).append(str(pin))
    texts += [f"From {place}: {', '.join(pins)}." for place, pins in places.items()]
    texts += [] if plan.resolved else ["Also their dependencies, which may be several GB."]
    write_section(page, Section("To download", tuple(texts)))


def create_view(created: Created, shell: Shell, verbose: bool = False) -> View:
    from cudafit.render.verify import verify_view

    verified = verify_view(created.verification, verbose) if created.verification else None
    calls = created.plan.setup.calls if created.plan.setup else ()
    texts = (*(f"In your program, first call {call}." for call in calls), "To use it:")
    section = Section(f"Made {created.folder}", texts, lines=created.activate)

    def write(page: Page) -> None:
        if verified:
            write_view(page, verified, verbose)
        else:
            write_report(page, created.report, verbose)
        write_section(page, section)

    def document() -> Document:
        made: Document = {"folder": created.folder, "activate": created.activate}
        made["check"] = report_document(created.report)
        made["verify"] = verified.document() if verified else None
        return plan_document(created.plan, shell) | {"created": made}

    report = created.last_report
    sections = (*(verified.sections if verified else ()), section)
    closing = verified.closing if verified else None
    return View("cudafit plan --create", document, report, sections, closing, terminal=write)
