"""Dotted numbers: drivers, CUDA, cuDNN, glibc and compute capabilities.

Python packages follow other rules, and use `packaging`.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache, total_ordering

_DOTTED = re.compile(r"[0-9]{1,9}(?:\.[0-9]{1,9})*")


@total_ordering
class Version:
    """Ordered by number, printed as written: 450.80.02 keeps its zero, and 11 equals 11.0."""

    __slots__ = ("_key", "_text", "parts")

    def __init__(self, text: str) -> None:
        if not _DOTTED.fullmatch(text):
            raise ValueError(f"not a version number: {text!r}")
        self._text = text
        self.parts = key = tuple(map(int, text.split(".")))
        while key and not key[-1]:
            key = key[:-1]
        self._key = key

    @classmethod
    def of(cls, *parts: int) -> Version:
        return cls(".".join(map(str, parts)))

    @classmethod
    def find(cls, text: str | None) -> Version | None:
        """The first dotted number in `text`."""
        found = _DOTTED.search(text or "")
        return cls(found[0]) if found else None

    @property
    def major(self) -> int:
        return self.parts[0]

    @property
    def minor(self) -> int:
        return self.parts[1] if len(self.parts) > 1 else 0

    def cut(self, length: int) -> Version:
        return _cut(self._text, length)

    def below(self, other: Version) -> bool:
        """Lower in the parts that both state: 450 is not below 450.80, nor 9.10 below 9.10.2."""
        length = min(len(self.parts), len(other.parts))
        return self.parts[:length] < other.parts[:length]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and self._key == other._key

    def __lt__(self, other: Version) -> bool:
        return self._key < other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Version({self._text!r})"


@lru_cache(maxsize=1024)
def _cut(text: str, length: int) -> Version:
    return Version(".".join(text.split(".")[:length]))


def encode_hook(value: object) -> str:
    """Lets msgspec write a Version as its text."""
    if isinstance(value, Version):
        return str(value)
    raise NotImplementedError(type(value))


# The catalog states the same few versions thousands of times.
_shared = cache(Version)


def decode_hook(kind: type, value: object) -> Version:
    """Lets msgspec read a Version from its text."""
    if kind is Version and isinstance(value, str):
        return _shared(value)
    raise TypeError(f"expected a version number in quotes, got {value!r}")
