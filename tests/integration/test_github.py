"""--format github, read back as the runner reads a step's output."""

import re
from urllib.parse import unquote

from makers.command import cudafit
from makers.machine import write
from makers.views import view_of

from cudafit.cli.formats import Output, emit


def obeyed(output):
    """The workflow commands that take effect, each as (name, properties, message)."""
    commands, paused_until = [], None
    for line in re.split(r"[\r\n]", output):
        found = re.fullmatch(r"\s*::([^ :]+) ?(.*?)::(.*)|.*##\[(\w+).*", line)
        name = found and (found[1] or found[4])
        if paused_until:
            paused_until = None if name == paused_until else paused_until
        elif name == "stop-commands":
            paused_until = found[3]
        elif name:
            pairs = (pair.split("=", 1) for pair in (found[2] or "").split(",") if pair)
            commands.append((name, {k: unquote(v) for k, v in pairs}, unquote(found[3] or "")))
    assert paused_until is None
    return commands


def test_a_finding_is_an_annotation_and_the_report_follows():
    done = cudafit("--example", "--format", "github")
    ((name, properties, message),) = obeyed(done.stdout)
    assert (done.returncode, name, properties) == (1, "error", {"title": "cudafit gpu-too-new"})
    assert "\nFix: install tensorflow" in message
    assert cudafit("--example").stdout in done.stdout


def test_an_impossible_plan_is_an_error():
    done = cudafit("plan", "torch==1.7.1", "--gpu=RTX 5090", "--driver=580", "--format=github")
    ((name, _, message),) = obeyed(done.stdout)
    assert name == "error" and message.startswith("Nothing fits")


def test_a_projects_flag_is_annotated_on_its_line(tmp_path):
    write(tmp_path / "ops/make.sh", "set -e\nnvcc -c op.cu -gencode arch=compute_75,code=sm_75\n")
    write(tmp_path / "ops/op.cu", "__global__ void op() {}\n")
    words = ["project", tmp_path / "ops", "--gpu=A100", "--driver=580", "--format=github"]
    name, properties, _ = obeyed(cudafit(*words, GITHUB_WORKSPACE=str(tmp_path)).stdout)[0]
    assert (name, properties["file"], properties["line"]) == ("error", "ops/make.sh", "2")


def test_a_place_is_given_from_the_top_of_the_checkout(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    emit(view_of("a,b%0A")._replace(folder=str(tmp_path / "ops")), Output("github"))
    ((_, properties, _),) = obeyed(capsys.readouterr().out)
    assert (properties["file"], properties["line"]) == ("ops/a,b%0A.log", "3")
    emit(view_of("a")._replace(folder=str(tmp_path.parent)), Output("github"))
    ((_, properties, _),) = obeyed(capsys.readouterr().out)
    assert "file" not in properties


def test_a_log_cannot_give_the_runner_commands(capsys):
    emit(view_of("::add-mask::a\n::warning::b ##[error]c"), Output("github"))
    assert [name for name, _, _ in obeyed(capsys.readouterr().out)] == ["error"]
