"""A view as one self-contained page, or as a fragment for a notebook."""

import base64
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
from jinja2.runtime import Context
from markupsafe import Markup, escape
from msgspec.structs import replace

from cudafit import __version__
from cudafit.model.report import Finding, Report
from cudafit.render.layers import Row, layer_rows, row_state
from cudafit.render.matrix import MEANINGS, of_environment
from cudafit.render.prose import Cleaner, pieces
from cudafit.render.summary import (
    cuda_versions,
    is_prominent,
    place,
    quotation,
    sentence,
    steps,
    verdict_text,
)
from cudafit.render.view import View

_TEMPLATES = Path(__file__).with_name("templates")
# What a program calls comes first, and the hardware last; a layer that is not listed goes on top.
_DOWNWARDS = ("package", "python", "libraries", "toolkit", "system", "driver", "gpu")
_AGAINST_THE_GPU = ("gpu-too-new", "gpu-too-old", "arch-flag-mismatch")


class _Slab(NamedTuple):
    row: Row
    state: str
    faults: list[tuple[int, Finding]]
    """The findings about this layer, each with the number under which it is shown."""
    link: str = ""
    """Its place along the broken link: top, between or bottom."""


def as_page(view: View, redact: Callable[[str], str] = str) -> str:
    style, script = _asset("report.css") + _asset("page.css"), _asset("copy.js")
    # Should escaping ever fail, the browser still runs and fetches nothing else.
    policy = f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)};"
    policy += " base-uri 'none'; form-action 'none'"
    return _render("page.html", view, redact, style=style, script=script, policy=Markup(policy))


def as_fragment(view: View, redact: Callable[[str], str] = str) -> str:
    """It has no script and no ids, and its styles reach nothing outside it."""
    return _render("fragment.html", view, redact, style=_asset("report.css"), script=None)


def _render(template: str, view: View, redact: Callable[[str], str], **values: object) -> str:
    report = view.report
    values["verdict"] = report.verdict if report else view.verdict
    values["slabs"] = _slabs(report) if report else []
    values["matrix"] = view.matrix or (report and of_environment(report.environment))
    page = _environment().get_template(template)
    text = page.render(view=view, report=report, clean=Cleaner(redact), **values)
    # In ASCII it survives any terminal and any redirection.
    return text.encode("ascii", "xmlcharrefreplace").decode()


def _slabs(report: Report) -> list[_Slab]:
    def bears(finding: Finding, row: Row) -> bool:
        alone = replace(report, findings=(replace(finding, consequences=()),), gaps=())
        return row_state(alone, row) in ("error", "warning")

    faults = [(i, each) for i, root in enumerate(report.findings, 1) for each in root.family]
    depth = {layer: index for index, layer in enumerate(_DOWNWARDS)}
    slabs = [
        _Slab(row, row_state(report, row), [fault for fault in faults if bears(fault[1], row)])
        for row in sorted(layer_rows(report.environment), key=lambda row: depth.get(row.layer, -1))
    ]
    cause = next((finding for finding in report.findings if finding.severity == "error"), None)
    return _linked(slabs, cause) if cause else slabs


def _linked(slabs: list[_Slab], cause: Finding) -> list[_Slab]:
    """Marks the span between the two layers that do not go together, if there are two."""
    ends = [
        index
        for index, (row, _, faults, _) in enumerate(slabs)
        if any(fault is cause for _, fault in faults)
        or (row.subject and row.subject == cause.subject)
        or (row.layer == "gpu" and cause.code in _AGAINST_THE_GPU)
    ]
    if len(ends) < 2:
        return slabs
    top, bottom = ends[0], ends[-1]
    places = dict.fromkeys(range(top, bottom), "between") | {top: "top", bottom: "bottom"}
    return [slab._replace(link=places.get(index, "")) for index, slab in enumerate(slabs)]


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        finalize=_cleaned,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = place, quotation, sentence, steps, verdict_text, cuda_versions
    environment.filters.update({each.__name__: each for each in filters}, prose=_prose)
    environment.tests.update(prominent=is_prominent)
    environment.globals.update(version=__version__, meanings=MEANINGS)
    return environment


@jinja2.pass_context
def _cleaned(context: Context, value: object) -> object:
    """Every value passes here, so a template cannot forget to redact one."""
    plain = isinstance(value, str) and not isinstance(value, Markup)
    return context["clean"](value) if plain else value


@jinja2.pass_context
def _prose(context: Context, text: str) -> Markup:
    span, parts = Markup("<code>{}</code>").format, pieces(context["clean"](text))
    return Markup().join(span(piece) if code else escape(piece) for piece, code in parts)


def _asset(name: str) -> Markup:
    return Markup((_TEMPLATES / name).read_text("ascii"))


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
