"""GPU architectures, CUDA toolkits, and the drivers that each needs.

`os` is "linux", "windows" or "wsl". WSL runs on the Windows driver, so it has Windows numbers.
"""

from functools import cache
from typing import Literal

from cudafit.catalog.tables import Row, load
from cudafit.model.code import Fatbins
from cudafit.model.version import Version

# From this major on, a driver runs every minor release of the major that it supports.
_MINOR_COMPATIBLE_FROM = 11


class Architecture(Row, frozen=True, kw_only=True):
    capability: Version
    name: str
    example: str
    integrated: bool = False
    first_toolkit: Version
    last_toolkit: Version | None = None
    """A bare major means all of it."""
    first_linux_driver: Version | None = None
    first_windows_driver: Version | None = None
    last_driver: Version | None = None
    """A branch. Windows releases run past its number: 475.14 belongs to 470."""
    kernel_module: Literal["open", "proprietary"] | None = None
    """The only flavour of the Linux kernel module that runs it; None if both do."""

    def first_driver(self, os: str) -> Version | None:
        return _for_os(os, self.first_linux_driver, self.first_windows_driver)

    def is_dropped_by(self, cuda: Version) -> bool:
        return self.last_toolkit is not None and self.last_toolkit.below(cuda)

    def is_known_to(self, cuda: Version) -> bool:
        return not (cuda.below(self.first_toolkit) or self.is_dropped_by(cuda))


class Toolkit(Row, frozen=True, kw_only=True):
    version: Version
    released: bool = True
    """False for a CUDA version that drivers report but that no toolkit has."""
    branch: Version
    """The first driver branch that reports this CUDA version."""
    linux_floor: Version
    windows_floor: Version
    linux_driver: Version | None = None
    windows_driver: Version | None = None
    ptx_isa: Version | None = None
    max_gcc: int | None = None
    max_clang: int | None = None
    msvc: tuple[int, int] | None = None

    def driver_floor(self, os: str) -> Version | None:
        """The lowest driver that runs this toolkit's programs."""
        return _for_os(os, self.linux_floor, self.windows_floor)

    def shipped_driver(self, os: str) -> Version | None:
        """The driver that came with this toolkit, or its bare branch where none did."""
        return _for_os(os, self.linux_driver or self.branch, self.windows_driver or self.branch)


def _for_os(os: str, linux: Version | None, windows: Version | None) -> Version | None:
    return {"linux": linux, "windows": windows, "wsl": windows}.get(os)


class _DefaultTarget(Row, frozen=True, kw_only=True):
    major: int
    target: str


def default_target(cuda: Version) -> Fatbins | None:
    """What that nvcc embeds when no flag names an architecture."""
    rows = (row for row in load("default_targets", _DefaultTarget) if row.major == cuda.major)
    return next((Fatbins((f"sm_{row.target}",), (f"compute_{row.target}",)) for row in rows), None)


def architectures() -> tuple[Architecture, ...]:
    return load("architectures", Architecture)


@cache
def architecture(capability: Version) -> Architecture | None:
    return next((row for row in architectures() if row.capability == capability), None)


def _rows() -> tuple[Toolkit, ...]:
    return load("toolkits", Toolkit)


@cache
def _row_for(version: Version) -> Toolkit | None:
    wanted = version.cut(2)
    return next((row for row in _rows() if row.version == wanted), None)


@cache
def toolkits() -> tuple[Toolkit, ...]:
    return tuple(row for row in _rows() if row.released)


def toolkit(version: Version) -> Toolkit | None:
    row = _row_for(version)
    return row if row and row.released else None


def series(cuda: Version) -> Version:
    """The series of compatible releases: 12 for 12.4, but 10.2 for 10.2."""
    return cuda.cut(1 if cuda.major >= _MINOR_COMPATIBLE_FROM else 2)


@cache
def driver_floor(cuda: Version, os: str) -> Version | None:
    """The lowest driver that runs programs built with this CUDA."""
    row = _row_for(cuda)
    if row is None and cuda.major >= _MINOR_COMPATIBLE_FROM:
        row = next((row for row in reversed(_rows()) if row.version.major == cuda.major), None)
    return row.driver_floor(os) if row else None


def cuda_of_driver(driver: Version, os: str) -> Version | None:
    """The "CUDA Version" that this driver reports; the newest known one for a newer driver."""
    # A Windows release is numbered from its branch up to just below the next, so one rule
    # serves every system that has a driver.
    row = next((row for row in reversed(_rows()) if row.branch.major <= driver.major), None)
    return row.version if row and row.driver_floor(os) else None


def ptx_isa_of(cuda: Version) -> Version | None:
    """The newest PTX ISA that a driver of this CUDA version compiles."""
    row = _row_for(cuda)
    return row.ptx_isa if row else None


def toolkit_for_isa(isa: Version) -> Toolkit | None:
    """The first toolkit that knows this PTX ISA."""
    if not any(row.ptx_isa == isa for row in _rows()):
        return None
    return next((row for row in toolkits() if row.ptx_isa and row.ptx_isa >= isa), None)
