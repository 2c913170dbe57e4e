"""ELF libraries, programs, objects and cubins (refspecs.linuxfoundation.org/elf/gabi4+)."""

import re
import struct
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import accumulate, compress, repeat
from operator import mul
from typing import Any, NamedTuple

from cudafit.binary.fatbin import cubin_release, read_fatbins
from cudafit.binary.source import Allowance, FormatError, Source
from cudafit.model.binary import Binary, Import
from cudafit.model.code import Code, Fatbins
from cudafit.model.version import Version

MAGIC = b"\x7fELF"

_MACHINES = {3: "x86", 21: "ppc64le", 40: "arm", 62: "x86_64", 183: "aarch64"}
_EM_CUDA, _ET_REL, _ET_DYN = 190, 1, 3
_PT_LOAD, _PT_DYNAMIC = 1, 2
_SHT_NOBITS, _SHT_DYNSYM = 8, 11
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _SONAME, _RPATH, _RUNPATH = 1, 4, 5, 6, 10, 14, 15, 29
_GNU_HASH, _VERSYM, _FLAGS_1 = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFB
_VERDEF, _VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
_NODEFLIB = 0x800
_LOCAL, _WEAK, _WEAK_VERSION = 0, 2, 2
_MOST_VERSIONS, _MOST_SEGMENTS, _PAGE = 0x7FFF, 128, 4096


class _Layout(NamedTuple):
    header: str  # type, machine, phoff, shoff, flags, phnum, shnum, shstrndx
    segment: str  # type, offset, vaddr, filesz
    section: str  # name, type, offset, size, link
    dynamic: str  # tag, value
    symbol: str  # name, info, shndx
    word: int


_LAYOUTS = {
    1: _Layout("HH8xIII4xH2xHH", "III4xI12x", "II8xIII12x", "II", "I8xBxH", 4),
    2: _Layout("HH12xQQI4xH2xHH", "I4xQQ8xQ16x", "II16xQQI20x", "QQ", "IBxH16x", 8),
}

# Hashing a name takes about as long as reading this many from the table.
_WORTH_HASHING = 5
# Shorter names cannot come to much more than the table that lists them.
_USUAL_NAME = 200
_POWERS = [*accumulate(repeat(33, 255), lambda a, b: a * b & 0xFFFFFFFF, initial=1)]
# Reading one symbol by itself takes about as long as reading this many with the whole table.
_WORTH_SEEKING = 300


@cache
def _gnu_hash(name: str) -> int:
    """It is `value * 33 + byte` for each byte, summed in pieces so that the loop runs in C."""
    value, data, step = 5381, name.encode("latin-1", "replace"), len(_POWERS) - 1
    for start in range(0, len(data), step):
        piece = data[start : start + step]
        value = (value * _POWERS[len(piece)] + sum(map(mul, piece[::-1], _POWERS))) & 0xFFFFFFFF
    return value


class Elf:
    def __init__(self, source: Source) -> None:
        self._source = source
        _, width, order, _, _, self._abi = source.unpack("4sBBBBB", 0)
        if width not in _LAYOUTS or order not in (1, 2):
            raise FormatError("the ELF header is not valid")
        self._order = "<" if order == 1 else ">"
        self._layout = layout = _LAYOUTS[width]
        header = source.unpack(self._order + layout.header, 16)
        self._type, self._machine, phoff, shoff, self._flags, phnum, shnum, names = header
        if phnum > _MOST_SEGMENTS:
            raise FormatError(f"it has more segments than the limit of {_MOST_SEGMENTS}")
        self._segments = source.table(self._order + layout.segment, phoff, phnum)
        if shoff and not shnum:
            # With 65,280 sections or more, the real counts are in the first section header.
            _, _, _, shnum, link = source.unpack(self._order + layout.section, shoff)
            names = link if names == 0xFFFF else names
        self._sections = source.table(self._order + layout.section, shoff, shnum)
        self._names_index = names
        self._page = -1, 0, b""
        self._entries = list(self._dynamic_entries())
        self._dynamic = dict(self._entries)

    def binary(self, with_code: bool = True) -> Binary:
        if self._machine == _EM_CUDA:
            number = (self._flags if self._abi < 8 else self._flags >> 8) & 0xFF
            code = (Fatbins((f"sm_{number}",)),)
            return Binary("cubin", code=code, compiled_by=cubin_release(self._source))
        fatbins, release = self._code() if with_code else ((), None)
        arch = _MACHINES.get(self._machine, f"ELF machine {self._machine}")
        if self._type == _ET_REL:
            return Binary("object", arch, fatbins, release)
        runpath = self._folders(_RUNPATH)
        return Binary(
            "elf",
            arch,
            fatbins,
            release,
            soname=self._string(self._dynamic[_SONAME]) if _SONAME in self._dynamic else None,
            needed=tuple(self._string(value) for tag, value in self._entries if tag == _NEEDED),
            # glibc ignores RPATH in an object that has RUNPATH.
            rpath=(self._folders(_RPATH) or ()) if runpath is None else (),
            runpath=runpath,
            no_default_folders=bool(self._dynamic.get(_FLAGS_1, 0) & _NODEFLIB),
            versions_needed=tuple(
                (file, name) for _, file, name, weak in self._versions_needed() if not weak
            ),
            versions_defined=tuple(self._versions_defined().values()),
        )

    def imports(self) -> list[Import]:
        """The undefined symbols that must be bound; weak ones need not."""
        versions = {index: (file, name) for index, file, name, _ in self._versions_needed()}
        name_at = self._namer()
        return [
            Import(name_at(name), *versions.get(version, (None, None)))
            for (name, info, section), version in self._symbols(self._unhashed())
            if name and not section and info >> 4 != _WEAK
        ]

    def exports(self, wanted: Collection[str]) -> set[tuple[str, str | None]]:
        """Which of the `wanted` names it defines, each with its symbol version if it has one."""
        defined = [
            (offset, version)
            for (offset, info, section), version in self._symbols_like(wanted)
            if section and info >> 4 != _LOCAL
        ]
        if not defined:
            return set()
        name_at, versions = self._namer(), self._versions_defined()
        return {
            (name, versions.get(version) if version > 1 else None)
            for offset, version in defined
            if (name := name_at(offset)) in wanted
        }

    def has_symbol_like(self, pattern: str) -> bool:
        """Whether it defines or imports a name that starts with a match."""
        return bool(re.search(rf"\0(?:{pattern})".encode(), self._strings()))

    def bytes_at(self, symbol: str, size: int) -> bytes | None:
        """The first bytes of an exported function or object."""
        if self._layout.word != 8 or _SYMTAB not in self._dynamic:
            return None
        strings, wanted = self._strings(), symbol.encode() + b"\0"
        for index, ((offset, _, section), _) in enumerate(self._symbols()):
            if section and strings.startswith(wanted, offset):
                entry = self._offset(self._dynamic[_SYMTAB]) + 24 * index
                (address,) = self._source.unpack(self._order + "Q", entry + 8)
                return self._source.peek(self._offset(address), size)
        return None

    def section(self, *wanted: str) -> Source | None:
        """The first of these sections that it has."""
        if self._names_index >= len(self._sections):
            return None
        _, _, offset, size, _ = self._sections[self._names_index]
        names = self._source.read(offset, size)
        for section_name in (each.encode() + b"\0" for each in wanted):
            for name, kind, offset, size, _ in self._sections:
                if kind != _SHT_NOBITS and names.startswith(section_name, name):
                    return self._source.part(offset, size)
        return None

    def _code(self) -> tuple[Code, Version | None]:
        # A linked library's relocatable fatbins were only input to the device linker.
        section = self.section(".nv_fatbin", *(["__nv_relfatbin"] if self._type == _ET_REL else []))
        return read_fatbins(section) if section else ((), None)

    def _dynamic_entries(self) -> Iterator[tuple[int, int]]:
        for kind, offset, _, size in self._segments:
            if kind == _PT_DYNAMIC:
                layout, count = self._order + self._layout.dynamic, size // (2 * self._layout.word)
                for tag, value in self._source.table(layout, offset, min(count, 1 << 16)):
                    if not tag:
                        return
                    yield tag, value
                return

    def _offset(self, address: int) -> int:
        for kind, offset, start, size in self._segments:
            if kind == _PT_LOAD and start <= address < start + size:
                return int(offset + address - start)
        raise FormatError("an address lies outside every loaded segment")

    def _string(self, offset: int) -> str:
        """The names of libraries and of their versions lie close together, so a page is kept."""
        number, at = divmod(offset, _PAGE)
        if number != self._page[0]:
            start = self._offset(self._dynamic.get(_STRTAB, -1)) + number * _PAGE
            self._page = number, start, self._source.peek(start, _PAGE)
        _, start, page = self._page
        if (end := page.find(b"\0", at)) < 0:
            return self._source.text(start + at)
        self._source.allowance.spend(end - at + 1)
        return page[at:end].decode("utf-8", "replace")

    def _strings(self) -> bytes:
        if _STRTAB not in self._dynamic:
            return b""
        return self._source.read(self._offset(self._dynamic[_STRTAB]), self._dynamic.get(_STRSZ, 0))

    def _namer(self) -> Callable[[int], str]:
        # Latin-1 keeps the offsets, and any name that a compiler makes is ASCII.
        strings, spend = self._strings().decode("latin-1"), Allowance(self._source.size).spend

        def name_at(offset: int) -> str:
            name = strings[offset : strings.find("\0", offset)]
            if len(name) > _USUAL_NAME:
                spend(len(name))
            return name

        return name_at

    def _folders(self, tag: int) -> tuple[str, ...] | None:
        if tag not in self._dynamic:
            return None
        text = self._string(self._dynamic[tag])
        return tuple(text.split(":")) if text else ()

    def _chain(self, offset: int, layout: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Records whose last field is the distance to the next."""
        record, start, near = struct.Struct(self._order + layout), offset, b""
        for _ in range(_MOST_VERSIONS):
            if offset + record.size > start + len(near):
                size = max(min(self._source.size - offset, _PAGE // 4), record.size)
                start, near = offset, self._source.read(offset, size)
            fields = record.unpack_from(near, offset - start)
            yield offset, fields[:-1]
            if not fields[-1]:
                return
            offset += fields[-1]
        raise FormatError("the list of symbol versions has no end")

    def _versions_needed(self) -> list[tuple[int, str, str, bool]]:
        found: list[tuple[int, str, str, bool]] = []
        if _VERNEED in self._dynamic:
            for at, (file, first) in self._chain(self._offset(self._dynamic[_VERNEED]), "4xIII"):
                library = self._string(file)
                for _, (flags, index, name) in self._chain(at + first, "4xHHII"):
                    found.append((index, library, self._string(name), bool(flags & _WEAK_VERSION)))
                if len(found) > _MOST_VERSIONS:
                    raise FormatError("the list of symbol versions has no end")
        return found

    def _versions_defined(self) -> dict[int, str]:
        if _VERDEF not in self._dynamic:
            return {}
        records = self._chain(self._offset(self._dynamic[_VERDEF]), "4xH6xII")
        return {
            index: self._string(self._source.unpack(self._order + "I", at + first)[0])
            for at, (index, first) in records
        }

    def _unhashed(self) -> int | None:
        """How many symbols come before those of GNU's hash table, which holds only exports."""
        if self._type != _ET_DYN or _GNU_HASH not in self._dynamic:
            return None
        start = self._offset(self._dynamic[_GNU_HASH])
        buckets, first = self._source.unpack(self._order + "II", start)
        # For a library that exports nothing, GNU ld writes one bucket and no true count.
        return min(int(first), self._symbol_count()) if buckets > 1 else None

    def _symbols(self, count: int | None = None) -> Iterator[tuple[tuple[int, int, int], int]]:
        """Each dynamic symbol's name offset, info and section, with its version's index."""
        if _SYMTAB not in self._dynamic:
            return iter(())
        count, layout = count or self._symbol_count(), self._order + self._layout.symbol
        size = count * struct.calcsize(layout)
        table = self._source.read(self._offset(self._dynamic[_SYMTAB]), size)
        versions = [1] * count
        if _VERSYM in self._dynamic:
            start = self._offset(self._dynamic[_VERSYM])
            versions = [v & 0x7FFF for v in self._source.unpack(f"{self._order}{count}H", start)]
        return zip(struct.iter_unpack(layout, table), versions, strict=True)

    def _symbols_like(self, names: Collection[str]) -> Iterator[tuple[tuple[int, int, int], int]]:
        """Every symbol of these names, and perhaps others. GNU's hash table spares reading all."""
        is_indexed = _GNU_HASH in self._dynamic and _SYMTAB in self._dynamic
        if not is_indexed or (count := self._symbol_count()) < _WORTH_HASHING * len(names):
            return self._symbols()
        start, order = self._offset(self._dynamic[_GNU_HASH]), self._order
        buckets, first, bloom = self._source.unpack(order + "III", start)
        start += 16 + bloom * self._layout.word + 4 * buckets
        hashes = self._source.unpack(f"{order}{max(count - first, 0)}I", start)
        # The lowest bit of each only marks the end of a chain.
        wanted = {*map(_gnu_hash, names)}
        wanted |= {each ^ 1 for each in wanted}
        indexes = [*compress(range(first, count), map(wanted.__contains__, hashes))]
        is_few = len(indexes) * _WORTH_SEEKING < count
        symbols = self._entries_at(_SYMTAB, self._layout.symbol, indexes, is_few)
        if _VERSYM not in self._dynamic:
            return zip(symbols, repeat(1))
        versions = (own & 0x7FFF for (own,) in self._entries_at(_VERSYM, "H", indexes, is_few))
        return zip(symbols, versions, strict=True)

    def _entries_at(self, tag: int, layout: str, indexes: list[int], is_few: bool) -> list[Any]:
        """Those of the table that `tag` points to. The indexes are in rising order."""
        entry, start = struct.Struct(self._order + layout), self._offset(self._dynamic[tag])
        if is_few or not indexes:
            return [self._source.unpack(entry.format, start + n * entry.size) for n in indexes]
        table = self._source.read(start, (indexes[-1] + 1) * entry.size)
        return [entry.unpack_from(table, n * entry.size) for n in indexes]

    def _symbol_count(self) -> int:
        for _, kind, _, size, _ in self._sections:
            if kind == _SHT_DYNSYM:
                return int(size // struct.calcsize(self._order + self._layout.symbol))
        word = self._order + "I"
        if _HASH in self._dynamic:
            return int(self._source.unpack(word, self._offset(self._dynamic[_HASH]) + 4)[0])
        start = self._offset(self._dynamic.get(_GNU_HASH, -1))
        buckets, first, bloom = self._source.unpack(self._order + "III", start)
        start += 16 + bloom * self._layout.word
        last = max(self._source.table(word, start, buckets), default=(0,))[0]
        if last < first:
            return int(first)
        while not self._source.unpack(word, start + 4 * (buckets + last - first))[0] & 1:
            last += 1
        return int(last + 1)
