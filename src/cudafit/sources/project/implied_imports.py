"""Modules that a program needs because of an argument that it gives to a library."""

import re
from collections.abc import Iterator

from cudafit.catalog.libraries import implied_imports
from cudafit.model.evidence import Location
from cudafit.sources.project.python_lines import certain_matches
from cudafit.sources.project.reach import Reach
from cudafit.sources.project.tree import Tree
from cudafit.sources.project.usage import Usage

_MOST_PROGRAMS = 20


def implied_modules(tree: Tree, usage: Usage, reach: Reach) -> Iterator[Location]:
    """Those of the programs that the README names. Each text is a module."""
    programs = sorted(path for path in reach.entries.documented if path in usage.packages)
    texts = {path: usage.text(tree, path) for path in programs[:_MOST_PROGRAMS]}
    for row in implied_imports():
        pattern = re.compile(rf"""\b{re.escape(row.keyword)} ?= ?["']{re.escape(row.value)}["']""")
        found = (
            Location(path, line, row.imports)
            for path, text in texts.items()
            for line, _ in certain_matches(text, pattern)
        )
        if first := next(found, None):
            yield first
