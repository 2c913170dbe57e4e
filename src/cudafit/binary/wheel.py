"""Wheels and other zip archives. No member is ever written out under its own name."""

import os
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from cudafit.binary.source import FormatError, Source

MOST_MEMBERS = 100_000
MOST_UNPACKED = 16 << 30

_IN_MEMORY = 32 << 20
_MOST_LISTED = 32 << 20
_LISTED = b"PK\1\2"
# zipfile unpacks the other methods without bound: a kilobyte of bzip2 can hold a gigabyte.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# A bad offset raises OSError or OverflowError, and encryption raises RuntimeError.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class _Counting:
    """zipfile reads the list of members in one piece, and makes an object of each at once.

    So they are counted on the way in; the count that the archive states may be false.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.listing = file, True
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, size: int = -1) -> bytes:
        if not self.listing:
            return self._file.read(size)
        data = self._file.read(min(size, _MOST_LISTED + 1))
        if data.count(_LISTED) > MOST_MEMBERS:
            raise FormatError(f"it has more members than the limit of {MOST_MEMBERS:,}")
        if len(data) > _MOST_LISTED:
            limit = _MOST_LISTED >> 20
            raise FormatError(f"its list of members is longer than the limit of {limit} MB")
        return data


class Wheel:
    def __init__(self, file: IO[bytes]) -> None:
        counting = _Counting(file)
        try:
            self._zip = zipfile.ZipFile(cast("IO[bytes]", counting))
        except _DAMAGE as error:
            raise FormatError("it is not a whole zip archive; it may be cut short") from error
        counting.listing = False
        members = self._zip.infolist()
        if sum(member.file_size for member in members) > MOST_UNPACKED:
            raise FormatError(f"it unpacks to more than the limit of {MOST_UNPACKED >> 30} GB")
        if sum(member.compress_size for member in members) > file.seek(0, os.SEEK_END):
            raise FormatError("its members overlap, or reach past its end")
        # Of two members with one name, the last is what zipfile opens and what pip leaves.
        names = dict.fromkeys(member.filename for member in members)
        self.names = [name for name in names if name and not name.endswith("/")]

    def data(self, name: str, most: int = _IN_MEMORY) -> bytes:
        with self._reading(name) as member:
            return member.read(most)

    @contextmanager
    def source(self, name: str) -> Iterator[Source]:
        """A member, inflated once into a nameless temporary file, to be read at random."""
        with tempfile.SpooledTemporaryFile(_IN_MEMORY) as copy:
            with self._reading(name) as member:
                shutil.copyfileobj(member, copy, 1 << 20)
            yield Source(copy)

    @contextmanager
    def _reading(self, name: str) -> Iterator[IO[bytes]]:
        if self._zip.getinfo(name).compress_type not in _METHODS:
            raise FormatError("it is packed by another method than deflate; unpack it first")
        try:
            with self._zip.open(name) as member:
                yield member
        except _DAMAGE as error:
            raise FormatError(f"it cannot be unpacked ({error})") from error
