"""cudafit undo"""

import click

from cudafit.cli.confirm import confirm, yes_option
from cudafit.cli.formats import Output, emit, format_options
from cudafit.cli.help import WithHeadings


@click.command(cls=WithHeadings)
@click.argument("folder", required=False)
@yes_option
@click.option("--forget", is_flag=True, help="Keep the change, and delete its record.")
@format_options
def undo(folder: str | None, yes: bool, forget: bool, output: Output) -> int:
    """Take back the latest --fix or setup.

    It says what it will restore, and asks. FOLDER, an environment or a project, picks the latest
    fix that was made there.

    \b
    Examples:
      cudafit undo
      cudafit undo ~/envs/train --yes
    """
    from cudafit.api import undo as api
    from cudafit.cli.following import following, tell
    from cudafit.model.applied import Undoing
    from cudafit.render.undo import undo_view, write_undoing

    def agree(undoing: Undoing) -> bool:
        tell(lambda page: write_undoing(page, undoing, forget))
        return confirm("Delete the record?" if forget else "Undo it?", yes)

    with following() as console:
        undoing, done = api.undo(folder, agree=agree, forget=forget, console=console)
    emit(undo_view(undoing, done, forget), output)
    return int(not done or bool(undoing.lost))
