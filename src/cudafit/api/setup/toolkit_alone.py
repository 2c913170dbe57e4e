"""Brings a CUDA toolkit into a folder of its own, as the fixes of other commands ask."""

import os
from collections.abc import Callable

from cudafit.apply import conda, journal
from cudafit.apply.installer import Console, Installer, InstallError
from cudafit.apply.resolve import NoSolution
from cudafit.apply.write import write_bytes
from cudafit.compat.toolkit import conda_toolkit, older_gcc
from cudafit.export.toolkit import toolkit_specs
from cudafit.host.host import Host
from cudafit.model.errors import InputError
from cudafit.model.machine import Machine
from cudafit.model.project_setup import ToolkitOffer
from cudafit.model.version import Version
from cudafit.sources.machine.toolchain import read_toolchain

# It lets a second run go on in a folder that an interrupted one has left.
_MARK = "made-by-cudafit"


def bring_toolkit(
    folder: str,
    version: str,
    agree: Callable[[ToolkitOffer], bool] | None,
    console: Console,
    host: Host | None = None,
) -> tuple[ToolkitOffer, bool]:
    """Also says whether it was installed."""
    host = host or Host.here()
    prefix, cuda = host.absolute(folder), Version.find(version)
    if cuda is None:
        raise InputError(f"--toolkit takes a version of CUDA, such as 12.8, and not {version!r}")
    if host.stat(prefix) and _MARK not in host.names(prefix):
        raise InputError(f"{folder} exists; --toolkit only makes a new folder")
    machine = Machine(os=host.platform, arch=host.arch, tools=read_toolchain(host, None))
    if conda_toolkit(machine, cuda) != cuda.cut(2):
        nearest = conda_toolkit(machine, cuda)
        instead = f"take {nearest}" if nearest else "see developer.nvidia.com/cuda-toolkit-archive"
        raise InputError(f"conda-forge has no whole CUDA {cuda} for this system; {instead}")
    has_gcc = machine.tool("gcc") is not None
    specs = (*toolkit_specs(cuda.cut(2), older_gcc(machine, cuda)), *([] if has_gcc else ["gxx"]))
    try:
        sizes = conda.solve(host, specs)
    except NoSolution as error:
        raise InputError(
            f"conda-forge, as this machine reaches it, lacks a part: {error}"
        ) from error
    offer = ToolkitOffer(prefix, specs, sum(sizes.values()))
    if agree is None or not agree(offer):
        return offer, False
    with journal.locked(prefix) as lock:
        try:
            os.makedirs(prefix, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make {folder}: {error.strerror}") from error
        write_bytes(os.path.join(prefix, _MARK), b"")
        console.saying(f"Installing {len(sizes)} packages from conda-forge")
        quiet = Console(descriptor=console.descriptor)
        try:
            Installer(host, prefix, quiet, lock).run(conda.install_command(host, prefix, [*sizes]))
        except InstallError as error:
            raise InstallError("the installation failed; running this again goes on") from error
    return offer, True
