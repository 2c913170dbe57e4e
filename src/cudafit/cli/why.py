"""cudafit why"""

import click

from cudafit.cli.formats import Output, emit, format_options
from cudafit.cli.help import WithHeadings


@click.command(cls=WithHeadings)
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
    from cudafit.api import why as api

    emit(api.why(code), output)
    return 0
