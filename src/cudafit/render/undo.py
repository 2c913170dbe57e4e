"""The view of undo: before the change, and after it."""

from cudafit.model.applied import Undoing
from cudafit.model.project_result import ASIDE
from cudafit.render.document import Document
from cudafit.render.page import Page
from cudafit.render.text import write_section
from cudafit.render.view import Section, View
from cudafit.rules.phrases import listed


def write_undoing(page: Page, undoing: Undoing, forget: bool) -> None:
    how = "" if undoing.finished else ", and did not finish"
    page.paragraph(f"On {undoing.time} cudafit changed {undoing.target}{how}: {undoing.summary}.")
    if forget:
        text = "The change will stay. Its record, and any copies kept with it, will be deleted."
        write_section(page, Section("", (text,)))
    elif undoing.steps:
        write_section(page, _steps(undoing))
    elif not undoing.lost:
        write_section(page, Section("", ("All is as it was then, so only the record will go.",)))
    page.gap()
    for step in undoing.lost:
        text = f"{step.name}. It was moved into {ASIDE}, and has been deleted from there."
        if step.then:
            text = f"{step.name} {step.then}. That build was not from PyPI; install it yourself."
        page.paragraph(text, ("cannot be restored: ", "warn"))


def undo_view(undoing: Undoing, done: bool, forget: bool) -> View:
    opening = "Nothing was changed."
    if done and forget:
        opening = "The record is deleted, and the change stays."
    elif done:
        but = f", apart from {listed(step.name for step in undoing.lost)}" if undoing.lost else ""
        opening = f"Undone{but}."
        if undoing.aside:
            opening += f" What the installer left half done is in {undoing.aside}."
        if undoing.kept:
            opening += f" The other files that appeared during the build are in {undoing.kept}."
    if done and undoing.earlier:
        opening += " Another `cudafit undo` takes back the change before it."

    def document() -> Document:
        return {
            "outcome": ("forgotten" if forget else "undone") if done else "declined",
            "target": undoing.target,
            "summary": undoing.summary,
            "restored": [step.name for step in undoing.steps if done],
            "lost": [step.name for step in undoing.lost],
        }

    sections = (_steps(undoing),) if done and undoing.steps else ()
    view = View("cudafit undo", document, sections=sections, opening=opening)
    return view._replace(terminal=lambda page: page.paragraph(opening))


def _steps(undoing: Undoing) -> Section:
    rows = ((step.name, step.now, step.then) for step in undoing.steps)
    return Section("", table=(("", "now", "after undo"), *rows))
