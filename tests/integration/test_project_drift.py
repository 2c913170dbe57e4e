"""Old pins and old code beside today's releases of what a project leaves open."""

import os
import shutil
import subprocess

import pytest
from makers.machine import write
from makers.snapshot import store

from cudafit.api.project import project
from cudafit.model.environment import Environment
from cudafit.model.machine import MachineOverrides
from cudafit.model.version import Version

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
LOCK = 'version = 1\n[[package]]\nname = "torch"\nversion = "2.8.0"\n'


@pytest.fixture
def examine(tmp_path):
    def run(listed, code, python="3.11", commits=(), files=None):
        folder = tmp_path / "repo"
        every = {"requirements.txt": "\n".join(listed.split()), **(files or {})}
        for name, text in {"train.py": f"import torch\n{code}\n", **every}.items():
            write(folder / name, text)
        for day in commits:
            commit(folder, day)
        nowhere = store(tmp_path / "empty.json", Environment())
        machine = (("A100",), Version("580.65.06"), "linux", "x86_64")
        there = MachineOverrides(*machine, python=Version(python), snapshot=nowhere)
        return project(str(folder), there).report

    return run


def commit(folder, day):
    with open(folder / "train.py", "a") as file:
        file.write("\n")
    dates = {f"GIT_{who}_DATE": f"{day}T12:00:00Z" for who in ("AUTHOR", "COMMITTER")}
    git = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", day]):
        subprocess.run([*git, *words], env=os.environ | dates, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("listed", "code", "verdict"),
    [
        ("datasets==2.12.0", "import datasets", "broken"),
        ("datasets==2.12.0 pyarrow==12.0.0", "import datasets", "fits"),
        ("datasets==2.12.0 little-known", "import datasets", "unknown"),
        ("datasets==3.6.0", "import datasets", "fits"),
        ("tensorboard==2.3.0", "import torch.utils.tensorboard", "broken"),
        ("tensorboard==2.3.0", "import os", "unknown"),
        ("opencv-python==4.8.1.78", "import cv2", "broken"),
        ("opencv-python==4.8.1.78 numpy<2", "import cv2", "fits"),
        ("opencv-python==4.8.1.78 scipy==1.10.1", "import cv2", "fits"),
        ("opencv-python==4.8.1.78 little-known==1", "import cv2", "unknown"),
        ("opencv-python==4.8.1.78", "def show():\n  import cv2", "fits"),
        ("librosa==0.6.3", "import librosa", "unknown"),
        ("gradio==5.4.0", "import gradio", "broken"),
        ("gradio==5.4.0 transformers==4.46.3", "import gradio", "fits"),
    ],
)
def test_a_pin_that_does_not_cap_what_it_brings(examine, listed, code, verdict):
    assert examine(f"torch==2.5.1 {listed}", code).verdict == verdict


def test_the_fix_and_the_plan_set_the_limit(examine):
    report = examine("torch==2.5.1 opencv-python==4.8.1.78", "import cv2")
    assert report.findings[0].fixes[0].summary == "require numpy<2 in requirements.txt"
    assert "numpy<2" in map(str, report.environment.project.requirements)


def test_an_old_python_gets_no_release_that_is_too_new(examine):
    assert examine("torch==2.4.1 opencv-python==4.8.1.78", "import cv2", "3.8").verdict == "fits"


@pytest.mark.parametrize(("python", "verdict"), [("3.11", "fits"), ("3.12", "unknown")])
def test_an_environment_keeps_its_first_setuptools(examine, python, verdict):
    assert examine("torch==2.5.1 gradio==3.16.2", "import gradio", python).verdict == verdict


@needs_git
@pytest.mark.parametrize(
    ("listed", "module", "day", "verdict"),
    [
        ("torch", "os", "2021-05-01", "fits"),
        ("torch", "os; torch.load(path)", "2021-05-01", "unknown"),
        ("torch>=2", "os; next(batches); torch.nn.Linear(1, 1, bias=False)", "2021-05-01", "fits"),
        (
            "torch torchvision",
            "torchvision.utils as u; u.make_grid(range=1)",
            "2021-05-01",
            "unknown",
        ),
        ("torch", "os", "2024-05-01", "fits"),
        ("torch==2.5.1 tqdm", "tqdm", "2021-05-01", "fits"),
        ("torch==2.5.1 little-known", "little_known", "2023-05-01", "unknown"),
        ("torch==2.5.1 little-known", "little_known", "2026-05-01", "fits"),
        ("torch==2.5.1 little-known", "os", "2023-05-01", "fits"),
        ("torch==2.5.1 little-known==1.0", "little_known", "2023-05-01", "fits"),
        ("torch==2.8.0 transformers", "transformers", "2025-09-01", "unknown"),
        ("torch==2.8.0 transformers<5", "transformers", "2025-09-01", "fits"),
        ("torch==2.8.0 transformers", "transformers", "2026-09-01", "fits"),
        ("torch==2.5.1 seaborn numpy<2 open3d==0.18.0", "os", "2023-05-01", "fits"),
    ],
)
def test_code_from_long_before_the_releases_that_it_gets(examine, listed, module, day, verdict):
    assert examine(listed, f"import {module}", commits=[day]).verdict == verdict


@needs_git
def test_one_late_patch_does_not_make_a_project_new(examine):
    report = examine("torch", "loss.data[0]", commits=["2021-04-01", "2021-05-01", "2026-05-01"])
    assert [gap.text[:27] for gap in report.gaps if gap.decisive] == ["The code dates from 2021-05"]


@needs_git
def test_a_lock_file_leaves_no_doubt_about_age(examine):
    assert (
        examine("torch", "loss.data[0]", commits=["2021-05-01"], files={"uv.lock": LOCK}).verdict
        == "fits"
    )


def test_a_damaged_history_gives_no_date(examine):
    assert examine("torch", "", files={".git/HEAD": "nothing"}).environment.project.written is None


@pytest.mark.parametrize(
    ("listed", "verdict"),
    [
        ("torchaudio", "broken"),
        ("torchaudio torchcodec", "fits"),
        ("torch==2.10.0 torchaudio==2.10.0 torchcodec", "broken"),
        ("torchaudio==2.8.0", "fits"),
    ],
)
def test_a_name_that_needs_another_package_in_later_releases(examine, listed, verdict):
    assert examine(f"torch {listed}", "import torchaudio\ntorchaudio.load").verdict == verdict
