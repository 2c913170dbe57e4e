"""Whether the Python packages go together."""

from functools import cache

from msgspec.structs import replace

from cudafit.catalog.facts import Clash, rows_for
from cudafit.catalog.nvidia.wheels import shared_files
from cudafit.catalog.specs import package_name
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.outcome import Failed, Outcome, Outcomes, Passed
from cudafit.model.package import Package
from cudafit.model.problem import Description, PackageProblem, Severity
from cudafit.model.ranges import intersect, matches, overlap, public
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.model.version import Version
from cudafit.rules.phrases import declared, install

_Target = tuple[str | None, str | None, Version | None]
"""The system, the processor and the Python, which decide a requirement's marker."""
_Limits = frozenset[tuple[str, str]]


class PairProblem(PackageProblem, frozen=True):
    other: Package | Requirement
    wanted: str
    """The versions of the other that the package needs."""
    severity: Severity
    code = "package-mismatch"
    about = property(lambda self: self.other.name)

    def fact(self, env: Environment) -> Evidence:
        other, need = self.other, f"{self.package} {self.reason(env)}"
        if isinstance(other, Requirement):
            return declared(f"{need}, and {other} is asked for.")
        state = "asked for" if other.basis == "requested" else "installed"
        return replace(declared(f"{need}, and {other.version} is {state}."), path=other.location)


class KnownClash(PairProblem, frozen=True):
    row: Clash
    confidence = property(lambda self: "certain" if self.row.when == "listed" else "likely")

    def describe(self, env: Environment) -> Description:
        facts = [self.fact(env), declared(f"Source: {self.row.source}.", detail=True)]
        summary = f"{self.package} does not work with {self.other}"
        return Description(summary, facts, self.row.effect, [install(self.other.name, self.wanted)])

    def reason(self, env: Environment) -> str:
        return f"needs {self.other.name}{self.wanted}"


class UnmetRequirement(PairProblem, frozen=True):
    """An installer refuses such a pair. Once it is installed anyway, it often works."""

    confidence = property(lambda self: "certain" if self.severity == "error" else "possible")

    def describe(self, env: Environment) -> Description:
        effect = "Upstream does not support that pair, although it may work."
        summary = f"{self.other} is outside what {self.name} requires"
        effect = (
            "So pip refuses to install the two together." if self.severity == "error" else effect
        )
        return Description(
            summary, [self.fact(env)], effect, [install(self.other.name, self.wanted)]
        )

    def reason(self, env: Environment) -> str:
        return f"requires {self.other.name}{self.wanted}"


class RequirementsConflict(PackageProblem, frozen=True):
    """Two packages need different versions of a third, or two wheels that overwrite each other."""

    other: Package
    own: Requirement
    theirs: Requirement
    code = "package-mismatch"
    about = property(lambda self: self.other.name)

    def describe(self, env: Environment) -> Description:
        same = self.own.name == self.theirs.name
        return Description(
            f"{self.package} and {self.other} cannot be installed together",
            [declared(f"{self.package} {self.reason(env)}.")],
            "No version satisfies both." if same else "Those two overwrite each other's files.",
            [Fix(f"install another release of {self.name} or {self.other.name}")],
        )

    def reason(self, env: Environment) -> str:
        return f"needs {self.own}, while {self.other} needs {self.theirs}"


def required_versions(env: Environment, package: Package) -> dict[str, str]:
    """The ranges that its metadata states for this machine, by package."""
    return _required(package.requires, env.machine.os, env.machine.arch, env.python.version)


@cache
def _required(
    requires: tuple[str, ...], os: str | None, arch: str | None, python: Version | None
) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in parse_requirements(requires):
        if each.applies(os, arch, python):
            found[each.name] = ",".join(filter(None, (found.get(each.name), each.specifier)))
    return found


@cache
def unstated_limits(
    name: str, version: str, os: str | None, only_errors: bool = False
) -> dict[str, str]:
    """The ranges that a release needs and does not state, by package."""
    found: dict[str, list[str]] = {}
    for row in rows_for(Clash, name, version):
        counts = row.severity == "error" or not only_errors
        if counts and row.when == "listed" and row.os in (None, os):
            found.setdefault(row.other, []).append(row.instead)
    return {other: intersect(ranges) for other, ranges in found.items()}


def suits_other(env: Environment, package: Package, other: Package | Requirement) -> Outcome:
    def allows(specifier: str) -> bool:
        if isinstance(other, Requirement):
            return overlap(other.specifier, specifier)
        return matches(other.version, specifier)

    required = required_versions(env, package).get(other.name, "")
    # A package's own version may leave out the tag of its build.
    is_unmet = not allows(required) and not allows(public(required))
    is_asked_for = isinstance(other, Requirement) or other.basis == "requested"
    to_install = is_asked_for and package.basis == "requested"
    for row in rows_for(Clash, package.name, package.version):
        if row.other != package_name(other.name) or row.os not in (None, env.machine.os):
            continue
        own = public(package.version)
        ranges = {"listed": row.instead, "unmet": required, "newer": f"<={own}"}
        wanted = ranges.get(row.when, f"=={own}")
        is_excused = row.unless_variable and env.machine.variable(row.unless_variable)
        is_worst = row.severity == "error" or not (is_unmet and to_install)
        if allows(row.other_versions) and not allows(wanted) and is_worst and not is_excused:
            return Failed(KnownClash(package, other, wanted, row.severity, row))
    if is_unmet and (package.build or to_install):
        severity: Severity = "error" if to_install else "warning"
        return Failed(UnmetRequirement(package, other, required, severity))
    return Passed()


def suits_open_requirements(env: Environment, package: Package) -> Outcomes:
    own = env.requirements if package.version else ()
    return [suits_other(env, package, requirement) for requirement in own] or [Passed()]


def install_together(env: Environment, package: Package, other: Package) -> Outcome:
    if package.basis == other.basis == "requested" and package.name < other.name:
        limits = (_limits(env, each) for each in (package, other))
        if pair := _first_conflict(*limits):
            return Failed(RequirementsConflict(package, other, *pair))
    return Passed()


def _limits(env: Environment, package: Package) -> _Limits:
    target = env.machine.os, env.machine.arch, env.python.version
    return _all_limits(package.name, package.version, package.requires, target)


@cache
def _all_limits(name: str, version: str, requires: tuple[str, ...], target: _Target) -> _Limits:
    unstated = unstated_limits(name, version, target[0], only_errors=True)
    limits = *_required(requires, *target).items(), *unstated.items()
    return frozenset(limits)


@cache
def _first_conflict(own: _Limits, theirs: _Limits) -> tuple[Requirement, Requirement] | None:
    others: dict[object, list[tuple[str, str]]] = {}
    for pair in sorted(theirs):
        others.setdefault((shared_files(pair[0]) or pair)[0], []).append(pair)
    for name, specifier in sorted(own):
        for other, other_specifier in others.get((shared_files(name) or [name])[0], ()):
            if other != name or not overlap(specifier, other_specifier):
                return Requirement(name, specifier), Requirement(other, other_specifier)
    return None
