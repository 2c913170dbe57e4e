"""Replaces removed Python names, through whatever aliases a file imports them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from cudafit.catalog.facts import api_of
from cudafit.catalog.modules import is_standard
from cudafit.catalog.ports import Port, renames
from cudafit.model.ranges import matches
from cudafit.sources.project.imports import Import, Name, imports_in
from cudafit.sources.project.python_lines import logical_lines
from cudafit.sources.project.python_names import aliases_of
from cudafit.sources.project.statements import blanked

_STATEMENT = re.compile(
    r"(?:from[ \t]+[\w.]+[ \t]*)?import[ \t]*(?:\([^)]*\)|(?:\\\r?\n|[^;\r\n])*)"
)
_DOTTED = re.compile(r"[A-Za-z_][\w.]*")


class _Rename(NamedTuple):
    old: str
    new: str
    row: Port


_Change = tuple[int, int, str]


def renamed(text: str, versions: Mapping[str, str]) -> tuple[str, list[Port]]:
    """Also gives the ports that it used. Code that asks first what it has is left alone."""
    if not any(old.rpartition(".")[2] in text for old in renames()):
        return text, []
    file = _File(text, versions)
    changes = [*file.in_expressions(), *file.in_imports()]
    for start, end, new in sorted(changes, reverse=True):
        text = text[:start] + new + text[end:]
    return text, file.used


class _File:
    def __init__(self, text: str, versions: Mapping[str, str]) -> None:
        self._versions, self._code = versions, blanked(text, "python-code")
        self._line_end = "\r\n" if "\r\n" in text else "\n"
        guarded = (line for line in logical_lines(self._code) if line.context.is_guarded)
        self._guarded = [(line.start, line.start + len(line.text)) for line in guarded]
        self._imports = {each: self._span(each) for each in imports_in(self._code)}
        self._names = [name for each in self._imports for name in each.names]
        self._wanted: dict[str, set[str]] = defaultdict(set)
        """For an alias, the modules to import wherever it is imported."""
        self.used: list[Port] = []

    def _span(self, statement: Import) -> tuple[int, int]:
        line = self._code.rfind("\n", 0, statement.offset) + 1
        found = _STATEMENT.search(self._code, line)
        assert found
        return found.start(), found.start() + len(found[0].rstrip())

    def _rename(self, dotted: str, at: int) -> _Rename | None:
        old, known = dotted, api_of(dotted)
        while old and old not in renames():
            old = old.rpartition(".")[0]
        if not (old and known and (version := self._versions.get(known[1].package))):
            return None
        if matches(version, known[1].versions) or any(a <= at < b for a, b in self._guarded):
            return None
        return _Rename(old, *renames()[old])

    def in_expressions(self) -> Iterator[_Change]:
        for alias, meaning in aliases_of(self._names, self._code).items():
            for found in re.finditer(rf"(?<![\w.]){re.escape(alias)}((?:\.\w+)+)", self._code):
                at, rename = found.start(), self._rename(meaning + found[1], found.start())
                is_import = any(a <= at < b for a, b in self._imports.values())
                is_assigned = re.match(r"[ \t]*=(?!=)", self._code[found.end() :][:20])
                # Where the alias itself is renamed, its import statement does the work.
                if not rename or is_import or is_assigned or len(rename.old) <= len(meaning):
                    continue
                self.used.append(rename.row)
                end = at + len(alias) + len(rename.old) - len(meaning)
                yield at, end, self._spelt(rename.new, alias, meaning)

    def _spelt(self, new: str, alias: str, meaning: str) -> str:
        module = _module_of(new)
        if module == meaning or (module.startswith(f"{meaning}.") and alias != meaning):
            return alias + new.removeprefix(meaning)
        if module and not any(n.full == module and n.meaning == n.alias for n in self._names):
            self._wanted[alias].add(module)
        return new

    def in_imports(self) -> Iterator[_Change]:
        """It is called after `in_expressions`, which finds the modules to add."""
        for statement, (start, end) in self._imports.items():
            indent = self._code[self._code.rfind("\n", 0, start) + 1 : start]
            joiner = self._line_end + indent
            found = [self._rename(name.full, start) for name in statement.names]
            modules = sorted({each for n in statement.names for each in self._wanted[n.alias]})
            lines = [f"import {module}" for module in modules]
            if any(found) or any(map(self._is_gone, statement.names)):
                self.used += (each.row for each in found if each)
                lines += self._statements(statement, found, self._code.startswith("from", start))
                yield start, end, joiner.join(lines)
            elif lines:
                yield start, start, joiner.join([*lines, ""])

    def _is_gone(self, name: Name) -> bool:
        """Whether it is a removed module, and every use of it has been replaced."""
        known = api_of(name.full)
        version = known and self._versions.get(known[1].package)
        if not (known and version and self._wanted[name.alias]):
            return False
        uses = re.finditer(rf"(?<![\w.]){re.escape(name.alias)}((?:\.\w+)+)", self._code)
        return not matches(version, known[1].versions) and all(
            self._rename(name.meaning + each[1], each.start()) for each in uses
        )

    def _statements(
        self, statement: Import, found: list[_Rename | None], is_from: bool
    ) -> Iterator[str]:
        by_module: dict[str, list[str]] = defaultdict(list)
        others = []
        for name, rename in zip(statement.names, found, strict=True):
            new = rename.new + name.full[len(rename.old) :] if rename else name.full
            module, _, last = new.rpartition(".")
            if not rename and self._is_gone(name):
                continue
            if rename and not _module_of(new.removesuffix(".*")):
                others.append(f"{name.alias} = {new}")
            elif is_from and module:
                by_module[module].append(last if last == name.alias else f"{last} as {name.alias}")
            else:
                is_bare = name.alias == name.meaning == new.partition(".")[0]
                others.append(f"import {new}" if is_bare else f"import {new} as {name.alias}")
        yield from (f"from {module} import {', '.join(own)}" for module, own in by_module.items())
        yield from others


def _module_of(new: str) -> str:
    """What must be imported for a replacement; nothing for a builtin or an expression."""
    if not _DOTTED.fullmatch(new):
        return ""
    if "." not in new:
        return new if is_standard(new) else ""
    is_module = is_standard(new.partition(".")[0]) and new.endswith(".abc")
    return new if is_module else new.rpartition(".")[0]
