"""`cudafit setup` on real folders, with real rattler, uv, make and nvcc, and local channels."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from makers import linux, manual
from makers.channel import PYTHON, make_toolkit, offline_conda, repository
from makers.command import in_process
from makers.index import DatedIndex, torch_files, wait_for, with_said
from makers.machine import write
from makers.systems import linux_only

pytestmark = linux_only("builds with gcc and make")
GPU = ("--gpu", "RTX 5090", "--driver", "580.65.06")
KERNEL = "__global__ void op() {}\n"
COMPILE = "nvcc -shared -Xcompiler=-fPIC op.cu -o op.so"
WRITES = "\techo 1 > version.txt; echo again >> generated.h\n"
PROGRAM = {
    "README.md": "Set GPU=1 in the Makefile to use CUDA, then run make.\n",
    "Makefile": (
        "GPU=0\nifeq ($(GPU), 1)\nOBJ=kernel.o\nendif\n"
        "net: $(OBJ)\n"
        "\t$(CXX) -o net $(OBJ) -L/usr/local/cuda-8.0/lib64 -lcudart_static -ldl -lrt -lpthread\n"
        f"{WRITES}"
        "kernel.o: kernel.cu\n"
        "\twhile [ -e ../gate ]; do touch ../waiting; sleep 0.05; done\n"
        "\tnvcc -gencode arch=compute_30,code=sm_30 -c kernel.cu\n"
    ),
    "generated.h": "// as committed\n",
    "kernel.cu": "__global__ void step() {}\r\nint main(int n, char **) {\r\n"
    "  if (n > 1) { step<<<1, 1>>>(); cudaThreadSynchronize(); }\r\n}\r\n",
}


class User:
    def __init__(self, folder):
        self.folder, self.project = folder, folder / "my clone é"
        self.index = DatedIndex(folder / "index")
        self.variables = self.index.variables() | offline_conda(folder) | {"SHELL": "/bin/bash"}

    def with_toolkit(self, files):
        """make cannot take a path with a space."""
        linux.need("make")
        self.variables["CUDA_HOME"] = str(make_toolkit(self.folder / "toolkit"))
        self.project = repository(self.folder / "clone", files, "2018-04-01")

    def start(self, *words):
        command = [sys.executable, "-m", "cudafit", *map(str, words)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=os.environ | self.variables, text=True, **pipes)

    def run(self, *words):
        return with_said(in_process(words, os.environ | self.variables))

    def setup(self, *words, machine=GPU):
        done = self.run("setup", self.project, *machine, "--json", *words)
        done.setup = json.loads(done.stdout)["setup"] if done.stdout else None
        return done

    def undo(self):
        return self.run("undo", self.project, "--yes")

    def files(self):
        paths = (p for p in self.project.rglob("*") if ".git" not in p.parts)
        return {p: p.is_file() and (p.read_bytes(), p.stat().st_mtime_ns) for p in paths}

    def contents(self):
        return {path: own and own[0] for path, own in self.files().items()}

    def shell(self, done, command):
        script = f"{done.setup['activate']}\n{command}"
        return subprocess.check_output(["bash", "-ec", script], cwd=self.project, text=True)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


def outcomes(done):
    return {step["name"]: step["outcome"] for step in done.setup["steps"]}


def notes(done):
    return " ".join(note for step in done.setup["steps"] for note in step["notes"])


def test_an_old_program_is_ported_built_left_alone_and_undone(user, nvcc, cuobjdump):
    user.with_toolkit(PROGRAM)
    shutil.copy(nvcc(".o", "-c", "-arch=sm_80"), user.project / "kernel.o")
    before = user.contents()
    shown = user.setup("--dry-run").setup
    assert shown["outcome"] == "shown" and "+  if (n > 1)" in shown["offer"]["diff"]
    assert shown["offer"]["commands"] == [{"folder": "", "command": "make GPU=1"}]
    unasked = user.setup()
    assert unasked.returncode == 2 and "runs the project's own code" in unasked.said
    assert user.contents() == before

    done = user.setup("--yes")
    assert (done.returncode, done.setup["outcome"], done.setup["python"]) == (0, "ready", None)
    assert "sm_120" in cuobjdump("-lelf", user.project / "net")
    assert "net has code for sm_120" in notes(done) and "Nothing ran on a GPU" in notes(done)
    assert b"cudaDeviceSynchronize(); }\r\n" in (user.project / "kernel.cu").read_bytes()
    assert "release 13.0" in user.shell(done, "./net; nvcc --version")
    patch = "git apply --reverse --check .cudafit/edits.patch; git status --short .cudafit -uall"
    assert "/env/" not in user.shell(done, patch)

    after = user.files()
    again = user.setup()
    assert set(outcomes(again).values()) == {"unchanged"} and user.files() == after

    undone = user.undo()
    assert undone.returncode == 0 and user.contents() == before
    assert next(Path(os.environ["CUDAFIT_STATE"]).glob("kept/*/version.txt")).read_text() == "1\n"


def test_the_readme_shows_the_real_output(user):
    user.with_toolkit(PROGRAM)
    runs = manual.runs_in((Path(__file__).parents[2] / "README.md").read_text("utf-8"))
    ((line, shown),) = (run for run in runs if " setup " in run[0])
    process = user.start(*shlex.split(line)[1:], user.project)
    printed, offered = process.communicate()
    assert shown.fullmatch(offered + printed), offered + printed


def test_after_a_kill_in_the_build_it_resumes_and_undo_spares_the_users_files(user):
    user.with_toolkit(PROGRAM | {"Makefile": PROGRAM["Makefile"].replace(WRITES, "")})
    before, gate = user.contents(), write(user.folder / "gate")
    process = user.start("setup", user.project, *GPU, "--yes")
    wait_for((user.folder / "waiting").exists)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert "another cudafit is changing" in user.setup("--yes").said
    mine = write(user.project / "notes.txt", "mine")
    gate.unlink()
    wait_for(lambda: user.setup("--yes").returncode == 0)
    assert user.undo().returncode == 0
    assert user.contents() == before | {mine: b"mine"}


def test_a_build_that_computes_the_wrong_architecture_is_repeated_with_the_right_one(user):
    makefile = "net: kernel.cu\n\tnvcc -cudart none -c `cat flags` kernel.cu\n"
    makefile += "\tg++ -shared kernel.o -o net\n"
    flags = "-Xcompiler=-fPIC -gencode=arch=compute_80,code=sm_80"
    user.with_toolkit({"Makefile": makefile, "flags": flags, "kernel.cu": "__global__ void k() {}"})
    done = user.setup("--yes")
    assert done.setup["outcome"] == "ready", done.said
    assert "net has code for sm_80 and sm_120" in notes(done) and "told to add" in notes(done)
    assert set(outcomes(user.setup()).values()) == {"unchanged"}


def test_a_build_that_succeeds_without_gpu_code_has_failed(user):
    script = "nvcc -arch=sm_120 -c missing.cu\ngcc -shared -xc /dev/null -o op.so\n"
    user.with_toolkit({"make.sh": script, "op.cu": "__global__ void op() {}\n"})
    done = user.setup("--yes")
    assert (done.returncode, done.setup["outcome"]) == (1, "failed")
    assert outcomes(done) == {
        "tools": "done",
        "port": "unchanged",
        "build": "failed",
        "proof": "not-run",
    }
    assert "made no program or library" in notes(done) and "missing.cu" in notes(done)
    assert "missing.cu" in Path(done.setup["steps"][2]["log"]).read_text()


def test_without_a_build_file_the_readmes_nvcc_line_is_run_and_headers_are_found(user):
    readme = "    nvcc -arch=sm_35 -shared -Xcompiler -fPIC op.cu -o op.so\n"
    source = f"#include <own.h>\nfloat most = FLT_MAX;\n{KERNEL}"
    user.with_toolkit({"README.md": readme, "op.cu": source, "inc/own.h": ""})
    before, said = user.contents(), notes(user.setup("--yes"))
    assert "op.so has code for sm_120." in said and "#include was added to op.cu." in said
    assert user.undo().returncode == 0 and user.contents() == before


def test_a_submodule_is_fetched_and_its_build_is_shown_before_it_runs(user):
    part = {"Makefile": "op.so: op.cu\n\tnvcc -arch=sm_120 -shared -Xcompiler -fPIC op.cu -o $@\n"}
    part = repository(
        user.folder / "part", part | {"op.cu": "__global__ void op() {}\n"}, "2020-01-01"
    )
    user.with_toolkit(PROGRAM)
    user.variables |= {"GIT_ALLOW_PROTOCOL": "file"}
    script = f"git submodule -q add {part} ops && git submodule -q deinit -f ops"
    subprocess.run(
        ["sh", "-c", script], cwd=user.project, env=os.environ | user.variables, check=True
    )
    done = user.setup("--yes")
    assert done.setup["outcome"] == "ready" and "ops/op.so has code for sm_120" in notes(done)
    assert done.said.index("(cd ops && make)") < done.said.index("Running `make`")


@pytest.fixture
def learner(user, driver):
    """A project of 2025 whose imports alone say what it needs."""
    user.index.add("torch", "2.6.0", "2025-01-29", torch_files(user.folder / "scratch", driver))
    for version, date in (("4.0", "2024-06-01"), ("5.0", "2025-09-01")):
        user.index.add("tqdm", version, date)
    user.index.add("numpy", "1.26.4", "2024-02-05")
    files = {
        "README.md": "Run `python train.py`.\n",
        "train.py": "import torch\nimport helpers\nopen('trained', 'w')\n",
        "helpers.py": "import tqdm\n",
    }
    user.project = repository(user.project, files, "2025-03-01")
    return user


def set_up(user, *words):
    machine = ("--gpu", "RTX 4090", "--driver", "570.133.07", "--python-version", PYTHON)
    return user.setup("--yes", *words, machine=machine)


NEEDS_TORCH_2_6 = pytest.mark.skipif(sys.version_info >= (3, 14), reason="torch 2.6 has no wheel")


@NEEDS_TORCH_2_6
def test_packages_are_of_the_projects_date_and_a_colleague_gets_the_same(learner):
    done = set_up(learner)
    assert done.setup["outcome"] == "ready", done.said
    assert learner.shell(done, "python -c 'import tqdm; print(tqdm.version)'") == "4.0\n"
    assert not (learner.project / "trained").exists()
    saved = (learner.project / ".cudafit/setup.json").read_text()
    assert "torch==2.6.0" in saved and str(learner.folder) not in saved

    # The index has since gained a release that the date alone would let in.
    learner.index.add("tqdm", "4.1", "2024-07-01")
    ignored = shutil.ignore_patterns("env", ".git")
    learner.project = shutil.copytree(learner.project, learner.folder / "theirs", ignore=ignored)
    theirs = set_up(learner)
    assert learner.shell(theirs, "python -c 'import tqdm; print(tqdm.version)'") == "4.0\n"
    later = set_up(learner, "--date", "2025-04-01")
    assert learner.shell(later, "python -c 'import tqdm; print(tqdm.version)'") == "4.1\n"


@NEEDS_TORCH_2_6
def test_a_failed_import_brings_what_it_lacks_or_is_named(learner):
    learner.index.add("pyyaml", "6.0", "2021-10-13", {"yaml/__init__.py": ""})
    learner.index.add("tqdm", "4.5", "2024-08-01", {"tqdm/__init__.py": "import yaml\n"})
    done = set_up(learner)
    assert done.setup["outcome"] == "ready" and "tried again with pyyaml" in notes(done)
    write(learner.project / "helpers.py", "import tqdm\nimport made_up_module\n")
    learner.index.add("made-up-module", "1.0", "2020-01-01")
    failed = set_up(learner)
    assert (failed.returncode, outcomes(failed)["proof"]) == (1, "failed")
    assert "train.py fails in helpers.py: ModuleNotFoundError" in notes(failed)
    asks = "import torch\nassert hasattr(torch, 'gpu') and torch.cuda.is_available(), 'No.'\n"
    write(learner.project / "helpers.py", asks)
    assert "since each needs a GPU: train.py" in notes(set_up(learner))


@NEEDS_TORCH_2_6
def test_a_name_that_the_code_takes_from_a_package_holds_that_package_further_back(learner):
    learner.index.add("tqdm", "3.0", "2022-01-01", {"tqdm/__init__.py": "gone = 1\n"})
    write(learner.project / "helpers.py", "from tqdm import gone\n")
    done = set_up(learner)
    assert done.setup["outcome"] == "ready" and "with an earlier tqdm" in notes(done)


def test_a_package_from_an_address_fails_the_setup_only_if_it_is_needed(user):
    user.variables["GIT_ALLOW_PROTOCOL"] = "file"
    files = {"requirements.txt": "extra @ git+https://example.invalid/extra\n", "train.py": ""}
    files |= {"README.md": "```sh\nmake\npython train.py\n```\n", "op.cu": KERNEL}
    user.with_toolkit(files | {"Makefile": f"op.so: ; {COMPILE} -arch=sm_120\n"})
    done = user.setup("--yes", "--python-version", PYTHON)
    assert done.setup["outcome"] == "ready" and "Installing extra @ " in notes(done), notes(done)
    assert done.setup["python"].startswith(str(user.project))
    write(user.project / "train.py", "import extra\n")
    needed = user.setup("--yes", "--python-version", PYTHON)
    assert outcomes(needed)["proof"] == "failed" and "Installing extra @ " in notes(needed), notes(
        needed
    )


@pytest.mark.parametrize("flag", ["-arch=native", "$(if $(shell nvidia-smi -L),-arch=sm_$(SM))"])
def test_a_build_that_asks_this_machine_for_its_gpu_gets_the_described_one(user, flag):
    kernel = f"#if __CUDA_ARCH__ && __CUDA_ARCH__ < 1200\n#error too old\n#endif\n{KERNEL}"
    user.with_toolkit({"op.cu": kernel, "Makefile": f"op.so: ; {COMPILE} {flag}\n"})
    done = user.setup("--yes")
    assert "op.so has code for sm_120" in notes(done) and "tried again" not in notes(done)


def test_cmake_configures_afresh_once_a_missing_header_has_been_brought(user):
    linux.need("cmake")
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(op NONE)\n"
    lists += (
        f"add_custom_target(op ALL {COMPILE} -arch=sm_120 WORKING_DIRECTORY {user.folder}/clone)"
    )
    user.with_toolkit({"CMakeLists.txt": lists, "op.cu": f"#include <glm/glm.hpp>\n{KERNEL}"})
    done = user.setup("--yes")
    assert done.setup["outcome"] == "ready" and "tried again with glm" in notes(done), notes(done)


def test_a_part_without_kernels_may_fail_to_build(user):
    readme = "```sh\ncd opencl\nmake\ncd ../cuda\nmake\n```\n"
    files = {
        "README.md": readme,
        "opencl/Makefile": "all: ; gcc -c absent.c\n",
        "cuda/op.cu": KERNEL,
    }
    user.with_toolkit(files | {"cuda/Makefile": f"op.so: ; {COMPILE} -arch=sm_120\n"})
    done = user.setup("--yes")
    assert done.setup["outcome"] == "ready" and "The build in opencl failed" in notes(done)


def test_the_gpu_code_of_installed_packages_is_not_taken_for_the_builds(user, nvcc):
    user.index.add(
        "tqdm", "4.0", "2018-01-01", {"tqdm/op.so": nvcc(".so", "-arch=sm_120").read_bytes()}
    )
    user.with_toolkit({"requirements.txt": "tqdm\n", "make.sh": "true nvcc op.cu\n", "op.cu": ""})
    done = user.setup("--yes", "--python-version", PYTHON)
    assert outcomes(done)["packages"] == "done" and "made no program or library" in notes(done)


@NEEDS_TORCH_2_6
def test_with_the_gpu_in_this_machine_verify_has_to_pass(learner, driver):
    present = {"GPUS": "8.9 NVIDIA GeForce RTX 4090", "DRIVER": "570.133.07", "LEVEL": "12080"}
    learner.variables |= present | {"LD_LIBRARY_PATH": str(driver)}
    done = learner.setup("--yes", machine=("--python-version", PYTHON))
    # The miniature torch imports, and cannot compute.
    assert outcomes(done)["proof"] == "failed" and "`cudafit verify` fails" in notes(done)


def test_what_cannot_be_set_up_is_refused_before_anything_changes(user):
    repository(user.project, {"train.py": "import torch\nprint 'old'\n"}, "2016-01-01")
    before = user.contents()
    done = user.setup("--yes")
    assert outcomes(done) == {"choose": "failed"} and "train.py:2 is Python 2" in notes(done)
    assert "another system" in user.setup("--yes", "--os", "windows").said
    assert user.contents() == before


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        (".cudafit/env/mine.txt", "mine", "was not made by setup"),
        (".cudafit/setup.json", '{"format": 2}', "newer cudafit"),
        (".cudafit/setup.json", "<<<<<<< HEAD", "cannot be read"),
        (
            ".cudafit/setup.json",
            '{"date": "2020-01-01", "asked": "", "system": "", "pins": ["--index-url=x"]}',
            "is not a requirement",
        ),
    ],
)
def test_a_folder_or_saved_file_that_is_not_setups_own_is_left_alone(user, path, text, said):
    user.with_toolkit(PROGRAM | {path: text})
    before, done = user.contents(), user.setup("--yes")
    assert done.returncode == 2 and said in done.said and user.contents() == before


@pytest.mark.skipif(not os.getenv("TEST_DOWNLOADS"), reason="it downloads nvcc and gcc")
def test_a_toolkit_and_a_compiler_come_from_conda_forge(user, cuobjdump):
    user.variables = {"PATH": "/usr/bin:/bin"}
    user.project = repository(user.folder / "clone", PROGRAM, "2018-04-01")
    done = user.setup("--yes", machine=("--gpu", "RTX 4090", "--driver", "535.183.01"))
    assert done.setup["outcome"] == "ready", done.said
    assert "sm_89" in cuobjdump("-lelf", user.project / "net")
    assert "release 12." in user.shell(done, "./net; nvcc --version")
