"""A real venv on the stand-in driver, with miniatures of the frameworks that are laid out and
linked as the real wheels are."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from cudafit.api import check as api
from cudafit.host.host import Host
from cudafit.model.machine import MachineOverrides
from makers.command import in_process
from makers.fatbin import fatbin
from makers.machine import write
from makers.native import make_library
from makers.systems import WINDOWS

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
TAG = "py3-none-win_amd64" if WINDOWS else "py3-none-manylinux_2_28_x86_64"
LIBRARY_PATH = "PATH" if WINDOWS else "LD_LIBRARY_PATH"
_OF_WINDOWS = "SYSTEMROOT WINDIR COMSPEC PATHEXT TEMP TMP PROCESSOR_ARCHITECTURE USERPROFILE"
SYSTEM_PATH = ("/usr/bin", "/bin")
if WINDOWS:
    SYSTEM_PATH = (rf"{sys.base_prefix}\Library\bin", rf"{os.environ['SYSTEMROOT']}\System32")
GENERAL = "sm_50 sm_60 sm_70 sm_80 sm_90"


def joined(*folders):
    return os.pathsep.join(str(folder) for folder in folders if folder)


def codes(report, severity="error"):
    return [finding.code for finding in report.findings if finding.severity == severity]


def words(finding):
    texts = [finding.summary, *(fact.text for fact in finding.evidence)]
    return " ".join(
        texts + [text for fix in finding.fixes for text in (fix.summary, *fix.commands)]
    )


class Env:
    def __init__(self, prefix, driver):
        venv.create(prefix, symlinks=not WINDOWS)
        self.prefix, self.driver = prefix, driver
        self.python = prefix / ("Scripts/python.exe" if WINDOWS else "bin/python")
        self.site = next(prefix.glob("Lib/site-packages" if WINDOWS else "lib/*/site-packages"))

    def variables(self, library_path=(), **changes):
        if WINDOWS:
            system = {name: os.environ[name] for name in _OF_WINDOWS.split()}
            compiler = write(self.prefix.parent / "VC/Tools/MSVC/14.36.32532/bin/cl.exe").parent
            system["PATH"] = joined(self.python.parent, *library_path, compiler, *SYSTEM_PATH)
        else:
            inherited = os.getenv("LD_LIBRARY_PATH", "").split(":")
            system = {"LD_LIBRARY_PATH": joined(*library_path, self.driver, *inherited)}
            system["PATH"] = joined(self.python.parent, *SYSTEM_PATH)
        return (
            system
            | {
                "VIRTUAL_ENV": str(self.prefix),
                "CUDAFIT_CACHE": os.environ["CUDAFIT_CACHE"],
                "GPUS": "8.6 NVIDIA GeForce RTX 3080",
                "DRIVER": "580.65.06",
                "LEVEL": "13000",
            }
            | changes
        )

    def check(self, overrides=None, deadline=10, **changes):
        here = Host.here()
        host = Host(here.platform, here.arch, self.variables(**changes), here.cwd, deadline)
        return api.check(None, overrides or MachineOverrides(), host=host)

    def run(self, *words, **changes):
        return in_process(words, self.variables(**changes))

    def run_as_process(self, *words, **changes):
        command = [sys.executable, "-m", "cudafit", *map(str, words)]
        return subprocess.run(
            command, env=self.variables(**changes), capture_output=True, text=True
        )

    def real_load(self, path, **changes):
        """What the real loader says against opening `path`; empty if it opens."""
        command = [self.python, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", path]
        done = subprocess.run(
            command, env=self.variables(**changes), capture_output=True, text=True
        )
        return done.stderr

    def library(self, name, source="", **options):
        return make_library(self.site / name, source, **options)

    def install(self, name, version, *files, requires=(), tag=TAG, site=None):
        site = site or self.site
        info = site / f"{name.replace('-', '_')}-{version}.dist-info"
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
        write(info / "METADATA", "\n".join(lines) + "\n")
        write(info / "WHEEL", f"Tag: {tag}\n")
        rows = (
            f"{file.relative_to(site).as_posix()},sha256=x,{file.stat().st_size}\n"
            for file in files
        )
        write(info / "RECORD", "".join(rows))
        return info

    def nvidia(self, name, version, library, source="", **options):
        path = self.library(
            f"nvidia/{name}/{'bin' if WINDOWS else 'lib'}/{library}", source, **options
        )
        self.install(f"nvidia-{name}-cu12", version, path)
        return path

    def cudnn(self, folder, version, code=GENERAL):
        """cuDNN 9: a dispatcher, and parts that carry the version."""
        major, minor, patch = version.split(".")
        stated = f"const char cudnn_graph_version[4] = {{{patch}, {minor}, {major}, 0}};"
        files = [make_library(folder / "libcudnn.so.9", runpath="$ORIGIN")]
        for part in ("graph", "ops", "cnn", "adv", "heuristic", "engines_runtime_compiled"):
            options = {"fatbin": fatbin(code)} if part == "ops" else {}
            files.append(make_library(folder / f"libcudnn_{part}.so.9", stated, **options))
        return files

    def torch(self, version="2.5.1", needs=(), source="", requires=(), init=""):
        folders = ":".join(f"$ORIGIN/../../nvidia/{path.parents[1].name}/lib" for path in needs)
        cuda = self.library(
            "torch/lib/libtorch_cuda.so",
            f"int torch_{version.replace('.', '_')}; {source}",
            needs=needs,
            rpath=folders,
            fatbin=fatbin(GENERAL) * 3,
        )
        files = [
            cuda,
            self.library("torch/lib/libtorch_global_deps.so"),
            self.library(f"torch/_C{SUFFIX}", needs=[cuda], rpath="$ORIGIN/lib"),
            write(self.site / "torch/version.py", "cuda: Optional[str] = '12.4'\nhip = None\n"),
            write(self.site / "torch/__init__.py", init),
        ]
        if WINDOWS:
            # torch for Windows has NVIDIA's libraries in its own folder.
            files += (Path(shutil.copy(path, cuda.parent)) for path in needs)
        self.install("torch", version, *files, requires=requires)
        return cuda

    def tensorflow(self):
        """2.4.1, which opens the libraries of CUDA 11.0 at run time."""
        versions = {"CUDA": "11.0", "CUDART": "11.0", "CUBLAS": "11", "CUSOLVER": "10"}
        versions |= {"CURAND": "10", "CUFFT": "10", "CUSPARSE": "11", "CUDNN": "8"}
        if WINDOWS:
            versions = {key: f"64_{value.replace('.', '')}" for key, value in versions.items()}
        header = "".join(f'#define TF_{key}_VERSION "{value}"\n' for key, value in versions.items())
        core = self.library("tensorflow/libtensorflow_framework.so.2")
        module = "tensorflow/python/_pywrap_tensorflow_internal.so"
        top = self.site / "tensorflow"
        self.install(
            "tensorflow",
            "2.4.1",
            core,
            self.library(
                module,
                needs=[core],
                rpath="$ORIGIN/..",
                fatbin=fatbin("sm_50 sm_70 sm_80 compute_80"),
            ),
            write(top / "include/external/local_config_cuda/cuda/cuda/cuda_config.h", header),
            write(top / "python/platform/build_info.py", "build_info = {'is_cuda_build': True}"),
        )
