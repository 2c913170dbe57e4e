"""What is wrong with a project's own requirements, for its code or for the machine."""

from collections.abc import Iterator, Sequence
from typing import Literal

from cudafit.catalog.installing import newest_release
from cudafit.catalog.lookup import releases
from cudafit.catalog.specs import package_name
from cudafit.model.action import EditFile, Fix
from cudafit.model.api_use import ApiUse
from cudafit.model.credentials import without_credentials
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.manifest import Dependency
from cudafit.model.plan import Plan
from cudafit.model.problem import Description, Problem, QualifiedProblem, Severity
from cudafit.model.project import Project
from cudafit.model.ranges import intersect, matches, newest_allowed, overlap, public
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.rules.phrases import gpu_names, listed
from cudafit.rules.project.code import ProgramProblem, asks_for, edits, unmet, use_facts

_MOST_REASONS = 3


class PinsLeaveNoRelease(ProgramProblem, frozen=True):
    name: str
    pins: tuple[Requirement, ...]
    uses: tuple[ApiUse, ...]

    def describe(self, env: Environment) -> Description:
        which = "its code can use" if self.uses else "meets them all"
        summary = f"the project's pins leave no {self.name} that {which}"
        effect = "So installing its requirements fails, or gives a release on which the code fails."
        fix = Fix("remove these pins; any plan below ignores them", (), _edits(self.pins))
        facts = [*map(asks_for, self.pins), *use_facts(self.uses)]
        return Description(summary, facts, effect, [fix])


class PinsAllowTooNew(ProgramProblem, frozen=True):
    """pip takes the newest release that a requirement allows, whatever the code can use."""

    needed: tuple[Requirement, ...]
    pins: tuple[Requirement, ...]
    uses: tuple[ApiUse, ...]
    severity = property(lambda self: "error" if self.pins else "warning")

    def describe(self, env: Environment) -> Description:
        needed, names = listed(self.needed), listed(each.name for each in self.needed)
        summary = f"the requirements let pip install releases of {names} that the code cannot use"
        planned = ", as the plan below does" if env.project and env.project.is_planned else ""
        effect = "fails with an ImportError or AttributeError, or does not compile"
        if all(use.versions.startswith(">") for use in self.uses):
            effect = "is too old, and fails where the code uses that"
        return Description(
            summary if self.pins else f"the code needs {needed}, which no requirements file says",
            [*map(asks_for, self.pins), *use_facts(self.uses)],
            f"So a fresh install {effect}.",
            [Fix(f"install {needed}{planned}")],
        )


class ProblemBeforePlan(QualifiedProblem, frozen=True):
    """One of the packages that a plan replaces. `environment` is where a rule found it."""

    environment: Environment
    layer, subject = "program", None
    about = property(lambda self: (self.problem.subject, self.problem.about))


class InstalledDoesNotFit(ProblemBeforePlan, frozen=True):
    def describe(self, env: Environment) -> Description:
        words = self.problem.describe(self.environment)
        fixes = [Fix("follow the plan below")]
        return words._replace(summary=f"the installed {words.summary}", fixes=fixes)


class WrittenBuildDoesNotFit(ProblemBeforePlan, frozen=True):
    """The build that the project's own files install fails. Another one may work."""

    path: str
    dependencies: tuple[Dependency, ...]
    severity: Severity = "error"

    def describe(self, env: Environment) -> Description:
        summary, facts, effect, fixes = self.problem.describe(self.environment)
        summary = f"as {self.path} installs it, {summary}"
        fixes = [Fix("follow the plan below")] if env.project and env.project.is_planned else fixes
        asking = dict.fromkeys(fact for each in self.dependencies for fact in _asking(each))
        return Description(summary, [*asking, *facts], effect, fixes)


class PlainInstallDoesNotFit(ProblemBeforePlan, frozen=True):
    """The project says nothing on how to get its framework, and the build on PyPI fails."""

    requirement: Requirement

    def describe(self, env: Environment) -> Description:
        summary, facts, effect, fixes = self.problem.describe(self.environment)
        own = self.requirement
        summary = f"nothing installs {own.name}, and after a plain `pip install {own}`, {summary}"
        fixes = [Fix("follow the plan below")] if env.project and env.project.is_planned else fixes
        silence = Evidence(f"No file of the project says which build of {own.name} to take.")
        return Description(summary, [silence, *facts], effect, fixes)


def _asking(dependency: Dependency) -> Iterator[Evidence]:
    origin = dependency.requirement.origin
    verb = {"locked": "locks", "in-image": "starts from"}.get(dependency.origin, "asks for")
    sites = [without_credentials(each) for each in dependency.sites if "/simple" not in each]
    yield origin.fact(f"{verb} {origin.text}" + (f", from {listed(sites)}" if sites else ""))


class PinsDoNotFit(ProblemBeforePlan, frozen=True):
    pins: tuple[Requirement, ...]
    refused: Plan
    severity: Severity = "error"

    def describe(self, env: Environment) -> Description:
        reasons = (Evidence(text) for text in self.refused.reasons[1 : _MOST_REASONS + 1])
        keeping = (each for each in self.refused.alternatives if each.changes != "release")
        follow = Fix("follow the plan below; nothing in the code was found to need those pins")
        return Description(
            f"nothing that {self.pins[0].origin.path} allows {_works(self.code, env)}",
            [*map(asks_for, self.pins), *reasons],
            "So installing from that file gives nothing that can use the GPU.",
            [follow, *(Fix(each.summary) for each in keeping)],
        )


class NoReleaseFits(ProblemBeforePlan, frozen=True):
    name: str
    uses: tuple[ApiUse, ...]
    refused: Plan

    def describe(self, env: Environment) -> Description:
        which = " that this code can use" if self.uses else ""
        reasons = enumerate(self.refused.reasons)
        facts = (Evidence(text, detail=index != 1 and bool(self.uses)) for index, text in reasons)
        fixes = [Fix(each.summary) for each in self.refused.alternatives]
        summary = f"no {self.name}{which} {_works(self.code, env)}"
        effect = "So no choice of versions makes it run here as it is."
        fixes = fixes or [Fix("use another machine")]
        return Description(summary, [*use_facts(self.uses), *facts], effect, fixes)


class UvRefusesPins(ProgramProblem, frozen=True):
    pins: tuple[Requirement, ...]
    python: Version
    message: str
    """In uv's words."""
    what: Literal["missing", "source-only", "dependencies"]
    confidence = "certain"
    code = property(lambda self: "package-mismatch" if len(self.pins) > 1 else "no-matching-wheel")
    severity = property(lambda self: "warning" if self.what == "source-only" else "error")

    def describe(self, env: Environment) -> Description:
        names, is_alone = listed(pin.origin.text for pin in self.pins), len(self.pins) == 1
        summary = f"{names} has no wheel for Python {self.python}"
        effect, fix = "So pip stops there.", "loosen that pin, or use an older Python"
        if self.what == "source-only":
            effect = "So pip must build it from source, if that supports this Python at all."
        elif not is_alone:
            summary, fix = f"{names} cannot be installed together", "loosen one of those pins"
        elif self.what == "dependencies":
            summary = f"the dependencies of {names} are not available for Python {self.python}"
        said = Evidence(f"uv: {self.message}", detail=is_alone or len(self.message) > 400)
        fixes = [Fix(fix, (), _edits(self.pins))]
        return Description(summary, [*map(asks_for, self.pins), said], effect, fixes)


def _edits(pins: Sequence[Requirement]) -> tuple[EditFile, ...]:
    return edits(pin.origin for pin in pins)


def _works(code: str, env: Environment) -> str:
    return {
        "no-matching-wheel": "has a build for this Python and system",
        "system-library-missing": "has a build for this system's glibc",
        "cpu-only-build": "has a GPU build for this system",
        "package-mismatch": "works with the other packages",
        "abi-mismatch": "was built for the other packages",
        "driver-too-old": "runs on this driver",
    }.get(code, f"works on {gpu_names(env.machine)}")


def code_range(project: Project, name: str) -> str:
    """If some code needs an older release and some a newer one, the older code is the main part."""
    ranges = [use.versions for use in project.uses if use.package == name]
    return intersect(ranges if overlap(*ranges) else (r for r in ranges if r.startswith("<")))


def contradictory_pins(
    project: Project, requirements: Sequence[Requirement]
) -> Iterator[PinsLeaveNoRelease]:
    for name in dict.fromkeys(package_name(each.name) for each in requirements):
        own = tuple(r for r in requirements if package_name(r.name) == name and r.specifier)
        if own and not overlap(*(each.specifier for each in own), code_range(project, name)):
            uses = tuple(use for use in project.uses if use.package == name)
            yield PinsLeaveNoRelease(name, own, uses)


def open_ended_pins(
    project: Project, requirements: Sequence[Requirement], python: Version | None = None
) -> Iterator[Problem]:
    """`python` is given if it is certain, and then only its own releases can be installed."""
    needed, pins, uses = [], list[Requirement](), list[ApiUse]()
    for name in dict.fromkeys(use.package for use in project.uses if use.package != "python"):
        own = [each for each in requirements if package_name(each.name) == name]
        allowed = intersect(each.specifier for each in own)
        rows = (r for r in releases(name) if not (python and r.pythons) or python in r.pythons)
        known = (public(row.version) for row in rows if matches(row.version, allowed))
        last = newest_release(name, python) if python else None
        newest = next(known, None) or newest_allowed(intersect([allowed, f"<={last or 999}"]))
        if newest and (failing := unmet(project, name, newest)):
            needed.append(Requirement(name, code_range(project, name)))
            pins += own
            uses += failing
    if uses:
        yield PinsAllowTooNew(tuple(needed), tuple(pins), tuple(uses))
