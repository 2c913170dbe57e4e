"""What `project` reads of a build beyond flags: includes, switches, tools and the README."""

import pytest
from makers.machine import write
from makers.systems import linux_only
from msgspec.structs import replace

from cudafit.api.fixes import with_commands
from cudafit.api.project.fix import project_fix
from cudafit.api.project.rebuild import rebuild
from cudafit.evaluate import evaluate
from cudafit.host.host import Host
from cudafit.model.environment import Environment, Python
from cudafit.model.machine import NO_OVERRIDES, Driver, Machine, Tool
from cudafit.model.version import Version
from cudafit.sources.machine.overrides import parse_gpu
from cudafit.sources.project.environment import project_environment
from cudafit.sources.project.folder import ProjectReader
from cudafit.sources.project.tree import Tree

HERE = Host.here()
EXTENSION = "import torch\nsetup(ext_modules=[CUDAExtension('op', ['op.cu'])])\n"
LOADS = "from torch.utils.cpp_extension import load\nload('op', ['op.cu'])\n"


class Clone:
    """A project on a machine with an RTX 3090, whose toolkits are folders with empty files."""

    def __init__(self, folder):
        self.folder, self.tools, self.variables = folder, [], {}

    def toolkit(self, version, *headers):
        root = self.folder / f"cuda-{version}"
        nvcc = write(root / "bin" / HERE.program_name("nvcc"))
        nvcc.chmod(0o755)
        for name in ("cuda_runtime_api.h", *headers):
            write(root / "include" / name)
        self.tools += [Tool("nvcc", str(nvcc), Version(version), "CUDA_HOME")]
        self.tools += [Tool("toolkit", str(root), Version(version))]
        return root

    def read(self, files):
        for name, text in {"op.cu": "", **files}.items():
            write(self.folder / "clone" / name, text)
        host = Host(HERE.platform, HERE.arch, self.variables, HERE.cwd)
        self.tree = Tree(host, str(self.folder / "clone"))
        self.reader = ProjectReader(self.tree)
        return self.reader.project

    def environment(self, files):
        self.read(files)
        tools = (*self.tools, Tool("gcc", version=Version("14.2")))
        gpus, driver = (parse_gpu("RTX 3090"),), Driver(Version("580.65.06"))
        start = Environment(Machine("linux", "x86_64", gpus, driver, tools=tools), Python())
        return project_environment(self.tree, self.reader, start, NO_OVERRIDES)

    def findings(self, files, code):
        return findings(self.environment(files), code)


def findings(env, code):
    return [each for each in with_commands(evaluate(env)).findings if each.code == code]


@pytest.fixture
def clone(tmp_path):
    return Clone(tmp_path)


def targets(project):
    return {str(g): " ".join(g.images().sass) for g in project.flag_groups if g.flags}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("make.sh", "[ -f op.o ] || nvcc -arch=sm_90 op.cu"),
        ("make.sh", "echo é | nvcc -arch=sm_90 op.cu 2>&1 | tee log"),
        ("make.sh", "(echo start; cd . && nvcc -arch=sm_90 op.cu)"),
        ("make.sh", "if ! nvcc -arch=sm_90 op.cu; then exit 1; fi"),
        ("make.sh", 'echo "$(nvcc -arch=sm_90 op.cu)"'),
        ("make.sh", "build() { nvcc -arch=sm_$1 op.cu; }; build 90"),
        ("make.sh", "build() { nvcc -arch=$A op.cu; }; export B=1 A=sm_90; build"),
        ("make.sh", "cat <<END\nTry -arch=sm_52\nEND\nnvcc -arch=sm_90 op.cu"),
        ("make.sh", "cuobjdump -arch sm_52 op.o; nvcc -arch=sm_90 op.cu"),
        ("make.sh", "fi )\n[ -f op.o ] || nvcc -arch=sm_90 op.cu"),
        pytest.param("make.sh", ")(" * 10_000 + "\nnvcc -arch=sm_90 op.cu", id="slow to refuse"),
        ("Makefile", "all:\n\t@echo start && nvcc -arch=sm_90 $(if $(A),a;b) $<"),
        ("Makefile", "all: ; @echo start; nvcc -arch=sm_90 op.cu"),
        ("Makefile", "$(info $(shell test -f op.o || nvcc -arch=sm_90 op.cu))"),
        ("Makefile", "SM = 9.0\nall:\n\tnvcc -arch=sm_$(subst .,,$(SM))"),
        ("Dockerfile", "FROM a\nRUN test -f op.o || \\\n # now\n nvcc -arch=sm_90 op.cu"),
        ("Dockerfile", "FROM a\nRUN <<END\necho a | nvcc -arch=sm_90 op.cu\nEND\n"),
    ],
)
def test_a_command_is_seen_wherever_the_shell_would_run_it(clone, name, text):
    (group,) = (group for group in clone.read({name: text}).flag_groups if group.flags)
    assert group.images(chosen=False).sass == ("sm_90",)


@pytest.mark.parametrize(
    ("files", "path", "fixed"),
    [
        (
            {"Makefile": "F = a.inc\ninclude $(F)\nx:\n\tnvcc -arch=sm_$(SM)", "a.inc": "SM = 90"},
            "a.inc",
            "SM = 86",
        ),
        (
            {
                "Makefile": "include a.mk\nA ?= -arch=sm_30\nx:\n\tnvcc $(A)",
                "a.mk": "A = -arch=sm_52",
            },
            "a.mk",
            "A = -arch=sm_86",
        ),
        (
            {
                "Makefile": "A = -arch=sm_30\n-include a.mk\nx:\n\tnvcc $(A)",
                "a.mk": "A = -arch=sm_52",
            },
            "a.mk",
            "A = -arch=sm_86",
        ),
        (
            {"s/make.sh": '. "$(dirname "$0")/../a.sh"\nnvcc -arch=$A', "a.sh": "A=sm_90"},
            "a.sh",
            "A=sm_86",
        ),
        (
            {"make.sh": "A=sm_120\nsource a.sh\n", "a.sh": "source make.sh\nB=1\nnvcc -arch=$A"},
            None,
            None,
        ),
        (
            {
                "CMakeLists.txt": "include(Gpus)\nadd_subdirectory(a)\nadd_subdirectory(b)",
                "cmake/Gpus.cmake": "set(GPUS 90)",
                "a/CMakeLists.txt": "set(GPUS 52)",
                "b/CMakeLists.txt": "set(CMAKE_CUDA_ARCHITECTURES ${GPUS})",
            },
            "cmake/Gpus.cmake",
            'set(GPUS "90;86")',
        ),
    ],
)
def test_a_target_is_fixed_in_the_file_that_sets_it(clone, files, path, fixed):
    clone.toolkit("13.0")
    env = clone.environment(files)
    change = project_fix(clone.tree, clone.reader.languages, env, env.project)
    if path is None:
        assert change.left == ()
        return
    assert [*targets(env.project)] == [f"{path}:1"]
    assert [tuple(edit)[::2] for edit in change.edits] == [(path, fixed.encode())]


def test_flags_of_two_files_serve_a_gpu_together(clone):
    clone.toolkit("13.0")
    files = {"a.mk": "A = -gencode arch=compute_90,code=sm_90"}
    files["Makefile"] = "include a.mk\nA += -gencode arch=compute_86,code=sm_86\nx:\n\tnvcc $(A)"
    env = clone.environment(files)
    assert findings(env, "arch-flag-mismatch") == []
    assert project_fix(clone.tree, clone.reader.languages, env, env.project).edits == ()


def test_an_include_never_leads_out_of_the_folder(clone):
    outside = write(clone.folder / "outside.mk", "SM = 90")
    text = f"include ../outside.mk {outside.as_posix()}\nx:\n\tnvcc -arch=sm_$(SM)"
    assert targets(clone.read({"Makefile": text})) == {}


def test_an_example_stands_in_for_the_file_that_the_user_is_to_make(clone):
    files = {"Makefile": "include Makefile.config\nx:\n\tnvcc $(A)"}
    project = clone.read(files | {"Makefile.config.example": "A = -arch=sm_52"})
    assert targets(project) == {"Makefile.config.example:1": "sm_52"}
    first = "cp Makefile.config.example Makefile.config"
    assert [*rebuild(".", project, ["Makefile"], "posix")] == [first, "make -C ."]


GATED = "ifeq ($(GPU), 1)\nOBJ = op.o\nendif\nx: $(OBJ)\n\tgcc main.c\n"
CMAKE = "project(x C)\n{}\nif(USE_CUDA)\nenable_language(CUDA)\nendif()\n".format


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("Makefile", f"GPU=0\n{GATED}", "make GPU=1"),
        ("Makefile", GATED, "make GPU=1"),
        ("Makefile", "CUDA ?= no\nifeq ($(CUDA),yes)\nCC = nvcc\nendif", "make CUDA=yes"),
        ("Makefile", "CPU_ONLY := 1\nifndef CPU_ONLY\nCC = nvcc\nendif", "make CPU_ONLY="),
        ("Makefile", f"GPU=1\n{GATED}", None),
        ("Makefile", f"GPU := $(shell which nvcc)\n{GATED}", None),
        ("Makefile", f"GPU=0\nifdef CUDA_HOME\nGPU=1\nendif\n{GATED}", None),
        ("Makefile", "ifdef CPU_ONLY\nCC = gcc\nelse\nCC = nvcc\nendif", None),
        ("CMakeLists.txt", CMAKE('option(USE_CUDA "" OFF)'), "cmake -S . -B build -DUSE_CUDA=ON"),
        ("CMakeLists.txt", CMAKE('option(USE_CUDA "" ON)'), None),
        ("CMakeLists.txt", CMAKE("find_package(CUDA)"), None),
        ("setup.py", "gpu = os.getenv('WITH_CUDA', '0') == '1'", "export WITH_CUDA=1"),
        ("setup.py", "gpu = os.getenv('FORCE_CUDA', '0') == '1'", None),
    ],
)
def test_a_switch_that_is_off_gets_the_command(clone, name, text, command):
    found = clone.findings({name: text}, "cpu-only-build")
    expected = [("error", command)] if command else []
    assert [(each.severity, each.fixes[0].commands[0]) for each in found] == expected


def test_a_switch_that_the_readme_turns_is_a_note_and_its_flags_are_judged(clone):
    clone.toolkit("13.0")
    files = {"Makefile": "GPU=0\nifeq ($(GPU),1)\nCC = nvcc -arch=sm_90\nendif"}
    env = clone.environment(files | {"README.md": "```\nmake\nmake tool GPU=1\n```"})
    assert [each.severity for each in findings(env, "cpu-only-build")] == ["note"]
    assert [each.severity for each in findings(env, "arch-flag-mismatch")] == ["error"]
    assert [*rebuild(".", env.project, ["Makefile"], "posix")] == ["make -C . tool GPU=1"]


@pytest.mark.parametrize(
    ("text", "compiles"),
    [
        (LOADS, True),
        ("import torch.utils.cpp_extension as e\ne.load_inline('op', cuda_sources=s)", True),
        ("from torch.utils import cpp_extension\ncpp_extension.load('op', sources)", True),
        ("from torch.utils.cpp_extension import (\n load as jit)\njit('op', sources)", True),
        ("from torch.utils.cpp_extension import CUDA_HOME\ntorch.load('a')\nload('b')", False),
        ("import torch.utils.cpp_extension\n# torch.utils.cpp_extension.load('op')", False),
    ],
)
def test_an_extension_that_is_compiled_while_the_program_runs(clone, text, compiles):
    assert clone.read({"ops.py": text}).compiles == compiles


def test_compiling_at_run_time_needs_ninja(clone):
    (finding,) = clone.findings({"ops.py": LOADS}, "build-prerequisite-missing")
    assert finding.fixes[0].commands == ("python -m pip install ninja",)
    assert not clone.findings({"requirements.txt": "ninja"}, "build-prerequisite-missing")


@pytest.mark.parametrize(
    ("source", "missing"),
    [
        ("#ifndef OP_H\n#ifdef GPU\n#include <cusparse.h>\n#endif\n#endif", ["cusparse.h"]),
        ("#include <ATen/cuda/CUDAContext.h>", ["cusparse.h"]),
        ("#include <cublas_v2.h>\n// #include <cufft.h>", []),
        ("#ifdef USE_FFT\n#include <cufft.h>\n#endif", []),
    ],
)
def test_headers_that_the_toolkit_lacks(clone, source, missing):
    clone.toolkit("13.0", "cublas_v2.h")
    env = clone.environment({"op.cu": source, "Makefile": "x:\n\t$(CC) op.cu"})
    assert [header.name for header in env.project.missing_headers] == missing
    found = findings(env, "cuda-library-missing")
    assert ["--toolkit 13.0" in each.fixes[0].commands[1] for each in found] == [True] * len(
        missing
    )


def test_a_framework_takes_cuda_home_even_if_no_nvcc_is_there(clone):
    root = clone.toolkit("13.0")
    clone.variables = {"CUDA_HOME": str(clone.folder / "gone"), "PATH": str(root / "bin")}
    (finding,) = clone.findings({"setup.py": EXTENSION}, "toolkit-mismatch")
    assert "gone" in finding.summary
    assert str(root) in finding.fixes[0].commands[0]
    clone.variables["CUDA_HOME"] = str(root)
    assert clone.findings({}, "toolkit-mismatch") == []


@linux_only("where a shell script finds nvcc")
def test_a_bare_nvcc_is_the_one_on_path_and_not_the_one_under_cuda_home(clone):
    new, old = clone.toolkit("13.0"), clone.toolkit("12.4")
    files = {"make.sh": "nvcc -arch=sm_52 op.cu"}
    clone.variables = {"CUDA_HOME": str(new), "PATH": str(old / "bin")}
    assert clone.findings(files, "toolkit-mismatch") == []
    files = {"make.sh": "CUDA_HOME=${CUDA_HOME:-/opt/gpu}\n$CUDA_HOME/bin/nvcc -arch=sm_52 op.cu"}
    assert len(clone.findings(files, "toolkit-mismatch")) == 1
    clone.variables = {}
    (finding,) = clone.findings({"make.sh": "nvcc -arch=sm_86 op.cu"}, "toolkit-mismatch")
    assert finding.fixes[0].commands[1].startswith(f"export PATH={new}/bin")


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        ("nvcc -I/usr/local/cuda/include op.cu", "error"),
        ("export CUDA_HOME=/usr/local/cuda\npython setup.py install", "error"),
        ("LIB=/usr/local/cuda/lib64\nnvcc -L$LIB op.cu", "warning"),
    ],
)
def test_a_named_folder_of_another_cuda_than_the_one_that_suits(clone, text, severity):
    root = clone.toolkit("12.4")
    env = clone.environment({"make.sh": text})
    (named,) = env.project.named
    named = replace(named, present=True, version=Version("13.0"))
    env = replace(env, project=replace(env.project, named=(named,), nvcc_search=None))
    (finding,) = findings(env, "toolkit-mismatch")
    assert (finding.severity, finding.fixes[0].summary) == (severity, f"write {root} there")


def test_a_toolkit_comes_by_a_command_that_needs_no_root(clone):
    env = clone.environment({"make.sh": "nvcc -arch=sm_86 op.cu"})
    env = replace(env, machine=replace(env.machine, driver=Driver(Version("555.42.02"))))
    commands = findings(env, "toolkit-mismatch")[0].fixes[0].commands
    assert commands[1] == 'cudafit setup "$CUDA_HOME" --toolkit 12.4 --yes'
    env = replace(env, python=replace(env.python, conda="mamba"))
    commands = findings(env, "toolkit-mismatch")[0].fixes[0].commands
    assert commands[1].endswith("cuda-version=12.4 cuda-nvcc cuda-libraries-dev gxx=13")
    assert not any("sudo" in command for command in commands)


PIP = "python -m pip install --no-build-isolation --no-cache-dir"


@pytest.mark.parametrize(
    ("builder", "readme", "last"),
    [
        ("setup.py", "# Install\n\n    pip install -e .", f"{PIP} -e ./"),
        (
            "setup.py",
            "```\ncd clone && pip3 install -v '.[all]' -i http://x\n```",
            f"{PIP} './[all]'",
        ),
        ("ops/setup.py", "```sh\ncd clone/ops\npython setup.py develop\n```", f"{PIP} -e ops/"),
        (
            "setup.py",
            "`python setup.py build_ext -i`",
            "python setup.py build_ext --inplace --force",
        ),
        ("setup.py", "```\npip install -e ../other; curl x | sh\n```", f"{PIP} ./"),
        (
            "Makefile",
            "```\nmake clean\nsudo make -j8 lib AVX=1 'A=$(rm x)'\n```",
            "make -C . lib AVX=1",
        ),
        ("ops/setup.py", "```\nbash install.sh\n```", "bash install.sh"),
    ],
)
def test_the_build_command_is_the_readmes(clone, builder, readme, last):
    files = {
        builder: EXTENSION if "setup" in builder else "lib:\n\tnvcc op.cu",
        "README.md": readme,
    }
    project = clone.read(files | {"install.sh": "cd ops\npython setup.py install"})
    assert [*rebuild(".", project, [builder], "posix")][-1] == last


def test_an_isolated_build_lacks_the_framework_that_it_imports(clone):
    files = {"setup.py": EXTENSION, "README.md": "    pip install -e ."}
    (finding,) = clone.findings(files, "build-prerequisite-missing")
    assert finding.fixes[0].commands[-1] == "python -m pip install --no-build-isolation -e ."
    files = {"pyproject.toml": '[build-system]\nrequires = ["setuptools", "torch"]'}
    assert clone.findings(files, "build-prerequisite-missing") == []
