"""The views of why: the page of one code, or the list of all."""

from functools import partial

from cudafit.render.page import Page
from cudafit.render.view import Section, View


def why_view(code: str, text: str) -> View:
    paragraphs = _paragraphs(text)

    def write(page: Page) -> None:
        page.line((code, "strong"))
        for paragraph in paragraphs:
            page.gap()
            page.paragraph(paragraph)

    document, sections = partial(_pages_document, {code: text}), (Section("", paragraphs),)
    return View("cudafit why", document, sections=sections, terminal=write, opening=code)


def codes_view(pages: dict[str, str]) -> View:
    firsts = {code: _paragraphs(text)[0].partition(". ")[0] for code, text in pages.items()}
    rows = [(code, f"{first.rstrip('.')}.") for code, first in firsts.items()]

    def write(page: Page) -> None:
        width = max(map(len, pages)) + 2
        for code, sentence in rows:
            page.paragraph(sentence, (f"{code:<{width}}", "strong"))

    sections = (Section("", table=(("Code", "Meaning"), *rows)),)
    return View("cudafit why", lambda: _pages_document(pages), sections=sections, terminal=write)


def _paragraphs(text: str) -> tuple[str, ...]:
    return tuple(" ".join(paragraph.split()) for paragraph in text.split("\n\n"))


def _pages_document(pages: dict[str, str]) -> dict[str, object]:
    return {"pages": {code: "\n\n".join(_paragraphs(text)) for code, text in pages.items()}}
