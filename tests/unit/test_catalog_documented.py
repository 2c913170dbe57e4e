"""The tables that come from documents: releases, recipes, clashes and field reports."""

import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import msgspec
import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version as PackageVersion

from cudafit.catalog.facts import Clash, FieldReport, Recipe, all_rows, field_reports, rows_for
from cudafit.catalog.lookup import Release, folder_of, releases
from cudafit.catalog.nvidia.cuda import architecture, toolkit
from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.catalog.specs import is_watched, package_name
from cudafit.catalog.tables import CATALOG
from cudafit.evaluate import evaluate
from cudafit.model.code import ptx_of, sass_of, target
from cudafit.model.environment import Environment, Python
from cudafit.model.machine import Machine
from cudafit.model.package import Package
from cudafit.model.ranges import matches
from cudafit.model.version import Version, decode_hook
from tools.coverage import catalogued

TOOL = Path(__file__).parents[2] / "tools" / "documented.py"
PROJECTS = sorted(path.parent.name for path in CATALOG.rglob("documented.jsonl"))
UPSTREAM_SITES = (
    "https://download.pytorch.org/whl/",
    "https://storage.googleapis.com/jax-releases/",
    "https://github.com/Dao-AILab/flash-attention/releases/",
    "https://www.paddlepaddle.org.cn/packages/",
)


@cache
def documented(name):
    data = (folder_of(name) / "documented.jsonl").read_bytes()
    return msgspec.json.Decoder(Release, dec_hook=decode_hook).decode_lines(data)


def torch(version, os="linux", arch="x86_64"):
    rows = documented("torch")
    return next(row for row in rows if (row.version, row.os, row.arch) == (version, os, arch))


def sass(row):
    return [target(name).number for name in sass_of(row.build.modules[0].code)]


def tags(minor):
    rows = (row for row in documented("torch") if row.version.startswith(f"{minor}."))
    return {row.version.partition("+")[2] for row in rows}


def recipes(name):
    return tuple(row for row in all_rows(Recipe) if row.package == name)


def recipe(name, version, os):
    (row,) = (row for row in rows_for(Recipe, name, version) if row.os == os)
    return row


def test_the_files_are_what_the_tables_expand_to():
    done = subprocess.run([sys.executable, TOOL, "--check"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(path.stem for path in TOOL.with_suffix("").glob("*.toml")) == PROJECTS


@pytest.mark.parametrize("name", PROJECTS)
def test_every_row_is_unique_sourced_and_installable(name):
    rows = documented(name)
    assert len({(row.name, row.version, row.os, row.arch) for row in rows}) == len(rows)
    for row in rows:
        assert row.basis == "documented" and row.source and row.build.origin.basis == "declared"
        assert row.pythons and list(row.pythons) == sorted(row.pythons)
        assert row.os == "linux" or row.glibc is None
        addresses = [*filter(None, (row.index_url, row.find_links, row.wheel_url))]
        assert len(addresses) == 1 if PackageVersion(row.version).local else len(addresses) <= 1
        assert all(address.startswith(UPSTREAM_SITES) for address in addresses)
        required = {Requirement(text).name for text in row.requires}
        assert row.build.extends in (None, *required)
        assert not row.finds_wheels or any(name.startswith("nvidia-") for name in required)
        if row.wheel_url:
            file = row.wheel_url.format(python="cp312").rpartition("/")[2]
            assert parse_wheel_filename(file)[:2] == (row.name, PackageVersion(row.version))


@pytest.mark.parametrize("name", PROJECTS)
def test_every_build_has_only_code_that_its_cuda_can_make(name):
    for row in documented(name):
        build = row.build
        assert bool(build.cuda) != bool(build.variants), row
        for link in build.links:
            assert library_stem(link.name), row
            assert not link.found or link.found.version.cut(2) == build.cudnn, row
        if build.cuda is None:
            continue
        assert len(build.cuda.parts) == 1 or toolkit(build.cuda), row
        for module in build.modules:
            for text in sass_of(module.code) + ptx_of(module.code):
                known = architecture(target(text).capability)
                assert not build.cuda.below(known.first_toolkit), (row, text)
                assert not (known.last_toolkit and known.last_toolkit.below(build.cuda)), row


def test_a_cuda_tag_agrees_with_the_build_and_the_index():
    for row in (*documented("torch"), *documented("torchvision"), *documented("torchaudio")):
        tag = row.version.partition("+")[2]
        assert tag == f"cu{row.build.cuda}".replace(".", "")
        assert row.find_links or row.index_url.endswith(f"/{tag}")


@pytest.mark.parametrize("name", PROJECTS)
def test_every_extension_has_a_torch_to_go_with(name):
    for row in documented(name):
        if row.build.extends:
            wanted = next(r for r in map(Requirement, row.requires) if r.name == "torch")
            assert any(
                (base.os, base.arch) == (row.os, row.arch)
                and set(base.pythons) & set(row.pythons)
                and base.build.cuda.major
                in {cuda.major for cuda in row.build.variants or [row.build.cuda]}
                and matches(base.version, str(wanted.specifier))
                for base in documented("torch")
            ), row


def test_which_gpus_torchs_builds_serve():
    for version in ("1.13.1+cu116", "2.0.1+cu117", "2.7.1+cu118"):
        assert sass(torch(version))[0] == 37
    for version in ("2.3.1+cu121", "2.6.0+cu124", "2.14.1+cu126"):
        assert sass(torch(version)) == [50, 60, 70, 75, 80, 86, 90]
    assert sass(torch("2.7.0+cu128"))[-2:] == [100, 120]
    assert [sass(torch(f"2.{minor}.0+cu128"))[0] for minor in (8, 10, 11)] == [70, 70, 75]
    assert sass(torch("2.7.1+cu128", "windows"))[0] == 50
    assert 110 in sass(torch("2.9.0+cu130", arch="aarch64"))
    assert 110 not in sass(torch("2.9.0+cu128", arch="aarch64"))
    assert all(sass(row)[0] >= 75 for row in documented("torch") if row.build.cuda.major >= 13)


def test_which_builds_each_torch_has():
    assert "cu118" in tags("2.7") and "cu118" not in tags("2.8")
    assert "cu128" in tags("2.7") and "cu128" not in tags("2.6")
    assert all({"cu126", "cu130", "cu132"} <= tags(f"2.{minor}") for minor in (12, 13, 14))
    assert tags("2.15") == {"cu132", "cu134"}
    assert str(torch("2.8.0+cu126").pythons[0]) == "3.9"
    assert str(torch("2.9.0+cu126").pythons[0]) == "3.10"
    assert [str(torch(f"2.{minor}.0+cu118").glibc) for minor in (6, 7)] == ["2.17", "2.28"]
    vision = {row.requires for row in documented("torchvision") if row.version == "0.20.1+cu121"}
    assert vision == {("torch==2.5.1",)}


def test_jax_for_cuda_11_is_for_linux_and_ends_with_0_4_25():
    rows = documented("jax")
    assert {row.os for row in rows} == {"linux"}
    last = [row for row in rows if row.build.cuda.major == 11][-1]
    assert last.version == "0.4.25+cuda11.cudnn86" and last.finds_wheels
    assert 'nvidia-cudnn-cu11>=8.8; extra == "cuda11_pip"' in last.requires
    assert {"libcusolver.so.11", "libcudnn.so.8"} <= {link.name for link in last.build.links}


@pytest.mark.parametrize("name", ["tensorflow", "torch"])
def test_every_recipe_is_complete(name):
    rows = recipes(name)
    assert len({(row.os, row.versions) for row in rows}) == len(rows)
    for row in rows:
        assert row.compiler and row.pythons and row.cudnn and SpecifierSet(row.versions)
        assert bool(row.cuda) != bool(row.cudas)
        for cuda in row.cudas or [row.cuda]:
            assert toolkit(cuda) and matches(str(cuda), row.accepts_cuda), row


def test_known_recipes():
    row = recipe("tensorflow", "2.4.1", "linux")
    assert [str(part) for part in (row.cuda, row.cudnn, row.compiler, row.bazel)] == [
        "11.0",
        "8.0",
        "GCC 7.3.1",
        "3.1.0",
    ]
    assert recipe("tensorflow", "1.10.0", "windows").bazel is None
    windows = [row.versions for row in recipes("tensorflow") if row.os == "windows"]
    assert windows[-1] == "==2.10.*"
    assert recipe("torch", "2.7.1", "linux").cudas == tuple(map(Version, ["11.8", "12.6", "12.8"]))
    assert recipes("jax") == ()


def test_every_clash_can_be_seen_and_its_fix_is_outside_it():
    for row in all_rows(Clash):
        assert is_watched(row.package) and is_watched(row.other)
        if row.when == "listed":
            assert any(matches(version, row.instead) for version in SOME[row.other])
            assert not any(
                matches(version, row.instead) and matches(version, row.other_versions)
                for version in SOME[row.other]
            )


SOME = {
    "numpy": ["1.14.5", "1.18.5", "1.19.5", "1.23.5", "1.24.3", "1.26.4", "2.0.2"],
    "protobuf": ["3.19.6", "3.20.3", "4.21.12"],
    "h5py": ["2.10.0", "3.1.0"],
    "keras": ["2.2.4", "2.2.5", "2.3.1", "2.4.3", "2.6.0"],
    "scipy": ["1.12.0", "1.13.0"],
}
"""Real releases on both sides of every boundary."""


@pytest.mark.parametrize("name", catalogued())
def test_the_fixes_for_one_release_go_with_each_other_and_its_requirements(name):
    for release in releases(name):
        ranges = defaultdict(list)
        for row in rows_for(Clash, release.name, release.version):
            if row.when == "listed":
                ranges[row.other].append(row.instead)
        for need in map(Requirement, release.requires if ranges else ()):
            if need.name in ranges and not need.marker:
                ranges[need.name].append(str(need.specifier))
        for other, wanted in ranges.items():
            found = (all(matches(version, text) for text in wanted) for version in SOME[other])
            assert any(found), (release.name, release.version, other, wanted)


@pytest.mark.parametrize(
    ("os", "first", "second", "severity"),
    [
        ("linux", "tensorflow 2.1.0", "h5py 3.1.0", "warning"),
        ("linux", "tensorflow 2.1.0", "h5py 2.10.0", None),
        ("linux", "tensorflow 2.6.0", "numpy 1.24.3", "error"),
        ("linux", "tensorflow 2.4.1", "numpy 1.21.0", "warning"),
        ("linux", "tensorflow-gpu 1.15.5", "keras 2.4.3", "warning"),
        ("linux", "tensorflow-gpu 1.15.5", "keras 2.2.4", None),
        ("windows", "torch 2.4.0+cu121", "numpy 2.0.2", "error"),
        ("windows", "torch 2.4.1+cu121", "numpy 2.0.2", None),
        ("linux", "torch 2.4.0+cu121", "numpy 2.0.2", None),
        ("linux", "jaxlib 0.4.25+cuda11.cudnn86", "numpy 2.0.2", "error"),
        ("linux", "jax 0.4.23", "scipy 1.13.0", "warning"),
        ("linux", "cupy-cuda12x 13.1.0", "numpy 2.0.2", "error"),
    ],
)
def test_a_clash_is_reported_with_its_severity(os, first, second, severity):
    packages = tuple(Package(*text.split()) for text in (first, second))
    stack = Environment(Machine(os=os), Python(), packages=packages)
    assert [found.severity for found in evaluate(stack).findings] == (
        [severity] if severity else []
    )


def test_every_field_report_is_readable_and_every_failure_has_a_condition():
    for row in all_rows(FieldReport):
        assert row.source and row.text.endswith(".") and row.package == package_name(row.package)
        assert SpecifierSet(row.versions) and row.os in (None, "linux", "windows", "wsl")
        assert row.via in (None, "conda", "system", "extra")
        assert all(SpecifierSet(text) for text in (row.cuda, row.cudnn) if text)
        assert all(map(architecture, row.capabilities))
        assert row.outcome == "works" or row.capabilities or row.cuda or row.cudnn


@pytest.mark.parametrize(("cudnn", "outcome"), [("8.1.0.77", "fails"), ("8.0.5.39", "works")])
def test_condas_cudnn_for_tensorflow_2_4_on_windows(cudnn, outcome):
    assert {
        row.outcome
        for row in field_reports("tensorflow-gpu", "2.4.1", "windows", "conda", Version("11.0.221"))
        if matches(cudnn, row.cudnn)
    } == {outcome}
