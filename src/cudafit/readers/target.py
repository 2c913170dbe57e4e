"""The machine that a command is about."""

from __future__ import annotations

from cudafit.host.host import Host
from cudafit.model.errors import InputError
from cudafit.model.machine import Described, Machine
from cudafit.model.progress import Progress
from cudafit.model.stack import Stack
from cudafit.model.version import Version
from cudafit.readers.described import lay_over


def read_start(
    host: Host,
    described: Described,
    python: str | None = None,
    progress: Progress | None = None,
    *,
    packages: bool = True,
) -> Stack:
    """The Stack over which a description is laid."""
    if described.snapshot is not None:
        return _stored(host, described.snapshot, python, packages)
    from cudafit.readers.live import read_stack

    return read_stack(host, python, progress, packages=packages)


def _stored(host: Host, path: str, python: str | None, packages: bool) -> Stack:
    from cudafit.readers.snapshot import read_snapshot

    if python is not None:
        raise InputError("a snapshot has its own environment, so --snapshot takes no --python")
    stack = read_snapshot(host, path)
    if packages:
        return stack
    gaps = tuple(gap for gap in stack.gaps if gap.layer not in ("package", "libraries"))
    return Stack(stack.machine, stack.python, gaps=gaps)


def read_target(
    host: Host, described: Described, python: str | None
) -> tuple[Machine, Version | None]:
    """Also gives the version of the Python in use, if the target is this machine."""
    stack = Stack(Machine(os=host.platform, arch=host.arch))
    lay_over(stack, described)
    other_system = described.os not in (None, host.platform, "wsl") or described.arch not in (
        None,
        host.arch,
    )
    # A GPU with its driver, or another system, is another machine, which has nothing of ours.
    elsewhere = described.gpus and (described.driver or other_system)
    if python or described.snapshot is not None or not elsewhere:
        stack = read_start(host, described, python, packages=False)
    machine = lay_over(stack, described).machine
    if machine.os != "macos" and not any(gpu.capability for gpu in machine.gpus or ()):
        where = f"in {described.snapshot}" if described.snapshot else "here"
        example = '--gpu "RTX 4090" --driver 570'
        raise InputError(f"no NVIDIA GPU is known {where}; describe the machine, as in {example}")
    return machine.at_rest(), stack.python.version
