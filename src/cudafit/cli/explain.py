"""cudafit explain"""

import sys

import click

from cudafit.cli.formats import Output, emit, output_options
from cudafit.cli.help import WithHeadings
from cudafit.cli.options import machine_options
from cudafit.cli.output import progress_bar
from cudafit.model.machine import MachineOverrides


@click.command(cls=WithHeadings)
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--here", is_flag=True, help="The log is from this machine; read that too.")
@click.option("--python", metavar="PATH", help="Like --here, with this interpreter.")
@machine_options
@output_options
def explain(
    files: tuple[str, ...],
    here: bool,
    python: str | None,
    overrides: MachineOverrides,
    output: Output,
) -> int:
    """What does this error, log or bug report mean?

    FILE is a log of any length, a notebook, or just a sentence; - or none is standard input.
    It may also be a folder of logs, or several files, such as a job's two streams and a pip list.
    Nothing of this machine is used without --here. Describe the machine to add what the text lacks.

    \b
    Examples:
      cudafit explain train.log
      cudafit explain slurm-123.out --gpu A100 --driver 535
      cudafit explain wandb/latest-run
      echo "rtx3090 + tf1.15 + cuda10.0" | cudafit explain -
      cudafit explain issue.md --format markdown
    """
    from cudafit.api import explain as api
    from cudafit.render.explain import explain_view

    files = files or ("-",)
    if files == ("-",) and sys.stdin and sys.stdin.isatty():
        end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        click.echo(f"Paste the text, then press {end} on a line of its own.", err=True)
        found = api.explain(sys.stdin.buffer.read(), overrides, here=here, python=python)
    else:
        with progress_bar() as progress:
            found = api.explain(files, overrides, here=here, python=python, progress=progress)
    emit(explain_view(found), output)
    return int(found.report.fails(output.strict))
