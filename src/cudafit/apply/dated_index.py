"""Asks uv what the user's package index held on a given day."""

import datetime
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from cudafit.apply.resolve import NoSolution, read_pins, uv_program
from cudafit.host import child
from cudafit.model.errors import InputError
from cudafit.model.requirement import Requirement
from cudafit.resolve.pinned import Pinned

_DEADLINE = 900
_CANNOT_BUILD = re.compile(r"Failed to (?:download and )?build `([\w.-]+)")
_PLATFORM_WHEEL = re.compile(r"(?<!-any)\.whl\b")

Day = datetime.date | None
"""None stands for no limit, which also serves an index that gives no dates."""


class CannotBuild(NoSolution):
    """The source release of `name` failed when uv asked what it requires."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Offered(NamedTuple):
    version: str
    is_compiled: bool
    """It has a wheel for this very platform."""


def date_options(day: Day, undated: Iterable[str]) -> list[str]:
    """`undated` are the packages of upstream's own sites, which give no dates."""
    if day is None:
        return []
    further = (f"--exclude-newer-package={name}=false" for name in undated)
    return [f"--exclude-newer={day.isoformat()}T23:59:59Z", *further]


class DatedIndex:
    def __init__(
        self,
        python: str,
        variables: Mapping[str, str],
        sites: Sequence[str],
        undated: Sequence[str],
    ) -> None:
        """`sites` are the options that name further indexes."""
        self._command = [uv_program(), "pip", "compile", "-q", "--no-header", "--color", "never"]
        self._command += ["--python", python, "--index-strategy", "unsafe-best-match"]
        self._variables, self._sites, self._undated = variables, sites, undated
        self._offered: dict[tuple[str, Day, bool], Offered | None] = {}

    def offered(self, requirement: Requirement, day: Day, wheels_only: bool) -> Offered | None:
        """The newest release by that day, whatever it requires."""
        key = requirement.name + requirement.specifier, day, wheels_only
        if key not in self._offered:
            options = ["--no-deps", "--format", "pylock.toml", *date_options(day, ())]
            options += ["--no-build"] if wheels_only else []
            try:
                said = self._compile([key[0]], options)
            except NoSolution:
                said = ""
            found = re.search(r'(?m)^version = "(.+)"', said)
            self._offered[key] = found and Offered(found[1], bool(_PLATFORM_WHEEL.search(said)))
        return self._offered[key]

    def resolve(
        self,
        requirements: Iterable[Requirement],
        day: Day,
        wheels_only: Collection[str],
        preferred: Mapping[str, str],
    ) -> Pinned:
        """uv keeps each preferred version that it can. Raises NoSolution."""
        options = ["--annotation-style", "line", *self._sites, *date_options(day, self._undated)]
        options += (f"--only-binary={name}" for name in sorted(wheels_only))
        own = [*requirements]
        lines = [str(each) for each in own if not each.is_constraint]
        limits = [each.name + each.specifier for each in own if each.is_constraint]
        pins = [f"{name}=={version}" for name, version in preferred.items()]
        return read_pins(self._compile(lines, options, limits, pins))

    def _compile(
        self,
        lines: Sequence[str],
        options: Sequence[str],
        limits: Sequence[str] = (),
        preferred: Sequence[str] = (),
    ) -> str:
        # In a folder of its own, uv takes no settings from the project.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name, texts in {"asked": lines, "limits": limits, "pins.txt": preferred}.items():
                with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
                    file.write("\n".join(texts))
            command = [*self._command, "--directory", folder, *options]
            command += ["--constraint", "limits"] if limits else []
            command += ["--output-file", "pins.txt"] if preferred else []
            outcome = child.run([*command, "asked"], self._variables, _DEADLINE)
            if outcome.status == 0 and preferred:
                with open(os.path.join(folder, "pins.txt"), encoding="utf-8") as file:
                    return file.read()
        if outcome.status == 0:
            return outcome.output
        if found := _CANNOT_BUILD.search(outcome.errors):
            raise CannotBuild(found[1], outcome.errors)
        if "No solution found" in outcome.errors:
            raise NoSolution(outcome.errors)
        raise InputError(
            f"uv {outcome.failure or 'failed: ' + ' '.join(outcome.errors.split())[:400]}"
        )
