"""Text as editors and shells save it: a byte-order mark names the encoding, or else it is UTF-8."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import webencodings

NOT_TEXT = (
    "it has zero bytes, so it is not text, or is UTF-32, or is UTF-16 without a byte-order mark,"
    " as PowerShell's >> adds; save it as UTF-8"
)

# The second is CRLF after a program on Windows has converted it once more.
_LINE_END = re.compile(r"\r\n|\r\r\n|\r|\n")


def decode_stream(blocks: Iterable[bytes], errors: str = "replace") -> tuple[Iterator[str], str]:
    """The text without its byte-order mark, piece by piece, and the name of its encoding."""
    pieces, encoding = webencodings.iter_decode(blocks, webencodings.UTF8, errors)
    return pieces, encoding.name


def decoded(data: bytes) -> str:
    """For reading only: with Unix line ends, and U+FFFD for the letters of a legacy code page."""
    # DOS's `copy` ends a file with Ctrl-Z.
    text = "".join(decode_stream([data])[0]).removesuffix("\x1a")
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


class Saved(NamedTuple):
    """A text that may be edited, and how it was saved. Its lines end with LF or CRLF."""

    text: str
    codec: str
    mark: bytes
    """The bytes that come before the text: a byte-order mark, or none."""
    line_end: str

    @staticmethod
    def of(data: bytes) -> Saved:
        """Raises UnicodeError for UTF-16 that is damaged."""
        if data.isascii() and b"\r" not in data:
            # Nearly all source files are, and a repository may have 100,000.
            return Saved(data.decode("ascii"), webencodings.UTF8.name, b"", "\n")
        pieces, codec = decode_stream([data], "surrogateescape")
        text = "".join(pieces)
        mark = data.removesuffix(text.encode(codec, "surrogateescape"))
        ends = set(_LINE_END.findall(text)) if "\r" in text else set()
        end = ends.pop() if ends in ({"\r"}, {"\r\r\n"}) else "\n"
        return Saved(text.replace(end, "\n"), codec, mark, end)

    def alike(self, text: str) -> bytes:
        """Another text, saved as this one was."""
        return self.mark + text.replace("\n", self.line_end).encode(self.codec, "surrogateescape")
