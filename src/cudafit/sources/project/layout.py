"""How a flag is written, and so how another target could be written beside it."""

import re

from msgspec.structs import replace

from cudafit.model.project import Flag
from cudafit.sources.project.statements import is_quoted
from cudafit.sources.project.variables import Expanded

_QUOTES = ("'", '"')
_APPEND = r"""[\w.]+\.append\(["']"""
_APPENDED = re.compile(
    rf"""(?P<joiner>\r?\n[ \t]*)(?:{_APPEND}-gencode["']\)\s*{_APPEND}(?=arch)|{_APPEND}(?=-gen))"""
)


def laid_out(flag: Flag, plain: str, language: str, home: Expanded) -> Flag:
    """`home` is the statement in which it is written."""
    if flag.form == "fixed":
        return flag
    if re.search(r"\s--?(?:ptx|cubin)\b", home.statement.text):
        return replace(flag, form="value")
    if language == "python" and (lines := _appended(flag, plain)):
        return lines
    if flag.form == "value":
        return flag
    text, before = plain[flag.start : flag.end], plain[flag.start - 1 : flag.start]
    is_flag = text.startswith("-")
    if is_flag and len(re.findall("['\"]", text)) % 2:
        # A quote that opens inside the flag closes just after it.
        closing = re.match(r"""\\?["']""", plain[flag.end : flag.end + 2])
        if closing is None or (
            before in _QUOTES and plain[flag.end + closing.end() :][:1] != before
        ):
            return replace(flag, form="value")
        flag = replace(flag, end=flag.end + closing.end())
    alone = before in _QUOTES and plain[flag.end : flag.end + 1] == before
    lead = plain[max(0, flag.start - 200) : flag.start - alone].rstrip()[-1:]
    if language == "python":
        if (is_flag and alone) or (flag.joiner == " " and lead in "[,(" and not is_flag):
            wide = replace(flag, start=flag.start - alone, end=flag.end + alone, joiner=", ")
            return wide if lead in "[," else replace(flag, form="value")
        return flag if is_quoted(home.statement, flag.start) else replace(flag, form="value")
    if is_flag and alone and lead != "=" and home.assigns != "CMAKE_CUDA_FLAGS":
        return replace(flag, start=flag.start - 1, end=flag.end + 1)
    if language == "cmake" and is_flag and before not in ' \t\n("':
        return replace(flag, form="value")
    if is_quoted(home.statement, flag.start) or language in ("batch", "native"):
        return flag
    if language == "make" and home.assigns:
        # A make recipe would pass the semicolon to the shell, and quotes would stay in the value.
        return replace(flag, form="value") if flag.joiner == ";" else flag
    splits = flag.joiner == ";" or (flag.joiner == " " and before == "=")
    return replace(flag, quote='"') if splits else flag


def _appended(flag: Flag, plain: str) -> Flag | None:
    """Where each -gencode is appended by lines of its own, those lines are what is repeated."""
    closing = re.match(r"""["']\)(?=[ \t]*\r?\n)""", plain[flag.end : flag.end + 200])
    for found in _APPENDED.finditer(plain, max(0, flag.start - 300), flag.start + 4):
        if closing and found.end() == flag.start:
            start, end = found.end("joiner"), flag.end + closing.end()
            return replace(flag, start=start, end=end, form="item", joiner=found["joiner"])
    return None
