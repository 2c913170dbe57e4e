"""Which header of C, C++ or Thrust declares a name."""

from cudafit.catalog.tables import Row, load


class Declarations(Row, frozen=True, kw_only=True):
    header: str
    namespace: str = ""
    names: str
    """Separated by spaces."""


def declarations() -> tuple[Declarations, ...]:
    return load("declarations", Declarations)


def header_for(namespace: str, name: str) -> str | None:
    rows = (row for row in declarations() if row.namespace == namespace)
    return next((row.header for row in rows if name in row.names.split()), None)
