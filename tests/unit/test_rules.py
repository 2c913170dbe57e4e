"""The rules on environments written out by hand. The right values are NVIDIA's documented ones."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from makers.environment import codes, words
from makers.stack import gpu, group, package, stack
from msgspec.structs import replace

from cudafit import rules
from cudafit.catalog.facts import Clash, KnownFault, all_rows
from cudafit.catalog.nvidia.cuda import architectures, toolkits
from cudafit.catalog.specs import package_name
from cudafit.compat.gpu_code import support, usual_targets
from cudafit.compat.gpus import visible_gpus
from cudafit.evaluate import evaluate
from cudafit.model.code import target
from cudafit.model.environment import Python
from cudafit.model.machine import Driver, Tool
from cudafit.model.package import Library, Module, NeededLibrary, Package
from cudafit.model.version import Version as V
from cudafit.rules.codes import pages


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("sm_86", "8.6 8.9", "8.0 9.0 8.7"),
        ("sm_70", "7.0 7.5", "7.2 8.0"),
        ("sm_120", "12.0 12.1", "10.0"),
        ("sm_100", "10.0 10.3", "11.0 12.0"),
        ("sm_90a", "9.0", "10.0"),
        ("compute_90a", "9.0", "10.0 12.0"),
        ("compute_100f", "10.0 10.3", "12.0"),
        ("compute_70", "7.0 8.7 12.0", "6.1"),
        ("sm_87", "8.7", "8.9"),
    ],
)
def test_which_gpus_an_image_serves(name, yes, no):
    assert [c for c in f"{yes} {no}".split() if target(name).serves(V(c))] == yes.split()


def test_support_is_judged_per_fatbin_and_not_by_the_union():
    code = (group("sm_37 sm_50 sm_70", 508), group("sm_35 sm_50 sm_70", 422), group("sm_86", 900))
    assert [support(code, V(c)) for c in ("3.5", "3.7", "8.6")] == ["none", "native", "none"]
    assert support(code, V("8.6"), nvidia=True) == "native"
    assert usual_targets(code) == ("sm_37", "sm_50", "sm_70")
    assert (
        support((group("sm_50 sm_60 compute_70", 99), group("sm_50 sm_60 sm_70")), V("8.0"))
        == "jit"
    )
    assert (
        support((group("sm_75 sm_80 sm_90", 7), group("sm_80 sm_90 sm_100", 3)), V("7.5"))
        == "partial"
    )


def cudnn(version):
    name = f"libcudnn.so.{V(version).major}"
    return (
        NeededLibrary(
            name, "/lib/main.so", state="found", found=Library(name, "stated", V(version))
        ),
    )


def plain(name, version, *requires):
    return Package(name, version, requires=requires)


OLD_TF = package("tensorflow", "2.3.0", "10.1", "sm_52 sm_60 sm_70 compute_70", isa="6.4")
TF_215 = package("tensorflow", "2.15.0", "12.2", "sm_60 sm_70 sm_80 compute_80", isa="8.2")
TF_219 = package("tensorflow", "2.19.0", "12.5", "sm_70 sm_80 sm_90 compute_90", isa="8.5")
KEPLER = package(cuda="11.7", code="sm_37 sm_50 sm_70 sm_80")
BLACKWELL = package(cuda="12.8", code="sm_80 sm_90 sm_120")
MIXED = (Module("/op.so", (group("sm_86", 2), group("sm_52"))),)
LINKED_IN = (Module("/t.so", (group("sm_35 sm_50 sm_70", 63), group("sm_37 sm_50 sm_70", 37))),)
NVCC_118, GCC_13 = Tool("nvcc", version=V("11.8")), Tool("gcc", version=V("13.2"))

CASES = {
    "minor compatibility": (stack(driver="525.60.13"), ""),
    "a bare branch": (stack(driver="525"), ""),
    "below the floor of CUDA 12": (stack(driver="520.61"), "driver-too-old"),
    "each CUDA 10 has its own floor": (
        stack(OLD_TF, gpus="7.5", driver="410.78"),
        "driver-too-old",
    ),
    "Windows has other floors": (stack(driver="526.98", os="windows"), "driver-too-old"),
    "Blackwell has its own floor": (
        stack(BLACKWELL, gpus="12.0", driver="550.144.03"),
        "driver-too-old",
    ),
    "Kepler on its last driver": (stack(KEPLER, gpus="3.7", driver="470.182.03"), ""),
    "Kepler on the last Windows driver": (
        stack(KEPLER, gpus="3.7", driver="475.14", os="windows"),
        "",
    ),
    "Kepler past its last driver": (stack(KEPLER, gpus="3.7", driver="535.183.01"), "gpu-too-old"),
    "CUDA 10 on Ampere": (stack(OLD_TF), "gpu-too-new"),
    "PTX within one CUDA major": (stack(TF_215, gpus="9.0"), ""),
    "PTX newer than the driver": (stack(TF_215, gpus="9.0", driver="525.147.05"), "driver-too-old"),
    "TensorFlow on RTX 50": (stack(TF_219, gpus="12.0"), "gpu-too-new"),
    "only what torch links in has sm_35": (
        stack(package(cuda="10.2", modules=LINKED_IN), gpus="3.5", driver="470.82"),
        "gpu-too-old",
    ),
    "Orin runs server builds from CUDA 13.2": (stack(package(cuda="13.2"), gpus="8.7"), ""),
    "a Jetson runs no desktop code": (stack(gpus="8.7"), "gpu-too-old"),
    "too old, and the driver too": (
        stack(package(cuda="13.0", code="sm_75 sm_80 sm_90"), gpus="6.1", driver="535"),
        "gpu-too-old",
    ),
    "no code read, CUDA 13 on Pascal": (
        stack(package(cuda="13.0", code=""), gpus="6.1"),
        "gpu-too-old",
    ),
    "cuDNN 9.11 on Volta": (stack(package(links=cudnn("9.11.0")), gpus="7.0"), "gpu-too-old"),
    "cuDNN 8.1 on Hopper": (
        stack(package(cuda="11.8", links=cudnn("8.1.0")), gpus="9.0"),
        "gpu-too-new",
    ),
    "cuDNN with an older minor": (
        stack(package(cudnn=V("9.3"), links=cudnn("9.1.0"))),
        "cudnn-mismatch",
    ),
    "cuDNN with a later minor": (stack(package(cudnn=V("9.3"), links=cudnn("9.10.2"))), ""),
    "a local build for another GPU": (
        stack(package("op", code="sm_86", local=True), gpus="8.0"),
        "arch-flag-mismatch",
    ),
    "leftovers of an earlier build": (
        stack(package("op", modules=MIXED, local=True)),
        "stale-build",
    ),
    "no AVX": (stack(TF_215, cpu_flags=()), "cpu-unsupported"),
    "a Mac": (stack(gpus=(), driver=None, os="macos"), "no-gpu"),
    "MIG without an instance": (stack(gpus=(gpu("8.0", mig_instances=0),)), "gpu-hidden"),
    "NumPy 2": (stack(TF_215, plain("numpy", "2.0.0")), "package-mismatch"),
    "NumPy 2 with a later release": (stack(TF_219, plain("numpy", "2.0.0")), ""),
    "a newer jaxlib": (
        stack(package(), plain("jax", "0.4.28"), plain("jaxlib", "0.4.30")),
        "package-mismatch",
    ),
    "a companion's pin": (
        stack(package(), package("torchvision", extends="torch", requires=("torch (==2.6.0)",))),
        "abi-mismatch",
    ),
    "a pin that differs in the patch": (
        stack(package(), package("torchvision", extends="torch", requires=("torch==2.5.0",))),
        "",
    ),
    "a companion's CUDA": (
        stack(package(), package("torchvision", cuda="11.8", extends="torch")),
        "abi-mismatch",
    ),
    "nvcc is idle": (stack(tools=(NVCC_118, GCC_13)), ""),
    "nvcc is in use": (
        stack(tools=(NVCC_118, GCC_13), compiling=True),
        "toolkit-mismatch host-compiler-unsupported",
    ),
    "nothing to compile with": (
        stack(tools=(), compiling=True),
        "toolkit-mismatch build-prerequisite-missing",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_errors_and_verdict(name):
    given_stack, expected = CASES[name]
    report = evaluate(given_stack)
    assert codes(report) == expected.split()
    assert report.verdict == ("broken" if expected else "fits")


@pytest.mark.parametrize(
    ("given_stack", "code"),
    [
        (stack(package(cuda="11.7"), gpus="8.9"), "known-bug"),
        (
            stack(
                package(cuda="11.8"), replace(package("xformers", extends="torch"), basis="stated")
            ),
            "abi-mismatch",
        ),
        (stack(replace(TF_215, build=replace(TF_215.build, jit_tools=()))), "jit-toolchain"),
        (stack(package(), package("tensorflow", uses_gpu=False)), "cpu-only-build"),
        (stack(package(requires=("numpy<2.1",)), plain("numpy", "2.2")), "package-mismatch"),
        (
            stack(
                gpus=(gpu("8.6", uuid="GPU-a"), gpu("3.5", uuid="GPU-b")),
                driver=Driver(cuda=V("12.4")),
            ),
            "gpu-too-old",
        ),
    ],
)
def test_what_may_well_work_is_only_a_warning(given_stack, code):
    report = evaluate(given_stack)
    assert (report.verdict, codes(report, "warning")) == ("fits", [code])
    assert report.fails(strict=True) and not report.fails()


@pytest.mark.parametrize(
    "given_stack",
    [
        stack(driver=None),
        stack(gpus=None),
        stack(package(code="")),
        stack(package(cuda="19.0")),
        stack(replace(TF_219, version="2.22.0"), gpus="12.0"),
    ],
)
def test_what_is_not_known_is_said_and_never_fits(given_stack):
    report = evaluate(given_stack)
    assert report.verdict == "unknown" and report.gaps


def test_no_driver_is_advised_past_the_gpus_last():
    finding = evaluate(
        stack(package(code="sm_37 sm_50 sm_70"), gpus="3.7", driver="470.182.03")
    ).findings[0]
    assert [fix.summary for fix in finding.fixes] == [
        "install a build of torch for CUDA 11.x; the driver can stay"
    ]
    assert "not past the 580" in words(evaluate(stack(gpus="6.1", driver="470.82")).findings[0])


@pytest.mark.parametrize(
    ("value", "seen"),
    [
        ("0", "a"),
        ("1,0", "ba"),
        (" 1", "b"),
        ("0,7,1", "a"),
        ("1gpu", "b"),
        ("GPU-b", "b"),
        ("MIG-1234", "a"),
        ("", ""),
        ("-1", ""),
        ("2", ""),
        ("0,0", ""),
        ('"0"', ""),
        ("all", ""),
        ("NoDevFiles", ""),
        ("GPU-", ""),
        ("GPU-c,0", ""),
    ],
)
def test_cuda_visible_devices_in_its_forms(value, seen):
    gpus = tuple(gpu("8.0", uuid=f"GPU-{letter}1") for letter in "ab")
    machine = stack(gpus=gpus, variables=(("CUDA_VISIBLE_DEVICES", value),)).machine
    assert "".join(card.uuid[4] for card in visible_gpus(machine)) == seen


@pytest.mark.parametrize(
    ("tag", "python", "fits"),
    [
        ("cp311-cp311-manylinux_2_28_x86_64", "3.11", True),
        ("cp311-cp311-manylinux_2_28_x86_64", "3.12", False),
        ("cp39-abi3-linux_x86_64", "3.12", True),
        ("cp39-abi3-linux_x86_64", "3.8", False),
        ("cp313-cp313t-linux_x86_64", "3.13", False),
        ("py3-none-win_amd64", "3.11", False),
        ("py3-none-manylinux2014_aarch64", "3.11", False),
        ("py3-none-any", "2.7", False),
    ],
)
def test_wheel_tags(tag, python, fits):
    moved = replace(
        stack(replace(package(), tags=(tag,), basis="requested")), python=Python(V(python))
    )
    assert codes(evaluate(moved)) == ([] if fits else ["no-matching-wheel"])


@given(
    st.sampled_from(architectures()),
    st.sampled_from(toolkits()),
    st.sampled_from(toolkits()),
    st.sets(
        st.sampled_from("sm_35 sm_61 sm_70 sm_86 sm_90a sm_120f compute_52 compute_90".split())
    ),
    st.booleans(),
    st.sampled_from(["linux", "windows", "wsl"]),
)
def test_every_finding_has_evidence_and_advice_and_a_fit_has_code(
    row, built, level, images, local, os
):
    built_package = package(cuda=str(built.version), code=" ".join(sorted(images)), local=local)
    report = evaluate(
        stack(built_package, gpus=str(row.capability), driver=str(level.shipped_driver(os)), os=os)
    )
    for finding in report.findings:
        assert finding.evidence and finding.fixes and "None" not in words(finding)
    if report.verdict == "fits":
        assert any(target(name).serves(row.capability) for name in images)
        assert built.version.major <= level.version.major


def test_every_code_has_one_page():
    assert sorted(path.stem for path in Path(rules.__file__).parent.glob("pages/*")) == sorted(
        pages()
    )
    assert all("What to do" in page for page in pages().values())


def test_the_package_tables_hold_readable_ranges_and_known_codes():
    from packaging.specifiers import SpecifierSet

    rows = [*all_rows(Clash), *all_rows(KnownFault)]
    ranges = [
        getattr(row, key, "")
        for row in rows
        for key in ("versions", "other_versions", "instead", "cuda")
    ]
    assert all(str(SpecifierSet(text)) or not text for text in ranges)
    assert all(row.source and row.package == package_name(row.package) for row in rows)
    assert all(
        row.other_versions and row.instead for row in all_rows(Clash) if row.when == "listed"
    )
    assert {row.code for row in all_rows(KnownFault)} <= set(pages())
