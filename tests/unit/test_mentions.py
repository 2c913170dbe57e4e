"""Which releases, and what machine, a text is about."""

import pytest

from cudafit.api.explain import explain
from cudafit.sources.log.facts import Facts
from cudafit.sources.log.text import Line, Text
from cudafit.sources.log.versions import version_facts

SATISFIED = "Requirement already satisfied: {} in /env/lib/python3.10/site-packages (from a) ({})\n"


def environment(text):
    return explain(text.encode()).report.environment


def versions(text):
    return {each.name: each.version for each in environment(text).packages if each.version}


@pytest.mark.parametrize(
    "other", ["torchmetrics", "torchsde>=0.2", "tf-slim", "keras-preprocessing~=1.1", "numpyro"]
)
def test_a_longer_name_is_another_package(other):
    assert versions(SATISFIED.format(other, "1.1.0")) == {}


@pytest.mark.parametrize("asked", ["torch", "torch>=1.8", "torch!=1.12.0,>=1.9", "torch[optree]"])
def test_pip_names_the_release_that_is_there(asked):
    text = SATISFIED.format("torchmetrics", "1.4.0") + SATISFIED.format(asked, "2.3.1")
    assert versions(text) == {"torch": "2.3.1"}


def test_the_release_that_pip_installs_last_counts():
    text = SATISFIED.format("tensorflow>=2.0", "2.6.0") + (
        "  Using cached tensorflow-2.5.1-cp38-cp38-win_amd64.whl (422.6 MB)\n"
        "  Using cached tensorflow-2.2.0-cp38-cp38-win_amd64.whl (459.2 MB)\n"
        "Successfully installed gast-0.3.3 tensorflow-2.2.0 tensorflow-estimator-2.2.0\n"
    )
    assert versions(text) == {"tensorflow": "2.2.0"}


@pytest.mark.parametrize(
    "text",
    [
        "It fails with PyTorch 3.6 on the cluster.",
        "I have torch 12.8 here.",
        "tensorFlow = 20.0 * interpolate(first)",
    ],
)
def test_a_number_that_no_release_can_have_is_not_a_version(text):
    assert versions(text) == {}


def test_the_tag_of_an_ngc_image_stands_for_what_it_holds():
    text = "I start it with docker run nvcr.io/nvidia/pytorch:21.05-py3 and it hangs."
    assert versions(text) == {"torch": "1.9"}
    assert str(environment(text).machine.cuda) == "11.3"
    assert versions(text + "\nPyTorch version: 2.1.2+cu121") == {"torch": "2.1.2+cu121"}


@pytest.mark.parametrize("sign", [":", " ="])
def test_a_banner_may_call_the_capability_cuda(sign):
    banner = f"Torch: 2.8.0. CUDA{sign} 12.0. CUDA Toolkit{sign} 12.9. Triton: 3.4.0\n"
    found = environment(f"Training stops at once.\n\n{banner}")
    assert found.machine.cuda is None
    assert [str(gpu.capability) for gpu in found.machine.gpus] == ["12.0"]
    assert str(found.package("torch").build.cuda) == "12.9"


@pytest.mark.parametrize(
    "text",
    [
        'I pass -ot "blk.27.ffn.=CUDA8" and it is slow.',
        "It prints CUDA6 buffer size = 588.06 MiB and stops.",
        "CUDA runtime version: 640",
    ],
)
def test_a_device_is_no_toolkit(text):
    assert environment(text).machine.cuda is None


@pytest.mark.parametrize(
    ("said", "version"),
    [
        ("cudnn-11.0-windows-x64-v8.0.2.39", "8.0.2.39"),
        ("cudnn-9.0-linux-x64-v7.1", "7.1"),
        ("cudnn-linux-x86_64-8.9.7.29_cuda12-archive", "8.9.7"),
        ("CUDA 11.1 and cuDNN 11.1", None),
        ("CUDA 11.1 and cuDNN 8.0.5", "8.0.5"),
    ],
)
def test_the_cuda_that_a_cudnn_is_for_is_not_its_version(said, version):
    facts = Facts(version_facts(*[Text([Line(1, f"I installed {said} today.", "said")])] * 2))
    assert facts.value("cudnn") == version


@pytest.mark.parametrize(
    ("text", "container"),
    [
        ("I run it in the docker image.", "Docker"),
        ("My packages:\ndocker-pycreds==0.4.0\ndocker==7.1.0", None),
        ("I run it without docker.", None),
    ],
)
def test_a_package_called_docker_is_no_container(text, container):
    assert environment(text).machine.container == container
