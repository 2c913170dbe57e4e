"""The import statements of a Python file, found by searching, which Python 2 allows too."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from cudafit.catalog.specs import specs

_IMPORT = re.compile(r"import[ \t](?:[ \t]*\([^)]{0,4000}\)|(?:.*\\\r?\n){0,40}.*)")
_BEFORE = re.compile(r"([ \t]*)(?:from[ \t]+(\.+ ?[\w.]*|[\w.]+)[ \t]*)?")
_NAME = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_LOOK_BACK = 600


class Name(NamedTuple):
    full: str
    """It starts with dots if the import is relative."""
    alias: str
    meaning: str
    """What the alias stands for: `import a.b` binds only `a`."""


class Import(NamedTuple):
    offset: int
    line: int
    names: tuple[Name, ...]
    runs: Literal["always", "sometimes", "guarded"]
    """Sometimes in a function or under a condition; guarded where the code expects it to fail."""


@cache
def guard() -> re.Pattern[str]:
    """Matches a condition with which code asks what it has."""
    own = "".join(f"|{spec.version_guard}" for spec in specs() if spec.version_guard)
    return re.compile(
        r"(?i)^(?:try|except)\b|version|_ver\b|hasattr|available|legacy|compat|type_checking"
        rf"|^if (?:0|false):|_(?:m(?:aj|in)or|[lg][te](?![a-z]))|\d_\d|\b(?:is|has)_\w*\d{own}"
    )


def imports_in(text: str) -> Iterator[Import]:
    """Without those in comments and in triple quotes."""
    line, seen, double, single = 1, 0, 0, 0
    for found in _statements(text):
        at = found.start()
        start = text.rfind("\n", 0, at) + 1
        indent, names = _parsed(text[start:at][:200], found[0][7:4000])
        if not names:
            continue
        line += text.count("\n", seen, at)
        double += text.count('"""', seen, at)
        single += text.count("'''", seen, at)
        seen = at
        if double % 2 or single % 2:
            continue
        if not indent:
            yield Import(at, line, names, "always")
        else:
            is_guarded = _is_guarded(text[max(0, start - _LOOK_BACK) : start], indent)
            yield Import(at, line, names, "guarded" if is_guarded else "sometimes")


def _statements(text: str) -> Iterator[re.Match[str]]:
    """`find` skips ahead several times as fast as `re` does."""
    at = 0
    while (at := text.find("import", at)) >= 0:
        if found := _IMPORT.match(text, at):
            yield found
        at = found.end() if found else at + 1


@lru_cache(maxsize=1 << 16)
def _parsed(before: str, listed: str) -> tuple[int, tuple[Name, ...]]:
    """The indent and the names. Prose that starts with the word has none."""
    lead = _BEFORE.fullmatch(before)
    if lead is None:
        return 0, ()
    indent, module, names = len(lead[1]), (lead[2] or "").replace(" ", ""), []
    listed = re.sub(r"#.*|[()\\]", " ", listed).partition(";")[0]
    for part in filter(None, map(str.strip, listed.split(","))):
        if (found := _NAME.fullmatch(part)) is None:
            return 0, ()
        name, alias = found.groups()
        if module:
            full = module + name if module.endswith(".") else f"{module}.{name}"
            names.append(Name(full, alias or name, full))
        else:
            top = name.partition(".")[0]
            names.append(Name(name, alias or top, name if alias else top))
    return indent, tuple(names)


def _is_guarded(before: str, indent: int) -> bool:
    """By the line that opens the block, and for an `else` by the conditions before it."""
    for line in reversed(before.splitlines()):
        code = line.lstrip()
        if not code or code.startswith("#") or len(line) - len(code) >= indent:
            continue
        if code.startswith(("if", "elif", "try", "except")) and guard().search(code):
            return True
        if not code.startswith(("else", "elif")):
            return False
        indent = len(line) - len(code) + 1
    return False
