"""What does this finding mean?"""

import difflib

from cudafit.model.errors import InputError
from cudafit.render.view import View
from cudafit.render.why import codes_view, why_view
from cudafit.rules.codes import pages


def why(code: str | None) -> View:
    """The page of one code, or the list of all."""
    known = pages()
    if code is None:
        return codes_view(known)
    # People paste it as the report shows it: error[gpu-too-new]:
    name = code.lower().rpartition("[")[2].strip("]: ").replace("_", "-")
    if name not in known:
        nearest = " or ".join(difflib.get_close_matches(name, known, 2))
        hint = f"did you mean {nearest}?" if nearest else "`cudafit why` lists them"
        raise InputError(f"there is no finding called {code}; {hint}")
    return why_view(name, known[name])
