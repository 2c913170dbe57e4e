"""The command line: the only place that prints."""

from __future__ import annotations

import gc
import importlib
import os
import sys
from typing import TYPE_CHECKING

import click

from cudafit import __version__
from cudafit.cli.output import complain
from cudafit.model.errors import InputError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_OWN_OPTIONS = ("-h", "--help", "--version")
_WRONG_CALL, _INTERRUPTED = 2, 130

# Each is the function of its name in the module of its name.
_GROUPS = {
    "Find the fault": ("check", "explain", "run", "verify", "why"),
    "Install and build": ("setup", "plan", "inspect", "project", "undo"),
    "Several machines": ("snapshot", "diff", "fleet"),
    "Coding agents": ("mcp",),
}
_COMMANDS = [name for names in _GROUPS.values() for name in names]

# What other tools call these jobs.
_MEANT = dict.fromkeys(("doctor", "info", "status"), "check") | {"fix": "check --fix"}
_MEANT |= {"help": "--help", "version": "--version"}
_MEANT |= {"install": "plan", "test": "verify", "compare": "diff"}


def _load(name: str) -> click.Command:
    command: click.Command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
    return command


class _Commands(click.Group):
    """Imports a command only when it is called for, and runs `check` where none is named."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command = _load(cmd_name)
        if ctx.resilient_parsing:
            from cudafit.cli.completion import complete_values

            complete_values(command)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0].startswith("-") and args[0] not in _OWN_OPTIONS:
            args = ["check", *args]
        elif not args and not ctx.resilient_parsing:
            args = ["check"]
        elif args and args[0] not in (*_COMMANDS, *_OWN_OPTIONS) and not ctx.resilient_parsing:
            raise InputError(f"there is no command called {args[0]!r}; {_hint(args[0])}")
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        from click.shell_completion import CompletionItem

        if incomplete.startswith("-"):
            own = super().shell_complete(ctx, incomplete)
            of_check = _load("check").shell_complete(ctx, incomplete)
            return [*(item for item in of_check if item.value not in _OWN_OPTIONS), *own]
        names = (name for name in _COMMANDS if name.startswith(incomplete))
        # Click's script for fish cuts a description at its first comma.
        return [CompletionItem(name, help=_question(name).replace(",", "")) for name in names]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for title, names in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), _question(name)) for name in names])


def _question(name: str) -> str:
    return (_load(name).help or "").partition("\n")[0]


def _hint(word: str) -> str:
    import difflib

    known = {name: name for name in _COMMANDS} | _MEANT
    if word.lower() not in known and os.path.exists(word):
        if os.path.isdir(word):
            return "`cudafit project` examines a folder"
        return "`cudafit explain` reads a log, and `cudafit inspect` a wheel or a library"
    nearest = difflib.get_close_matches(word.lower(), known, 1)
    return f"did you mean `cudafit {known[nearest[0]]}`?" if nearest else "`cudafit -h` lists them"


def _show_version(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        from cudafit.catalog.tables import catalog_date

        click.echo(f"cudafit {__version__} (catalog of {catalog_date()})")
        ctx.exit()


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    subcommand_metavar="[COMMAND] [ARGS]...",
    epilog="`cudafit COMMAND --help` has each command's options and examples. The exit status is 0"
    " if it fits or nothing is known against it, 1 if it is broken, 2 for a wrong call or a"
    " file that cannot be read or written, and 70 for a bug in cudafit.",
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and the catalog's date.",
)
def cudafit() -> None:
    """Will this GPU software run on this machine, and if not, why not?

    \b
    Examples:
      cudafit                            # check the active environment
      cudafit check --example            # a diagnosis, even without a GPU
      cudafit explain train.log          # what does this error mean?
      cudafit plan torch torchvision     # what should I install?
      cudafit setup                      # make this clone run
    """


def main(arguments: list[str] | None = None) -> None:
    # A command is short, and makes next to no cyclic garbage; looking for it costs a tenth.
    gc.set_threshold(100_000)
    words = sys.argv[1:] if arguments is None else arguments
    # Windows shells leave *.whl to the program. A command to run is passed on as it is.
    expand = words[:1] != ["run"]
    try:
        status = cudafit.main(
            arguments, "cudafit", standalone_mode=False, windows_expand_args=expand
        )
    except click.UsageError as error:
        hint = f" See `{error.ctx.command_path} --help`." if error.ctx else ""
        if words and words[0].startswith("-") and (late := [w for w in words if w in _COMMANDS]):
            hint = f" Options go after the command: `cudafit {late[0]} ...`."
        message = error.format_message()
        stop = "" if message.endswith((".", "?", "?)")) else "."
        complain(f"{message}{stop}{hint}")
        status = _WRONG_CALL
    except InputError as error:
        complain(str(error))
        status = _WRONG_CALL
    except click.Abort:
        status = _INTERRUPTED
    sys.exit(status)
