"""Where a fact came from, and what could not be learnt."""

from typing import Literal

from msgspec import Struct

Basis = Literal["measured", "declared", "inferred"]
Layer = Literal["gpu", "driver", "system", "python", "package", "libraries", "toolkit", "program"]


class Evidence(Struct, frozen=True, omit_defaults=True):
    text: str
    path: str | None = None
    line: int | None = None
    basis: Basis = "measured"
    detail: bool = False
    """Left out of the short report."""
    quotation: str | None = None
    """The words of a log's line, if this fact is that line."""


class Location(Struct, frozen=True):
    """A place in a file, and the text that stands there."""

    path: str
    line: int | None
    text: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path

    def fact(self, predicate: str, detail: bool = False) -> Evidence:
        return Evidence(f"{self} {predicate}.", self.path, self.line, "declared", detail)


class Gap(Struct, frozen=True, omit_defaults=True):
    """Something that could not be read or judged. A decisive one rules out the verdict `fits`."""

    text: str
    layer: Layer
    subject: str | None = None
    decisive: bool = True
