"""This machine and one of its environments, in a form that can be judged anywhere."""

from __future__ import annotations

from cudafit.host.host import Host
from cudafit.model.progress import Progress
from cudafit.model.report import Report
from cudafit.model.stack import Stack
from cudafit.readers.identity import redactor
from cudafit.readers.live import read_stack


def snapshot(
    python: str | None = None,
    *,
    redact: bool = True,
    host: Host | None = None,
    progress: Progress | None = None,
) -> Stack:
    host = host or Host.here()
    stack = read_stack(host, python, progress)
    return redactor(host).value(stack) if redact else stack


def judged(taken: Stack) -> Report:
    """What its reader will be told."""
    from cudafit.api.advice import advised
    from cudafit.rules.judge import judge

    return advised(judge(taken))
