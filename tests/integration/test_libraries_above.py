"""Libraries such as Transformers, which need more of torch than their metadata says."""

import pytest
from makers.environment import codes

import cudafit


def first_fix(report):
    (finding,) = (each for each in report.findings if each.code == "package-mismatch")
    return finding.fixes[0]


def plan(*requirements):
    return cudafit.plan(*requirements, gpu="A100", driver="595.45.04").to_dict()


def test_a_release_that_ran_on_this_torch_fits(env):
    env.torch("2.5.1")
    env.install("transformers", "5.18.0")
    assert env.check().verdict == "fits"


@pytest.mark.parametrize(("version", "words"), [("5.27.1", "accepts only"), ("5.19.0", "ended in")])
def test_the_fix_is_the_newest_release_that_ran(env, version, words):
    env.torch("2.5.1")
    env.install("transformers", version)
    env.install("peft", "0.22.0")
    report = env.check()
    assert codes(report) == ["package-mismatch"] and words in report.findings[0].evidence[0].text
    assert (
        first_fix(report)
        .commands[-1]
        .replace("'", "")
        .replace('"', "")
        .endswith("transformers<=5.18.0 peft")
    )


@pytest.mark.parametrize(("torch", "is_removed"), [("2.1.2", True), ("2.5.1", False)])
def test_what_only_the_later_release_can_use_is_removed(env, torch, is_removed):
    env.torch(torch)
    env.install("transformers", "5.27.1")
    env.install("kernels", "0.19.3")
    assert first_fix(env.check()).commands[0].endswith(" kernels") == is_removed


def test_a_clash_without_a_gpu_package_is_a_warning(env):
    env.torch()
    env.install("diffusers", "0.27.2")
    env.install("huggingface-hub", "0.30.0")
    report = env.check()
    assert report.verdict == "fits" and codes(report, "warning") == ["package-mismatch"]


def test_a_plan_holds_a_library_at_what_its_torch_runs():
    assert "transformers<=5.18.0" in str(plan("torch==2.5.1", "peft"))
    assert "transformers<" not in str(plan("torch==2.8.0", "peft"))


@pytest.mark.parametrize("pin", ["transformers==5.20.0", "transformers>=5.20"])
def test_a_plan_refuses_a_pair_that_cannot_start(pin):
    assert plan("torch==2.5.1", pin)["possible"] is False
