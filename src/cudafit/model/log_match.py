"""A known message from the catalog, found in a log or a report."""

from msgspec import Struct

from cudafit.model.evidence import Evidence


class LogMatch(Struct, frozen=True, omit_defaults=True):
    name: str
    """Of its row in the catalog."""
    evidence: Evidence
    values: tuple[tuple[str, str], ...] = ()
    """What the row's named groups matched."""
    in_passing: bool = False
    """The program printed it as a warning, and went on."""

    def value(self, name: str) -> str | None:
        return dict(self.values).get(name)
