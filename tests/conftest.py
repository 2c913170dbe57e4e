import gc
import os
import signal
import sys
import tempfile
import uuid
from itertools import chain, pairwise
from pathlib import Path

import pytest
from hypothesis import settings
from makers import linux
from makers.elf import compile_library
from makers.environment import Env
from makers.shared_probe import asking_once
from makers.systems import WINDOWS

from cudafit.host.host import Host

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")

NVIDIA = linux.SITE / "nvidia/cu13"
# Most of nvcc's time goes into the C++ headers, of which an older standard has fewer.
NVCC_FLAGS = ("-allow-unsupported-compiler", "-std=c++11")
KERNEL = """
__global__ void twice(float *x) { x[threadIdx.x] *= 2; }
extern "C" void launch(float *x) { twice<<<1, 32>>>(x); }
"""


def pytest_configure():
    # The command does the same, since searching for reference cycles often is wasted time.
    gc.set_threshold(100_000)
    if scratch := os.getenv("WINE_SCRATCH"):
        # Linux's programs can reach this folder, but not Wine's own one for temporary files.
        os.environ["TEMP"] = os.environ["TMP"] = tempfile.tempdir = str(Path(scratch))
    # A version manager's shim takes five times as long to start as the Python behind it.
    folders = os.environ["PATH"].split(os.pathsep)
    if not WINDOWS and (shims := [each for each in folders if Path(each).name == "shims"]):
        folders.insert(folders.index(shims[0]), os.path.dirname(sys._base_executable))
        os.environ["PATH"] = os.pathsep.join(folders)
    # A background job ignores these, and so would every process that a test sends them to.
    for name in ("SIGINT", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(
                number, signal.default_int_handler if name == "SIGINT" else lambda *_: None
            )


def pytest_collection_finish():
    """The modules and the tests stay to the end, so no search for cycles need go through them."""
    gc.freeze()


def pytest_runtestloop(session):
    """.ci/wine runs the suite on several machines, and each takes the next test that is left."""
    claims = os.getenv("TEST_CLAIMS")
    if not claims or session.testsfailed or session.config.option.collectonly:
        return None

    def is_mine(number):
        try:
            Path(claims, str(number)).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    # pytest must know the next test, to tell which fixtures it can end.
    mine = (item for number, item in enumerate(session.items) if is_mine(number))
    for item, following in pairwise(chain(mine, [None])):
        session.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
    return True


@pytest.fixture(autouse=True)
def own_variables(request, tmp_path_factory, monkeypatch):
    """The developer's own GPU set-up and cache stay out of the tests."""
    for name in list(os.environ):
        if name.startswith(("CUDA", "CONDA_", "VIRTUAL_ENV", "SLURM", "FORCE_COLOR", "NO_COLOR")):
            monkeypatch.delenv(name)
    # Making a tmp_path lists all the earlier ones, which thousands of small tests would pay for.
    folder = tmp_path_factory.getbasetemp() / "own" / uuid.uuid4().hex[:12]
    if "tmp_path" in request.fixturenames:
        folder = request.getfixturevalue("tmp_path")
    monkeypatch.setenv("CUDAFIT_CACHE", str(folder / "cache"))
    monkeypatch.setenv("CUDAFIT_STATE", str(folder / "state"))
    monkeypatch.setattr(Host, "ask_driver", asking_once(folder))


@pytest.fixture(scope="session")
def cc():
    linux.need("cc")


@pytest.fixture(scope="session")
def nvcc(cc, tmp_path_factory):
    """Compiles one kernel with the nvcc of NVIDIA's wheel; equal requests share a result."""
    linux.need("g++")
    folder = tmp_path_factory.mktemp("nvcc")
    (folder / "kernel.cu").write_text(KERNEL)
    built = {}

    def build(suffix, *flags):
        if (suffix, flags) not in built:
            path = folder / f"kernel{len(built)}{suffix}"
            link = ["-shared", "-Xcompiler", "-fPIC", f"-L{NVIDIA / 'lib'}"] * (suffix == ".so")
            command = [NVIDIA / "bin/nvcc", *NVCC_FLAGS, *link, *flags]
            linux.run([*command, "-o", path, folder / "kernel.cu"])
            built[suffix, flags] = path
        return built[suffix, flags]

    return build


@pytest.fixture(scope="session")
def cuobjdump(cc):
    return lambda *words: linux.run([NVIDIA / "bin/cuobjdump", *words]).stdout


@pytest.fixture(scope="session")
def driver(cc, tmp_path_factory):
    """The folder of a stand-in libcuda and NVML; makers/driver.c says how to steer them."""
    if WINDOWS:
        # Windows takes them from System32 alone, where .ci/wine has put them.
        return Path(os.environ["SYSTEMROOT"], "System32")
    folder = tmp_path_factory.mktemp("driver")
    source = (Path(__file__).parent / "makers/driver.c").read_text()
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        compile_library(folder / name, source)
    return folder


@pytest.fixture
def env(tmp_path, driver):
    return Env(tmp_path / "my env é", driver)
