"""Offline plans for what people install above a framework, on values read from the wheels."""

import pytest

import cudafit
from cudafit.catalog.lookup import build_for_pin
from cudafit.catalog.metadata import all_metadata
from cudafit.compat.gpu_code import counted
from cudafit.model.code import Fatbins, isa_of, ptx_of
from cudafit.model.machine import Machine
from cudafit.model.ranges import version_key
from cudafit.model.requirement import parse_requirements
from cudafit.model.version import Version


def plan(*asked, gpu="A100", driver="570.133.07", **more):
    options = {"os": "linux", "python_version": "3.12"} | more
    return cudafit.plan(*asked, gpu=gpu, driver=driver, **options)


def said(found):
    return " ".join([*found.commands, *found.reasons, *found.to_dict()["gaps"]])


def code_of(name, version, file=""):
    modules = build_for_pin(name, version, Machine("linux", "x86_64")).build.modules
    return next(module.code for module in modules if file in module.path)


def test_a_package_that_pins_torch_is_held_back_for_an_old_driver_and_says_why():
    found = plan("sglang", gpu="H100", driver="535.183.01")
    assert (found.possible, found.components["torch"]) == (True, "2.9.1")
    assert "sglang==0.5.10.post1" in said(found) and "It is held back" in said(found)


def test_naming_torch_too_holds_nothing_back():
    alone, both = (plan(*more, "sglang", gpu="H100", driver="580") for more in ((), ["torch"]))
    assert alone.components == both.components


def test_a_package_that_the_catalog_lacks_is_unknown_and_a_plain_one_is_not():
    found = plan("torch", "some-new-trainer")
    assert found.possible is None and "only --resolve can judge" in said(found) and found.commands
    assert plan("torch", "pandas", "transformers==4.46.3").possible is True


def test_a_pin_that_a_package_contradicts_is_a_conflict_only_if_its_release_is_pinned_too():
    found = plan("sglang==0.5.11", "torch==2.5.1")
    assert found.possible is False and "torch==2.5.1 and torch==2.11.0 together" in said(found)
    assert plan("sglang", "torch==2.1.2").possible is None


def test_what_a_dependency_opens_while_it_runs_is_installed():
    words = said(plan("faster-whisper", driver="580"))
    assert "nvidia-cublas-cu12" in words and "nvidia/cublas/lib" in words
    assert "onnxruntime" not in words


def test_the_default_attention_kernel_rules_out_a_release_whose_ptx_is_too_new():
    found = plan("vllm==0.19.1", gpu="RTX 5090")
    assert found.possible is False and "default attention kernel" in said(found)
    assert plan("vllm==0.19.1", gpu="RTX 5090", driver="580").possible is True
    assert plan("vllm==0.19.1", gpu="H100").possible is True


def test_an_alternative_names_the_package_that_is_in_the_way():
    found = plan("torch", "vllm==0.35.0")
    assert "with driver 580, vllm 0.35.0 fits" in [each.summary for each in found.alternatives]


def test_rapids_is_named_by_the_cuda_that_the_driver_runs():
    assert "cudf-cu12==" in said(plan("cudf")) and "cudf-cu13==" in said(plan("cudf", driver="580"))


def test_conda_forges_build_is_installed_by_conda_alone():
    found = plan("pytorch-gpu", via="conda")
    assert found.possible and "pytorch=2.10.0=cuda129*" in found.commands[0]
    assert not any("pip install" in command for command in found.commands)
    with pytest.raises(cudafit.InputError, match="needs --via conda"):
        plan("conda-forge::jax")


def test_upstreams_page_of_wheels_is_preferred_to_compiling():
    assert "data.pyg.org/whl/torch-2.8.0+cu128.html" in said(plan("torch-scatter"))
    commands = plan("torch==2.10.0", "torch-scatter").commands
    assert "export TORCH_CUDA_ARCH_LIST=8.0" in commands and "/usr/local" not in str(commands)
    assert commands[0] == 'export CUDA_HOME="$HOME/cuda-12.8"' and "12.8" in commands[1]
    assert commands[-1].endswith("--no-build-isolation torch-scatter")


def test_a_source_build_gets_its_settings_and_respects_its_least_gpu():
    assert "-DGGML_CUDA=on -DCMAKE_CUDA_ARCHITECTURES=80" in said(plan("llama-cpp-python"))
    assert plan("sageattention", gpu="T4").possible is False


def test_flash_attn_2_8_needs_a_new_glibc_and_is_not_for_torch_2_6():
    assert plan("torch==2.6.0", "flash-attn").components["flash-attn"] == "2.7.4.post1"
    row = build_for_pin("flash-attn", "2.8.3+cu12torch2.8cxx11abiTRUE", Machine("linux", "x86_64"))
    assert row.glibc == Version("2.32")


def test_tensorrt_11_needs_a_newer_driver_than_its_cuda():
    asked = "tensorrt-cu12==11.0.0.114"
    assert [plan(asked, driver=each).possible for each in ("525.147", "535.54")] == [False, True]


@pytest.mark.parametrize("gpu", ["GH200", "DGX Spark", "GB10"])
def test_a_gpu_that_comes_with_an_arm_processor_implies_it(gpu):
    assert "Linux aarch64" in str(plan("torch", gpu=gpu, driver="580"))


def test_what_the_wheels_hold():
    assert [str(isa_of(code_of("vllm", each, "fa2"))) for each in ("0.35.0", "0.19.1")] == [
        "9.2",
        "8.8",
    ]
    assert not any(ptx_of(code_of("bitsandbytes", each)) for each in ("0.48.2", "0.50.1"))
    assert ptx_of(code_of("onnxruntime-gpu", "1.23.0")) == ("compute_90a",)


def test_kernels_for_particular_gpus_alone_are_not_needed_by_every_gpu():
    general = Fatbins(("sm_75", "sm_80", "sm_90"))
    assert counted((general, Fatbins(("sm_90a", "sm_100f", "sm_120f"), count=7))) == (general,)


def test_the_metadata_is_newest_first_and_in_pips_syntax():
    for rows in all_metadata().values():
        versions = [version_key(row.version) for row in rows]
        assert versions == sorted(set(versions), reverse=True), rows[0].name
    newest = [rows[0].requires for rows in all_metadata().values()]
    assert all(len(parse_requirements(texts)) == len(texts) for texts in newest)


def test_a_frozen_list_of_faster_whisper_has_its_cpu_runtime_on_purpose():
    others = "av click filelock fsspec httpx idna pyyaml tokenizers tqdm".split()
    pins = ["ctranslate2==4.9.5", "faster-whisper==1.2.1", "onnxruntime==1.32.0"]
    text = "\n".join([*pins, *(f"{name}==1.0" for name in others)])
    assert cudafit.explain(text=text, gpu="A100", driver="535", os="linux").verdict == "fits"


def test_a_toolkits_folder_is_not_put_inside_the_environment():
    found = plan("ctranslate2==4.4.0", "onnxruntime-gpu", gpu="RTX 4090", cuda="12.4")
    exports = [each for each in found.commands if each.startswith("export LD_LIBRARY_PATH")]
    assert any("=/usr/local/cuda" in each for each in exports)
    assert not any("//usr" in each for each in exports)
