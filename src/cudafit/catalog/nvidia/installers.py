"""Where NVIDIA's installers of the toolkit are."""

from cudafit.catalog.tables import Row, load
from cudafit.model.version import Version


class Installers(Row, frozen=True, kw_only=True):
    version: Version
    linux: str
    windows: str | None = None


def installer_address(cuda: Version, os: str | None, arch: str | None) -> str | None:
    """A bare major version stands for its last minor one. An unknown system is x86-64 Linux."""
    if os == "macos" or arch not in (None, "x86_64"):
        return None
    wanted = cuda.parts[:2]
    rows = load("toolkit_installers", Installers)
    own = (row for row in reversed(rows) if row.version.parts[: len(wanted)] == wanted)
    return next((row.windows if os == "windows" else row.linux for row in own), None)
