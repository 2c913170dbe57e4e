"""Rewrites what a port's pattern matches, outside comments. The layout stays."""

import re

from cudafit.catalog.facts import source_pattern
from cudafit.catalog.ports import Language, Port
from cudafit.sources.project.statements import blanked

_INCLUDE_LINE = re.compile(r"(?m)^[ \t]*#[ \t]*(include|if|endif).*\n")
_NATIVE_STRING = re.compile(r'(?m)^[ \t]*#[ \t]*include.*|("(?:\\.|[^"\\\n])*")')


def rewritten(text: str, row: Port, language: Language) -> str:
    pattern = source_pattern(row.pattern)
    code = _code(text, language)
    matches = [*pattern.finditer(code)]
    if not (matches and re.match(row.in_files, code)):
        return text
    line_end = "\r\n" if "\r\n" in text else "\n"
    for found in reversed(matches):
        new = _expanded(row.becomes.replace(r"\n", line_end), found, text)
        # A header may be replaced by one that the file includes already.
        new = "" if new.startswith("#include") and new in code else new
        text = text[: found.start()] + new + text[found.end() :]
    if row.include and row.include not in code:
        at = _after_includes(code[: matches[0].start()])
        text = f"{text[:at]}#include <{row.include}>{line_end}{text[at:]}"
    return text


def with_include(text: str, header: str, name: str) -> str:
    """Above the first use of the name, if the file has one and lacks the header."""
    code = _code(text, "native")
    if f"<{header}>" in code or not (used := re.search(rf"\b{name}\b", code)):
        return text
    at, line_end = _after_includes(code[: used.start()]), "\r\n" if "\r\n" in text else "\n"
    return f"{text[:at]}#include <{header}>{line_end}{text[at:]}"


def _code(text: str, language: Language) -> str:
    """With blanks for what is not code, so that offsets stay."""
    if language == "native":
        plain = blanked(text, language)
        return _NATIVE_STRING.sub(
            lambda found: " " * len(found[0]) if found[1] else found[0], plain
        )
    return blanked(
        text, {"python": "python-code", "python-build": "python"}.get(language, language)
    )


def _expanded(template: str, found: re.Match[str], text: str) -> str:
    """The groups are taken from the text itself, since the match has blanks for its strings."""

    def group(reference: re.Match[str]) -> str:
        if reference[0] == r"\\":
            return "\\"
        start, end = found.span(int(reference[1] or reference[2]))
        return text[start:end]

    return re.sub(r"\\(\d)|\\g<(\d)>|\\\\", group, template)


def _after_includes(code: str) -> int:
    """The end of the last include that is not inside a condition which has closed since."""
    ends = [0]
    for found in _INCLUDE_LINE.finditer(code):
        if found[1] == "if":
            ends.append(ends[-1])
        elif found[1] == "include":
            ends[-1] = found.end()
        elif len(ends) > 1:
            ends.pop()
    return ends[-1]
