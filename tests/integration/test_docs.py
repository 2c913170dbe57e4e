"""The manual and the --help texts, held against the program."""

import os
import re
import shlex
import sys
import zipfile
from pathlib import Path

import click
import pytest
from makers import manual
from makers.channel import offline_conda
from makers.environment import GENERAL, Env, joined
from makers.fatbin import fatbin
from makers.image import saved, tar
from makers.machine import write, write_program
from makers.systems import WINDOWS, linux_only

from cudafit.cli import cudafit, main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COMMANDS = {
    name: cudafit.get_command(click.Context(cudafit), name)
    for name in cudafit.list_commands(click.Context(cudafit))
}
# What the manual writes for "yours goes here".
SAMPLES = {
    "A": "a.json",
    "B": "b.json",
    "CODE": "gpu-too-new",
    "COMMAND": "check",
    "FILE": "sample.json",
    "FOLDER": "~/envs/train",
    "IMAGE": "train.tar",
    "PATH": "libop.so",
    "REQUIREMENT": "torch",
}
LOG = "torch 1.7.1, RTX 3090\nRuntimeError: CUDA error: no kernel image is available for execution"
# These need the network. The rest of their command is run, and other tests run them.
ONLINE = {"--resolve": 0, "--create": 1}


def gathered():
    found = {}
    sources = [(page.name, manual.in_page(page.read_text("utf-8"))) for page in PAGES]
    for name, command in {"cudafit": cudafit, **COMMANDS}.items():
        sources.append((f"{name} --help", manual.in_help(command.help)))
    for source, calls in sources:
        for shown in calls:
            found.setdefault((shown.words, is_mention(shown)), source)
    return found


def is_mention(shown):
    """Prose may name a command and its options without their values: `cudafit plan --create`."""
    bare = all(word.startswith("-") or word == "..." for word in shown.words[1:])
    return shown.in_prose and bare and bool(shown.words)


def cases(mention):
    return [
        pytest.param(words, id=f"{source}: cudafit {' '.join(words)}")
        for (words, kind), source in gathered().items()
        if kind == mention
    ]


def filled(words):
    bare = (word.strip("[]").removesuffix("...") if word.isupper() else word for word in words)
    return [SAMPLES.get(word, word).replace("*.whl", "1.0-py3-none-any.whl") for word in bare]


def split(words):
    """The command, and the words that are its own."""
    if words and words[0] in ("-h", "--help", "--version"):
        return cudafit, words
    if not words or words[0].startswith("-"):
        return COMMANDS["check"], words
    assert words[0] in COMMANDS, f"there is no command called {words[0]}"
    return COMMANDS[words[0]], words[1:]


def parsed(words):
    command, own = split(words)
    try:
        return command.make_context("cudafit", list(own), help_option_names=["-h", "--help"]).params
    except click.exceptions.Exit:
        return {}


@pytest.fixture(scope="module")
def healthy(tmp_path_factory, driver):
    env = Env(tmp_path_factory.mktemp("manual") / "env", driver)
    library = env.torch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDAFIT_CACHE", str(env.prefix / "cache"))
        return env, library, env.run("snapshot").stdout


def lay_out(word, env, library, snapshot):
    """Makes the file or folder that a word names, going by its name, and gives the word to use."""
    path = Path(os.path.expanduser(word.replace("*", "gpu1")))
    if word.startswith("~/envs/") or word.endswith("/env"):
        return str(env.prefix)
    if path.is_absolute() and not word.startswith("~"):
        return word
    if word.startswith("snapshots"):
        write(path / "gpu1.json", snapshot)
    elif word.startswith("wandb/"):
        write(path / "files/output.log", LOG)
    elif word.startswith("~/") or word.endswith("/"):
        write(path / "libop.so").write_bytes(library.read_bytes())
        write(path / "Makefile", "op.o: op.cu\n\tnvcc -arch=sm_52 -c op.cu\n")
    elif path.suffix == ".json":
        write(path, snapshot)
    elif path.suffix == ".so":
        write(path).write_bytes(library.read_bytes())
    elif path.suffix == ".whl":
        name = path.name.partition("-")[0]
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{name}/kernels.fatbin", fatbin(GENERAL))
            wheel.write(library, f"{name}/_C.so")
            wheel.writestr(f"{name}-1.0.dist-info/METADATA", f"Name: {name}\nVersion: 1.0\n")
    elif path.suffix == ".py":
        write(path, f"raise SystemExit({LOG!r})")
    elif path.name.startswith("requirements"):
        write(path, "torch\ntorchvision\n")
    elif path.suffix in (".log", ".out", ".err", ".txt", ".md"):
        write(path, LOG)
    else:
        return word
    return str(path)


def offline(words):
    for option, values in ONLINE.items():
        if option in words:
            place = words.index(option)
            words = words[:place] + words[place + 1 + values :]
    return words


def call(words):
    with pytest.raises(SystemExit) as ending:
        main(words)
    return ending.value.code


@pytest.mark.parametrize("words", cases(mention=True))
def test_what_prose_names_exists(words):
    command, own = split(filled(words))
    known = {"-h", "--help", "--", "-", "...", *(o for each in command.params for o in each.opts)}
    assert set(own) <= known


@pytest.mark.parametrize("words", cases(mention=False))
def test_each_command_parses(words):
    assert isinstance(parsed(filled(words)), dict)


# These need a cluster or a client, and have tests of their own.
@pytest.mark.parametrize(
    "words", [case for case in cases(mention=False) if not {"--slurm", "mcp"} & {*case.values[0]}]
)
def test_each_command_runs(words, healthy, tmp_path, monkeypatch, capfd):
    env = healthy[0]
    home = tmp_path / "home"
    write(home / "Makefile", "op.o: op.cu\n\tnvcc -arch=sm_52 -c op.cu\n")
    write_program(home / "bin/make", "exit('nvcc fatal : Unsupported gpu architecture')")
    monkeypatch.chdir(home)
    variables = env.variables(
        HOME=str(home), USERPROFILE=str(home), UV_OFFLINE="1", PIP_NO_INDEX="1"
    )
    for name, value in (variables | {"PATH": joined(home / "bin", variables["PATH"])}).items():
        monkeypatch.setenv(name, value)
    words = offline(filled(words))
    written = parsed(words).get("path")
    if words[:1] == ["project"] and (folder := parsed(words)["folder"]) in words:
        words[words.index(folder)] = f"{folder}/"
    if image := parsed(words).get("image"):
        layer = tar({"opt/conda/envs/train/bin/python3.11": ""})
        write(home / "train.tar").write_bytes(tar(saved([layer])))
        words[words.index(image)] = str(home / "train.tar")
    words = [word if word == written else lay_out(word, *healthy) for word in words]
    if words[:1] == ["undo"]:
        folder = parsed(words)["folder"] and tmp_path / "project"
        write((folder or home) / "Makefile", (home / "Makefile").read_text())
        assert call(["project", str(folder or home), "--fix", "--yes"]) in (0, 1)
        words = [str(folder) if word == str(env.prefix) else word for word in words]
    if words[:1] == ["setup"]:
        # The rest of it installs and builds, which its own tests do.
        words = [word.replace("12.8", "12.4") for word in words] + ["--dry-run"]
        if "--toolkit" in words:
            if WINDOWS:
                pytest.skip("conda-forge's toolkit is brought by itself only on Linux")
            words[1] = str(tmp_path / "toolkit")
        for name, value in offline_conda(tmp_path).items():
            monkeypatch.setenv(name, value)
    if words[:1] == ["undo"] or "--fix" in words:
        words.append("--yes")
    capfd.readouterr()
    with write(tmp_path / "input", LOG).open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        status = call(words)
    out, err = capfd.readouterr()
    assert status in (0, 1), err
    assert (out + err).strip()
    assert not written or Path(written).exists()


RUNS = [run for page in PAGES for run in manual.runs_in(page.read_text("utf-8"))]


# test_setup.py has the clone for the example of setup.
@linux_only("the commands for a POSIX shell")
@pytest.mark.parametrize(("line", "shown"), [run for run in RUNS if " setup " not in run[0]])
def test_the_output_that_a_page_shows_is_the_real_one(line, shown, tmp_path, monkeypatch, capfd):
    piped, _, command = line.rpartition(" | ")
    with write(tmp_path / "input", " ".join(shlex.split(piped)[1:])).open() as given:
        monkeypatch.setattr(sys, "stdin", given)
        call(shlex.split(command)[1:])
    printed = capfd.readouterr().out
    assert shown.fullmatch(printed), printed


def test_commands_are_found_wherever_a_page_shows_them():
    page = (
        "Say `cudafit why\nCODE`, or `import cudafit`.\n"
        "```sh\ncd cudafit && .venv/bin/cudafit\n"
        "ssh gpu7 cudafit snapshot > a.json  # cudafit isn't here\n"
        "make 2>&1 | cudafit explain - \\\n  --gpu 'RTX 3080' 2>/dev/null\n```\n"
        "```yaml\n- run: cudafit project\n```\n```python\nimport cudafit as c\n```\n"
    )
    assert [shown.words for shown in manual.in_page(page)] == [
        (),
        ("snapshot",),
        ("explain", "-", "--gpu", "RTX 3080"),
        ("project",),
        ("why", "CODE"),
    ]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_examples_of_its_own_command(name):
    examples = [shown for shown in manual.in_help(COMMANDS[name].help) if not shown.in_prose]
    assert any(shown.words[:1] == (name,) for shown in examples)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_findings_page_is_what_the_rules_say(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from tools import findings

    assert findings.PAGE.read_text("utf-8") == findings.page(), "run python -m tools.findings"
