import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudafit.catalog.nvidia.cuda import architecture
from cudafit.catalog.nvidia.gpus import by_name, by_pci_id, models, nearest
from cudafit.catalog.tables import CATALOG
from cudafit.model.version import Version


def test_every_line_is_complete():
    lines = (CATALOG / "nvidia/gpus.tsv").read_text().splitlines()
    assert lines[1].startswith("# Checked 20")
    for line in lines[3:]:
        device, _, _, kind, source = line.split("\t")
        assert source
        assert kind in ("geforce", "workstation", "datacenter", "jetson")
        assert device == "-" or by_pci_id(int(device, 16))


def test_a_device_id_has_one_capability():
    for line in (CATALOG / "nvidia/gpus.tsv").read_text().splitlines()[3:]:
        device, _, capability, *_ = line.split("\t")
        assert device == "-" or by_pci_id(int(device, 16)).capability == Version(capability), line


def test_every_gpu_has_an_architecture():
    for gpu in models():
        assert architecture(gpu.capability).integrated == (gpu.kind == "jetson"), gpu


def test_a_name_resolves_to_its_own_capability_unless_it_has_several():
    capabilities = defaultdict(set)
    for gpu in models():
        capabilities[gpu.name].add(gpu.capability)
    for name, own in capabilities.items():
        found = by_name(f"NVIDIA {name}")
        if len(own) > 1:
            assert found is None, name
        elif found is None:
            # "OEM" does not tell one chip from another.
            assert len(capabilities[name.removesuffix(" OEM")]) > 1, name
        else:
            assert {found.capability} == own, name
            assert by_name(found.name).capability == found.capability, name


@pytest.mark.parametrize(
    ("text", "name", "capability"),
    [
        ("NVIDIA H100 80GB HBM3", "H100 80GB HBM3", "9.0"),
        ("Tesla V100-SXM2-16GB", "Tesla V100-SXM2-16GB", "7.0"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "A100-SXM4-40GB", "8.0"),
        ("GeForce RTX 3060 Laptop GPU", "GeForce RTX 3060 Laptop GPU", "8.6"),
        ("NVIDIA GeForce RTX 3050 A Laptop GPU", "GeForce RTX 3050 A Laptop GPU", "8.9"),
        ("NVIDIA RTX 2000 Ada Generation Laptop GPU", "RTX 2000 Ada Generation Laptop GPU", "8.9"),
        ("GRID A100-4C", "A100", "8.0"),
        ("NVIDIA L40S-48", "L40S", "8.9"),
        ("A-10", "A10", "8.6"),
        ("GRID V100DX-8Q", "Tesla V100", "7.0"),
        ("GRID RTX6000-4Q", "Quadro RTX 6000", "7.5"),
        ("NVIDIA RTX6000-Ada-8Q", "RTX 6000 Ada Generation", "8.9"),
        ("NVIDIA H100L-1-12C", "H100", "9.0"),
        ("Orin (nvgpu)", "Jetson Orin", "8.7"),
        ("NVIDIA Tegra X1", "Tegra X1", "5.3"),
        ("NVIDIA Thor", "Jetson Thor", "11.0"),
        ("NVIDIA GB10", "GB10", "12.1"),
        ("rtx3090", "GeForce RTX 3090", "8.6"),
        ("RTX 3080", "GeForce RTX 3080", "8.6"),
        ("RTX 3050", "GeForce RTX 3050", "8.6"),
        ("3080ti", "GeForce RTX 3080 Ti", "8.6"),
        ("1080 Ti", "GeForce GTX 1080 Ti", "6.1"),
        ("2070 super", "GeForce RTX 2070 SUPER", "7.5"),
        ("GTX 3080", "GeForce RTX 3080", "8.6"),
        ("GTX 960", "GeForce GTX 960", "5.2"),
        ("GTX 960 (laptop)", "GeForce GTX 960M", "5.0"),
        ("4090D", "GeForce RTX 4090 D", "8.9"),
        ("mx 150", "GeForce MX150", "6.1"),
        ("MX130", "GeForce MX130", "5.0"),
        ("v100", "Tesla V100", "7.0"),
        ("T4", "Tesla T4", "7.5"),
        ("T400", "T400", "7.5"),
        ("k80", "Tesla K80", "3.7"),
        ("K40m", "Tesla K40m", "3.5"),
        ("titan v", "TITAN V", "7.0"),
        ("GTX Titan", "GeForce GTX TITAN", "3.5"),
        ("A10", "A10", "8.6"),
        ("A100", "A100", "8.0"),
        ("Tesla A100 80 GB", "A100 80GB", "8.0"),
        ("A5000", "RTX A5000", "8.6"),
        ("RTX 6000 Ada", "RTX 6000 Ada Generation", "8.9"),
        ("RTX PRO 6000", "RTX PRO 6000 Blackwell", "12.0"),
        ("GH200", "GH200", "9.0"),
        ("GB200", "GB200", "10.0"),
        ("B300", "B300", "10.3"),
        ("DGX Spark", "DGX Spark", "12.1"),
        ("jetson nano", "Jetson Nano", "5.3"),
        ("Jetson Orin Nano Super Developer Kit", "Jetson Orin Nano Super", "8.7"),
    ],
)
def test_known_names(text, name, capability):
    gpu = by_name(text)
    assert (gpu.name, gpu.capability) == (name, Version(capability))


@pytest.mark.parametrize(
    "text",
    [
        *("", "RTX", "Ti", "8.6", "NVIDIA Graphics Device"),
        *("RTX 6090", "RTX 3095", "RTX 580", "RTX 6000 Rubin", "A1"),
        *("Radeon RX 580", "Apple M4", "AMD A10", "Intel Arc A40"),
    ],
)
def test_unknown_names(text):
    assert by_name(text) is None


@pytest.mark.parametrize(
    ("text", "capabilities"),
    [
        ("GT 730", {"2.1", "3.0", "3.5"}),
        ("GTX 860M", {"3.0", "5.0"}),
        ("Titan X", {"5.2", "6.1"}),
        ("RTX 6000", {"7.5", "8.9", "12.0"}),
    ],
)
def test_an_ambiguous_name_offers_each_capability_first(text, capabilities):
    assert by_name(text) is None
    assert {str(gpu.capability) for gpu in nearest(text)[: len(capabilities)]} == capabilities


def test_a_slip_is_met_with_suggestions():
    assert nearest("RTX 3095")[0].name == "GeForce RTX 3090"
    assert nearest("") == ()


@given(st.text() | st.text("0123456789abgmqrtvx -()"))
def test_any_text_gets_an_answer(text):
    suggested = nearest(text)
    assert (by_name(text) is None or suggested) and len(suggested) <= 5


def test_pci_ids():
    assert by_pci_id(0x2206).name == "GeForce RTX 3080"
    assert by_pci_id(0x1EB8).name == "Tesla T4"
    assert by_pci_id(0x26B5).name == "L40"
    assert by_pci_id(0x0F02).capability == Version("2.1")
    assert by_pci_id(0x1287).capability == Version("3.5")
    audio, nvswitch = 0x1AEF, 0x22A3
    assert [by_pci_id(device) for device in (audio, nvswitch, -1, 0x12206)] == [None] * 4


def test_the_generator_keeps_only_real_products(tmp_path):
    (tmp_path / "pci.ids").write_text(
        "10de  NVIDIA Corporation\n"
        "\t0fc5  GK107 [GeForce GT 1030]\n"
        "\t1d01  GP108 [GeForce GT 1030]\n"
        "\t22a3  GH100 [H100 NVSwitch]\n"
        "\t26b5  AD102GL [L40]\n"
        "\t26bb  AD102GL [L30]\n"
        "10df  Emulex Corporation\n"
    )
    (tmp_path / "driver.h").write_text(
        '{ 0x1D01, 0x0000, 0x0000, "NVIDIA GeForce GT 1030" },\n'
        '{ 0x26B5, 0x169d, 0x10de, "NVIDIA L40" },\n'
        '{ 0x26B5, 0x176d, 0x10DE, "NVIDIA L40-1B" },\n'
        '{ 0x26B5, 0x181a, 0x10DE, "NVIDIA GeForce RTX 3050" },\n'
    )
    tool = Path(__file__).parents[2] / "tools" / "gpus.py"
    subprocess.run(
        [sys.executable, tool, "pci.ids", "driver.h", "-o", "out.tsv"], cwd=tmp_path, check=True
    )
    lines = (tmp_path / "out.tsv").read_text().splitlines()[3:]
    assert [line for line in lines if not line.endswith("gpu_extras")] == [
        "1d01\tGeForce GT 1030\t6.1\tgeforce\tdriver",
        "26b5\tL40\t8.9\tdatacenter\tdriver",
        "26bb\tL30\t8.9\tdatacenter\tpci.ids",
    ]


def test_the_table_has_the_extras_as_they_are_now(tmp_path):
    tool = Path(__file__).parents[2] / "tools" / "gpus.py"
    subprocess.run([sys.executable, tool, "-o", tmp_path / "out.tsv"], check=True)
    fresh, kept = (
        (folder / name).read_text()
        for folder, name in ((tmp_path, "out.tsv"), (CATALOG, "nvidia/gpus.tsv"))
    )
    assert fresh.splitlines() == kept.splitlines(), "run tools/gpus.py"
