"""What a user meets first: the package, the top of the command line, and completion."""

import datetime
import os
import re
import runpy
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from makers.machine import write
from makers.systems import linux_only
from packaging.requirements import Requirement
from ruamel.yaml import YAML

from cudafit import __version__
from cudafit.catalog.lookup import releases
from cudafit.host.host import Host
from cudafit.rules.codes import pages
from cudafit.sources.installed.choice import choose_python
from tools.coverage import catalogued

ROOT = Path(__file__).parents[2]
PROGRAM = shutil.which("cudafit", path=os.path.dirname(sys.executable))


def cudafit(*words, **variables):
    command = [sys.executable, "-m", "cudafit", *words]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The wheel is built from the sdist, as an installer would."""
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "-d", folder, "-t"]
    subprocess.run([*build, "sdist"], cwd=ROOT, check=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as sdist:
        for member in sdist:
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(sdist.extractfile(member).read())
    subprocess.run([*build, "wheel"], cwd=folder / f"cudafit-{__version__}", check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_whole_package_and_nothing_else(built):
    files = (path for path in (ROOT / "src/cudafit").rglob("*") if path.is_file())
    source = {p.relative_to(ROOT / "src").as_posix() for p in files if "__pycache__" not in p.parts}
    tables = runpy.run_path(str(ROOT / "src/cudafit/catalog/compiler.py"))["table_names"]()
    compiled = {f"cudafit/catalog/compiled/{name}.json" for name in tables}
    with zipfile.ZipFile(built) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == {name for name in source if not name.endswith(".toml")} | compiled
    assert "cudafit/py.typed" in source


@pytest.mark.parametrize(
    ("platform", "python", "newer_allowed"),
    [
        ("linux", "3.10", False),
        ("linux", "3.12", False),
        ("linux", "3.13", True),
        ("win32", "3.10", True),
    ],
)
def test_old_linux_is_kept_on_the_re2_that_has_wheels_for_it(
    built, platform, python, newer_allowed
):
    (own,) = metadata.distributions(name="cudafit", path=[str(built)])
    where = {"sys_platform": platform, "python_version": python}
    (re2,) = (
        each
        for each in map(Requirement, own.requires)
        if each.name == "google-re2" and each.marker.evaluate(where)
    )
    assert "1.1" in re2.specifier
    assert ("1.1.20240501" in re2.specifier) == newer_allowed


def test_version_gives_the_date_of_the_catalog():
    shown = re.fullmatch(r"cudafit (\S+) \(catalog of (\S+)\)\n", cudafit("--version").stdout)
    days = [max(row.checked for row in releases(name)) for name in catalogued()]
    assert shown[1] == __version__
    assert datetime.date.fromisoformat(shown[2]) >= min(days)


def test_help_gives_every_command_a_whole_sentence():
    text = cudafit("--help").stdout
    modules = (ROOT / "src/cudafit/cli").glob("*.py")
    commands = [path.stem for path in modules if "@click.command" in path.read_text("utf-8")]
    assert sorted(re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", text)) == sorted(commands)
    assert not re.search(r"\w\.\.\.", text)


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["chek"], "did you mean `cudafit check`?"),
        (["EXPLAIN", "x"], "did you mean `cudafit explain`?"),
        (["fix"], "did you mean `cudafit check --fix`?"),
        (["help"], "did you mean `cudafit --help`?"),
        ([__file__], "`cudafit explain` reads a log"),
        ([str(ROOT)], "`cudafit project` examines a folder"),
        (["options"], "`cudafit -h` lists them"),
        (["--json", "plan", "torch"], "Options go after the command: `cudafit plan ...`"),
    ],
)
def test_a_wrong_command_gets_one_line_of_advice(words, hint):
    done = cudafit(*words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert hint in done.stderr


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("s", ["setup", "snapshot"]),
        ("--ver", ["--verbose", "--version"]),
        ("--gpu T4 --dr", ["--driver"]),
        ("plan --via ", ["pip", "uv", "conda", "docker"]),
        ("plan --os w", ["windows", "wsl"]),
        ("plan torch torchv", ["torchvision"]),
        ("plan --driver ", []),
        ("why ", list(pages())),
        ("explain tr", ["-o default"]),
        ("run -- python tr", ["-o default"]),
        ("check --snapshot ", ["-o default"]),
        ("project ", ["-o dirnames"]),
    ],
)
def test_completion(line, offered):
    words = {"COMP_WORDS": f"cudafit {line}", "COMP_CWORD": str(line.count(" ") + 1)}
    answers = cudafit(_CUDAFIT_COMPLETE="bash_complete", **words).stdout.split()
    by_shell = {"file": "-o default", "dir": "-o dirnames"}
    assert [by_shell.get(*each.split(",", 1)) for each in answers] == offered


@linux_only("bash")
@pytest.mark.skipif(not PROGRAM, reason="needs the installed script")
def test_completion_in_bash():
    # compopt, which hands file names over to the shell, works only on a terminal.
    script = """
        eval "$(_CUDAFIT_COMPLETE=bash_source "$0")"
        compopt() { echo "$1 $2"; }
        COMP_WORDS=(cudafit "$@") COMP_CWORD=$#
        _cudafit_completion "$0"
        printf '%s\\n' "${COMPREPLY[@]}"
    """
    for line, offered in (
        ("sn", "snapshot"),
        ("explain tr", "-o default"),
        ("project ", "-o dirnames"),
    ):
        command = ["bash", "-c", script, PROGRAM, *line.split(" ")]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.stdout.strip(), done.stderr) == (offered, "")


def test_the_hook_judges_the_folder_that_it_runs_in(tmp_path, monkeypatch):
    (hook,) = YAML(typ="safe").load(ROOT / ".pre-commit-hooks.yaml")
    program, *words = hook["entry"].split()
    assert (program, hook["pass_filenames"]) == ("cudafit", False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "op.cu").write_text("__global__ void op() {}\n")
    for flag, status in (("sm_86", 0), ("sm_90", 1)):
        (tmp_path / "Makefile").write_text(f"op.o: op.cu\n\tnvcc -arch={flag} -c op.cu\n")
        done = cudafit(*words, "--gpu", "RTX 3080", "--driver", "570", "--cuda", "12.4")
        assert done.returncode == status, done.stdout


def test_the_environment_that_pre_commit_activates_is_passed_over(tmp_path, monkeypatch):
    name = "Scripts/python.exe" if sys.platform == "win32" else "bin/python"
    own = write(tmp_path / "py_env" / name)
    monkeypatch.setattr(sys, "prefix", str(own.parents[1]))
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("PATH", "")
    assert os.path.samefile(choose_python(Host.here(), None), own)
    write(own.parents[1] / ".install_state_v1")
    assert choose_python(Host.here(), None) is None
