"""Brings conda-forge's packages to a machine that has no conda, through the user's mirror."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from cudafit.apply.resolve import NoSolution
from cudafit.host import child
from cudafit.host.host import Host
from cudafit.model.errors import InputError

_CHILD = os.path.join(os.path.dirname(__file__), "conda_child.py")
_CHANNEL = "conda-forge"
_DEADLINE = 600
_NO_SOLUTION = 3
_SETTINGS = ("~/.condarc", "~/.mambarc", "~/.config/conda/.condarc", "/etc/conda/.condarc")
_SPEC = re.compile(r"\w[\w.-]*[\w.*<>=!,+|-]*")


def channel(host: Host) -> str:
    """conda-forge, wherever conda's own settings say that it is."""
    if alias := host.variables.get("CONDA_CHANNEL_ALIAS"):
        return f"{alias.rstrip('/')}/{_CHANNEL}"
    return next((each for own in _settings(host) for each in _addresses(own)), _CHANNEL)


def _settings(host: Host) -> Iterator[dict[str, Any]]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    paths = (host.variables.get("CONDARC"), *map(os.path.expanduser, _SETTINGS))
    for path in filter(None, paths):
        try:
            found = YAML(typ="safe").load(os.path.expandvars(host.text(path) or ""))
        except YAMLError as error:
            raise InputError(
                f"cannot read conda's settings in {path}: it is not valid YAML"
            ) from error
        yield found if isinstance(found, dict) else {}


def _addresses(settings: dict[str, Any]) -> Iterator[str]:
    mirrored, custom = (settings.get(key) or {} for key in ("mirrored_channels", "custom_channels"))
    yield from map(str, mirrored.get(_CHANNEL) or ())
    listed = (str(each).rstrip("/") for each in settings.get("channels") or ())
    yield from (each for each in listed if each.endswith(f"/{_CHANNEL}"))
    above = (custom.get(_CHANNEL), settings.get("channel_alias"))
    yield from (f"{str(each).rstrip('/')}/{_CHANNEL}" for each in above if each)


def install_command(host: Host, prefix: str, specs: Sequence[str]) -> tuple[str, ...]:
    for spec in specs:
        if not _SPEC.fullmatch(spec):
            raise InputError(f"{spec!r} is not the name and version of a conda package")
    return sys.executable, _CHILD, channel(host), prefix, *specs


def solve(host: Host, specs: Sequence[str]) -> dict[str, int]:
    """Each package as name=version=build, with the size of its download. Raises NoSolution."""
    if not specs:
        return {}
    outcome = child.run(install_command(host, "", specs), host.variables, _DEADLINE)
    if outcome.status == _NO_SOLUTION:
        raise NoSolution(" ".join(re.sub(r"[^\x20-\x7e]", " ", outcome.errors).split())[:500])
    if outcome.status != 0:
        raise InputError(f"cannot read conda-forge: its client {outcome.complaint}")
    sizes: dict[str, int] = json.loads(outcome.output)
    return sizes
