"""Whether a compiled extension was built against the framework that it will run with."""

import re
from functools import cache

from cudafit.catalog.specs import family_name, spec_of
from cudafit.compat.libraries import may_be
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.outcome import Failed, Outcome, Outcomes, Passed
from cudafit.model.package import Build, NeededLibrary, Package, UndefinedSymbols, base_name
from cudafit.model.problem import Description, PackageProblem, Severity
from cudafit.model.ranges import matches, overlap, public, version_key
from cudafit.model.requirement import parse_requirements
from cudafit.rules.phrases import cuda_fact, declared, listed, rebuild
from cudafit.rules.wrong_libraries import is_library_fault, symbols_of


class AbiProblem(PackageProblem, frozen=True):
    framework: Package | None
    severity: Severity
    code, confidence = "abi-mismatch", "likely"

    def worded(self, env: Environment, summary: str, facts: list[Evidence]) -> Description:
        name, framework, actions = self.name, self.framework, rebuild(env, self.package)
        fixes = [Fix(f"compile {name} again, against {framework}", (), actions)]
        if not actions:
            fixes.insert(0, Fix(f"install the release of {name} that was built for {framework}"))
        fails = self.severity == "error"
        effect = "So its compiled part fails to load." if fails else "So parts of it may fail."
        return Description(summary, facts, effect, fixes)


class FrameworkLacksSymbols(AbiProblem, frozen=True):
    undefined: tuple[UndefinedSymbols, ...]
    absent: tuple[NeededLibrary, ...]
    """The framework's libraries that it links, and that are not there."""
    confidence = property(lambda self: "certain" if self.severity == "error" else "likely")

    def describe(self, env: Environment) -> Description:
        name, extends, facts = self.name, self.build.extends, []
        for index, each in enumerate(self.undefined):
            text = f"{base_name(each.needed_by)} needs {symbols_of(each)}, which nothing defines."
            facts.append(Evidence(text, each.needed_by, detail=index > 0))
        exact = (each.names[0] for each in self.undefined[:1])
        facts += [Evidence(f"Its exact name is {symbol}.", detail=True) for symbol in exact]
        if self.absent:
            text = f"It links to {listed(k.name for k in self.absent)}, which cannot be found."
            facts.append(Evidence(text, self.absent[0].needed_by))
        words = self.worded(env, f"{name} was not built for {self.framework}", facts)
        if self.framework:
            return words
        summary = f"the libraries of {name} do not fit one another"
        fix = f"uninstall {name}, delete what is left of its folder, and install it again"
        if extends:
            summary = f"{name} was built against {extends}, which is not installed"
            fix = f"install the {extends} that {name} was built for"
        return words._replace(summary=summary, fixes=[Fix(fix)])


class BuiltForOtherVersion(AbiProblem, frozen=True):
    built_for: str
    """The framework's versions, in pip's syntax."""

    def describe(self, env: Environment) -> Description:
        facts = [declared(f"{self.package} {self.reason(env)}.")]
        return self.worded(env, f"{self.package} was not built for {self.framework}", facts)

    def reason(self, env: Environment) -> str:
        assert self.framework
        return f"was built for {self.framework.name}{self.built_for}, not {self.framework.version}"


class BuiltForOtherCuda(AbiProblem, frozen=True):
    def describe(self, env: Environment) -> Description:
        assert self.framework
        own = declared(f"{self.package} has libraries for CUDA {listed(self.build.variants)}.")
        facts = [own if self.build.variants else cuda_fact(self.package), cuda_fact(self.framework)]
        return self.worded(env, f"{self.package} {self.reason(env)}", facts)

    def reason(self, env: Environment) -> str:
        return f"was built for another CUDA version than {self.framework}"


def framework_has_symbols(env: Environment, package: Package, build: Build) -> Outcomes:
    faults = (each for each in build.undefined if not is_library_fault(each))
    undefined = tuple(sorted(faults, key=lambda each: each.optional))
    absent = tuple(k for k in build.links if k.state == "missing" and k.part_of_framework)
    framework = env.framework(build.extends)
    if undefined or absent:
        optional = all(each.optional for each in undefined) and all(k.optional for k in absent)
        severity: Severity = "warning" if optional else "error"
        base = framework[0] if framework else None
        yield Failed(FrameworkLacksSymbols(package, base, severity, undefined, absent))
    elif build.extends and not framework and package.basis != "installed":
        yield Passed(assumption=f"{package.name} will have the {build.extends} it was built for.")
    else:
        yield Passed()


def built_for_framework(env: Environment, package: Package, other: Package) -> Outcome:
    """The C++ interface of a framework changes with each minor release, and not with a patch."""
    build, base = package.build, other.build
    extends = (build and build.extends) or spec_of(package.name).builds_on
    if extends is None or extends != family_name(other.name) or not other.version:
        return Passed()
    if built_for := framework_versions(package.name, package.version, package.requires, extends):
        if not _same_minor(built_for, other.version):
            return Failed(BuiltForOtherVersion(package, other, "error", built_for))
    elif build and build.built_against and not _states_range(package.requires, extends):
        built_for = f"=={public(build.built_against)}"
        if not matches(other.version, built_for):
            return Failed(BuiltForOtherVersion(package, other, "warning", built_for))
    if build and base and base.cuda and (severity := _other_cuda(package, build, other, base)):
        return Failed(BuiltForOtherCuda(package, other, severity))
    return Passed()


@cache
def _same_minor(specifier: str, version: str) -> bool:
    minor = ".".join(map(str, version_key(version).release[:2]))
    return overlap(public(specifier), f"=={minor}.*")


def _states_range(requires: tuple[str, ...], framework: str) -> bool:
    return any(each.name == framework and each.specifier for each in parse_requirements(requires))


@cache
def framework_versions(
    name: str, version: str, requires: tuple[str, ...], framework: str
) -> str | None:
    """The framework's versions that its exact pin, its version's tag or the catalog names."""
    spec = spec_of(name)
    own = (each for each in parse_requirements(requires) if each.name == framework)
    stated = (each.specifier for each in own if not each.marker)
    if pin := next((each for each in stated if each.startswith("==") and "," not in each), None):
        return pin
    if spec.local_version and (tag := re.search(spec.local_version, version)):
        return f"=={tag[1]}.*"
    unstated = (text for own, text in spec.unstated_requirements.items() if matches(version, own))
    return next((each.specifier for each in parse_requirements(tuple(unstated))), None)


def _other_cuda(package: Package, build: Build, framework: Package, base: Build) -> Severity | None:
    if base.cuda and build.variants and all(v.major != base.cuda.major for v in build.variants):
        return "warning" if framework.basis == "guessed" else "error"
    if not (build.cuda and base.cuda) or build.cuda == base.cuda:
        return None
    checks = spec_of(package.name).cuda_checks
    parts = next((row.parts for row in checks if matches(package.version, row.versions)), None)
    if may_be(build.cuda.cut(parts or 1), base.cuda.cut(parts or 1)):
        return None
    if framework.basis == "guessed":
        return "warning"
    # It links the CUDA runtime of its own major version, which the framework does not bring.
    # A text does not say whether the user has that runtime, or compiled the package again.
    lacks_runtime = package.basis == "requested" or any(
        link.state == "missing" and not link.optional for link in build.links
    )
    return "error" if parts or lacks_runtime else "warning"
