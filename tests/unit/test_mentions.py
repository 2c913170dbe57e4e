"""Which release of which package a text is about."""

import pytest

from cudafit.api.explain import explain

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
