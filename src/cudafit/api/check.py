"""Does this Python environment fit this machine?"""

from __future__ import annotations

from pathlib import Path

from cudafit.api.advice import advised
from cudafit.host.host import Host
from cudafit.model.errors import InputError
from cudafit.model.machine import AS_IT_IS, Described
from cudafit.model.progress import Progress
from cudafit.model.report import Report
from cudafit.model.stack import Stack
from cudafit.readers.target import read_start

_EXAMPLE = Path(__file__).parent.parent / "example.json"


def check(
    python: str | None = None,
    described: Described = AS_IT_IS,
    *,
    example: bool = False,
    host: Host | None = None,
    progress: Progress | None = None,
) -> Report:
    from cudafit.readers.described import lay_over
    from cudafit.rules.judge import judge

    # A misspelt GPU is refused before anything slow begins.
    lay_over(Stack(), described)
    if example and described.snapshot is not None:
        raise InputError("--example judges a recording of its own, so it takes no --snapshot")
    if example:
        from cudafit.schema.snapshot_file import decode

        stack = decode(_EXAMPLE.read_bytes())
    else:
        stack = read_start(host or Host.here(), described, python, progress)
    return advised(judge(lay_over(stack, described)))
