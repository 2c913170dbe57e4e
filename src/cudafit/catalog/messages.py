"""What programs print, and what it may mean. The format is in docs/messages.md."""

import re
from functools import cache
from typing import Literal, NamedTuple

import msgspec

from cudafit.catalog.specs import specs
from cudafit.catalog.tables import Row, load

_CLASS_OR_SPACE = re.compile(r"\\.|\[(?:\\.|[^\]])*\]| [*?]| \+?")


class Cause(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    code: str
    when: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    summary: str
    fix: str = ""
    commands: tuple[str, ...] = ()


class Message(Row, frozen=True, kw_only=True):
    name: str
    kind: Literal["clear", "vague", "warning", "context"] = "clear"
    patterns: tuple[str, ...]
    examples: tuple[str, ...]
    means: str = ""
    packages: tuple[str, ...] = ()
    """Those that it is about, if it comes from two packages that do not go together."""
    cause: tuple[Cause, ...] = ()
    """The likeliest first."""
    also: tuple[str, ...] = ()
    """Further codes that account for it, where the rules find them."""
    hides: tuple[str, ...] = ()
    ask: str = ""
    ask_commands: tuple[str, ...] = ()

    @property
    def codes(self) -> set[str]:
        return {*(cause.code for cause in self.cause), *self.also}


class Signature(NamedTuple):
    """One of a message's patterns."""

    written: str
    message: Message

    @property
    def pattern(self) -> str:
        return _loosened(self.written)


class MachineSign(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Patterns that show one fact about a machine. Without `value`, their groups give it."""

    kind: str
    trust: Literal["printed", "stated", "hinted"]
    patterns: tuple[str, ...]
    value: str = ""


def machine_signs() -> list[MachineSign]:
    banners = (MachineSign("built_cuda", "printed", spec.cuda_banners) for spec in specs())
    return [*load("machine_signs", MachineSign), *banners]


def messages() -> tuple[Message, ...]:
    return load("messages", Message)


@cache
def signatures() -> tuple[Signature, ...]:
    return tuple(Signature(pattern, row) for row in messages() for pattern in row.patterns)


@cache
def message_named(name: str) -> Message:
    return next(row for row in messages() if row.name == name)


def _loosened(pattern: str) -> str:
    """A space stands for any white space, so that a wrapped line still matches."""
    spaces = {" ": r"\s+", " +": r"\s+", " *": r"\s*", " ?": r"\s*"}
    return _CLASS_OR_SPACE.sub(lambda found: spaces.get(found[0], found[0]), pattern)
