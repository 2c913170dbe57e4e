"""The cudafit commands that a page of the manual, or a --help text, shows."""

import re
import shlex
from typing import NamedTuple

_FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
_SPAN = re.compile(r"(?<!`)(`+)(?!`)((?:.|\n(?!\n))+?)(?<!`)\1(?!`)")
_SHELLS = ("sh", "bash", "zsh", "fish", "console", "powershell", "yaml", "")
_OPERATOR = re.compile(r"[|&;<>()]+")
_PROGRAM = re.compile(r"(.*(bin/|Scripts\\))?cudafit")


class Shown(NamedTuple):
    words: tuple[str, ...]
    """Those after the program's name."""
    in_prose: bool


def in_page(text):
    for language, block in _FENCE.findall(text):
        if language in _SHELLS:
            lines = block.replace("\\\n", " ").splitlines()
            for line in lines[:1] if language == "console" else lines:
                yield from (Shown(words, False) for words in _calls(line))
    # Sample output names commands too, in backticks.
    for _, span in _SPAN.findall(re.sub(r"(?m)^ *```.*$", "", text)):
        yield from (Shown(words, True) for words in _calls(span))


def in_help(text):
    """`text` is a command's docstring."""
    prose, _, examples = text.partition("Examples:\n")
    return in_page(f"{prose}\n```sh\n{examples}\n```")


def _calls(line):
    if not re.search(r"\bcudafit(\s|$)", line):
        return
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.escape = True, ""
    try:
        tokens = list(lexer)
    except ValueError:
        # As an unknown command it fails its own test, and not the collection of all.
        tokens = ["cudafit", line]
    segments = [[]]
    for word in tokens:
        if _OPERATOR.fullmatch(word):
            # The 2 of 2>&1 is no argument.
            if word.startswith(">") and segments[-1][-1:] == ["2"]:
                segments[-1].pop()
            segments.append([])
        else:
            segments[-1].append(word)
    for words in segments:
        place = next((n for n, word in enumerate(words) if _PROGRAM.fullmatch(word)), None)
        # As the last word it is only a name, as in `cd cudafit` and `import cudafit`.
        if place == 0 or (place and words[place + 1 :]):
            yield tuple(words[place + 1 :])


def runs_in(text):
    """Each run that a page shows: its command line, and a pattern in which ... is any lines."""
    for language, block in _FENCE.findall(text):
        if language == "console":
            command, *lines = block.splitlines()
            parts = ("(?:.*\n)*" if line == "..." else f"{re.escape(line)}\n" for line in lines)
            yield command.removeprefix("$ "), re.compile("".join(parts))
