"""Saved setup version 1. Every later cudafit reads it; a field may be added, with a default."""

import datetime

from msgspec import Struct

FORMAT = 1


class SavedSetup(Struct, frozen=True, kw_only=True):
    """What a project was set up with. It names nothing of the machine, so it can be committed."""

    format: int = FORMAT
    date: datetime.date
    """The project's date, to which its unpinned packages were held."""
    asked: str
    """A digest of the project's requirements. The rest holds only while they stay the same."""
    system: str
    """The system and processor, as in linux-x86_64."""
    python: str | None = None
    toolkit: str | None = None
    gpu_pins: tuple[str, ...] = ()
    conda_asked: tuple[str, ...] = ()
    conda_added: tuple[str, ...] = ()
    """What a failed step showed to be needed too."""
    conda: tuple[str, ...] = ()
    """Every package from conda-forge, as name=version=build."""
    added: tuple[str, ...] = ()
    """The Python packages that a failed step showed to be needed too."""
    released: tuple[str, ...] = ()
    """Those that a failed step showed to be too old at the project's date."""
    earlier: tuple[str, ...] = ()
    """Those that it showed to be too new."""
    adds_architectures: bool = False
    """The build files did not compile for the GPU, so nvcc is told to through a variable."""
    include_folders: tuple[str, ...] = ()
    """The project's own, which hold headers that the compiler did not find."""
    pins: tuple[str, ...] = ()
    """Every Python package, as name==version."""
    resolved_at: datetime.date | None = None
    """Nothing in `pins` is newer than this."""
    built_later: tuple[str, ...] = ()
    """Those whose build needs the others to be installed."""
