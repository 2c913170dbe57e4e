"""Tells the kinds of binary apart by their first bytes."""

from collections.abc import Iterator

from cudafit.binary import elf, fatbin, pe
from cudafit.binary.source import FormatError, Source
from cudafit.model.binary import Binary
from cudafit.model.code import merged

_ARCHIVE = b"!<arch>\n"


def read_binary(source: Source, *, code: bool = True) -> Binary | None:
    """None if the file is of no kind that we know. Raises FormatError if it is damaged.

    Without `code`, a library's fatbins are not walked.
    """
    head = source.peek(0, 8)
    if head == _ARCHIVE:
        members = [binary for member in _members(source) if (binary := _read_plain(member))]
        fatbins = merged(group for member in members for group in member.code)
        releases = (member.compiled_by for member in members if member.compiled_by)
        arch = next((member.arch for member in members), None)
        return Binary("archive", arch, fatbins, max(releases, default=None))
    if head == fatbin.MAGIC:
        return Binary("fatbin", None, *fatbin.read_fatbins(source))
    return _read_plain(source, code)


def linkable(source: Source) -> elf.Elf | pe.Pe:
    """The reader of a library's symbols."""
    return pe.Pe(source) if source.peek(0, 2) == pe.MAGIC else elf.Elf(source)


def _read_plain(source: Source, code: bool = True) -> Binary | None:
    if source.peek(0, 4).startswith((elf.MAGIC, pe.MAGIC)):
        return linkable(source).binary(code)
    return pe.read_coff(source)


def _members(archive: Source) -> Iterator[Source]:
    offset = len(_ARCHIVE)
    while offset < archive.size:
        name, size, end = archive.unpack("16s32x10s2s", offset)
        if end != b"`\n" or not size.strip().isdigit():
            raise FormatError("a member of the archive has no valid header")
        member = archive.part(offset + 60, int(size))
        # The symbol index and the table of long names are called / and //.
        if name.strip() not in (b"/", b"//", b"/SYM64/"):
            yield member
        offset += 60 + member.size + member.size % 2
