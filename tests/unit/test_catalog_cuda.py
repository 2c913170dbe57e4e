from itertools import combinations, pairwise

import pytest

from cudafit.catalog.nvidia.cuda import (
    architecture,
    architectures,
    cuda_of_driver,
    driver_floor,
    ptx_isa_of,
    toolkit,
    toolkit_for_isa,
    toolkits,
)
from cudafit.catalog.nvidia.cudnn import cudnn_ranges, cudnn_support
from cudafit.catalog.nvidia.gpus import by_name
from cudafit.catalog.nvidia.libraries import (
    Component,
    LibraryNames,
    library_name,
    library_stem,
    library_title,
    toolkits_with,
)
from cudafit.catalog.tables import load
from cudafit.model.version import Version as V

SYSTEMS = ("linux", "windows")


def text(version):
    return version and str(version)


def test_every_row_has_a_source_and_a_date():
    libraries = (*load("libraries", LibraryNames), *load("components", Component))
    for row in (*architectures(), *toolkits(), *cudnn_ranges(), *libraries):
        assert row.source
        assert row.checked.year >= 2026
        hash(row)


def test_architectures_are_ascending_and_consistent():
    assert all(a.capability < b.capability for a, b in pairwise(architectures()))
    for row in architectures():
        assert not (row.last_toolkit and row.last_toolkit.below(row.first_toolkit))
        for os in SYSTEMS:
            first = row.first_driver(os)
            assert (first is None) == row.integrated
            assert not (first and row.last_driver and row.last_driver < first)
            if level := first and cuda_of_driver(first, os):
                assert level >= row.first_toolkit


def test_examples_have_their_capability():
    for row in architectures():
        for name in row.example.split(", "):
            thor_before_cuda_13 = row.capability == V("10.1")
            assert thor_before_cuda_13 or by_name(name).capability == row.capability, name


def test_known_architectures():
    assert architecture(V("8.6")).first_toolkit == V("11.1")
    assert not architecture(V("7.0")).last_toolkit.below(V("12.9"))
    assert architecture(V("7.0")).last_toolkit.below(V("13.0"))
    assert architecture(V("3.7")).last_driver == V("470")
    assert architecture(V("12.0")).first_driver("wsl") == V("570.65")
    assert architecture(V("9.9")) is None


def test_later_toolkits_never_ask_or_take_less():
    for old, new in combinations(toolkits(), 2):
        assert old.version < new.version
        for os in SYSTEMS:
            assert old.driver_floor(os) <= new.driver_floor(os)
            assert old.shipped_driver(os) < new.shipped_driver(os)
        for field in ("ptx_isa", "max_gcc", "max_clang", "msvc"):
            before, after = getattr(old, field), getattr(new, field)
            assert before is None or after is None or before <= after, (field, new.version)


def test_a_shipped_driver_runs_its_toolkit_and_reports_its_level():
    for row in toolkits():
        for os in SYSTEMS:
            assert row.driver_floor(os) <= row.shipped_driver(os)
            assert cuda_of_driver(row.shipped_driver(os), os) == row.version


@pytest.mark.parametrize(
    ("cuda", "os", "floor"),
    [
        ("10.1.243", "linux", "418.39"),
        ("11.8", "linux", "450.80.02"),
        ("11.8", "wsl", "452.39"),
        ("12.7", "linux", "525.60.13"),
        ("13.99", "windows", "580"),
        ("10.3", "linux", None),
        ("99.0", "linux", None),
        ("12.1", "macos", None),
    ],
)
def test_driver_floor(cuda, os, floor):
    assert text(driver_floor(V(cuda), os)) == floor


@pytest.mark.parametrize(
    ("driver", "os", "level"),
    [
        ("535", "linux", "12.2"),
        ("430.50", "linux", "10.1"),
        ("565.57.01", "linux", "12.7"),
        ("460.89", "windows", "11.2"),
        ("475.14", "windows", "11.4"),
        ("551.23", "windows", "12.4"),
        ("576.02", "wsl", "12.9"),
        ("340.108", "linux", None),
        ("535", "macos", None),
    ],
)
def test_driver_level(driver, os, level):
    assert text(cuda_of_driver(V(driver), os)) == level


def test_a_driver_past_the_catalog_has_at_least_the_newest_level():
    assert cuda_of_driver(V("999.1"), "linux") == toolkits()[-1].version


def test_a_level_without_a_toolkit():
    assert toolkit(V("12.7")) is None
    assert ptx_isa_of(V("12.7")) == V("8.6")
    assert toolkit_for_isa(V("8.6")).version == V("12.8")


def test_ptx():
    assert ptx_isa_of(V("12.4")) == V("8.4")
    assert ptx_isa_of(V("13.99")) is None
    assert toolkit_for_isa(V("8.5")).version == V("12.5")
    assert toolkit_for_isa(V("99.0")) is None


def test_host_compilers():
    row = toolkit(V("13.0.88"))
    assert (row.max_gcc, row.max_clang, row.msvc) == (15, 20, (1920, 1949))


def test_library_names_lead_back_to_their_toolkit():
    rows = load("libraries", LibraryNames)
    for stem in {stem for row in rows for stem in row.stems}:
        for cuda in (row.version for row in toolkits()):
            for os in SYSTEMS:
                answers = [names for row in rows if (names := row.names(stem, cuda, os))]
                assert len(answers) <= 1, (stem, cuda, os)
                for name in answers[0] if answers else ():
                    assert library_stem(name) == stem
                    assert cuda in toolkits_with(name)


def test_every_toolkit_has_its_main_libraries():
    for row in toolkits():
        for stem in ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "nvrtc"):
            assert all(library_name(stem, row.version, os) for os in SYSTEMS)


@pytest.mark.parametrize(
    ("stem", "cuda", "os", "name"),
    [
        ("cusolver", "11.0", "windows", "cusolver64_10.dll"),
        ("cusolver", "11.1", "wsl", "libcusolver.so.11"),
        ("cusolver", "11", "linux", None),
        ("cudart", "11", "linux", "libcudart.so.11.0"),
        ("cudart", "10.1.243", "windows", "cudart64_101.dll"),
        ("cublas", "10.0", "linux", "libcublas.so.10.0"),
        ("cublas", "10.2", "linux", "libcublas.so.10"),
        ("cufft", "12.4", "linux", "libcufft.so.11"),
        ("cusparse", "13.0", "linux", "libcusparse.so.12"),
        ("nvrtc", "11.8", "windows", "nvrtc64_112_0.dll"),
        ("nvJitLink", "12.6", "windows", "nvJitLink_120_0.dll"),
        ("nvJitLink", "11.8", "linux", None),
        ("cupti", "12.1", "windows", "cupti64_2023.1.1.dll"),
        ("cudart", "99.0", "linux", None),
        ("cudart", "12.0", "macos", None),
    ],
)
def test_library_name(stem, cuda, os, name):
    assert library_name(stem, V(cuda), os) == name


def test_toolkits_with():
    assert toolkits_with("CUSOLVER64_10.DLL") == (V("10.1"), V("10.2"), V("11.0"))
    assert toolkits_with("libcudart.so.10.1") == (V("10.1"),)
    assert toolkits_with("libCUDART.so.10.1") == toolkits_with("libcudart.so.11.2") == ()


@pytest.mark.parametrize(
    ("name", "stem"),
    [
        ("libcudart-80664282.so.10.2", "cudart"),
        ("libcudart.so", "cudart"),
        ("libcudart.10.1.dylib", "cudart"),
        ("cudart64_12-0f3a5c1e9b7d4a268e0c1f2b3a4d5e6f.dll", "cudart"),
        ("cublasLt64_12.dll", "cublasLt"),
        ("libcudnn_ops_infer.so.8", "cudnn"),
        ("cudnn64_8.dll", "cudnn"),
        ("cudnn_cnn_infer64_8.dll", "cudnn"),
        ("libcuda.so.1", "cuda"),
        ("NVCUDA.DLL", "cuda"),
        ("libnvidia-ml.so.1", "nvml"),
        ("nvml.dll", "nvml"),
        ("libnvinfer_plugin.so.10", "tensorrt"),
        ("nvinfer_10.dll", "tensorrt"),
        ("libnccl.so.2", "nccl"),
        ("libnvrtc-builtins.alt.so.12.8", "nvrtc-builtins"),
        ("nvToolsExt64_1.dll", "nvToolsExt"),
        ("libnppig.so.12", "nppig"),
        ("libnvshmem_host.so.3", "nvshmem"),
        ("libcusparseLt.so.0", "cusparseLt"),
        ("libcurl.so.4", None),
        ("libc10_cuda.so", None),
        ("libcups.so.2", None),
        ("libnccl-net.so", None),
        ("cuda.dll", None),
        ("cudart.cpython-312-x86_64-linux-gnu.so", None),
        ("libcudart_static.a", None),
        ("", None),
    ],
)
def test_library_stem(name, stem):
    assert library_stem(name) == stem


def test_library_title():
    assert [library_title(stem) for stem in ("cusolver", "nppig", "z")] == ["cuSOLVER", "NPP", "z"]


def test_cudnn_ranges_are_sound_and_disjoint():
    for row in cudnn_ranges():
        assert not row.last.below(row.first)
        assert architecture(row.lowest)
        assert row.highest is None or row.lowest < architecture(row.highest).capability
    for a, b in combinations(cudnn_ranges(), 2):
        if a.cuda_major == b.cuda_major or None in (a.cuda_major, b.cuda_major):
            assert a.last.below(b.first), (a, b)


@pytest.mark.parametrize(
    ("cudnn", "cuda", "lowest", "highest", "forward"),
    [
        ("5.1", 8, "3.0", "6.2", False),
        ("7.6.5.32", 10, "3.0", "7.5", False),
        ("8.1.0", 11, "3.5", "8.6", False),
        ("8.9.7", 11, "5.0", "9.0", False),
        ("8", 11, "3.5", "9.0", False),
        ("8", None, "3.0", "9.0", False),
        ("9.1", 11, "5.0", "9.0", False),
        ("9.1", 12, "5.0", "9.0", True),
        ("9.10.2.21", 12, "5.0", "12.1", True),
        ("9.11.0", 12, "7.5", "12.1", True),
        ("9", 12, "5.0", "12.1", True),
        ("9", 13, "7.5", "12.1", True),
    ],
)
def test_cudnn_support(cudnn, cuda, lowest, highest, forward):
    row = cudnn_support(V(cudnn), cuda)
    assert (str(row.lowest), str(row.highest), row.forward_compatible) == (lowest, highest, forward)


@pytest.mark.parametrize(("cudnn", "cuda"), [("4.0", None), ("9.99", 12), ("99", 13), ("7.6", 11)])
def test_cudnn_outside_the_catalog(cudnn, cuda):
    assert cudnn_support(V(cudnn), cuda) is None
