"""What --fix changes in a project's build files, and carrying all its edits out."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from cudafit.api.project.own_terms import Remedy
from cudafit.api.project.rewrite import Goal, Unsafe, rewritten
from cudafit.apply.edits import Afterwards, carry_out, obstacle_to_editing
from cudafit.apply.installer import Console, Installer, program
from cudafit.compat.gpus import capabilities
from cudafit.compat.toolkit import refused_targets, toolkit_to_use
from cudafit.host.host import Host
from cudafit.model.environment import Environment
from cudafit.model.errors import InputError
from cudafit.model.project import ArchFlagGroup, Project
from cudafit.model.project_result import Edit, ProjectFix
from cudafit.model.report import Report
from cudafit.model.text import Saved
from cudafit.rules.project.artifacts import stale
from cudafit.rules.project.flags import toolkit_at
from cudafit.rules.project.standards import old_standards
from cudafit.sources.project.builds import read_settings
from cudafit.sources.project.tree import Tree


def project_fix(
    tree: Tree, languages: Mapping[str, str], env: Environment, project: Project
) -> ProjectFix:
    cuda, gpus = toolkit_to_use(env), capabilities(env.machine)
    root = tree.host.local(tree.root)
    texts, left = _with_newer_standards(tree, env, project)
    by_path: dict[str, list[ArchFlagGroup]] = defaultdict(list)
    for flag_group in project.flag_groups:
        by_path[flag_group.path].append(flag_group)
    flag_groups: list[ArchFlagGroup] = [
        flag_group for flag_group in project.flag_groups if flag_group.path not in languages
    ]
    for path, language in languages.items():
        own = by_path[path]
        new = old = texts.get(path) or Saved.of(tree.data(path)).text
        for index, flag_group in enumerate(own):
            if not flag_group.flags or flag_group.role == "aside":
                continue
            goal = Goal(gpus, partial(refused_targets, env, toolkit_at(project, flag_group, cuda)))
            try:
                changed = rewritten(new, language, index, goal)
                if changed != new and (obstacle := obstacle_to_editing(root, path)):
                    raise Unsafe(obstacle)
                new = changed
            except Unsafe as why:
                left.append(f"{flag_group} is left as it is: {why}.")
        if new != old:
            texts[path] = new
            fresh = read_settings(path, new, language).flag_groups
            own[: len(fresh)] = (
                replace(a, flags=b.flags) for a, b in zip(own, fresh, strict=False)
            )
        flag_groups += own
    artifacts = [s.artifact for s in stale(env, replace(project, flag_groups=tuple(flag_groups)))]
    left += (f"{p.path} is stale, but git tracks it, so it stays." for p in artifacts if p.tracked)
    moved = tuple(artifact.path for artifact in artifacts if not artifact.tracked)
    datas = {path: tree.data(path) for path in texts}
    edits = (Edit(path, data, Saved.of(data).alike(texts[path])) for path, data in datas.items())
    return ProjectFix(tuple(edits), moved, tuple(left))


def _with_newer_standards(
    tree: Tree, env: Environment, project: Project
) -> tuple[dict[str, str], list[str]]:
    """The texts of the files that change, and a line for each that cannot."""
    texts: dict[str, str] = {}
    left = []
    # A README's command is the reader's to type, and stays as it is.
    for problem in () if project.typed_build else old_standards(env, project):
        for flag in problem.flags:
            path = flag.location.path
            if obstacle := obstacle_to_editing(tree.host.local(tree.root), path):
                left.append(f"{flag.location} is left as it is: {obstacle}.")
            else:
                text = texts.get(path) or Saved.of(tree.data(path)).text
                texts[path] = f"{text[: flag.start]}{problem.row.least}{text[flag.start + 2 :]}"
    return texts, left


def together(of_manifests: ProjectFix, of_builds: ProjectFix) -> ProjectFix:
    """A Dockerfile may need both kinds of edit, and then gets one at a time."""
    paths = {each.path for each in of_manifests.edits}
    edits = [each for each in of_builds.edits if each.path not in paths]
    later = (each.path for each in of_builds.edits if each.path in paths)
    left = (
        *of_manifests.left,
        *of_builds.left,
        *(f"Run --fix again for the flags in {p}." for p in later),
    )
    return ProjectFix((*of_manifests.edits, *edits), of_builds.stale, left, of_manifests.relock)


def is_within_reach(remedy: Remedy, report: Report, host: Host) -> bool:
    """Whether the index that the change names answers."""
    from cudafit.apply.resolve import is_served

    env = report.environment
    pins = [each for each in remedy.change.pins if each.index_url] if remedy.change else []
    return not pins or is_served(pins[0], env.machine, env.python.version, host)


def apply_fix(
    tree: Tree,
    change: ProjectFix,
    summary: str,
    console: Console,
    then: Callable[[Installer], None] | None = None,
) -> None:
    """An edit that cannot be locked is taken back, and so is one for which `then` raises."""
    root, relock = tree.host.local(tree.root), change.relock
    if relock:
        try:
            program(tree.host, relock.command[0])
        except InputError as error:
            raise InputError(
                f"nothing was changed: {error}, to write {relock.path} again"
            ) from error

    def run(lock: int) -> None:
        installer = Installer(tree.host, root, console, lock)
        if relock:
            installer.run(relock.command, os.path.dirname(os.path.join(root, relock.path)))
        if then:
            then(installer)

    afterwards = Afterwards(run, [relock.path] if relock else [])
    carry_out(root, change.edits, change.stale, summary, afterwards)
