"""cudafit fleet"""

import click

from cudafit.cli.formats import Output, emit, output_options
from cudafit.cli.help import WithHeadings
from cudafit.cli.output import progress_bar


@click.command(cls=WithHeadings)
@click.argument("paths", metavar="[SNAPSHOT | FOLDER]...", nargs=-1)
@click.option(
    "--slurm",
    metavar="[PARTITION]",
    is_flag=False,
    flag_value="",
    help="Collect snapshots with srun: one short job on each GPU node.",
)
@click.option("--python", metavar="PATH", help="With --slurm: the environment on the nodes.")
@click.option(
    "--plan",
    "requirements",
    metavar="REQUIREMENT",
    multiple=True,
    help="Plan for this, and not for what is installed. May be repeated.",
)
@output_options
def fleet(
    paths: tuple[str, ...],
    slurm: str | None,
    python: str | None,
    requirements: tuple[str, ...],
    output: Output,
) -> int:
    """Which of many machines fit, and what would serve them all?

    It groups like nodes, shows each group's findings, and gives the fewest plans and lists of
    architectures that serve them all. A node is named after its file.

    \b
    Examples:
      cudafit fleet snapshots/
      cudafit fleet --slurm gpu --python ~/envs/train
      cudafit fleet *.json --plan "torch>=2.6" --plan torchvision
    """
    from cudafit.api import fleet as api
    from cudafit.render.fleet import fleet_view

    if not paths and slurm is None:
        raise click.UsageError("Name snapshots or a folder of them, or give --slurm.")
    if python and slurm is None:
        raise click.UsageError("A snapshot has its own environment, so --python needs --slurm.")
    with progress_bar() as progress:
        found = api.fleet(
            paths, slurm=slurm, python=python, requirements=requirements, progress=progress
        )
    emit(fleet_view(found, output.verbose), output)
    refused = bool(requirements) and any(each.plan.possible is False for each in found.plans)
    return int(refused or found.fails(output.strict))
