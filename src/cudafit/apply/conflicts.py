"""Uses uv to find every pin of a project that has no wheel, or conflicts with another."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations

from cudafit.apply.resolve import NoSolution, compile_lines, uv_program
from cudafit.host.host import Host
from cudafit.model.machine import Machine
from cudafit.model.problem import Problem
from cudafit.model.requirement import Requirement, normalised
from cudafit.model.version import Version
from cudafit.rules.project.pins import UvRefusesPins

_AT_ONCE = 8
_Pins = tuple[Requirement, ...]


def refused_pins(
    requirements: Sequence[Requirement],
    indexes: Sequence[str],
    machine: Machine,
    python: Version,
    host: Host,
) -> list[Problem]:
    """`indexes` are the project's own options for pip."""

    @cache
    def complaint(pins: _Pins, *options: str) -> str | None:
        lines = [*indexes, *(pin.origin.text for pin in pins)]
        try:
            compile_lines(lines, machine, python, host, options, isolated=True)
        except NoSolution as conflict:
            return str(conflict)
        return None

    def together(pins: _Pins) -> str | None:
        # uv builds a source release to learn its needs, which must never run the project's code.
        own = [f"--only-binary={pin.name}" for pin in pins]
        return complaint(pins, *(["--no-build"] if indexes else own))

    pins = tuple({each.origin.text: each for each in requirements}.values())
    uv_program()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        alone = list(pool.map(lambda pin: complaint((pin,), "--no-deps", "--no-build"), pins))
    said_of = dict(zip(pins, alone, strict=True))
    problems = [_refused((p,), s, python, with_dependencies=False) for p, s in said_of.items() if s]
    for group in dict.fromkeys(_conflicts(tuple(p for p in pins if not said_of[p]), together)):
        problems.append(_refused(group, together(group) or "", python, with_dependencies=True))
    return problems


def _conflicts(pins: _Pins, fails: Callable[[_Pins], str | None]) -> Iterator[_Pins]:
    """uv stops at the first conflict, so one pin of each is dropped until the rest resolves."""

    def ordered(some: Sequence[Requirement]) -> _Pins:
        return tuple(pin for pin in pins if pin in some)

    kept, aside = pins, list[Requirement]()
    while kept and fails(kept):
        group = _smallest(kept, fails)
        yield group
        aside += group[-1:] if len(group) > 1 else ()
        kept = tuple(pin for pin in kept if pin != group[-1])
    # A dropped pin may conflict with other pins too.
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
    """The smallest set of pins that conflict. It starts from those that uv names."""
    named = set(map(normalised, re.findall(r"[\w.-]*\w", fails(pins) or "")))
    suspects = tuple(pin for pin in pins if pin.name in named)
    group = suspects if suspects and fails(suspects) else pins
    for pin in group:
        fewer = tuple(other for other in group if other != pin)
        if fewer and fails(fewer):
            group = fewer
    return group


def _refused(pins: _Pins, said: str, python: Version, *, with_dependencies: bool) -> Problem:
    message = said.partition("dependencies:")[2].strip() or said.removeprefix("uv: ")
    if with_dependencies:
        return UvRefusesPins(pins, python, message, "dependencies")
    # It may still build from source, which is not tried.
    has_source = "no usable wheels" in said or "building from source is disabled" in said.lower()
    return UvRefusesPins(pins, python, message, "source-only" if has_source else "missing")
