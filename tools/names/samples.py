"""Compiles a sample of the C++ rows with the real headers on each side of its limit.

    python -m tools.names.samples CACHE [WORD...]

Each must compile with the last release that the catalog allows, and fail with the next. Its
replacement must compile with that next one. It needs g++, and nvcc for the toolkit's own headers.
Given words, it takes only the samples that have one.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from cudafit.model.ranges import matches
from cudafit.sources.project.native_names import name_uses
from tools.harvest.index import Index
from tools.names.native_names import Headers
from tools.names.wheels import SERIES, Wheel, wheels_of

_DISPATCH = """#include <ATen/Dispatch.h>
#include <ATen/core/Tensor.h>
void f(at::Tensor t) {{ AT_DISPATCH_FLOATING_TYPES(t.{}(), "f", [&] {{}}); }}"""
_CHECK = '#include <c10/util/Exception.h>\nvoid f() {{ {}(true, "f"); }}'
_RUNTIME = "#include <cuda_runtime.h>\n{}"
# An old cuda_runtime.h includes this for nvcc, but today's nvcc cannot compile all of it.
_TEXTURE = """#include <cuda_runtime_api.h>
#define __CUDACC__
#include <channel_descriptor.h>
#if __has_include(<cuda_texture_types.h>)
#include <cuda_texture_types.h>
#endif
{}"""
_DRIVER = "#include <cuda.h>\nvoid f(CUcontext *c) {{ {}; }}"
_CALL = """#include <cuda_runtime.h>
void f(cudaMemoryAdvise advice, decltype(cudaMemAccessDesc::location) at) {{ cuda{}; }}"""
_FUNCTIONAL = "#include <thrust/functional.h>\n#include <cuda/functional>\n{}"
_CUB = "#include <cub/cub.cuh>\n#include <cuda/functional>\n{}"
# The subject, a text with a gap, what stood in the gap, and what replaces it.
SAMPLES = (
    ("torch", _DISPATCH, "type", "scalar_type"),
    ("torch", _CHECK, "AT_CHECK", "TORCH_CHECK"),
    ("torch", "#include <{}>", "TH/TH.h", "ATen/ceil_div.h"),
    ("cuda", _RUNTIME, "auto e = cudaThreadSynchronize();", "auto e = cudaDeviceSynchronize();"),
    ("cuda", _RUNTIME, "cudaDeviceProp p; int r = p.clockRate;", "auto r = cudaDevAttrClockRate;"),
    ("cuda", _TEXTURE, "texture<float, 2> t;", "cudaTextureObject_t t;"),
    ("cuda", _RUNTIME, "auto e = cudaUnbindTexture(0);", "auto e = cudaDestroyTextureObject(0);"),
    ("cuda", _DRIVER, "cuCtxCreate(c, 0, 0)", "cuCtxCreate(c, NULL, 0, 0)"),
    ("cuda", _CALL, "MemPrefetchAsync(0, 4, 0, 0)", "MemPrefetchAsync(0, 4, at, 0, 0)"),
    ("cuda", _CALL, "MemAdvise(0, 4, advice, 0)", "MemAdvise(0, 4, advice, at)"),
    ("cuda", _CALL, "GraphGetEdges(0, 0, 0, 0)", "GraphGetEdges(0, 0, 0, NULL, 0)"),
    ("cuda", _CALL, "GraphAddNode(0, 0, 0, 0, 0)", "GraphAddNode(0, 0, 0, NULL, 0, 0)"),
    ("thrust", _FUNCTIONAL, "struct F : thrust::unary_function<int, int> {};", "struct F {};"),
    ("thrust", _FUNCTIONAL, "struct F : thrust::binary_function<int, int, int> {};", ""),
    ("thrust", _FUNCTIONAL, "thrust::identity<int> f;", "cuda::std::identity f;"),
    ("thrust", _CUB, "cub::Max f;", "cuda::maximum<> f;"),
    ("thrust", _CUB, "cub::Min f;", "cuda::minimum<> f;"),
    ("thrust", _CUB, "cub::Sum f;", "cuda::std::plus<> f;"),
    ("thrust", _CUB, "cub::CountingInputIterator<int> i(0);", ""),
    ("thrust", _CUB, "using T = cub::TransformInputIterator<int, int (*)(int), int *>;", ""),
)


@cache
def _extracted(wheel: Wheel, scratch: Path) -> Path:
    Headers(wheel.path).extract(scratch / wheel.path.name)
    return scratch / wheel.path.name


def _compiles(subject: str, text: str, wheel: Wheel, scratch: Path) -> bool:
    source, include = scratch / "sample.cu", f"-I{_extracted(wheel, scratch)}"
    source.write_text(text + "\n", "utf-8")
    command = ["g++", "-x", "c++", "-std=c++17", "-fsyntax-only", include, source]
    if subject == "thrust":
        # CUB refuses another toolkit's nvcc unless it is told not to.
        lenient = "-DCCCL_DISABLE_CTK_COMPATIBILITY_CHECK"
        command = ["nvcc", "-std=c++17", lenient, include, "-cuda", "-o", scratch / "out", source]
    elif subject == "cuda":
        # From CUDA 12 on, the headers under crt/ come with the compiler.
        said = subprocess.run(["nvcc", "--dryrun", "-c", source], capture_output=True, text=True)
        command += (f"-idirafter{path}" for path in re.findall(r'"-I([^"]+)"', said.stderr)[:1])
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def main() -> None:
    index, wrong = Index(), 0
    samples = [each for each in SAMPLES if any(word in each[2] for word in sys.argv[2:] or [""])]
    wheels = {
        name: [w for series in SERIES[name] for w in wheels_of(index, series, Path(sys.argv[1]))]
        for name in {sample[0] for sample in samples}
    }
    with tempfile.TemporaryDirectory() as folder:
        for subject, frame, old, new in samples:
            _, row, _ = next(name_uses(frame.format(old), is_header=False))
            own = sorted(wheels[subject], key=lambda wheel: wheel.release)
            after = next(wheel for wheel in own if not matches(str(wheel.release), row.versions))
            before = own[own.index(after) - 1]
            tries = ((old, before), (old, after), (new, after))
            found = [_compiles(subject, frame.format(t), w, Path(folder)) for t, w in tries]
            wrong += found != [True, False, True]
            print(subject, before.release, after.release, old, *found, flush=True)
    sys.exit(f"{wrong} samples contradict the catalog" if wrong else 0)


if __name__ == "__main__":
    main()
