"""Text on its way into a report that will be shared."""

import re
from collections.abc import Callable, Iterable, Iterator

from cudafit.render.page import harmless

_PIECE = re.compile(r"(?<!\S)(\(?)`([^`]+)`((?:'s)?[.,;:)]*)(?!\S)|\S+")
_WORD = r"[^\W_]+(?:(?:[-'/+]|(?<=\d)[.,](?=[\dx])|(?<=[a-z\d])_(?=\d))[^\W_]+)*(?:\+{1,2}|['%?!])?"
_ORDINARY = re.compile(rf"{_WORD}|[-+?/=]|")
# GitHub turns these into links: GH-12, CVE-2024-1234, www., and a commit's hash.
_LINKED = re.compile(r"\b(?:(?:gh|cve|ghsa)-|www\b|[0-9a-f]{7,40}\b)", re.IGNORECASE)
_LONGEST_WORD = 60


class Cleaner:
    """Redacts, and spells out control characters. Escaping comes after it."""

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact, self._hid = redact, False

    def __call__(self, text: str) -> str:
        redacted = self._redact(text)
        self._hid |= redacted != text
        return harmless(redacted)

    def lines(self, lines: Iterable[str]) -> list[str]:
        return [self(line.expandtabs()) for line in lines]

    def alters(self, lines: Iterable[str]) -> bool:
        return any(self._redact(line) != line for line in lines)

    def notice(self) -> str:
        """For the end of the report, since a redacted command no longer runs as it stands."""
        return "Personal names and secrets are replaced, in commands too." if self._hid else ""


def pieces(text: str) -> Iterator[tuple[str, bool]]:
    """All of the text in order, each piece with whether it is code.

    A backslash does not stop a forge from linking @name, #12 or an address, but a code span does.
    So only words of known harmless shapes stay outside one.
    """
    end = 0
    for found in _PIECE.finditer(text):
        yield text[end : found.start()], False
        end = found.end()
        if found[2]:
            yield from ((found[1], False), (found[2], True), (found[3], False))
            continue
        opened = found[0].lstrip('("')
        core = opened.rstrip('.,;:)"')
        # The brackets of a call belong to its name.
        core += ")" * min(core.count("(") - core.count(")"), opened.startswith(")", len(core)))
        is_word = len(core) <= _LONGEST_WORD and _ORDINARY.fullmatch(core)
        ordinary = is_word and not _LINKED.search(core)
        yield found[0][: len(found[0]) - len(opened)], False
        yield core, not ordinary
        yield opened[len(core) :], False
    yield text[end:], False
