"""Whole bug reports, which hold far more than their trouble."""

import pytest

import cudafit

SITE = "/env/lib/python3.10/site-packages"
OTHERS = "".join(f"[pip3] tool-{letter}==1.{n}.0\n" for n, letter in enumerate("abcdefgh"))
A100 = "GPU 0: NVIDIA A100\nNvidia driver version: 570.133.07\nPyTorch version: 2.5.1+cu124\n"
OWN_FAULT = (
    f'Traceback (most recent call last):\n  File "{SITE}/torch/nn/module.py", line 9, in f\n'
    f'  File "{SITE}/serving/engine.py", line 4, in step\nAssertionError\n'
)


def report(title, *blocks):
    fenced = "".join(f"```\n{block}```\n" for block in blocks)
    return f"{title}\n\n### Describe the bug\n\nI started it as usual.\n\n{fenced}"


def answer(text):
    return cudafit.explain(text=text).to_dict()


def codes(text, severity="error"):
    return [each["code"] for each in answer(text)["findings"] if each["severity"] == severity]


def first_fix(text):
    fix = answer(text)["findings"][0]["fixes"][0]
    return " ".join([fix["summary"], *fix["commands"]])


def test_a_package_that_is_only_listed_is_not_the_trouble():
    listing = A100 + OTHERS + "[pip3] torchaudio==2.1.0+cu121\n"
    assert codes(report("A request fails", listing, OWN_FAULT)) == []
    assert codes(report("A request fails", listing, OWN_FAULT), "warning") == ["abi-mismatch"]
    assert codes(report("torchaudio does not import", listing)) == ["abi-mismatch"]
    assert codes(listing) == ["abi-mismatch"]


def test_a_failure_that_nothing_explains_rules_out_fits():
    failure = OWN_FAULT.replace("AssertionError", "NotImplementedError")
    setup = A100 + "Python version: 3.10.14\nPython platform: Linux-6.8-x86_64\n"
    assert answer(report("A question", setup))["verdict"] == "fits"
    found = answer(report("A question", setup, failure))
    assert found["verdict"] == "unknown"
    assert "NotImplementedError" in found["unrecognised"][0]["text"]


def test_that_the_cpu_is_used_counts_only_for_a_writer_who_wants_a_gpu():
    banner = "system_info: n_threads = 4 / 8 | AVX = 1 | F16C = 1 | BLAS = 0 | SSE3 = 1 |\n" * 6
    assert codes(report("The answers end early", banner)) == []
    assert codes(report("Why is my GPU idle?", banner)) == ["cpu-only-build"]


@pytest.mark.parametrize(
    "block",
    [
        "ROCM available: True\nCompute Capability: 11.0\nCUDA error: invalid device function\n",
        "PyTorch version: 2.6.0+cpu\nIs CUDA available: False\n[pip3] torch-xla==2.6.0\n",
    ],
)
def test_another_makers_device_is_not_judged_as_nvidias(block):
    found = answer(report("It does not start on my GPU", block))
    assert (found["verdict"], found["stack"]["gpus"] or []) == ("unknown", [])
    assert "only NVIDIA's GPUs are judged" in str(found)


def test_versions_under_a_title_about_something_else_are_a_warning():
    setup = "Ubuntu 18.04\ntensorflow-gpu 1.14.0\nCUDA 9.0\ncuDNN 7.1\nGTX 1080\nPython 3.6\n"
    assert codes(report("The scores differ from the paper's", setup)) == []
    assert codes(report("It does not train on the GPU", setup))[0] == "cuda-library-missing"


def test_a_driver_on_which_cuda_starts_is_not_too_old():
    setup = "GPU 0: NVIDIA A100\nCUDA Driver Version: 470.82.01\nPyTorch: 2.5.1+cu124\n"
    assert codes(setup) == ["driver-too-old"]
    assert codes("CUDA available: True\n" + setup) == []


def test_a_launchers_guess_yields_to_the_exception_above_it():
    passed_on = (
        "RuntimeError: Engine process failed to start. See stack trace for the root cause.\n"
    )
    outer = f'Traceback (most recent call last):\n  File "serve.py", line 2, in run\n{passed_on}'
    assert codes(report("It does not start", outer)) == ["out-of-memory"]
    assert codes(report("It does not start", OWN_FAULT + outer)) == []


def test_a_framework_that_is_only_mentioned_does_not_choose_the_fix():
    failure = OWN_FAULT.replace("AssertionError", "RuntimeError: CUDNN_STATUS_INTERNAL_ERROR")
    assert "TF_FORCE" not in first_fix(report("It stops, though TensorFlow works", failure))


@pytest.mark.parametrize(
    "line",
    [
        "absl-py                   2.1.0",
        "Successfully installed GitPython-3.1.32 accelerate-0.21.0",
        "I use Python 3.68",
        "NVIDIA_REQUIRE_CUDA=cuda>=11.4 brand=tesla,driver>=440,driver<441 driver>=450",
        "llama_context: flash_attn = 0",
        "[16:43:14 TP0] Capture cuda graph begin. This can take up to several minutes.",
        "TypeError: forward() takes 1 positional argument but 2 were given",
        "device = 'cuda'  # change to 'cpu' if gpu is not available",
        "Does it work if the GPU is not available?",
    ],
)
def test_such_a_line_is_no_fault(line):
    assert codes(f"I run it on an A100 with torch 2.5.1+cu124 at start-up.\n{line}\n") == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("AttributeError: module 'time' has no attribute 'clock'", "python=3.7"),
        ("ImportError: cannot import name 'Literal' from 'typing'", "Python 3.8"),
        ("ImportError: cannot import name 'safe_indexing' from 'sklearn.utils'", "learn<0.24"),
        ("ImportError: cannot import name 'disk' from 'skimage.draw'", "scikit-image>=0.17"),
        ("AttributeError: module 'tensorflow.compat' has no attribute 'v1'", "1.15"),
        ("AttributeError: module 'torchvision' has no attribute 'ops'", "torchvision==0."),
        ("AttributeError: 'LlamaForCausalLM' object has no attribute '_setup_cache'", "<4.41"),
        ("AttributeError: 'Conv1d' object has no attribute 'padding_mode'", "torch 1.0"),
        (
            OWN_FAULT.replace("AssertionError", "AttributeError: module 'tensorflow' has no ")[:-1]
            + "attribute 'logging'",
            "--upgrade serving",
        ),
        ("ImportError: No module named paddle.fluid", "paddlepaddle"),
        (
            "transformers 4.50.0.dev0\nAttributeError: 'Qwen2Config' object has no attribute "
            "'rope_theta'",
            "transformers",
        ),
    ],
)
def test_a_missing_name_leads_to_the_releases_that_have_it(text, words):
    assert words in first_fix(text)


@pytest.mark.parametrize(
    ("failure", "useless"),
    [
        (
            'OSError: [WinError 126] Error loading "torch\\lib\\fbgemm.dll"',
            'install "torch==2.4.1"',
        ),
        (
            "tensorflow-gpu 1.15.5\nImportError: libcublas.so.10.0: cannot open shared object file",
            "cudatoolkit=10.0",
        ),
    ],
)
def test_no_fix_installs_what_is_older_than_the_gpu(failure, useless):
    assert useless in first_fix(f"GTX 1080\n{failure}")
    assert useless not in first_fix(f"RTX 5090\n{failure}")


def test_a_reported_crash_with_no_known_cause_is_no_verdict_on_the_environment():
    output = "loading the model\n" * 6 + "Segmentation fault (core dumped)\n"
    found = answer(report("A long grammar ends the server", output))
    assert (found["verdict"], found["findings"][0]["code"]) == ("unknown", "run-failed")
    assert found["findings"][0]["fixes"]
    assert codes(f"2025-01-01 10:00:00 started\n{output}" * 12) == ["run-failed"]


def test_what_the_environment_report_printed_is_not_the_trouble():
    section = "### Environment\n\n```\n/bin/sh: 1: /usr/local/cuda/bin/nvcc: not found\n```\n"
    assert codes(report("A request fails", OWN_FAULT) + section) == []
    assert codes(report("It does not build", "nothing else\n" * 4) + section) == [
        "toolkit-mismatch"
    ]


def test_a_routine_line_counts_under_a_title_about_speed_and_not_under_another():
    banner = "system_info: n_threads = 4 / 8 | AVX = 1 | F16C = 1 | BLAS = 0 | SSE3 = 1 |\n" * 6
    gpu = "\nMy GPU is an RTX 3070.\n"
    assert codes(report("The answers end early", banner) + gpu) == []
    assert codes(report("The answers are slow", banner) + gpu) == ["cpu-only-build"]


def test_a_forms_questions_are_not_the_writers():
    error = "TypeError: run() missing 1 required positional argument: 'rows'\n" + "more\n" * 4
    form, own = "1. Which TRL version do you use? The newest.\n", "Which TRL version do you use?\n"
    assert codes(report("A request fails", error) + form) == []
    assert codes(report("A request fails", error) + own) == ["package-mismatch"]


def test_memory_taken_on_the_gpu_refutes_that_it_is_not_found():
    taken = "load_tensors: CUDA0 model buffer size = 4000.00 MiB\n" * 6
    assert codes(report("llama.cpp does not use my GPU", taken)) == []
    assert codes(report("llama.cpp does not use my GPU", "started\n" * 6)) == ["cpu-only-build"]


def test_a_clash_of_other_packages_does_not_account_for_an_exception():
    listing = A100.replace("2.5.1+cu124", "2.1.2+cu121") + "torchaudio==2.1.0+cu118\n"
    frames = "".join(f'  File "{SITE}/{each}/a.py", line 1, in f\n' for each in ("app", "hub"))
    error = "TypeError: Info.__init__() got an unexpected keyword argument 'sharded'\n"
    text = report(
        "It fails after a fresh install",
        listing,
        f"Traceback (most recent call last):\n{frames}{error}",
    )
    assert "--upgrade app hub" in first_fix(text)


def test_a_call_that_torch_only_passes_on_is_not_blamed_on_torch():
    steps = (("trainer", "step"), ("adapters", "forward"), ("torch", "_call_impl"))
    frames = "".join(f'  File "{SITE}/{name}/a.py", line 1, in {call}\n' for name, call in steps)
    error = "TypeError: forward() got an unexpected keyword argument 'rows'\n"
    assert "--upgrade trainer adapters" in first_fix(
        f"Traceback (most recent call last):\n{frames}{error}"
    )


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (
            "RTX 3090\nInternalError (see above for traceback): Blas GEMM launch failed",
            "gpu-too-new",
        ),
        (
            "It cannot find c10_cuda.dll, though that is there.\nOSError: [WinError 126] The "
            'specified module could not be found. Error loading "D:\\torch\\lib\\c10_cuda.dll" '
            "or one of its dependencies.",
            "cuda-library-missing",
        ),
        (
            "My job hangs on an A100 with TensorFlow 2.2 and CUDA 10.1.\n"
            "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2021-09-15T11:31:38 ***",
            "gpu-too-new",
        ),
    ],
)
def test_a_second_line_decides_the_cause(text, code):
    assert codes(text)[:1] == [code]


def test_a_class_that_is_younger_than_a_name_does_not_miss_it_for_its_age():
    found = answer("AttributeError: 'Gemma3Config' object has no attribute 'vocab_size'")
    assert not any("vocab_size" in each["summary"] for each in found["findings"])


def test_a_title_that_quotes_the_error_does_not_hide_its_traceback():
    error = "ModuleNotFoundError: No module named 'torch._six'\n"
    frame = f'  File "{SITE}/deepspeed/runtime/utils.py", line 18, in <module>\n'
    traceback = (
        f"Traceback (most recent call last):\n{frame}    from torch._six import inf\n{error}"
    )
    assert first_fix(report(error.strip(), traceback)) == first_fix(report("Help", traceback))
    assert "deepspeed" in first_fix(report("Help", traceback))


def test_only_xla_is_sent_to_libdevice():
    assert codes("INFO torch.ops JIT compilation failed in 0.0s; using fallback path") == []
    assert codes("UnknownError: JIT compilation failed. [Op:Sqrt]") == ["jit-toolchain"]


def test_a_fault_in_a_source_line_gets_no_guess_at_the_toolkit():
    found = answer(
        'The CUDA build fails, can I fix it?\nmain.cu(9): error: identifier "rows" is undefined'
    )
    assert (found["verdict"], len(found["unrecognised"])) == ("unknown", 1)


@pytest.mark.parametrize(
    ("release", "code"), [("2.5.1", "arch-flag-mismatch"), ("2.9.0+cu128", "gpu-too-old")]
)
def test_a_missing_kernel_is_an_extensions_where_torch_has_the_gpu(release, code):
    text = (
        f"I have torch {release} on a V100.\nRuntimeError: CUDA error: no kernel image is available"
    )
    assert codes(text)[0] == code


def test_a_models_own_code_is_not_the_writers():
    frame = '  File "/c/modules/transformers_modules/m/modeling_m.py", line 9, in forward\n'
    error = "AttributeError: 'NoneType' object has no attribute 'shape'\n"
    text = f"Traceback (most recent call last):\n{frame}    n = past_key_values[0].shape\n{error}"
    assert codes(text) == ["package-mismatch"] and "use_cache=False" in first_fix(text)


def test_the_fix_for_a_link_error_is_in_the_linkers_own_terms():
    by_msvc = first_fix("q_gemm.o : error LNK2019: unresolved external symbol cublasHgemm")
    assert "`cublas.lib`" in by_msvc and "-lcublas" not in by_msvc
    assert "`-lcublas`" in first_fix("q_gemm.cu:(.text+0x1f): undefined reference to `cublasHgemm'")
