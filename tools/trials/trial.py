"""One release, installed with the newest of all that it allows, and imported."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from cudafit.model.ranges import matches
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.model.version import Version

_SECONDS = 180
_NEVER_BUILT = "numpy,scipy,pandas,pyarrow,pillow,numba,llvmlite,grpcio,matplotlib,scikit-learn"
# Some packages look for updates as they are imported.
_OFFLINE = """
import socket
def refuse(*arguments, **options): raise OSError("no network in a trial")
socket.getaddrinfo = socket.socket.connect = socket.socket.connect_ex = refuse
"""
_ERROR = re.compile(r"(?m)^[\w.]*(?:Error|Exception)\b.*")


class Subject(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    versions: str
    code: str
    beside: tuple[str, ...] = ()
    by_minor: bool = False
    every: bool = False
    on_framework: bool = False


class Outcome(NamedTuple):
    python: Version
    needs: tuple[str, ...] = ()
    """The limits with which it imports, each added after a failure."""
    holds: tuple[str, ...] = ()
    """The limits that its own requirements keep."""
    error: str = ""
    """The first failure. Without `needs`, no limit cured it."""
    later_error: str = ""
    """A failure on a later Python, which no limit cured."""

    @property
    def kind(self) -> tuple[object, ...]:
        return self.python, self.needs, self.holds, bool(self.error), bool(self.later_error)


class Environment:
    """Each release is installed once, in a folder of its own, so nothing is compiled twice."""

    def __init__(self, python: str, folder: Path, limits: Sequence[str], framework: str) -> None:
        said = subprocess.check_output([python, "--version"], text=True)
        self.version = Version(said.split()[1]).cut(2)
        self._folder = folder / str(self.version)
        self._python = str(self._folder / "empty/bin/python")
        self._limits, self._framework = parse_requirements(tuple(limits)), Path(framework)
        command = ["uv", "venv", "--quiet", "--allow-existing", "--python", python]
        subprocess.run([*command, self._folder / "empty"], check=True)

    def try_release(self, pin: str, subject: Subject) -> Outcome | None:
        """None if it cannot be installed here."""
        # conda and the frameworks bring the newest setuptools.
        asked = [pin, "setuptools", *subject.beside]
        asked += ["==".join(self._framework.name.split("-")[:2])] if subject.on_framework else []
        if not (installed := self._install(asked)):
            return None
        kept = [each for each in self._limits if _keeps(installed, each)]
        holds = tuple({each.name: str(each) for each in kept}.values())
        first = output = self._run(subject.code, installed)
        needs: dict[str, str] = {}
        while output:
            for limit in self._suspects(output, installed):
                tried = needs | {limit.name: str(limit)}
                after = self._install([*asked, *tried.values()])
                if after and _error(now := self._run(subject.code, after)) != _error(output):
                    needs, installed, output = tried, after, now
                    break
            else:
                return Outcome(self.version, (), holds, _error(first))
        return Outcome(self.version, tuple(sorted(needs.values())), holds, _error(first))

    def _suspects(self, output: str, installed: dict[str, str]) -> list[Requirement]:
        """The limits that are not kept yet, of the packages that the end of the traceback names."""
        text = output[-700:].lower().replace("_", "-").replace("np.", "numpy.")
        text = text.replace("pkg-resources", "setuptools").replace("pil", "pillow")
        own = (each for each in self._limits if each.name in installed and each.name in text)
        return [each for each in own if not _keeps(installed, each)]

    def _install(self, requirements: Sequence[str]) -> dict[str, str]:
        """The version of each package, or nothing if that failed."""
        try:
            pins = self._uv("compile", "-", "--no-annotate", text="\n".join(requirements))
            found = dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", pins))
            for name, version in found.items():
                if not (home := self._home(name, version)).is_dir():
                    scratch = tempfile.mkdtemp(dir=self._folder)
                    self._uv("install", "--no-deps", "--target", scratch, f"{name}=={version}")
                    Path(scratch).rename(home)
        except subprocess.SubprocessError:
            print(f"{' '.join(requirements)} does not install.", file=sys.stderr)
            return {}
        return found

    def _home(self, name: str, version: str) -> Path:
        return self._folder / f"{name}-{version}"

    def _uv(self, *words: str, text: str = "") -> str:
        command = ["uv", "pip", *words, "--python", self._python]
        command += ["--only-binary", _NEVER_BUILT]
        command += ["--find-links", str(self._framework.parent)] if self._framework.name else []
        return subprocess.run(
            command, input=text, capture_output=True, text=True, timeout=_SECONDS, check=True
        ).stdout

    def _run(self, code: str, installed: dict[str, str]) -> str:
        """What it printed, if it failed."""
        homes = os.pathsep.join(str(self._home(*each)) for each in installed.items())
        variables = {"PYTHONPATH": homes, "HOME": str(self._folder), "MPLBACKEND": "agg"}
        done = subprocess.run(
            [self._python, "-W", "ignore", "-c", _OFFLINE + code],
            capture_output=True,
            text=True,
            env={"PATH": os.defpath, **variables},
            cwd=self._folder / "empty",
            timeout=_SECONDS,
        )
        # A folder's name must not pass for a package that the error names.
        output = re.sub(rf"{re.escape(str(self._folder))}/[^/]+", "", done.stderr)
        return (output or "RuntimeError: it crashed") if done.returncode else ""


def _keeps(installed: dict[str, str], limit: Requirement) -> bool:
    return limit.name in installed and matches(installed[limit.name], limit.specifier)


def _error(output: str) -> str:
    """The last exception's first sentence, without a path."""
    line = (_ERROR.findall(output) or [output[-100:]])[-1]
    return re.split(r"(?<=[a-z`'])\. | \(/", line)[0][:160]
