"""Finds the names in a Python file that only some releases of a package have.

A file is first searched as it is, which is quick; only one that seems to matter is lexed.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from cudafit.catalog.facts import Api, api_of, apis, modules_with_apis, packages_by_module
from cudafit.catalog.libraries import library_keywords, library_modules, library_names
from cudafit.sources.project.imports import Import, Name, imports_in
from cudafit.sources.project.python_lines import Context, logical_lines
from cudafit.sources.project.statements import blanked
from cudafit.sources.project.tree import line_at

_MOST_ALIASES = 50
_MOST_NAMES = 200
_LONGEST_CALL = 5000
_IN_CALL = re.compile(r"[][(){}]|(?<![\w.])(\w+) *=(?!=)")
_SETS_MODULE = re.compile(
    r"""sys\.modules(?:\[|\.setdefault\()\s*["']([\w.]+)["']\s*(?:\] *= |,)"""
)
_SETS_ATTRIBUTE = re.compile(r"""setattr\(\s*([\w.]+),\s*["'](\w+)["']""")
_ASKS_FOR = re.compile(r"""(?:has|get)attr\([^,\n]{0,200},\s*["'](\w+)["']""")


class NameUse(NamedTuple):
    name: str
    row: Api
    line: int
    context: Context


@cache
def followed_modules() -> dict[str, str]:
    """Each top-level module whose names are known, with its package."""
    return packages_by_module() | library_modules()


@cache
def _known(name: str) -> tuple[str, Api] | None:
    """The longest known name that a dotted name starts with, and its row."""
    if not (names := library_names(name.partition(".")[0])):
        return api_of(name)
    while name and name not in names:
        name = name.rpartition(".")[0]
    return (name, names[name]) if name else None


@cache
def _holds_names(module: str) -> bool:
    return module in modules_with_apis() or module in _holders(module.partition(".")[0])


@cache
def _holders(top: str) -> frozenset[str]:
    parts = {(*name.split(".")[:-1],) for name in library_names(top)}
    return frozenset(".".join(each[: end + 1]) for each in parts for end in range(len(each)))


def followed(imports: Iterable[Import]) -> list[Name]:
    known = followed_modules()
    return [n for each in imports for n in each.names if n.full.partition(".")[0] in known]


def aliases_of(names: Iterable[Name], code: str) -> dict[str, str]:
    """Those that have one meaning throughout the file."""
    meanings: dict[str, set[str]] = {}
    for name in names:
        meanings.setdefault(name.alias, set()).add(name.meaning)
    assigned = set(re.findall(r"(?m)^[ \t]*(\w+) *= ", code))
    plain = ((alias, own) for alias, (own, *others) in meanings.items() if not others)
    known = ((alias, own) for alias, own in plain if own.partition(".")[0] in followed_modules())
    return {alias: own for alias, own in known if alias not in assigned}


def seeming_names(text: str, names: list[Name]) -> set[str]:
    """With any that stand in comments and strings, or under guards."""
    dotted = {name.full for name in names}
    for module, pattern in _searches([(name.alias, name.meaning) for name in names]):
        dotted.update(map(module.__add__, set(pattern.findall(text))))
    found = {known[0] for known in map(_known, dotted) if known}
    for _, name, _ in _keywords(text, names):
        found.add(name)
    return found | {name for name, _ in _attributes(names) if name in text}


def defined_names(text: str, names: list[Name]) -> Iterator[str]:
    """Those that the file puts back, as in `np.float = float`."""
    yield from _SETS_MODULE.findall(text)
    meanings = {name.alias: name.meaning for name in names}
    for module, pattern in _searches(meanings.items()):
        for found in pattern.finditer(text):
            if re.match(r" *=(?!=)", text[found.end() : found.end() + 20]):
                yield module + found[1]
    for owner, attribute in _SETS_ATTRIBUTE.findall(text):
        alias, dot, rest = owner.partition(".")
        yield f"{meanings.get(alias, alias)}{dot}{rest}.{attribute}"


def name_uses(text: str) -> Iterator[NameUse]:
    """Leaves out comments, strings, and code that asks first what it has."""
    code = blanked(text, "python-code")
    imports = list(imports_in(code))
    aliases = aliases_of((name for each in imports for name in each.names), code)
    named = [(each.offset, name.full) for each in imports for name in followed([each])]
    for module, pattern in _searches(aliases.items()):
        named += ((found.start(), module + found[1]) for found in pattern.finditer(code))
    spots = [(at, *known) for at, name in named if (known := _known(name))]
    for name, row in _attributes(followed(imports)):
        matches = re.finditer(rf"(?<!self)\.{name}\b(?! *= )", code)
        spots += ((found.start(), name, row) for found in matches)
    spots += _keywords(code, followed(imports))
    asked = set(_ASKS_FOR.findall(text))
    spots = sorted(
        (spot for spot in spots if spot[1].rpartition(".")[2] not in asked), reverse=True
    )
    for start, line, context in logical_lines(code) if spots else ():
        while spots and spots[-1][0] < start + len(line):
            at, name, row = spots.pop()
            # Code that offers something new as a choice still runs on what is older.
            is_optional = context.is_conditional and row.versions.startswith(">")
            if not (context.is_guarded or is_optional):
                yield NameUse(name, row, line_at(code, at), context)


def _keywords(code: str, names: list[Name]) -> Iterator[tuple[int, str, Api]]:
    """Each argument that a library's later releases refuse, with where it stands."""
    for name in names[:_MOST_NAMES]:
        for pattern, row in _calls(name.alias, name.meaning):
            for call in pattern.finditer(code):
                given = (a for a in keywords_of_call(code, call.end()) if a[1] in row.names.split())
                yield from ((each.start(), f"{row.under}({each[1]}=)", row) for each in given)


@cache
def _calls(alias: str, meaning: str) -> list[tuple[re.Pattern[str], Api]]:
    """How each callable with such arguments is called through this alias."""
    rows = library_keywords(meaning.partition(".")[0])
    own = (row for row in rows if f"{row.under}.".startswith(f"{meaning}."))
    called = ((re.escape(alias + row.under.removeprefix(meaning)), row) for row in own)
    return [(re.compile(rf"{text}(?<![\w.]{text})\("), row) for text, row in called]


def keywords_of_call(code: str, start: int) -> Iterator[re.Match[str]]:
    """The keywords of one call, without those of the calls inside it."""
    depth = 0
    for found in _IN_CALL.finditer(code, start, start + _LONGEST_CALL):
        if not found[1]:
            depth += 1 if found[0] in "([{" else -1
        if depth < 0:
            return
        if found[1] and depth == 0:
            yield found


def _attributes(names: list[Name]) -> list[tuple[str, Api]]:
    return _attributes_of(frozenset([name.full.partition(".")[0] for name in names]))


@cache
def _attributes_of(modules: frozenset[str]) -> list[tuple[str, Api]]:
    packages = {followed_modules()[module] for module in modules}
    return [(name, row) for name, row in apis("attribute").items() if row.package in packages]


def _searches(aliases: Iterable[tuple[str, str]]) -> list[tuple[str, re.Pattern[str]]]:
    """Each module that holds known names, with a pattern for what is taken through its alias."""
    own = [pair for pair in dict.fromkeys(aliases) if _holds_names(pair[1])]
    return [(module, _through(alias)) for alias, module in own[:_MOST_ALIASES]]


@cache
def _through(alias: str) -> re.Pattern[str]:
    """It starts with the literal name, which lets `re` skip ahead."""
    return re.compile(rf"{re.escape(alias)}(?<![\w.]{re.escape(alias)})(\.[\w.]{{1,200}})")
