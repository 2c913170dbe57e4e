"""cudafit inspect"""

import click

from cudafit.cli.formats import Output, emit, output_options
from cudafit.cli.help import WithHeadings
from cudafit.cli.options import machine_options
from cudafit.cli.output import progress_bar
from cudafit.model.machine import MachineOverrides


@click.command(cls=WithHeadings)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--here", is_flag=True, help="Judge against this machine and its Python.")
@click.option("--python", metavar="PATH", help="Like --here, with this interpreter.")
@machine_options
@output_options
def inspect(
    paths: tuple[str, ...],
    here: bool,
    python: str | None,
    overrides: MachineOverrides,
    output: Output,
) -> int:
    """Which GPUs, libraries and Pythons does this wheel, library or folder suit?

    Nothing is installed or run. Given a machine, it also gives a verdict.

    \b
    Examples:
      cudafit inspect flash_attn-*.whl --here
      cudafit inspect torch-*.whl --gpu T4 --driver 535
      cudafit inspect build/ libmyop.so
    """
    from cudafit.api import inspect as api
    from cudafit.render.inspect import inspect_view

    with progress_bar() as progress:
        found = api.inspect(paths, overrides, here=here, python=python, progress=progress)
    emit(inspect_view(found, output.verbose), output)
    strict = output.strict
    has_gaps = bool(found.environment.gaps)
    return int(found.report.fails(strict) if found.report else strict and has_gaps)
