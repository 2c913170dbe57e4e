"""A folder of small real wheels, and an environment that real uv fills from it alone."""

import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from uv import find_uv_bin

from makers.command import in_process
from makers.environment import Env, joined
from makers.machine import write, write_program
from makers.systems import WINDOWS

TAG = "py3-none-any"
_UV_ON_WINDOWS = """
import os, subprocess, sys, time
if sys.argv[1] == "pip":
    with open({pid!r} + ".new", "w") as file:
        file.write(str(os.getpid()))
    os.replace({pid!r} + ".new", {pid!r})
    while os.path.exists({gate!r}):
        time.sleep(0.02)
sys.exit(subprocess.call([{uv!r}, *sys.argv[1:]]))
"""


def make_wheel(folder, name, version, files, requires=(), tag=TAG, entry_points=None):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    members = dict(files) | {
        f"{info}/METADATA": "\n".join([*lines, *(f"Requires-Dist: {r}" for r in requires), ""]),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    if entry_points:
        members[f"{info}/entry_points.txt"] = entry_points
    record = "".join(f"{member},,{len(data)}\n" for member, data in members.items())
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{info.removesuffix('.dist-info')}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, data in members.items():
            wheel.writestr(member, data)
    return path


def from_pytorch(version, cuda):
    """On Windows, the builds for CUDA come from PyTorch's own index, and say so in the version."""
    return f"{version}+{cuda}" if WINDOWS else version


def torch_files(folder, driver):
    """The files of a miniature torch 2.6.0 for CUDA 12.4."""
    scratch = Env(folder, driver)
    scratch.torch("2.6.0")
    paths = (path for path in (scratch.site / "torch").rglob("*") if path.is_file())
    return {path.relative_to(scratch.site).as_posix(): path.read_bytes() for path in paths}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


class DatedIndex:
    def __init__(self, folder):
        self.folder = folder
        for name in ("pip", "setuptools", "wheel"):
            self.add(name, "1.0", "2015-01-01")

    def add(self, name, version, date, files=None, **options):
        files = files or {f"{name.replace('-', '_')}/__init__.py": f"version = {version!r}\n"}
        path = make_wheel(self.folder / name, name, version, files, **options)
        with (self.folder / name / "index.html").open("a") as page:
            page.write(
                f'<a href="{path.name}" data-upload-time="{date}T12:00:00Z">{path.name}</a>\n'
            )

    def variables(self):
        cache = str(self.folder.parent / "uv-cache")
        return {
            "UV_DEFAULT_INDEX": self.folder.as_uri(),
            "UV_CACHE_DIR": cache,
            "UV_NO_CONFIG": "1",
        }


class Site:
    """`uv` on PATH is the real one. It leaves its process id, and waits while `gate` exists."""

    def __init__(self, folder, env, python=sys.executable):
        self.env, self.folder, self.python = env, folder, python
        self.index, self.state = folder / "index", folder / "state"
        self.gate, self.pid = folder / "gate", folder / "pid"
        self.index.mkdir()
        if WINDOWS:
            names = {"pid": str(self.pid), "gate": str(self.gate), "uv": find_uv_bin()}
            write_program(folder / "bin/uv", _UV_ON_WINDOWS.format(**names))
            return
        script = f"""#!/bin/sh
            [ "$1" = pip ] && echo $$ >'{self.pid}.new' && mv '{self.pid}.new' '{self.pid}'
            while [ "$1" = pip ] && [ -e '{self.gate}' ]; do sleep 0.02; done
            exec '{find_uv_bin()}' "$@"
        """
        write(folder / "bin/uv", script).chmod(0o755)

    def variables(self, **changes):
        settings = f'no-index = true\nfind-links = ["{self.index.as_posix()}"]\n'
        own = {
            "PATH": joined(
                self.env.python.parent, self.folder / "bin", self.env.variables()["PATH"]
            ),
            "HOME": str(self.folder),
            "CUDAFIT_STATE": str(self.state),
            "UV_CONFIG_FILE": str(write(self.folder / "uv.toml", settings)),
            "UV_CACHE_DIR": str(self.folder / "uv-cache"),
            "UV_LINK_MODE": "copy",
            "UV_OFFLINE": "1",
            "PYTHONIOENCODING": "utf-8",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.index),
        }
        return self.env.variables(**own | changes)

    def wheel(self, name, version, files=None, **options):
        files = files or {f"{name}/__init__.py": f"__version__ = {version!r}\n"}
        return make_wheel(self.index, name, version, files, **options)

    def install(self, *words):
        command = [find_uv_bin(), "pip", "install", "-q", "--no-deps", *words]
        subprocess.run(command, env=self.variables(), check=True)

    def start(self, *words, stdin=subprocess.DEVNULL, **changes):
        return subprocess.Popen(
            [self.python, "-m", "cudafit", *map(str, words)],
            env=self.variables(**changes),
            cwd=self.folder,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def run(self, *words, **changes):
        if self.python != sys.executable:
            return self.run_as_process(*words, **changes)
        return with_said(in_process(words, self.variables(**changes), self.folder))

    def run_as_process(self, *words, **changes):
        return finished(self.start(*words, **changes))

    def held_at_the_installer(self, *words, **changes):
        """cudafit, with uv started and waiting for `gate` to go."""
        self.gate.touch()
        self.pid.unlink(missing_ok=True)
        process = self.start(*words, **changes)
        wait_for(lambda: self.pid.exists() or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        return process

    def contents(self):
        """Every file in the environment that a package brought."""
        own = ("RECORD", "INSTALLER", "REQUESTED", "uv_cache.json", ".lock")
        paths = (path for path in self.env.prefix.rglob("*") if not path.is_symlink())
        return {
            path.relative_to(self.env.prefix).as_posix(): path.read_bytes()
            for path in paths
            if path.is_file() and path.name not in own and path.suffix != ".pyc"
        }

    def records(self):
        return list(Path(self.state).glob("undo/*"))


def finished(process):
    output, errors = process.communicate(timeout=120)
    return with_said(subprocess.CompletedProcess(process.args, process.returncode, output, errors))


def with_said(done):
    """`said` has both streams, with the lines that the terminal's width broke joined again."""
    done.said = " ".join(f"{done.stderr} {done.stdout}".split())
    assert "Traceback" not in done.stderr
    return done
