"""What does this error, log or bug report mean?"""

from collections.abc import Sequence

from msgspec.structs import replace

from cudafit.api.fixes import add_fixes
from cudafit.catalog.specs import spec_of
from cudafit.diagnosis.ranking import failures
from cudafit.evaluate import evaluate
from cudafit.host.host import Host
from cudafit.model.environment import Environment
from cudafit.model.evidence import Gap
from cudafit.model.log_match import LogMatch
from cudafit.model.machine import NO_OVERRIDES, Machine, MachineOverrides
from cudafit.model.progress import Progress
from cudafit.model.report import Explanation, OtherSetUp, Report
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.sources.log import SetUp, read_setups
from cudafit.sources.log.files import read_runs, read_source
from cudafit.sources.log.pins import pinned_requirements
from cudafit.sources.machine.overrides import apply_overrides


def explain(
    source: str | bytes | Sequence[str],
    overrides: MachineOverrides = NO_OVERRIDES,
    *,
    here: bool = False,
    python: str | None = None,
    host: Host | None = None,
    progress: Progress | None = None,
) -> Explanation:
    """`source` is a path or several, "-" for standard input, or as bytes the text itself."""
    # A misspelt GPU is refused before a pipe is read.
    apply_overrides(Environment(), overrides)
    host = host or Host.here()
    sources = [source] if isinstance(source, str | bytes) else [*source]
    paths = [each for each in sources if isinstance(each, str)]
    is_several = len(paths) > 1 or any(map(host.is_folder, paths))
    lines, gaps = ([], []) if is_several else read_source(sources[0], host, progress)
    runs = read_runs(paths, overrides, host, progress) if is_several else None
    start = None
    if here or python or overrides.snapshot is not None:
        from cudafit.sources.target import read_start

        start = read_start(host, overrides, python, progress)
    if runs:
        first, *rest = runs.setups
        found = explained([first], start, overrides, runs.gaps)
        others = (OtherSetUp(s.line, _judged(s), s.path) for s in rest)
        return replace(found, others=tuple(others), path=first.path)
    if start is None and not gaps and (pins := pinned_requirements(lines)):
        return Explanation(add_fixes(evaluate(_installed_from(pins, overrides))))
    path = next((each for each in paths if each != "-"), None)
    return explained(read_setups(lines, path, overrides), start, overrides, tuple(gaps))


def _judged(setup: SetUp) -> Report:
    return evaluate(_with_dependencies(setup.environment))


def _installed_from(pins: list[Requirement], overrides: MachineOverrides) -> Environment:
    from cudafit.resolve.dependencies import with_pins

    assumed = () if overrides.os else ("The system is Linux; --os names another.",)
    empty = Environment(Machine(is_stated=True), assumed=assumed)
    env = with_pins(apply_overrides(empty, overrides), pins)
    wheels = (Version.find(each.specifier) for each in pins if each.name.startswith("nvidia-cudnn"))
    return apply_overrides(env, replace(overrides, cudnn=next(wheels, overrides.cudnn)))


def _with_dependencies(env: Environment) -> Environment:
    if not any(package.version and spec_of(package.name).builds_on for package in env.packages):
        return env
    from cudafit.resolve.dependencies import with_dependencies

    return with_dependencies(env)


def explained(
    setups: list[SetUp],
    start: Environment | None,
    overrides: MachineOverrides = NO_OVERRIDES,
    gaps: tuple[Gap, ...] = (),
    more: tuple[LogMatch, ...] = (),
) -> Explanation:
    """`start` is the machine itself, where that was read."""
    setups = [each._replace(environment=_with_dependencies(each.environment)) for each in setups]
    reports = [evaluate(setup.environment) for setup in setups]
    # A report may begin by describing a machine that works.
    own = (i for i, each in enumerate(setups) if not each.writer and each.line >= setups[0].line)
    failing = (i for i in own if _failed(reports[i]) or setups[i].messages.has_errors)
    index = next(failing, 0)
    index = 0 if reports[0].verdict == "broken" else index
    main = setups[index]
    env = main.environment
    env = env if start is None else apply_overrides(_joined(start, env), overrides)
    env = replace(env, log_matches=(*env.log_matches, *more), gaps=(*env.gaps, *gaps))
    report = reports[index] if env == main.environment else evaluate(env)
    unknown = main.messages.unknown
    if env.run and env.run.has_worked:
        unknown = ()
    if _failed(report):
        unknown, report = (), _to_the_point(report)
    elif (unknown or (env.run and env.run.failure)) and report.verdict == "fits":
        gap = Gap("The text has an error that cudafit does not know.", "program")
        report = evaluate(replace(env, gaps=(*env.gaps, gap)))
    others = tuple(
        OtherSetUp(s.line, r) for s, r in zip(setups, reports, strict=True) if s is not main
    )
    return Explanation(add_fixes(report), unknown, others)


def _to_the_point(report: Report) -> Report:
    """Once a text's error is explained, most facts that the text omits no longer matter."""
    if not report.environment.is_from_text:
        return report
    first = report.findings[0]
    unread, is_open = report.environment.gaps, bool(first.other_causes)
    gaps = tuple(gap for gap in report.gaps if gap in unread or (is_open and gap.layer == "gpu"))
    return replace(report, gaps=gaps, assumed=report.environment.assumed if first.subject else ())


def _failed(report: Report) -> bool:
    """Whether an error in the text has been recognised."""
    logged = {log_match.evidence for log_match in report.environment.log_matches}
    facts = (fact for finding in failures(report.findings) for fact in finding.evidence)
    return any(replace(fact, detail=False) in logged for fact in facts)


def _joined(read: Environment, logged: Environment) -> Environment:
    """Measured facts win. A login node has no GPU, so the GPUs then come from the job's log."""
    machine = read.machine
    if not machine.gpus and logged.machine.gpus:
        gpus, driver = logged.machine.gpus, logged.machine.driver
        machine = replace(machine, gpus=gpus, driver=driver, slurm=None)
    packages = read.packages
    if not any(read.builds()):
        packages += tuple(p for p in logged.packages if p.build and not read.package(p.name))
    read = replace(read, machine=machine, packages=packages)
    return replace(read, log_matches=logged.log_matches, run=logged.run, compiling=logged.compiling)
