"""cudafit check"""

import click

from cudafit.cli.confirm import confirm, yes_option
from cudafit.cli.formats import Output, emit, output_options
from cudafit.cli.help import WithHeadings
from cudafit.cli.options import ignore_option, machine_options
from cudafit.cli.output import progress_bar
from cudafit.model.machine import NO_OVERRIDES, MachineOverrides

_INTERRUPTED = 130


@click.command(cls=WithHeadings)
@click.option("--python", metavar="PATH", help="The interpreter or environment to examine.")
@click.option("--image", metavar="IMAGE", help="A container image: an archive, a folder or a name.")
@click.option("--example", is_flag=True, help="Judge a bundled recording of a broken machine.")
@click.option("--fix", is_flag=True, help="Show the fix, ask, and make it. See `cudafit undo`.")
@click.option(
    "--pick", type=click.IntRange(1), metavar="N", help="With --fix: make the fix of this number."
)
@yes_option
@ignore_option
@machine_options
@output_options
def check(
    python: str | None,
    image: str | None,
    example: bool,
    fix: bool,
    pick: int | None,
    yes: bool,
    ignore: tuple[str, ...],
    overrides: MachineOverrides,
    output: Output,
) -> int:
    """Does this Python environment fit this machine?

    It examines the active venv or conda environment, else ./.venv or the python on PATH, and
    imports nothing from it. Describe another machine to ask what would happen there. With --image
    it examines a container image instead, and runs nothing from it.

    \b
    Examples:
      cudafit
      cudafit check --python ~/envs/train
      cudafit check --gpu "RTX 5090" --driver 570.133.07
      cudafit check --image train.tar
      cudafit check --example
      cudafit check --fix
    """
    from cudafit.api import check as api

    if example and python:
        raise click.UsageError("--example judges a recording, so it takes no --python.")
    if example and image is not None:
        raise click.UsageError("--example judges a recording, so it takes no --image.")
    if fix and image is not None:
        raise click.UsageError(
            "--fix cannot change an image, which only a new build can. "
            "Without --fix, the report gives the lines for its Dockerfile."
        )
    if fix and (example or overrides != NO_OVERRIDES):
        raise click.UsageError(
            "--fix changes this machine, so it takes no described machine, snapshot or example."
        )
    if fix:
        return _fix(python, pick, yes, ignore, output)
    if pick or yes:
        raise click.UsageError("--pick and --yes go with --fix.")
    with progress_bar() as progress:
        report = api.check(
            python, overrides, example=example, image=image, ignore=ignore, progress=progress
        )
    from cudafit.render.check import check_view

    emit(check_view(report, example, output.verbose, snapshot=overrides.snapshot), output)
    return int(report.fails(output.strict))


def _fix(
    python: str | None, pick: int | None, yes: bool, ignore: tuple[str, ...], output: Output
) -> int:
    from contextlib import ExitStack

    from cudafit.api import fix as api
    from cudafit.cli.following import following, tell
    from cudafit.model.applied import Offer
    from cudafit.model.report import Report
    from cudafit.render.fix import fix_view, write_offer

    with following() as console, ExitStack() as reading:

        def agree(offer: Offer, report: Report) -> bool:
            reading.close()
            tell(lambda page: write_offer(page, offer, report))
            return confirm("Make this change?", yes)

        progress = reading.enter_context(progress_bar())
        fixed = api.fix(
            python, agree=agree, pick=pick, ignore=ignore, console=console, progress=progress
        )
    emit(fix_view(fixed, output.verbose), output)
    if fixed.interrupted:
        return _INTERRUPTED
    failed = fixed.ending in ("rolled-back", "half-done")
    return int(failed or fixed.report.fails(output.strict))
