"""cudafit diff"""

import click

from cudafit.cli.formats import Output, emit, output_options
from cudafit.cli.help import WithHeadings
from cudafit.cli.output import progress_bar


@click.command(cls=WithHeadings)
@click.argument("a")
@click.argument("b")
@output_options
def diff(a: str, b: str, output: Output) -> int:
    """It works there and not here: what differs?

    A and B are each a snapshot, a log, an interpreter or an environment's folder. The difference
    that explains a failure comes first.

    \b
    Examples:
      cudafit diff hers.json mine.json
      cudafit diff last-week.json python
      cudafit diff ~/envs/old ~/envs/new
      cudafit diff good.log bad.log
    """
    from cudafit.api import diff as api
    from cudafit.render.diff import diff_view

    with progress_bar() as progress:
        found = api.diff(a, b, progress=progress)
    emit(diff_view(found, output.verbose), output)
    return int(found.fails(output.strict))
