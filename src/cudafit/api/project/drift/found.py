"""What one look at a project's other packages has found."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.model.evidence import Gap
from cudafit.model.problem import Problem
from cudafit.model.ranges import overlap
from cudafit.model.requirement import Requirement
from cudafit.rules.project.libraries import ReleaseIsWithdrawn


class Drift(NamedTuple):
    problems: tuple[Problem, ...] = ()
    gaps: tuple[Gap, ...] = ()
    limits: tuple[Requirement, ...] = ()
    """What a plan must add to avoid the problems."""

    def applied_to(self, requirements: tuple[Requirement, ...]) -> tuple[Requirement, ...]:
        def kept(each: Requirement) -> Requirement:
            ranges = (limit.specifier for limit in self.limits if limit.name == each.name)
            return each if overlap(each.specifier, *ranges) else replace(each, specifier="")

        withdrawn = (p for p in self.problems if isinstance(p, ReleaseIsWithdrawn))
        gone = [p.requirement for p in withdrawn if not p.row.is_only_unbuildable]
        return (*(kept(each) for each in requirements if each not in gone), *self.limits)


def doubt(text: str, *limits: Requirement) -> Drift:
    return Drift((), (Gap(text, "program"),), limits)


def together(found: Iterable[Drift]) -> Drift:
    every = [*found]
    return Drift(
        tuple(problem for each in every for problem in each.problems),
        tuple(dict.fromkeys(gap for each in every for gap in each.gaps)),
        tuple(dict.fromkeys(limit for each in every for limit in each.limits)),
    )
