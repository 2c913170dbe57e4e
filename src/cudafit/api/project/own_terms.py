"""Puts a project's fix and plan in the terms of its own files and its own installer."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.api.project.change import change_for, in_words
from cudafit.api.project.judging import Subject
from cudafit.api.project.rewrite import Unsafe
from cudafit.apply.edits import obstacle_to_editing
from cudafit.catalog.specs import is_watched
from cudafit.export.commands import render_commands
from cudafit.export.projects import LOCKING, installing
from cudafit.export.shell import line, usual_shell
from cudafit.model.action import EditFile, Fix
from cudafit.model.environment import Environment
from cudafit.model.machine import Machine, MachineOverrides
from cudafit.model.manifest import MACHINE, Change, Dependency, Installation
from cudafit.model.plan import Plan, Shell
from cudafit.model.project import Project
from cudafit.model.project_result import Edit, ProjectFix, Relock
from cudafit.model.report import Finding, Report
from cudafit.model.text import Saved
from cudafit.rules.phrases import listed
from cudafit.rules.project.images import InTheOnlyImage
from cudafit.rules.project.installation import DriverBelowRequirement, IndexLacksRelease
from cudafit.rules.project.pins import (
    PinsAllowTooNew,
    PinsDoNotFit,
    PinsLeaveNoRelease,
    WrittenBuildDoesNotFit,
)
from cudafit.sources.project.tree import Tree

_OF_THE_FILES = (WrittenBuildDoesNotFit, PinsDoNotFit, PinsAllowTooNew, PinsLeaveNoRelease)
_OF_THE_LINES = (IndexLacksRelease, DriverBelowRequirement, InTheOnlyImage)


class Remedy(NamedTuple):
    change: Change | None = None
    project_fix: ProjectFix = ProjectFix()


def _is_in_its_files(finding: Finding) -> bool:
    return finding.severity == "error" and isinstance(
        finding.problem, _OF_THE_FILES + _OF_THE_LINES
    )


def remedy_for(tree: Tree, subject: Subject, report: Report, only_pypi: bool) -> Remedy:
    env = report.environment
    way = env.project and env.project.installation
    own = [each for each in report.every_finding() if _is_in_its_files(each)]
    if not (way and own and subject.plan and subject.own_way):
        return Remedy()
    image_fails = any(isinstance(each.problem, InTheOnlyImage) for each in own)
    change = change_for(way, subject.own_way.written, subject.plan, env, image_fails, only_pypi)
    return Remedy(change, edits_for(tree, way, change, env.machine)) if change else Remedy()


def edits_for(tree: Tree, way: Installation, change: Change, machine: Machine) -> ProjectFix:
    try:
        texts = _edited(tree, way, change, machine)
        pairs = ((path, tree.data(path), text) for path, text in texts.items())
        edits = [Edit(path, old, Saved.of(old).alike(text)) for path, old, text in pairs]
        edits = [each for each in edits if each.old != each.new]
        is_locked = way.lock and way.installer in LOCKING
        for path in (
            *(each.path for each in edits),
            *([way.lock] if is_locked and way.lock else ()),
        ):
            if obstacle := obstacle_to_editing(tree.host.local(tree.root), path):
                raise Unsafe(f"for {path}, {obstacle}")
    except Unsafe as why:
        return ProjectFix(left=(f"{way.manifest} is left as it is: {why}.",))
    relock = Relock(way.lock, LOCKING[way.installer]) if is_locked and way.lock and edits else None
    return ProjectFix(tuple(edits), relock=relock)


def _edited(tree: Tree, way: Installation, change: Change, machine: Machine) -> dict[str, str]:
    from cudafit.api.project import edit_lines

    path = way.manifest or way.path
    if way.installer in LOCKING and not path.endswith(".py"):
        from cudafit.api.project.edit_toml import edited_toml

        texts = {path: edited_toml(tree.text(path), way.installer, change, machine)}
        pinning = (d.requirement.origin.path for d in change.choice.dependencies if change.python)
        return texts | {
            each: f"{change.python}\n" for each in pinning if each.endswith(".python-version")
        }
    if way.lock or path.endswith(".py"):
        raise Unsafe("cudafit does not edit such a file")
    lines = edit_lines.Lines(tree.text)
    editors = {"conda": edit_lines.edit_environment, "docker": edit_lines.edit_dockerfile}
    editors.get(way.installer, edit_lines.edit_requirements)(lines, way, change)
    return lines.texts()


def fix_command(folder: str, overrides: MachineOverrides, shell: Shell) -> str:
    return _command("project", folder, overrides, shell, "--fix")


def setup_command(folder: str, overrides: MachineOverrides, shell: Shell) -> str:
    """`setup` brings its own toolkit."""
    return _command("setup", folder, replace(overrides, cuda=None, cudnn=None), shell)


def _command(name: str, folder: str, overrides: MachineOverrides, shell: Shell, *own: str) -> str:
    words = ["cudafit", name, f"./{folder}" if folder.startswith("-") else folder, *own]
    options: list[tuple[str, object]] = [("--gpu", each) for each in overrides.gpus]
    options += (
        (f"--{name}", getattr(overrides, name))
        for name in ("driver", "os", "arch", "cuda", "cudnn", "snapshot")
    )
    options.append(("--python-version", overrides.python))
    return line([*words, *(str(word) for pair in options if pair[1] for word in pair)], shell)


def with_own_fix(report: Report, remedy: Remedy, command: str) -> Report:
    way = report.environment.project and report.environment.project.installation
    change, project_fix = remedy
    if not (way and change and (project_fix.edits or way.is_managed)):
        return report
    then = (
        f", then run `{' '.join(LOCKING[way.installer])}`"
        if way.lock and way.installer in LOCKING
        else ""
    )
    actions = tuple(EditFile(each.path, None) for each in project_fix.edits)
    fix = Fix(in_words(change, way) + then, (command,) if project_fix.edits else (), actions)

    def fixed(finding: Finding) -> Finding:
        if not _is_in_its_files(finding):
            return finding
        # The first of its fixes is the plan, which a managed project's installer would undo.
        return replace(finding, fixes=(fix, *finding.fixes[way.is_managed :]))

    return replace(report, findings=tuple(map(fixed, report.findings)))


def plan_in_own_terms(
    subject: Subject, report: Report, remedy: Remedy, folder: str, command: str
) -> Plan | None:
    env, plan = subject.environment, subject.plan
    project = env.project or Project()
    way, shell = project.installation, usual_shell(env.machine.os)
    if not (plan and plan.setup and way and subject.own_way):
        return plan
    choice = subject.own_way.written.choice
    fails = any(map(_is_in_its_files, report.every_finding()))
    if way.is_managed and (remedy.project_fix.edits or not fails):
        home = folder if way.stage else posixpath.join(folder, posixpath.dirname(way.path))
        enter = [("cd", _path(home, "."))] if posixpath.normpath(home) != "." else []
        lines = (
            line(words, shell) for words in (*enter, *installing(way, choice.options, project.name))
        )
        whole = render_commands(plan, None, "conda", None)
        return replace(whole, commands=(*([command] if fails else ()), *lines))
    plan = _with_conda_packages(plan, (*choice.dependencies, *way.further), env)
    plan = render_commands(plan, None, env.python.conda or "conda", None)
    return replace(plan, commands=(*plan.commands, *_unlisted(way, folder, project, shell)))


def _path(folder: str, path: str) -> str:
    """Never one that pip would take for a name or an option."""
    joined = posixpath.normpath(posixpath.join(folder, path))
    return joined if joined.startswith(("/", ".")) or ":" in joined else f"./{joined}"


def _unlisted(way: Installation, folder: str, project: Project, shell: Shell) -> Iterator[str]:
    """They come after the framework, which their builds may import."""
    pip = ["python", "-m", "pip", "install"]
    pip += ["--no-build-isolation"] if project.compiles else []
    if way.folders:
        yield line([*pip, *(_path(folder, each) for each in way.folders)], shell)
    if addresses := [each for each in way.addresses if not each.startswith("-")]:
        yield line([*pip, *addresses], shell)


def _with_conda_packages(
    plan: Plan, dependencies: tuple[Dependency, ...], env: Environment
) -> Plan:
    """Of an export, which pins every system library, only what the code imports is kept."""
    from cudafit.catalog.messages import distributions_of

    assert plan.setup
    own = {d.name: d for d in dependencies if d.channels and d.name not in (*MACHINE, "pip")}
    own = {n: d for n, d in own.items() if not (is_watched(n) or n.startswith(("cuda-", "libcu")))}
    modules = env.project.needed_modules if env.project else ()
    imported = {name for each in modules for name in (each.text, *distributions_of(each.text))}
    kept = {n: d for n, d in own.items() if plan.via == "conda" and (not d.build or n in imported)}
    specs = (
        name if each.build else each.requirement.origin.text.rpartition("::")[2]
        for name, each in kept.items()
    )
    gaps = plan.gaps
    if rest := [name for name in own if name not in kept]:
        names = listed([*rest[:5], *([f"{len(rest) - 5} more"] if rest[5:] else ())])
        gaps += (f"The plan leaves out conda's {names}, which the code is not seen to import.",)
    return replace(plan, setup=replace(plan.setup, conda=(*plan.setup.conda, *specs)), gaps=gaps)
