"""cudafit project, on real folders with real builds."""

import json
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from conftest import KERNEL, NVIDIA
from makers.environment import SUFFIX, Env, codes, words
from makers.machine import write, write_script
from makers.native import make_library
from makers.systems import WINDOWS, linux_only

from cudafit.api.check import check
from cudafit.api.project import project
from cudafit.apply import journal
from cudafit.apply.edits import restore
from cudafit.host.host import Host
from cudafit.model.errors import InputError
from cudafit.model.machine import MachineOverrides
from cudafit.model.version import Version
from cudafit.render.layers import layer_rows, row_state

# Where a project names no build, pip takes one for the CPU on Windows.
OF_A_PLAIN_INSTALL = ["cpu-only-build"] if WINDOWS else []
MAKEFILE = """\
# -arch=sm_20 was for older cards
ARCH = -arch=sm_90
libop.so: op.o
\tnvcc -shared -L{lib} -o $@ $<
op.o: op.cu
\tnvcc -allow-unsupported-compiler $(ARCH) -Xcompiler -fPIC -c -o $@ $<
"""
# On Windows, PyPI's torch is for the CPU.
CUDA_INDEX = "--index-url https://download.pytorch.org/whl/cu124\n"
MASK_RCNN = {
    "requirements.txt": "numpy\nscipy\ntensorflow>=1.3.0\nkeras>=2.0.8\nh5py\n",
    "mrcnn/model.py": "import tensorflow as tf\nimport keras\nimport keras.engine as KE\n"
    "class Proposal(KE.Layer):\n    def call(self, x):\n        return tf.log(x)\n"
    "def compile(model, loss):\n    model.metrics_tensors.append(loss)\n",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "my repo é").mkdir()
    return tmp_path / "my repo é"


@pytest.fixture
def examine(env, folder):
    """Writes files into the folder, and examines it on an RTX 3080."""

    def run(files=None, gpus=(), cuda=None, variables=None, **options):
        for name, text in (files or {}).items():
            write(folder / name, text)
        here = Host.here()
        host = Host(here.platform, here.arch, env.variables(**variables or {}), here.cwd)
        overrides = MachineOverrides(tuple(gpus), cuda=cuda and Version(cuda))
        return project(str(folder), overrides, host=host, **options)

    return run


def said(found, code):
    return " ".join(words(f) for f in found.report.findings if f.code == code)


def contents(folder):
    return {
        path.relative_to(folder): (path.is_file() and path.read_bytes(), path.lstat().st_mode)
        for path in folder.rglob("*")
    }


@linux_only("make, with Linux's nvcc")
def test_from_a_wrong_flag_through_a_stale_object_to_fits(env, folder, nvcc):
    if not shutil.which("make"):
        pytest.skip("needs make")
    write(folder / "op.cu", KERNEL)
    write(folder / "Makefile", MAKEFILE.format(lib=NVIDIA / "lib"))
    settings = {"PATH": f"{NVIDIA}/bin:{env.variables()['PATH']}"}
    settings["CUDAFIT_STATE"] = os.environ["CUDAFIT_STATE"]

    def make():
        subprocess.run(["make", "-s", "-C", folder], env=env.variables(**settings), check=True)

    def cudafit(*options):
        done = env.run("project", folder, "--json", *options, **settings)
        report = json.loads(done.stdout)
        assert done.returncode == (report["verdict"] == "broken")
        return report

    make()
    old = (folder / "op.o").read_bytes()
    first = cudafit()["findings"][0]
    assert first["code"] == "arch-flag-mismatch"
    assert ("Makefile", 2) in [(fact["path"], fact["line"]) for fact in first["evidence"]]
    assert sorted(cudafit("--fix", "--yes")["fix"]["moved"]) == ["libop.so", "op.o"]

    (folder / "op.o").write_bytes(old)
    make()
    report = cudafit()
    assert [finding["code"] for finding in report["findings"]] == ["stale-build"]
    for command in report["findings"][0]["fixes"][0]["commands"]:
        subprocess.run(command, shell=True, env=env.variables(**settings), check=True)
    assert (cudafit()["verdict"], cudafit()["findings"]) == ("fits", [])

    before = contents(folder)
    assert cudafit("--fix", "--yes")["fix"]["outcome"] == "not-needed"
    assert contents(folder) == before


def test_undo_restores_every_byte_and_keeps_later_edits(examine, folder, nvcc):
    write(folder / "op.cu")
    shutil.copy(nvcc(".o", "-c", "-arch=sm_90"), folder / "op.o")
    (folder / "make.sh").write_bytes(b"# caf\xe9\r\nnvcc -arch=sm_52 op.cu\r\n")
    (folder / "make.sh").chmod(0o751)
    (folder / "make.bat").write_bytes("\ufeffnvcc -arch=sm_52\r\n".encode("utf-16-be"))
    before = contents(folder)
    assert examine(cuda="13.0", diff=True).ending == "shown"
    assert examine(cuda="13.0", agree=lambda _: False).ending == "declined"
    assert contents(folder) == before

    assert examine(cuda="13.0", agree=lambda _: True).report.verdict == "fits"
    new = b"# caf\xe9\r\nnvcc -arch=sm_86 op.cu\r\n"
    assert (folder / "make.sh").read_bytes() == new
    assert (folder / "make.sh").stat().st_mode == before[Path("make.sh")][1]
    assert (folder / "make.bat").read_bytes().decode("utf-16") == "nvcc -arch=sm_86\r\n"
    (record,) = journal.records(str(folder))

    for name, data, why in (("make.sh", b"mine", "edited after"), ("op.o", b"new", "later build")):
        (folder / name).write_bytes(data)
        later = contents(folder)
        with pytest.raises(InputError, match=why):
            restore(record)
        assert contents(folder) == later
        (folder / "make.sh").write_bytes(new)
    (folder / "op.o").unlink()
    restore(record)
    assert contents(folder) == before


@linux_only("symbolic links")
def test_a_fix_stays_inside_the_folder_and_off_tracked_files(examine, folder, tmp_path, nvcc):
    if not shutil.which("git"):
        pytest.skip("needs git")
    outside = write(tmp_path / "outside/make.sh", "nvcc -arch=sm_90 op.cu\n")
    (folder / "make.sh").symlink_to(outside)
    (folder / "linked").symlink_to(outside.parent)
    write(folder / "Makefile", "kept.o ignored.o:\n\tnvcc -arch=sm_86 op.cu\n")
    for name in ("kept.o", "ignored.o"):
        shutil.copy(nvcc(".o", "-c", "-arch=sm_120"), folder / name)
    write(folder / ".gitignore", "ignored.o\n")
    trap = write_script(tmp_path / "trap", f"touch {tmp_path}/ran")
    for command in (["init", "-q"], ["add", "."], ["config", "core.fsmonitor", str(trap)]):
        subprocess.run(["git", "-C", folder, *command], check=True)

    (folder / ".cudafit-stale").symlink_to(outside.parent)
    with pytest.raises(InputError, match="symbolic link"):
        examine(cuda="13.0", agree=lambda _: True)
    (folder / ".cudafit-stale").unlink()
    project_fix = examine(cuda="13.0", agree=lambda _: True).project_fix
    assert project_fix.stale == ("ignored.o",)
    assert [text.split()[0] for text in project_fix.left] == ["make.sh:1", "kept.o"]
    assert list(outside.parent.iterdir()) == [outside]
    assert outside.read_text() == "nvcc -arch=sm_90 op.cu\n"
    assert (folder / "kept.o").exists()
    assert not (tmp_path / "ran").exists()


def test_places_that_disagree_are_all_named(examine):
    files = {"a/make.sh": "nvcc -arch=sm_86 a.cu", "b/make.sh": "\nnvcc -arch=sm_90 b.cu"}
    text = said(examine(files, cuda="12.4"), "arch-flag-mismatch")
    assert "b/make.sh:2 compiles for 9.0" in text
    assert "a/make.sh:1 disagrees" in text


def test_ptx_serves_a_later_gpu_only_if_the_driver_can_compile_it(examine):
    files = {"make.sh": "nvcc -arch=sm_52 a.cu"}
    assert examine(files, cuda="12.4").report.verdict == "fits"
    old = {"DRIVER": "528.49", "LEVEL": "12000"}
    assert codes(examine(cuda="12.4", variables=old).report) == ["arch-flag-mismatch"]
    assert codes(examine(cuda="13.0").report) == ["toolkit-mismatch"]


def test_torch_builds_for_the_list_in_the_shell(examine):
    files = {"setup.py": "import torch\nCUDAExtension()", "op.cu": ""}
    assert codes(examine(files, cuda="12.4").report) == OF_A_PLAIN_INSTALL
    found = examine(cuda="12.4", variables={"TORCH_CUDA_ARCH_LIST": "9.0"})
    assert ("Env:" if WINDOWS else "unset ") + "TORCH_CUDA_ARCH_LIST" in said(
        found, "arch-flag-mismatch"
    )


def test_absent_tools_and_empty_submodules(examine):
    files = {
        "make.sh": "C=/usr/local/cuda-7.5\n$C/bin/nvcc -ccbin g++-4.9 -arch=sm_86 -Iext/glm a.cu\n"
        "export PATH=/usr/local/cuda-6.5/bin:$PATH\n",
        ".gitmodules": '[submodule "glm"]\n\tpath = ext/glm\n',
    }
    found = examine(files, cuda="12.4")
    assert ("make.sh:1 names /usr/local/cuda-7.5" in said(found, "toolkit-mismatch")) != WINDOWS
    assert "cuda-6.5" not in said(found, "toolkit-mismatch")
    assert "g++-4.9" in said(found, "build-prerequisite-missing")
    assert "git submodule update" in said(found, "build-prerequisite-missing")
    found = examine({"make.sh": "nvcc -ccbin g++-99 -arch=sm_86 a.cu"}, cuda="12.4")
    assert "host-compiler-unsupported" in codes(found.report)


def test_a_product_of_another_framework_is_stale(examine, env, folder):
    def torch(source):
        env.torch()
        return env.library("torch/lib/libc10.so", source)

    old = torch("void _ZN3c103oldEv(void) {}")
    files = {"setup.py": "import torch\nCUDAExtension('op', ['op.cu'])", "op.cu": ""}
    source = "void _ZN3c103oldEv(void); void use(void) { _ZN3c103oldEv(); }"
    make_library(folder / f"op{SUFFIX}", source, needs=[old])
    assert not said(examine(files, cuda="12.4"), "stale-build")
    torch("void _ZN3c103newEv(void) {}")
    assert "_ZN3c103oldEv, which torch 2.5.1 lacks" in said(examine(cuda="12.4"), "stale-build")


@linux_only("libstdc++'s two ABIs")
@pytest.mark.parametrize(
    ("own", "calls", "right"),
    [
        ("f", "_ZNSs4swapERSs", 0),
        ("f", "_ZNSt7__cxx111sEv", 1),
        ("_ZN3c101fERKNSt7__cxx111sE", "_ZNSs4swapERSs", 1),
    ],
)
def test_the_cxx_abi_is_read_from_the_framework(examine, env, own, calls, right):
    env.torch()
    env.library("torch/lib/libc10.so", f"void {calls}(void); void {own}(void) {{ {calls}(); }}")
    for value in (0, 1):
        files = {"setup.py": f"import torch\nflags = ['-D_GLIBCXX_USE_CXX11_ABI={value}']"}
        assert ("setup.py:2" in said(examine(files), "abi-mismatch")) == (value != right)


def test_mask_rcnn_gets_tensorflow_1_on_turing(examine):
    found = examine(MASK_RCNN, ["RTX 2060"])
    assert "requirements.txt:3 asks for tensorflow>=1.3.0" in said(found, "package-mismatch")
    parts = dict(found.plan.components)
    assert (parts["tensorflow-gpu"], parts["python"], parts["cuda"]) == ("1.15.5", "3.7", "10.0")
    assert (parts["keras"], parts["h5py"], parts["protobuf"]) == (">=2.0.8,<2.3", "<3", "<3.21")


def test_mask_rcnn_gets_the_reason_and_the_ways_out_on_ampere(examine):
    found = examine(MASK_RCNN, ["RTX 3080"])
    assert found.plan.possible is False
    assert codes(found.report)[0] == "gpu-too-new"
    for part in ("mrcnn/model.py:6", "NVIDIA's own build", "port the code", "Turing"):
        assert part in said(found, "gpu-too-new")


def test_where_no_release_works_the_nvcc_at_hand_is_no_problem_of_its_own(examine):
    files = MASK_RCNN | {"op.cu": "", "Makefile": "op.o:\n\tnvcc -arch=sm_52 -c op.cu\n"}
    report = examine(files, cuda="13.0").report
    first, *rest = report.findings
    assert (
        first.code == "gpu-too-new"
        and "Every tensorflow from 1.3.0 to 1.15.5 is older than" in words(first)
    )
    assert "toolkit-mismatch" in [each.code for each in first.consequences]
    assert not {"toolkit-mismatch", "driver-too-old"} & {each.code for each in rest}
    assert "to be built with CUDA 13.0" in " ".join(
        row.text for row in layer_rows(report.environment)
    )


def test_the_projects_row_fails_with_any_error_of_its_own(examine):
    files = {"op.cu": "", "Makefile": "op.o:\n\tnvcc -arch=sm_86 -c op.cu\n"}
    files["train.py"] = "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '3'\n"
    report = examine(files, cuda="12.2").report
    (row,) = (row for row in layer_rows(report.environment) if row.label == "this project")
    assert codes(report) == ["gpu-hidden"] and row_state(report, row) == "error"


def test_code_older_than_the_catalog(examine):
    files = {"build.py": "from torch.utils.ffi import create_extension"}
    assert examine(files, ["RTX 3090"]).plan.possible is False
    assert examine(files, ["GTX 1080"]).report.verdict == "unknown"


def test_an_installed_framework_is_kept_if_the_code_can_use_it(examine, env):
    env.torch()
    found = examine({"a.py": "import torch"})
    assert (found.report.verdict, found.plan) == ("fits", None)
    found = examine({"op.cpp": "#include <THC/THC.h>"})
    assert "the installed torch 2.5.1 cannot run" in said(found, "package-mismatch")
    assert dict(found.plan.components)["torch"].startswith("1.10.2+cu11")


def test_a_pin_that_predates_the_gpu_moves_no_further_than_it_must(examine):
    found = examine({"a.py": "import torch", "requirements.txt": "torch==1.4.0"})
    assert codes(found.report) == ["gpu-too-new"]
    assert dict(found.plan.components)["torch"].startswith("1.7.")


def notebook(*lines):
    cell = {"cell_type": "code", "source": [f"{line}\n" for line in lines]}
    return json.dumps(
        {"cells": [{"cell_type": "markdown", "source": "tf.Session"}, cell]}, indent=1
    )


@pytest.mark.parametrize(
    ("name", "text", "needs"),
    [
        ("a.py", "import tensorflow as tf\nprint 'x', tf.Session()", {"tensorflow<2", "python<3"}),
        ("a.py", "from tensorflow.contrib import (\n slim)", {"tensorflow<2"}),
        ("a.py", "import tensorflow.compat.v1 as tf\ntf.Session()", set()),
        ("a.py", "import tensorflow as tf\ntf = tf.compat.v1\ntf.Session()", set()),
        ("a.py", "import tensorflow as tf\n'tf.Session' # tf.contrib\nself.tf.log()", set()),
        ("a.py", "import tensorflow as tf\nif tf.__version__ < '2':\n  tf.Session()", set()),
        ("a.py", "import torch\ntry:\n  from torch._six import inf\nexcept:\n  pass", set()),
        ("examples/a.py", "import tensorflow as tf\ntf.Session()", set()),
        ("a.py", "from keras import ops", {"keras>=3"}),
        ("a.py", "from keras.preprocessing.text import Tokenizer", {"keras<3"}),
        ("a.ipynb", notebook("import tensorflow as tf", "tf.placeholder()"), {"tensorflow<2"}),
    ],
)
def test_what_the_code_needs(examine, name, text, needs):
    uses = examine({name: text}, ["RTX 2060"]).report.environment.project.uses
    assert {use.package + use.versions for use in uses} == needs
    for location in (
        location for use in uses for location in use.locations if use.package != "python"
    ):
        assert location.text.rpartition(".")[2] in text.splitlines()[location.line - 1]


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "-r more/base.txt", "more/base.txt": "torch==2.1.2 \\\n --hash=x:1"},
        {"pyproject.toml": '[project]\ndependencies = ["torch==2.1.2"]'},
        {"pyproject.toml": '[tool.poetry.dependencies]\ntorch = {version = "~2.1"}'},
        {"setup.py": "NEEDS = ['torch==2.1.2']\nsetup(install_requires=NEEDS + other())"},
        {"setup.cfg": "[options]\ninstall_requires =\n  torch==2.1.2"},
        {"environment.yml": "dependencies:\n- pytorch::pytorch=2.1.2=py_cuda"},
        {"environment.yml": "dependencies:\n- pip:\n  - torch==2.1.2"},
        {"Pipfile": '[packages]\ntorch = "==2.1.2"'},
        {"Pipfile.lock": '{"default": {"torch": {"version": "==2.1.2"}}}'},
        {"uv.lock": '[[package]]\nname = "torch"\nversion = "2.1.2"'},
        {"Dockerfile": "FROM ubuntu\nRUN pip install \\\n torch==2.1.2"},
        {"README.md": "New in PyTorch 2.5\n## Requirements\n* PyTorch 2.1"},
    ],
)
def test_every_way_to_state_a_version_reaches_the_plan(examine, files):
    found = examine({"a.py": "import torch", **files})
    assert dict(found.plan.components)["torch"].startswith("2.1.2")
    # What pip installs for that pin on Windows is for the CPU.
    assert set(codes(found.report)) <= ({"cpu-only-build"} if WINDOWS else set())
    assert codes(found.report, "warning") == []


CUDA_IMAGE = "FROM nvidia/cuda:{}-ubuntu20.04\n".format
SERVICE = "services:\n  train:\n    build: .\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"Dockerfile": CUDA_IMAGE("12.1.0-runtime") + "RUN nvcc -c a.cu"}, ["toolkit-mismatch"]),
        ({"Dockerfile": CUDA_IMAGE("12.1.0-devel") + "RUN nvcc -c a.cu"}, []),
        ({"Dockerfile": CUDA_IMAGE("10.1-devel")}, ["gpu-too-new"]),
        (
            {
                "Dockerfile": CUDA_IMAGE("12.1.0-cudnn8-devel")
                + "RUN pip install tensorflow==2.10.1"
            },
            ["cuda-library-missing"],
        ),
        (
            {
                "Dockerfile": CUDA_IMAGE("11.2.2-cudnn8-devel")
                + "RUN pip install tensorflow==2.10.1"
            },
            [],
        ),
        ({"Dockerfile": CUDA_IMAGE("12.1.0-base"), "compose.yml": SERVICE}, ["driver-unavailable"]),
        ({"Dockerfile": CUDA_IMAGE("12.1.0-base"), "compose.yml": SERVICE + "    gpus: all"}, []),
        ({"a.py": "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '2'"}, ["gpu-hidden"]),
        ({"a.py": "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '0,1'"}, []),
        ({"a.sh": "CUDA_VISIBLE_DEVICES=0 a &\nCUDA_VISIBLE_DEVICES=1 a"}, []),
        ({"a.py": "import torch", "requirements.txt": "torch==2.1.2+cpu"}, ["cpu-only-build"]),
    ],
)
def test_images_services_and_hidden_gpus(examine, files, expected):
    assert [finding.code for finding in examine(files).report.findings] == expected


def test_one_old_script_does_not_outvote_the_rest(examine):
    files = {f"model/m{index}.py": "import torch" for index in range(10)}
    files["old_script.py"] = "from torch._six import inf"
    assert dict(examine(files).plan.components)["torch"].startswith("1.13")
    report = examine({"requirements.txt": f"{CUDA_INDEX}torch>=2.4"}).report
    assert (report.verdict, report.findings) == ("fits", ())
    assert "old_script.py:1 needs torch<2" in report.gaps[0].text


def test_other_ways_to_build_do_not_break_the_usual_one(examine):
    files = {
        "setup.py": "import torch\nCUDAExtension()",
        "op.cu": "",
        "requirements.txt": f"{CUDA_INDEX}torch==2.5.1",
        "hopper/setup.py": "flags = ['-arch=sm_90a']",
        "ci/build.sh": "nvcc -arch=sm_35",
        "Dockerfile": CUDA_IMAGE("11.1.1-devel")
        + "RUN pip install torch==1.10 -f https://example.org/whl/cu111\nRUN pip install .",
    }
    assert examine(files, cuda="12.4").report.findings == ()
    found = examine({"CMakeLists.txt": "set(CMAKE_CUDA_ARCHITECTURES 90)"}, cuda="12.4")
    assert codes(found.report, "warning") == ["arch-flag-mismatch"]


def test_two_kinds_of_keras(examine):
    files = {"a.py": "from keras.layers import Dense\nfrom tensorflow.keras.models import Model"}
    before = examine(files, ["RTX 2060"]).report.findings
    assert [each.code for each in before] == OF_A_PLAIN_INSTALL
    found = examine({"requirements.txt": "tensorflow==1.15.0"}, ["RTX 2060"])
    assert "mixes stand-alone Keras with tf.keras" in said(found, "package-mismatch")


def test_bad_files_are_named_and_the_rest_goes_on(examine, folder):
    wrong = "nvcc -arch=sm_90 a.cu"
    bad = {
        "big.sh": "#" * (6 << 20),
        "zeros.sh": "\0\0",
        "setup.py": "print 'x'\nsetup(install_requires=['a'])",
        "pyproject.toml": "[[",
        "compose.yml": "a: [",
        "a.ipynb": "{",
        "cut.so": "\x7fELF\x02\x01",
    }
    skipped = {"env/pyvenv.cfg": "", "env/make.sh": wrong, "data/x/make.sh": wrong}
    if not WINDOWS:
        os.mkfifo(folder / "pipe.py")
        (folder / "loop").symlink_to(folder)
    found = examine({**bad, **skipped, "datasets/make.sh": wrong}, cuda="12.4")
    assert {gap.subject for gap in found.report.gaps} >= set(bad)
    assert [flag_group.path for flag_group in found.report.environment.project.flag_groups] == [
        "datasets/make.sh"
    ]
    with pytest.raises(InputError, match="no such folder"):
        project(str(folder / "absent"))


def test_resolve_reports_every_pin_at_fault(examine, folder, tmp_path):
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    needs = {"a-1": "c<2", "b-1": "c<2", "c-1": "", "c-2": "", "d-1": "f<2", "e-1": "f>=2"}
    for name, need in {**needs, "f-1": "", "f-2": "", "fine-1": "", "old-1": ""}.items():
        tag = "cp27-none-any" if name == "old-1" else "py3-none-any"
        with zipfile.ZipFile(wheels / f"{name}-{tag}.whl", "w") as wheel:
            head = "Metadata-Version: 2.1\nName: {}\nVersion: {}\n".format(*name.split("-"))
            wheel.writestr(
                f"{name}.dist-info/METADATA", head + f"Requires-Dist: {need}\n" * bool(need)
            )
    uv = write(tmp_path / "uv.toml", f"no-index = true\nfind-links = ['{wheels}']")
    files = {
        "requirements.txt": "a\nb\nc==2\nd\ne\nfine\nold\nfine==7\n-e .\n",
        "setup.py": f"open('{tmp_path}/ran', 'w')",
    }
    variables = {"UV_CONFIG_FILE": str(uv), "UV_CACHE_DIR": str(tmp_path / "uv")}
    report = examine(files, variables=variables, resolve=True).report
    lines = {(f.code, *(fact.line for fact in f.evidence if fact.line)) for f in report.findings}
    assert lines == {
        ("no-matching-wheel", 7),
        ("no-matching-wheel", 8),
        ("package-mismatch", 1, 3),
        ("package-mismatch", 2, 3),
        ("package-mismatch", 4, 5),
    }
    assert not (tmp_path / "ran").exists()


def test_check_reads_the_environment_in_the_working_folder_and_never_runs_it(env, folder):
    own = Env(folder / ".venv", env.driver)
    own.torch("2.4.1")
    own.python.unlink()
    write_script(own.python, f"touch '{folder}/ran'")
    here = Host.here()
    report = check(host=Host(here.platform, here.arch, env.variables(VIRTUAL_ENV=""), str(folder)))
    assert report.environment.package("torch").version.startswith("2.4.1")
    assert (report.verdict, codes(report, "warning")) == ("fits", [])
    assert not (folder / "ran").exists()
