"""What fuzzing found, and others of the same kinds. tools/fuzz.py looks for more."""

import io
import struct
import zipfile

import pytest
from makers.fuzz_seeds import SEEDS
from makers.fuzz_targets import TARGETS, zipped
from makers.pe import write_dll

from cudafit.api.inspect import inspect
from cudafit.binary.ldcache import read_ld_cache
from cudafit.binary.read import linkable, read_binary
from cudafit.binary.source import FormatError, Source
from cudafit.binary.wheel import Wheel
from cudafit.model.errors import InputError

LONG = b"n" * 60_000 + b"\0"


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_takes_its_seeds(name, nvcc, tmp_path):
    seeds = list(SEEDS[name](tmp_path))
    assert seeds
    for seed in seeds[:8]:
        TARGETS[name](seed)


def patched(data, mark, offset, layout, value):
    data = bytearray(data)
    struct.pack_into(layout, data, data.rindex(mark) + offset, value)
    return bytes(data)


SOUND = zipped({"a.so": b"x" * 99})


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (patched(SOUND, b"PK\5\6", 16, "<I", 1 << 20), "cannot be unpacked"),
        (patched(SOUND, b"PK\1\2", 8, "<H", 1), "cannot be unpacked.*encrypted"),
        (patched(SOUND, b"PK\1\2", 10, "<H", zipfile.ZIP_BZIP2), "another method"),
        (patched(SOUND, b"PK\1\2", 10, "<H", zipfile.ZIP_LZMA), "another method"),
        (patched(SOUND, b"PK\1\2", 20, "<I", 1 << 20), "overlap"),
    ],
    ids=["before the start", "encrypted", "bzip2", "lzma", "overlapping"],
)
def test_a_damaged_member_is_refused_in_one_line(tmp_path, data, said):
    (tmp_path / "a.whl").write_bytes(data)
    with pytest.raises(InputError, match=said):
        inspect([str(tmp_path / "a.whl")])


def test_a_member_without_a_name_is_passed_over():
    data = zipped({"xyz": b"", "a.so": b""}).replace(b"xyz", b"\0yz")
    assert Wheel(io.BytesIO(data)).names == ["a.so"]


def test_members_of_one_name_are_unpacked_once():
    wheel = Wheel(io.BytesIO(zipped({"a.so": b"old", "b.so": b"new"}).replace(b"b.so", b"a.so")))
    assert (wheel.names, wheel.data("a.so")) == (["a.so"], b"new")


def elf(entries=(), symbols=b"", segments=2):
    """Its one name is LONG, and it is loaded at address 0."""
    strings = 64 + 56 * segments
    hashes = strings + len(LONG)
    rest = LONG + struct.pack("<II", 0, len(symbols) // 24) + symbols
    entries = [(5, strings), (10, len(LONG)), (4, hashes), (6, hashes + 8), *entries]
    dynamic = b"".join(struct.pack("<QQ", *entry) for entry in entries)
    head = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HH12xQ16xH6x", 3, 62, 64, segments)
    head += struct.pack("<I28xQ16x", 1, 1 << 30)
    head += struct.pack("<I4xQ16xQ16x", 2, strings + len(rest), len(dynamic))
    return Source(io.BytesIO(head.ljust(strings, b"\0") + rest + dynamic))


@pytest.mark.parametrize(
    "read",
    [
        lambda n: read_binary(elf([(1, 0)] * n)).needed,
        lambda n: linkable(elf(symbols=struct.pack("<IBxH16x", 1, 16, 0) * n)).imports(),
        lambda n: linkable(elf(symbols=struct.pack("<IBxH16x", 0, 16, 1) * n)).exports(
            {LONG[:-1].decode()}
        ),
        lambda n: read_ld_cache(
            b"glibc-ld.so.cache1.1"
            + struct.pack("<I24x", n)
            + struct.pack("<4xII12x", 48 + 24 * n, 48 + 24 * n) * n
            + LONG
        ),
    ],
    ids=["needed", "imports", "exports", "ld.so.cache"],
)
def test_many_entries_may_not_share_one_long_name(read):
    assert len(read(1)) == 1
    with pytest.raises(FormatError):
        read(2000)


def test_nor_may_those_of_a_dll(tmp_path):
    names = [LONG[:-1].decode(), *["b"] * 1999]
    data = write_dll(tmp_path / "a.dll", imports={"b.dll": names}).read_bytes()
    assert len(linkable(Source(io.BytesIO(data))).imports()) == 2000
    first = struct.pack("<Q", 0x1010)
    start = data.index(first)
    data = data[:start] + first * 2000 + data[start + 8 * 2000 :]
    with pytest.raises(FormatError, match="more names"):
        linkable(Source(io.BytesIO(data))).imports()


def test_every_address_is_looked_up_among_few_segments(tmp_path):
    with pytest.raises(FormatError, match="more segments"):
        read_binary(elf(segments=60_000))
    data = patched(write_dll(tmp_path / "a.dll").read_bytes(), b"PE\0\0", 6, "<H", 60_000)
    with pytest.raises(FormatError, match="more sections"):
        read_binary(Source(io.BytesIO(data + bytes(40 * 60_000))))


def test_a_table_is_not_as_large_as_its_header_pleases(tmp_path):
    with open(tmp_path / "a.so", "w+b") as file:
        file.write(b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack("<HH20xQ16x", 3, 62, 64))
        file.write(struct.pack("<32xQ24x", 1 << 21))
        file.truncate(1 << 28)
        with pytest.raises(FormatError, match="more rows than the limit"):
            read_binary(Source(file))
