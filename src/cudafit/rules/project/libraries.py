"""Libraries whose releases have drifted from a project's code, or from its other packages."""

from cudafit.catalog.libraries import Need, Withdrawn
from cudafit.catalog.trials import Trial, Unstated
from cudafit.model.action import Fix
from cudafit.model.api_use import ApiUse
from cudafit.model.environment import Environment
from cudafit.model.problem import Description
from cudafit.model.requirement import Requirement
from cudafit.rules.phrases import declared, listed
from cudafit.rules.project.code import ProgramProblem, asks_for, edits
from cudafit.rules.project.uses import porting, use_facts


def _require(limit: Requirement, pins: tuple[Requirement, ...]) -> Fix:
    where = f" in {pins[0].origin.path}" if pins else ""
    return Fix(f"require {limit}{where}", (), edits(pin.origin for pin in pins))


class LibraryLacksName(ProgramProblem, frozen=True):
    version: str
    pins: tuple[Requirement, ...]
    uses: tuple[ApiUse, ...]
    limit: Requirement

    def describe(self, env: Environment) -> Description:
        name, first = self.limit.name, self.uses[0].locations[0].text
        return Description(
            f"a fresh install gets {name} {self.version}, which no longer has {first}",
            [*map(asks_for, self.pins), *use_facts(self.uses)],
            "So the code fails with an ImportError or AttributeError.",
            [_require(self.limit, self.pins), Fix(f"port the code{porting(self.uses)}")],
        )


class LibraryNeedsOtherVersion(ProgramProblem, frozen=True):
    name: str
    version: str
    need: Need
    other_version: str
    source: str
    pins: tuple[Requirement, ...]
    """The project's requirements on the two packages."""
    limit: Requirement

    def describe(self, env: Environment) -> Description:
        own, need = f"{self.name} {self.version}", self.need
        facts = [
            *map(asks_for, self.pins),
            declared(f"{own} {need.reason}. Its metadata does not say so."),
            declared(f"Source: {self.source}.", detail=True),
        ]
        return Description(
            f"a fresh install gets {own} and {need.package} {self.other_version}, which clash",
            facts,
            f"So the install succeeds, and {self.name} then fails.",
            [_require(self.limit, tuple(p for p in self.pins if p.name == self.limit.name))],
        )


class NewestNeedsOtherVersion(ProgramProblem, frozen=True):
    row: Unstated
    need: Requirement
    pins: tuple[Requirement, ...]
    limit: Requirement

    def describe(self, env: Environment) -> Description:
        name, need = self.row.name, self.need
        facts = [
            *map(asks_for, self.pins),
            declared(f"Today's {name} needs {need}. Its metadata does not say so."),
            declared(f"Source: {self.row.source}.", detail=True),
        ]
        return Description(
            f"a fresh install gets a {name} that cannot be imported beside its {need.name}",
            facts,
            "So the install succeeds, and the program stops as it starts.",
            [_require(self.limit, self.pins)],
        )


class PinFailsToImport(ProgramProblem, frozen=True):
    pin: Requirement
    trial: Trial
    limits: tuple[Requirement, ...]
    """Those that it needs, and that nothing sets."""
    pins: tuple[Requirement, ...]
    """The project's requirements on the packages of those limits."""

    def describe(self, env: Environment) -> Description:
        pin, trial, limits = self.pin, self.trial, listed(map(str, self.limits))
        facts = [
            *map(asks_for, (pin, *self.pins)),
            declared(f"It can be imported only with {limits}. Its metadata does not say so."),
            declared(f"Without that, the import ends with: {trial.error}"),
            declared(f"Source: fresh installs of {listed(trial.tried)}.", detail=True),
        ]
        others = listed(each.name for each in self.limits)
        origins = edits(each.origin for each in self.pins or (pin,))
        return Description(
            f"{pin} cannot be imported beside the {others} that a fresh install gets",
            facts,
            "So the install succeeds, and the program stops as it starts.",
            [Fix(f"require {limits} in {pin.origin.path}", (), origins)],
        )


class ReleaseIsWithdrawn(ProgramProblem, frozen=True):
    requirement: Requirement
    row: Withdrawn
    code = "no-matching-wheel"

    def describe(self, env: Environment) -> Description:
        own, row = self.requirement, self.row
        return Description(
            f"{own} can no longer be installed",
            [
                asks_for(own),
                declared(f"{row.name} {row.what}."),
                declared(f"Source: {row.source}.", detail=True),
            ],
            "So installing the requirements fails.",
            [Fix(row.instead, (), edits([own.origin]))],
        )


class LaterStepReplacesFramework(ProgramProblem, frozen=True):
    """pip heeds only the requirements of the command that it is running."""

    pin: Requirement
    later: Requirement
    release: str
    need: Requirement
    replacement: str
    left_behind: str | None
    """A package that stays as it was built for the pin. Without one, the replacement fails here."""

    def describe(self, env: Environment) -> Description:
        pin, later = self.pin, self.later
        facts = [
            asks_for(pin),
            later.origin.fact(f"then asks for {later.origin.text}, in a command without that pin"),
            declared(f"That gives {later.name} {self.release}, which requires {self.need}."),
        ]
        effect = f"So pip installs {pin.name} {self.replacement}, "
        if self.left_behind:
            effect += f"for which the {self.left_behind} that stays was not built."
        else:
            effect += "which does not work here."
        fix = Fix(f"add {pin} to the same list as {later.name}", (), edits([later.origin]))
        return Description(f"installing {later.name} replaces {pin}", facts, effect, [fix])
