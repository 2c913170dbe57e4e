"""cudafit project"""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from cudafit.cli.confirm import confirm, yes_option
from cudafit.cli.formats import Output, emit, output_options
from cudafit.cli.help import WithHeadings
from cudafit.cli.options import ignore_option, machine_options
from cudafit.cli.output import progress_bar
from cudafit.model.machine import MachineOverrides

if TYPE_CHECKING:
    from cudafit.model.project_result import ProjectFix


@click.command(cls=WithHeadings)
@click.argument("folder", default=".")
@click.option("--python", metavar="PATH", help="The interpreter or environment to run it in.")
@click.option("--resolve", is_flag=True, help="Have uv try every pin. Uses the network.")
@click.option("--fix", is_flag=True, help="Edit the requirements and flags; move old builds aside.")
@click.option("--diff", is_flag=True, help="Only show what --fix would change.")
@yes_option
@ignore_option
@machine_options
@output_options
def project(
    folder: str,
    python: str | None,
    resolve: bool,
    fix: bool,
    diff: bool,
    yes: bool,
    ignore: tuple[str, ...],
    overrides: MachineOverrides,
    output: Output,
) -> int:
    """Will this repository build and run here?

    It judges the project as its own lock file, manifests, README or Dockerfile install it, with its
    build flags and its source. Nothing in the folder is executed. --fix shows a diff and asks, and
    then has the project's own tool lock again; `cudafit undo` takes it back. To install and build
    it too, use `cudafit setup`.

    \b
    Examples:
      cudafit project
      cudafit project ~/src/faster-rcnn --gpu "RTX 3090" --cuda 11.8
      cudafit project --diff
      cudafit project --fix --gpu T4 --gpu A100
    """
    from cudafit.api import project as api
    from cudafit.cli.following import following, tell
    from cudafit.render.project import project_view, write_offer

    if yes and not fix:
        raise click.UsageError("--yes goes with --fix.")
    with following() as console, ExitStack() as reading:

        def agree(project_fix: ProjectFix) -> bool:
            reading.close()
            tell(lambda page: write_offer(page, project_fix))
            return confirm("Make this change?", yes)

        found = api.project(
            folder,
            overrides,
            python=python,
            resolve=resolve,
            diff=diff,
            ignore=ignore,
            agree=agree if fix and not diff else None,
            progress=reading.enter_context(progress_bar()),
            console=console,
        )
    emit(project_view(found), output)
    return int(found.report.fails(output.strict))
