"""Runs the rules, and makes every finding and every verdict from what they conclude."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from cudafit.catalog.specs import family_name, is_watched, spec_of
from cudafit.model.environment import Environment
from cudafit.model.evidence import Gap, Layer
from cudafit.model.outcome import Failed, MissingFact, Outcomes, Passed, Result, Unknown
from cudafit.model.package import Package
from cudafit.model.problem import Problem
from cudafit.model.report import Finding, Report, Verdict
from cudafit.rules import (
    abi,
    cudnn,
    driver_state,
    driver_version,
    gpu_code,
    hardware,
    installation,
    known_faults,
    library_code,
    library_imports,
    local_build,
    missing_libraries,
    probe_runs,
    relevance,
    requirements,
    run_time_tools,
    toolchain,
    visibility,
    wheel,
    wrong_libraries,
)
from cudafit.rules.codes import CAUSES, root_cause_first

# Each takes the environment.
MACHINE_RULES = (
    hardware.gpu_present,
    hardware.gpu_memory,
    driver_state.driver_works,
    visibility.gpu_visible,
    driver_version.driver_supports_gpu,
)
ENVIRONMENT_RULES = (
    installation.has_gpu_software,
    installation.commands_use_environment,
    library_imports.libraries_can_start,
    toolchain.build_tools_suit,
    probe_runs.probes_pass,
)
# These also take a package, and the next two its build. The resolver stops at the first error.
PACKAGE_RULES = (wheel.wheel_installs, gpu_code.build_is_known, run_time_tools.tools_are_there)
BUILD_RULES = (
    hardware.cpu_features,
    installation.is_gpu_build,
    installation.installed_once,
    local_build.local_build_suits,
    wrong_libraries.libraries_have_symbols,
    cudnn.cudnn_suits,
    missing_libraries.libraries_found,
    abi.framework_has_symbols,
)
GPU_BUILD_RULES = (
    gpu_code.has_code_for_gpu,
    library_code.libraries_support_gpu,
    driver_version.driver_runs_package,
    toolchain.xla_tools_suit,
    known_faults.no_known_fault,
)
# Each takes the environment and two packages, and returns one outcome.
PAIR_RULES = (abi.built_for_framework, requirements.suits_other, requirements.install_together)

_LAYERS: dict[MissingFact, Layer] = {"gpu": "gpu", "driver": "driver"}
_LAYERS |= {"library": "libraries", "toolkit": "toolkit"}
Fault = tuple[str, str | None]


def evaluate(env: Environment, more: Iterable[Problem] = ()) -> Report:
    """`more` has problems that were found outside this environment, as by a resolver."""
    if env.machine.image:
        from cudafit.compat.container import started

        env = replace(env, machine=started(env.machine))
    return conclude(env, [*(Result("more", p.subject, Failed(p)) for p in more), *run_rules(env)])


def run_rules(env: Environment) -> Iterator[Result]:
    yield from run(MACHINE_RULES + ENVIRONMENT_RULES, None, env)
    packages = _judged_packages(env)
    for package in packages:
        yield from package_results(env, package)
    for package, other in _pairs(env, packages):
        yield from (Result(r.__name__, package.name, r(env, package, other)) for r in PAIR_RULES)
    if env.machine.image:
        from cudafit.rules.container import libraries, start

        at_start = start.processor_suits, start.requirements_are_met, start.capabilities_suffice
        of_loader = libraries.libcuda_works, libraries.cache_entries_last
        yield from run(at_start + of_loader, None, env, env.machine.image)
    if env.project:
        # The other commands need none of these, and would pay for importing them.
        from cudafit.rules.project import artifacts, code, flags, images, tools

        checks = code.packages_run_code, code.scripts_keep_gpu_visible, flags.flags_suit
        others = artifacts.artifacts_are_current, tools.named_tools_suit, images.images_suit
        yield from run(checks + others, None, env, env.project)


def package_results(env: Environment, package: Package) -> Iterator[Result]:
    """What the rules conclude about one package by itself. The resolver asks this too."""
    yield from run(PACKAGE_RULES, package.name, env, package)
    if build := package.build:
        rules = GPU_BUILD_RULES + BUILD_RULES if build.uses_gpu else BUILD_RULES
        yield from run(rules, package.name, env, package, build)
    yield from run([requirements.suits_open_requirements], package.name, env, package)


def run(
    rules: Iterable[Callable[..., Outcomes]], subject: str | None, *arguments: Any
) -> Iterator[Result]:
    """Silence is not a pass: a rule that concludes nothing counts as lacking a fact."""
    for rule in rules:
        name, outcome = rule.__name__, None
        for outcome in rule(*arguments):
            yield Result(name, subject, outcome)
        if outcome is None:
            yield Result(name, subject, Unknown("build", f"The rule {name} gave no answer."))


def _judged_packages(env: Environment) -> list[Package]:
    """Frameworks first. Of two packages with one name, only the first is imported."""
    found: dict[str, Package] = {}
    for package in (*(package for package, _ in env.builds()), *env.packages):
        bears = package.build or package.basis == "requested" or is_watched(package.name)
        if bears and package.overwritten_by is None:
            found.setdefault(package.name, package)
    return list(found.values())


def _pairs(env: Environment, packages: list[Package]) -> Iterator[tuple[Package, Package]]:
    """A package can clash only with one that the catalog knows, or that it requires."""
    versioned = {package.name: package for package in packages if package.version}
    known = [name for name in versioned if spec_of(name).name]
    for package in versioned.values():
        names = dict.fromkeys([*known, *requirements.required_versions(env, package)])
        others = (versioned[name] for name in names if name in versioned and name != package.name)
        yield from ((package, other) for other in others)


def conclude(env: Environment, results: Sequence[Result]) -> Report:
    problems = dict.fromkeys(r.outcome.problem for r in results if isinstance(r.outcome, Failed))
    findings = _fold(env, [Finding.of(relevance.as_it_counts(env, p), env) for p in problems])
    if env.log_matches or env.is_from_text:
        from cudafit.diagnosis.ranking import rank_findings

        findings = rank_findings(env, findings, results)
    errors = [finding for finding in findings if finding.severity == "error"]
    # What a rule would need to know no longer matters where there is an error already.
    settled = {finding.subject or finding.layer for finding in errors}
    settled |= _settled_by_probes(env)
    gaps = [g if relevance.counts(env, g.subject) else replace(g, decisive=False) for g in env.gaps]
    for _, subject, outcome in results:
        if isinstance(outcome, Unknown):
            layer = _LAYERS.get(outcome.missing, "package" if subject else "program")
            if not settled & {subject, layer} and relevance.counts(env, subject):
                gaps.append(Gap(outcome.text, layer, subject, outcome.decisive))
    is_open = any(gap.decisive for gap in gaps) or any(finding.other_causes for finding in findings)
    verdict: Verdict = "broken" if errors else "unknown" if is_open else "fits"
    if env.is_from_text and env.run and env.run.has_worked and not errors:
        unread = tuple(gap for gap in env.gaps if gap.layer == "program")
        if not any(gap.decisive for gap in unread):
            presumed = (
                ()
                if env.run.gpu
                else ("The run used the GPU that was at hand; no line shows that.",)
            )
            return Report("fits", env, (*findings,), unread, presumed, (*results,))
    passes = (r.outcome for r in results if isinstance(r.outcome, Passed))
    assumed = (*env.assumed, *(each.assumption for each in passes if each.assumption))
    return Report(verdict, env, (*findings,), (*dict.fromkeys(gaps),), assumed, (*results,))


def _settled_by_probes(env: Environment) -> set[str]:
    """What was seen to work on the GPU need not be known from the catalog."""
    tried = {run.package for run in env.probe_runs if run.package and run.device == "gpu"}
    has_passed = tried and all(run.passed for run in env.probe_runs)
    return {*tried, "gpu", "driver"} if has_passed else set()


def fault_of(finding: Finding) -> Fault:
    """What stays the same of a finding in another report, whichever build is installed there."""
    return finding.code, finding.subject and family_name(finding.subject)


def _fold(env: Environment, findings: list[Finding]) -> list[Finding]:
    """Puts the root causes first, each with the findings that follow from it."""
    findings.sort(key=lambda each: root_cause_first(each.problem))
    frameworks = {package.name: env.framework(build.extends) for package, build in env.builds()}

    def follows(finding: Finding, cause: Finding) -> bool:
        if finding.code in probe_runs.OUTCOME_CODES and cause.code not in probe_runs.OUTCOME_CODES:
            return cause.severity == "error" and cause.subject in (None, finding.subject)
        # One driver is one cause, however many packages it is too old for.
        if finding.code == cause.code == "driver-too-old" and finding.subject and cause.subject:
            return True
        framework = frameworks.get(finding.subject or "")
        subjects = finding.subject, framework and framework[0].name
        if cause.subject is None or cause.subject not in subjects:
            return False
        # Two clashes of one package are two things to fix.
        is_clash = (finding.layer, cause.code) == ("package", "package-mismatch")
        same = finding.code == cause.code and not is_clash
        return same or (cause.severity == "error" and finding.code in CAUSES[cause.code])

    roots: list[Finding] = []
    for finding in findings:
        index = next((i for i, root in enumerate(roots) if follows(finding, root)), None)
        if index is None:
            roots.append(finding)
        elif finding.identity not in (each.identity for each in roots[index].family):
            roots[index] = replace(roots[index], consequences=(*roots[index].consequences, finding))
    return roots
