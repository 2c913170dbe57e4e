"""What installers find: upstream's own conda channels, and the newest release for each Python."""

from functools import cache

from cudafit.catalog.tables import Row, load
from cudafit.model.version import Version


class Channel(Row, frozen=True, kw_only=True):
    """Upstream's own, whose builds come from the same pipeline as its wheels."""

    package: str
    channel: str
    versions: str
    cpu_packages: tuple[str, ...]
    """The conda packages that choose its CPU build."""
    fails_with: str = ""
    """A requirement for the releases of a conda package that its builds allow, and fail with."""
    held_by: str = ""
    """A requirement for the releases in Anaconda's channel that rule those out."""


class Newest(Row, frozen=True, kw_only=True):
    name: str
    by_python: dict[str, str]


@cache
def channel_of(package: str) -> Channel | None:
    return next((row for row in load("channels", Channel) if row.package == package), None)


def newest_release(name: str, python: Version) -> str | None:
    """Of a package that a GPU package may clash with."""
    rows = (row for row in load("newest", Newest) if row.name == name)
    return next((row.by_python.get(str(python.cut(2))) for row in rows), None)
