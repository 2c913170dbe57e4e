"""What is wrong with a project's own way of installing, apart from the builds that it gives."""

from cudafit.model.action import EditFile, Fix
from cudafit.model.credentials import without_credentials
from cudafit.model.environment import Environment
from cudafit.model.evidence import Location
from cudafit.model.manifest import Dependency
from cudafit.model.problem import Description, Severity
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.rules.phrases import declared, driver_fact, listed
from cudafit.rules.project.code import ProgramProblem, asks_for

_MOST_SHOWN = 6


class IndexLacksRelease(ProgramProblem, frozen=True):
    dependency: Dependency
    code = "no-matching-wheel"

    def describe(self, env: Environment) -> Description:
        own = self.dependency.requirement
        facts = [asks_for(own), declared(f"It is taken only from {listed(self.dependency.sites)}.")]
        summary = f"the index that the project names has no {own}"
        return Description(summary, facts, "So installing fails.", [Fix("follow the plan below")])


class BuildNeedsItsIndex(ProgramProblem, frozen=True):
    requirement: Requirement
    index: str
    code, severity = "no-matching-wheel", "warning"

    def describe(self, env: Environment) -> Description:
        return Description(
            f"{self.requirement} is not on PyPI, and the project names no index for it",
            [asks_for(self.requirement)],
            "So pip finds no such version, unless your own settings name that index.",
            [Fix(f"give pip {self.index}, as the plan below does")],
        )


class BuildsBeforeItsFramework(ProgramProblem, frozen=True):
    requirement: Requirement
    framework: str
    severity: Severity
    """A warning if an earlier step installs the framework, which some releases of pip then see."""
    code = "build-prerequisite-missing"

    def describe(self, env: Environment) -> Description:
        own, framework = self.requirement, self.framework
        return Description(
            f"{own.name} is built from source, and its build imports {framework}",
            [asks_for(own)],
            f"So that step fails, since pip builds it apart, where there is no {framework}.",
            [Fix(f"install {framework} first, then {own.name} with --no-build-isolation")],
        )


class AddressIsDead(ProgramProblem, frozen=True):
    line: Location
    code = "no-matching-wheel"

    def describe(self, env: Environment) -> Description:
        return Description(
            f"{self.line} installs a package over git://, which GitHub turned off in March 2022",
            [self.line.fact(f"asks for {without_credentials(self.line.text)}")],
            "So installing the requirements fails.",
            [Fix("on that line, write `git+https://` in place of `git+git://` or `git://`")],
        )


class LinesAreInvalid(ProgramProblem, frozen=True):
    lines: tuple[Location, ...]
    code = "no-matching-wheel"

    def describe(self, env: Environment) -> Description:
        shown = self.lines[:_MOST_SHOWN]
        edits = tuple(EditFile(each.path, each.line) for each in self.lines)
        return Description(
            f"pip cannot read {self.lines[0].path}",
            [each.fact(f"has `{without_credentials(each.text)[:80]}`") for each in shown],
            'So it stops with "Invalid requirement", and installs nothing.',
            [Fix("write each such line as `name==version` or as the name alone", (), edits)],
        )


class SetupScriptTakesNewest(ProgramProblem, frozen=True):
    line: Location
    requirement: Requirement
    newest: str
    python: Version
    code, confidence = "no-matching-wheel", "likely"

    def describe(self, env: Environment) -> Description:
        name = self.requirement.name
        facts = [self.line.fact("installs by running setup.py"), asks_for(self.requirement)]
        facts.append(declared(f"That takes {name} {self.newest}, whichever Python it is for."))
        return Description(
            f"setup.py itself fetches a {name} that is too new for Python {self.python}",
            facts,
            "So installing fails.",
            [Fix("install with pip, in the project's folder", ("python -m pip install .",))],
        )


class SectionsAreDropped(ProgramProblem, frozen=True):
    requirements: tuple[Requirement, ...]
    severity: Severity
    code = "wrong-environment"

    def describe(self, env: Environment) -> Description:
        names, path = [each.name for each in self.requirements], self.requirements[0].origin.path
        return Description(
            f"{path} has several pip sections, and conda installs only the last",
            [asks_for(self.requirements[0])],
            f"So the environment lacks {listed(names[:_MOST_SHOWN])}.",
            [Fix("install the earlier sections with pip, in order, or follow the plan below")],
        )


class DriverBelowRequirement(ProgramProblem, frozen=True):
    """pixi refuses a machine that lacks the system requirements."""

    requirement: Requirement
    code = "driver-too-old"

    def describe(self, env: Environment) -> Description:
        origin = self.requirement.origin
        return Description(
            f"{origin.path} requires {origin.text}, and this driver is older",
            [asks_for(self.requirement), driver_fact(env.machine)],
            "So pixi refuses to install or run it.",
            [Fix("follow the plan below")],
        )
