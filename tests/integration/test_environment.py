"""From real binaries in a real venv to a verdict."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from makers.elf import compile_library
from makers.environment import GENERAL, SUFFIX, codes, words
from makers.fatbin import fatbin
from makers.machine import write
from makers.native import make_library, native
from makers.systems import WINDOWS, linux_only

from cudafit.model.machine import MachineOverrides
from cudafit.model.version import Version

CUDA_110 = "cudart.so.11.0 cublas.so.11 cublasLt.so.11 cufft.so.10 curand.so.10 cusparse.so.11"
CUDNN_8 = ["", "_ops_infer", "_cnn_infer", "_ops_train", "_cnn_train", "_adv_infer", "_adv_train"]
PIN = "nvidia-nvjitlink-cu12==12.4.127; platform_system == 'Linux'"


@linux_only("glibc's loader")
def test_old_torch_binds_lazily_so_a_function_that_it_never_calls_may_be_absent(env):
    module = env.library(f"torch/_C{SUFFIX}", "int absent(); int f() { return absent(); }")
    files = [
        env.library("torch/lib/libtorch.so", fatbin=fatbin(GENERAL)),
        write(env.site / "torch/version.py", "cuda = '10.1'\n"),
        init := write(env.site / "torch/__init__.py", ""),
    ]
    env.install("torch", "1.4.0", module, *files)
    assert "abi-mismatch" in codes(env.check())
    write(init, "sys.setdlopenflags(_dl_flags.RTLD_GLOBAL | _dl_flags.RTLD_LAZY)")
    assert "abi-mismatch" not in codes(env.check())


def test_a_healthy_torch_fits_and_the_cache_changes_nothing(env):
    env.torch()
    first, second = env.check(), env.check()
    assert (first.verdict, codes(first, "warning")) == ("fits", [])
    assert first == second


def test_a_corrupt_or_unwritable_cache_costs_nothing(env, tmp_path, monkeypatch):
    env.torch()
    clean = env.check()
    (stored,) = (tmp_path / "cache").iterdir()
    stored.write_bytes(stored.read_bytes().replace(b"sm_80", b"sm_20"))
    assert env.check() == clean
    monkeypatch.setenv("CUDAFIT_CACHE", str(stored / "below a file"))
    assert env.check() == clean


def test_a_changed_binary_is_read_anew(env):
    path = env.torch()
    assert env.check().verdict == "fits"
    make_library(path, fatbin=fatbin("sm_50 sm_60 sm_70"))
    assert codes(env.check()) == ["gpu-too-new"]


def test_what_if_the_environment_moved(env):
    env.torch()
    assert codes(env.check(MachineOverrides(gpus=("RTX 5090",)))) == ["gpu-too-new"]
    assert codes(env.check(MachineOverrides(driver=Version("470.82")))) == ["driver-too-old"]
    assert codes(env.check(MachineOverrides(os="linux" if WINDOWS else "windows"))) == [
        "no-matching-wheel"
    ]
    there = MachineOverrides(gpus=("A100",), driver=Version("535"))
    assert env.check(there, CUDA_VISIBLE_DEVICES="", FAULT="crash").verdict == "fits"


@pytest.fixture
def jit_link(env):
    """torch needs cuSPARSE, which needs a symbol of nvJitLink 12.4, and finds it by RUNPATH."""
    link = env.nvidia("nvjitlink", "12.4.127", "libnvJitLink.so.12", "int __nvJitLinkCreate_12_4;")
    use = "extern int __nvJitLinkCreate_12_4; int f() { return __nvJitLinkCreate_12_4; }"
    sparse = env.nvidia(
        "cusparse",
        "12.3",
        "libcusparse.so.12",
        use,
        needs=[link],
        runpath="$ORIGIN/../../nvjitlink/lib",
    )
    return link, env.torch(needs=[sparse], requires=[PIN])


@linux_only("glibc's loader")
def test_an_older_copy_on_the_library_path_is_a_conflict(env, jit_link, tmp_path):
    own, torch = jit_link
    old = make_library(tmp_path / "cuda-12.1/libnvJitLink.so.12")
    assert env.real_load(torch) == "" and env.check().verdict == "fits"
    assert "undefined symbol" in env.real_load(torch, library_path=[old.parent])
    (finding,) = (f for f in env.check(library_path=[old.parent]).findings if f.severity == "error")
    assert finding.code == "library-conflict" and str(own) in words(finding)
    assert finding.fixes[0].summary == f"take {old.parent} off LD_LIBRARY_PATH"


@linux_only("NVIDIA's wheels beside torch")
def test_a_copy_that_loses_does_no_harm(env, jit_link, tmp_path):
    loser = make_library(tmp_path / "cuda/libcusparse.so.12")
    report = env.check(library_path=[loser.parent])
    link = next(k for k in report.environment.package("torch").build.links if k.name == loser.name)
    assert report.verdict == "fits" and [copy.path for copy in link.shadowed] == [str(loser)]


@linux_only("NVIDIA's wheels beside torch")
def test_a_downgraded_nvidia_wheel_and_an_overwritten_one(env, jit_link):
    own, _ = jit_link
    info = next(env.site.glob("nvidia_nvjitlink*"))
    kept = shutil.move(info, env.prefix)
    env.install("nvidia-nvjitlink-cu12", "12.1.105", make_library(own, "char pad[9000] = {1};"))
    finding = env.check().findings[0]
    assert finding.code == "package-mismatch" and "nvidia-nvjitlink-cu12==12.4.127" in words(
        finding
    )
    shutil.move(kept, env.site / "nvidia_nvjitlink-12.4.127.dist-info")
    assert "overwritten" in words(env.check().findings[0])


@linux_only("glibc's loader")
def test_torch_preloads_the_wheels_when_its_first_library_fails(env):
    runtime = env.nvidia("cuda_runtime", "12.4.127", "libcudart.so.12")
    env.torch()
    env.library("torch/lib/libtorch_global_deps.so", needs=[runtime])
    assert codes(env.check()) == ["cuda-library-missing"]
    write(env.site / "torch/__init__.py", "libs = {'cuda_runtime': 'libcudart.so.*[0-9]'}")
    assert env.check().verdict == "fits"


@linux_only("glibc's loader")
def test_the_cudnn_that_an_earlier_torch_left_behind_is_not_judged(env):
    old = env.cudnn(env.site / "nvidia/cudnn/lib", "8.5.0")
    own = env.cudnn(env.site / "nvidia/cudnn/lib", "9.5.1")
    env.install("nvidia-cudnn-cu11", "8.5.0.96", *old)
    env.install("nvidia-cudnn-cu12", "9.5.1.17", *own)
    env.torch(needs=own[:1], requires=["nvidia-cudnn-cu12==9.5.1.17"])
    env.library("torch/lib/libtorch_global_deps.so", needs=own[:1])
    preloading = "open('/proc/self/maps')\n    preload('libcudnn.so.*[0-9]')\n    except OSError:"
    write(env.site / "torch/__init__.py", preloading)
    report = env.check()
    assert report.verdict == "fits" and "cudnn-mismatch" not in {f.code for f in report.findings}


@linux_only("glibc's loader")
def test_cudnn_is_judged_by_the_parts_that_win(env, tmp_path):
    own = env.cudnn(env.site / "nvidia/cudnn/lib", "9.5.1")
    env.install("nvidia-cudnn-cu12", "9.5.1.17", *own)
    env.torch(needs=own[:1], requires=["nvidia-cudnn-cu12==9.5.1.17; platform_system == 'Linux'"])
    assert env.check().verdict == "fits"
    env.cudnn(tmp_path / "old", "9.1.0")
    assert codes(env.check(library_path=[tmp_path / "old"])) == ["library-conflict"]
    env.cudnn(tmp_path / "new", "9.11.0", code="sm_75 sm_80 sm_90")
    assert env.check(library_path=[tmp_path / "new"]).verdict == "fits"
    assert codes(env.check(library_path=[tmp_path / "new"], GPUS="7.0 Tesla V100")) == [
        "gpu-too-old"
    ]


@linux_only("glibc's loader")
def test_tensorflow_opens_the_names_in_its_header(env, tmp_path):
    env.tensorflow()
    folder = tmp_path / "cuda it's"
    names = [*CUDA_110.split(), "cusolver.so.11", *(f"cudnn{part}.so.8" for part in CUDNN_8)]
    for name in names:
        make_library(folder / f"lib{name}")
    finding = env.check(library_path=[folder]).findings[0]
    assert finding.summary == "tensorflow needs libcusolver.so.10, which the loader cannot find"
    assert "libcusolver.so.11" in words(finding)
    assert f"Looked in {folder}." in [fact.text for fact in finding.evidence]
    make_library(folder / "libcusolver.so.10")
    assert env.check(library_path=[folder]).verdict == "fits"
    assert env.check(MachineOverrides(cuda=Version("11.0"), cudnn=Version("8.0"))).verdict == "fits"
    assert codes(env.check(MachineOverrides(cuda=Version("11.1"), cudnn=Version("8.0")))) == [
        "cuda-library-missing"
    ]
    assert codes(env.check(MachineOverrides(cuda=Version("11.0"), cudnn=Version("9.1")))) == [
        "cudnn-mismatch"
    ]


@linux_only("glibc's loader")
def test_the_advised_export_line_works_in_a_shell(env, tmp_path):
    library = make_library(tmp_path / "cuda it's $(here)/lib64/libcublas.so.12")
    module = env.library(f"op{SUFFIX}", needs=[library], fatbin=fatbin(GENERAL))
    env.install("op", "1", module)
    (command,) = env.check(CUDA_HOME=str(library.parents[1])).findings[0].fixes[0].commands
    script = f'{command}; printf %s "$LD_LIBRARY_PATH"'
    value = subprocess.check_output(["sh", "-c", script], env=env.variables(), text=True)
    assert env.real_load(module, LD_LIBRARY_PATH=value) == ""
    assert env.check(LD_LIBRARY_PATH=value).verdict == "fits"


@pytest.mark.parametrize(
    ("symbol", "expected"), [("torch_2_5_1", []), ("torch_2_6_0", ["abi-mismatch"])]
)
def test_an_extension_built_for_another_torch_is_caught_by_its_symbols(env, symbol, expected):
    source = f"extern int {symbol}; int f() {{ return {symbol}; }}"
    module = env.library("vision/_C.so", source, needs=[env.torch()], fatbin=fatbin(GENERAL))
    env.install("vision", "1.0", module)
    assert codes(env.check()) == expected


@linux_only("glibc's loader")
def test_a_newer_libstdcxx_or_glibc_than_the_machine_has(env, tmp_path):
    built = compile_library(tmp_path / "libstdc++.so.6", "int f;", versions="GLIBCXX_9.9.9 { f; };")
    module = env.library(
        f"op{SUFFIX}", "extern int f; int g() { return f; }", needs=[built], fatbin=fatbin(GENERAL)
    )
    env.install("op", "1", module)
    finding = env.check().findings[0]
    assert finding.code == "system-library-missing" and "libstdc++.so.6" in env.real_load(module)


@pytest.mark.parametrize("style", ["pth", "finder", "develop"])
def test_an_editable_extension_from_real_nvcc(env, nvcc, tmp_path, style):
    project = tmp_path / "project"
    (project / "op").mkdir(parents=True)
    if WINDOWS:
        code = nvcc(".fatbin", "-fatbin", "-arch=sm_86").read_bytes()
        make_library(project / f"op/_C{SUFFIX}", needs=["libcudart.so.13"], fatbin=code)
        make_library(project / "op/libcudart.so.13")
    else:
        shutil.copy(nvcc(".so", "-arch=sm_86"), project / f"op/_C{SUFFIX}")
    if style == "develop":
        write(env.site / "easy-install.pth", f"{project}\n")
        write(project / "op.egg-info/PKG-INFO", "Name: op\nVersion: 0.1\n")
    else:
        hook = write(env.site / "op.pth", f"{project}\n")
        if style == "finder":
            hook.unlink()
            hook = write(
                env.site / "__editable___op_finder.py",
                f"MAPPING: dict = {{'op': {str(project / 'op')!r}}}\n",
            )
        info = env.install("op", "0.1", hook)
        write(info / "direct_url.json", json.dumps({"dir_info": {"editable": True}}))
    assert env.check().verdict == "fits"
    assert codes(env.check(GPUS="7.5 Tesla T4")) == ["arch-flag-mismatch"]
    assert codes(env.check(DRIVER="550.54", LEVEL="12040")) == ["driver-too-old"]
    (project / f"op/_C{SUFFIX}").rename(
        project
        / ("op/_C.cp36-win_amd64.pyd" if WINDOWS else "op/_C.cpython-36m-x86_64-linux-gnu.so")
    )
    assert codes(env.check()) == ["stale-build"]


def test_of_a_library_for_each_cuda_only_the_one_for_torch_is_judged(env):
    runtime = env.nvidia("cuda_runtime", "12.4.127", "libcudart.so.12")
    env.torch(needs=[runtime])
    variants = [
        env.library(f"bits/libbits_cuda{tag}.so", needs=[name], fatbin=fatbin(GENERAL))
        for tag, name in (
            ("118", "libcudart.so.11.0"),
            ("124", runtime),
            ("128", "libcudart.so.99"),
        )
    ]
    env.install("bits", "1", *variants, requires=["torch>=2"])
    report = env.check()
    assert report.verdict == "fits"
    assert [
        Path(each.path) for each in report.environment.package("bits").build.modules
    ] == variants[1:2]


def test_a_wheel_may_preload_from_another_wheel_and_that_is_said(env):
    env.install(
        "tensorrt-libs",
        "10.0",
        env.library("tensorrt_libs/libnvinfer.so.10", fatbin=fatbin(GENERAL)),
    )
    module = env.library(f"tensorrt_bindings/tensorrt{SUFFIX}", needs=["libnvinfer.so.10"])
    env.install("tensorrt-cu12-bindings", "10.0", module)
    report = env.check()
    assert report.verdict == "fits" and native("libnvinfer.so.10") in report.assumed[0]
    assert (
        codes(env.check(GPUS="3.7 Tesla K80", DRIVER="470.82", LEVEL="11040"))[0] == "gpu-too-old"
    )


def test_the_cpu_onnxruntime_installed_over_the_gpu_one(env):
    name = f"onnxruntime/capi/onnxruntime_pybind11_state{SUFFIX}"
    provider = env.library(
        "onnxruntime/capi/libonnxruntime_providers_cuda.so",
        needs=["libcudnn.so.9"],
        fatbin=fatbin(GENERAL),
    )
    env.install("onnxruntime-gpu", "1.22.0", env.library(name), provider)
    assert codes(env.check()) == ["cudnn-mismatch"]
    env.install("onnxruntime", "1.22.0", env.library(name, "char pad[9000] = {1};"))
    report = env.check()
    assert codes(report) == ["cpu-only-build"]
    assert "uninstall -y onnxruntime onnxruntime-gpu" in words(report.findings[0])


@linux_only("glibc's loader")
def test_an_older_onnxruntime_names_its_libraries_in_python(env):
    env.install(
        "onnxruntime-gpu",
        "1.15.1",
        env.library(f"onnxruntime/capi/onnxruntime_pybind11_state{SUFFIX}"),
        env.library("onnxruntime/capi/libonnxruntime_providers_cuda.so", fatbin=fatbin(GENERAL)),
        write(
            env.site / "onnxruntime/capi/_ld_preload.py", '    _a = CDLL("libcublas.so.11", mode=1)'
        ),
    )
    assert "needs libcublas.so.11," in env.check().findings[0].summary


@linux_only("JAX's CUDA plugin")
def test_jax_needs_its_plugin_and_the_plugin_its_libraries(env):
    env.install("jaxlib", "0.6.0", env.library("jaxlib/_jax.so"))
    assert codes(env.check()) == ["cpu-only-build"]
    env.install(
        "jax-cuda12-pjrt",
        "0.6.0",
        env.library("jax_plugins/xla_cuda12/xla_cuda_plugin.so", fatbin=fatbin(GENERAL)),
    )
    env.install(
        "jax-cuda12-plugin",
        "0.6.0",
        requires=['nvidia-cudnn-cu12<10.0,>=9.8; extra == "with-cuda"'],
    )
    report = env.check()
    assert codes(report) == ["cuda-library-missing"]
    assert "libcufft.so.11" in words(report.findings[0]) and "cuDNN 9.8" in words(
        report.findings[0]
    )


def test_cupy_finds_nvrtc_in_a_wheel_only_with_pathfinder(env):
    env.nvidia("cuda_nvrtc", "12.9.86", "libnvrtc.so.12")
    source = write(env.site / "cupy/_environment.py")
    record = write(env.site / "cupy/.data/_wheel.json", '{"cuda": "12.x"}')
    env.install(
        "cupy-cuda12x",
        "13.6.0",
        env.library(f"cupy/_core/core{SUFFIX}", fatbin=fatbin(GENERAL)),
        source,
        record,
    )
    assert codes(env.check()) == ["cuda-library-missing"]
    write(source, "from cuda import pathfinder")
    assert env.check().verdict == "fits"


def test_a_damaged_binary_is_a_gap_and_never_a_pass(env):
    path = env.torch()
    path.write_bytes(path.read_bytes()[:1100])
    report = env.check()
    assert report.verdict == "unknown" and str(path) in report.gaps[0].text


def test_damage_in_an_unrelated_package_is_named_but_decides_nothing(env):
    env.torch()
    damaged = env.library("other/lib.so")
    damaged.write_bytes(damaged.read_bytes()[:500])
    env.install("other", "1", damaged, write(env.site / "other/script.so", "INPUT(-lc)"))
    report = env.check()
    assert report.verdict == "fits" and [damaged.name in gap.text for gap in report.gaps] == [True]


def test_a_copy_earlier_on_the_import_path_is_the_one_judged(env, tmp_path):
    env.torch()
    first = tmp_path / "first"
    module = make_library(first / f"torch/_C{SUFFIX}")
    env.install("torch", "2.0.0+cpu", module, site=first)
    report = env.check(PYTHONPATH=str(first))
    assert (codes(report), codes(report, "warning")) == (["cpu-only-build"], ["wrong-environment"])


@pytest.mark.parametrize(
    ("by_conda", "code"), [(True, "gpu-too-old"), (False, "arch-flag-mismatch")]
)
def test_an_egg_info_is_a_local_build_unless_conda_installed_it(env, by_conda, code):
    env.library(f"op/_C{SUFFIX}", fatbin=fatbin("sm_90"))
    write(env.site / "op-0.1-py3.egg-info/PKG-INFO", "Name: op\nVersion: 0.1\n")
    if by_conda:
        write(env.prefix / "conda-meta/op-0.1-py3_0.json", "{}")
    assert codes(env.check()) == [code]
