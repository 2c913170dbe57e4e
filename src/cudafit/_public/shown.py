"""Makes a public result from a view, with the forms in which it can be shown."""

from __future__ import annotations

import json
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from cudafit.schema.results import Result

if TYPE_CHECKING:
    from cudafit.render.view import View

R = TypeVar("R", bound=Result)


class _Forms:
    """A view's layouts, each made when it is first wanted."""

    def __init__(self, view: View) -> None:
        self._view = view

    @cached_property
    def json(self) -> str:
        from cudafit.render.document import as_json

        return as_json(self._view.document())

    @cached_property
    def text(self) -> str:
        from cudafit.render.page import Terminal
        from cudafit.render.text import as_text

        return as_text(self._view, False, Terminal())

    @cached_property
    def html(self) -> str:
        from cudafit.host.host import Host
        from cudafit.render.html import as_fragment
        from cudafit.sources.machine.identity import redactor

        # A notebook stores its output, and notebooks are passed on.
        return as_fragment(self._view, redactor(Host.here()))

    def __getstate__(self) -> dict[str, str]:
        """A view cannot be pickled, and a worker process must be able to send its result home."""
        return {"json": self.json, "text": self.text, "html": self.html}


def result(kind: type[R], view: View, /, **fields: object) -> R:
    """The fields come from the JSON, so they cannot drift from it, nor let the model out."""
    import msgspec

    forms = _Forms(view)
    made = msgspec.convert(json.loads(forms.json) | fields, kind)
    object.__setattr__(made, "_forms", forms)
    return made
