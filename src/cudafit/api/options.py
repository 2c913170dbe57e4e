"""A machine as a user describes it, on the command line or in Python."""

from __future__ import annotations

import re
from collections.abc import Sequence
from os import PathLike, fsdecode
from typing import TYPE_CHECKING, TypedDict, TypeVar, get_args

from cudafit.model.errors import InputError
from cudafit.model.machine import MachineOverrides, Os
from cudafit.model.version import Version

if TYPE_CHECKING:
    from typing_extensions import Unpack

Choice = TypeVar("Choice", bound=str)
AnyPath = str | PathLike[str]

SYSTEMS: tuple[Os, ...] = get_args(Os)
_ARCHES = dict.fromkeys(("x86_64", "amd64", "x64"), "x86_64")
_ARCHES |= {"aarch64": "aarch64", "arm64": "aarch64", "ppc64le": "ppc64le"}


class Machine(TypedDict, total=False):
    gpu: str | Sequence[str] | None
    driver: str | None
    os: str | None
    arch: str | None
    python_version: str | None
    cuda: str | None
    cudnn: str | None
    snapshot: AnyPath | None


def parse_overrides(**given: Unpack[Machine]) -> MachineOverrides:
    if unknown := given.keys() - Machine.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    gpu, os, arch = given.get("gpu"), given.get("os"), given.get("arch")
    snapshot = given.get("snapshot")
    gpus = gpu if isinstance(gpu, Sequence) and not isinstance(gpu, str) else [gpu]
    return MachineOverrides(
        tuple(string("--gpu", name) for name in gpus if name is not None),
        _version("--driver", given.get("driver"), "535.183.01", r"\d{3}"),
        None if os is None else choice("--os", os, SYSTEMS),
        None if arch is None else _ARCHES[choice("--arch", arch, list(_ARCHES))],
        _version("--python-version", given.get("python_version"), "3.11", r"[23]\.\d\d?"),
        _version("--cuda", given.get("cuda"), "12.4", r"\d\d?"),
        _version("--cudnn", given.get("cudnn"), "9.1", r"\d\d?"),
        None if snapshot is None else path("--snapshot", snapshot),
    )


def choice(option: str, value: str, choices: Sequence[Choice]) -> Choice:
    for each in choices:
        if each == string(option, value).lower():
            return each
    raise InputError(f"{option}: {value!r} is not one of {', '.join(choices)}")


def string(option: str, value: object) -> str:
    """A number is refused, since 3.10 would be taken for 3.1."""
    if not isinstance(value, str):
        raise InputError(f"{option}: give a string, not the {type(value).__name__} {value!r}")
    return value


def path(option: str, value: object) -> str:
    name = fsdecode(value) if isinstance(value, PathLike) else string(option, value)
    if "\0" in name:
        raise InputError(f"{option}: {name!r} is not a path")
    return name


def file_path(option: str, value: object) -> str:
    """For a caller that is not the command, to which a lone dash is standard input."""
    name = path(option, value)
    return f"./{name}" if name == "-" else name


def _version(option: str, value: str | None, example: str, start: str) -> Version | None:
    if value is None:
        return None
    pattern = rf"[rv]?({start}(\.\d{{1,5}}){{0,3}})(\.x)?"
    found = re.fullmatch(pattern, string(option, value).strip(), re.IGNORECASE | re.ASCII)
    if found is None:
        raise InputError(f"{option}: {value!r} is not a version such as {example}")
    return Version(found[1])
