"""cudafit setup"""

from __future__ import annotations

import datetime
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from cudafit.cli.confirm import confirm, yes_option
from cudafit.cli.formats import Output, emit, format_options, verbose_option
from cudafit.cli.help import WithHeadings
from cudafit.cli.options import machine_options
from cudafit.cli.output import progress_bar
from cudafit.model.machine import MachineOverrides

if TYPE_CHECKING:
    from cudafit.model.project_setup import Offer, ToolkitOffer


@click.command(cls=WithHeadings)
@click.argument("folder", default=".")
@click.option("--dry-run", is_flag=True, help="Only show what it would do.")
@click.option(
    "--date",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="Hold unpinned packages to this day, and not to the last commit.",
)
@click.option(
    "--toolkit", metavar="VERSION", help="Only bring this CUDA toolkit, into a new FOLDER."
)
@yes_option
@machine_options
@verbose_option
@format_options
def setup(
    folder: str,
    dry_run: bool,
    date: datetime.datetime | None,
    toolkit: str | None,
    yes: bool,
    overrides: MachineOverrides,
    output: Output,
) -> int:
    """Make this clone run here.

    It chooses the versions, and brings Python, the packages, nvcc and gcc into the project's own
    environment, without root. It ports old source, builds it, and checks the result. It shows all
    that first, and asks, since it runs the project's code. `cudafit undo` takes it back.

    \b
    Examples:
      cudafit setup
      cudafit setup ~/src/Deformable-DETR --dry-run
      cudafit setup --yes --gpu A100 --driver 570
    """
    if toolkit is not None:
        return _toolkit_alone(folder, toolkit, dry_run, yes, output)
    from cudafit.api import setup as api
    from cudafit.cli.following import following, tell
    from cudafit.render.setup import setup_view, write_offer

    with following() as console, ExitStack() as reading:

        def agree(offer: Offer) -> bool:
            reading.close()
            tell(lambda page: write_offer(page, offer, output.verbose))
            return confirm("Set it up?", yes)

        found = api.setup(
            folder,
            overrides,
            date=date.date() if date else None,
            agree=None if dry_run else agree,
            progress=reading.enter_context(progress_bar()),
            console=console,
        )
    emit(setup_view(found), output)
    return int(found.outcome in ("failed", "declined") or found.project.report.verdict == "broken")


def _toolkit_alone(folder: str, version: str, dry_run: bool, yes: bool, output: Output) -> int:
    from cudafit.api.setup.toolkit_alone import bring_toolkit
    from cudafit.cli.following import following, tell
    from cudafit.render.setup import toolkit_section, toolkit_view
    from cudafit.render.text import write_section

    def agree(offer: ToolkitOffer) -> bool:
        tell(lambda page: write_section(page, toolkit_section(offer)))
        return confirm("Install it?", yes)

    with following() as console:
        offer, is_done = bring_toolkit(folder, version, None if dry_run else agree, console)
    emit(toolkit_view(offer, "ready" if is_done else "shown" if dry_run else "declined"), output)
    return int(not (is_done or dry_run))
