"""The view of a project: its report, its flags, the plan, and the fix."""

from collections.abc import Iterator
from functools import partial

from cudafit.compat.gpus import capabilities
from cudafit.compat.toolkit import refused_targets, toolkit_to_use
from cudafit.export.shell import usual_shell
from cudafit.model.api_use import PYTHON_2
from cudafit.model.environment import Environment
from cudafit.model.plan import Plan
from cudafit.model.project import ArchFlagGroup, Project
from cudafit.model.project_result import ASIDE, ProjectFix, ProjectResult
from cudafit.render.document import Document, plan_document, report_document
from cudafit.render.page import Page
from cudafit.render.plan import TITLES
from cudafit.render.text import write_section
from cudafit.render.view import Section, View
from cudafit.rules.phrases import listed
from cudafit.rules.project.artifacts import stale
from cudafit.rules.project.flags import in_words, level, toolkit_at

_MOST_FLAG_GROUPS = 12
_LEVELS = {"none": "misses this GPU", "jit": "runs through PTX", None: "set as it builds"}
_ROLES = {"main": "", "other": " (another way to build)", "aside": " (not judged)"}


def project_view(found: ProjectResult) -> View:
    report = found.report
    env, project = report.environment, report.environment.project or Project()
    sections = [*_flags(env, project), *_stated(project)]
    if found.plan and found.plan.setup:
        sections += _plan(found.plan, () if found.ending == "applied" else found.rebuild)
    if found.project_fix:
        sections += _fix_sections(found, found.project_fix)
    if _setup_would_help(found, project):
        text = "This brings the versions and the compilers, ports the source, builds and checks it:"
        sections.append(Section("All in one command", (text,), lines=(found.setup_command,)))
    closing, is_as_written = None, found.is_as_written
    if report.verdict == "fits":
        first = "once the plan is carried out, " if found.plan else ""
        first = f"as {_way(found, project)} installs it, " if is_as_written else first
        but = ", apart from the warnings" if report.fails(strict=True) else ""
        closing = f"{first}nothing stands in the way{but}. Nothing was compiled or run."
    document = partial(_document, found, env, project)
    opening = f"Judged as {_way(found, project)} installs it." if is_as_written else ""
    if project.is_planned and not (is_as_written and report.verdict == "fits"):
        opening += " The packages shown are those of the plan below."
    view = View("cudafit project", document, report, tuple(sections), closing)
    return view._replace(opening=opening.strip() or None, folder=found.folder)


def _setup_would_help(found: ProjectResult, project: Project) -> bool:
    """It cannot change a driver, or port Python 2."""
    errors = [each for each in found.report.findings if each.severity == "error"]
    is_of_machine = any(each.layer in ("gpu", "driver") and not each.subject for each in errors)
    is_python_2 = any(use.versions == PYTHON_2 and use.package == "python" for use in project.uses)
    has_work = errors or (found.plan and not found.is_as_written)
    return bool(found.setup_command and has_work) and not (is_of_machine or is_python_2)


def _way(found: ProjectResult, project: Project) -> str:
    path = project.installation.path if project.installation else ""
    return f"{path}, with {' '.join(found.options)}," if found.options else path


def _standing(env: Environment, project: Project, flag_group: ArchFlagGroup) -> str:
    if flag_group.framework and not flag_group.flags:
        return f"{flag_group.framework} compiles for the GPUs that it sees"
    cuda = toolkit_at(project, flag_group, toolkit_to_use(env))
    if flag_group.flags and refused_targets(env, cuda, flag_group.images(chosen=False)):
        return "nvcc refuses it"
    levels = {level(flag_group, gpu) for gpu in capabilities(env.machine)}
    otherwise = "fits" if levels else "no GPU known"
    return next((words for key, words in _LEVELS.items() if key in levels), otherwise)


def _flags(env: Environment, project: Project) -> Iterator[Section]:
    rows = []
    for group in project.flag_groups:
        targets = f"{in_words(group.images())}: " if group.flags else ""
        rows.append((str(group), targets + _standing(env, project, group) + _ROLES[group.role]))
    if rows:
        table = (("where", "compiles for"), *rows)
        yield Section("GPU architectures", table=table, folded=len(rows) > _MOST_FLAG_GROUPS)


def _stated(project: Project) -> Iterator[Section]:
    rows = [
        (each.path, " ".join(map(str, each.requirements)))
        for each in project.manifests
        if each.requirements
    ]
    if rows:
        yield Section("Its requirements", table=(("file", "asks for"), *rows), folded=True)


def _plan(plan: Plan, build: tuple[str, ...]) -> Iterator[Section]:
    named = ((TITLES.get(name, name), version) for name, version in plan.components)
    parts = (f"{name} {own}" if own[0].isdigit() else name + own for name, own in named)
    then = ("# once any error above is fixed, build it:", *build) if build else ()
    yield Section("Plan", (f"{listed(parts)}.",), lines=(*plan.commands, *then))
    yield Section("Why", (*plan.reasons, *plan.warnings, *plan.gaps))


def _edited(project_fix: ProjectFix) -> list[str]:
    lock = [project_fix.relock.path] if project_fix.relock else []
    return [*(edit.path for edit in project_fix.edits), *lock]


def _changes(project_fix: ProjectFix, done: bool = False) -> Iterator[Section]:
    if project_fix.edits and done:
        yield Section("Rewritten", tuple(_edited(project_fix)))
    if project_fix.edits:
        lines = tuple(line.expandtabs(4) for line in project_fix.diff())
        yield Section("The change", lines=lines, folded=done)
    if project_fix.relock and not done:
        text = f"This then writes {project_fix.relock.path} again. It uses the network, "
        text += "and may run the project's build backend."
        yield Section("", (text,), lines=(" ".join(project_fix.relock.command),))
    if project_fix.stale:
        yield Section(f"{'Moved' if done else 'To move'} into {ASIDE}", project_fix.stale)
    if project_fix.left:
        yield Section("Left for you", project_fix.left)


def write_offer(page: Page, project_fix: ProjectFix) -> None:
    for section in _changes(project_fix):
        write_section(page, section)


def _fix_sections(found: ProjectResult, project_fix: ProjectFix) -> Iterator[Section]:
    yield from _changes(project_fix, found.ending == "applied")
    if found.ending == "applied":
        then = " Now run:" if found.rebuild else ""
        yield Section("Next", (f"`cudafit undo` takes this back.{then}",), lines=found.rebuild)
    elif found.ending == "not-needed":
        yield Section("", ("There is nothing that --fix can change.",))
    elif found.ending == "by-hand":
        yield Section("", ("Nothing was changed; what is left is for you to do.",))
    else:
        hint = " --fix does it." if found.ending == "shown" else ""
        yield Section("", (f"Nothing was changed.{hint}",))


def _document(found: ProjectResult, env: Environment, project: Project) -> Document:
    project_fix, names = found.project_fix, dict.fromkeys(use.package for use in project.uses)
    return report_document(found.report) | {
        "flags": [
            {
                "path": flag_group.path,
                "line": flag_group.line,
                "lines": sorted({flag.line for flag in flag_group.flags}),
                "sass": flag_group.images().sass,
                "ptx": flag_group.images().ptx,
                "computed": flag_group.computed,
            }
            for flag_group in project.flag_groups
        ],
        "installation": {"installer": way.installer, "path": way.path, "options": found.options}
        if found.is_as_written and (way := project.installation)
        else None,
        "stale": [each.artifact.path for each in stale(env, project)],
        "code_needs": {
            name: ",".join(dict.fromkeys(u.versions for u in project.uses if u.package == name))
            for name in names
        },
        "plan": found.plan and plan_document(found.plan, usual_shell(env.machine.os)),
        "fix": project_fix
        and {
            "outcome": found.ending,
            "diff": "".join(f"{line}\n" for line in project_fix.diff()),
            "edited": _edited(project_fix),
            "moved": project_fix.stale,
            "left": project_fix.left,
        },
    }
