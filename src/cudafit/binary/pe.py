"""Windows DLLs, programs and COFF objects (learn.microsoft.com/windows/win32/debug/pe-format)."""

import struct
from collections.abc import Collection, Iterator

from cudafit.binary.fatbin import read_fatbins
from cudafit.binary.source import FormatError, Source
from cudafit.model.binary import Binary, Import
from cudafit.model.code import Code
from cudafit.model.version import Version

MAGIC = b"MZ"

_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "aarch64"}
_EXPORTS, _IMPORTS, _RESOURCES, _DELAYED = 0, 1, 2, 13
_RT_VERSION, _SUBFOLDER = 16, 0x80000000
_FIXED_FILE_INFO = struct.pack("<I", 0xFEEF04BD)
_SECTION = "<8sIIII16x"  # name, virtual size, address, size in the file, offset
_MOST_SECTIONS, _MOST_LIBRARIES, _MOST_NAMES = 128, 4096, 1 << 18


class Pe:
    def __init__(self, source: Source) -> None:
        self._source = source
        (start,) = source.unpack("<I", 0x3C)
        signature, self._machine, sections, optional = source.unpack("<4sHH12xH2x", start)
        if signature != b"PE\0\0":
            raise FormatError("the PE header is not valid")
        if sections > _MOST_SECTIONS:
            raise FormatError(f"it has more sections than the limit of {_MOST_SECTIONS}")
        wide = source.unpack("<H", start + 24)[0] == 0x20B
        self._thunk = "<Q" if wide else "<I"
        table = start + 24 + (112 if wide else 96)
        self._folders = source.table("<II", table, min(source.unpack("<I", table - 4)[0], 16))
        self._sections = source.table(_SECTION, start + 24 + optional, sections)
        for _, _, _, size, offset in self._sections:
            source.part(offset, size)

    def binary(self, with_code: bool = True) -> Binary:
        sections = [(name, offset, size) for name, _, _, size, offset in self._sections]
        code, release = _code(self._source, 0, sections if with_code else [])
        delayed = self._records(_DELAYED, "<II24x")
        return Binary(
            "pe",
            _MACHINES.get(self._machine, f"PE machine {self._machine:#x}"),
            code,
            release,
            needed=tuple(library for library, _ in self._libraries()),
            delay_loaded=tuple(self._string(name) for _, name in delayed),
            file_version=self._file_version(),
        )

    def imports(self) -> list[Import]:
        """What it imports by name; imports by ordinal are left out."""
        size = struct.calcsize(self._thunk)
        found: list[Import] = []
        seen = 0
        for library, table in self._libraries():
            offset = self._offset(table)
            while entry := self._source.unpack(self._thunk, offset)[0]:
                if not entry >> (8 * size - 1):
                    found.append(Import(self._string(entry + 2), library))
                if (seen := seen + 1) > _MOST_NAMES:
                    raise FormatError("the import table has no end")
                offset += size
        return found

    def exports(self, wanted: Collection[str]) -> set[tuple[str, str | None]]:
        return {(name, None) for name, _ in self._exported() if name in wanted}

    def bytes_at(self, symbol: str, size: int) -> bytes | None:
        """The first bytes of an exported function or object."""
        for name, index in self._exported():
            if name == symbol:
                start = self._offset(self._folder(_EXPORTS))
                addresses, _, ordinals = self._source.unpack("<III", start + 28)
                (ordinal,) = self._source.unpack("<H", self._offset(ordinals) + 2 * index)
                (address,) = self._source.unpack("<I", self._offset(addresses) + 4 * ordinal)
                return self._source.peek(self._offset(address), size)
        return None

    def _exported(self) -> Iterator[tuple[str, int]]:
        if not (address := self._folder(_EXPORTS)):
            return
        count, names = self._source.unpack("<I4xI", self._offset(address) + 24)
        if count:
            for index, (name,) in enumerate(self._source.table("<I", self._offset(names), count)):
                yield self._string(name), index

    def _libraries(self) -> list[tuple[str, int]]:
        records = self._records(_IMPORTS, "<I8xII")
        return [(self._string(name), lookup or bound) for lookup, name, bound in records]

    def _records(self, folder: int, layout: str) -> Iterator[tuple[int, ...]]:
        if not (address := self._folder(folder)):
            return
        start, size = self._offset(address), struct.calcsize(layout)
        for index in range(_MOST_LIBRARIES):
            fields = self._source.unpack(layout, start + index * size)
            if not any(fields):
                return
            yield fields
        raise FormatError("the import table has no end")

    def _file_version(self) -> Version | None:
        if not (address := self._folder(_RESOURCES)):
            return None
        root, entry = self._offset(address), 0
        # Three levels: the type, then any name, then any language.
        for wanted in (_RT_VERSION, None, None):
            start = root + (entry & ~_SUBFOLDER)
            count = sum(self._source.unpack("<12xHH", start))
            entries = self._source.table("<II", start + 16, count)
            matches = [value for name, value in entries if wanted in (None, name)]
            if not matches:
                return None
            entry = matches[0]
        address, size = self._source.unpack("<II", root + entry)
        data = self._source.peek(self._offset(address), min(size, 128))
        at = data.find(_FIXED_FILE_INFO)
        if at < 0 or len(data) < at + 16:
            return None
        minor, major, revision, build = struct.unpack_from("<4H", data, at + 8)
        return Version.of(major, minor, build, revision)

    def _folder(self, index: int) -> int:
        return int(self._folders[index][0]) if index < len(self._folders) else 0

    def _offset(self, address: int) -> int:
        for _, _, start, size, offset in self._sections:
            if start <= address < start + size:
                return int(offset + address - start)
        raise FormatError("an address lies outside every section")

    def _string(self, address: int) -> str:
        return self._source.text(self._offset(address))


def read_coff(source: Source) -> Binary | None:
    """An object file of MSVC's; having no magic number, it is known by its header's values."""
    if source.size < 20:
        return None
    machine, count, symbols, symbol_count, optional = source.unpack("<HH4xIIH2x", 0)
    if machine not in _MACHINES or optional or not count or 20 + 40 * count > source.size:
        return None
    sections = [(n, o, s) for n, _, _, s, o in source.table(_SECTION, 20, count)]
    code = _code(source, symbols + 18 * symbol_count, sections)
    return Binary("object", _MACHINES[machine], *code)


def _code(
    source: Source, strings: int, sections: list[tuple[bytes, int, int]]
) -> tuple[Code, Version | None]:
    for name, offset, size in sections:
        # An image cuts names to eight bytes; an object refers to its string table as /NUMBER.
        if strings and name[:1] == b"/" and name[1:].rstrip(b"\0").isdigit():
            name = source.peek(strings + int(name[1:].rstrip(b"\0")), 8)
        if name == b".nv_fatb":
            return read_fatbins(source.part(offset, size))
    return (), None
