"""Caches what was read from files. A missing, corrupt or read-only cache does no harm."""

import contextlib
import os
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

from cudafit.model.version import decode_hook, encode_hook

T = TypeVar("T")

_ENCODER = msgspec.msgpack.Encoder(enc_hook=encode_hook)


class Cache:
    """One file for each subject, holding just what the last run used.

    A key must change whenever its value could. With no subject, nothing is kept on disk.
    """

    def __init__(self, subject: str | None = None) -> None:
        self._path = None
        self._stored: dict[bytes, bytes] = {}
        self._used: dict[bytes, bytes] = {}
        if subject is not None:
            self._path = os.path.join(_folder(), f"{zlib.crc32(_bytes(subject)):08x}.msgpack")
            with contextlib.suppress(OSError, msgspec.DecodeError), open(self._path, "rb") as file:
                seal, data = file.read(4), file.read()
                if seal == _seal(data):
                    self._stored = msgspec.msgpack.decode(data, type=dict[bytes, bytes])

    def get(self, key: str, kind: Any, read: Callable[[], T]) -> T:
        name = _bytes(key)
        if (data := self._used.get(name) or self._stored.get(name)) is not None:
            with contextlib.suppress(msgspec.DecodeError):
                known: T = _decoder(kind).decode(data)
                self._used[name] = data
                return known
        value = read()
        with contextlib.suppress(UnicodeEncodeError):
            self._used[name] = _ENCODER.encode(value)
        return value

    def save(self) -> None:
        if self._path is None or self._used == self._stored:
            return
        data, draft = _ENCODER.encode(self._used), f"{self._path}.{os.getpid()}"
        try:
            os.makedirs(os.path.dirname(draft), exist_ok=True)
            with open(draft, "wb") as file:
                file.write(_seal(data) + data)
            os.replace(draft, self._path)
        except OSError:
            with contextlib.suppress(OSError):
                os.remove(draft)


def _folder() -> str:
    if chosen := os.getenv("CUDAFIT_CACHE"):
        return chosen
    import platformdirs

    return platformdirs.user_cache_dir("cudafit", appauthor=False)


def _seal(data: bytes) -> bytes:
    """A checksum that also changes when cudafit is reinstalled, since the readers may differ."""
    installed = os.stat(__file__).st_ctime_ns & 0xFFFFFFFF
    return zlib.crc32(data, installed).to_bytes(4, "big")


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


@cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=decode_hook)
