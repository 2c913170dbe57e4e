"""cudafit why"""

import click

from cudafit.cli.formats import Output, emit, format_options
from cudafit.model.errors import InputError


@click.command()
@click.argument("code", required=False)
@format_options
def why(code: str | None, output: Output) -> int:
    """What does this finding mean?

    Without a code, it lists them all.

    \b
    Examples:
      cudafit why
      cudafit why gpu-too-new
    """
    import difflib

    from cudafit.render.why import codes_view, why_view
    from cudafit.rules.codes import pages

    known = pages()
    if code is None:
        emit(codes_view(known), output)
        return 0
    # People paste it as the report shows it: error[gpu-too-new]:
    name = code.lower().rpartition("[")[2].strip("]: ").replace("_", "-")
    if name not in known:
        nearest = " or ".join(difflib.get_close_matches(name, known, 2))
        hint = f"did you mean {nearest}?" if nearest else "`cudafit why` lists them"
        raise InputError(f"there is no finding called {code}; {hint}")
    emit(why_view(name, known[name]), output)
    return 0
