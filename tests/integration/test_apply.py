"""check --fix and undo, with real uv and pip and small local wheels."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from makers.environment import GENERAL, SUFFIX
from makers.fatbin import fatbin
from makers.index import Site, finished, from_pytorch, make_wheel, torch_files
from makers.machine import write
from makers.native import make_library, native
from makers.systems import WINDOWS, linux_only

from cudafit.apply.installer import Console, Installer, refuse_odd
from cudafit.host.host import Host
from cudafit.model.errors import InputError

FIX = ("check", "--fix", "--yes")
FITTING = from_pytorch("0.21.0", "cu124")


@pytest.fixture(scope="module")
def torch(tmp_path_factory, driver):
    return torch_files(tmp_path_factory.mktemp("torch") / "env", driver)


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    """torchvision's compiled part, by the release of torch that it needs."""
    folder = tmp_path_factory.mktemp("vision")
    core = make_library(folder / "libtorch_cuda.so")
    lost = make_library(folder / "libcusolver.so.11")

    def module(release, *needs):
        source = f"extern int torch_{release}; int f() {{ return torch_{release}; }}"
        path = make_library(folder / "_C.so", source, needs=needs, fatbin=fatbin(GENERAL))
        return path.read_bytes()

    return {
        "old": module("2_7_0", core),
        "good": module("2_6_0", core),
        "bad": module("2_6_0", core, lost),
    }


@pytest.fixture
def site(tmp_path, env, torch, modules):
    """torch 2.6.0 beside a torchvision that wants 2.7.0; the fix also brings a new package."""
    site = Site(tmp_path, env)
    site.wheel("torch", "2.6.0", torch)
    site.wheel("pillow", "11.0")
    vision(site, modules["old"], "0.22.0", requires=["torch==2.7.0"])
    vision(site, modules["good"])
    site.install("torch", "torchvision==0.22.0")
    return site


def vision(site, module, version=FITTING, more=(), requires=("torch==2.6.0", "pillow>=10")):
    files = {
        "torchvision/__init__.py": f"version = {version!r}\n",
        f"torchvision/{native('_C.so')}": module,
    }
    site.wheel("torchvision", version, files | dict(more), requires=requires)


def test_a_fix_runs_what_check_printed_and_undo_leaves_what_came_later(site):
    before = site.contents()
    (printed,) = json.loads(site.run("check", "--json").stdout)["findings"][0]["fixes"]
    done = site.run(*FIX, "--json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["verdict"], answer["fix"]["outcome"]) == (0, "fits", "applied")
    ran = [line[2:] for line in done.stderr.splitlines() if line.startswith("$ ")]
    assert ran == printed["commands"] == answer["fix"]["commands"]
    assert "nothing to fix" in site.run(*FIX).stdout and len(site.records()) == 1
    site.wheel("later", "1")
    site.install("later")
    undone = site.run("undo", "--yes")
    assert f"pillow 11.0 removed torchvision {FITTING} 0.22.0" in undone.said
    after = site.contents()
    assert {name: after[name] for name in after if "/later" not in name} == before != after
    assert undone.returncode == 0 and not site.records()
    assert "nothing to undo" in site.run("undo", "--yes").stderr


def test_an_environment_with_pip_is_changed_by_pip(site):
    bundled = Path(pytest.importorskip("ensurepip").__file__).parent.glob("_bundled/pip-*.whl")
    site.install(next(bundled, None) or pytest.skip("this Python bundles no pip"))
    write(site.env.site / "torchvision/__init__.py", "# patched, so that a copy is kept\n")
    before = site.contents()
    done = site.run(*FIX, PIP_TARGET=str(site.folder / "elsewhere"))
    assert done.returncode == 0 and "-m pip install" in done.stderr
    assert site.run("undo", "--yes").returncode == 0
    assert site.contents() == before and not site.pid.exists()


@linux_only("a pseudo-terminal")
def test_it_asks_on_a_terminal_and_refuses_without_one(site):
    import pty

    before = site.contents()
    refused = site.run("check", "--fix")
    assert refused.returncode == 2 and "give --yes" in refused.stderr
    for typed, status, said in ((b"\n", 1, "Nothing was changed"), (b"y\n", 0, "Done")):
        assert site.contents() == before and not site.records()
        ours, theirs = pty.openpty()
        os.write(ours, typed)
        done = finished(site.start("check", "--fix", stdin=theirs))
        os.close(ours), os.close(theirs)
        assert done.returncode == status and said in done.stdout
    assert site.run("undo").returncode == 2 and site.records()
    assert site.run("undo", "--forget", "--yes").returncode == 0
    assert site.contents() != before and not site.records()


def test_a_failed_install_brings_back_the_build_that_was_removed_for_it(site, torch):
    plain = torch[f"torch/lib/{native('libtorch_global_deps.so')}"]
    cpu = dict.fromkeys((f"torch/_C{SUFFIX}", f"torch/lib/{native('libtorch_cpu.so')}"), plain)
    cpu["torch/version.py"] = "cuda = None\n"
    cpu["torch-2.6.0+cpu.data/data/share/torch/notes.txt"] = "outside site-packages"
    script = "[console_scripts]\ntorchrun = torch:run\n"
    shutil.rmtree(site.env.site / "torchvision-0.22.0.dist-info")
    site.install(make_wheel(site.folder / "gone", "torch", "2.6.0+cpu", cpu, entry_points=script))
    shutil.rmtree(site.folder / "gone")
    next(site.index.glob("torch-*")).unlink()
    before = site.contents()
    done = site.run(*FIX)
    assert "uv pip uninstall" in done.said and "Not fixed, because uv failed" in done.said
    assert done.returncode == 1 and site.contents() == before and not site.records()


@pytest.mark.parametrize(
    ("module", "why"), [("bad", "it brought a new fault"), ("old", "the fault was still there")]
)
def test_a_fix_that_makes_things_no_better_is_rolled_back(site, modules, module, why):
    vision(site, modules[module])
    before = site.contents()
    done = site.run(*FIX)
    assert f"Not fixed, because {why}" in done.said
    assert done.returncode == 1 and site.contents() == before and not site.records()


def killed_before_the_installer_began(site):
    fixing = site.held_at_the_installer(*FIX)
    fixing.kill()
    fixing.wait()
    if not WINDOWS:
        # The installer lives on, and still keeps everyone else out.
        assert "another cudafit" in site.run("undo", "--yes").stderr
    os.kill(int(site.pid.read_text()), signal.SIGTERM)
    fixing.communicate()
    site.gate.unlink()


def remove(info, *names):
    for name in names:
        (info / name).unlink()


def keep_lines(file, is_kept):
    write(file, "".join(filter(is_kept, file.read_text().splitlines(keepends=True))))


BY_UV = ("INSTALLER", "REQUESTED", "uv_cache.json")
# What a package's metadata folder may be like at the moment that uv is killed.
HALF_WRITTEN = {
    "absent": shutil.rmtree,
    "empty": lambda info: remove(info, *os.listdir(info)),
    "no record": lambda info: remove(info, "RECORD"),
    "empty record": lambda info: write(info / "RECORD"),
    "half a record": lambda info: keep_lines(info / "RECORD", lambda line: "METADATA" in line),
    "the wheel's record": lambda info: keep_lines(
        info / "RECORD", lambda line: not any(name in line for name in BY_UV)
    ),
    "no metadata": lambda info: remove(info, "METADATA"),
    "empty metadata": lambda info: write(info / "METADATA"),
    "a draft": lambda info: write(info / ".tmpKQNJqA", "uv"),
}


@pytest.mark.parametrize("state", list(HALF_WRITTEN)[:: 4 if WINDOWS else 1])
def test_undo_recovers_from_a_kill_in_the_middle_of_the_install(site, state):
    write(site.env.site / "my_own.pth", "# of no package\n")
    before = site.contents()
    killed_before_the_installer_began(site)
    site.install("torchvision==0.21.0", "pillow")
    for name in ("torchvision", "pillow"):
        HALF_WRITTEN[state](next(site.env.site.glob(f"{name}-*.dist-info")))
    undone = site.run("undo", "--yes")
    assert undone.returncode == 0 and "did not finish" in undone.said, undone.said
    after = site.contents()
    assert {name: after[name] for name in after if "cudafit-leftovers" not in name} == before
    assert not list(site.env.site.glob("pillow*"))
    site.install("pillow")


def test_after_a_kill_a_second_fix_waits_for_the_undo(site):
    killed_before_the_installer_began(site)
    assert "was interrupted; first run `cudafit undo" in site.run(*FIX).said
    assert site.run("undo", "--yes").returncode == site.run(*FIX).returncode == 0


def test_a_rollback_moves_nothing_from_outside_site_packages(site, modules):
    """Windows counts the whole environment as a site, and so may PYTHONPATH anywhere."""
    vision(site, modules["bad"])
    fixing = site.held_at_the_installer(*FIX, PYTHONPATH=str(site.env.prefix))
    mine = [write(site.env.prefix / name, "mine") for name in ("notes.txt", "envs/b/python.exe")]
    site.gate.unlink()
    assert "The environment is as it was" in finished(fixing).said
    assert [path.read_text() for path in mine] == ["mine", "mine"]


@linux_only("signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_fix_stops_its_installer_and_rolls_back(site, number):
    before = site.contents()
    fixing = site.held_at_the_installer(*FIX)
    fixing.send_signal(number)
    done = finished(fixing)
    assert done.returncode == 130 and "as it was" in done.said
    with pytest.raises(ProcessLookupError):
        os.kill(int(site.pid.read_text()), 0)
    assert site.contents() == before and not site.records()


@linux_only("signals")
def test_an_installer_is_stopped_if_the_interruption_comes_while_it_is_being_started(tmp_path):
    started = []

    def interrupt_once_started(frame, event, argument):
        if event == "return" and frame.f_code is subprocess.Popen.__init__.__code__:
            started.append(frame.f_locals["self"])
            signal.raise_signal(signal.SIGINT)

    with (tmp_path / "lock").open("w") as lock, pytest.raises(KeyboardInterrupt):
        installer = Installer(Host.here(), str(tmp_path), Console(), lock.fileno())
        sys.setprofile(interrupt_once_started)
        try:
            installer.run(("sleep", "20"))
        finally:
            sys.setprofile(None)
    assert started[0].returncode == -signal.SIGINT


def test_of_two_fixes_at_once_the_second_is_refused(site):
    before = site.contents()
    first = site.held_at_the_installer(*FIX)
    other_name = str(site.env.prefix).upper() if WINDOWS else site.folder / "link"
    if not WINDOWS:
        other_name.symlink_to(site.env.prefix)
    second = site.run(*FIX, "--python", other_name)
    assert second.returncode == 2 and "another cudafit is changing" in second.stderr
    site.gate.unlink()
    assert finished(first).returncode == 0 and len(site.records()) == 1
    assert site.run("undo", other_name, "--yes").returncode == 0
    assert site.contents() == before


def test_an_undo_without_the_index_changes_nothing_and_can_be_run_again(site):
    before = site.contents()
    site.run(*FIX)
    fixed, old = site.contents(), next(site.index.glob("torchvision-0.22*"))
    old.rename(site.folder / "away")
    failed = site.run("undo", "--yes")
    assert failed.returncode == 2 and "can be run again" in failed.stderr
    assert site.contents() == fixed and "nothing to fix" in site.run(*FIX).stdout
    (site.folder / "away").rename(old)
    assert site.run("undo", "--yes").returncode == 0 and site.contents() == before


def test_what_only_the_replaced_release_needed_goes_and_comes_back(site, modules):
    site.wheel("nvidia-old-cu13", "1", {"shared/module.py": "same"})
    site.wheel("pillow", "11.0", {"shared/module.py": "same"})
    site.wheel("plain", "1")
    vision(site, modules["old"], "0.22.0", requires=["torch==2.7.0", "nvidia-old-cu13", "plain"])
    site.install("--reinstall", "--no-cache", "torchvision==0.22.0", "nvidia-old-cu13", "plain")
    before = site.contents()
    assert site.run(*FIX).returncode == 0 and not list(site.env.site.glob("nvidia_old*"))
    assert (site.env.site / "shared/module.py").exists() and (site.env.site / "plain").exists()
    assert site.run("undo", "--yes").returncode == 0 and site.contents() == before


def test_a_package_that_limits_a_replaced_dependency_moves_along(site):
    site.wheel("pillow", "9.0")
    site.wheel("app", "2", requires=["pillow<10"])
    site.wheel("app", "1", requires=["pillow"])
    site.install("app", "pillow==9.0")
    assert site.run(*FIX).returncode == 0 and (site.env.site / "app-1.dist-info").exists()


def test_a_fix_that_breaks_an_import_is_rolled_back(site):
    code = "import torchvision\nassert torchvision.version == '0.22.0', 'too old'\n"
    site.wheel("app", "1", {"app/__init__.py": code}, requires=["torchvision"])
    site.install("app")
    before = site.contents()
    done = site.run(*FIX)
    assert done.returncode == 1 and "app no longer imports" in done.said and "too old" in done.said
    assert site.contents() == before


def test_a_fix_that_leaves_a_requirement_unmet_is_rolled_back(site):
    site.wheel("pillow", "9.0")
    site.wheel("app", "1", requires=["pillow<10"])
    site.install("app", "pillow==9.0")
    done = site.run(*FIX)
    assert done.returncode == 1 and "app requires pillow<10" in done.said


def test_a_patched_package_and_a_dependency_from_a_file_come_back_as_they_were(site):
    write(site.env.site / "torchvision/__init__.py", "# my own patch, of another length\n")
    site.install(make_wheel(site.folder / "mine", "pillow", "9.0", {"pillow/__init__.py": "9"}))
    assert "keeps a copy of pillow and torchvision" in site.run(*FIX).said
    assert site.run("undo", "--yes").returncode == 0
    assert "my own patch" in (site.env.site / "torchvision/__init__.py").read_text()
    assert (site.env.site / "pillow/__init__.py").read_text() == "9"


def test_a_file_that_a_new_package_shared_with_an_old_one_comes_back(site):
    site.wheel("other", "1", {"shared/module.py": "same"})
    site.wheel("pillow", "11.0", {"shared/module.py": "same"})
    site.install("other")
    before = site.contents()
    assert site.run(*FIX).returncode == 0
    assert site.run("undo", "--yes").returncode == 0 and site.contents() == before


@linux_only("LD_LIBRARY_PATH")
def test_a_library_path_is_set_by_activation_and_put_back(tmp_path, env):
    site = Site(tmp_path, env)
    link = env.nvidia("nvjitlink", "12.4.127", "libnvJitLink.so.12", "int new;")
    source, near = "extern int new; int f() { return new; }", "$ORIGIN/../../nvjitlink/lib"
    sparse = env.nvidia("cusparse", "12.3", "libcusparse.so.12", source, needs=[link], runpath=near)
    env.torch(needs=[sparse])
    path = {"library_path": [make_library(tmp_path / "old/libnvJitLink.so.12").parent]}
    before = site.contents()
    done = site.run(*FIX, **path)
    assert done.returncode == 0 and "Activate the environment again" in done.said
    script = '. "$0/bin/activate"; . "$0/bin/activate"; "$1" -m cudafit >&2; deactivate; env -0'
    variables = site.variables(**path)
    listing = subprocess.check_output(
        ["bash", "-ec", script, env.prefix, sys.executable], env=variables, text=True
    )
    left = dict(entry.split("=", 1) for entry in listing.split("\0") if entry)
    assert left["LD_LIBRARY_PATH"] == variables["LD_LIBRARY_PATH"]
    assert not [name for name in left if name.startswith("_CUDAFIT")]
    assert site.run("undo", "--yes").returncode == 0 and site.contents() == before


def test_what_is_not_ours_to_change_is_left_to_the_user(site):
    site.install("torchvision==0.21.0")
    before = site.contents()
    hidden = site.run(*FIX, CUDA_VISIBLE_DEVICES="", CUDA_ERROR="100")
    assert hidden.returncode == 1 and "because it changes a variable of your shell" in hidden.said
    site.install("torchvision==0.22.0")
    bare = {"VIRTUAL_ENV": "", "PYTHONPATH": str(site.env.site)}
    system = site.run(*FIX, "--python", os.path.realpath(sys._base_executable), **bare)
    # The Windows Python of the tests is conda's, and is left alone for another reason.
    assert "Nothing was changed" in system.said and (WINDOWS or "--create gpu-env" in system.said)
    site.install("torchvision==0.21.0")
    assert site.contents() == before and not site.records() and not site.pid.exists()


@pytest.mark.parametrize(
    "words", [["--example"], ["--gpu", "T4"], ["--driver", "535"], ["--snapshot", "node.json"]]
)
def test_only_this_machine_can_be_fixed(env, words):
    done = env.run(*FIX, *words)
    assert done.returncode == 2 and "changes this machine" in done.stderr


@pytest.mark.parametrize("text", ["--target=/x", "-e .", "a===1 --user", "../a===1", "a===1/x", ""])
def test_an_installer_gets_requirements_only(text):
    with pytest.raises(InputError, match="not a requirement"):
        refuse_odd(["torch===2.6.0+cpu", "jax[cuda12]>=0.4", text])


@linux_only("uv's sync, which is slow under Wine")
def test_in_a_uv_project_the_fix_changes_the_manifest_and_lasts(tmp_path, env, torch, modules):
    site = Site(tmp_path, env)
    site.wheel("torch", "2.6.0", torch)
    vision(site, modules["old"], "0.22.0", requires=())
    manifest = '[project]\nname = "demo"\nversion = "0"\nrequires-python = ">=3.10"\n'
    manifest += 'dependencies = ["torch==2.6.0", "torchvision==0.22.0"]  # mine\n'
    files = write(tmp_path / "pyproject.toml", manifest), tmp_path / "uv.lock"

    def sync():
        variables = site.variables(VIRTUAL_ENV="")
        subprocess.run(["uv", "sync", "-q"], cwd=tmp_path, env=variables, check=True)

    def cudafit(*words):
        return json.loads(site.run(*words, "--json", VIRTUAL_ENV="").stdout)

    sync()
    before = [each.read_bytes() for each in files]
    # The index lacks the release that the fix needs, so the edit cannot be locked.
    assert cudafit(*FIX)["fix"]["outcome"] == "rolled-back"
    assert [each.read_bytes() for each in files] == before and not site.records()

    vision(site, modules["good"], requires=["torch==2.6.0"])
    assert cudafit(*FIX)["fix"]["outcome"] == "applied"
    assert files[0].read_text() == manifest.replace("0.22.0", "0.21.0")
    sync()
    assert cudafit("check")["verdict"] == "fits"
    assert site.run("undo", "--yes").returncode == 0
    assert [each.read_bytes() for each in files] == before
