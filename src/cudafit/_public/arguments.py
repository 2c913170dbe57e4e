"""What the public functions make of their arguments."""

import os
import sys
from collections.abc import Iterable

from cudafit.api.options import AnyPath, path
from cudafit.host.host import Host
from cudafit.model.machine import MachineOverrides


def python_path(python: AnyPath | None) -> str | None:
    return None if python is None else path("--python", python)


def paths_of(option: str, paths: Iterable[AnyPath]) -> list[str]:
    return [path(option, each) for each in paths]


def examined(
    python: AnyPath | None, overrides: MachineOverrides, here: bool = True
) -> tuple[str | None, Host]:
    """The interpreter to examine, which by default is this one, and the machine as it sees it."""
    host = Host.here()
    if python is not None or not here or overrides.snapshot is not None:
        return python_path(python), host
    # The loader read LD_LIBRARY_PATH once, at the start; setting it in os.environ changes nothing.
    entries = (host.data("/proc/self/environ") or b"").split(b"\0")
    at_start = dict(os.fsdecode(entry).split("=", 1) for entry in entries if b"=" in entry)
    # Where even PATH is gone, the process has overwritten that memory to change its title.
    if "PATH" in at_start:
        host.variables.pop("LD_LIBRARY_PATH", None)
        host.variables.update((k, v) for k, v in at_start.items() if k == "LD_LIBRARY_PATH")
    return sys.executable or None, host
