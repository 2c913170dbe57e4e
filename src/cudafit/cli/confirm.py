"""Asks before anything is changed."""

import sys

import click

from cudafit.model.errors import InputError

yes_option = click.option("-y", "--yes", is_flag=True, help="Make the change without asking.")


def confirm(question: str, yes: bool) -> bool:
    """On standard error, so that standard output stays one document. The default is no."""
    if yes:
        return True
    if sys.stdin is None or not sys.stdin.isatty():
        raise InputError("nothing was changed: there is no terminal to ask on, so give --yes")
    return click.confirm(question, default=False, err=True)
