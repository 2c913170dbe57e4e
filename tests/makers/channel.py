"""What `setup` works with: a conda channel that real rattler reads, a toolkit and a repository."""

import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile

from makers import linux
from makers.machine import write

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def make_channel(folder, packages):
    """`packages` has, for each name, its version and its files."""
    records = {}
    for name, (version, files) in packages.items():
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": []}
        paths = [{"_path": path, "path_type": "hardlink"} for path in files]
        info = {"index.json": index, "paths.json": {"paths_version": 1, "paths": paths}}
        path = write(folder / f"conda-forge/noarch/{name}-{version}-0.tar.bz2")
        with tarfile.open(path, "w:bz2") as archive:
            for member, text in (
                {f"info/{k}": json.dumps(v) for k, v in info.items()} | files
            ).items():
                entry, data = tarfile.TarInfo(member), str(text).encode()
                entry.mode, entry.size = 0o755, len(data)
                archive.addfile(entry, io.BytesIO(data))
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        records[path.name] = index | {"subdir": "noarch", "size": 1000, "sha256": digest}
    write(folder / "conda-forge/noarch/repodata.json", json.dumps({"packages": records}))
    for subdir in ("linux-64", "linux-aarch64", "win-64"):
        write(folder / f"conda-forge/{subdir}/repodata.json", '{"packages": {}}')


def python_package():
    """This Python, made a virtual environment of the prefix into which it is installed."""
    base = os.path.realpath(sys.executable)
    start = f'#!/bin/bash\nexec -a "$0" {base} "$@"\n'
    settings = f"home = {os.path.dirname(base)}\ninclude-system-site-packages = false\n"
    return PYTHON, {"bin/python": start, "pyvenv.cfg": settings}


def offline_conda(folder):
    """The variables that put this Python, and empty tools, in place of conda-forge."""
    if not (folder / "conda").exists():
        names = "ninja make gxx cuda-version cuda-nvcc cuda-libraries-dev".split()
        tools = {name: ("12.4", {f"share/{name}": ""}) for name in names}
        tools |= {"cmake": ("3.31", {"share/cmake": ""}), "glm": ("1", {"include/glm/glm.hpp": ""})}
        make_channel(folder / "conda", tools | {"python": python_package()})
    channel, cache = (folder / "conda").as_uri(), str(folder / "conda-cache")
    return {"CONDA_CHANNEL_ALIAS": channel, "RATTLER_CACHE_DIR": cache}


def make_toolkit(folder):
    """NVIDIA's layout around the nvcc of its wheels. cuBLAS's header only has to be there."""
    wheels = linux.SITE / "nvidia/cu13"
    for name in ("bin", "nvvm"):
        write(folder / "version.txt", "CUDA Version 13.0.0")
        (folder / name).symlink_to(wheels / name)
    (folder / "lib64").symlink_to(wheels / "lib")
    write(folder / "include/cublas_v2.h")
    return folder


def repository(folder, files, date):
    for path, text in files.items():
        write(folder / path, text)
    dated = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{date}T12:00:00Z")
    commit = "git -c user.name=a -c user.email=a@example.org commit -qm first"
    script = f"git init -q && git add -A && {commit}"
    subprocess.run(["sh", "-c", script], cwd=folder, env=os.environ | dated, check=True)
    return folder
