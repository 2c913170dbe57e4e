"""A first fix for one package, in an environment whose other packages have limits too."""

import pytest

import cudafit

NUMPY_WARNING = """
A module that was compiled using NumPy 1.x cannot be run in
NumPy 2.4.6 as it may crash.

Traceback (most recent call last):  File "/work/main.py", line 1, in <module>
    import kornia
  File "/env/site-packages/kornia/core.py", line 77, in <module>
    size = torch.empty(0)
/env/site-packages/kornia/core.py:77: UserWarning: Failed to initialize NumPy: _ARRAY_API not found
  size = torch.empty(0)
"""
OLD_HUB = (
    "ImportError: huggingface-hub>=0.30.0,<1.0 is required for a normal functioning of this "
    "module, but found huggingface-hub==2.9.0."
)


def traceback(packages, exception):
    paths = ["/work/main.py", *(f"/env/site-packages/{each}/core.py" for each in packages)]
    frames = "".join(f'  File "{path}", line 7, in run\n    step()\n' for path in paths)
    return f"Traceback (most recent call last):\n{frames}{exception}\n"


def commands(text):
    finding = cudafit.explain(text=text).to_dict()["findings"][0]
    assert finding["severity"] == "error"
    return finding["fixes"][0]["commands"]


def test_the_name_that_ended_the_run_goes_before_numpys_warning():
    failure = traceback(["kornia"], "AttributeError: module 'torch' has no attribute 'uint16'")
    assert " torch==" in commands(NUMPY_WARNING + failure)[-1]


def test_a_warning_that_comes_again_as_the_exception_is_the_error():
    failure = traceback(["torchvision"], "RuntimeError: Numpy is not available")
    assert "numpy<2" in commands(NUMPY_WARNING + failure)[-1]


def test_a_module_that_was_built_for_numpy_2_gets_it():
    too_old = (
        "RuntimeError: module was compiled against NumPy C-API version 0x12 (NumPy 2.0) but the "
        "running NumPy has C-API version 0x11.\n"
        "ImportError: numpy._core.multiarray failed to import"
    )
    assert "numpy>=2" in commands(traceback(["ml_dtypes"], too_old))[-1]


def test_the_packages_that_rest_on_a_library_may_move_with_it():
    last = commands(
        traceback(["unheard_of", "orbax", "vllm", "diffusers", "transformers"], OLD_HUB)
    )[-1]
    assert last.endswith('<1.0" transformers diffusers')


@pytest.mark.parametrize(
    ("listed", "is_removed"),
    [("", True), ("transformers==5.27.1\n", True), ("transformers==4.57.1\n", False)],
)
def test_going_back_removes_what_the_later_release_brought(listed, is_removed):
    taken = "ValueError: 'aimv2' is already used by a Transformers config, pick another name."
    found = commands(listed + traceback(["vllm", "transformers"], taken))
    assert "transformers==4.53.3" in found[-1]
    assert any(each.endswith("uninstall -y kernels") for each in found) == is_removed


@pytest.mark.parametrize(("found", "release"), [("2.16.1", "0.24.0"), ("2.12.0", "0.20.1")])
def test_tensorflow_probability_goes_back_to_its_tensorflow(found, release):
    refusal = (
        "ImportError: This version of TensorFlow Probability requires TensorFlow version >= 2.18; "
        f"Detected an installation of version {found}."
    )
    assert f"=={release}" in commands(traceback(["tensorflow_probability"], refusal))[-1]


def test_an_old_flax_on_a_later_jax_is_upgraded():
    failure = traceback(["flax"], "AttributeError: 'EvalTrace' object has no attribute 'level'")
    assert commands(failure)[-1].endswith("--upgrade flax")
