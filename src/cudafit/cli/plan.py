"""cudafit plan"""

import os

import click

from cudafit.cli.formats import Output, emit, output_options
from cudafit.cli.help import WithHeadings
from cudafit.cli.options import machine_options
from cudafit.cli.output import progress_bar
from cudafit.model.machine import MachineOverrides
from cudafit.model.plan import Plan, Shell, Via

_BY_NAME: dict[str, Via] = {".toml": "uv", "dockerfile": "docker"}
_BY_NAME |= {".yml": "conda", ".yaml": "conda"}


@click.command(cls=WithHeadings)
@click.argument("requirements", metavar="REQUIREMENT...", nargs=-1)
@click.option(
    "-r",
    "--requirement",
    "files",
    metavar="FILE",
    multiple=True,
    help="A requirements file, a manifest or lock of any tool, or a project's folder.",
)
@click.option(
    "--via",
    type=click.Choice(["pip", "uv", "conda", "docker"]),
    help="The installer. By default pip, or that of the -o file, or uv for --create.",
)
@click.option(
    "--shell",
    type=click.Choice(["posix", "powershell", "cmd"]),
    help="By default, that of the target system.",
)
@click.option(
    "-o",
    "--output",
    "path",
    metavar="FILE",
    help="Write the installer's own file; a folder will do.",
)
@click.option("--force", is_flag=True, help="Let -o overwrite a file.")
@click.option("--create", "folder", metavar="FOLDER", help="Build the plan in this new folder.")
@click.option(
    "-y", "--yes", is_flag=True, expose_value=False, help="Accepted; --create never asks."
)
@click.option("--resolve", is_flag=True, help="Have uv and conda pin everything. Uses the network.")
@click.option("--from-source", is_flag=True, help="Print how to compile a framework.")
@click.option("--python", metavar="PATH", help="Plan for this interpreter's version.")
@machine_options
@output_options
def plan(
    requirements: tuple[str, ...],
    files: tuple[str, ...],
    via: Via | None,
    shell: Shell | None,
    path: str | None,
    force: bool,
    folder: str | None,
    resolve: bool,
    from_source: bool,
    python: str | None,
    overrides: MachineOverrides,
    output: Output,
) -> int:
    """What exactly should I install?

    It plans a new environment for this machine, or for the one that you describe.

    \b
    Examples:
      cudafit plan torch torchvision
      cudafit plan torch torchvision --create .venv
      cudafit plan "tensorflow==2.4.*" --gpu "RTX 3080" --driver 460.89 --os windows --via conda
      cudafit plan -r requirements.txt --gpu T4 --gpu A100 --resolve -o environment.yml
    """
    from cudafit.api import plan as api
    from cudafit.export.files import FILE_NAMES
    from cudafit.export.shell import usual_shell
    from cudafit.render.plan import plan_view

    if not requirements and not files:
        raise click.UsageError("Name a package, or give -r FILE.")
    if from_source and (path or resolve):
        raise click.UsageError("--from-source prints a recipe, and takes neither -o nor --resolve.")
    if folder is not None:
        from cudafit.api.create import refuse_early

        if from_source or path or via == "docker":
            raise click.UsageError("--create takes none of -o, --from-source and --via docker.")
        refuse_early(folder, overrides)
        via = via or "uv"
    by_name = (each for end, each in _BY_NAME.items() if (path or "").lower().endswith(end))
    via = via or next(by_name, "pip")
    if path and os.path.isdir(path):
        path = os.path.join(path, FILE_NAMES[via])
    if path and via == "uv" and os.path.basename(path) != FILE_NAMES[via]:
        raise click.UsageError("uv reads only a file that is called pyproject.toml.")
    if path and not force:
        from cudafit.apply.write import refuse_if_there

        refuse_if_there(path)
    with progress_bar() as progress:
        found = api.plan(
            requirements,
            overrides,
            files=files,
            via=via,
            shell=shell,
            python=python,
            resolve=resolve,
            from_source=from_source,
            file=path,
            progress=progress,
        )
    shell = shell or usual_shell(found.environment.machine.os)
    if folder is not None and found.setup:
        return _create(found, folder, overrides, shell, output)
    written = path if found.file else None
    if written and found.file:
        from cudafit.apply.write import write_file

        write_file(written, found.file.text, force)
    emit(plan_view(found, shell, written), output)
    doubtful = found.possible is None or bool(found.warnings)
    return int(found.possible is False or folder is not None or (output.strict and doubtful))


def _create(
    found: Plan, folder: str, overrides: MachineOverrides, shell: Shell, output: Output
) -> int:
    from cudafit.api import create as api
    from cudafit.cli.following import following, tell
    from cudafit.render.create import create_view, write_downloads
    from cudafit.render.plan import write_plan

    shown = api.for_folder(found, folder, shell)
    tell(lambda page: write_plan(page, shown, shell, None))
    tell(lambda page: write_downloads(page, shown))
    with following() as console:
        created = api.create(found, folder, overrides, shell=shell, console=console)
    with progress_bar("") as progress:
        created = api.verified(created, overrides, progress=progress)
    emit(create_view(created, shell, output.verbose), output)
    return int(created.last_report.fails(output.strict))
