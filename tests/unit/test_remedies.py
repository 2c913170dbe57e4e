"""A first fix names the package, the version and the command, for the way the user runs things."""

import pytest

import cudafit

NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
CPU_BUILD = "AssertionError: Torch not compiled with CUDA enabled"
NO_CUBLAS = "ImportError: libcublas.so.{}: cannot open shared object file: No such file"
TOO_NEW_GCC = "#error -- unsupported GNU version! gcc versions later than 11 are not supported!"
PORTABLE = r'File "D:\Apps\python_embeded\Lib\site-packages\torch\cuda\__init__.py", line 1, in f'


def first_fix(text):
    fix = cudafit.explain(text=text).findings[0].fixes[0]
    return "\n".join([fix.summary, *fix.commands])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"ComfyUI on an RTX 5080\n{NO_KERNEL}", ["+cu128", "torchvision==", "assuming a driver"]),
        (f"GTX 1070\n{NO_KERNEL}", ["+cu126", "assuming that the program uses torch"]),
        (f"{PORTABLE}\n{CPU_BUILD}", [r"D:\Apps\python_embeded\python.exe -m pip install torch=="]),
        (f"I use uv run, on Windows\n{CPU_BUILD}", ["uv pip install", "pyproject.toml"]),
        (f"In Colab, with xformers 0.0.28.post3\n{CPU_BUILD}", ["torch==2.5.1", "kernel"]),
        (NO_CUBLAS.format(12), ["pip install nvidia-cublas-cu12", "export LD_LIBRARY_PATH="]),
        (f"In conda\n{NO_CUBLAS.format('10.0')}", ["conda install -y --over", "cudatoolkit=10.0"]),
        (f"CUDA 11.2 is installed\n{NO_CUBLAS.format(11)}", ["/usr/local/cuda-11.2/lib64"]),
        (f"A Java service in Docker\n{NO_CUBLAS.format(11)}", ["cuda-libraries-11-8", "ldconfig"]),
        (TOO_NEW_GCC, ["install -y gcc-11 g++-11", "CUDAHOSTCXX"]),
        (f"With conda\n{TOO_NEW_GCC}", ["gcc=11 gxx=11"]),
        (f"I compiled it with CMake for my RTX 3090\n{NO_KERNEL}", ["ARCHITECTURES=86"]),
        ("nvcc fatal : Unsupported gpu architecture 'compute_89'", ["cuda_11.8.0_520.61.05_linux"]),
        (
            "RTX 3060, Ubuntu\nNVIDIA driver on your system is too old (found version 11040)",
            ["cu118"],
        ),
        ("ImportError: libnuma.so.1: cannot open shared object file", ["install -y libnuma1"]),
        ("CentOS\nImportError: libnuma.so.1: cannot open shared object file", ["dnf install"]),
    ],
    ids=range(16),
)
def test_the_first_fix_is_worked_out(text, said):
    fix = first_fix(text)
    assert [words for words in said if words not in fix] == [], fix


def test_the_build_that_a_remedy_installs_fits_the_machine():
    machine = {"gpu": "RTX 5080", "driver": "572.16", "os": "windows"}
    command = (
        cudafit.explain(text=f"ComfyUI\n{NO_KERNEL}", **machine).findings[0].fixes[0].commands[-1]
    )
    pins = [word for word in command.split() if "==" in word]
    assert len(pins) == 3 and cudafit.explain(text="\n".join(pins), **machine).verdict == "fits"


def test_a_path_from_a_log_stays_one_word_in_a_command():
    listing = "# packages in environment at /tmp/a b;reboot:\n"
    assert "-p '/tmp/a b;reboot' " in first_fix(listing + NO_CUBLAS.format("10.0"))


def test_a_fix_that_the_person_has_tried_is_not_the_first():
    error = (
        "OSError: /e/site-packages/torch_scatter/_version_cuda.so: undefined symbol: _ZN5torch3jit"
    )
    text = f"torch 2.4.0+cu124 on Linux\n{error}\n"
    page = "https://data.pyg.org/whl/torch-2.4.0+cu124.html"
    assert page in first_fix(text)
    assert "--no-binary" in first_fix(f"{text}I ran `pip install torch-scatter==2.1.2 -f {page}`")


NO_COMPUTE_89 = "nvcc fatal : Unsupported gpu architecture 'compute_89'"
OTHER_NVCC = (
    "The detected CUDA version ({}) mismatches the version that was used to compile\nPyTorch ({})."
)
IN_TORCH = 'File "/e/lib/python3.11/site-packages/torch/__init__.py", line 9, in <module>\n'
NO_NVRTC_TARGET = "nvrtc: error: invalid value for --gpu-architecture (-arch)"
LOST_IN_PLUG_IN = r"""Traceback (most recent call last):
  File "E:\App\ComfyUI\custom_nodes\painter\nodes.py", line 5, in <module>
ImportError: cannot import name 'mix' from 'ink' (E:\App\python\Lib\site-packages\ink\__init__.py)
Cannot import painter module for custom nodes"""


@pytest.mark.parametrize(
    ("text", "said", "never"),
    [
        (NO_CUBLAS.format("10.0"), ['-p "$HOME/cuda-10.0-libraries"', "cudatoolkit=10.0"], "sudo"),
        (
            "Windows, tensorflow-gpu 2.1.0\nCould not load dynamic library 'cudart64_101.dll'",
            ["cudatoolkit=10.1 cudnn=7.6.5", r'"$HOME\cuda-10.1-libraries\Library\bin;$env:PATH"'],
            "NVIDIA's archive",
        ),
        (NO_CUBLAS.format("9.0"), ["/cuda_9.0.176_384.81_linux-run"], "conda"),
        (NO_COMPUTE_89, ["curl -fLO https://", '--installpath="$CUDA_HOME"'], "sudo"),
        (f"In Docker\n{NO_COMPUTE_89}", ["apt-get install -y cuda-toolkit-11-8"], "curl"),
        (f"On Windows\n{NO_COMPUTE_89}", ["cuda_11.8.0_522.06_windows.exe"], "linux"),
        (OTHER_NVCC.format("11.7", "10.2"), ["torch==1.12.1+cu11"], "curl"),
        (f"torch 2.5.1\n{OTHER_NVCC.format('11.8', '12.4')}", ["torch==2.5.1+cu118"], "curl"),
        (OTHER_NVCC.format("10.2", "11.3"), ["install CUDA Toolkit 11.3"], "torch=="),
        (
            "I have cupy and CUDA 11.5\nImportError: libnvrtc.so.11.1: cannot open shared object",
            ["cupy-cuda11x"],
            "11.1",
        ),
        (f"hashcat on my RTX 3080\n{NO_NVRTC_TARGET}", ["CUDA 11.1 or later", "sm_86"], "torch"),
        (LOST_IN_PLUG_IN, [r"E:\App\python\python.exe -m pip install --upgrade -r"], "setup"),
        (f"Python executable: G:\\App\\libs\\python.exe\n{CPU_BUILD}", [r"G:\App\libs"], "conda"),
        (
            "torch.cuda.is_available() is False, although I ran "
            "`pip install torch --index-url https://download.pytorch.org/whl/cu126`",
            ["pip uninstall -y torch"],
            "nvidia-driver",
        ),
        (
            "Ubuntu, driver 346.46\nCUDA driver version is insufficient for CUDA runtime version",
            ["sudo ubuntu-drivers install"],
            "nvidia-driver-580",
        ),
        (
            "torchaudio 2.3.1 requires torch==2.3.1, but you have torch 2.7.0.dev20250312+cu128",
            ["torch==2.7.1+cu128"],
            "===",
        ),
        (IN_TORCH + NO_CUBLAS.format(12), ["--force-reinstall", 'requires("torch")'], "export"),
        (f"With conda\n{IN_TORCH}{NO_CUBLAS.format(12)}", ["conda install"], "requires("),
        ("ImportError: libcudss.so.0: cannot open shared object file", ["cudss-cu12<1"], "exactly"),
        ("ImportError: libc10.so: cannot open shared object file", ["`import torch`"], "compile"),
        (f"Jetson Orin Nano, JetPack 6.2\n{CPU_BUILD}", ["/jp6/cu126"], "download.pytorch"),
        (f"Python 3.8.10, RTX 5070, torch\n{NO_KERNEL}", ["Python 3.10", "+cu128"], "3.14"),
        (
            "Driver Version: 580.65.06\nImportError: _C.so: undefined symbol: cuLibraryLoadData",
            ["unset LD_LIBRARY_PATH"],
            "nvidia-driver",
        ),
        (
            "I have tensorflow 1.11.0 and keras 2.1.6.\n"
            "AttributeError: 'Model' object has no attribute '_is_compiled'",
            ["keras>=2.2,<2.3"],
            "tensorflow",
        ),
        (
            "AttributeError: module transformers has no attribute LLaMATokenizer",
            ["write `LlamaTokenizer`"],
            "pip",
        ),
        (
            "I load the checkpoint.\nAttributeError: 'Block' object has no attribute 'drop_path1'",
            ["timm<0.6"],
            ">=",
        ),
        ("ImportError: cannot import name 'gcd' from 'fractions'", ["math.gcd"], "pip"),
        ("With conda\nerror: parameter packs not expanded with", ["CC=gcc CXX=g++"], "gcc-10"),
        (
            f"OpenCV(4.5.2) gpu_mat.cu:1: error: (-217:Gpu API call) {NO_KERNEL}",
            ["ARCH_BIN"],
            "pip",
        ),
        ("spconv-cu120\nFloating point exception (core dumped)", ["numpy<2"], "faulthandler"),
        ("DGLError: Device API cuda is not enabled.", ["-f https://data.dgl.ai/"], "compile"),
        (
            'File "/e/site-packages/pyannote/audio/a.py", line 1, in <module>\n'
            "NameError: name 'Mixer' is not defined",
            ["--upgrade pyannote-audio"],
            "pyannote ",
        ),
        ("With torch 0.4.1, my RTX 3060 hangs.", ["+cu11"], "setup"),
        ("tensorflow 1.15, RTX 3090: the loss is NaN.", ["nvidia-tensorflow"], "rate"),
        (
            "PyTorch and TorchAudio were compiled with different CUDA versions. "
            "PyTorch has CUDA version 11.8 whereas TorchAudio has CUDA version 11.7.",
            ["torchaudio==", "+cu118"],
            "cu12",
        ),
        (
            "torch 2.0.1+cu118, torchvision 0.15.2+cu118\nImportError: DLL load failed while "
            "importing _89_C: The specified procedure could not be found.",
            ["compile the code again"],
            "torchvision",
        ),
        (
            "RTX 3090, CUDA 10.1\nfailed to run cuBLAS routine: CUBLAS_STATUS_EXECUTION_FAILED",
            ["tensorflow==2.5."],
            "and-cuda",
        ),
        ("libtorchtext.so: undefined symbol: _ZN5torch3jit3getEb", ["torchtext==0.18.0"], "rm -rf"),
    ],
    ids=range(38),
)
def test_the_first_fix_suits_what_is_there(text, said, never):
    fix = first_fix(text)
    assert [words for words in said if words not in fix] == [] and never not in fix, fix


def test_a_fix_that_rests_on_assumptions_has_an_alternative_that_reads_the_machine():
    error = "RuntimeError: operator torchvision::nms does not exist"
    assumed, proven = error, f"torch 2.5.1 and torchvision 0.21.0\n{error}"
    for text, is_offered in ((assumed, True), (proven, False)):
        commands = [each.commands for each in cudafit.explain(text=text).findings[0].fixes]
        assert (("cudafit check --fix",) in map(tuple, commands)) == is_offered


@pytest.mark.parametrize(
    "error",
    ["libtorchtext.so: undefined symbol: _ZN5torch3jit3getEb", "Device API cuda is not enabled."],
)
def test_no_fix_brings_a_torch_that_is_older_than_the_gpu(error):
    assert "pip install" in first_fix(f"RTX 4090\n{error}")
    assert "pip install" not in first_fix(f"RTX 5090\n{error}")


@pytest.mark.parametrize(
    "text",
    [
        "I thought it installed the CPU version instead, but it trains fine on my GPU.",
        "My generator gives white noise at first, and is fine on the CPU too. How do I tune it?",
    ],
)
def test_words_that_resemble_a_symptom_are_no_fault(text):
    assert cudafit.explain(text=text).verdict != "broken"
