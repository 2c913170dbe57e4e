"""The first fix for well-known errors of vision, 3D and science packages, and of installers."""

import pytest

import cudafit

NO_VERSION = "ERROR: Could not find a version that satisfies the requirement "
RASTERIZER = (
    "    color, radii = _C.rasterize_gaussians(*args)\n"
    "torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate {} GiB"
)
WARP = (
    "Warp CUDA error: Failed to get driver entry point 'cuDeviceGetUuid' (CUDA error 1)\n"
    "Warp CUDA error 36: API call is not supported in the installed CUDA driver"
)
CASES = [
    ("AttributeError: module 'mmcv' has no attribute 'Config'", "mim install mmcv-full"),
    ("AssertionError: ca_forward miss in module _ext", "mmcv mmcv-lite mmcv-full"),
    (
        "AssertionError: MMDET==3.3.0 is used but incompatible. "
        "Please install mmdet>=3.0.0rc5, <3.3.0.",
        "mmdet>=3.0.0rc5,<3.3.0",
    ),
    (
        "AttributeError: 'MMDistributedDataParallel' object has no attribute "
        "'_use_replicated_tensor_module'",
        "module_to_run = self.module",
    ),
    ("ModuleNotFoundError: No module named 'spconv'", "install spconv-cu126"),
    ("CUDA 11.8\nModuleNotFoundError: No module named 'spconv'", "install spconv-cu118"),
    ("ModuleNotFoundError: No module named 'pytorch3d'", "pytorch3d.git@stable"),
    ("ModuleNotFoundError: No module named 'simple_knn'", "submodules/simple-knn"),
    ("ModuleNotFoundError: No module named 'torch_sparse'", "torch-sparse -f"),
    ("ModuleNotFoundError: No module named 'cuml'", "cuml-cu12"),
    ("ERROR: Failed building wheel for torch-scatter", "data.pyg.org"),
    (RASTERIZER.format("131071.99"), "submodules/diff-gaussian-rasterization"),
    (RASTERIZER.format("2.50"), "lower the"),
    ("RuntimeError: Cuda error: 304[cudaGraphicsGLRegisterBuffer(", "RasterizeCudaContext"),
    ("AttributeError: module 'onnx' has no attribute 'mapping'", "onnx<1.19"),
    ("ImportError: cannot import name 'cudart' from 'cuda' (unknown location)", "cuda-python<13"),
    ("ValueError: Unknown argument: show_log", "paddleocr<3"),
    (WARP, "warp-lang>=1.8.1"),
    (f"Loading omni.kit.app\n{WARP}", "Isaac Sim 5.1"),
    ("Error loading CUDA module: CUDA_ERROR_UNSUPPORTED_PTX_VERSION (222)", "cuda-version="),
    (
        "Error launching CUDA compiler: 32512\n"
        "sh: /usr/local/cuda/bin/nvcc: No such file or directory",
        "OPENMM_CUDA_COMPILER",
    ),
    (
        "ImportError: libpython3.8.so.1.0: cannot open shared object file: No such file",
        "LD_LIBRARY_PATH",
    ),
    ("[h264_nvenc @ 0x55] 10 bit encode not supported", "-pix_fmt yuv420p"),
    ("ERROR: nvenc requested but not found", "nv-codec-headers"),
    ("cudatoolkit has constraint __cuda >=11.6.0 conflicting with __cuda-10.2-0", "driver 5"),
    (NO_VERSION + "detectron2", "detectron2.git"),
    (NO_VERSION + "cupy-cuda118", "cupy-cuda11x"),
    (NO_VERSION + "paddlepaddle-gpu==3.0.0", "paddlepaddle.org.cn"),
    ("TypeError: Could not locate function 'mse'.", "compile=False"),
]


def first_fix(text):
    findings = cudafit.explain(text=text).to_dict()["findings"]
    fixes = [fix for finding in findings[:1] for fix in finding["fixes"][:1]]
    return " ".join(words for fix in fixes for words in (fix["summary"], *fix["commands"]))


@pytest.mark.parametrize(("text", "wanted"), CASES, ids=[wanted for _, wanted in CASES])
def test_the_first_fix_is_the_one_that_is_known_to_work(text, wanted):
    assert wanted in first_fix(text)


@pytest.mark.parametrize(
    ("text", "unwanted"),
    [
        ("ValueError: too many values to unpack (expected 2)", "unpad_input"),
        ("ValueError: too many values to unpack (expected 2)", "rasteriz"),
        ("AttributeError: 'int' object has no attribute 'type'", "mmcv"),
        (" * CUDA         disabled", "driver"),
    ],
)
def test_a_common_message_is_not_taken_for_a_particular_package_s(text, unwanted):
    assert unwanted not in first_fix(text)
