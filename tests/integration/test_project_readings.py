"""Projects whose install steps or code say more than their list of requirements does."""

import pytest
from makers.machine import write
from makers.snapshot import store

from cudafit.api.project import project
from cudafit.model.environment import Environment
from cudafit.model.machine import MachineOverrides
from cudafit.model.version import Version

INDEX = "https://download.pytorch.org/whl"
PINNED = "torch==2.5.1\n"


@pytest.fixture
def examine(tmp_path):
    def run(files, gpu="A100", driver="580.65.06", python=None):
        for name, text in {"train.py": "import torch\n", **files}.items():
            write(tmp_path / "repo" / name, text)
        nowhere = store(tmp_path / "empty.json", Environment())
        machine = ((gpu,), Version(driver), "linux", "x86_64")
        there = MachineOverrides(*machine, python=python and Version(python), snapshot=nowhere)
        return project(str(tmp_path / "repo"), there).report

    return run


def steps(*lines):
    return "\n".join(("## Install", "```", *lines, "```", ""))


def errors(report):
    return [each.summary for each in report.findings if each.severity == "error"]


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ('net.to("mps")', "unknown"),
        ('if on_a_mac:\n  net.to("mps")', "fits"),
        ('# net.to("mps")', "fits"),
        ('load(attn_implementation="flash_attention_2")', "unknown"),
        ('load(attn_implementation="flash_attention_2" if fast else "eager")', "fits"),
    ],
)
def test_what_the_readmes_program_is_fixed_to(examine, code, verdict):
    files = {"README.md": "Run show.py", "show.py": f"import torch\n{code}\n"}
    assert examine({"requirements.txt": PINNED, **files}).verdict == verdict


@pytest.mark.parametrize(("more", "verdict"), [("", "broken"), ("python setup.py develop", "fits")])
def test_setup_py_holds_a_package_back_only_if_it_is_installed(examine, more, verdict):
    files = {
        "README.md": steps("pip install -r requirements.txt", more),
        "requirements.txt": "torch==2.1.2\nnumpy",
        "setup.py": 'setup(name="demo", install_requires=["numpy<2"])',
    }
    assert examine(files).verdict == verdict


@pytest.mark.parametrize(
    ("more", "verdict"), [("", "fits"), ("--extra-index-url https://pypi.org/simple", "broken")]
)
def test_pypi_as_an_extra_index_serves_its_newest(examine, more, verdict):
    files = {"requirements.txt": f"--index-url {INDEX}/cu124\n{more}\ntorch"}
    assert examine(files, "V100").verdict == verdict


@pytest.mark.parametrize(
    ("listed", "python", "verdict"),
    [
        ("datasets numpy<2", "3.11", "broken"),
        ("datasets numpy<2", "3.10", "fits"),
        ("datasets numpy<2 pyarrow<26", "3.11", "fits"),
        ("datasets numpy<2 little-known", "3.11", "unknown"),
    ],
)
def test_a_newest_release_needs_more_than_it_states(examine, listed, python, verdict):
    files = {"requirements.txt": PINNED + "\n".join(listed.split())}
    files["train.py"] = "import torch, datasets"
    assert examine(files, python=python).verdict == verdict


@pytest.mark.parametrize(("python", "verdict"), [("3.11", "fits"), ("3.12", "broken")])
def test_an_argument_that_scipy_has_lost(examine, python, verdict):
    code = "import torch\nfrom scipy import linalg\nlinalg.sqrtm(a, disp=False)"
    files = {"requirements.txt": f"{PINNED}scipy", "train.py": code}
    assert examine(files, python=python).verdict == verdict


def test_a_later_command_replaces_the_extensions_that_it_asks_for(examine):
    first = f"pip install torch torchvision --index-url {INDEX}/cu118"
    listed = '[project]\nname = "demo"\nversion = "0"\ndependencies = ["tensordict", "timm"]'
    files = {"README.md": steps(first, "pip install -e ."), "pyproject.toml": listed}
    (error,) = errors(examine(files, driver="535.183.01"))
    assert "the driver is too old" in error


def test_a_build_that_imports_the_framework_in_a_list_that_setup_py_reads(examine):
    files = {
        "README.md": steps("pip install -e ."),
        "setup.py": 'setup(name="demo", install_requires=read("requirements.txt"))',
        "requirements.txt": f"{PINNED}flash-attn==2.7.3",
    }
    assert errors(examine(files)) == [
        "flash-attn is built from source, and its build imports torch"
    ]


@pytest.mark.parametrize(("code", "verdict"), [("", "fits"), ("import ops.loader", "broken")])
def test_sources_count_only_if_their_loader_is_reached(examine, code, verdict):
    files = {
        "README.md": "Run train.py",
        "requirements.txt": PINNED,
        "train.py": f"import torch\n{code}",
        "ops/loader.py": 'from torch.utils.cpp_extension import load\nload("a", ["a.cpp"])',
        "ops/a.cpp": "#include <THC/THC.h>\n",
    }
    assert examine(files).verdict == verdict


@pytest.mark.parametrize(("channel", "verdict"), [("defaults", "fits"), ("conda-forge", "unknown")])
def test_an_old_numpy_from_anaconda_holds_mkl_back(examine, channel, verdict):
    pins = "- python=3.8\n- pytorch=1.12.1\n- cudatoolkit=11.3\n- numpy=1.22.3\n"
    pins += "- pip: [git+https://github.com/openai/CLIP.git]\n"
    text = f"channels: [pytorch, {channel}]\ndependencies:\n{pins}"
    assert examine({"environment.yml": text}).verdict == verdict


def test_without_any_list_the_reader_installs_what_the_code_imports(examine):
    readme = "The official PyTorch code.\n## Requirements\nPython 2 or 3, PyTorch >= 1.1"
    files = {"README.md": readme, "train.py": "import torch, cv2"}
    assert examine(files).verdict == "fits"
    assert examine(files, "V100").verdict == "broken"


def test_a_lock_lacks_what_only_the_readmes_pip_installs(examine):
    files = {
        "README.md": steps("pip install einops", "pip install ."),
        "pyproject.toml": '[project]\nname = "demo"\nversion = "0"\ndependencies = ["torch"]\n',
        "uv.lock": 'version = 1\n[[package]]\nname = "torch"\nversion = "2.8.0"\n',
        "train.py": "import torch, einops",
    }
    assert examine(files).verdict == "unknown"


def test_the_only_package_is_the_one_that_the_readme_installs(examine):
    files = {
        "README.md": steps("cd code", "pip install -e .", "pip install xformers"),
        "code/pyvenv.cfg": "",
        "code/pyproject.toml": '[project]\nname = "demo"\nversion = "0"\ndependencies = ["torch"]',
    }
    assert examine(files).environment.project.installation.path == "code/pyproject.toml"


@pytest.mark.parametrize(
    ("line", "is_missing"),
    [
        ("execute_process(COMMAND git submodule update --init)", False),
        ('message("Please run git submodule update")', True),
    ],
)
def test_a_message_about_submodules_fetches_none(examine, line, is_missing):
    files = {
        "CMakeLists.txt": f"project(a CUDA)\n{line}\nadd_subdirectory(third/b)\nadd_library(a)",
        ".gitmodules": "path = third/b\n",
        "a.cu": "",
        "train.py": "def masks():\n  import torch",
    }
    report = examine(files, "V100")
    assert bool(report.environment.project.empty_submodules) == is_missing
    assert not any("plain `pip install" in each for each in errors(report))


def test_a_pin_of_scipy_holds_numpy_back(examine):
    files = {"requirements.txt": "torch==2.1.2\nscipy==1.10.1", "train.py": "import torch, numpy"}
    assert examine(files).verdict == "fits"


def test_pip_installs_into_the_environment_that_the_readme_makes(examine):
    files = {
        "README.md": steps("conda env create -f base.yml", "pip install -r requirements.txt"),
        "base.yml": "dependencies:\n- python=3.8\n- pip\n",
        "requirements.txt": "torch==2.0.1\nnumpy",
    }
    assert examine(files).verdict == "fits"


@pytest.mark.parametrize(
    ("code", "name", "listed"),
    [
        ("import einops", "web/requirements.txt", "einops"),
        ("import torchaudio\ntorchaudio.save(a)", "requirements_scores.txt", "torchcodec"),
    ],
)
def test_another_tasks_list_installs_nothing(examine, code, name, listed):
    files = {"requirements.txt": "torch\ntorchaudio", "train.py": f"import torch\n{code}"}
    assert examine({**files, name: listed}).verdict == "broken"


@pytest.mark.parametrize(("gpu", "verdict"), [("RTX 4090", "unknown"), ("A100", "fits")])
def test_a_call_that_meets_a_known_fault(examine, gpu, verdict):
    files = {"requirements.txt": "torch==1.13.1", "train.py": "import torch\ntorch.fft.fft(a)"}
    assert examine(files, gpu).verdict == verdict


def test_pip_installs_into_the_last_environment_before_it(examine):
    made = ("conda create -n a python=3.10", "pip install -r requirements.txt")
    files = {"README.md": steps(*made, "conda create -n b python=3.8"), "requirements.txt": PINNED}
    assert examine(files).verdict == "fits"


@pytest.mark.parametrize(("more", "verdict"), [("", "unknown"), (", weights_only=False", "fits")])
def test_a_checkpoint_that_holds_its_arguments(examine, more, verdict):
    code = f'import torch\nsaved = torch.load(path{more})\nnet = Net(saved["args"])\n'
    assert examine({"requirements.txt": "torch", "train.py": code}).verdict == verdict


def test_a_library_that_is_older_than_any_that_was_read(examine):
    files = {"requirements.txt": "torch\ntimm==0.1.30", "train.py": "import torch, timm"}
    assert examine(files).verdict == "unknown"


@pytest.mark.parametrize(("more", "verdict"), [("", "unknown"), ("huggingface-hub<2", "fits")])
def test_an_old_timm_cannot_use_todays_hub(examine, more, verdict):
    files = {"requirements.txt": f"{PINNED}timm==0.9.16\n{more}", "train.py": "import torch, timm"}
    assert examine(files).verdict == verdict


@pytest.mark.parametrize(("pin", "verdict"), [("", "broken"), ("==1.3", "unknown")])
def test_a_pin_that_was_not_read_may_hold_back_a_framework_that_is_brought(examine, pin, verdict):
    files = {"requirements.txt": f"accelerate\nlittle-known{pin}"}
    assert examine(files, "V100").verdict == verdict
