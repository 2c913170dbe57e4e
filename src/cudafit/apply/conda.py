"""Brings conda-forge's packages to a machine that has no conda, through the user's mirror."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence

import msgspec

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


class _Settings(msgspec.Struct):
    channels: list[str] | None = None
    channel_alias: str | None = None
    custom_channels: dict[str, str] | None = None
    mirrored_channels: dict[str, list[str]] | None = None


def channel(host: Host) -> str:
    """conda-forge, wherever conda's own settings say that it is."""
    if alias := host.variables.get("CONDA_CHANNEL_ALIAS"):
        return f"{alias.rstrip('/')}/{_CHANNEL}"
    return next((each for own in _settings(host) for each in _addresses(own)), _CHANNEL)


def _settings(host: Host) -> Iterator[_Settings]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    paths = (host.variables.get("CONDARC"), *map(os.path.expanduser, _SETTINGS))
    for path in filter(None, paths):
        try:
            found = YAML(typ="safe").load(os.path.expandvars(host.text(path) or "")) or {}
            yield msgspec.convert(found, _Settings)
        except (YAMLError, msgspec.ValidationError) as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"cannot read conda's settings in {path}: {cause}") from error


def _addresses(settings: _Settings) -> Iterator[str]:
    yield from (settings.mirrored_channels or {}).get(_CHANNEL, ())
    listed = (each.rstrip("/") for each in settings.channels or ())
    yield from (each for each in listed if each.endswith(f"/{_CHANNEL}"))
    above = ((settings.custom_channels or {}).get(_CHANNEL), settings.channel_alias)
    yield from (f"{each.rstrip('/')}/{_CHANNEL}" for each in above if each)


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
