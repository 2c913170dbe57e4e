"""verify, with real child processes: the real ONNX Runtime on the CPU, a driver that emulates the
launch, and a CuPy that is NumPy."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest
from conftest import NVIDIA
from makers import linux
from makers.elf import compile_library
from makers.environment import GENERAL, SUFFIX, Env, codes, words
from makers.fatbin import fatbin
from makers.machine import write, write_script
from makers.native import make_library
from makers.systems import PATIENCE, WINDOWS, linux_only

from cudafit.api.verify import verify
from cudafit.host.host import Host
from cudafit.model.errors import InputError

MAKERS = Path(__file__).parents[1] / "makers"
OUR_SITE = Path(sysconfig.get_path("platlib"))
CRASH = "os.kill(os.getpid(), __import__('signal').SIGILL)"
if WINDOWS:
    CRASH = (
        "import ctypes; ctypes.windll.kernel32.TerminateProcess(ctypes.c_void_p(-1), 0xC000001D)"
    )
CUPY = """
import ctypes, os, types
from numpy import add, asarray, asarray as asnumpy, dot, linalg
ctypes.CDLL(os.path.join(__path__[0], "_core", {core!r}))
cuda = types.SimpleNamespace(Device=lambda index: types.SimpleNamespace(use=lambda: None))
"""
# Spoils the product of the real ONNX Runtime.
PLANT = """
import os, signal, time, onnxruntime
real = onnxruntime.InferenceSession.run
def run(self, names, feed):
    results = real(self, names, feed)
    if feed["a"].ndim == 2:
        {fault}
    return results
onnxruntime.InferenceSession.run = run
"""


@pytest.fixture(scope="session")
def driver(driver, tmp_path_factory):
    if WINDOWS:
        return driver
    folder = tmp_path_factory.mktemp("running-driver")
    flags = ["-I", NVIDIA / "include", MAKERS / "kernels.c"]
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        compile_library(folder / name, (MAKERS / "driver.c").read_text(), flags=flags)
    return folder


def lend(env: Env, *patterns):
    for path in (path for pattern in patterns for path in OUR_SITE.glob(pattern)):
        if WINDOWS:
            linux.run(["ln", "-s", linux.real(path), env.site / path.name])
        else:
            (env.site / path.name).symlink_to(path)


def with_cupy(env, more=""):
    lend(env, "numpy*")
    nvrtc = env.nvidia("cuda_nvrtc", "12.4.127", "libnvrtc.so.12")
    if WINDOWS:
        nvrtc = env.library("cupy/_core/libnvrtc.so.12")
    core = env.library(
        f"cupy/_core/core{SUFFIX}",
        needs=[nvrtc],
        runpath="$ORIGIN/../../nvidia/cuda_nvrtc/lib",
        fatbin=fatbin(GENERAL),
    )
    init = write(env.site / "cupy/__init__.py", CUPY.format(core=core.name) + more)
    env.install("cupy-cuda12x", "13.6.0", core, init)
    return nvrtc


def verified(env, device="gpu", timeout=60, **changes):
    here = Host.here()
    host = Host(here.platform, here.arch, env.variables(**changes), here.cwd)
    return verify(device=device, timeout=timeout, host=host)


def results(result, index=-1):
    return {
        probe.name: probe.result for probe in result.report.environment.probe_runs[index].probes
    }


def all_codes(result):
    return [f.code for root in result.report.findings for f in (root, *root.consequences)]


def test_a_healthy_stack_is_verified(env):
    nvrtc = with_cupy(env)
    hindrances = {"CUDA_DISABLE_PTX_JIT": "1", "PYTHONSAFEPATH": "1"}
    done = env.run_as_process("verify", "--json", "--strict", **hindrances)
    document = json.loads(done.stdout)
    assert (done.returncode, document["verdict"], document["verified"]) == (0, "fits", True)
    alone, cupy = document["trials"]
    assert [probe["name"] for probe in alone["probes"]] == ["start", "kernel"]
    assert cupy["gpu"] == {"index": 0, "name": "NVIDIA GeForce RTX 3080"}
    assert [probe["name"] for probe in cupy["probes"]][-2:] == ["solver", "half-product"]
    (library,) = (each for each in cupy["libraries"] if each["name"] == nvrtc.name)
    assert Path(library["loaded"]) == Path(library["predicted"]) == nvrtc and library["agrees"]
    assert "Verified: cupy computed the right numbers on GPU 0" in env.run("verify").stdout
    assert not list((env.site / "cupy").rglob("*.pyc"))


def test_the_driver_alone_verifies_nothing(env):
    result = verified(env)
    assert results(result) == {"start": "passed", "kernel": "passed"}
    assert (result.report.verdict, result.verified) == ("unknown", False)


@pytest.mark.parametrize(
    ("fault", "outcome", "code"),
    [
        ("nan", "nan", "wrong-result"),
        ("wrong", "wrong", "wrong-result"),
        ("sigill", "crashed", "run-failed"),
        ("full", "error", "out-of-memory"),
        ("unsupported", "error", "driver-unavailable"),
    ],
)
def test_a_kernel_that_goes_wrong(env, fault, outcome, code):
    result = verified(env, KERNEL=fault)
    assert results(result)["kernel"] == outcome
    assert result.report.verdict == "broken" and code in all_codes(result)


def test_a_flood_of_output_neither_blocks_nor_forges_a_result(env):
    assert results(verified(env, KERNEL="flood")) == {"start": "passed", "kernel": "passed"}


def test_each_gpu_is_tried_apart_and_a_hung_one_only_once(env):
    with_cupy(env)
    gpus = "5.2 GTX 970;8.6 RTX 3080;8.6 RTX 3090"
    chosen = {"CUDA_VISIBLE_DEVICES": "0,2,1", "ON_GPU": "2"}
    result = verified(env, timeout=4 * PATIENCE, GPUS=gpus, KERNEL="hang", **chosen)
    probe_runs = result.report.environment.probe_runs
    assert [(t.engine, t.gpu, t.passed) for t in probe_runs] == [
        ("driver", 0, True),
        ("driver", 1, False),
        ("driver", 2, True),
        ("cupy", 0, True),
        ("cupy", 2, True),
    ]
    assert "half-product" not in results(result, 3) and "half-product" in results(result, 4)
    assert "hangs" in result.report.findings[0].summary and not result.verified
    assert "use only GPU 0 (GTX 970) or GPU 2" in words(result.report.findings[0])


def test_a_framework_that_works_spares_a_driver_that_cannot_compile(env):
    with_cupy(env)
    result = verified(env, KERNEL="unsupported")
    assert codes(result.report, "warning") == ["driver-unavailable"]
    assert (result.report.verdict, result.verified) == ("unknown", False)


def test_half_precision_alone_may_be_wrong(env):
    with_cupy(env, "dot = lambda a, b: a @ b * (float('nan') if a.dtype == 'float16' else 1)")
    [finding] = verified(env).report.findings
    assert finding.code == "wrong-result" and "float32" in words(finding)


def test_another_copy_than_the_predicted_one_is_shown(env, tmp_path):
    predicted = with_cupy(env)
    other = make_library(tmp_path / "elsewhere/libnvrtc.so.12")
    write(env.site / "sitecustomize.py", f"import ctypes; ctypes.CDLL({str(other)!r})")
    text = " ".join(env.run("verify").stdout.split())
    assert f"DIFFERS {other}, not {predicted}".lower() in text.lower()


def test_a_silent_fall_back_is_an_error_and_goes_under_its_cause(env):
    cuda = "class cuda:\n    is_available = init = staticmethod(bool)\ndevice = None\n"
    env.torch(init=cuda)
    write(env.site / "torch/nn/functional.py")
    result = verified(env)
    assert results(result) == {"import": "passed", "device": "fell-back"}
    assert result.report.findings[0].summary == "torch falls back to the CPU"
    too_new = verified(env, GPUS="12.0 NVIDIA GeForce RTX 5090")
    assert codes(too_new.report) == ["gpu-too-new"] and "run-failed" in all_codes(too_new)


def test_the_output_of_a_failed_probe_names_the_cause(env):
    with_cupy(env, "def dot(a, b): raise RuntimeError('CUDA error: out of memory')")
    result = verified(env)
    assert results(result)["solver"] == "passed"
    assert codes(result.report) == ["out-of-memory"] and "run-failed" in all_codes(result)


@pytest.mark.parametrize(
    ("ending", "outcome"), [("raise SystemExit(0)", "error"), (CRASH, "crashed")]
)
def test_an_import_that_ends_the_process_is_no_pass(env, ending, outcome):
    with_cupy(env, ending)
    result = verified(env, GPUS="8.6 RTX 3080;8.6 RTX 3080")
    assert results(result) == {"import": outcome}
    assert len(result.report.environment.probe_runs) == 3 and result.report.verdict == "broken"


def test_a_python_that_cannot_start_is_blamed_itself(env):
    with_cupy(env)
    write(env.site / "sitecustomize.py", "import os; os._exit(3)")
    result = verified(env)
    assert (
        results(result, 0) == {"python": "error"} and len(result.report.environment.probe_runs) == 1
    )
    assert "status 3" in words(result.report.findings[0])


def test_onnxruntime_passes_on_the_cpu_whatever_the_driver(env):
    lend(env, "numpy*", "onnxruntime*")
    done = env.run("verify", "--device", "cpu", "--json", CUDA_ERROR="803")
    document = json.loads(done.stdout)
    assert (done.returncode, document["findings"]) == (0, [])
    assert (document["passed"], document["verified"]) == (True, False)
    assert document["trials"][0]["probes"][-1]["name"] == "convolution"


@pytest.mark.parametrize(
    ("fault", "outcome", "code"),
    [
        ("results[0][3, 5] = float('nan')", "nan", "wrong-result"),
        ("results[0] *= 1.01", "wrong", "wrong-result"),
        ("results[0] = results[0][1:]", "wrong", "wrong-result"),
        (CRASH, "crashed", "cpu-unsupported"),
        ("time.sleep(600)", "hung", "run-failed"),
    ],
)
def test_planted_faults_are_reported_as_what_they_are(env, fault, outcome, code):
    lend(env, "numpy*", "onnxruntime*")
    write(env.site / "sitecustomize.py", PLANT.format(fault=fault))
    result = verified(env, "cpu", timeout=5 * PATIENCE if outcome == "hung" else 60)
    assert results(result)["product"] == outcome
    assert codes(result.report) == [code]


def test_a_cpu_build_is_not_tried_on_the_gpu(env):
    lend(env, "numpy*", "onnxruntime*")
    result = verified(env)
    assert codes(result.report) == ["cpu-only-build"] and not result.passed
    with_cupy_too = Env(env.prefix.with_name("both"), env.driver)
    lend(with_cupy_too, "onnxruntime*")
    with_cupy(with_cupy_too)
    result = verified(with_cupy_too)
    assert result.verified and "not tried" in result.report.gaps[-1].text


@linux_only("signals")
def test_ctrl_c_leaves_no_probe_behind(env, tmp_path):
    note = tmp_path / "pid"
    with_cupy(env, f"os.symlink(str(os.getpid()), {str(note)!r}); import time; time.sleep(600)")
    command = [sys.executable, "-m", "cudafit", "verify"]
    with subprocess.Popen(
        command,
        env=env.variables(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as cudafit:
        while not note.is_symlink() and cudafit.poll() is None:
            time.sleep(0.05)
        cudafit.send_signal(signal.SIGINT)
    assert cudafit.returncode == 130
    assert not Path("/proc", os.readlink(note)).exists()


def test_a_program_that_is_no_python_is_not_taken_for_a_bad_driver(env, tmp_path):
    program = write_script(tmp_path / "bin/python", "echo hello")
    done = env.run("verify", "--python", program)
    assert done.returncode == 1 and "this Python cannot run the probes" in done.stdout


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf")])
def test_a_senseless_timeout_is_refused(timeout):
    with pytest.raises(InputError, match="--timeout"):
        verify(timeout=timeout)


@linux_only("Linux's nvcc")
def test_the_tests_for_a_real_gpu_pass_on_the_stand_in(env, tmp_path):
    with_cupy(env)
    own = {"GPU_RECORDINGS": str(tmp_path / "out"), "GPU_PYTHON": str(env.python)}
    command = [sys.executable, "-m", "pytest", "--noconftest", MAKERS.parent / "gpu"]
    done = subprocess.run(command, env=env.variables(**own), capture_output=True, text=True)
    assert "4 passed" in done.stdout, done.stdout
    assert json.loads((tmp_path / "out/verify.json").read_text())["verified"]
