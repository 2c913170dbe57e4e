"""Quoting and variables in each shell. Whatever a word holds, it stays one word of text."""

import re
import shlex
from collections.abc import Iterable

from cudafit.model.action import SetVariable
from cudafit.model.machine import Os
from cudafit.model.plan import Shell
from cudafit.model.windows_words import quoted_for_cmd

# PowerShell splits a bare word at commas, and one like -name.more at its dot or colon.
_BARE_IN_POWERSHELL = re.compile(r"(?!-[^\d-].*[.:])[\w./:\\+=-]+", re.ASCII)


def usual_shell(os: Os | None) -> Shell:
    return "powershell" if os == "windows" else "posix"


def quoted(word: str, shell: Shell) -> str:
    if shell == "posix":
        return shlex.quote(word)
    if shell == "cmd":
        return quoted_for_cmd(word)
    if _BARE_IN_POWERSHELL.fullmatch(word):
        return word
    return "'" + re.sub("['\u2018-\u201b]", lambda quote: quote[0] * 2, word) + "'"


def line(words: Iterable[str], shell: Shell) -> str:
    program, *rest = (quoted(word, shell) for word in words)
    call = ["&"] if shell == "powershell" and program[0] == "'" else []
    return " ".join([*call, program, *rest])


def remark(text: str, shell: Shell) -> str:
    """A comment for a manual step, which does nothing if it is pasted with the commands."""
    return f"{'rem' if shell == 'cmd' else '#'} {text}"


def assignment(name: str, value: str, shell: Shell) -> str:
    if shell == "posix":
        return f"export {name}={quoted(value, shell)}"
    if shell == "powershell":
        return f"$env:{name} = {_text(value)}"
    return _set(name, value)


def _set(name: str, value: str, then: str = "") -> str:
    """`then` is cmd's own text. Within quotes it cannot escape a %, and outside them it can."""
    if "%" in value or '"' in value:
        return f"set {name}=" + re.sub(r'[%"^&|<>()]', r"^\g<0>", value) + then
    return f'set "{name}={value}{then}"'


def edit(change: SetVariable, shell: Shell, current: str | None, prefix: str) -> str:
    """`current` is its value, where known. `prefix` is shell text for the environment's folder."""
    name = change.name
    if not change.first:
        return _without(change, shell, current or "")
    if shell == "powershell":
        return f"$env:{name} = {_text(';'.join(change.first) + ';')} + $env:{name}"
    if shell == "cmd":
        return _set(name, ";".join(change.first), f";%{name}%")
    start = f"{prefix}/" if change.inside else ""
    value = ":".join(start + shlex.quote(entry) for entry in change.first)
    if change.option:
        return f"export {name}={change.option}{value}"
    # An empty entry would stand for the working folder.
    return f'export {name}={value}"${{{name}:+:${name}}}"'


def _without(change: SetVariable, shell: Shell, current: str) -> str:
    name, posix = change.name, shell == "posix"
    entries = re.split(r"[\s:]+" if name == "LD_PRELOAD" else "[:;]" if posix else ";", current)
    kept = [entry for entry in entries if entry and entry not in change.remove]
    if change.remove and kept:
        return assignment(name, (":" if posix else ";").join(kept), shell)
    if shell == "powershell":
        return f"Remove-Item Env:{name}"
    return f"unset {name}" if posix else f'set "{name}="'


def _text(value: str) -> str:
    word = quoted(value, "powershell")
    return word if word.startswith("'") else f"'{word}'"
