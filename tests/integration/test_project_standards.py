"""The C++ standard that a build asks for, held against the headers that it compiles."""

import subprocess

import pytest
from makers import linux
from makers.repository import errors, examiner
from makers.systems import linux_only

from cudafit.api.project import project
from cudafit.model.machine import MachineOverrides
from cudafit.model.version import Version

SOURCE = {"train.py": "", "main.cu": "#include <cooperative_groups.h>\nint main() {}\n"}
CMAKE = "project(a LANGUAGES CXX CUDA)\nadd_executable(a main.cu)\n"
SETUP = """from torch.utils.cpp_extension import CUDAExtension
CUDAExtension("op", ["op.cpp", "kernel.cu"], extra_compile_args={})
"""


@pytest.fixture
def old_flags(tmp_path):
    def run(files, cuda="13.0"):
        found = errors(examiner(tmp_path)(files, cuda=Version(cuda)))
        own = (each.problem for each in found if type(each.problem).__name__ == "StandardTooOld")
        return [(str(flag.location), each.row.least) for each in own for flag in each.flags]

    return run


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("Makefile", "all:\n\tnvcc -std=c++14 main.cu\n", 2),
        ("Makefile", "A = --std c++11\nB = $(A)\nall:\n\t$(NVCC) $(B) main.o\n", 1),
        ("build.sh", "nvcc -std=c++11 main.cu\n", 1),
        ("CMakeLists.txt", f"set(CMAKE_CUDA_STANDARD 14)\n{CMAKE}", 1),
        ("CMakeLists.txt", f"set(CMAKE_CXX_STANDARD 11)\n{CMAKE}", 1),
        ("CMakeLists.txt", f"{CMAKE}set_property(TARGET a PROPERTY CUDA_STANDARD 11)\n", 3),
    ],
)
def test_cuda_13_refuses_an_old_standard_and_cuda_12_does_not(old_flags, name, text, line):
    assert old_flags(SOURCE | {name: text}) == [(f"{name}:{line}", 17)]
    assert old_flags(SOURCE | {name: text}, "12.4") == []


@pytest.mark.parametrize(
    "files",
    [
        {"Makefile": "all:\n\tnvcc -std=c++17 main.cu\n"},
        {"Makefile": "all:\n\tnvcc main.cu # -std=c++11\n\tg++ -std=c++11 host.cpp\n"},
        {"Makefile": "all:\n\tnvcc -std=c++$(STANDARD) main.cu\n\tnvcc -std=c++11 other.cu\n"},
        {"Makefile": "all:\n\tnvcc -std=c++11 main.cu\n", "main.cu": "#include <cuda_fp16.h>\n"},
        {"CMakeLists.txt": f"set(CMAKE_CXX_STANDARD 11)\nset(CMAKE_CUDA_STANDARD 17)\n{CMAKE}"},
        {"CMakeLists.txt": f"{CMAKE}target_compile_features(a PUBLIC cuda_std_11)\n"},
        {
            "Makefile": "all:\n\tnvcc -std=c++11 main.cu\n",
            "main.cu": '#include "cub/cub.cuh"\n',
            "cub/cub.cuh": "",
        },
    ],
)
def test_a_standard_that_meets_no_such_header_is_no_fault(old_flags, files):
    assert old_flags(SOURCE | files) == []


@pytest.mark.parametrize(("test", "count"), [("ifndef NO_CUB", 1), ("ifdef WANT_CUB", 0)])
def test_a_header_under_a_macro_counts_if_the_build_defines_that(old_flags, test, count):
    files = {
        "main.cu": '#include "sum.cuh"\n',
        "sum.cuh": "#ifdef HAVE_CUB\n#include <cub/cub.cuh>\n#endif\n",
        "Makefile": f"{test}\nF = -DHAVE_CUB\nendif\nall:\n\tnvcc $(F) -std=c++14 main.cu\n",
    }
    assert len(old_flags(SOURCE | files)) == count


@pytest.mark.parametrize(
    ("pin", "flags", "least"),
    [
        ("2.14.1", '{"cxx": ["-std=c++17"]}', [20]),
        ("2.13.0", '{"cxx": ["-std=c++17"]}', []),
        ("2.13.0", '["-std=c++14"]', [17]),
        ("2.14.1", '{"cxx": ["-O3"], "nvcc": ["-std=c++17"]}', []),
    ],
)
def test_each_torch_has_its_oldest_standard(old_flags, pin, flags, least):
    files = {"op.cpp": "#include <torch/extension.h>\n", "kernel.cu": "__global__ void f() {}\n"}
    files |= {"setup.py": SETUP.format(flags), "requirements.txt": f"torch=={pin}\n"}
    assert old_flags(files) == [("setup.py:2", each) for each in least]


@linux_only("nvcc and make")
def test_the_build_fails_before_the_fix_and_passes_after_it(tmp_path, nvcc):
    linux.need("make")
    (tmp_path / "main.cu").write_text(SOURCE["main.cu"])
    recipe = "all:\r\n\t$(NVCC) -std=c++14 -arch=sm_52 -cuda main.cu -o main.ii\r\n"
    (tmp_path / "Makefile").write_bytes(recipe.encode())
    command = ["make", f"NVCC={linux.SITE}/nvidia/cu13/bin/nvcc -allow-unsupported-compiler"]
    there = MachineOverrides(("A100",), Version("580.65.06"), cuda=Version("13.0"))
    project(str(tmp_path), there, agree=lambda fix: True)
    fixed = recipe.replace("c++14", "c++17").replace("sm_52", "sm_80")
    assert (tmp_path / "Makefile").read_bytes() == fixed.encode()
    for text, passes in ((fixed, True), (fixed.replace("c++17", "c++14"), False)):
        (tmp_path / "Makefile").write_text(text.replace("\r", ""))
        done = subprocess.run(command, cwd=tmp_path, capture_output=True)
        assert (done.returncode == 0) == passes, done.stderr


def test_a_readmes_nvcc_line_is_judged_and_never_edited(tmp_path, old_flags):
    readme = "# A\n```\nnvcc -std=c++11 -arch=sm_80 main.cu\n```\n"
    assert old_flags(SOURCE | {"README.md": readme}) == [("README.md:3", 17)]
    there = MachineOverrides(("A100",), Version("580.65.06"), cuda=Version("13.0"))
    found = project(str(tmp_path / "repo"), there, agree=lambda fix: True)
    assert "`-std=c++17`" in errors(found.report)[0].fixes[0].summary
    assert (tmp_path / "repo/README.md").read_text() == readme
