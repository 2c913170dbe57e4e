"""cudafit mcp"""

import sys
from importlib.util import find_spec

import click

from cudafit.model.errors import InputError


@click.command()
def mcp() -> int:
    """Give a coding agent the same answers.

    It serves check, explain, plan, project, inspect, diff and why as read-only tools of the Model
    Context Protocol, on standard input and output. Name it as a server's command in your agent's
    settings. It needs the extra cudafit[mcp].

    \b
    Examples:
      cudafit mcp
    """
    # That module is in the SDK from its version 2 on.
    if find_spec("mcp") is None or find_spec("mcp_types") is None:
        raise InputError(
            "the MCP server needs the extra cudafit[mcp]. Install cudafit again with [mcp] after "
            f'its name or folder, or run: {sys.executable} -m pip install "mcp>=2,<3"'
        )
    from cudafit.mcp.server import serve

    if sys.stdin.isatty():
        click.echo("Waiting for an MCP client on standard input. Ctrl-D ends it.", err=True)
    serve()
    return 0
