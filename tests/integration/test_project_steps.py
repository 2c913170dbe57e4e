"""What single lines of a manifest, a README or a program do to the verdict."""

import pytest
from makers.repository import errors, examiner

from cudafit.model.version import Version

PROJECT = '[project]\nname = "demo"\nversion = "0"\ndependencies = ["torch"]\n'
LOCK = 'version = 1\n[[package]]\nname = "torch"\nversion = "2.8.0"\n'


@pytest.fixture
def examine(tmp_path):
    return examiner(tmp_path)


ENVIRONMENT = "channels: [conda-forge]\ndependencies:\n  - python=3.11\n"


def test_conda_installs_only_the_last_pip_section(examine):
    sections = "  - pip:\n    - torch==2.8.0\n", "  - pip:\n    - einops\n"
    (error,) = errors(examine({"environment.yml": ENVIRONMENT + "".join(sections)}))
    assert "several pip sections" in error.summary and "lacks torch" in error.effect
    assert not errors(examine({"environment.yml": ENVIRONMENT + "".join(sections[::-1])}))


@pytest.mark.parametrize(("protocol", "is_dead"), [("git", True), ("https", False)])
def test_github_no_longer_serves_its_old_protocol(examine, protocol, is_dead):
    line = f"git+{protocol}://github.com/a/b.git@v1"
    found = errors(examine({"requirements.txt": f"torch\n{line}\n"}))
    assert [each.code for each in found] == ["no-matching-wheel"] * is_dead


@pytest.mark.parametrize(("option", "fails"), [("", True), (" --no-build-isolation", False)])
def test_a_readme_builds_an_extension_where_its_framework_is_not(examine, option, fails):
    readme = f"```\npip install torch==2.8.0\npip install flash-attn{option}\n```\n"
    found = errors(examine({"README.md": readme}))
    assert [each.code for each in found] == ["build-prerequisite-missing"] * fails


def test_a_locked_release_that_the_catalog_lacks_is_not_judged_by_another(examine):
    def verdict(version):
        project = PROJECT.replace('"torch"', '"torch", "onnxruntime-gpu"')
        lock = f'{LOCK}[[package]]\nname = "onnxruntime-gpu"\nversion = "{version}"\n'
        code = "import torch, onnxruntime\n"
        return examine({"pyproject.toml": project, "uv.lock": lock, "train.py": code}).verdict

    assert (verdict("1.22.0"), verdict("1.99.0")) == ("fits", "unknown")


def test_an_extra_for_a_feature_is_no_way_out_of_the_usual_install(examine):
    project = PROJECT.replace('"torch"', '"accelerate"')
    extra = '[project.optional-dependencies]\n{} = ["torch==2.5.1"]\n'

    def verdict(name):
        readme = f"```\npip install -e .\npip install -e '.[{name}]'\n```\n"
        files = {"pyproject.toml": project + extra.format(name), "README.md": readme}
        return examine(files, "V100").verdict

    assert (verdict("vllm"), verdict("cu124")) == ("broken", "fits")


@pytest.mark.parametrize(
    ("pin", "codes"), [("", ["gpu-too-old"]), ("nvidia-cudnn-cu12==9.10.2.21", [])]
)
def test_an_extra_takes_the_newest_cudnn(examine, pin, codes):
    files = {"requirements.txt": f"jax[cuda12]==0.4.33\nchex\n{pin}", "train.py": "import jax\n"}
    assert [each.code for each in errors(examine(files, "V100"))] == codes


def test_the_extra_that_the_readme_installs_is_the_one_judged(examine):
    project = PROJECT + '[project.optional-dependencies]\nall = ["torch==2.5.1"]\n'

    def verdict(target):
        files = {"pyproject.toml": project, "README.md": f"```\npip install -e {target}\n```\n"}
        return examine(files, "RTX 5090").verdict

    assert (verdict("."), verdict("'.[all]'")) == ("fits", "broken")


@pytest.mark.parametrize(
    "call", ["optim.lr_scheduler.ReduceLROnPlateau(x, {}=True)", "profiler.profile({}=True)"]
)
def test_a_keyword_that_the_newest_framework_has_lost_rules_out_fits(examine, call):
    def verdict(keyword, requirement):
        code = f"import torch\ntorch.{call.format(keyword)}\n"
        return examine({"requirements.txt": requirement, "train.py": code}).verdict

    lost = "verbose" if "optim" in call else "use_cuda"
    assert verdict(lost, "torch") != "fits"
    assert verdict(lost, "torch==2.5.1") == verdict("eps", "torch") == "fits"


@pytest.mark.parametrize(
    ("script", "option", "verdict"),
    [
        ("import torch\n", "", "broken"),
        ("import torch\n", " --no-build-isolation", "fits"),
        ("try:\n  import torch\nexcept ImportError:\n  pass\n", "", "fits"),
    ],
)
def test_a_setup_script_cannot_import_the_framework_in_isolation(examine, script, option, verdict):
    script += "import setuptools\nsetuptools.setup(name='demo', install_requires=['torch'])\n"
    script += "def kernels():\n  return CUDAExtension('demo', ['demo.cu'])\n"
    readme = f"```\npip install .{option}\n```\n"
    files = {"setup.py": script, "demo.cu": "__global__ void add() {}\n", "README.md": readme}
    assert examine(files).verdict == verdict


@pytest.mark.parametrize(
    ("imported", "more", "is_hidden"),
    [
        ("import numpy", {}, True),
        ("from Cython.Build import cythonize", {}, True),
        ("import numpy", {"pyproject.toml": '[build-system]\nrequires = ["numpy"]'}, False),
        ("try:\n  import numpy\nexcept ImportError:\n  pass", {}, False),
        ("import utils", {"utils.py": ""}, False),
        ("import os, pkg_resources\nfrom packaging import version", {}, False),
    ],
)
def test_isolation_hides_other_packages_too(examine, imported, more, is_hidden):
    script = f"{imported}\nimport setuptools\nsetuptools.setup(install_requires=['torch'])\n"
    script += "def kernels():\n  return CUDAExtension('demo', ['demo.cu'])\n"
    files = {"setup.py": script, "demo.cu": "__global__ void add() {}\n", **more}
    findings = examine(files | {"README.md": "```\npip install .\n```\n"}).findings
    assert any("from the build" in each.summary for each in findings) == is_hidden


@pytest.mark.parametrize(
    ("name", "pins", "verdict"),
    [
        ("wikitext", "", "unknown"),
        ("wikitext", "transformers<5", "fits"),
        ("Salesforce/wikitext", "", "fits"),
        ("json", "", "fits"),
    ],
)
def test_a_data_set_needs_its_owner_with_todays_hub(examine, name, pins, verdict):
    code = f"import torch\nfrom datasets import load_dataset\nload_dataset('{name}')\n"
    files = {"requirements.txt": f"torch\ndatasets\n{pins}\n", "train.py": code}
    assert examine(files).verdict == verdict


def test_a_part_that_the_metadata_lists_does_not_undo_the_readmes_extra(examine):
    steps = "### {}\n```\npip install 'jax[{}]'\npip install .\n```\n"
    readme = "## Install\n" + steps.format("CPU-only", "cpu") + steps.format("GPU", "cuda12")
    script = "import setuptools\nsetuptools.setup(name='a', install_requires=['jax', 'jaxlib'])\n"
    files = {"setup.py": script, "README.md": readme, "train.py": "import jax\n"}
    assert examine(files).verdict == "fits"


def test_code_for_an_older_framework_that_nothing_installs_earns_no_fits(examine):
    code = "import tensorflow as tf\ntf.placeholder(tf.float32)\n"
    files = {"requirements.txt": "python-dateutil\n", "train.py": code}
    assert examine(files, "V100", driver="535.183.01", cuda=Version("12.4")).verdict == "unknown"


def test_a_readmes_lines_for_rocm_are_passed_over(examine):
    rocm = "# ROCm installs\npip install torch --index-url https://download.pytorch.org/whl/rocm7.2"
    readme = f"## Install\n```\npip install -r requirements.txt\n\n{rocm}\n```\n"
    files = {"requirements.txt": "torch\n", "README.md": readme, "train.py": "import torch\n"}
    assert examine(files).verdict == "fits"


@pytest.mark.parametrize(("script", "verdict"), [("train.py", "unknown"), ("plot.py", "fits")])
def test_a_pin_that_fails_counts_if_the_main_program_imports_it(examine, script, verdict):
    files = {
        "requirements.txt": "torch\nwandb==0.13.5\n",
        "README.md": f"```\npython {script}\npython predict.py\n```\n",
        "predict.py": "import torch\ntorch.zeros(1).cuda()\n",
        script: "import torch\nimport wandb\ntorch.zeros(1).cuda()\n",
    }
    assert examine(files).verdict == verdict


def test_the_pins_of_a_demo_are_not_the_projects(examine):
    files = {"setup.py": "import setuptools\nsetuptools.setup(name='demo', install_requires=[])\n"}
    files["gradio_demo/requirements.txt"] = "torch==1.13.0\n"
    files["README.md"] = "```\npip install -e .\npip install -r gradio_demo/requirements.txt\n```"
    assert "gpu-too-new" not in [each.code for each in examine(files, "RTX 5090").findings]


def test_a_pin_of_onnxruntime_does_not_contradict_that_of_its_gpu_build(examine):
    report = examine({"requirements.txt": "torch\nonnxruntime==1.15.1\nonnxruntime-gpu==1.22.0\n"})
    assert not any("leave no" in each.summary for each in report.findings)
    assert any(str(each) == "onnxruntime-gpu 1.22.0" for each in report.environment.packages)


@pytest.mark.parametrize(("is_held", "verdict"), [(True, "fits"), (False, "unknown")])
def test_a_wheel_file_that_the_project_lacks_is_a_doubt(examine, is_held, verdict):
    wheel = "helper-1.0-py3-none-any.whl"
    files = {"requirements.txt": f"torch\n{wheel}\n"} | ({wheel: ""} if is_held else {})
    assert examine(files).verdict == verdict


@pytest.mark.parametrize(
    ("requirements", "cuda", "cudnn", "verdict"),
    [
        ("onnxruntime-gpu==1.22.0", "12.4", None, "fits"),
        ("onnxruntime-gpu==1.22.0", "12.4", "9.1", "fits"),
        ("onnxruntime-gpu==1.22.0", "11.8", "9.1", "broken"),
        ("onnxruntime-gpu[cuda,cudnn]==1.22.0", "11.8", None, "fits"),
    ],
)
def test_onnxruntime_without_torch_needs_the_machines_libraries(
    examine, requirements, cuda, cudnn, verdict
):
    files = {"train.py": "import onnxruntime\n", "requirements.txt": requirements}
    report = examine(files, cuda=Version(cuda), cudnn=cudnn and Version(cudnn))
    assert report.verdict == verdict
    is_assumed = any("has a cuDNN" in text for text in report.environment.assumed)
    assert is_assumed == (cudnn is None and "[" not in requirements)


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "torch==2.0.1\nnumpy<2"},
        {"requirements.txt": "numpy<2", "README.md": "## Requirements\nPyTorch 1.13.1\n"},
    ],
)
def test_a_call_with_a_known_fault_counts_in_a_branch(examine, files):
    code = "import torch\ndef f(y):\n  if y.ndim:\n    return torch.stft(y, 8)\n"
    report = examine({"train.py": code} | files, "RTX 4090")
    assert any(gap.decisive and "torch.stft" in gap.text for gap in report.gaps)


@pytest.mark.parametrize("words", ["2.7 / 3.+", "2.7/3.10", "2.7 or 3.10"])
def test_the_later_of_two_pythons_in_a_readme_is_taken(examine, words):
    readme = f"## Requirements\nPython {words}\n```\npip install torch\n```\n"
    assert examine({"README.md": readme}).environment.python.version.major == 3


@pytest.mark.parametrize("line", ["numpy=1.26", "jax[cuda]>=version", "python 3.8"])
def test_a_line_that_pip_cannot_read_stops_the_install(examine, line):
    (error,) = errors(examine({"requirements.txt": f"torch==2.5.1\n{line}\n"}))
    assert (error.code, error.evidence[0].line) == ("no-matching-wheel", 2)


@pytest.mark.parametrize(("pin", "verdict"), [("atoms-torch", "unknown"), ("atoms", "broken")])
def test_an_unread_pin_that_is_named_after_the_framework_may_hold_it_back(examine, pin, verdict):
    assert examine({"requirements.txt": f"torch\n{pin}==0.5\n"}, "V100").verdict == verdict


@pytest.mark.parametrize(
    ("command", "count"), [("python setup.py install", 1), ("pip install .", 0)]
)
def test_a_setup_script_takes_releases_that_an_old_python_cannot_use(examine, command, count):
    script = "from setuptools import setup\nsetup(name='a', install_requires=['scipy', 'torch'])\n"
    files = {"setup.py": script, "README.md": f"## Install\n`{command}`\n\nPython 3.6\n"}
    found = errors(examine(files, "V100"))
    assert [each.fixes[0].commands for each in found] == [("python -m pip install .",)] * count


@pytest.mark.parametrize(("engine", "is_wrong"), [("ctranslate2\n", False), ("", True)])
def test_a_runtime_for_the_cpu_is_meant_beside_another_engine(examine, engine, is_wrong):
    files = {"train.py": "import onnxruntime\n", "requirements.txt": f"{engine}onnxruntime\n"}
    found = errors(examine(files, cuda=Version("12.4")))
    assert any(each.code == "cpu-only-build" for each in found) == is_wrong


def test_the_plan_of_a_library_has_what_its_files_install(tmp_path):
    readme = "## Install\nOn cuDNN 8, the workaround is `pip install ctranslate2==4.4.0`.\n"
    readme += '```\npip install "speech @ https://example.org/speech/master.tar.gz"\n```\n'
    listed = '[project]\nname = "speech"\ndependencies = ["ctranslate2", "onnxruntime"]\n'
    files = {"train.py": "import onnxruntime\n", "README.md": readme, "pyproject.toml": listed}
    report = examiner(tmp_path)(files, cuda=Version("12.4"))
    (engine,) = (each for each in report.environment.packages if each.build)
    assert engine.name == "ctranslate2" and engine.version != "4.4.0"
    assert report.environment.project.installation.addresses == ()


@pytest.mark.parametrize(
    ("prose", "verdict"),
    [
        ("We tested it with PyTorch 2.3.0.", "unknown"),
        ("I have tested on:\n\n- PyTorch 2.3.0", "unknown"),
        ("You need:\n\n- PyTorch 2.3.0", "broken"),
    ],
)
def test_a_release_that_was_only_tested_does_not_bind_the_reader(examine, prose, verdict):
    assert examine({"README.md": f"## Requirements\n{prose}\n"}, "RTX 5090").verdict == verdict


@pytest.mark.parametrize(
    ("code", "count"), [("import torch, neucodec\n", 1), ("import torch\n", 0)]
)
def test_an_imported_package_brings_a_companion_that_does_not_suit_the_pin(examine, code, count):
    found = errors(examine({"train.py": code, "requirements.txt": "torch==2.8.0\nneucodec\n"}))
    assert ["torchaudio" in each.summary for each in found] == [True] * count


@pytest.mark.parametrize(
    ("tag", "verdict"), [("cp311-cp311-linux_x86_64", "unknown"), ("py3-none-any", "fits")]
)
def test_a_compiled_wheel_from_an_address_was_not_read(examine, tag, verdict):
    listed = f"torch==2.5.1\nsplat @ https://example.org/splat-1.0-{tag}.whl\n"
    assert examine({"requirements.txt": listed}).verdict == verdict


@pytest.mark.parametrize(
    ("pin", "installer"), [("numpy==1.26.4", "pip"), ("numpy=1.26.4=py311_0", "conda")]
)
def test_an_exports_heading_does_not_make_a_list_condas(examine, pin, installer):
    files = {"requirements.txt": f"# $ conda create --name <env> --file <this file>\n{pin}\n"}
    assert examine(files).environment.project.installation.installer == installer
