"""The command, run as a user runs it."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest
from makers.command import as_process, cudafit, on_terminal
from makers.environment import GENERAL
from makers.fatbin import fatbin
from makers.machine import write, write_program
from makers.pe import write_dll
from makers.systems import WINDOWS, linux_only


@pytest.fixture
def wheel(tmp_path):
    path = tmp_path / "fast_op-1.0-cp311-cp311-win_amd64.whl"
    dll = write_dll(
        tmp_path / "made/_C.pyd",
        imports={"cudart64_12.dll": []},
        fatbin=fatbin("sm_60 sm_70 sm_80 compute_80"),
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(dll, "fast_op/_C.pyd")
        archive.writestr("fast_op-1.0.dist-info/METADATA", "Name: fast-op\nVersion: 1.0\n")
    return path


def test_the_example_is_judged_by_the_ordinary_rules():
    done = as_process("check", "--example", "--json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["schema"], answer["verdict"]) == (1, 1, "broken")
    assert answer["stack"]["gpus"] == [
        {"name": "NVIDIA GeForce RTX 3080", "compute_capability": "8.6"}
    ]
    assert (answer["stack"]["cuda"], answer["stack"]["cudnn"]) == ("10.0", "7.6.5")
    assert answer["stack"]["packages"]["tensorflow-gpu"] == "1.15.5"
    finding = answer["findings"][0]
    assert (finding["code"], finding["severity"], finding["confidence"]) == (
        "gpu-too-new",
        "error",
        "certain",
    )
    assert {"text", "path", "line"} <= set(finding["evidence"][0])
    assert set(finding["fixes"][0]) == {"summary", "commands", "predicted", "actions"}
    assert cudafit("--example", "--gpu", "rtx2060").returncode == 0


def test_a_healthy_stack_is_told_so_with_its_three_cuda_versions(env):
    env.torch()
    done = env.run_as_process()
    assert done.returncode == 0 and "Fits:" in done.stdout
    assert re.search(r"CUDA: 13.0 \(driver\), \S+ \(toolkit\), 12.4 \(torch\)", done.stdout)


def test_strict_fails_on_unknown(env):
    assert [env.run_as_process(*words).returncode for words in ([], ["--strict"])] == [0, 1]


def test_verbose_adds_where_the_loader_looked(env):
    env.tensorflow()
    assert "Looked in" not in env.run().stdout
    assert f"Looked in {env.driver if WINDOWS else '/usr/lib'}." in env.run("-v").stdout


@linux_only("a pseudo-terminal")
def test_colour_and_marks_follow_the_terminal():
    piped = as_process("--example").stdout
    assert piped.isascii() and "\x1b" not in piped and "FAIL" in piped
    # On a busy machine a progress bar would appear on standard error.
    shown = on_terminal("--example", errors=False, PYTHONIOENCODING="utf-8")
    assert b"\x1b[1;31m" in shown and "✗".encode() in shown
    assert b"\x1b" not in on_terminal("--example", errors=False, NO_COLOR="1")
    assert on_terminal("--example", errors=False, PYTHONIOENCODING="latin-1").isascii()


def test_a_slow_scan_shows_progress(cc, tmp_path):
    slow = write_program(tmp_path / "bin/python", "import time; time.sleep(3)")
    shown = on_terminal("check", "--python", slow).decode()
    # Wine's console draws only as much of a line as has changed.
    assert ("-" * 20 if WINDOWS else "Reading") in shown


@linux_only("control characters in file names")
def test_names_from_files_stay_text(tmp_path):
    path = write_dll(
        tmp_path / "é\x1b]0;x\x07.dll", imports={"a\x1b[2J.dll": []}, fatbin=fatbin(GENERAL)
    )
    done = as_process("inspect", path, PYTHONIOENCODING="ascii")
    assert done.returncode == 0 and "\x1b" not in done.stdout and r"a\x1b[2J.dll" in done.stdout
    assert json.loads(cudafit("inspect", path, "--json").stdout)["binaries"][0]["path"] == str(path)


def test_inspect_lists_a_wheels_members_against_the_generations(wheel):
    (binary,) = json.loads(cudafit("inspect", wheel, "--json").stdout)["binaries"]
    assert (binary["path"], binary["ptx"], binary["needed"]) == (
        "fast_op/_C.pyd",
        ["compute_80"],
        ["cudart64_12.dll"],
    )
    assert [binary["support"][c] for c in ("5.0", "8.6", "9.0")] == ["none", "native", "jit"]
    row = next(
        line for line in cudafit("inspect", wheel).stdout.splitlines() if line.startswith("_C.pyd")
    )
    assert "".join(row.split()[1:]) == "...######jjj"


@pytest.mark.parametrize(
    ("options", "verdict", "code"),
    [
        ("--gpu T4 --driver 560.94 --os windows --python-version 3.11", "fits", None),
        ("--gpu T4", "unknown", None),
        ("--gpu T4 --gpu sm_52 --driver 560.94", "broken", "gpu-too-old"),
        ("--gpu T4 --driver 472.12", "broken", "driver-too-old"),
        ("--gpu T4 --driver 560.94 --cuda 11.8", "broken", "cuda-library-missing"),
        ("--python-version 3.12", "broken", "no-matching-wheel"),
    ],
)
def test_inspect_gives_a_verdict_for_a_machine(wheel, options, verdict, code):
    done = cudafit("inspect", wheel, "--json", *options.split())
    answer = json.loads(done.stdout)
    assert (answer["verdict"], done.returncode) == (verdict, int(verdict == "broken"))
    assert [finding["code"] for finding in answer["findings"]] == [*filter(None, [code])]


def test_a_wheel_with_a_library_for_each_cuda_needs_to_be_told_which(tmp_path):
    path = tmp_path / "bits-1.0-py3-none-win_amd64.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for tag, code in (("118", GENERAL), ("130", "sm_75 sm_80 sm_90")):
            archive.write(
                write_dll(tmp_path / "x.dll", fatbin=fatbin(code)), f"bits/bits_cuda{tag}.dll"
            )
    asked = ["inspect", path, "--json", "--gpu", "GTX 1080", "--driver", "581.29"]
    answers = [
        json.loads(cudafit(*asked, *more).stdout) for more in ([], ["--cuda=11.8"], ["--cuda=13.0"])
    ]
    assert [answer["verdict"] for answer in answers] == ["unknown", "fits", "broken"]


def test_inspect_here_judges_an_object_against_this_machine(env, nvcc):
    path = nvcc(".o", "-dc", "-arch=sm_75")
    assert env.run("inspect", path, "--here").returncode == 0
    assert (
        "error[arch-flag-mismatch]"
        in env.run("inspect", path, "--here", GPUS="6.1 GTX 1080").stdout
    )


def test_inspect_goes_on_past_damage_in_a_folder(tmp_path, wheel):
    write(tmp_path / "bad.dll", "MZ, and then nothing")
    answer = json.loads(cudafit("inspect", tmp_path, "--json").stdout)
    assert [os.path.basename(b["input"]) for b in answer["binaries"]] == [tmp_path.name, wheel.name]
    assert ["bad.dll" in gap for gap in answer["gaps"]] == [True]


@pytest.mark.parametrize(
    ("name", "cut", "said"),
    [
        ("fast_op-1.0-cp311-cp311-win_amd64.whl", 300, "cut short"),
        ("made/_C.pyd", 1100, "cut short"),
        ("made/_C.pyd", 0, "empty"),
        ("made/_C.pyd", 1, "not a wheel"),
    ],
)
def test_a_damaged_input_gets_one_line_and_status_2(tmp_path, wheel, name, cut, said):
    path = tmp_path / name
    path.write_bytes(path.read_bytes()[:cut])
    done = cudafit("inspect", path, "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert said in done.stderr and path.name in done.stderr


def test_an_archive_past_the_limit_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "many.whl", "w") as archive:
        for number in range(100_001):
            archive.writestr(str(number), "")
    assert "limit of 100,000" in cudafit("inspect", tmp_path / "many.whl").stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--gpu", "RTX 3095"], "GeForce RTX 3090"),
        (["--gpu", "RTX 6000"], "Ada"),
        (["--gpu", "12.4"], "CUDA"),
        (["--driver", "12.2"], "such as 535.183.01"),
        (["--cuda", "99"], "no known CUDA 99"),
        (["--python", "nowhere"], "no Python at nowhere"),
        (["inspect", "nowhere.so"], "nowhere.so"),
        (["why", "gpu-to-new"], "gpu-too-new"),
        (["chek"], "chek"),
    ],
)
def test_a_wrong_call_gets_one_helpful_line(words, said):
    done = cudafit(*words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert said in done.stderr


def test_why_takes_a_code_as_the_report_prints_it():
    assert "cuDNN" in cudafit("why", "error[gpu-too-new]:").stdout
    assert "known-bug" in cudafit("why").stdout


@pytest.mark.parametrize("form", ["markdown", "github"])
def test_a_document_is_utf_8_whatever_the_code_page(tmp_path, form):
    log = write(tmp_path / "log", "torch 2.1.0 RTX 3090\nOddError: 找不到 café\n")
    command = [sys.executable, "-m", "cudafit", "explain", log, "--format", form]
    variables = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert (
        "找不到 café".encode() in subprocess.run(command, env=variables, capture_output=True).stdout
    )
