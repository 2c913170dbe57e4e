"""Version ranges in pip's syntax."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from packaging.version import InvalidVersion
from packaging.version import Version as PackageVersion

from cudafit.catalog.packages import matches


@cache
def order(version: str) -> PackageVersion:
    try:
        return PackageVersion(version)
    except InvalidVersion:
        return PackageVersion("0")


def joined(ranges: Iterable[str]) -> str:
    """All of these at once. Of several bounds on one side, the tightest is enough."""
    parts = dict.fromkeys(part for text in ranges for part in text.split(",") if part)
    upper = sorted((p for p in parts if re.match(r"<\d", p)), key=lambda p: order(p[1:]))
    lower = sorted((p for p in parts if re.match(r">=\d", p)), key=lambda p: order(p[2:]))
    return ",".join(part for part in parts if part not in upper[1:] + lower[:-1])


@cache
def witness(versions: str) -> str | None:
    """Some version inside a range, as high as its bounds suggest; None if the range is empty."""
    tries = {"999"}
    for bound in re.findall(r"\d+(?:\.\d+)*", versions):
        numbers = [int(part) for part in bound.split(".")]
        while len(numbers) > 1 and not numbers[-1]:
            numbers.pop()
        just_below = [*numbers[:-1], max(numbers[-1] - 1, 0), 999]
        tries |= {bound, f"{bound}.999", ".".join(map(str, just_below))}
    tries |= set(re.findall(r"==([^,*]+)(?:,|$)", versions))
    inside = (version for version in tries if matches(version, versions))
    return max(inside, key=order, default=None)
