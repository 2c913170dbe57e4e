"""Bounded reads from a file.

Plain reads, not mmap: a file that shrinks under a mapping kills the process, and the pages around
each of many thousand small headers would all count as our memory.
"""

from __future__ import annotations

import os
import struct
from typing import IO, Any

# The largest table seen is cuDNN 8.0's 113 MB of symbol names.
_MOST_BYTES, _MOST_ROWS = 512 << 20, 1 << 20


class FormatError(Exception):
    """The file is damaged; the message says how."""


def reason(error: OSError | FormatError) -> str:
    """Why a file could not be read, without its name."""
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


class Allowance:
    """Reads names with a size limit, since many entries may point at one very long name."""

    def __init__(self, size: int) -> None:
        self._left = min(8 * size + (1 << 20), _MOST_BYTES)

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise FormatError("its tables list more names than it has room for")


class Source:
    """A byte range of a seekable file. Offsets count from the start of the range."""

    def __init__(self, file: IO[bytes], start: int = 0, size: int | None = None) -> None:
        self._file, self._start = file, start
        self.size = file.seek(0, os.SEEK_END) - start if size is None else size
        self.allowance = Allowance(self.size)

    def part(self, offset: int, size: int) -> Source:
        self._require(offset, size)
        return Source(self._file, self._start + offset, size)

    def read(self, offset: int, size: int) -> bytes:
        self._require(offset, size)
        if size > _MOST_BYTES:
            raise FormatError(f"a table is larger than the limit of {_MOST_BYTES >> 20} MB")
        self._file.seek(self._start + offset)
        data = self._file.read(size)
        if len(data) < size:
            raise FormatError("the file was cut short while it was being read")
        return data

    def peek(self, offset: int, size: int) -> bytes:
        """Like `read`, but may return fewer bytes."""
        return self.read(offset, min(size, self.size - offset)) if 0 <= offset < self.size else b""

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def table(self, layout: str, offset: int, count: int) -> list[tuple[Any, ...]]:
        if count > _MOST_ROWS:
            raise FormatError(f"a table has more rows than the limit of {_MOST_ROWS:,}")
        return list(struct.iter_unpack(layout, self.read(offset, count * struct.calcsize(layout))))

    def text(self, offset: int) -> str:
        """The NUL-terminated string at `offset`."""
        for size in (256, 1 << 16):
            head, end, _ = self.peek(offset, size).partition(b"\0")
            if end:
                self.allowance.spend(len(head) + 1)
                return head.decode("utf-8", "replace")
        raise FormatError("a name has no end")

    def find(self, needle: bytes, offset: int = 0) -> int | None:
        # The next fatbin nearly always follows at once.
        size = 16
        while offset + len(needle) <= self.size:
            index = self.peek(offset, size + len(needle)).find(needle)
            if index >= 0:
                return offset + index
            offset += size
            size = min(max(size * 4, 4096), 1 << 20)
        return None

    def _require(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FormatError("a header points past the end of the file; it may be cut short")
