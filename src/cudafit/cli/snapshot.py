"""cudafit snapshot"""

import click

from cudafit.cli.formats import Output, emit, format_options
from cudafit.cli.help import WithHeadings
from cudafit.cli.options import timeout_option
from cudafit.cli.output import progress_bar, show


@click.command(cls=WithHeadings)
@click.option("-o", "--output", "path", metavar="FILE", help="Write it there, and not to stdout.")
@click.option("--force", is_flag=True, help="Let -o overwrite a file.")
@click.option("--python", metavar="PATH", help="The interpreter or environment to examine.")
@click.option("--image", metavar="IMAGE", help="A container image: an archive, a folder or a name.")
@timeout_option
@format_options
def snapshot(
    path: str | None, force: bool, python: str | None, image: str | None, output: Output
) -> int:
    """Store this machine's state, to share or to compare.

    The file gives the same findings anywhere, through --snapshot. User and host names, home
    folders, GPU UUIDs and credentials in URLs are replaced.

    \b
    Examples:
      cudafit snapshot -o mine.json
      cudafit check --snapshot mine.json --gpu "RTX 5090" --driver 570
      cudafit snapshot --image train.tar -o train.json
      ssh gpu7 cudafit snapshot > gpu7.json
    """
    from cudafit.api import snapshot as api
    from cudafit.apply.write import refuse_if_there, write_file
    from cudafit.schema.snapshot_file import encode

    path = None if path == "-" else path
    if path and not force:
        refuse_if_there(path)
    with progress_bar() as progress:
        taken = api.snapshot(python, image=image, redact=output.redact, progress=progress)
    if path:
        write_file(path, encode(taken, output.redact) + "\n", force)
    if output.format == "json" or (output.format == "text" and not path):
        show(encode(taken, output.redact))
        return 0
    from cudafit.render.snapshot import snapshot_view

    report = None if output.format == "text" else api.judged(taken)
    emit(snapshot_view(taken, output.redact, report, path), output)
    return 0
