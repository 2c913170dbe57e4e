"""Finds the headers and names in a C++ or CUDA file that only some releases have."""

import re
from collections.abc import Collection, Iterator
from functools import cache

from cudafit.catalog.facts import Api, apis, source_pattern
from cudafit.sources.project.statements import blanked
from cudafit.sources.project.tree import line_at

_INCLUDE = re.compile(r"""include[ \t]*["<]([^">\n]{1,300})""")
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#[ \t]*(if|el|endif)((?:.*\\\r?\n){0,40}.*)")
_STRING = re.compile(r'"(?:\\.|[^"\\\n]+)*"?')
_ABOUT_VERSIONS = re.compile(r"(?i)version|_ver\b|_ver_|_m(?:aj|in)or|_ARCH|has_include|legacy|old")
_DEFINED = r"(?:def|[ (]*(?:defined)?)[ (]*"
_FOR_CUDA = re.compile(
    rf"{_DEFINED}(?:\w*(?:CUDA|GPU|CUDACC|NVCC)_*|__cplusplus|1)[ )]*(?:\|\|.*)?"
)
_NOT_FOR_CUDA = re.compile(rf"{_DEFINED}(?:\w*(?:ROCM|HIP|CPU_ONLY|NO_CUDA)\w*|0)[ )]*")
_NEGATED = re.compile(r"ndef|[ (]*!")


def includes_in(text: str) -> list[str]:
    # No pattern has to cross what follows the last one, which is most of a file.
    last = text.rfind("include")
    return _INCLUDE.findall(text, 0, last + 400) if last >= 0 else []


def plain_includes(text: str, defined: Collection[str]) -> Iterator[tuple[str, int]]:
    """Each with its line, if an ordinary build for CUDA reads it."""
    plain = blanked(text, "native")
    left_out = [*_left_out(plain, defined)]
    for found in _INCLUDE.finditer(plain):
        if not any(start <= found.start() < end for start, end in left_out):
            yield found[1], line_at(plain, found.start())


@cache
def _stems() -> dict[str, re.Pattern[str]]:
    """Thousands of names start in a few ways, and `re` is quick to find a literal start."""
    stems = {name[:3] if name[:3].islower() else name[:2] for name in apis("symbol")}
    return {stem: re.compile(rf"{stem}(?<!\w{stem})\w*(?:::\w+)?") for stem in sorted(stems)}


@cache
def _structs() -> frozenset[str]:
    return frozenset(name.partition(".")[0] for name in apis("field"))


def seeming_names(text: str, includes: list[str]) -> set[str]:
    """With any that stand in comments and strings, or under guards."""
    return {name for _, name, _ in _spots(text)} | (apis("header").keys() & includes)


def _spots(code: str) -> Iterator[tuple[int, str, Api]]:
    symbols = apis("symbol")
    for pattern in (pattern for stem, pattern in _stems().items() if stem in code):
        yield from (
            (m.start(), m[0], symbols[m[0]]) for m in pattern.finditer(code) if m[0] in symbols
        )
    for name, row in apis("pattern").items():
        if row.sign in code and not (row.unless_in_file and row.unless_in_file in code):
            matches = source_pattern(row.pattern).finditer(code)
            yield from ((found.start(), name, row) for found in matches)
    for struct in (struct for struct in _structs() if struct in code):
        variables = set(re.findall(rf"\b{struct}[ *&]+(\w+)", code))
        for found in re.finditer(r"(?<![\w.>])(\w+)(?:\[\w+\])?(?:\.|->)(\w+)", code):
            if found[1] in variables and (name := f"{struct}.{found[2]}") in apis("field"):
                yield found.start(), name, apis("field")[name]


def name_uses(text: str, is_header: bool) -> Iterator[tuple[str, Api, int]]:
    """Each name with its row and line, if an ordinary build for CUDA compiles it."""
    plain = blanked(text, "native")
    code = _STRING.sub(lambda found: " " * len(found[0]), plain)
    included = (found for found in _INCLUDE.finditer(plain) if found[1] in apis("header"))
    spots = [*_spots(code), *((m.start(), m[1], apis("header")[m[1]]) for m in included)]
    left_out = [*_left_out(plain), *(() if is_header else _unused_macros(code))]
    left_out.sort(reverse=True)
    for at, name, row in sorted(spots):
        while left_out and left_out[-1][1] <= at:
            left_out.pop()
        if not (left_out and left_out[-1][0] <= at):
            yield name, row, line_at(plain, at)


def defines(text: str, name: str) -> bool:
    """Whether the file has its own macro, type or function of that name, as ports often do."""
    word = re.escape(name)
    return name in text and bool(
        re.search(
            rf"(?m)#[ \t]*define[ \t]+{word}\b|\b(?:struct|class|using)\s+{word}\s*[{{=]"
            rf"|^[ \t]*typedef\b[^;\n]{{0,200}}\b{word}\s*;"
            rf"|\b{word}\s*\([^;{{}}()]{{0,400}}\)\s*\{{",
            text,
        )
    )


def _left_out(plain: str, defined: Collection[str] = ()) -> Iterator[tuple[int, int]]:
    """The spans that a test of versions, or a switch that may be off, decides about."""
    opened: list[tuple[int, bool | None]] = []
    for found in _DIRECTIVE.finditer(plain):
        kind, condition = found[1], found[2].strip()
        start, holds = opened.pop() if kind != "if" and opened else (0, True)
        if not holds:
            yield start, found.start()
        if kind == "if":
            is_set = re.sub(_DEFINED, "", condition, count=1).strip(" )") in defined
            opened.append((found.start(), is_set or _holds(condition)))
        elif kind == "el":
            opened.append((found.start(), (holds is False and condition == "se") or None))


def _holds(condition: str) -> bool | None:
    if len(condition) > 300 or (_ABOUT_VERSIONS.search(condition) and not _is_guard(condition)):
        return None
    negated = _NEGATED.match(condition)
    rest = condition[negated.end() :] if negated else condition
    if _NOT_FOR_CUDA.fullmatch(rest):
        return bool(negated)
    if _FOR_CUDA.fullmatch(rest):
        return not negated
    return _is_guard(condition) or None


def _is_guard(condition: str) -> bool:
    """An include guard spans the file and chooses nothing."""
    return bool(re.fullmatch(r"(?i)ndef\s+\w+(?:_(?:h|hpp|cuh|included?|kernels?)_*|_)", condition))


def _unused_macros(code: str) -> Iterator[tuple[int, int]]:
    macros = re.finditer(r"#[ \t]*define[ \t]+(\w+)(?:.*\\\r?\n){0,200}.*", code)
    for found in [*macros][:200]:
        if code.count(found[1]) == 1:
            yield found.span()
