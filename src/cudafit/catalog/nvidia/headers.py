"""The headers of CUDA's libraries, which an installation of nvcc alone lacks."""

from functools import cache

from cudafit.catalog.tables import Row, load


class LibraryHeaders(Row, frozen=True, kw_only=True):
    library: str
    headers: tuple[str, ...]
    conda: str
    """conda-forge's package that has them."""
    links: tuple[str, ...] = ()
    """The libraries that a program which includes one is linked with, as -l names them."""
    is_separate: bool = False
    """It is no part of the toolkit."""


@cache
def by_header() -> dict[str, LibraryHeaders]:
    return {name: row for row in load("headers", LibraryHeaders) for name in row.headers}
