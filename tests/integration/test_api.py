"""The Python API, used as a script uses it."""

import dataclasses
import json
import os
import pickle
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

import pytest
from makers.command import cudafit as command
from makers.fatbin import fatbin
from makers.machine import write
from makers.pe import write_dll
from makers.systems import linux_only

import cudafit
from cudafit.schema.results import Action

MACHINE = {"gpu": "RTX 5090", "driver": "580.65.06"}
OPTIONS = ["--gpu", "RTX 5090", "--driver", "580.65.06"]


def plain(value):
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    return [plain(each) for each in value] if isinstance(value, tuple) else value


def with_defaults(fields):
    """The JSON leaves out the fields of an action that do not apply; a result has them all."""
    if "actions" in fields:
        fields["actions"] = [plain(Action(**action)) for action in fields["actions"]]
    return fields


def assert_same(result, *words):
    """The fields, to_dict() and str() are what the command prints."""
    printed = command(*words, "--json").stdout
    assert result.to_dict() == json.loads(printed)
    document = json.loads(printed, object_hook=with_defaults)
    # No function makes a change, so no result has that field.
    assert document.pop("fix", None) is None
    fields = plain(result)
    assert {"schema": 1} | (fields.pop("report", None) or {}) | fields == document
    assert f"{result}\n" == command(*words).stdout


def in_env(env, script, **variables):
    """Runs in the environment's own Python, which is neither active nor on PATH."""
    folders = [Path(cudafit.__file__).parents[1], sysconfig.get_path("purelib")]
    start = f"import os, sys; sys.path += {list(map(str, folders))!r}; import cudafit\n"
    variables = env.variables(PATH="/usr/bin:/bin", VIRTUAL_ENV="", **variables)
    return subprocess.run(
        [env.python, "-c", start + script], env=variables, capture_output=True, text=True
    )


def test_check_is_the_command(env, capfd):
    env.torch()
    report = cudafit.check(python=env.prefix, **MACHINE)
    assert capfd.readouterr() == ("", "")
    assert report.findings[0].code == "gpu-too-new"
    assert_same(report, "check", "--python", env.prefix, *OPTIONS)


def test_a_snapshot_stands_in_for_the_running_interpreter(env, tmp_path):
    env.torch()
    env.run("snapshot", "-o", tmp_path / "there.json")
    assert cudafit.check(snapshot=tmp_path / "there.json").stack.packages["torch"] == "2.5.1"


def test_inspect_is_the_command(tmp_path):
    path = write_dll(tmp_path / "op.dll", fatbin=fatbin("sm_60 sm_70 sm_80"))
    alone, judged = cudafit.inspect(path), cudafit.inspect(path, **MACHINE)
    assert (alone.report, alone.binaries[0].support["8.6"]) == (None, "native")
    assert judged.report.verdict == "broken"
    assert_same(alone, "inspect", path)
    assert_same(judged, "inspect", path, *OPTIONS)


def test_a_file_by_itself_is_not_said_to_have_releases(tmp_path):
    path = write_dll(tmp_path / "torch_cuda.dll", fatbin=fatbin("sm_50 sm_60 sm_61 sm_70 sm_75"))
    fixes = cudafit.inspect(path, gpu="RTX 5090", os="windows").report.findings[0].fixes
    assert not any("release of torch_cuda.dll" in fix.summary for fix in fixes)
    assert any("the package that holds torch_cuda.dll" in fix.summary for fix in fixes)


def test_plan_is_the_command(tmp_path):
    listed = write(tmp_path / "requirements.txt", "torchvision\n")
    plan = cudafit.plan("torch", files=listed, via="conda", gpu=["T4", "A100"], driver="535")
    assert plan.possible and {"torch", "torchvision"} <= set(plan.components)
    options = ["--via=conda", "--gpu=T4", "--gpu=A100", "--driver=535"]
    assert_same(plan, "plan", "torch", "-r", listed, *options)


@pytest.mark.parametrize(
    "text",
    [
        "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
        "Traceback (most recent call last):\nFooError: the frob broke",
    ],
)
def test_explain_is_the_command(tmp_path, text):
    log = write(tmp_path / "job.log", text)
    assert_same(cudafit.explain(file=log, gpu="T4"), "explain", log, "--gpu=T4")


def test_explain_never_takes_a_text_for_a_file(tmp_path, monkeypatch):
    error = "RuntimeError: CUDA error: out of memory"
    monkeypatch.chdir(tmp_path)
    for name in ("job.log", "-"):
        write(tmp_path / name, error)
        assert cudafit.explain(file=name).verdict == "broken"
        assert cudafit.explain(text=name).verdict == "unknown"
    assert cudafit.explain(text=error) == cudafit.explain(text=error.encode())
    with pytest.raises(cudafit.InputError, match="cannot read"):
        cudafit.explain(file=error)


def test_project_is_the_command(tmp_path):
    folder = tmp_path / "repository"
    write(folder / "make.sh", "nvcc -c -o op.o op.cu -arch=sm_52 -code=sm_52\n")
    write(folder / "op.cu", "__global__ void op() {}\n")
    write(folder / "requirements.txt", "torch\n")
    report = cudafit.project(folder, **MACHINE)
    assert (report.verdict, report.flags[0].sass) == ("broken", ("sm_52",))
    assert "pip install" in str(report.plan)
    assert_same(report, "project", folder, *OPTIONS)


def test_a_snapshot_is_the_commands_file_and_is_judged_like_its_environment(env, tmp_path):
    env.torch()
    taken = cudafit.snapshot(python=env.prefix)
    printed = command("snapshot", "--python", env.prefix).stdout
    assert taken.text == printed and taken.to_dict() == json.loads(printed)
    stored = cudafit.check(snapshot=write(tmp_path / "mine.json", taken.text), **MACHINE)
    assert [each.code for each in stored.findings][:1] == ["gpu-too-new"]


def test_diff_and_fleet_are_the_commands(env, tmp_path):
    env.torch()
    gpus = {"old": "8.6 NVIDIA GeForce RTX 3080", "new": "12.0 NVIDIA GeForce RTX 5090"}
    old, new = (
        write(tmp_path / f"nodes/{name}.json", env.run("snapshot", GPUS=gpu).stdout)
        for name, gpu in gpus.items()
    )
    compared = cudafit.diff(old, new)
    assert_same(compared, "diff", old, new)
    assert compared.differences[0].explains[0].code == "gpu-too-new"
    with pytest.raises(cudafit.BrokenError, match="gpu-too-new"):
        compared.b.raise_if_broken()
    nodes = cudafit.fleet(old.parent, requirements="torch")
    assert_same(nodes, "fleet", old.parent, "--plan", "torch")
    assert {group.nodes: group.verdict for group in nodes.groups}["new",] == "broken"
    assert "pip install" in str(nodes.plans[0])
    assert pickle.loads(pickle.dumps(nodes)) == nodes


def test_verify_runs_the_frameworks_of_the_running_interpreter():
    verified = cudafit.verify(device="cpu")
    assert isinstance(verified, cudafit.Verification) and verified.passed
    assert [each.package for each in verified.trials] == ["onnxruntime"]
    assert {each.result for each in verified.trials[0].probes} <= {"passed", "skipped"}


def test_why_is_the_command():
    assert_same(cudafit.why("error[gpu-too-new]"), "why", "gpu-too-new")
    assert_same(cudafit.why(), "why")


def test_the_guard_stops_a_script_in_a_broken_environment(env):
    env.torch()
    script = "cudafit.check().raise_if_broken(); print('training')"
    done = in_env(env, script)
    assert (done.stdout, done.stderr) == ("training\n", "")
    done = in_env(env, script, GPUS="12.0 NVIDIA GeForce RTX 5090")
    assert (done.returncode, done.stdout) == (1, "")
    assert "cudafit.BrokenError: torch" in done.stderr and "pip install" in done.stderr


@linux_only("LD_LIBRARY_PATH")
def test_a_library_path_set_too_late_counts_as_little_as_it_does_for_the_loader(env):
    needed = env.library("elsewhere/libcublas.so.12")
    cuda = env.torch(needs=[needed])
    script = f"""
import ctypes
os.environ["LD_LIBRARY_PATH"] += ":" + {str(needed.parent)!r}
print(cudafit.check().verdict, cudafit.check(python=sys.executable).verdict)
ctypes.CDLL({str(cuda)!r})
"""
    done = in_env(env, script)
    assert done.stdout == "broken fits\n" and "libcublas.so.12: cannot open" in done.stderr


def test_results_are_frozen_and_can_leave_a_worker_process(env):
    env.torch()
    report = cudafit.check(python=env.python, **MACHINE)
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.verdict = "fits"
    with pytest.raises(cudafit.BrokenError) as caught:
        report.raise_if_broken()
    sent = pickle.loads(pickle.dumps(caught.value)).report
    assert (sent, str(sent), sent._repr_html_()) == (report, str(report), report._repr_html_())


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: cudafit.check(gpu="RTX 3095"), "GeForce RTX 3090"),
        (lambda: cudafit.check(driver="12.2"), "such as 535.183.01"),
        (lambda: cudafit.check(python_version=3.10), "give a string, not the float 3.1"),
        (lambda: cudafit.check(gpu=8.6), "give a string"),
        (lambda: cudafit.check(os="beos"), "linux, windows"),
        (lambda: cudafit.check(python=Path("nowhere")), "no Python at nowhere"),
        (lambda: cudafit.inspect(), "name a wheel"),
        (lambda: cudafit.inspect(["a.so"]), "not the list"),
        (lambda: cudafit.explain(), "either text= or file="),
        (lambda: cudafit.explain(text=Path("job.log")), "give a string"),
        (lambda: cudafit.plan(**MACHINE), "no requirement"),
        (lambda: cudafit.plan("torch", via="poetry"), "pip, uv"),
    ],
)
def test_bad_input_raises_one_error(call, said):
    with pytest.raises(cudafit.InputError, match=said):
        call()


def test_a_misspelt_keyword_is_not_passed_over():
    with pytest.raises(TypeError, match="gpus"):
        cudafit.check(gpus="T4")


def test_the_import_loads_nothing_else():
    script = "import sys; a = set(sys.modules); import cudafit; print(*set(sys.modules) - a)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "cudafit\n"


def test_only_the_listed_names_are_offered():
    assert all(getattr(cudafit, name).__name__ == name for name in cudafit.__all__)
    assert not hasattr(cudafit, "describe")


def test_a_type_checker_sees_through_the_lazy_import(tmp_path):
    lines = [
        "import cudafit",
        f"from cudafit import {', '.join(cudafit.__all__)}",
        "line: int | None = cudafit.check(gpu=['T4']).findings[0].evidence[0].line",
        "cudafit.check(driver=535)  # wrong",
        "cudafit.check(gpus='T4')  # wrong",
        "cudafit.plan('torch').possible + 1  # wrong",
        "cudafit.check().verdict = 'fits'  # wrong",
        "cudafit.chek()  # wrong",
    ]
    write(tmp_path / "user.py", "\n".join(lines))
    words = [sys.executable, "-m", "mypy", "--strict", f"--cache-dir={os.devnull}", "user.py"]
    said = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stdout
    refused = {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line}
    assert refused == {n for n, line in enumerate(lines, 1) if line.endswith("# wrong")}, said
