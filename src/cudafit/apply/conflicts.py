"""Has uv find every pin of a project that has no wheel, or that conflicts with another."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations

from cudafit.apply.resolve import Conflict, compile_lines, uv_program
from cudafit.host.host import Host
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Machine
from cudafit.model.package import normalised
from cudafit.model.project import Demand
from cudafit.model.report import Finding, Fix
from cudafit.model.version import Version
from cudafit.rules.base import listed

_AT_ONCE = 8
_Pins = tuple[Demand, ...]


def pin_faults(
    demands: Sequence[Demand], indexes: Sequence[str], machine: Machine, python: Version, host: Host
) -> list[Finding]:
    """`indexes` are the project's own options for pip."""

    @cache
    def complaint(pins: _Pins, *options: str) -> str | None:
        lines = [*indexes, *(pin.location.text for pin in pins)]
        try:
            compile_lines(lines, machine, python, host, options, isolated=True)
        except Conflict as conflict:
            return str(conflict)
        return None

    def together(pins: _Pins) -> str | None:
        # uv builds a source release to learn its needs, which must never run the project's code.
        own = [f"--only-binary={pin.name}" for pin in pins]
        return complaint(pins, *(["--no-build"] if indexes else own))

    pins = tuple({demand.location.text: demand for demand in demands}.values())
    uv_program()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        alone = list(pool.map(lambda pin: complaint((pin,), "--no-deps", "--no-build"), pins))
    findings = [_no_wheel(pin, said, python) for pin, said in zip(pins, alone, strict=True) if said]
    rest = tuple(pin for pin, said in zip(pins, alone, strict=True) if not said)
    for group in dict.fromkeys(_conflicts(rest, together)):
        findings.append(_conflict(group, together(group) or "", python))
    return findings


def _conflicts(pins: _Pins, fails: Callable[[_Pins], str | None]) -> Iterator[_Pins]:
    """A resolver stops at the first, so one pin of each is set aside until the rest resolves."""

    def ordered(some: Sequence[Demand]) -> _Pins:
        return tuple(pin for pin in pins if pin in some)

    kept, aside = pins, []
    while kept and fails(kept):
        group = _smallest(kept, fails)
        yield group
        aside += [group[-1]] * (len(group) > 1)
        kept = tuple(pin for pin in kept if pin != group[-1])
    # A pin that was set aside may be at odds with more than its first partner.
    for pin in aside:
        others = kept
        while fails(ordered([*others, pin])):
            group = _smallest(ordered([*others, pin]), fails)
            yield group
            if group == (pin,):
                break
            others = tuple(other for other in others if other not in group)
    yield from (ordered(pair) for pair in combinations(aside, 2) if fails(ordered(pair)))


def _smallest(pins: _Pins, fails: Callable[[_Pins], str | None]) -> _Pins:
    """Starts from those that uv names, which mostly are the answer."""
    named = set(map(normalised, re.findall(r"[\w.-]*\w", fails(pins) or "")))
    suspects = tuple(pin for pin in pins if pin.name in named)
    group = suspects if suspects and fails(suspects) else pins
    for pin in group:
        fewer = tuple(other for other in group if other != pin)
        if fewer and fails(fewer):
            group = fewer
    return group


def _facts(pins: _Pins, said: str) -> tuple[Evidence, ...]:
    said = said.partition("dependencies:")[2].strip() or said.removeprefix("uv: ")
    return (
        *(pin.location.fact(f"asks for {pin.location.text}") for pin in pins),
        Evidence(f"uv: {said}", detail=len(said) > 400 or len(pins) == 1),
    )


def _no_wheel(pin: Demand, said: str, python: Version) -> Finding:
    # It may still build from source, which is not tried.
    source = "no usable wheels" in said or "building from source is disabled" in said.lower()
    return Finding(
        code="no-matching-wheel",
        severity="warning" if source else "error",
        summary=f"{pin.location.text} has no wheel for Python {python}",
        evidence=_facts((pin,), said),
        effect="So pip must build it from source, if that supports this Python at all."
        if source
        else "So pip stops there.",
        fixes=(Fix("loosen that pin, or take a Python of its time"),),
        layer="program",
    )


def _conflict(pins: _Pins, said: str, python: Version) -> Finding:
    names = listed(pin.location.text for pin in pins)
    return Finding(
        code="package-mismatch" if len(pins) > 1 else "no-matching-wheel",
        summary=f"{names} cannot be installed together"
        if len(pins) > 1
        else f"what {names} needs cannot be had for Python {python}",
        evidence=_facts(pins, said),
        effect="So pip finds no solution.",
        fixes=(Fix("loosen one of those pins" if len(pins) > 1 else "loosen that pin"),),
        layer="program",
    )
