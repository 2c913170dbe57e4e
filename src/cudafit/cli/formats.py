"""The options that choose an output format, and printing in it."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from cudafit.cli.help import OutputOption
from cudafit.cli.options import Command, with_options
from cudafit.cli.output import new_page, show
from cudafit.model.credentials import hide_credentials

if TYPE_CHECKING:
    from cudafit.render.view import View

_output_option = functools.partial(click.option, cls=OutputOption)
_FORMATS = ("text", "json", "markdown", "html", "github")
_FORMAT_OPTIONS = (
    _output_option(
        "--format",
        type=click.Choice(_FORMATS, case_sensitive=False),
        metavar="FORMAT",
        help="text, json, markdown (to post), html (one page) or github (annotations).",
    ),
    _output_option("--json", "as_json", is_flag=True, help="The same as --format json."),
    _output_option(
        "--no-redact", is_flag=True, help="Keep secrets, and user and host names when sharing."
    ),
)


def _set_verbosity(context: click.Context, parameter: click.Parameter, count: int) -> bool:
    if count > 1:
        import logging

        logging.basicConfig(format="trace: %(message)s")
        logging.getLogger("cudafit").setLevel(logging.DEBUG)
    return count > 0


verbose_option = _output_option(
    "-v",
    "--verbose",
    count=True,
    callback=_set_verbosity,
    help="Show all evidence; -vv also traces the resolver.",
)
_STRICT = _output_option("--strict", is_flag=True, help="Exit with 1 for warnings and unknown too.")


class Output(NamedTuple):
    format: str = "text"
    verbose: bool = False
    strict: bool = False
    redact: bool = True


def format_options(command: Command) -> Command:
    """The command gets them as one argument, `output`."""

    @functools.wraps(command)
    def with_output(**values: Any) -> int:
        chosen, as_json = values.pop("format"), values.pop("as_json")
        if as_json and chosen not in (None, "json"):
            raise click.UsageError(f"Give --json or --format {chosen}, not both.")
        verbose, strict = values.pop("verbose", False), values.pop("strict", False)
        chosen = "json" if as_json else chosen or "text"
        output = Output(chosen, verbose, strict, not values.pop("no_redact"))
        return command(output=output, **values)

    return with_options(_FORMAT_OPTIONS, with_output)


def output_options(command: Command) -> Command:
    """For a command that judges: also -v and --strict."""
    return with_options((verbose_option, format_options, _STRICT), command)


def emit(view: View, output: Output, *, err: bool = False) -> None:
    """With `err` it goes to standard error."""
    # A document is UTF-8 wherever it goes, though Windows gives files and pipes a code page.
    show(_laid_out(view, output, err), err, utf_8=output.format != "text")


def _laid_out(view: View, output: Output, err: bool) -> str:
    hide: Callable[[str], str] = hide_credentials if output.redact else str
    if output.format == "json":
        from cudafit.render.document import as_json

        return as_json(view.document(), hide)
    if output.format == "markdown":
        from cudafit.render.markdown import as_markdown

        return as_markdown(view, output.verbose, _redactor(output))
    if output.format == "html":
        from cudafit.render.html import as_page

        return as_page(view, _redactor(output))
    from cudafit.render.text import as_text

    text = as_text(view, output.verbose, new_page(err).terminal._replace(redact=output.redact))
    if output.format == "github":
        from cudafit.render.github import as_github

        return as_github(view, text, functools.partial(_in_repository, view.folder or ""), hide)
    return text


def _redactor(output: Output) -> Callable[[str], str]:
    from cudafit.host.host import Host
    from cudafit.sources.machine.identity import redactor

    return redactor(Host.here()) if output.redact else str


def _in_repository(folder: str, path: str) -> str | None:
    """GitHub wants paths from the top of the checkout, wherever in it the step runs."""
    from cudafit.host.host import Host

    host = Host.here()
    top, file = host.real(os.getenv("GITHUB_WORKSPACE", "")), host.real(host.join(folder, path))
    inside = file != top and host.inside(file, top)
    return os.path.relpath(file, top).replace(os.sep, "/") if inside else None
