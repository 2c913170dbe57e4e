"""cudafit run"""

import os

import click

from cudafit.cli.formats import Output, emit, format_options, verbose_option
from cudafit.cli.help import WithHeadings
from cudafit.cli.options import timeout_option
from cudafit.cli.output import complain, show

_NOT_FOUND, _NOT_RUNNABLE = 127, 126


@click.command(cls=WithHeadings, context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--python",
    metavar="PATH",
    help="The command's Python, if that cannot be seen from the command.",
)
@timeout_option
@verbose_option
@format_options
def run(command: tuple[str, ...], python: str | None, output: Output) -> int:
    """Run my job; if it fails, say why.

    The command keeps its input, output, signals and exit status. If it fails, its output is
    explained together with this machine's facts, on standard error.

    \b
    Examples:
      cudafit run -- python train.py --epochs 3
      cudafit run --python ~/envs/train -- make
    """
    from cudafit.api import run as api
    from cudafit.host.relay import end_like

    try:
        status, explain = api.run(command, python)
    except OSError as error:
        complain(f"cannot run {command[0]}: {error.strerror}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE
    if explain is None:
        return end_like(status)
    try:
        from cudafit.render.explain import run_view

        view = run_view(explain(), status)
        if output.format == "text":
            show("", err=True)
        emit(view, output, err=True)
    except Exception as error:
        # Whatever befalls us now, a scheduler must still get the job's own status.
        if os.getenv("CUDAFIT_DEBUG"):
            raise
        complain(f"the failure could not be explained: {error}")
    return end_like(status)
