"""Whether a package is made for this Python, system and processor."""

from __future__ import annotations

import re

from cudafit.catalog.packages import matches
from cudafit.model.environment import Environment, Python
from cudafit.model.evidence import Evidence
from cudafit.model.package import Package, base_name
from cudafit.model.report import Finding, Fix
from cudafit.rules.base import Results, Rule, listed

_SYSTEMS = {"linux": "linux", "wsl": "linux", "windows": "win", "macos": "macosx"}
_ARCHES = {"x86_64": ("x86_64", "amd64"), "aarch64": ("aarch64", "arm64")}

_PAGE = """\
The package is made for another version of Python, another system or another processor.

You may see: "is not a supported wheel on this platform", "No matching distribution found", or
ModuleNotFoundError for a compiled module that is plainly there.

A wheel's name says what it suits: cp38-cp38-win_amd64 is for Python 3.8 on 64-bit Windows, and for
nothing else. Old releases get no wheels for newer Pythons.

What to do: take the wheel for your Python and system, or make an environment with the Python that
the release was built for.
"""


def check(env: Environment) -> Results:
    for package in env.packages:
        build = package.build
        asked_about = build is not None or package.location is None
        facts = _by_tags(env, package) if env.to_install and asked_about else []
        if build and not build.local:
            facts += [
                Evidence(f"{base_name(path)} is not for Python {env.python.version}.", path)
                for path in build.for_other_python[:1]
            ]
        if facts:
            yield Finding(
                code="no-matching-wheel",
                summary=f"this build of {package.name} is for another Python or system",
                evidence=tuple(facts),
                effect="So it cannot be installed." if env.to_install else "So its import fails.",
                fixes=(Fix(f"take the build of {package.name} for this Python and system"),),
                layer="package",
                subject=package.name,
            )


def _by_tags(env: Environment, package: Package) -> list[Evidence]:
    machine, python = env.machine, env.python
    tags = [parts for tag in package.tags if len(parts := tag.split("-")) == 3]
    lacks = []
    if tags and python.version and not any(_suits(python, tag[0], tag[1]) for tag in tags):
        lacks.append(f"Python {python.version}")
    platforms = [tag[2] for tag in tags if tag[2] != "any" and not tag[2].endswith("universal2")]
    if platforms and machine.os and not any(_SYSTEMS[machine.os] in name for name in platforms):
        lacks.append(machine.os)
    if platforms and machine.arch:
        endings = _ARCHES.get(machine.arch, (machine.arch,))
        lacks += [] if any(name.endswith(endings) for name in platforms) else [machine.arch]
    if lacks:
        text = f"{package} is for {listed(package.tags)}, and not for {listed(lacks, 'or')}."
        return [Evidence(text, basis="declared")]
    wanted = package.requires_python
    # A stated 3.9 stands for any 3.9.x, and passes if its last release would.
    version = python.version and f"{python.version}{'.99' * (len(python.version.parts) == 2)}"
    if (
        wanted
        and version
        and not matches(version, wanted)
        and not matches(str(python.version), wanted)
    ):
        return [
            Evidence(f"{package} requires Python {wanted}, not {python.version}.", basis="declared")
        ]
    return []


def _suits(python: Python, interpreter: str, abi: str) -> bool:
    found, version = re.fullmatch(r"(cp|py)(\d)(\d*)", interpreter), python.version
    if not found or not version or int(found[2]) != version.major:
        return False
    if not found[3] or len(version.parts) < 2:
        return True
    if abi == "abi3" or found[1] == "py":
        return int(found[3]) <= version.minor
    return int(found[3]) == version.minor and abi.endswith("t") == python.free_threaded


RULE = Rule(check, {"no-matching-wheel": _PAGE})
