"""The headers of CUDA fatbins, as docs/development/fatbins.md lays them out."""

import re
import struct
from collections import Counter

from cudafit.binary.source import FormatError, Source
from cudafit.model.code import Code, Fatbins, in_order, merged
from cudafit.model.version import Version

# The magic number, version 1 and a header size of 16.
MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)

_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ")
_PTX, _SASS = 1, 2
_SUFFIX_A, _SUFFIX_F = 0x100000, 0x200000
_LARGEST_STUB = 1 << 16
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d{1,2}\.\d)")

# kind, architecture, suffix flags, major, minor
_Image = tuple[int, int, int, int, int]


def read_fatbins(section: Source) -> tuple[Code, Version | None]:
    """The fatbins in a section, and the CUDA release that its first plain cubin names."""
    counts: Counter[frozenset[_Image]] = Counter()
    plain_cubin, stub = None, None
    start = section.find(MAGIC)
    while start is not None:
        offset = start + 16
        end = offset + section.unpack("<Q", start + 8)[0]
        images = set()
        # The linker puts its stub first.
        is_stub = not counts and stub is None
        while offset < end:
            fields = _ENTRY.unpack(section.read(offset, _ENTRY.size))
            kind, header, size, compressed, minor, major, number, flags = fields
            if header < _ENTRY.size or offset + header + size > min(end, section.size):
                raise FormatError("a fatbin's entry does not fit inside it")
            images.add((kind, number, flags & (_SUFFIX_A | _SUFFIX_F), major, minor))
            if plain_cubin is None and kind == _SASS and not compressed:
                plain_cubin = section.part(offset + header, size)
            is_stub = is_stub and kind == _SASS and _is_empty(section.part(offset + header, size))
            offset += header + size
        if is_stub:
            stub = _group(frozenset(images), 1, is_stub=True)
        else:
            counts[frozenset(images)] += 1
        # PE files leave gaps between fatbins.
        start = section.find(MAGIC, end)
    groups = [_group(images, count) for images, count in counts.items()] + ([stub] if stub else [])
    code = merged(group for group in groups if group.sass or group.ptx)
    return code, cubin_release(plain_cubin) if plain_cubin else None


def _is_empty(cubin: Source) -> bool:
    """Each function of a cubin has a section whose name starts with .text."""
    data = cubin.peek(0, cubin.size) if cubin.size <= _LARGEST_STUB else b""
    return data.startswith(b"\x7fELF") and b".text." not in data


def _group(images: frozenset[_Image], count: int, is_stub: bool = False) -> Fatbins:
    def names(wanted: int, prefix: str) -> tuple[str, ...]:
        suffixes = {_SUFFIX_A: "a", _SUFFIX_F: "f"}
        own = ((number, flags) for kind, number, flags, _, _ in images if kind == wanted)
        return in_order(f"{prefix}_{number}{suffixes.get(flags, '')}" for number, flags in own)

    isas = [(major, minor) for kind, _, _, major, minor in images if kind == _PTX]
    isa = Version.of(*max(isas)) if isas else None
    return Fatbins(names(_SASS, "sm"), names(_PTX, "compute"), isa, count, is_stub)


def cubin_release(cubin: Source) -> Version | None:
    head = cubin.peek(0, 1 << 16)
    if len(head) < 24 or not head.startswith(b"\x7fELF"):
        return None
    # Until its ABI version 8, a cubin keeps the release in e_version: 124 for CUDA 12.4.
    (stated,) = struct.unpack_from("<I", head, 20)
    if head[8] < 8 and 50 <= stated < 130:
        return Version.of(*divmod(stated, 10))
    found = _RELEASE.search(head)
    return Version(found[1].decode()) if found else None
