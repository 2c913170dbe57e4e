import io
import re
import sys
from pathlib import Path

import pefile
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st
from makers import linux
from makers.elf import compile_library
from makers.fatbin import fatbin
from makers.pe import write_dll
from makers.systems import linux_only

from cudafit.api.inspect import inspect
from cudafit.binary.fatbin import read_fatbins
from cudafit.binary.ldcache import read_ld_cache
from cudafit.binary.read import linkable, read_binary
from cudafit.binary.source import FormatError, Source
from cudafit.model.binary import Import
from cudafit.model.code import in_order, isa_of, ptx_of, sass_of
from cudafit.model.machine import MachineOverrides
from cudafit.model.version import Version
from cudafit.render.document import inspection_document

SUFFIXED = (
    "-gencode=arch=compute_90a,code=sm_90a",
    "-gencode=arch=compute_100f,code=[sm_100f,compute_100f]",
)


def source(data):
    return Source(io.BytesIO(data.read_bytes() if isinstance(data, Path) else bytes(data)))


@pytest.mark.parametrize(
    ("suffix", "flags", "sass", "ptx"),
    [
        (".so", ("-arch=sm_86",), "sm_86", "compute_86"),
        (".o", ("-c", *SUFFIXED, "-Xfatbin=-compress-all"), "sm_90a sm_100f", "compute_100f"),
        (".o", ("-dc", "-arch=sm_75"), "sm_75", "compute_75"),
        (".a", ("-lib", "-gencode=arch=compute_80,code=sm_80"), "sm_80", ""),
        (".fatbin", ("-fatbin", "-arch=sm_90a"), "sm_90a", "compute_90 compute_90a"),
        (".cubin", ("-cubin", "-arch=sm_120"), "sm_120", ""),
    ],
)
def test_what_nvcc_builds_is_read_as_cuobjdump_reads_it(nvcc, cuobjdump, suffix, flags, sass, ptx):
    path = nvcc(suffix, *flags)
    code = read_binary(source(path)).code
    assert (sass_of(code), ptx_of(code)) == (tuple(sass.split()), tuple(ptx.split()))
    assert isa_of(code) == (Version("9.0") if ptx else None)
    listing = cuobjdump("-lelf", path) if suffix == ".cubin" else cuobjdump("--all-fatbin", path)
    theirs = set(re.findall(r"sm_(\d+[af]?)", listing))
    assert theirs == {name.partition("_")[2] for name in sass_of(code) + ptx_of(code)}


@pytest.mark.parametrize(
    ("compiled", "linked", "expected"),
    [
        ("-arch=sm_80", "-arch=sm_80", {"7.5": "none", "8.6": "native", "12.0": "jit"}),
        ("-arch=sm_120", "-arch=sm_75", {"7.5": "none", "8.6": "none", "12.0": "native"}),
    ],
)
def test_the_empty_fatbin_that_nvcc_links_in_does_not_count(
    nvcc, tmp_path, compiled, linked, expected
):
    toolkit, library = linux.SITE / "nvidia/cu13", tmp_path / "libop.so"
    words = [toolkit / "bin/nvcc", "-allow-unsupported-compiler", f"-L{toolkit / 'lib'}", linked]
    linux.run([*words, "-shared", "-o", library, nvcc(".o", "-c", "-Xcompiler=-fPIC", compiled)])
    found = inspection_document(inspect([str(library)], MachineOverrides()))["binaries"][0]
    assert found["fatbins"] == 2 and expected.items() <= found["support"].items()


def test_the_cuda_release_is_read_from_the_cubin(nvcc):
    assert read_binary(source(nvcc(".so", "-arch=sm_86"))).compiled_by == Version("13.0")


targets = st.builds(
    "{}_{}{}".format,
    st.sampled_from(["sm", "compute"]),
    st.integers(30, 121),
    st.sampled_from(["", "a", "f"]),
)


@given(
    st.lists(st.tuples(st.sets(targets, min_size=1), st.integers(48, 300), st.integers(0, 5000)))
)
def test_fatbins_are_told_apart_whatever_their_header_sizes_and_gaps(layout):
    data = b"".join(
        fatbin(" ".join(names), header=size) + bytes(gap) for names, size, gap in layout
    )
    code, _ = read_fatbins(source(data))
    found = [in_order(group.sass + group.ptx) for group in code for _ in range(group.count)]
    assert sorted(found) == sorted(in_order(names) for names, _, _ in layout)


@pytest.fixture(scope="module")
def elf(cc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elf")
    below = compile_library(
        folder / "libbelow.so.1", "int old; int new;", versions="V1 { old; }; V2 { new; } V1;"
    )
    code = "extern int new, loose; extern int maybe __attribute__((weak));"
    code += "const char stated[4] = {1, 2, 3}; int use(void) { return new + loose + maybe; }"
    return compile_library(
        folder / "libabove.so", code, needs=[below], runpath="$ORIGIN:/x", fatbin=fatbin("sm_35")
    )


@pytest.fixture(scope="module")
def dll(tmp_path_factory):
    return write_dll(
        tmp_path_factory.mktemp("pe") / "op.dll",
        exports=["one", "two"],
        imports={"cudart64_12.dll": ["cudaMalloc"], "KERNEL32.dll": []},
        delayed=["nvrtc64_120_0.dll"],
        version=(8, 9, 5, 29),
        fatbin=fatbin("sm_52") + bytes(24) + fatbin("sm_61 compute_61"),
    )


def test_elf_links_and_symbols(elf):
    binary = read_binary(source(elf))
    assert (binary.soname, binary.rpath, binary.runpath) == ("libabove.so", (), ("$ORIGIN", "/x"))
    assert ("libbelow.so.1", "V2") in binary.versions_needed
    symbols = linkable(source(elf))
    assert set(symbols.imports()) == {Import("new", "libbelow.so.1", "V2"), Import("loose")}
    assert symbols.exports({"use", "new"}) == {("use", None)}
    assert symbols.bytes_at("stated", 4) == b"\1\2\3\0"


def test_elf_without_section_headers_still_gives_its_symbols(elf):
    stripped = bytearray(elf.read_bytes())
    stripped[40:48], stripped[60:64] = bytes(8), bytes(4)
    assert linkable(source(stripped)).exports({"use", "stated"}) == {
        ("use", None),
        ("stated", None),
    }


@linux_only("this Python's ELF file")
def test_elf_agrees_with_pyelftools_on_this_python(cc):
    with open(Path(sys.executable).resolve(), "rb") as file:
        theirs = ELFFile(file)
        needed = [
            tag.needed for tag in theirs.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
        ]
        symbols = theirs.get_section_by_name(".dynsym").iter_symbols()
        undefined = {
            s.name
            for s in symbols
            if s.name and s["st_shndx"] == "SHN_UNDEF" and s["st_info"]["bind"] != "STB_WEAK"
        }
        ours = linkable(Source(file))
        assert list(ours.binary().needed) == needed
        assert {symbol.name for symbol in ours.imports()} == undefined != set()


def test_pe_code_imports_and_version(dll):
    binary = read_binary(source(dll))
    assert (sass_of(binary.code), ptx_of(binary.code)) == (("sm_52", "sm_61"), ("compute_61",))
    assert (binary.file_version, binary.delay_loaded) == (
        Version("8.9.5.29"),
        ("nvrtc64_120_0.dll",),
    )
    assert linkable(source(dll)).exports({"two", "three"}) == {("two", None)}


def test_pe_agrees_with_pefile(dll):
    # The launchers inside pip are real 32-bit, 64-bit and Arm programs, made by MSVC.
    import ensurepip
    import zipfile

    samples = [dll.read_bytes()]
    for wheel in Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"):
        archive = zipfile.ZipFile(wheel)
        samples += [archive.read(name) for name in archive.namelist() if name.endswith(".exe")]
    for data in samples:
        theirs, ours = pefile.PE(data=data), linkable(source(data))
        entries = theirs.DIRECTORY_ENTRY_IMPORT
        assert ours.binary().needed == tuple(entry.dll.decode() for entry in entries)
        named = [(i.name.decode(), e.dll.decode()) for e in entries for i in e.imports if i.name]
        assert ours.imports() == [Import(*pair) for pair in named]
        (info,) = theirs.VS_FIXEDFILEINFO
        numbers = (*divmod(info.FileVersionMS, 65536), *divmod(info.FileVersionLS, 65536))
        assert ours.binary().file_version == Version.of(*numbers)


@given(st.data())
def test_damage_is_a_format_error_and_nothing_worse(elf, dll, data):
    sample = bytearray(data.draw(st.sampled_from([elf, dll])).read_bytes())
    for _ in range(data.draw(st.integers(1, 8))):
        # The headers and tables lie at the two ends.
        sample[data.draw(st.integers(-2000, 1800))] = data.draw(st.integers(0, 255))
    try:
        if (binary := read_binary(source(sample))) and binary.format in ("elf", "pe"):
            symbols = linkable(source(sample))
            assert symbols.exports({"no such name"}) == set()
            symbols.imports(), symbols.bytes_at("stated", 4), symbols.bytes_at("one", 4)
    except FormatError as error:
        assert str(error)


@pytest.mark.parametrize("kind", ["elf", "dll"])
def test_a_file_cut_short_is_never_read_as_whole(request, kind):
    data = request.getfixturevalue(kind).read_bytes()
    for length in range(4, len(data), 97):
        with pytest.raises(FormatError):
            read_binary(source(data[:length]))


@pytest.mark.parametrize("form", ["new", "compat"])
def test_ld_cache_agrees_with_ldconfig(cc, tmp_path, form):
    ldconfig = linux.need("ldconfig")
    library = compile_library(tmp_path / "lib/libmine.so.3")
    cache = tmp_path / "ld.so.cache"
    linux.run([ldconfig, "-X", "-i", "-c", form, "-C", cache, library.parent], check=False)
    listing = linux.run([ldconfig, "-p", "-C", cache]).stdout
    ours = read_ld_cache(cache.read_bytes())
    assert ours["libmine.so.3"] == [linux.on_linux(library)]
    assert [(n, p) for n, paths in ours.items() for p in paths] == re.findall(
        r"\t(\S+) .* => (.*)", listing
    )
    with pytest.raises(FormatError):
        read_ld_cache(cache.read_bytes()[:200])


@pytest.mark.parametrize(
    ("name", "section", "data", "levels"),
    [
        ("libcufft.so.11", ["sm_52"], ["sm_70", "sm_80", "compute_80"], "none native jit"),
        ("libcufftw.so.11", ["sm_52"], [], ""),
        ("libmine.so", ["sm_52"], ["sm_80"], "native none none"),
        ("libcublas.so.12", ["sm_80 sm_90"], ["sm_52"], "none native native"),
    ],
)
def test_nvidias_libraries_are_judged_by_their_real_kernels(
    cc, tmp_path, name, section, data, levels
):
    numbers = ",".join(map(str, b"\0" + b"".join(map(fatbin, data))))
    path = compile_library(
        tmp_path / name, f"char kernels[] = {{{numbers}}};", fatbin=b"".join(map(fatbin, section))
    )
    found = inspect([str(path)], MachineOverrides(("8.6",), Version("570")))
    (shown,) = inspection_document(found)["binaries"]
    assert [shown["support"][gpu] for gpu in ("5.2", "8.6", "9.0") if shown["support"]] == (
        levels.split()
    )
    assert set(shown["sass"] + shown["ptx"]) == set(" ".join(section).split())
    assert (found.report.verdict == "broken") == (name == "libmine.so")
