"""A project is judged as its own files install it, and is fixed in those files."""

import random
import re

import pytest
from makers.machine import write
from makers.snapshot import store
from msgspec.structs import replace

from cudafit.api.plan import plan
from cudafit.api.project import project
from cudafit.api.undo import undo
from cudafit.model.environment import Environment
from cudafit.model.errors import InputError
from cudafit.model.machine import MachineOverrides
from cudafit.model.version import Version

SITE = "https://download.pytorch.org/whl"
PROJECT = '[project]\nname = "demo"\nversion = "0"\nrequires-python = ">=3.10"\n'
PIXI = '[workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\n'
CONDA = "https://example.org/conda-forge/linux-64"


def machine(gpu, driver, **more):
    return MachineOverrides((gpu,), Version(driver), "linux", "x86_64", **more)


BLACKWELL, A100 = machine("RTX 5090", "580.65.06"), machine("A100", "535.183.01")
ADA = machine("RTX 4090", "550.120")


def by_uv(tag, requirement="torch==2.9.1"):
    return (
        f'{PROJECT}dependencies = ["{requirement}"]  # mine\n\n[tool.uv.sources]\n'
        f'torch = {{ index = "own" }}\n\n[[tool.uv.index]]\nname = "own"\nurl = "{SITE}/{tag}"\n'
        "explicit = true\n"
    )


def by_poetry(tag):
    return (
        '[tool.poetry.dependencies]\npython = "^3.10"\ntorch = {version = "~2.9", source = "own"}\n'
        f'\n[[tool.poetry.source]]\nname = "own"\nurl = "{SITE}/{tag}"\npriority = "explicit"\n'
    )


def by_pdm(tag):
    return (
        f'{PROJECT}dependencies = ["torch==2.9.1"]\n\n[[tool.pdm.source]]\nname = "own"\n'
        f'url = "{SITE}/{tag}"\ninclude_packages = ["torch"]\n'
    )


def by_pipenv(tag):
    return (
        f'[[source]]\nname = "own"\nurl = "{SITE}/{tag}"\n\n'
        '[packages]\ntorch = {version = "==2.9.1", index = "own"}\n'
    )


def in_script(tag):
    lines = by_uv(tag).partition('version = "0"\n')[2].splitlines()
    return "\n".join(["# /// script", *(f"# {each}".rstrip() for each in lines), "# ///", ""])


ON_AN_INDEX = {
    "uv": ("pyproject.toml", by_uv),
    "poetry": ("pyproject.toml", by_poetry),
    "pdm": ("pyproject.toml", by_pdm),
    "pipenv": ("Pipfile", by_pipenv),
    "pixi": (
        "pixi.toml",
        (
            PIXI
            + '[pypi-dependencies]\ntorch = {{ version = "==2.9.1", index = "'
            + SITE
            + '/{}" }}\n'
        ).format,
    ),
    "pip": ("requirements.txt", f"--index-url {SITE}/{{}}\r\ntorch==2.9.1  # mine\r\n".format),
    "conda": (
        "gpu.yaml",
        f"dependencies:\n- python=3.11\n- pip:\n    - -i {SITE}/{{}}\n    - torch==2.9.1\n".format,
    ),
    "docker": (
        "Dockerfile",
        f"FROM python:3.11\nRUN pip install \\\n  torch==2.9.1 -i {SITE}/{{}}\n".format,
    ),
    "script": ("run.py", in_script),
    "readme": (
        "README.md",
        f"## Install\n```\n$ pip install torch==2.9.1 -i {SITE}/{{}}\n```\n".format,
    ),
}


@pytest.fixture(scope="module")
def nowhere(tmp_path_factory):
    return store(tmp_path_factory.mktemp("ways") / "empty.json", Environment())


@pytest.fixture
def examine(tmp_path, nowhere):
    def run(files, there, **options):
        for name, text in {"train.py": "import torch\n", **files}.items():
            write(tmp_path / "repo" / name).write_bytes(text.encode())
        return project(str(tmp_path / "repo"), replace(there, snapshot=nowhere), **options)

    return run


def errors(found):
    return [each.code for each in found.report.findings if each.severity == "error"]


def packages(found):
    return [str(each) for each in found.report.environment.packages]


@pytest.mark.parametrize("way", ON_AN_INDEX)
def test_the_index_that_a_project_names_decides_the_build(examine, way):
    name, text = ON_AN_INDEX[way]
    assert errors(examine({name: text("cpu")}, BLACKWELL)) == ["cpu-only-build"]
    assert errors(examine({name: text("cu126")}, BLACKWELL)) == ["gpu-too-new"]
    found = examine({name: text("cu128")}, BLACKWELL)
    assert (found.report.verdict, packages(found)) == ("fits", ["torch 2.9.1+cu128"])
    installer = {"script": "uv", "readme": "pip"}.get(way, way)
    own = found.report.environment.project.installation
    assert (own.installer, own.path) == (installer, name)


BROKEN = {
    **{
        way: ({name: text("cpu")}, BLACKWELL)
        for way, (name, text) in ON_AN_INDEX.items()
        if way not in ("script", "readme")
    },
    "constraints": (
        {"requirements.txt": "-c pins.txt\ntorch", "pins.txt": "torch==2.5.1"},
        BLACKWELL,
    ),
    "frozen": (
        {
            "requirements.txt": "nvidia-cublas-cu12==12.4.5.8\ntorch==2.5.1\ntorchvision==0.20.1\n"
            "triton==3.1.0\n"
        },
        BLACKWELL,
    ),
    "underneath": ({"requirements.txt": "sentence-transformers\n"}, A100),
    "numpy": ({"requirements.txt": "torch==2.1.2\nnumpy\n"}, A100),
    "channel": (
        {
            "environment.yml": "channels:\n- pytorch\ndependencies:\n- python=3.7\n"
            "- pytorch=1.6\n- cudatoolkit=10.2\n"
        },
        A100,
    ),
    "pip after conda": (
        {
            "environment.yml": "channels: [pytorch]\ndependencies:\n- pytorch\n- torchvision\n"
            "- pytorch-cuda=11.7\n- pip:\n  - accelerate==1.16.0\n"
        },
        BLACKWELL,
    ),
    "cpuonly": (
        {"environment.yml": "channels: [pytorch]\ndependencies:\n  - pytorch\n  - cpuonly\n"},
        A100,
    ),
    "pixi for no driver": ({"pixi.toml": PIXI + '[dependencies]\npytorch = "2.10.*"\n'}, A100),
    "pixi for a later driver": (
        {
            "pixi.toml": PIXI.replace('"linux-64"', '{ platform = "linux-64", cuda = "13" }')
            + '[dependencies]\npytorch = "2.10.*"\n'
        },
        A100,
    ),
    "base image": (
        {
            "Dockerfile": "FROM nvidia/cuda:12.8.1-runtime-ubuntu22.04\n"
            "RUN pip3 install torch==2.6.0\n"
        },
        ADA,
    ),
    "upstream's image": (
        {"Dockerfile": "FROM pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime\n"},
        BLACKWELL,
    ),
    "NGC": ({"Dockerfile": "FROM nvcr.io/nvidia/pytorch:23.10-py3\n"}, BLACKWELL),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_fix_makes_the_projects_own_files_fit_and_undo_takes_it_back(examine, tmp_path, case):
    files, there = BROKEN[case]
    before = examine(files, there)
    assert "--fix" in before.report.findings[0].fixes[0].commands[0]
    after = examine(files, there, agree=lambda _: True)
    assert (after.ending, after.report.verdict, errors(after)) == ("applied", "fits", [])
    now = "".join((tmp_path / "repo" / name).read_text("utf-8") for name in files)
    assert now.count("# mine") == "".join(files.values()).count("# mine")
    undo(str(tmp_path / "repo"), agree=lambda _: True)
    assert {name: (tmp_path / "repo" / name).read_bytes().decode() for name in files} == files


def uv_lock(*packages):
    return "version = 1\n" + "".join(f"\n[[package]]\n{each}\n" for each in packages)


def locked(version, site="https://example.org/simple", name="torch"):
    return f'name = "{name}"\nversion = "{version}"\nsource = {{ registry = "{site}" }}'


LOCKS = {
    "uv.lock": lambda version: uv_lock(
        'name = "demo"\nsource = { virtual = "." }\ndependencies = [{ name = "timm" }]',
        'name = "timm"\nversion = "1.0"\ndependencies = [{ name = "torch" }]',
        locked(version),
    ),
    "poetry.lock": '[[package]]\nname = "torch"\nversion = "{}"\n'.format,
    "pdm.lock": '[[package]]\nname = "torch"\nversion = "{}"\n'.format,
    "pylock.toml": '[[packages]]\nname = "torch"\nversion = "{}"\n'.format,
    "Pipfile.lock": '{{"default": {{"torch": {{"version": "=={}"}}}}}}'.format,
    "pixi.lock": (
        "version: 6\nenvironments:\n  default:\n    packages:\n      linux-64:\n"
        "      - pypi: https://example.org/torch-{}-cp311-cp311-manylinux_2_28_x86_64.whl\n"
        f"      osx-arm64:\n      - conda: {CONDA}/pytorch-2.5.1-cpu_generic_0.conda\npackages:\n"
    ).format,
}


@pytest.mark.parametrize("name", LOCKS)
def test_a_lock_file_decides_over_a_range(examine, name):
    files = {"requirements.txt": "torch\n"}
    found = examine({**files, name: LOCKS[name]("2.6.0")}, A100)
    assert (found.report.verdict, packages(found)) == ("fits", ["torch 2.6.0"])
    found = examine({name: LOCKS[name]("2.14.1")}, A100)
    assert errors(found) == ["driver-too-old"]
    assert name in found.report.findings[0].summary


def test_the_extra_that_suits_the_machine_is_named(examine):
    tags = ("cpu", "cu126", "cu128")
    sources = ", ".join(f'{{ index = "{tag}", extra = "{tag}" }}' for tag in tags)
    manifest = f'{PROJECT}dependencies = ["timm"]\n[project.optional-dependencies]\n'
    manifest += "".join(f'{tag} = ["torch==2.9.1"]\n' for tag in tags)
    manifest += f"[tool.uv.sources]\ntorch = [{sources}]\n"
    manifest += "".join(
        f'[[tool.uv.index]]\nname = "{t}"\nurl = "{SITE}/{t}"\nexplicit = true\n' for t in tags
    )
    edges = ", ".join(
        f'{{ name = "torch", version = "2.9.1+{t}", marker = "extra == \'extra-4-demo-{t}\'" }}'
        for t in tags
    )
    root = 'name = "demo"\nsource = { virtual = "." }\ndependencies = [{ name = "timm" }]\n'
    root += "[package.optional-dependencies]\n"
    root += "".join(f'{t} = [{{ name = "torch", version = "2.9.1+{t}" }}]\n' for t in tags)
    timm = f'name = "timm"\nversion = "1.0"\ndependencies = [{edges}]'
    lock = uv_lock(root, timm, *(locked(f"2.9.1+{tag}", f"{SITE}/{tag}") for tag in tags))
    for files in ({"pyproject.toml": manifest}, {"uv.lock": lock}):
        found = examine(files, machine("V100", "535.183.01"))
        assert (found.report.verdict, found.options) == ("fits", ("--extra", "cu126"))
        assert found.plan.commands[-1] == "uv sync --extra cu126"
    assert examine({}, machine("RTX 5090", "570.133.07")).options == ("--extra", "cu128")


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ("sys_platform == 'linux'", "torch 2.9.1+cu130"),
        ("sys_platform == 'win32' or sys_platform == 'darwin'", "torch 2.9.1"),
        (
            "sys_platform == 'linux' and platform_machine == 'aarch64' or os_name == 'nt'",
            "torch 2.9.1",
        ),
    ],
)
def test_a_source_holds_only_where_its_marker_does(examine, marker, expected):
    text = by_uv("cu130").replace('"own" }', f'"own", marker = "{marker}" }}')
    assert packages(examine({"pyproject.toml": text}, BLACKWELL)) == [expected]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        # pip takes the highest version of all its indexes, and that is PyPI's.
        ({"requirements.txt": f"--extra-index-url {SITE}/cu121\ntorch"}, ["driver-too-old"]),
        ({"requirements.txt": f"--index-url {SITE}/cu121\ntorch"}, []),
        ({"requirements.txt": f"--index-url {SITE}/cu121\ntorch==2.9.1"}, ["no-matching-wheel"]),
        ({"requirements.txt": "torch", "README.md": f"`pip install torch -i {SITE}/cu121`"}, []),
        ({"requirements.txt": "torch", "README.md": "`conda create -n a python=3.8`"}, []),
        ({"requirements.txt": "jax", "train.py": "import jax"}, ["cpu-only-build"]),
        ({"requirements.txt": "jax[cuda12]", "train.py": "import jax"}, []),
        ({"README.md": "## Requirements\nPyTorch 1.4"}, ["gpu-too-new"]),
        ({"README.md": "## Requirements\nPyTorch 1.4~1.13"}, []),
        (
            {
                "Dockerfile": "FROM python:3.11\nRUN cd / && pip install torch==2.6.0\n"
                f'RUN if [ -n "$CPU" ]; then pip install torch==2.5.1 -i {SITE}/cpu; fi'
            },
            [],
        ),
        (
            {"requirements.txt": "jax\ntensorflow[and-cuda]", "train.py": "import jax"},
            ["cpu-only-build"],
        ),
        (
            {
                "requirements.txt": "torch==2.6.0",
                "README.md": "`pip install .`",
                "setup.cfg": "[options]\ninstall_requires = torch",
            },
            ["driver-too-old"],
        ),
        ({"requirements.txt": f"{SITE}/cu124/torch-2.5.1-cp311-cp311-linux_x86_64.whl"}, []),
        # The image's own libcuda serves a data-centre GPU on a driver that it admits.
        (
            {
                "Dockerfile": "FROM nvidia/cuda:13.0.1-base-ubuntu24.04\n"
                "RUN pip install torch==2.11.0"
            },
            [],
        ),
        (
            {
                "Dockerfile": "FROM python:3.11\nRUN pip install tensorflow",
                "train.py": "import tensorflow",
            },
            ["cuda-library-missing"],
        ),
    ],
)
def test_what_an_installer_takes_on_driver_535(examine, files, expected):
    found = examine(files, A100)
    assert (errors(found), found.report.verdict) == (expected, "broken" if expected else "fits")


def test_a_pinned_tensorflow_needs_its_own_cuda_unless_conda_brings_it(examine):
    there = machine("V100", "460.91.03", cuda=Version("11.2"))
    files = {"train.py": "import tensorflow", "requirements.txt": "tensorflow-gpu==1.13.1"}
    assert errors(examine(files, there)) == ["cuda-library-missing"]
    files["README.md"] = "## Setup\n    conda install cudatoolkit=10.0 cudnn=7.6\n"
    assert errors(examine(files, there)) == []


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"pyproject.toml": by_uv("nightly/cu128", "torch")}, "whose builds are not known"),
        (
            {"Dockerfile": "FROM example/base\nRUN pip install torch==2.9.1"},
            "contents are not known",
        ),
        ({"pyproject.toml": by_uv("cu128").replace("= true", "= yes")}, "line 13"),
        ({"environment.yml": "dependencies:\n- pytorch\n  - a: b: c"}, "line 3"),
        ({"setup.py": "setup(name='a', install_requires=['torch'] + more())"}, "could not be read"),
        ({"requirements.txt": "torch\ngit+https://example.org/tool.git@main"}, "requires today"),
    ],
)
def test_what_is_not_understood_is_unknown_and_is_named(examine, files, said):
    report = examine(files, BLACKWELL).report
    assert report.verdict == "unknown"
    assert said in " ".join(gap.text for gap in report.gaps if gap.decisive)


def test_the_plan_has_the_whole_list_and_asks_no_index_for_what_the_repository_holds(examine):
    files = {
        "environment.yml": "channels: [pytorch]\ndependencies:\n- pytorch=2.5.1\n- ffmpeg\n- pip:\n"
        "  - einops==0.7.0\n  - git+https://example.org/tool.git\n",
        "setup.py": "setup(name='demo', install_requires=['tqdm', 'lab-layers'])",
        "parts/layers/setup.py": "setup(name='lab-layers', install_requires=['ftfy'])",
        "README.md": "# Demo\n## Install\n```\npip install demo\npip install omegaconf\n```",
        "train.py": "import torch, yaml, unheard_of\n",
    }
    found = examine(files, A100)
    words = " ".join(found.plan.commands).split()
    assert {"ffmpeg", "einops==0.7.0", "tqdm", "ftfy", "omegaconf", "pyyaml"} <= set(words)
    assert not {"lab-layers", "demo", "unheard_of", "unheard-of"} & set(words)
    assert "parts/layers" in " ".join(words) and "git+https://example.org/tool.git" in words
    assert "unheard_of" in found.report.findings[0].summary


@pytest.mark.parametrize("name", ["uv.lock", "pyproject.toml", "environment.yml", "."])
def test_plan_takes_any_manifest_or_a_folder(tmp_path, nowhere, name):
    write(tmp_path / "uv.lock", LOCKS["uv.lock"]("2.6.0"))
    write(tmp_path / "pyproject.toml", by_uv("cpu", "torch==2.6.0"))
    write(tmp_path / "environment.yml", "dependencies:\n- pytorch=2.6.0")
    there = replace(A100, snapshot=nowhere)
    assert dict(plan([], there, files=[str(tmp_path / name)]).components)["torch"] == "2.6.0"
    write(tmp_path / "pixi.toml", "\n[a")
    with pytest.raises(InputError, match=r"pixi\.toml.*not valid TOML"):
        plan([], there, files=[str(tmp_path / "pixi.toml")])


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_manifest_never_ends_the_command(examine, tmp_path, seed):
    """Values of the wrong type, lost lines and stray characters, through reading and --diff."""
    chance = random.Random(seed)
    samples = [each for files, _ in BROKEN.values() for each in files.items()]
    samples += ((name, text("2.14.1")) for name, text in LOCKS.items())
    strays = ['""', "[]", "{}", "1", "true", '["a"]', "[{}]", '"\\u0000"', "'", "=", "\n", "@", ";"]
    for name, text in chance.sample(samples, 8):
        pieces = re.split(r'("[^"\n]*"|\{[^{}\n]*\}|\[[^][\n]*\]|\s+)', text)
        pieces[chance.randrange(len(pieces))] = chance.choice(strays)
        found = examine({name: "".join(pieces)}, BLACKWELL, diff=True)
        assert (found.report.verdict == "broken") == bool(errors(found))
        (tmp_path / "repo" / name).unlink()


def test_a_plan_leaves_out_the_libraries_of_the_build_that_it_replaces(examine):
    frozen = "torch==2.4.0\ntriton==3.0.0\nnvidia-cublas-cu12==12.1.3.1\nnvidia-ml-py==12.560.30\n"
    found = examine({"requirements.txt": frozen}, BLACKWELL, diff=True)
    assert {pin.name for pin in found.plan.setup.pins} == {"torch", "nvidia-ml-py"}
    kept = found.project_fix.edits[0].new.decode()
    assert [name for name in ("triton", "cublas", "ml-py") if name in kept] == ["ml-py"]


def test_a_plan_is_found_where_only_the_usual_python_is_sure_to_fit(examine):
    pins = "torch>=2.5.1,<2.16\ntorchvision>=0.20.1\nnumpy>=1.24.4\nscipy==1.14.0\ntriton==3.0.0\n"
    assert examine({"requirements.txt": pins}, BLACKWELL).plan.possible
