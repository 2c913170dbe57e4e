"""Adds the includes whose lack a compiler has reported. Newer headers bring fewer others along."""

import posixpath
import re
from collections.abc import Iterator

from cudafit.api.setup.port.patterns import with_include
from cudafit.apply.edits import obstacle_to_editing
from cudafit.catalog.declarations import header_for
from cudafit.model.project_result import Edit
from cudafit.model.text import Saved
from cudafit.sources.project.tree import Tree

_ERROR = re.compile(r"(?m)^[ \t]*(.+?)(?:\(\d+\)|:\d+:\d+): error: (.*)")
# nvcc's wordings, and then gcc's, with every kind of quotation mark made the same.
_UNDECLARED = [
    re.compile(pattern)
    for pattern in (
        r"identifier '(?P<name>\w+)' is undefined",
        r"namespace '(?P<space>\w+)[\w:]*' has no member (?:class )?'(?P<name>\w+)'",
        r"'(?P<name>\w+)' (?:is not a member of|in namespace) '(?P<space>\w+)",
        r"'(?P<name>\w+)' (?:was not declared|has not been declared|does not name a type)",
    )
]
_QUOTES = str.maketrans('"\u2018\u2019', "'''")


def missing_includes(tree: Tree, log: str) -> list[Edit]:
    edits: dict[str, Edit] = {}
    for printed, name, header in dict.fromkeys(_undeclared(log)):
        for path in _meant_by(tree, printed):
            old = tree.data(path)
            text = Saved.of(edits[path].new if path in edits else old).text
            is_editable = not obstacle_to_editing(tree.host.local(tree.root), path)
            if is_editable and (new := with_include(text, header, name)) != text:
                edits[path] = Edit(path, old, Saved.of(old).alike(new))
    return [*edits.values()]


def _undeclared(log: str) -> Iterator[tuple[str, str, str]]:
    """Each file as it is printed, with a name and its header."""
    for path, message in _ERROR.findall(log):
        matches = (pattern.match(message.translate(_QUOTES)) for pattern in _UNDECLARED)
        if found := next(filter(None, matches), None):
            header = header_for(found.groupdict().get("space", ""), found["name"])
            yield from [(path, found["name"], header)] if header else []


def _meant_by(tree: Tree, printed: str) -> list[str]:
    """A relative path starts from a folder that the log does not give."""
    path, sources = posixpath.normpath(printed), tree.of("cuda", "native")
    if posixpath.isabs(path):
        return [each for each in sources if tree.full(each) == path]
    ending = "/" + re.sub(r"^(?:\.\./)+", "", path)
    return [each for each in sources if f"/{each}".endswith(ending)]
