"""glibc's /etc/ld.so.cache (sysdeps/generic/dl-cache.h)."""

import struct

from cudafit.binary.source import Allowance, FormatError

_OLD, _NEW = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"


def read_ld_cache(data: bytes) -> dict[str, list[str]]:
    """Each library name with its paths, in the order of the file."""
    try:
        return _entries(data)
    except (struct.error, ValueError, FormatError) as error:
        raise FormatError("the loader's cache is damaged") from error


def _entries(data: bytes) -> dict[str, list[str]]:
    start = 0
    if data.startswith(_OLD):
        # Before glibc 2.32 the new table follows the old one, aligned to eight bytes.
        start = (16 + 12 * struct.unpack_from("<I", data, 12)[0] + 7) & ~7
    if not data.startswith(_NEW, start):
        raise ValueError("no magic number")

    allowance = Allowance(len(data))

    def text(offset: int) -> str:
        name = data[start + offset : data.index(0, start + offset)]
        allowance.spend(len(name))
        return name.decode("utf-8", "replace")

    found: dict[str, list[str]] = {}
    for index in range(struct.unpack_from("<I", data, start + 20)[0]):
        name, path = struct.unpack_from("<II", data, start + 48 + 24 * index + 4)
        found.setdefault(text(name), []).append(text(path))
    return found
