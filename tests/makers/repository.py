"""Writes a small repository, and judges it for a described machine."""

from cudafit.api.project import project
from cudafit.model.environment import Environment
from cudafit.model.machine import MachineOverrides
from cudafit.model.version import Version
from makers.machine import write
from makers.snapshot import store


def examiner(tmp_path):
    def run(files, gpu="A100", driver="580.65.06", **stated):
        for name, text in {"train.py": "import torch\n", **files}.items():
            write(tmp_path / "repo" / name, text)
        nowhere = store(tmp_path / "empty.json", Environment())
        there = MachineOverrides(
            (gpu,), Version(driver), "linux", "x86_64", snapshot=nowhere, **stated
        )
        return project(str(tmp_path / "repo"), there).report

    return run


def errors(report):
    return [each for each in report.findings if each.severity == "error"]
