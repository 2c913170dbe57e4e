"""The verdict on a program that only make or CMake builds."""

import pytest
from makers.repository import errors, examiner

from cudafit.api.project import project
from cudafit.model.machine import MachineOverrides
from cudafit.model.version import Version

KERNEL = {"train.py": "", "main.cu": "__global__ void add() {}\n"}
RECIPE = "all:\n\tnvcc $(FLAGS) main.cu\n"


@pytest.fixture
def examine(tmp_path):
    return examiner(tmp_path)


@pytest.mark.parametrize(("gpu", "is_doubted"), [("H100", False), ("RTX 5090", True)])
def test_plain_ptx_beside_a_specialised_target_earns_no_fits(examine, gpu, is_doubted):
    report = examine(KERNEL | {"Makefile": f"FLAGS = -arch=sm_90a\n{RECIPE}"}, gpu)
    doubts = [gap for gap in report.gaps if gap.decisive and "instructions" in gap.text]
    assert bool(doubts) == is_doubted


@pytest.mark.parametrize(
    ("rest", "count"), [("", 0), ("export OLD\n", 1), ("old:\n\tnvcc $(OLD) main.cu\n", 1)]
)
def test_a_target_in_a_variable_that_make_never_reads_is_not_built(examine, rest, count):
    targets = "OLD := -gencode arch=compute_60,code=sm_60\nNEW := -arch=sm_80\nFLAGS := $(NEW)\n"
    report = examine(KERNEL | {"Makefile": targets + RECIPE + rest})
    assert sum(each.code == "arch-flag-mismatch" for each in errors(report)) == count


@pytest.mark.parametrize(
    "files",
    [
        {"cpu/Dockerfile": "FROM gcc:12\n"},
        {"Dockerfile": "FROM gcc:12\n", "README.md": "```\nmake\n```\n"},
    ],
)
def test_a_dockerfile_is_not_the_way_of_a_program_that_builds_without_it(examine, files):
    report = examine(KERNEL | {"Makefile": f"FLAGS = -arch=sm_80\n{RECIPE}"} | files)
    assert report.environment.project.installation.stage is None


@pytest.mark.parametrize(
    ("first", "is_wrong"),
    [
        ('set(ARCH "native")', False),
        ("execute_process(COMMAND nvidia-smi OUTPUT_VARIABLE ARCH)", False),
        ('set(ARCH "80")', True),
    ],
)
def test_a_fallback_target_does_not_hide_the_native_one(examine, first, is_wrong):
    text = f'project(a CUDA)\nif(SMI)\n{first}\nelse()\nset(ARCH "86-real")\nendif()\n'
    text += 'set(CMAKE_CUDA_ARCHITECTURES "${ARCH}")\n'
    report = examine(KERNEL | {"CMakeLists.txt": text}, "T4")
    assert any(each.code == "arch-flag-mismatch" for each in report.findings) == is_wrong


@pytest.mark.parametrize(
    "files",
    [
        {"Makefile": "NVCC = nvcc\nall:\n\t$(NVCC) main.cu\n"},
        {"CMakeLists.txt": "project(a CXX CUDA)\nadd_executable(a main.cu)\n"},
        {"build.sh": "nvcc main.cu\n"},
    ],
)
def test_nvccs_default_needs_a_driver_that_reads_its_ptx(examine, files, monkeypatch):
    old = {"driver": "535.183.01", "cuda": Version("12.4")}
    (error,) = errors(examine(KERNEL | files, **old))
    assert error.code == "arch-flag-mismatch"
    assert examine(KERNEL | files, cuda=Version("12.4")).verdict == "fits"
    flags = "-gencode=arch=compute_80,code=sm_80"
    assert error.fixes[0].commands == (f"export NVCC_APPEND_FLAGS={flags}",)
    monkeypatch.setenv("NVCC_APPEND_FLAGS", flags)
    assert examine(KERNEL | files, **old).verdict == "fits"


def test_a_program_without_kernels_needs_no_architecture(examine):
    files = {"train.py": "", "main.cu": "int main() { cudaMemcpy(); }\n", "Makefile": RECIPE}
    assert examine(files, driver="535.183.01", cuda=Version("12.4")).verdict == "fits"


@pytest.mark.parametrize(("driver", "verdict"), [("535.183.01", "unknown"), ("570.133.07", "fits")])
def test_a_setup_script_that_starts_nvcc_may_get_the_default(examine, driver, verdict):
    script = "compiler.set_executable('compiler_so', 'nvcc')\nsetup(sources=['main.cu'])\n"
    report = examine(KERNEL | {"setup.py": script}, driver=driver, cuda=Version("12.4"))
    assert report.verdict == verdict


@pytest.mark.parametrize("flags", ["-arch=native", "$(GENCODE)"])
def test_a_build_that_may_choose_its_target_does_not_get_the_default(examine, flags):
    files = KERNEL | {"Makefile": f"FLAGS = {flags}\n{RECIPE}"}
    assert errors(examine(files, driver="535.183.01", cuda=Version("12.4"))) == []


@pytest.mark.parametrize(("name", "verdict"), [("OpenCV", "fits"), ("FAISS", "unknown")])
def test_a_package_that_cmake_requires_is_named(examine, name, verdict):
    text = f"project(a CUDA)\nfind_package(Threads REQUIRED)\nfind_package({name} 1 REQUIRED)\n"
    report = examine(KERNEL | {"CMakeLists.txt": text}, cuda=Version("12.4"))
    assert report.verdict == verdict
    assert any(f"requires {name}." in gap.text for gap in report.gaps)


def test_kernels_without_a_build_file_are_named(examine):
    assert any("main.cu" in gap.text for gap in examine(KERNEL).gaps if gap.decisive)


def test_a_build_for_another_makers_device_does_not_compile_the_kernels(examine):
    files = {"train.py": "", "cuda/main.cu": "", "opencl/CMakeLists.txt": "project(a CXX)\n"}
    assert examine(files, cuda=Version("12.4")).verdict == "unknown"
    files["cuda/Makefile"] = "all:\n\tnvcc main.cu\n"
    assert examine(files, cuda=Version("12.4")).verdict == "fits"


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("- GPU: NVIDIA compute capability 8.0+ (such as an A10)", "unknown"),
        ("You need an NVIDIA Ampere GPU or newer.", "unknown"),
        ("It requires a Hopper GPU.", "unknown"),
        ("A GPU with [compute capability](https://example.org) >= 7.5", "unknown"),
        ("CUDA, and a card of at least sm_80.", "unknown"),
        ("A GPU of compute capability 6.0 or higher.", "fits"),
        ("FlashAttention requires an Ampere GPU or newer.", "fits"),
        ("An Ampere GPU or newer is recommended.", "fits"),
        ("We measured it on an Ampere GPU.", "fits"),
    ],
)
def test_a_readme_that_asks_for_a_later_gpu_rules_out_fits(examine, line, verdict):
    files = KERNEL | {"Makefile": f"FLAGS = -arch=sm_70\n{RECIPE}", "README.md": f"# A\n{line}\n"}
    assert examine(files, "V100", cuda=Version("12.4")).verdict == verdict


@pytest.mark.parametrize(
    ("flags", "verdict"),
    [
        ("-arch sm_80", "fits"),
        ("-arch=sm_90", "broken"),
        ("", "broken"),
        ("-arch=sm_XX", "unknown"),
    ],
)
def test_a_readmes_nvcc_line_is_the_build_of_a_project_without_one(examine, flags, verdict):
    files = KERNEL | {"README.md": f"# A\n```\n$ nvcc -o main main.cu {flags}\n```\n"}
    report = examine(files, driver="535.183.01", cuda=Version("12.4"))
    assert report.verdict == verdict
    assert all("sm_80" in str(each.fixes[0]) for each in errors(report))


@pytest.mark.parametrize(("old", "count"), [("a", 0), ("ab", 1)])
def test_one_old_program_does_not_decide_for_a_collection(examine, old, count):
    files = {"train.py": ""}
    for name in "abc":
        flags = "-arch=sm_35" if name in old else "-arch=sm_80"
        files |= {f"{name}/main.cu": "", f"{name}/Makefile": f"FLAGS = {flags}\n{RECIPE}"}
    report = examine(files, cuda=Version("12.4"))
    assert len(errors(report)) == count and report.findings[0].code == "toolkit-mismatch"


def test_the_tools_of_a_compiled_program_do_not_decide_for_it(examine):
    files = {"tools/convert.py": "import torch\n", "tools/requirements.txt": "torch\n"}
    files |= KERNEL | {"Makefile": f"FLAGS = -arch=sm_80\n{RECIPE}"}
    report = examine(files, driver="570.133.07", cuda=Version("12.4"))
    assert errors(report) == [] and "driver-too-old" in [each.code for each in report.findings]


def test_a_readmes_targets_no_longer_count_once_setup_has_built_it(tmp_path):
    (tmp_path / "main.cu").write_text(KERNEL["main.cu"])
    (tmp_path / "README.md").write_text("```\nnvcc -arch=sm_35 main.cu\n```\n")
    there = MachineOverrides(("A100",), Version("580.65.06"), cuda=Version("12.4"))
    found = [project(str(tmp_path), there, is_set_up=each).report for each in (False, True)]
    assert [len(errors(each)) for each in found] == [1, 0]
