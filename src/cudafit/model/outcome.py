"""What a rule concludes: it passed, it failed with a problem, or it lacks a fact."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from cudafit.model.problem import Problem


class Passed(Struct, frozen=True):
    rules_out: tuple[str, ...] = ()
    """The finding codes that cannot explain a failure, now that this has passed."""
    assumption: str | None = None


class Failed(Struct, frozen=True):
    problem: Problem


MissingFact = Literal["gpu", "driver", "build", "gpu-code", "library", "toolkit", "run"]


class Unknown(Struct, frozen=True):
    missing: MissingFact
    text: str
    decisive: bool = True
    """A decisive one rules out the verdict `fits`."""


Outcome = Passed | Failed | Unknown
Outcomes = Iterable[Outcome]


class Result(NamedTuple):
    """An outcome, with the rule that gave it and the package that it is about."""

    rule: str
    subject: str | None
    outcome: Outcome


def failed_or_passed(problems: Iterable[Problem | None], *rules_out: str) -> Iterator[Outcome]:
    """For a rule that had every fact it needed, so that finding no problem is a pass."""
    found: list[Outcome] = [Failed(problem) for problem in problems if problem is not None]
    return iter(found or [Passed(rules_out)])
