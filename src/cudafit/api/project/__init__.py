"""Will this repository build and run here?"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from cudafit.api.project import rebuild
from cudafit.api.project.fix import apply_fix, is_within_reach, project_fix, together
from cudafit.api.project.judging import report_on, subject_of
from cudafit.api.project.own_terms import (
    Remedy,
    fix_command,
    plan_in_own_terms,
    remedy_for,
    setup_command,
    with_own_fix,
)
from cudafit.apply.installer import Console
from cudafit.compat.gpus import capabilities
from cudafit.export.shell import line, usual_shell
from cudafit.host.child import run_in_thread
from cudafit.host.host import Host
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.errors import InputError
from cudafit.model.machine import NO_OVERRIDES, MachineOverrides
from cudafit.model.progress import Progress
from cudafit.model.project import THIS_PROJECT, Project
from cudafit.model.project_result import ProjectFix, ProjectResult
from cudafit.model.report import Finding, Report
from cudafit.rules.project.artifacts import stale
from cudafit.sources.machine.overrides import apply_overrides
from cudafit.sources.project.environment import project_environment
from cudafit.sources.project.folder import ProjectReader
from cudafit.sources.project.tree import Tree
from cudafit.sources.settings import with_ignored
from cudafit.sources.target import read_start

_SILENT = Console()
_MOST_BUILDS = 8


def project(
    folder: str = ".",
    overrides: MachineOverrides = NO_OVERRIDES,
    *,
    python: str | None = None,
    resolve: bool = False,
    diff: bool = False,
    ignore: Sequence[str] = (),
    agree: Callable[[ProjectFix], bool] | None = None,
    host: Host | None = None,
    progress: Progress | None = None,
    console: Console = _SILENT,
    is_set_up: bool = False,
) -> ProjectResult:
    """With `diff` the fix is computed. With `agree` it is also applied, if that returns True.

    With `is_set_up`, the active environment takes the place of the project's own image.
    """
    host = (host or Host.here()).wary()
    apply_overrides(Environment(), overrides)
    tree = Tree(host, folder)
    start = run_in_thread(lambda: read_start(host, overrides, python))
    only_python = python is not None

    def examine(tree: Tree, only_pypi: bool = False) -> tuple[ProjectResult, ProjectReader, Remedy]:
        reader = ProjectReader(tree, progress)
        env = project_environment(tree, reader, start(), overrides)
        env = with_ignored(env, ignore, host, tree.root)
        if is_set_up and (own := env.project) and own.installation and own.installation.stage:
            env = replace(env, project=replace(own, installation=None))
        if is_set_up and (own := env.project) and own.typed_build:
            # setup has run that line with its own targets.
            env = replace(env, project=replace(own, flag_groups=(), default_target=None))
        subject = subject_of(env, overrides, only_python, only_pypi)
        if resolve:
            from cudafit.api.project.resolving import with_pins_resolved

            if progress:
                progress("the package indexes", 0, 1)
            subject = with_pins_resolved(subject, tree, env.python.version)
        report = _with_own_commands(report_on(subject), folder)
        remedy = remedy_for(tree, subject, report, only_pypi)
        command = fix_command(folder, overrides, usual_shell(env.machine.os))
        plan = plan_in_own_terms(subject, report, remedy, folder, command)
        way = env.project and env.project.installation
        build = () if way and way.stage else _first_build(folder, env)
        options = subject.own_way.written.choice.options if subject.own_way else ()
        report = with_own_fix(report, remedy, command)
        found = ProjectResult(folder, report, plan, rebuild=build, options=options)
        is_stated = bool(subject.own_way and subject.own_way.is_stated)
        systems = {(m.os == "windows", m.arch) for m in (env.machine, start().machine)}
        if len(systems) == 1 and not (way and way.stage):
            shell = usual_shell(env.machine.os)
            found = found._replace(setup_command=setup_command(folder, overrides, shell))
        return found._replace(is_as_written=is_stated), reader, remedy

    found, reader, remedy = examine(tree)
    if agree and remedy.project_fix.relock and not is_within_reach(remedy, found.report, host):
        # Behind a company's mirror, upstream's own index often cannot be reached.
        other = examine(tree, only_pypi=True)
        found, reader, remedy = other if other[2].project_fix.edits else (found, reader, remedy)
    env = found.report.environment
    if not (diff or agree) or env.project is None:
        return found
    if not capabilities(env.machine):
        raise InputError('no NVIDIA GPU is known here; name one, as in --gpu "RTX 4090"')
    change = together(remedy.project_fix, project_fix(tree, reader.languages, env, env.project))
    if not (change.edits or change.stale):
        return found._replace(project_fix=change, ending="by-hand" if change.left else "not-needed")
    if agree is None or not agree(change):
        return found._replace(project_fix=change, ending="declined" if agree else "shown")
    gpus = ", ".join(map(str, capabilities(env.machine)))
    verb = "install" if remedy.project_fix.edits else "build"
    apply_fix(tree, change, f"{verb} for compute capability {gpus}", console)
    again = tuple(rebuild.rebuild(folder, env.project, change.stale, usual_shell(env.machine.os)))
    after, _, _ = examine(Tree(host, folder))
    installs = after.plan.commands if after.plan and remedy.project_fix.edits else ()
    steps = (*installs, *(again or after.rebuild))
    return after._replace(project_fix=change, ending="applied", rebuild=steps)


def _first_build(folder: str, env: Environment) -> tuple[str, ...]:
    own = env.project or Project()
    paths = [group.path for group in own.flag_groups if group.role == "main"] or [*own.builders]
    top = sorted(paths, key=lambda path: path.count("/"))[: _MOST_BUILDS * own.compiles]
    # A build file at the top starts the others.
    top = top[:1] if top and "/" not in top[0] else top
    return tuple(rebuild.rebuild(folder, own, top, usual_shell(env.machine.os)))


def _with_own_commands(report: Report, folder: str) -> Report:
    env = report.environment
    own, shell = env.project or Project(), usual_shell(env.machine.os)

    def with_own(finding: Finding) -> Finding:
        if finding.code == "no-gpu":
            again = line(["cudafit", "project", folder, "--gpu", "RTX 4090"], shell)
            return replace(finding, fixes=(Fix("name the GPU that it will run on", (again,)),))
        if (finding.code, finding.subject) != ("stale-build", THIS_PROJECT):
            return finding
        paths = [each.artifact.path for each in stale(env, own)]
        commands = tuple(rebuild.delete(folder, paths, shell))
        commands += tuple(rebuild.rebuild(folder, own, paths, shell))
        return replace(finding, fixes=(replace(finding.fixes[0], commands=commands),))

    return replace(report, findings=tuple(map(with_own, report.findings)))
