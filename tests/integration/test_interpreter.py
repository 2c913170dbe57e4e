import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from makers.machine import write, write_script

from cudafit.host.host import Host
from cudafit.model.errors import InputError
from cudafit.sources.installed.interpreter import choose_python, read_interpreter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux layouts")
PYENV = Path(os.getenv("PYENV_ROOT", "~/.pyenv")).expanduser()


def host(deadline=10, **variables):
    return Host("linux", "x86_64", variables, os.getcwd(), deadline)


@pytest.mark.parametrize(
    "python", [sys.executable, *map(str, sorted(PYENV.glob("versions/*/bin/python")))]
)
def test_each_python_on_this_machine_tells_its_real_site_folders(python):
    ask = "import sys; print('%d.%d.%d' % sys.version_info[:3]); print('\\n'.join(sys.path))"
    version, *path = subprocess.check_output([python, "-c", ask], text=True, env={}).splitlines()
    found = read_interpreter(host(), python, chosen_by_user=True)
    assert (str(found.python.version), found.gaps) == (version, ())
    assert list(found.sites) == [folder for folder in path if folder.endswith("-packages")] != []


def test_nothing_of_the_environment_is_run_or_written(env, tmp_path):
    mark = tmp_path / "ran"
    for name in ("hook.pth", "sitecustomize.py", "torch/__init__.py"):
        write(env.site / name, f"import os; open({str(mark)!r}, 'w')\n")
    before = sorted(env.prefix.rglob("*"))
    assert env.check().environment.python.kind == "venv"
    assert not mark.exists() and sorted(env.prefix.rglob("*")) == before
    subprocess.run([env.python, "-c", ""], check=True)
    assert mark.exists()


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("sleep 600", "did not answer within"),
        ("kill -SEGV $$", "crashed"),
        ("echo N/A", "did not answer as a Python"),
    ],
)
def test_a_sick_interpreter_is_a_gap_and_its_packages_are_still_read(env, body, said):
    env.torch()
    env.python.unlink()
    write_script(env.python, body)
    report = env.check(deadline=2)
    assert report.verdict == "unknown" and said in report.gaps[0].text
    assert report.environment.python.version.parts[:2] == sys.version_info[:2]
    assert report.environment.package("torch").build.modules


def test_the_active_environment_comes_before_path(tmp_path):
    venv, conda, other = (
        write_script(tmp_path / name / "bin/python", "") for name in ("venv", "conda", "other")
    )
    variables = {"PATH": str(other.parent)}
    assert choose_python(host(**variables), None) == str(other)
    variables["CONDA_PREFIX"] = str(conda.parents[1])
    assert choose_python(host(**variables), None) == str(conda)
    variables["VIRTUAL_ENV"] = str(venv.parents[1])
    assert choose_python(host(**variables), None) == str(venv)
    assert choose_python(host(**variables), str(other.parents[1])) == str(other)
    with pytest.raises(InputError, match="no Python at"):
        choose_python(host(**variables), str(tmp_path))


def test_cudafits_own_tool_environment_is_passed_over(tmp_path, monkeypatch):
    own, other = (write_script(tmp_path / name / "bin/python", "") for name in ("own", "other"))
    monkeypatch.setattr(sys, "prefix", str(own.parents[1]))
    found = host(PATH=f"{own.parent}:{other.parent}")
    assert choose_python(found, None) == str(own)
    write(own.parents[1] / "pipx_metadata.json")
    assert choose_python(found, None) == str(other)


def test_a_python_on_path_that_is_not_the_active_one_is_pointed_out(env, tmp_path):
    other = tmp_path / "bin/python"
    other.parent.mkdir()
    shutil.copy(write_script(tmp_path / "script", ""), other)
    findings = env.check(PATH=f"{other.parent}:{env.prefix}/bin").findings
    assert [(f.code, f.evidence[0].path) for f in findings] == [("wrong-environment", str(other))]
