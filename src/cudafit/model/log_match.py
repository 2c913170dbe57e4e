"""A known message from the catalog, found in a log or a report."""

from typing import Literal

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
    is_paraphrase: bool = False
    """These are a person's words."""
    is_title: bool = False
    """It stands in the first line of a person's report."""
    is_clue: bool = False
    """Only a loose pattern matched, so it counts only if nothing else is a failure."""
    standing: Literal["open", "aside", "survived", "passed"] = "open"
    """It may be the fault; the run then failed with an exception about something else; the run
    worked after it; or it is an exception that the run got past."""

    def value(self, name: str) -> str | None:
        return dict(self.values).get(name)
