#!/usr/bin/env python3
"""Lay a Windows machine out from real win_amd64 wheels, and check it.

    python benchmarks/windows.py

TensorFlow 2.4.1 asks for cusolver64_10.dll, and the CUDA 11.8 on this machine's PATH has
cusolver64_11.dll. The exit status is 0 if cudafit finds exactly that. It downloads 2 GB into
$CUDAFIT_LAB and unpacks 5 GB for a moment. Windows's own DLLs cannot be had, so they are
stand-ins that export whatever is asked of them.
"""

import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path

from lab.lab import LAB

from cudafit.api import check as api
from cudafit.binary.pe import Pe
from cudafit.binary.source import Source
from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.render.page import Page, Terminal
from cudafit.render.report import write_report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from makers.machine import write_smi
from makers.pe import write_dll
from makers.rooted import RootedHost

TENSORFLOW = "tensorflow-gpu==2.4.1"
NVIDIA = (
    "nvidia-cublas-cu11==11.11.3.6",
    "nvidia-cuda-runtime-cu11==11.8.89",
    "nvidia-cudnn-cu11==8.9.5.29",
    "nvidia-cufft-cu11==10.9.0.58",
    "nvidia-curand-cu11==10.3.0.86",
    "nvidia-cusolver-cu11==11.4.1.48",
    "nvidia-cusparse-cu11==11.7.5.86",
)
TOOLKIT = "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v11.8/bin"


def wheel(requirement):
    folder = LAB / "wheels"
    pattern = requirement.replace("-", "_").replace("==", "-") + "-*-win_amd64.whl"
    if not any(folder.glob(pattern)):
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
        target = ["--platform", "win_amd64", "--python-version", "3.8"]
        subprocess.run([*pip, *target, "-d", folder, requirement], check=True)
    return zipfile.ZipFile(next(folder.glob(pattern)))


def lay_out(root):
    python, system, toolkit = root / "C:/Python38", root / "C:/Windows/System32", root / TOOLKIT
    wheel(TENSORFLOW).extractall(python / "Lib/site-packages")
    toolkit.mkdir(parents=True)
    for archive in map(wheel, NVIDIA):
        for name in archive.namelist():
            if name.endswith(".dll"):
                Path(archive.extract(name, root / "unpacked")).rename(toolkit / Path(name).name)
    binaries = [*toolkit.iterdir(), *python.rglob("_pywrap_tensorflow_internal.pyd")]
    asked = defaultdict(set)
    for path in binaries:
        with path.open("rb") as file:
            pe = Pe(Source(file))
            asked.update({name.lower(): asked[name.lower()] for name in pe.binary().needed})
            for symbol in pe.imports():
                asked[symbol.library.lower()].add(symbol.name)
    for name, symbols in asked.items():
        if not library_stem(name) and not name.startswith("api-ms-"):
            write_dll((python if name.startswith("python") else system) / name, exports=symbols)
    write_dll(python / "python.exe", imports={"python38.dll": []})
    write_dll(system / "nvcuda.dll")
    write_smi(system / "nvidia-smi.exe", "460.89", ("GeForce RTX 3080", "8.6"))
    path = ";".join([r"C:\Python38", r"C:\Windows\System32", TOOLKIT.replace("/", "\\")])
    return RootedHost(str(root), "windows", {"Path": path})


def main():
    LAB.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=LAB) as root:
        report = api.check(host=lay_out(Path(root)))
    page = Page(Terminal())
    write_report(page, report)
    print(page.text())
    _, build = report.environment.framework("tensorflow")
    missing = [link.name for link in build.links if link.state == "missing"]
    errors = [finding.code for finding in report.findings if finding.severity == "error"]
    return int((errors, missing) != (["cuda-library-missing"], ["cusolver64_10.dll"]))


if __name__ == "__main__":
    sys.exit(main())
