"""Cuts Python into logical lines, each with what the blocks around it mean for it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from cudafit.sources.project.imports import guard
from cudafit.sources.project.statements import blanked

_MOST_CALLERS = 10
_ASSIGNS = re.compile(r"(\w+) *= *(True|False)?")
_ASKS = re.compile(r"__version__|hasattr\(")
_BLOCK = re.compile(
    r"(?:async )?(?:def +(?P<def>\w+)|(?P<word>if|elif|else|try|except|with|class|for|while)\b)"
)


class Context(NamedTuple):
    is_guarded: bool = False
    """The code has asked what it has, or catches the failure."""
    is_conditional: bool = False
    under_main: bool = False
    in_function: bool = False
    function: str = ""
    """The undecorated function at the top of the module in which it stands."""


class Line(NamedTuple):
    start: int
    text: str
    context: Context


class _Block(NamedTuple):
    indent: int
    inside: Context
    asks: bool = False
    """Its own condition, or that of a branch before it, is a guard."""


def logical_lines(code: str) -> Iterator[Line]:
    """`code` has blanks for its strings and comments."""
    blocks, previous = [_Block(-1, Context())], ""
    answers: set[str] = set()

    def is_guard(text: str) -> bool:
        return bool(guard().search(text)) or not answers.isdisjoint(re.findall(r"\w+", text))

    for start, indent, text in _joined(code):
        closed = None
        while blocks[-1].indent >= indent:
            closed = blocks.pop()
        context = blocks[-1].inside
        if found := _BLOCK.match(text):
            word = found["word"]
            follows = word in ("elif", "else", "except") and closed is not None and closed.asks
            is_test = word in ("if", "elif", "try", "except") and is_guard(text)
            asks = follows or is_test or (word == "with" and "suppress(" in text)
            if found["def"]:
                is_plain = indent == 0 and not previous.startswith("@")
                name = found["def"] if is_plain else context.function
                inside = context._replace(in_function=True, function=name)
            elif word == "if" and "__name__" in text and "==" in text:
                inside = context._replace(under_main=True)
            else:
                is_conditional = context.is_conditional or word in ("if", "elif", "else")
                is_guarded = context.is_guarded or asks
                inside = context._replace(is_guarded=is_guarded, is_conditional=is_conditional)
            blocks.append(_Block(indent, inside, asks))
            # A condition or a default value is worked out even if the block never runs.
            is_head = text.endswith(":") and not asks and word not in ("elif", "else")
            context = context._replace(function=inside.function) if is_head else inside
        elif " if " in text or " and " in text or " or " in text:
            context = context._replace(is_guarded=context.is_guarded or is_guard(text))
        if (flag := _ASSIGNS.match(text)) and (
            (flag[2] and context.is_guarded) or _ASKS.search(text)
        ):
            # A later test of this variable is a guard too.
            answers.add(flag[1])
        yield Line(start, text, context)
        if blocks[-1].asks and re.match(r"(?:.*: )?return\b", text[:300]):
            # What follows an early return is the other branch.
            blocks[-2] = blocks[-2]._replace(inside=blocks[-2].inside._replace(is_guarded=True))
        previous = text


def certain_matches(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """Each with its line. They start in code that no condition or default leaves open."""
    code = blanked(text, "python-code") if pattern.search(text) else ""
    for start, line, context in logical_lines(code):
        is_choice = line.startswith("def ") or re.search(r"\sif\s", line)
        if not (context.is_guarded or context.is_conditional or is_choice):
            for found in pattern.finditer(text, start, start + len(line)):
                if code[found.start()] == text[found.start()]:
                    yield code.count("\n", 0, found.start()) + 1, found


class Callers:
    """Who names each of a module's functions, within that module."""

    def __init__(self, text: str, counts_main: bool) -> None:
        self._text, self._counts_main = text, counts_main

    @cached_property
    def _by_word(self) -> dict[str, set[str]]:
        """An empty name stands for all that is outside a plain function."""
        found = defaultdict(set)
        for start, line, context in logical_lines(blanked(self._text, "python-code")):
            if self._counts_main or not context.under_main:
                # A string may name a function too.
                words = re.findall(r"\w+", self._text[start : start + len(line)])
                for word in words[2:] if words[:1] == ["def"] else words:
                    found[word].add(context.function)
        return found

    def leading_to(self, functions: set[str]) -> frozenset[str]:
        """These and their callers. None of them, if the module's other code leads there."""
        names, seen = list(functions), set(functions)
        for name in names:
            if not name or len(names) > _MOST_CALLERS:
                return frozenset()
            names += self._by_word.get(name, set()) - seen
            seen.update(names)
        return frozenset(names)


def _joined(code: str) -> Iterator[tuple[int, int, str]]:
    """The offset, the indent and the text."""
    start = end = depth = 0
    for line in code.split("\n"):
        end += len(line) + 1
        depth = max(0, depth + sum(map(line.count, "([{")) - sum(map(line.count, ")]}")))
        if end > len(code) or not (depth or line.rstrip().endswith("\\")):
            whole = code[start:end].rstrip()
            if text := whole.lstrip():
                yield start + len(whole) - len(text), len(whole) - len(text), text
            start = end
