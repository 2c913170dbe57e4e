"""Whether the Python packages go together."""

from __future__ import annotations

from functools import lru_cache

from cudafit.catalog.packages import Clash, clashes, is_watched, matches, project_name
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.package import Package
from cudafit.model.report import Finding
from cudafit.model.requirement import needs_of, public
from cudafit.rules.base import Results, Rule, install

_PAGE = """\
Two installed Python packages do not go together. pip allows that when they are installed one after
the other, and old releases set no upper limit on packages that changed later.

You may see: "A module that was compiled using NumPy 1.x cannot be run in NumPy 2", "Descriptors
cannot be created directly" (protobuf), an ImportError or AttributeError inside keras, or "jaxlib is
version ..., but this version of jax requires ...".

A pair that is known to fail is an error, or a warning if only some feature breaks. Any other unmet
requirement of a GPU package is a warning, since such pairs often work.

What to do: install the version that the finding names. Installing everything in one pip command
lets pip keep the versions consistent.
"""


def required(package: Package, name: str, *, anywhere: bool = False) -> str | None:
    """The versions of `name` that it always requires; with `anywhere`, under any marker."""
    return _ranges(package.requires, anywhere).get(name) or None


@lru_cache(maxsize=4096)
def _ranges(requires: tuple[str, ...], anywhere: bool) -> dict[str, str]:
    needs = reversed(needs_of(requires))
    return {need.name: need.versions for need in needs if anywhere or not need.marked}


def check(env: Environment) -> Results:
    installed: dict[str, Package] = {}
    for package in env.packages:
        if package.overwritten_by is None and package.version:
            installed.setdefault(package.name, package)
    watched = [
        package for package in installed.values() if package.build or is_watched(package.name)
    ]
    for package in watched:
        rows = [row for row in clashes() if row.covers(package.name, package.version)]
        for other in watched:
            own = [row for row in rows if row.other == project_name(other.name)]
            clash = next(filter(None, (_clash(env, row, package, other) for row in own)), None)
            if finding := clash or (package.build and _unmet(package, other)):
                yield finding


def _clash(env: Environment, row: Clash, package: Package, other: Package) -> Finding | None:
    if row.unless_variable and env.machine.variable(row.unless_variable):
        return None
    if row.os not in (None, env.machine.os):
        return None
    if row.when == "listed":
        wanted = row.instead if matches(other.version, row.other_versions) else None
    else:
        own = public(package.version)
        ranges = {
            "unmet": required(package, other.name),
            "newer": f"<={own}",
            "differs": f"=={own}",
        }
        wanted = ranges[row.when]
        wanted = wanted if wanted and not matches(other.version, wanted) else None
    if wanted is None:
        return None
    return Finding(
        code="package-mismatch",
        severity=row.severity,
        confidence="certain" if row.when == "listed" else "likely",
        summary=f"{package} does not work with {other}",
        evidence=(
            Evidence(
                f"{package} needs {other.name}{wanted}, and {other.version} is installed.",
                other.location,
            ),
            Evidence(f"Source: {row.source}.", basis="declared", detail=True),
        ),
        effect=row.effect,
        fixes=(install(other.name, wanted),),
        layer="package",
        subject=package.name,
    )


def _unmet(package: Package, other: Package) -> Finding | None:
    wanted = required(package, other.name)
    if wanted is None or matches(other.version, wanted):
        return None
    text = f"{package} requires {other.name}{wanted}, and {other.version} is installed."
    return Finding(
        code="package-mismatch",
        severity="warning",
        confidence="possible",
        summary=f"{other} is outside what {package.name} requires",
        evidence=(Evidence(text, package.location, basis="declared"),),
        effect="Its makers do not support that pair, although it may work.",
        fixes=(install(other.name, wanted),),
        layer="package",
        subject=package.name,
    )


RULE = Rule(check, {"package-mismatch": _PAGE})
