"""What a rule can find wrong. Each kind of problem is a class in the module of its rule."""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Layer
from cudafit.model.package import Build, Package

Severity = Literal["error", "warning", "note"]
Confidence = Literal["certain", "likely", "possible"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The most serious first."""


class Description(NamedTuple):
    """A problem in words: the facts, what follows from them, and the fixes, cheapest first."""

    summary: str
    evidence: Sequence[Evidence]
    effect: str
    fixes: Sequence[Fix]


class Problem(Struct, frozen=True):
    """Its fields are facts. Sentences are made from them last, and no code reads a sentence.

    A subclass overrides each property with a constant, a field or a property of its own.
    """

    @property
    def code(self) -> str:
        raise NotImplementedError

    @property
    def layer(self) -> Layer:
        return "package"

    @property
    def severity(self) -> Severity:
        return "error"

    @property
    def confidence(self) -> Confidence:
        return "certain"

    @property
    def subject(self) -> str | None:
        """The name of the package that has the problem."""
        return None

    @property
    def about(self) -> Hashable:
        """What tells two problems of one type and subject apart, such as a library's name."""
        return None

    @property
    def is_in_own_code(self) -> bool:
        """Its subject is the user's program or project, and not a package."""
        return False

    @property
    def root(self) -> "Problem":
        return self

    def describe(self, env: Environment) -> Description:
        raise NotImplementedError

    def reason(self, env: Environment) -> str:
        """Why a plan refuses the package. It completes a sentence that starts with its name."""
        return f"is ruled out, because {self.describe(env).summary}"


class PackageProblem(Problem, frozen=True):
    package: Package

    @property
    def subject(self) -> str:
        return self.package.name

    @property
    def is_in_own_code(self) -> bool:
        return self.package.is_own_code

    @property
    def name(self) -> str:
        return self.package.name

    @property
    def build(self) -> Build:
        assert self.package.build
        return self.package.build


class QualifiedProblem(Problem, frozen=True):
    """Another problem, in circumstances that change how serious it is or how to fix it."""

    problem: Problem
    code = property(lambda self: self.problem.code)
    layer = property(lambda self: self.problem.layer)
    confidence = property(lambda self: self.problem.confidence)
    subject = property(lambda self: self.problem.subject)
    is_in_own_code = property(lambda self: self.problem.is_in_own_code)
    root = property(lambda self: self.problem.root)
