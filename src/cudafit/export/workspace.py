"""A project's environment as scripts for each shell, and as a Dockerfile."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cudafit.export.files import CHANNEL
from cudafit.export.shell import assignment, edit, line
from cudafit.model.action import SetVariable
from cudafit.model.project_setup import HOME, BuildCommand

_UNSET = ("PYTHONHOME", "VIRTUAL_ENV")
_IN_IMAGE, _PROJECT_IN_IMAGE = "/opt/env", "/project"


class Variables(NamedTuple):
    """{} stands for the environment's folder."""

    values: dict[str, str]
    paths: dict[str, tuple[str, ...]]
    """The entries to put first in each search path."""

    def at(self, prefix: str) -> "Variables":
        values = {name: value.replace("{}", prefix, 1) for name, value in self.values.items()}
        paths = {n: tuple(e.replace("{}", prefix, 1) for e in own) for n, own in self.paths.items()}
        return Variables(values, paths)

    def over(self, variables: Mapping[str, str], prefix: str, separator: str) -> dict[str, str]:
        """What activation makes of these variables."""
        values, paths = self.at(prefix)
        after = {name: value for name, value in variables.items() if name not in _UNSET} | values
        for name, first in paths.items():
            after[name] = separator.join(filter(None, (*first, after.get(name))))
        return after


def activation_scripts(variables: Variables, prefix: str, windows: bool) -> dict[str, str]:
    values, paths = variables.at(prefix)
    separator = ";" if windows else ":"
    posix = [f"unset {' '.join(_UNSET)}", *(assignment(*pair, "posix") for pair in values.items())]
    posix += (edit(SetVariable(name, first), "posix", None, "") for name, first in paths.items())
    fish = [f"set -e {name}" for name in _UNSET]
    fish += (f"set -gx {name} {_for_fish(value)}" for name, value in values.items())
    fish += (f"set -gx {n} {' '.join(map(_for_fish, own))} ${n}" for n, own in paths.items())
    powershell = [f"$env:{name} = $null" for name in _UNSET]
    powershell += (assignment(*pair, "powershell") for pair in values.items())
    for name, first in paths.items():
        rest = f' + $(if ($env:{name}) {{ "{separator}$env:{name}" }})'
        powershell.append(assignment(name, separator.join(first), "powershell") + rest)
    # Windows PowerShell takes a file without a byte-order mark for the legacy code page.
    scripts = {"activate.ps1": ["\ufeff# Written by cudafit setup.", *powershell]}
    scripts |= {} if windows else {"activate": [*posix, "hash -r"], "activate.fish": fish}
    return {name: "".join(f"{each}\n" for each in lines) for name, lines in scripts.items()}


def activation_line(prefix: str, shell: str, windows: bool) -> str:
    """`shell` is the path of the user's own."""
    if windows or shell.endswith("pwsh"):
        script = prefix + ("\\" if windows else "/") + "activate.ps1"
        return line([".", script], "powershell")
    if shell.endswith("fish"):
        return f"source {_for_fish(f'{prefix}/activate.fish')}"
    return line([".", f"{prefix}/activate"], "posix")


def _for_fish(word: str) -> str:
    return (
        word if re.fullmatch(r"[\w./=-]+", word) else "'" + re.sub(r"['\\]", r"\\\g<0>", word) + "'"
    )


class Image(NamedTuple):
    conda: Sequence[str]
    has_pins: bool
    links: Mapping[str, str]
    variables: Variables
    builds: Sequence[BuildCommand]
    build_variables: Mapping[str, str]
    """{} stands for the project's folder."""


def dockerfile(image: Image) -> str:
    return "".join(f"{each}\n" for each in _instructions(image))


def _instructions(image: Image) -> Iterator[str]:
    yield "# Written by cudafit setup. In the project's folder, with its edits in place:"
    yield f"#   docker build -f {HOME}/Dockerfile ."
    yield "FROM condaforge/miniforge3"
    create = line(["conda", "create", "-y", "-p", _IN_IMAGE, *CHANNEL], "posix")
    yield " \\\n    ".join([f"RUN {create}", *map(shlex.quote, image.conda)])
    links = [
        line(["ln", "-s", to, f"{_IN_IMAGE}/cuda/{name}"], "posix")
        for name, to in image.links.items()
    ]
    if links:
        yield " \\\n    && ".join([f"RUN mkdir {_IN_IMAGE}/cuda", *links])
    values, paths = image.variables.at(_IN_IMAGE)
    values |= {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
    yield from (f"ENV {name}={json.dumps(value)}" for name, value in values.items())
    for name, first in paths.items():
        yield f"ENV {name}={json.dumps(':'.join((*first, '$PATH') if name == 'PATH' else first))}"
    yield f"WORKDIR {_PROJECT_IN_IMAGE}"
    if image.has_pins:
        yield f"COPY {HOME}/requirements.txt /tmp/requirements.txt"
        yield "RUN python -m pip install --no-cache-dir --no-deps -r /tmp/requirements.txt"
    yield "COPY . ."
    shared = {n: v.replace("{}", _PROJECT_IN_IMAGE) for n, v in image.build_variables.items()}
    for build in image.builds:
        settings = [f"{name}={value}" for name, value in (*shared.items(), *build.variables)]
        # As a JSON array, no word of it reaches a shell.
        yield f"RUN {json.dumps(['env', '-C', f'./{build.folder}', *settings, *build.words])}"


def dockerignore(made: Sequence[str]) -> str:
    """The image builds these again."""
    paths = (re.sub(r"[][*?\\]|^[!#]", r"\\\g<0>", path) for path in made if "\n" not in path)
    return "".join(f"{path}\n" for path in (f"{HOME}/env", *paths))
