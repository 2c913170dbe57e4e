"""What is asked for, and for which machine."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from cudafit.catalog import releases as catalog
from cudafit.catalog.packages import matches, project_of
from cudafit.model.errors import InputError
from cudafit.model.machine import Machine
from cudafit.model.package import normalised
from cudafit.model.plan import Via
from cudafit.model.version import Version

_ON_TORCH = ("torchvision", "torchaudio", "xformers", "flash-attn", "vllm", "bitsandbytes")


class Want(NamedTuple):
    project: str
    versions: str = ""
    name: str | None = None
    """One of the project's packages, such as cupy-cuda11x, where the request named one."""
    cuda_major: int | None = None
    extras: tuple[str, ...] = ()
    """Those that have nothing to do with CUDA."""

    def __str__(self) -> str:
        return f"{self.name or self.project}{self.versions}"

    def admits(self, release: catalog.Release) -> bool:
        cuda = release.build.cuda if release.build else None
        return (
            self.name in (None, release.name)
            and (self.cuda_major is None or (cuda is not None and cuda.major == self.cuda_major))
            and matches(release.version, self.versions)
        )


class Other(NamedTuple):
    """A requirement that the catalog has no releases for; it is passed through."""

    name: str
    versions: str
    text: str


class Request(NamedTuple):
    wants: tuple[Want, ...]
    """Frameworks come before what is built on them."""
    others: tuple[Other, ...] = ()


class Target(NamedTuple):
    machine: Machine
    via: Via = "pip"
    python: Version | None = None
    """The only Python that will do."""
    usual_python: Version | None = None
    """The one to take if it will do."""

    @property
    def os(self) -> str:
        """The system whose wheels it takes."""
        return "linux" if self.machine.os in ("wsl", None) else str(self.machine.os)


def parse_request(texts: Iterable[str], target: Target) -> Request:
    from packaging.requirements import InvalidRequirement, Requirement

    wants: dict[str, Want] = {}
    others = []
    for text in texts:
        try:
            requirement = Requirement(text)
        except InvalidRequirement as error:
            hint = "; write == for a version" if re.search(r"\w[= ]\d", text) else ""
            raise InputError(f"{text!r} is not a requirement in pip's syntax{hint}") from error
        if requirement.marker and not requirement.marker.evaluate(_markers(target)):
            continue
        requirement.marker = None
        name, versions = normalised(requirement.name), str(requirement.specifier)
        own = None if requirement.url else project_of(name)
        if own is None:
            others.append(Other(name, versions, str(requirement)))
            continue
        earlier = wants.get(own, Want(own))
        major = re.search(r"cu(?:da)?(1\d)", " ".join([name, *requirement.extras]))
        wants[own] = Want(
            own,
            ",".join(filter(None, (earlier.versions, versions))),
            name if name.startswith("cupy-cuda") else earlier.name,
            int(major[1]) if major else earlier.cuda_major,
            tuple(
                sorted(
                    e for e in {*requirement.extras, *earlier.extras} if not re.search("cu|ctk", e)
                )
            ),
        )
    if not wants and not others:
        raise InputError("there is no requirement to plan for")
    return Request(in_order(wants.values()), tuple(others))


def applies(text: str, target: Target) -> bool:
    """Whether the marker of a valid requirement holds on the target."""
    from packaging.requirements import Requirement

    marker = Requirement(text).marker
    try:
        return marker is None or marker.evaluate(_markers(target))
    except (ValueError, KeyError):
        return False


def in_order(wants: Iterable[Want]) -> tuple[Want, ...]:
    """With torch added, if something is built on it."""
    found = {want.project: want for want in wants}
    if found.keys() & set(_ON_TORCH):
        found.setdefault("torch", Want("torch"))
    return tuple(sorted(found.values(), key=lambda want: want.project in _ON_TORCH))


def likely_meant(name: str) -> str | None:
    import difflib

    known = [project for project in catalog.projects() if project != "cudnn"]
    spelt = {
        "pytorch": "torch",
        "tf": "tensorflow",
        "tensorflow-gpu": "tensorflow",
        "onnxruntime-gpu": "onnxruntime",
    }
    close = difflib.get_close_matches(name, [*known, *spelt], 1, 0.8)
    # A longer name that starts with a known one is a package of its own, such as torchviz.
    if not close or (name.startswith(close[0]) and len(name) > len(close[0]) + 1):
        return None
    return spelt.get(close[0], close[0])


def _markers(target: Target) -> dict[str, str]:
    windows, arch = target.os == "windows", target.machine.arch or "x86_64"
    python = target.python or target.usual_python
    found = {
        "sys_platform": {"windows": "win32", "macos": "darwin"}.get(target.os, "linux"),
        "platform_system": {"windows": "Windows", "macos": "Darwin"}.get(target.os, "Linux"),
        "os_name": "nt" if windows else "posix",
        "platform_machine": "AMD64" if windows and arch == "x86_64" else arch,
        "extra": "",
    }
    if python:
        found |= {"python_version": str(python.cut(2)), "python_full_version": f"{python.cut(2)}.0"}
    return found
