"""Cuts a build file into statements, each with the conditions that it stands under.

This is lexing only, so a dialect or a slip that a parser would refuse costs at most a statement.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_DOUBLE = r'"(?:\\[\s\S]|[^"\\]){0,4000}"'
_SINGLE = r"'[^'\n]*'"
_TRIPLE = r'''"""[\s\S]*?(?:"""|\Z)|\'\'\'[\s\S]*?(?:\'\'\'|\Z)'''
# `re` keeps some 100 bytes for each turn of a group, so plain characters are taken in runs.
_ONE_LINE = r""""(?:\\[\s\S]|[^"\\\n]+)*"?|'(?:\\[\s\S]|[^'\\\n]+)*'?"""
_SHELL_COMMENTS = rf"{_DOUBLE}|{_SINGLE}|\\.|(?P<gone>(?<![^\s;])#.*)"
_COMMENTS = {
    "shell": _SHELL_COMMENTS,
    "docker": _SHELL_COMMENTS,
    "make": r"(?P<gone>(?<!\\)#(?:[^\\\n]+|\\\r?\n|.)*)",
    "batch": r"(?im)(?P<gone>^[ \t@]*(?:rem\b|::).*)",
    "cmake": rf"{_DOUBLE}|(?P<gone>#\[=*\[[\s\S]*?(?:\]=*\]|\Z)|#.*)",
    # A string that opens a line at the top of a block documents it.
    "python": rf"(?m)(?P<gone>#.*|^[ \t]*[ru]?(?:{_TRIPLE}))|{_TRIPLE}|{_ONE_LINE}",
    "python-code": rf"(?P<gone>#.*|{_TRIPLE}|{_ONE_LINE})",
    "native": rf"{_ONE_LINE}|(?P<gone>//.*|/\*[\s\S]*?(?:\*/|\Z))",
}
_WORDS = rf"""[^\n;&"'=\\]+|{_DOUBLE}|{_SINGLE}|=\([^()]*\)|\\[\s\S]|[^\n;&]"""
_LINES = {
    "shell": rf"(?:\\\r\n|{_WORDS})+",
    "docker": rf"(?:\\\s*\n|{_WORDS})+",
    "make": r"(?:[^\\\n]+|\\\r?\n|.)+",
    "batch": r"(?:[^^\n]+|\^\r?\n|.)+",
    "native": r".+",
}
_BRACKETS = {
    "python": rf"{_TRIPLE}|{_ONE_LINE}|\\\r?\n|[][(){{}}\n]",
    "cmake": rf"{_DOUBLE}|[()\n]",
}
_SHELL_BLOCKS = (
    r"(?:RUN\s+|then\s+|do\s+)?"
    r"(?:(?P<open>if|case)\s|(?P<turn>elif\s|else\b|[\w\"'.*|\[\]-]+\))|(?P<close>fi|esac)\b)"
)
_BLOCKS = {
    "shell": _SHELL_BLOCKS,
    "docker": _SHELL_BLOCKS,
    "make": r"(?P<open>ifn?(?:eq|def))\b|(?P<turn>else)\b|(?P<close>endif)\b",
    "batch": r"(?i)(?P<open>if\b.*\(\s*$)|(?P<turn>\)\s*else\b)|(?P<close>\)\s*$)",
    "cmake": r"(?i)(?:(?P<open>if)|(?P<turn>else(?:if)?)|(?P<close>endif))\s*\(",
    "native": r"#\s*(?:(?P<open>if)|(?P<turn>el)|(?P<close>endif))",
}
_PYTHON_BRANCH = re.compile(r"(if|try)\b|(elif|else|except)\b")
_PRINTS = re.compile(
    r"(?i)(?:then\s+|else\s+|RUN\s+)?[@-]?(?:echo|printf?|message|raise|assert|\$\((?:info|warning"
    r"|error)|warnings\.warn|log(?:ger|ging)?\.\w+)\b"
)


class Branch(NamedTuple):
    start: int
    condition: str
    """With those of the branches before it."""


class Statement(NamedTuple):
    start: int
    text: str
    branches: tuple[Branch, ...]
    """The outermost first."""


def blanked(text: str, language: str) -> str:
    """With spaces for the comments, so that offsets and lines stay."""

    def blank(found: re.Match[str]) -> str:
        if found.lastgroup is None:
            return found[0]
        return "\n".join(" " * len(line) for line in found[0].split("\n"))

    return re.sub(_COMMENTS[language], blank, text)


def statements(plain: str, language: str, *, printing: bool = False) -> Iterator[Statement]:
    """The statements of blanked text, without conditions, and by default without mere prints."""
    walk = _by_indent(plain) if language == "python" else _by_keyword(plain, language)
    return (statement for statement in walk if printing or not _PRINTS.match(statement.text))


def _pieces(plain: str, language: str) -> Iterator[tuple[int, str]]:
    if language in _LINES:
        spans = [found.span() for found in re.finditer(_LINES[language], plain)]
    else:
        spans, start, depth = [], 0, 0
        for token in re.finditer(_BRACKETS[language], plain):
            depth = max(0, depth + (token[0] in "([{") - (token[0] in ")]}"))
            if token[0] == "\n" and not depth:
                spans.append((start, token.start()))
                start = token.end()
        spans.append((start, len(plain)))
    for start, end in spans:
        if text := plain[start:end].lstrip(" \t\r\n\\"):
            yield end - len(text), text.rstrip()


def _by_keyword(plain: str, language: str) -> Iterator[Statement]:
    keyword = re.compile(_BLOCKS[language])
    stack: list[Branch] = []
    guard: tuple[Branch, ...] = ()
    for start, text in _pieces(plain, language):
        found = keyword.match(text)
        role = found.lastgroup if found else None
        if role == "open":
            stack.append(Branch(start, text))
        elif role == "turn" and stack:
            stack[-1] = Branch(start, f"{stack[-1].condition[:400]} {text}")
        elif role == "close" and stack:
            stack.pop()
        elif language == "batch" and text.lower().startswith("if "):
            guard = (Branch(start, text),)
        if language in ("shell", "docker") and text.startswith(("[", "test ")):
            chained = plain[start + len(text) : start + len(text) + 8].lstrip().startswith("&&")
            guard = (Branch(start, text),) if chained else ()
            continue
        if found is None:
            yield Statement(start, text, (*stack[:20], *guard))
        elif role == "turn" and language in ("shell", "docker") and found["turn"][:4] != "elif":
            rest = text[found.end() :].lstrip()
            yield Statement(start + len(text) - len(rest), rest, tuple(stack[:20]))
        guard = ()


def _by_indent(plain: str) -> Iterator[Statement]:
    stack: list[tuple[int, Branch]] = []
    for start, text in _pieces(plain, "python"):
        indent, earlier = start - plain.rfind("\n", 0, start), ""
        while stack and stack[-1][0] >= indent:
            earlier = stack.pop()[1].condition
        found = _PYTHON_BRANCH.match(text)
        if found and "__name__" not in text:
            stack.append((indent, Branch(start, f"{earlier[:400]} {text}" if found[2] else text)))
            # What follows the colon on the same line is the whole branch.
            rest = "" if text.endswith(":") else text.partition(": ")[2]
            start, text = start + len(text) - len(rest), rest
        if text:
            yield Statement(start, text, tuple(branch for _, branch in stack))


def is_quoted(statement: Statement, offset: int) -> bool:
    strings = re.finditer(f"{_DOUBLE}|{_SINGLE}", statement.text)
    return any(found.start() < offset - statement.start < found.end() for found in strings)
