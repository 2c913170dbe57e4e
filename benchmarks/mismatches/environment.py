"""A real environment that uv installs and changes, as pip would."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile

PYTHON = "3.11"
NEVER_BUILT = (
    "numpy,scipy,pandas,pyarrow,pillow,numba,llvmlite,grpcio,matplotlib,scikit-learn,tokenizers,"
    "h5py,onnx,vllm,xformers,av,faiss-cpu,opencv-python-headless,safetensors,sentencepiece,ml-dtypes"
)
LEAST_FREE_BYTES = 12e9


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.python = folder / "env/bin/python"
        self.variables = {}

    def uv(self, *words):
        """What uv said if it failed, and else nothing."""
        done = subprocess.run(["uv", "pip", *words, "-q", "-p", self.python], capture_output=True)
        return done.stderr.decode() if done.returncode else ""

    def install(self, *words):
        return self.uv("install", "--only-binary", NEVER_BUILT, *words)

    def start_afresh(self, packages, day):
        shutil.rmtree(self.folder / "env", ignore_errors=True)
        if shutil.disk_usage(self.folder).free < LEAST_FREE_BYTES:
            subprocess.run(["uv", "cache", "clean", "-q"], check=True)
        subprocess.run(["uv", "venv", "-q", "-p", PYTHON, self.folder / "env"], check=True)
        self.variables = {}
        return self.install("setuptools", *packages, f"--exclude-newer={day}")

    def versions(self):
        listed = subprocess.check_output(
            ["uv", "pip", "freeze", "-q", "-p", self.python], text=True
        )
        return dict(line.split("==") for line in listed.split())

    def run(self, program):
        """What the program printed if it failed, and else nothing."""
        variables = os.environ | self.variables
        variables |= {"PYTHONPYCACHEPREFIX": str(self.folder / "bytecode"), "HF_HUB_OFFLINE": "1"}
        variables |= {"NO_ALBUMENTATIONS_UPDATE": "1", "VLLM_NO_USAGE_STATS": "1"}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        with tempfile.TemporaryDirectory() as place:
            with open(f"{place}/main.py", "w") as file:
                file.write(program)
            command = ["timeout", "300", self.python, "main.py"]
            done = subprocess.run(
                command, cwd=place, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        return (done.stdout.decode(errors="replace") or "\n") if done.returncode else ""

    def carry_out(self, commands):
        """Why the commands could not be carried out, or nothing if they were."""
        for words in (expanded(each) for each in commands if not each.startswith("#")):
            match words:
                case ["unset", name]:
                    self.variables[name] = failure = ""
                case ["export", setting]:
                    self.variables.update([setting.split("=", 1)])
                    failure = ""
                case [_, "-m", "pip", "install", *rest]:
                    failure = self.install(*for_uv(rest))
                case [_, "-m", "pip", "uninstall", "-y", *names]:
                    failure = self.uv("uninstall", *names)
                case [_, "-m", "pip", "show", *names]:
                    failure = self.uv("show", *names)
                case _:
                    failure = f"not a change of packages: {shlex.join(words)}"
            if failure:
                return failure
        return "" if commands else "no command"


def expanded(command):
    """The command's words, after the shell has filled in each `$(...)`."""
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], text=True)
    return printed.split("\0")[:-1]


def for_uv(words):
    """pip upgrades only what it is given. PyPI's build stands in for one from upstream's index."""
    line = re.sub(r"--(?:extra-)?index-url \S+|\+cu\d+", "", shlex.join(words))
    words = shlex.split(line)
    if "--upgrade" not in words:
        return words
    names = (re.split(r"[^\w.-]", each)[0] for each in words if not each.startswith("-"))
    return [*(w for w in words if w != "--upgrade"), *(f"--upgrade-package={n}" for n in names)]


def newest_on(name, day):
    options = ["--no-deps", "--no-header", "--no-annotate", f"--python-version={PYTHON}"]
    command = ["uv", "pip", "compile", "-q", *options, f"--exclude-newer={day}", "-"]
    return subprocess.run(command, input=name, capture_output=True, text=True).stdout.strip()
