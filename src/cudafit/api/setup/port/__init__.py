"""Applies the catalog's ports to a project's files, in memory."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from cudafit.api.setup.port.names import renamed
from cudafit.api.setup.port.patterns import rewritten
from cudafit.apply.edits import obstacle_to_editing
from cudafit.catalog.ports import Language, Port, can_be_ported, ports
from cudafit.model.api_use import ApiUse
from cudafit.model.project import Project
from cudafit.model.project_result import Edit
from cudafit.model.project_setup import Porting
from cudafit.model.ranges import matches
from cudafit.model.text import Saved
from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.native_names import defines
from cudafit.sources.project.tree import Tree, is_aside

_BUILDS = re.compile(r"nvcc|[gc]\+\+|\bmake\b|setup\.py")


def unmet_uses(project: Project, versions: Mapping[str, str]) -> list[ApiUse]:
    known = (use for use in project.uses if use.package in versions)
    return [use for use in known if not matches(versions[use.package], use.versions)]


def is_portable(use: ApiUse) -> bool:
    return not use.is_asserted and can_be_ported(use.locations[0].text)


def port(
    tree: Tree, project: Project, versions: Mapping[str, str], earlier: Sequence[Edit] = ()
) -> Porting:
    """`versions` has those of the packages, the toolkit and Python. `earlier` edits come first."""
    unmet = unmet_uses(project, versions)
    rows = [row for row in ports() if row.pattern and _applies(row, versions, unmet)]
    rows = [row for row in rows if not _is_defined_here(row, tree)]
    edits = {edit.path: edit for edit in earlier}
    reasons: dict[str, list[str]] = defaultdict(list)
    left = [_left(use, versions) for use in unmet if not is_portable(use)]
    for path, languages in _files(tree, project):
        if not (text := text_again(tree, path)):
            continue
        before = text = Saved.of(edits[path].new).text if path in edits else text
        used: list[Port] = []
        if "python" in languages:
            text, used = renamed(text, versions)
        for row in rows:
            language = next((each for each in row.languages if each in languages), None)
            if language and (new := rewritten(text, row, language)) != text:
                text, used = new, [*used, row]
        if text == before:
            continue
        if obstacle := obstacle_to_editing(tree.host.local(tree.root), path):
            left.append(f"{path} is left as it is: {obstacle}.")
            continue
        old = tree.data(path)
        edits[path] = Edit(path, old, Saved.of(old).alike(text))
        for summary in dict.fromkeys(row.summary for row in used):
            reasons[summary].append(path)
    own = tuple((summary, tuple(paths)) for summary, paths in reasons.items())
    return Porting(tuple(edits.values()), own, tuple(left))


def _applies(row: Port, versions: Mapping[str, str], unmet: Sequence[ApiUse]) -> bool:
    if row.package not in versions or not matches(versions[row.package], row.versions):
        return False
    names = (use.locations[0].text for use in unmet)
    return not row.only_with_uses or any(re.fullmatch(row.ports, name) for name in names)


def _is_defined_here(row: Port, tree: Tree) -> bool:
    """A project that was ported by hand often has its own macro of the old name."""
    if "native" not in row.languages or not row.ports:
        return False
    texts = (text_again(tree, path) for path in tree.of("cuda", "native"))
    pattern = re.compile(rf"\b(?:{row.ports})\b")
    return any(defines(text, name) for text in texts for name in _found(pattern, text))


def _found(pattern: re.Pattern[str], text: str) -> set[str]:
    return {found[0] for found in pattern.finditer(text)}


def _files(tree: Tree, project: Project) -> Iterator[tuple[str, tuple[Language, ...]]]:
    setting_flags = {*project.builders, *(each.path for each in project.run_time_builds)}
    for path in tree.of("python"):
        is_build = project.compiles and (
            path in setting_flags or "setup" in path.rpartition("/")[2]
        )
        if not is_aside(path):
            yield path, ("python", "python-build") if is_build else ("python",)
    if not project.compiles:
        return
    scripts = [path for path in tree.of("shell") if _BUILDS.search(text_again(tree, path))]
    kinds: dict[Language, list[str]] = {"native": tree.of("cuda", "native"), "shell": scripts}
    kinds |= {"make": tree.of("make"), "cmake": tree.of("cmake")}
    for language, paths in kinds.items():
        yield from ((path, (language,)) for path in paths if not is_aside(path))


def _left(use: ApiUse, versions: Mapping[str, str]) -> str:
    first, instead = use.locations[0], f"; {use.instead}" if use.instead else ""
    verb = "asserts" if use.is_asserted else f"uses {first.text}, which needs"
    there = f"{use.package}{use.versions}, and gets {versions[use.package]}"
    others = "".join(f" So does {each}." for each in use.locations[1:])
    return f"{first} {verb} {there}{instead}.{others}"
