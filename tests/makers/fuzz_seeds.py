"""Small real inputs for tools/fuzz.py to start from. Each function gets a scratch folder."""

import ast
import json
import re
import struct
import zipfile
from pathlib import Path

from conftest import KERNEL, NVCC_FLAGS, NVIDIA

from makers import linux
from makers.elf import compile_library
from makers.fatbin import fatbin
from makers.fuzz_targets import joined, zipped
from makers.pe import write_dll

_ROOT = Path(__file__).parent.parent.parent
_CODE = fatbin("sm_70 sm_80 sm_90a compute_90") + bytes(8) + fatbin("sm_100f")
# Without these, padding would be most of a library, and would take most of the changes.
_TIGHT = ("-nostdlib", "-s", "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro")
_INFO = {
    "made-1.0.dist-info/METADATA": b"Name: made\nVersion: 1.0+cu124\nRequires-Python: >=3.9\n"
    b"Requires-Dist: torch==2.5.1\nRequires-Dist: nvidia-cudnn-cu12==9.1.0.70; os_name=='posix'\n",
    "made-1.0.dist-info/WHEEL": b"Tag: cp311-cp311-manylinux_2_28_x86_64\n",
}
_PROJECT = {
    "requirements.txt": "--extra-index-url https://example.org/whl/cu118\n-r more.txt\n"
    "torch==2.1.2+cu118 ; python_version < '3.12'\njax[cuda12]>=0.4,<0.5 # why\n",
    "environment.yml": "channels: [conda-forge]\ndependencies:\n- python=3.8\n"
    "- cudatoolkit=10.2\n- pytorch::pytorch>=1.7\n- pip:\n  - tensorflow-gpu==2.4.1\n",
    "pyproject.toml": '[project]\nrequires-python = ">=3.9"\ndependencies = ["torch>=2"]\n'
    '[tool.poetry.dependencies]\npython = "^3.9"\ntensorflow = {version = "~2.10"}\n',
    "setup.cfg": "[options]\npython_requires = >=3.7\ninstall_requires =\n  torch<2\n",
    "setup.py": "setup(install_requires=['torch>=1.4'], ext_modules=[CUDAExtension('a', ['op.cu'],"
    " extra_compile_args={'nvcc': ['-gencode', 'arch=compute_35,code=sm_35']})])\n",
    "Pipfile": '[packages]\ntorch = "==1.7.1"\n[requires]\npython_version = "3.8"\n',
    "uv.lock": '[[package]]\nname = "torch"\nversion = "2.5.1+cu124"\n',
    "CMakeLists.txt": "project(a CUDA)\nfind_package(CUDA 10.2 REQUIRED)\n"
    "set(CMAKE_CUDA_ARCHITECTURES 52-real;61)\n",
    "Dockerfile": "ARG V=11.0.3\nFROM nvidia/cuda:${V}-cudnn8-devel-ubuntu20.04 AS a\n"
    'ENV TORCH_CUDA_ARCH_LIST="6.0 7.5+PTX"\nRUN pip install torch==1.7.1\n',
    "compose.yml": "services:\n  a:\n    image: pytorch/pytorch:1.7.1-cuda11.0-cudnn8-devel\n",
    "README.md": "Tested with CUDA 10.1 and PyTorch 1.4.\n```\npip install torch==1.4.0\n```\n",
    "a.ipynb": '{"cells": [{"cell_type": "code", "source": ["!pip install tensorflow==1.15\\n",'
    ' "import tensorflow as tf; tf.Session()"]}]}',
    "old.cu": "#include <THC/THC.h>\ntexture<float, 2> t;\nint a = __shfl_down(1, 2);\n",
}


def _nvcc(folder, name, *flags):
    (folder / "k.cu").write_text(KERNEL)
    command = [NVIDIA / "bin/nvcc", *NVCC_FLAGS, *flags, "-o", name, "k.cu"]
    linux.run(command, cwd=folder)
    return (folder / name).read_bytes()


def _library(folder, *flags):
    versions = "GLIBC_2.17 { old; }; GLIBCXX_3.4 { new; } GLIBC_2.17;"
    below = compile_library(
        folder / "libcudart.so.12", "int old, new;", versions=versions, flags=(*_TIGHT, *flags)
    )
    code = "extern int old, new; const char one[4] = {1}; int launch(void) { return old + new; }"
    path = compile_library(
        folder / "libop.so",
        code,
        needs=[below],
        runpath="$ORIGIN:/x",
        versions="V1 { one; launch; };",
        fatbin=_CODE,
        flags=(*_TIGHT, *flags),
    )
    return path.read_bytes()


def _dll(folder):
    return write_dll(
        folder / "op.dll",
        exports=["one", "launch"],
        imports={"cudart64_12.dll": ["cudaMalloc"], "KERNEL32.dll": []},
        delayed=["nvrtc64_120_0.dll"],
        version=(8, 9, 5, 29),
        fatbin=_CODE,
    ).read_bytes()


def _coff():
    head = struct.pack("<HH4xIIH2x", 0x8664, 1, 60 + len(_CODE), 0, 0)
    return head + struct.pack("<8s4I16x", b"/4", 0, 0, len(_CODE), 60) + _CODE + b"....nv_fatbin\0"


def elf(folder):
    for flags in (["-Wl,--hash-style=gnu"], ["-Wl,--hash-style=sysv"], ["-m32"]):
        yield (data := _library(folder, *flags))
        if data[4] == 2:
            yield data[:40] + bytes(8) + data[48:60] + bytes(4) + data[64:]
    yield _nvcc(folder, "k.o", "-dc", "-arch=sm_75")
    yield _nvcc(folder, "k.cubin", "-cubin", "-arch=sm_120")


def pe(folder):
    yield _dll(folder)
    yield write_dll(folder / "bare.dll", machine=0xAA64).read_bytes()
    yield _coff()


def fatbins(folder):
    yield _CODE
    yield _nvcc(folder, "a.fatbin", "-fatbin", "-arch=sm_90a")
    yield _nvcc(folder, "b.fatbin", "-fatbin", "-arch=sm_86", "-Xfatbin=-compress-all")


def ar(folder):
    yield _nvcc(folder, "k.a", "-lib", "-arch=sm_80")
    members = {"an object with a long name.obj": _coff(), "op.so": _library(folder)}
    for name, data in (members | {"op.dll": _dll(folder)}).items():
        (folder / name).write_bytes(data)
        linux.run(["ar", "rc", "all.a", name], cwd=folder)
        yield (folder / "all.a").read_bytes()


def ldcache(folder):
    ldconfig = linux.need("ldconfig")
    compile_library(folder / "lib/libcuda.so.1")
    for form in ("new", "compat", "old"):
        linux.run([ldconfig, "-X", "-i", "-c", form, "-r", folder, "-C", "/cache"])
        yield (folder / "cache").read_bytes()


def zips(folder):
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        yield zipped({"made/é.fatbin": _CODE, "made/": b"", **_INFO}, method)
    with zipfile.ZipFile(folder / "wide.zip", "w") as archive:
        with archive.open("a.so", "w", force_zip64=True) as member:
            member.write(_CODE)
        archive.infolist()[0].file_size = 5 << 30
    yield (folder / "wide.zip").read_bytes()


def wheels(folder):
    library, dll = _library(folder), _dll(folder)
    header = "tensorflow/include/external/local_config_cuda/cuda/cuda/cuda_config.h"
    for files in (
        {"made/_C.cpython-311-x86_64-linux-gnu.so": library},
        {"made/_C.pyd": dll, "made/cudart64_12.dll": dll},
        {"nvidia/cudnn/lib/libcudnn_ops.so.9": library},
        {
            "torch/lib/libtorch_cuda.so": library,
            "torch/lib/libtorch_python.so": b"",
            "torch/lib/libc10.so": b"",
            "torch/version.py": b"__version__ = '2.5.1+cu124'\ncuda = '12.4'\nhip = None\n",
        },
        {
            "tensorflow/python/_pywrap_tensorflow_internal.so": library,
            "tensorflow/python/platform/build_info.py": b"build_info = {'cuda_version': '11.0'}\n",
            header: b'#define TF_CUDA_VERSION "11.0"\n#define TF_CUDNN_VERSION "8"\n',
        },
        {
            "onnxruntime/capi/libonnxruntime_providers_cuda.so": library,
            "onnxruntime/capi/onnxruntime_pybind11_state.so": b"",
            "onnxruntime/capi/build_and_package_info.py": b"cuda_version = '12.2'\n",
        },
        {"cufft64_11.dll": write_dll(folder / "a", fatbin=fatbin("sm_52")).read_bytes() + _CODE},
        {"jax_plugins/xla_cuda12/xla_cuda_plugin.so": library},
        {"cupy/_core/core.so": library, "cupy/.data/_wheel.json": b'{"cuda": "12.x"}'},
    ):
        yield joined(_INFO | files)


def logs(_):
    for path in sorted((_ROOT / "tests/corpus/reports").glob("*/*.txt")):
        yield path.read_bytes()[:6000]


def snapshots(_):
    whole = json.loads((_ROOT / "tests/data/snapshot-1.json").read_bytes())
    for package in whole["packages"]:
        yield json.dumps(whole | {"packages": [package]}, separators=(",", ":")).encode()


def _literals(name):
    return ast.walk(ast.parse((_ROOT / "tests/integration" / name).read_text(encoding="utf-8")))


def _is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def scripts(_):
    for node in filter(_is_text, _literals("test_project_flags.py")):
        if re.search(r"(?i)arch|gencode", node.value):
            yield node.value.encode(errors="replace")


def projects(folder):
    """The repositories that the tests spell out, and one with every other kind of file."""
    for node in _literals("test_project.py"):
        if isinstance(node, ast.Dict):
            pairs = (p for p in zip(node.keys, node.values, strict=True) if all(map(_is_text, p)))
            if files := {k.value: v.value.encode(errors="replace") for k, v in pairs}:
                yield joined(files)
    for name, text in _PROJECT.items():
        yield joined({"op.cu": KERNEL.encode(), name: text.encode()})
    yield joined({"Makefile": b"op.so:\n\tnvcc -arch=sm_70 op.cu\n", "op.so": _library(folder)})


SEEDS = {
    "elf": elf,
    "pe": pe,
    "fatbin": fatbins,
    "ar": ar,
    "ldcache": ldcache,
    "zip": zips,
    "wheel": wheels,
    "log": logs,
    "snapshot": snapshots,
    "script": scripts,
    "project": projects,
}
