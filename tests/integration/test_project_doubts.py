"""`fits` is withheld where the project's own way of installing leaves out what its code needs."""

import pytest
from makers.repository import errors, examiner

from cudafit.sources.project.readme import readme_commands

PROJECT = '[project]\nname = "demo"\nversion = "0"\ndependencies = ["torch"]\n'
LOCK = 'version = 1\n[[package]]\nname = "torch"\nversion = "2.8.0"\n'
EINOPS = "import torch, einops\n"


@pytest.fixture
def examine(tmp_path):
    return examiner(tmp_path)


@pytest.mark.parametrize(
    ("requirements", "files", "verdict"),
    [
        ("torch", {"train.py": EINOPS}, "broken"),
        ("torch\neinops", {"train.py": EINOPS}, "fits"),
        ("torch\nx-transformers", {"train.py": EINOPS}, "fits"),
        ("torch\nlittle-known", {"train.py": EINOPS}, "unknown"),
        ("torch\ntimm==0.9.2", {"train.py": EINOPS}, "unknown"),
        ("torch", {"train.py": "import torch, little_known\n"}, "unknown"),
        ("torch", {"train.py": "import torch\ndef f():\n  import einops\n"}, "fits"),
        ("torch", {"demo.py": "import torch\n", "eval.py": EINOPS}, "fits"),
        ("torch", {"train.py": "import net", "eval.py": "import net", "net.py": EINOPS}, "broken"),
    ],
)
def test_an_import_that_no_file_lists(examine, requirements, files, verdict):
    assert examine({"requirements.txt": requirements, **files}).verdict == verdict


def test_a_lock_file_shows_that_a_module_is_absent(examine):
    (error,) = errors(examine({"pyproject.toml": PROJECT, "uv.lock": LOCK, "train.py": EINOPS}))
    assert (error.code, error.fixes[0].commands) == ("wrong-environment", ("uv add einops",))


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ("git clone https://example.org/a/demo.git\ncd demo\npip install -e .", "fits"),
        ("git clone https://example.org/NVIDIA/apex\ncd apex\npip install -v ./", "unknown"),
        (
            "git clone https://example.org/a/demo\ngit clone https://example.org/b/ops.git\n"
            "cd ops && python setup.py install",
            "unknown",
        ),
        (
            "git clone https://example.org/a/demo\ngit clone https://example.org/b/sets\n"
            "cd sets\ncd ../demo\npip install .",
            "fits",
        ),
    ],
)
def test_another_repository_that_the_readme_builds(examine, steps, verdict):
    readme = f"## Install\n\n```\npip install torch\n{steps}\n```\n"
    assert examine({"README.md": readme}).verdict == verdict


@pytest.mark.parametrize(
    ("purpose", "count"), [("development", 0), ("development and training", 1)]
)
def test_steps_for_developers_count_if_they_are_for_users_too(purpose, count):
    readme = f"## Install for {purpose}\n\n```\npip install torch\n```\n"
    assert len(readme_commands("README.md", readme)) == count


@pytest.mark.parametrize(
    ("tag", "steps", "is_refused"),
    [
        ("1.11.0-cuda11.3-cudnn8-devel", "RUN apt-get update && apt-get install -y git", True),
        ("1.11.0-cuda11.3-cudnn8-devel", "RUN apt-get update || true", False),
        (
            "1.11.0-cuda11.3-cudnn8-devel",
            "RUN rm /etc/apt/sources.list.d/cuda.list\nRUN apt update",
            False,
        ),
        ("1.11.0-cuda11.3-cudnn8-runtime", "RUN apt-get update", False),
        ("1.12.1-cuda11.3-cudnn8-devel", "RUN apt-get update", False),
    ],
)
def test_an_image_with_the_withdrawn_key(examine, tag, steps, is_refused):
    report = examine({"Dockerfile": f"FROM pytorch/pytorch:{tag}\n{steps}\n"})
    assert [each.code for each in errors(report)] == ["build-prerequisite-missing"] * is_refused


@pytest.mark.parametrize(
    ("pins", "codes"),
    [("torch==1.4.0\ntorchvision==0.5.0", ["package-mismatch"]), ("torch==1.6.0", [])],
)
def test_a_name_from_a_later_release_than_the_pin_is_one_error(examine, pins, codes):
    files = {"requirements.txt": pins, "train.py": "from torch.cuda.amp import autocast"}
    assert [each.code for each in errors(examine(files, gpu="V100"))] == codes


@pytest.mark.parametrize(("gpu", "verdict"), [("V100", "broken"), ("A100", "fits")])
def test_a_list_that_leaves_the_framework_to_the_reader(examine, gpu, verdict):
    assert examine({"requirements.txt": "tqdm"}, gpu).verdict == verdict


def test_a_lock_whose_only_framework_is_in_a_cpu_extra(examine):
    extras = 'cpu = [{ name = "torch" }]\ndata = [{ name = "onnxruntime" }]\n'
    lock = (
        'version = 1\n[[package]]\nname = "demo"\nversion = "0"\nsource = { virtual = "." }\n'
        f"[package.optional-dependencies]\n{extras}"
        '[[package]]\nname = "onnxruntime"\nversion = "1.20.1"\n'
        '[[package]]\nname = "torch"\nversion = "2.5.1+cpu"\n'
        'source = { registry = "https://download.pytorch.org/whl/cpu" }\n'
    )
    assert [each.code for each in errors(examine({"uv.lock": lock}))] == ["cpu-only-build"]


def test_pinned_libraries_hold_an_unpinned_framework_back(examine):
    assert examine({"requirements.txt": "torch"}, "RTX 5090").verdict == "fits"
    (error,) = errors(examine({"requirements.txt": "torch\ntriton==3.1.0"}, "RTX 5090"))
    assert error.code == "gpu-too-new"


@pytest.mark.parametrize(("stated", "verdict"), [(">=3.8", "fits"), (">=3.10", "broken")])
def test_a_name_that_python_removed(examine, stated, verdict):
    files = {"pyproject.toml": f'{PROJECT}requires-python = "{stated}"\n'}
    report = examine(files | {"train.py": "import torch\nfrom collections import Sized"})
    assert (report.verdict, str(report.environment.python.version)) == (verdict, "3.9")


@pytest.mark.parametrize(("gpu", "verdict"), [("RTX 4090", "broken"), ("A100", "fits")])
def test_torchscript_of_an_old_release_on_ada(examine, gpu, verdict):
    pins = "--extra-index-url https://download.pytorch.org/whl/cu113\ntorch==1.12.1+cu113"
    files = {"requirements.txt": pins, "train.py": "import torch\n@torch.jit.script\ndef f(): 0"}
    assert examine(files, gpu).verdict == verdict


def test_jax_and_jaxlib_may_have_different_versions(examine):
    files = {"requirements.txt": "jax==0.4.14\njaxlib==0.4.13", "train.py": "import jax"}
    assert [each.code for each in errors(examine(files))] == ["cpu-only-build"]


@pytest.mark.parametrize(("code", "is_broken"), [("torch", False), ("torch, torchcodec", True)])
def test_an_optional_package_counts_only_if_it_is_imported(examine, code, is_broken):
    files = {"requirements.txt": "torch==2.6.0\ntorchcodec", "train.py": f"import {code}"}
    assert bool(errors(examine(files, "V100"))) == is_broken


def test_conda_forges_own_builds_are_not_held_to_the_wheels_of_pypi(examine):
    folder = "      - conda: https://example.org/conda-forge/linux-64"
    lock = (
        "version: 6\nenvironments:\n  default:\n    packages:\n      linux-64:\n"
        f"{folder}/pytorch-2.7.1-cuda129_mkl_py312_h0_304.conda\n"
        f"{folder}/triton-3.3.1-cuda129py312h0_1.conda\n"
        f"{folder}/torchvision-0.22.0-cuda_py312_h0_2.conda\n"
    )
    assert errors(examine({"pixi.lock": lock}, "RTX 5090")) == []


def test_a_dockerfile_that_builds_another_repository(examine):
    start = "FROM pytorch/pytorch:2.0.1-cuda11.7-cudnn8-devel\n"
    build = "RUN git clone https://example.org/NVIDIA/apex.git && cd apex && pip install ."
    assert examine({"Dockerfile": f"{start}# {build}"}).verdict == "fits"
    assert examine({"Dockerfile": start + build}).verdict == "unknown"


def test_a_lock_that_names_a_folder_outside_the_project(examine):
    outside = '[[package]]\nname = "lab"\nversion = "1"\nsource = { directory = "../lab" }\n'
    assert examine({"pyproject.toml": PROJECT, "uv.lock": LOCK}).verdict == "fits"
    assert examine({"uv.lock": LOCK + outside}).verdict == "unknown"


@pytest.mark.parametrize(("system", "verdict"), [("Windows", "broken"), ("Windows, Linux", "fits")])
def test_a_command_for_windows_does_not_count_on_linux(examine, system, verdict):
    readme = f"## Install\n\n> ### {system}\n> ```\n> pip install torch==2.6.0\n> ```\n"
    assert examine({"README.md": readme, "requirements.txt": "torch"}, "V100").verdict == verdict


ADAMW = "import torch\nfrom transformers import AdamW\n"
DIFFUSERS = "import torch, diffusers\n"
TRAINER = "import torch, pytorch_lightning as pl\npl.Trainer(logger=f(a), {})\n"
ANTIALIAS = "import torch\nfrom PIL import Image\nImage.ANTIALIAS\n"


@pytest.mark.parametrize(
    ("requirements", "files", "verdict"),
    [
        ("transformers", {"train.py": ADAMW}, "broken"),
        ("transformers==4.49.0", {"train.py": ADAMW}, "fits"),
        ("transformers", {"train.py": ADAMW, "transformers/__init__.py": ""}, "fits"),
        ("transformers", {"unused.py": ADAMW}, "fits"),
        ("transformers\nsentence-transformers==2.2.2", {"train.py": ADAMW}, "unknown"),
        ("torchvision", {"train.py": ANTIALIAS}, "broken"),
        ("diffusers==0.25.1", {"train.py": DIFFUSERS}, "broken"),
        ("diffusers==0.25.1\nhuggingface_hub<0.26", {"train.py": DIFFUSERS}, "fits"),
        ("torch==2.3.1\ndiffusers", {"train.py": DIFFUSERS}, "broken"),
        ("torch==2.5.1\ndiffusers<0.41", {"train.py": DIFFUSERS}, "unknown"),
        ("torch==2.3.1\ntransformers", {"train.py": "import torch, transformers"}, "broken"),
        ("pytorch-lightning", {"train.py": TRAINER.format("gpus=1")}, "broken"),
        ("pytorch-lightning", {"train.py": TRAINER.format("devices=f(gpus=1)")}, "fits"),
        ("pytorch-lightning==1.7.7", {}, "unknown"),
        ("scikit-image", {"train.py": "import torch\nfrom skimage.draw import circle"}, "broken"),
        ("matplotlib", {"train.py": "import torch, matplotlib.mlab as m\nm.normpdf"}, "unknown"),
        ("sklearn", {}, "broken"),
        ("sklearn==0.0", {}, "fits"),
    ],
)
def test_a_library_that_has_drifted(examine, requirements, files, verdict):
    files = {"requirements.txt": f"torch<2.9\n{requirements}", **files}
    assert examine(files).verdict == verdict


def test_the_fix_and_the_plan_hold_a_library_back(examine):
    files = {"requirements.txt": "torch<2.9\ntransformers", "train.py": ADAMW}
    report = examine(files)
    assert errors(report)[0].fixes[0].summary == "require transformers<4.50 in requirements.txt"
    assert "transformers<4.50" in map(str, report.environment.project.requirements)


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        ("bitsandbytes\ntorchvision", "broken"),
        ("accelerate\ntorchvision", "broken"),
        ("torchvision\nbitsandbytes", "fits"),
        ("bitsandbytes\ntorch==2.4.0", "fits"),
        ("bitsandbytes==0.45.0", "fits"),
    ],
)
def test_a_later_command_that_replaces_the_framework(examine, later, verdict):
    steps = "pip install torch==2.4.0 torchvision==0.19.0\npip install -r requirements.txt"
    readme = f"## Install\n\n```\nconda create -n a python=3.11\n{steps}\n```\n"
    assert examine({"README.md": readme, "requirements.txt": later}, "V100").verdict == verdict


@pytest.mark.parametrize(("name", "version"), [("pyairports", "2.1.1"), ("lab", "3.1.dev7")])
def test_a_lock_with_a_release_that_may_be_gone(examine, name, version):
    entry = f'[[package]]\nname = "{name}"\nversion = "{version}"\n'
    entry += 'source = { registry = "https://example.org/" }\n'
    assert examine({"uv.lock": LOCK + entry}).verdict == "unknown"


@pytest.mark.parametrize(("gpu", "verdict"), [("V100", "broken"), ("A100", "fits")])
def test_a_project_with_no_install_step(examine, gpu, verdict):
    assert examine({}, gpu).verdict == verdict


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": "Install PyTorch for your system."},
        {"README.md": "## Requirements\nPyTorch 2.12"},
        {"setup.sh": "conda install pytorch pytorch-cuda=11.8 -c pytorch"},
    ],
)
def test_a_project_that_lets_the_reader_choose_a_build(examine, files):
    assert examine(files, "V100").verdict == "unknown"


@pytest.mark.parametrize(
    ("rest", "verdict"),
    [
        ("", "unknown"),
        ("- mkl=2023.1", "fits"),
        ("- mkl=2023.1\n- torchvision\n- pip: [accelerate]", "unknown"),
    ],
)
def test_what_conda_leaves_open(examine, rest, verdict):
    start = "channels: [pytorch]\ndependencies:\n- python=3.11\n- pytorch\n"
    assert examine({"environment.yml": start + rest}).verdict == verdict


@pytest.mark.parametrize(("more", "verdict"), [("", "broken"), ("torchvision", "fits")])
def test_the_newest_torch_does_not_bring_numpy(examine, more, verdict):
    files = {"requirements.txt": f"torch\n{more}", "train.py": "import torch, numpy"}
    assert examine(files).verdict == verdict


@pytest.mark.parametrize(("more", "verdict"), [("", "broken"), ("torchvision", "fits")])
def test_a_later_remedy_has_to_replace_all_that_goes_together(examine, more, verdict):
    remedy = f"pip install torch {more} --index-url https://download.pytorch.org/whl/cu121"
    readme = f"## Install\n\n```\npip install -r requirements.txt\n{remedy}\n```\n"
    files = {"README.md": readme, "requirements.txt": "torch\ntorchvision"}
    assert examine(files, "V100").verdict == verdict


def test_the_projects_own_address_and_a_command_for_macs_raise_no_doubt(examine):
    steps = "pip install git+https://example.org/a/demo.git\n"
    steps += "pip install --pre torch --index-url https://download.pytorch.org/whl/nightly/cpu"
    files = {"README.md": f"## Install\n\n```\n{steps}\n```\n", "pyproject.toml": PROJECT}
    assert examine(files).verdict == "fits"


def test_a_folder_with_its_own_readme_and_requirements_sets_no_limit(examine):
    files = {"README.md": "python train.py", "requirements.txt": "torch\nnumpy"}
    files |= {"b/run.sh": "python fit.py", "b/fit.py": "import torch, numpy\nnumpy.RankWarning"}
    assert examine(files).verdict == "broken"
    assert examine({**files, "b/README.md": "B", "b/requirements.txt": "torch"}).verdict == "fits"


def test_a_conda_range_with_spaces(examine):
    conda = "channels: [conda-forge]\ndependencies:\n- python>=3.8, < 3.10\n- pip: [torch]"
    assert str(examine({"environment.yml": conda}).environment.python.version) == "3.9"


def test_a_version_in_prose_is_left_to_the_reader_beside_a_listed_extension(examine):
    readme = "## Requirements\n\nPython 3.6, PyTorch 1.9.0\n"
    assert examine({"README.md": readme, "requirements.txt": "torchvision"}).verdict == "unknown"


@pytest.mark.parametrize(("cuda", "verdict"), [("cu126", "broken"), ("cu128", "fits")])
def test_an_index_that_the_readme_keeps_in_a_variable(examine, cuda, verdict):
    steps = f"INDEX=https://download.pytorch.org/whl/{cuda}\npip install torch -i $INDEX"
    readme = f"## Install\n\n```\n{steps}\n```\n"
    assert examine({"README.md": readme}, "RTX 5090").verdict == verdict


@pytest.mark.parametrize(("heading", "verdict"), [("Scoring", "fits"), ("Install it", "unknown")])
def test_a_tool_that_the_readme_builds_far_below_its_install_steps(examine, heading, verdict):
    start = "## Install\ngit clone https://example.org/a/demo\npip install torch\n" + "\n" * 200
    later = f"## {heading}\ngit clone https://example.org/b/ops\ncd ops && pip install -e .\n"
    assert examine({"README.md": start + later}).verdict == verdict


def test_a_build_command_in_a_message_sets_no_flags(examine):
    hint = "import torch\nHINT = \"TORCH_CUDA_ARCH_LIST='10.0' pip install -e .\"\n"
    assert examine({"requirements.txt": "torch", "train.py": hint}).verdict == "fits"


def test_prose_alone_does_not_show_that_a_module_is_absent(examine):
    readme = "## Requirements\n\nPyTorch 1.0+\n"
    assert examine({"README.md": readme, "train.py": EINOPS}).verdict == "fits"


@pytest.mark.parametrize(("heading", "verdict"), [("", "fits"), ("## Export", "broken")])
def test_the_python_of_a_later_task_is_not_the_projects(examine, heading, verdict):
    files = {"README.md": f"## Install\n\n{heading}\nTested with Python 3.8\n"}
    assert examine({"requirements.txt": "torch", **files}, "V100").verdict == verdict


@pytest.mark.parametrize(("lead", "verdict"), [("On Windows add:", "broken"), ("Then:", "fits")])
def test_a_command_that_prose_keeps_for_windows(examine, lead, verdict):
    readme = f"## Install\n\n{lead}\n```\npip install torch==2.6.0\n```\n"
    assert examine({"README.md": readme, "requirements.txt": "torch"}, "V100").verdict == verdict


@pytest.mark.parametrize(("optional", "verdict"), [("false", "unknown"), ("true", "fits")])
def test_a_lock_with_a_dated_build(examine, optional, verdict):
    entry = '[[package]]\nname = "lab-weekly"\nversion = "1.2.dev20250901"\ndescription = ""\n'
    assert examine({"poetry.lock": f"{LOCK}{entry}optional = {optional}\n"}).verdict == verdict


def test_an_extension_that_no_file_lists(examine):
    files = {"requirements.txt": "torch", "train.py": "import torch, xformers"}
    assert examine(files).verdict == "unknown"


def test_a_library_that_only_a_side_task_imports(examine):
    code = "import torch\ndef export():\n  import transformers\n"
    assert examine({"requirements.txt": "torch==2.4.0", "train.py": code}).verdict == "fits"


def test_a_list_with_other_gpu_packages_may_still_leave_the_framework_out(examine):
    assert examine({"requirements.txt": "ctranslate2"}, "V100").verdict == "broken"


def test_a_release_that_the_stated_python_cannot_get_breaks_nothing(examine):
    files = {"README.md": "## Install\n```\nconda create -n a python=3.8\npip install tqdm\n```\n"}
    assert not errors(examine({**files, "train.py": "import torch\ntorch.jit.script"}, "V100"))


def test_a_package_that_needs_more_than_the_frameworks_index_has(examine):
    index = "https://download.pytorch.org/whl/cu118"
    readme = f"## Install\n```\npip install torch -i {index}\npip install -r requirements.txt\n```"
    report = examine({"README.md": readme, "requirements.txt": "tensordict"}, "V100")
    assert [each.code for each in errors(report)] == ["gpu-too-old"]


def test_conda_takes_builds_for_one_cuda(examine):
    command = "conda install pytorch=1.4.0 torchvision=0.5.0 cudatoolkit=10.0 -c pytorch"
    readme = f"## Install\n```\nconda create -n a python=3.6\n{command}\n```"
    assert not errors(examine({"README.md": readme}, "V100"))


@pytest.mark.parametrize(
    ("listed", "code", "verdict"),
    [
        ("torch==2.6.0 torchaudio", "import torch, torchaudio", "broken"),
        ("torch==2.6.0 torchaudio", "import torch", "fits"),
        ("torch==2.6.0 torchaudio transformers", "import torch, transformers", "unknown"),
        ("torch==2.6.0 numpy", "import torch, torchvision", "unknown"),
        ("torch==2.1.0 torchvision==0.16.0", "import torch, torchvision", "broken"),
        ("torch", "from torch.utils.tensorboard import SummaryWriter", "broken"),
        ("torch torchvision basicsr", "import torch, basicsr", "broken"),
        ("torch==2.6.0 flash-attn", "import torch, flash_attn", "broken"),
        ("torch==2.6.0 onnxruntime", "import torch, onnxruntime", "fits"),
        ("torch==2.6.0 scipy==1.5.0", "import torch", "unknown"),
        ("torch", "import torch\ntorch._scaled_mm(a, b)", "unknown"),
        ("torch", "import torch\nif fp8:\n  torch._scaled_mm(a, b)", "fits"),
    ],
)
def test_what_pip_really_gives(examine, listed, code, verdict):
    files = {"requirements.txt": "\n".join(listed.split()), "train.py": code}
    assert examine(files).verdict == verdict


def test_a_compiled_pin_chooses_the_python(examine):
    report = examine({"requirements.txt": "torch\nopencv-python==4.1.2.30"}, "V100")
    assert (report.verdict, str(report.environment.python.version)) == ("fits", "3.8")


def test_a_later_command_that_brings_a_newer_extension(examine):
    readme = "## Install\n```\npip install torch==2.4.0\npip install -r requirements.txt\n```"
    assert examine({"README.md": readme, "requirements.txt": "timm"}, "V100").verdict == "broken"


def test_a_plan_keeps_a_release_that_only_older_tools_build(examine):
    report = examine({"requirements.txt": "torch\ngym==0.21.0"})
    assert [each.code for each in errors(report)] == ["no-matching-wheel"]
    assert "gym==0.21.0" in map(str, report.environment.project.requirements)


@pytest.mark.parametrize(("extra", "verdict"), [("test", "broken"), ("cu124", "fits")])
def test_an_extra_for_tests_is_no_way_out(examine, extra, verdict):
    extras = f'[project.optional-dependencies]\n{extra} = ["torch==2.6.0"]\n'
    assert examine({"pyproject.toml": PROJECT + extras}, "V100").verdict == verdict


@pytest.mark.parametrize(("version", "verdict"), [("4.38.2", "broken"), ("4.56.2", "fits")])
def test_a_lock_whose_libraries_clash(examine, version, verdict):
    pins = {"peft": "0.17.1", "transformers": version}
    lock = LOCK + "".join(f'[[package]]\nname = "{n}"\nversion = "{v}"\n' for n, v in pins.items())
    assert examine({"uv.lock": lock, "train.py": "import torch, peft"}).verdict == verdict


@pytest.mark.parametrize(("program", "verdict"), [("eval.py", "fits"), ("demo.py", "broken")])
def test_a_lost_name_that_only_scoring_needs(examine, program, verdict):
    files = {
        "requirements.txt": "torch\nscikit-image",
        program: "import torch, score\nscore.ssim()",
    }
    files["score.py"] = "from skimage import measure\ndef ssim():\n  measure.compare_ssim"
    assert examine(files).verdict == verdict


def test_a_list_deep_in_vendored_code_pins_nothing(examine):
    files = {"requirements.txt": "torchvision", "a/b/c/requirements.txt": "torch==1.13.0"}
    assert examine(files, "RTX 5090").verdict == "fits"


@pytest.mark.parametrize(("start", "limits"), [("", 0), ("import demo.net.ops", 1)])
def test_an_extension_that_only_an_option_builds(examine, start, limits):
    files = {"README.md": "import demo", "pyproject.toml": PROJECT, "train.py": ""}
    files |= {"demo/__init__.py": f"import torch\n{start}", "demo/net/ops.py": "import torch"}
    files["demo/net/op.cu"] = "#include <THC/THC.h>"
    assert len(examine(files).environment.project.uses) == limits


def test_a_limit_in_a_pinned_packages_metadata_holds_a_companion_back(examine):
    def about_numpy(requirements):
        report = examine({"requirements.txt": f"torch==2.1.2\nnumpy\n{requirements}"})
        return [each for each in errors(report) if "numpy" in each.summary]

    assert about_numpy("") and not about_numpy("gradio==4.16.0")


def test_an_old_python_gets_the_framework_that_has_wheels_for_it(examine):
    readme = "## Install\n\n    conda create -n a python=3.7\n    pip install -r requirements.txt\n"
    report = examine({"README.md": readme, "requirements.txt": "timm\npytorch-lightning>=1.6.4"})
    assert not errors(report) and report.environment.package("torch").version == "1.13.1"
