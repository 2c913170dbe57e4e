"""The parts of `setup` that need no installer."""

import datetime
import json
import os
import subprocess
import sys

import pytest
from makers import linux
from makers.machine import write
from makers.systems import linux_only

from cudafit.api.explain import explain
from cudafit.api.options import parse_overrides
from cudafit.api.project.rewrite import Goal, rewritten
from cudafit.api.setup.backends import build_requirements
from cudafit.api.setup.builds import build_commands
from cudafit.api.setup.choose import Request, choose
from cudafit.api.setup.port.includes import missing_includes
from cudafit.api.setup.preparation import versions_of
from cudafit.api.setup.repairs import (
    Repair,
    advice_for,
    first_error,
    own_headers,
    repair_for,
    repair_in,
)
from cudafit.api.setup.toolkit import Toolkits
from cudafit.apply import conda
from cudafit.catalog.lookup import folder_of
from cudafit.export.workspace import Variables, activation_line, activation_scripts
from cudafit.host.host import Host
from cudafit.model.environment import Environment
from cudafit.model.errors import InputError
from cudafit.model.version import Version
from cudafit.resolve.request import Target
from cudafit.sources.machine.overrides import apply_overrides
from cudafit.sources.project.folder import ProjectReader
from cudafit.sources.project.programs import Program, lone_programs, stated_programs
from cudafit.sources.project.tree import Tree


def channel_for(path, text):
    host = Host.here().with_variables({"CONDARC": str(write(path / "condarc", text))})
    return conda.channel(host)


@pytest.mark.parametrize(
    "text",
    [
        "channel_alias: https://mirror.example/",
        "custom_channels:\r\n  conda-forge: https://mirror.example\r\nchannels:\r\n",
        "channels: [defaults, 'https://mirror.example/conda-forge/']",
        "\ufeffmirrored_channels: {conda-forge: ['https://mirror.example/conda-forge']}",
    ],
)
def test_conda_forge_is_where_condas_settings_say(tmp_path, text):
    assert channel_for(tmp_path, text) == "https://mirror.example/conda-forge"


@pytest.mark.parametrize("text", ["channels: [a", "custom_channels: [a]"])
def test_settings_that_cannot_be_read_are_named(tmp_path, text):
    with pytest.raises(InputError, match="condarc"):
        channel_for(tmp_path, text)


@linux_only("scripts for Linux's shells")
@pytest.mark.parametrize("shell", ["bash", "fish", "pwsh"])
def test_one_line_activates_a_folder_of_any_name(tmp_path, shell):
    prefix = str(tmp_path / "it's $(my) env \u00e9")
    variables = Variables(
        {"CUDA_HOME": "{}/cuda"}, {"PATH": ("{}/bin",), "CPATH": ("{}/a", "{}/b")}
    )
    for name, text in activation_scripts(variables, prefix, False).items():
        write(tmp_path / os.path.basename(prefix) / name, text)
    show = write(tmp_path / "show.py", "import json, os; print(json.dumps(dict(os.environ)))")
    script = f"{activation_line(prefix, shell, False)}; {sys.executable} {show}"
    before = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "LANG": "C.UTF-8", "VIRTUAL_ENV": "x"}
    after = json.loads(subprocess.check_output([linux.need(shell), "-c", script], env=before))
    assert (after["CUDA_HOME"], after["CPATH"]) == (f"{prefix}/cuda", f"{prefix}/a:{prefix}/b")
    assert after["PATH"].startswith(f"{prefix}/bin:") and "VIRTUAL_ENV" not in after


def test_a_build_is_told_of_the_described_gpu_only_once_its_framework_is_imported(tmp_path):
    write(tmp_path / "torch/__init__.py", "from . import cuda\nat_import = cuda.is_available()")
    write(tmp_path / "torch/cuda.py", "def is_available(): return False")
    write(tmp_path / "sitecustomize.py", (folder_of("torch") / "build_stand_in.py").read_text())
    asks = "import torch; print(torch.at_import, torch.cuda.get_device_capability(0))"
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "TORCH_CUDA_ARCH_LIST": "8.9;12.0"}
    said = subprocess.check_output([sys.executable, "-c", asks], env=variables, text=True)
    assert said == "False (8, 9)\n"


@pytest.mark.parametrize(
    ("log", "repair"),
    [
        ("a.cu:1:10: fatal error: curand.h: No such file", Repair(conda=("libcurand-dev",))),
        ("  Could NOT find Boost (missing: x)", Repair(conda=("libboost-devel",))),
        ("ld: cannot find -lcufft", Repair(conda=("libcufft-dev",))),
        ("ImportError: libGL.so.1: cannot open shared object", Repair(conda=("libgl",))),
        ("ModuleNotFoundError: No module named 'cv2'", Repair(added=("opencv-python",))),
        ("ModuleNotFoundError: No module named 'jax'", Repair()),
        ("ModuleNotFoundError: No module named 'strangers_name'", Repair()),
        ("NVTOOLSEXT_LIB\n    linked by target", Repair(conda=("cuda-nvtx-dev",))),
        ("make: mpicc: No such file or directory", Repair(conda=("openmpi",))),
        ("/bin/sh: 1: swig: not found\nsh: 2: strange: not found", Repair(conda=("swig",))),
        ("CUDA_nvrtc_LIBRARY (ADVANCED)\n linked by target", Repair(conda=("cuda-nvrtc-dev",))),
    ],
)
def test_only_what_the_catalog_knows_is_added_after_a_failure(log, repair):
    assert repair_for(log, (), ()) == repair


def test_a_header_is_taken_from_the_project_only_where_one_file_has_its_name():
    log = "".join(f"a.cu:1:9: fatal error: {name}: No such file\n" for name in ("x/a.h", "b.h"))
    assert own_headers(log, ["inc/x/a.h", "one/b.h", "two/b.h"]).folders == ("inc",)
    assert (
        not advice_for(log) and "cuda-samples" in advice_for(log.replace("b.h", "helper_math.h"))[0]
    )


def test_two_packages_that_fail_together_may_both_move():
    cause, files = (
        "AttributeError: module 'numpy' has no attribute 'float'",
        ["/site-packages/skimage/a.py"],
    )
    found = repair_for(cause, [(cause, files)], {"numpy", "scikit-image"})
    assert set(found.released) == {"numpy", "scikit-image"} and not found.earlier


def test_the_compilers_own_error_is_named_and_not_the_installers():
    log = (
        "error: subprocess-exited-with-error\n"
        '  op.cu(7): error: identifier "X" is undefined\n'
        "RuntimeError: Error compiling objects for extension\n"
    )
    assert first_error(log) == 'op.cu(7): error: identifier "X" is undefined'


def test_a_syntax_error_is_named_with_its_line_of_source():
    log = "a.cuh(11): error: expected an identifier\n  union OLD(16) block {\n        ^\n"
    assert first_error(log) == "a.cuh(11): error: expected an identifier at: union OLD(16) block {"


def test_a_missing_program_is_named_only_where_the_failure_follows_it():
    failure = "CMake Error at op.cmake:280 (message):\n  Error generating file\n"
    assert first_error(f"sh: 1: cicc: not found\n{failure}") == "sh: 1: cicc: not found"
    assert "CMake Error" in first_error(f"sh: 1: nvidia-smi: not found\nBuilding\n{failure}")


def test_a_missing_module_that_only_a_repository_has_is_not_asked_of_pypi():
    log = b'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n'
    found = explain(log + b"ModuleNotFoundError: No module named 'apex'").report.findings
    assert found[0].fixes[0].commands == ("cudafit plan apex",) and not repair_in(found)


def read(folder, files):
    for path, text in files.items():
        write(folder / path, text)
    tree = Tree(Host.here(), str(folder))
    return tree, ProjectReader(tree).project


@pytest.mark.parametrize(
    ("script", "first"),
    [("cmake . && make", "bash"), ("apt install -y cmake\ncmake . && make", "cmake")],
)
def test_a_script_that_installs_system_packages_is_passed_over(tmp_path, script, first):
    files = {"README.md": "    ./go.sh\n", "go.sh": script, "op.cu": ""}
    tree, project = read(tmp_path, files | {"CMakeLists.txt": "project(op CUDA)\n"})
    assert build_commands(tree, project, (), ())[0].words[0] == first


@pytest.mark.parametrize(
    "address",
    ["git+https://example.org/someone/fast-op/", "https://example.org/Fast_Op-1-py3-none-any.whl"],
)
def test_the_clone_is_built_where_the_readme_installs_it_from_elsewhere(tmp_path, address):
    readme = f"## Install\n\n    pip install torch {address}\n"
    files = {"README.md": readme, "setup.py": "import torch\nsetup(name=NAME)\n"}
    tree, project = read(tmp_path / "fast_op", files)
    assert project.installation.addresses
    assert [each.words[-1] for each in build_commands(tree, project, (), ())] == ["."]


@pytest.mark.parametrize(
    ("name", "text", "needed"),
    [
        (
            "pyproject.toml",
            '[build-system]\nrequires = ["scikit-build-core>=0.9", "pybind11"]\n',
            ["scikit-build-core>=0.9", "pybind11"],
        ),
        (
            "setup.py",
            "setup(cmdclass=CMakeBuild,\n  setup_requires=['a[b]', # 'c'\n \"d>1\"])",
            ["a[b]", "d>1"],
        ),
    ],
)
def test_a_package_that_starts_cmake_is_built_by_pip_with_what_it_asks(
    tmp_path, name, text, needed
):
    tree, project = read(tmp_path, {name: text, "op.cu": "", "CMakeLists.txt": "project(op CUDA)"})
    (build,) = build_commands(tree, project, (), ())
    assert "pip" in build.words and build.makes_gpu_code
    assert [*map(str, build_requirements(tree, [build]))] == needed


def test_the_main_frameworks_binding_is_built_with_kernels_from_beside_it(tmp_path):
    files = {
        "core.cu": "",
        "README.md": "Run `python train.py` or `python model.py`.\n",
        "train.py": "import torch\n",
        "for_torch/setup.py": "import torch\nsetup(ext_modules=[CUDAExtension('a', ['core.cu'])])",
        "for_tf/setup.py": "import tensorflow\nsetup(ext_modules=[Extension('b', ['../core.cu'])])",
        "for_tf/op.py": "import tensorflow\n",
        "lib/setup.py": "setup(ext_modules=cythonize('nms.pyx'))",
        "model.py": "import torch\n",
    }
    builds = build_commands(*read(tmp_path, files), (), ())
    found = [(each.folder, each.makes_gpu_code, each.is_optional) for each in builds]
    assert found == [("for_torch", True, False), ("lib", False, True)]


@pytest.mark.parametrize(
    ("name", "script", "first"),
    [("build.sh", "", "bash"), ("build.sh", "sudo ", "cmake"), ("benchmark.sh", "", "cmake")],
)
def test_a_script_that_no_readme_names_is_run_only_if_it_just_builds(tmp_path, name, script, first):
    files = {name: f"nvcc --version; cmake . && {script}make", "op.cu": ""}
    tree, project = read(tmp_path, files | {"CMakeLists.txt": "project(op CUDA)\n"})
    assert build_commands(tree, project, (), ())[0].words[0] == first


def test_a_pin_that_a_message_of_the_catalog_names_is_tried():
    log = b"TypeError: Descriptors cannot be created directly.\n"
    assert repair_in(explain(log).report.findings) == Repair(added=("protobuf==3.20.3",))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("CMakeLists.txt", "set_source_files_properties(op.cpp PROPERTIES LANGUAGE CUDA)"),
        ("Makefile", "op: ; nvcc -x cu op.cpp"),
    ],
)
def test_kernels_in_a_cpp_file_are_built(tmp_path, name, text):
    tree, project = read(tmp_path, {name: text, "op.cpp": "__global__ void op() {}"})
    assert build_commands(tree, project, (), ())[-1].makes_gpu_code


def test_a_target_that_is_a_file_is_made_although_its_name_is_a_tasks(tmp_path):
    readme = "Run `make benchmark`, or compile with `make 01_benchmark.out`."
    files = {"README.md": readme, "Makefile": "op.o: ; nvcc -c op.cu", "op.cu": ""}
    assert build_commands(*read(tmp_path, files), (), ())[0].words == ("make", "01_benchmark.out")


def test_the_gpus_target_is_made_and_not_one_for_another_system(tmp_path):
    files = {"README.md": "    make win64\n", "op.cu": ""}
    files["Makefile"] = "all: mpi\nwin64: ; x\ncuda: ; nvcc op.cu\n"
    builds = build_commands(*read(tmp_path, files), (), ())
    found = [(each.words, each.is_optional, each.makes_gpu_code) for each in builds]
    assert found == [(("make",), True, False), (("make", "cuda"), False, True)]


@linux_only("gcc's paths")
@pytest.mark.parametrize(
    ("error", "header"),
    [
        ('../src/a.h(3): error: identifier "FLT_MAX" is undefined', "float.h"),
        ('  ROOT/src/a.h(3): error: namespace "thrust" has no member "sort"', "thrust/sort.h"),
        ("a.h:3:9: error: \u2018sort\u2019 is not a member of \u2018std\u2019", "algorithm"),
        ("a.h:3:9: error: 'uint8_t' does not name a type", "stdint.h"),
        ("a.h:3:9: error: 'sort' was not declared in this scope", None),
        ("/usr/include/a.h:3:9: error: 'uint8_t' does not name a type", None),
    ],
)
def test_the_header_of_an_undeclared_name_is_included(tmp_path, error, header):
    text = "#include <map>\r\n#pragma once\r\nuint8_t a = sort(FLT_MAX);\r\n"
    (tmp_path / "src").mkdir()
    (tmp_path / "src/a.h").write_bytes(text.encode())
    tree, _ = read(tmp_path, {})
    edits = missing_includes(tree, error.replace("ROOT", tree.root))
    expected = text.replace("#pragma", f"#include <{header}>\r\n#pragma")
    assert [each.new.decode() for each in edits] == ([expected] if header else [])


def test_a_setup_py_is_started_from_where_the_readme_starts_it(tmp_path):
    files = {"README.md": "    python3 binding/setup.py install\n", "kernel/op.cu": ""}
    files["binding/setup.py"] = "setup(ext_modules=[CUDAExtension('a', ['kernel/op.cu'])])"
    (build,) = build_commands(*read(tmp_path, files), (), ())
    assert build[:2] == (("python", "./binding/setup.py", "install"), "")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("$ nvcc -o main a.cu -arch sm_75", [("one", "main", ()), ("two", "main", ())]),
        (
            "    cd two && nvcc -O3 a.cu b.cpp -l cublas -Xcompiler -fPIC --shared -o ./op.so",
            [("two", "op.so", ("-O3", "-lcublas", "-Xcompiler=-fPIC", "--shared"))],
        ),
        ("Run `nvcc one/a.cu --run -ccbin ./evil -I /etc -o ../../out`.", [("", "a.out", ())]),
        ("    nvcc -c a.cu\n    nvcc --version\n    nvcc a.cu absent.cpp", []),
    ],
)
def test_only_known_options_are_taken_from_a_readmes_nvcc_line(tmp_path, line, expected):
    tree, _ = read(tmp_path, {"README.md": line, "one/a.cu": "", "two/a.cu": "", "two/b.cpp": ""})
    assert [(e.folder, e.output, e.options) for e in stated_programs(tree)] == expected


def test_a_lone_program_is_linked_with_the_libraries_that_it_includes(tmp_path):
    files = {"fft.cu": "#include <cufft.h>\nint main() {}", "part.cu": "// int main() {}"}
    tree, _ = read(tmp_path, files | {"tests/a.cu": "int main() {}"})
    assert lone_programs(tree) == [Program("", ("fft.cu",), "fft.out", ("-lcufft",))]


def test_a_cmake_variable_that_must_stay_one_argument_gets_one_target():
    text = "set(CUDA_ARCH 86)\nset_target_properties(a PROPERTIES CUDA_ARCHITECTURES ${CUDA_ARCH})"
    goal = Goal([Version("12.0")], lambda images: ())
    assert rewritten(text, "cmake", 0, goal) == text.replace("86", "120")


@linux_only("conda-forge's toolkit for Linux")
@pytest.mark.parametrize(
    ("listed", "gpu", "expected"),
    [
        ("torch==2.4.1", "RTX 4090", {"torch": "2.4.1", "cuda": "12.1"}),
        ("torch==1.5.1", "RTX 4090", {"torch": "2.1.2", "cuda": "12.1", "python": "3.8"}),
        ("torch==1.9.1", "RTX 5090", {"torch": "2.8.0", "cuda": "12.8", "python": "3.9"}),
        ("torch\ntensorflow", "RTX 4090", {"torch": "2.1.2", "cuda": "12.1"}),
    ],
)
def test_the_nearest_stack_with_a_toolkit_is_chosen(tmp_path, listed, gpu, expected):
    files = {"requirements.txt": listed, "op.cu": "", "a.py": "import torch, tensorflow"}
    _, project = read(tmp_path, files | {"setup.py": "import torch\nCUDAExtension()"})
    overrides = parse_overrides(gpu=[gpu], driver="570.133.07", os="linux", arch="x86_64")
    machine, own = apply_overrides(Environment(), overrides).machine, project.installation
    asked = own.choices[0].dependencies, project.requirements, datetime.date(2022, 12, 1), True
    toolkits = Toolkits(machine, project, Host.here())
    stack = choose(Request(project, *asked), Target(machine, "conda", only_pypi=True), toolkits)
    assert expected.items() <= versions_of(stack).items() and not stack.plan.setup.conda
