"""Keeps what matters of a stream of any length: its ends, and the known messages between them."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from cudafit.sources.log.matching import all_at_once, sieve_patterns
from cudafit.sources.log.text import Line, cleaned, compiled, unwrapped

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_ENDS = 256 << 10
"""So many bytes are kept whole at each end."""
_BLOCK = 1 << 20
"""Also the longest line; one that is longer is read in pieces."""
_MOST_OF_A_KIND = 20
_AROUND = 600
_SEARCHERS = 2
_NOT_TEXT = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])


def is_binary(start: bytes) -> bool:
    # Zero bytes also occur in text: in a log truncated while in use, or with UTF-16 added.
    sample = start.replace(b"\0", b"")[:4096]
    return len(sample) - len(sample.translate(None, _NOT_TEXT)) > 2 + len(sample) * 0.03


@cache
def _searchers() -> Executor:
    """RE2 releases the interpreter's lock, so blocks are searched while the next ones are read."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_SEARCHERS)


class _Search(NamedTuple):
    block: bytes
    first_line: int
    found: Future[list[int] | None]
    """The places, in `sieve_patterns`, of those that match somewhere in the block."""


class Sieve:
    """Takes UTF-8."""

    def __init__(self) -> None:
        self._waiting = bytearray()
        self._number = 1
        """Of the line with which the waiting bytes start."""
        self._kept: list[Line] = []
        self._has_head = False
        self._counts: Counter[int] = Counter()
        self._searches: deque[_Search] = deque()

    def feed(self, data: bytes) -> None:
        # On Windows, ONNX Runtime writes a zero byte after each letter of its own lines.
        self._waiting += data.replace(b"\0", b"")
        while len(self._waiting) > _BLOCK + _ENDS:
            self._pass(_BLOCK)

    def lines(self, wrapped: bool = True) -> list[Line]:
        """`wrapped` says that a console may have broken them at its width."""
        while len(self._waiting) > 2 * _ENDS:
            self._pass(len(self._waiting) - _ENDS)
        self._collect(0)
        lines = [*self._kept, *_split(bytes(self._waiting), self._number)]
        return unwrapped(lines) if wrapped else lines

    def _pass(self, most: int) -> None:
        most = most if self._has_head else _ENDS
        ends = (self._waiting.rfind(end, most // 2, most) + 1 for end in (b"\n", b"\r", b" "))
        size = next(filter(None, ends), most)
        block = bytes(memoryview(self._waiting)[:size])
        del self._waiting[:size]
        if self._has_head:
            found = _searchers().submit(all_at_once().Match, block)
            self._searches.append(_Search(block, self._number, found))
            self._collect(_SEARCHERS + 1)
        else:
            self._kept += _split(block, self._number)
        self._has_head = True
        self._number += block.count(b"\n")

    def _collect(self, most_left: int) -> None:
        while len(self._searches) > most_left:
            self._kept += self._known(self._searches.popleft())

    def _known(self, search: _Search) -> Iterator[Line]:
        block, spans = search.block, []
        for index in sorted(search.found.result() or ()):
            if self._counts[index] >= _MOST_OF_A_KIND:
                continue
            for match in compiled(sieve_patterns()[index]).finditer(block):
                start, end = match.span()
                first = block.rfind(b"\n", max(start - _AROUND, 0), start) + 1
                last = block.rfind(b"\n", end, end + _AROUND)
                spans.append((first or max(start - _AROUND, 0), max(last, 0) or end + _AROUND))
                self._counts[index] += 1
                if self._counts[index] >= _MOST_OF_A_KIND:
                    break
        number, done = search.first_line, 0
        for start, end in sorted(spans):
            start = max(start, done)
            if start < end:
                number += block.count(b"\n", done, start)
                yield from _split(block[start:end], number)
                number, done = number + block.count(b"\n", start, end), end


def _split(data: bytes, first: int) -> Iterator[Line]:
    """The states of a progress bar share their line's number."""
    lines = data.decode(errors="replace").removesuffix("\n").split("\n")
    for number, line in enumerate(lines, first):
        for part in line.strip("\r").split("\r"):
            yield Line(number, cleaned(part))
