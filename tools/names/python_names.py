"""The dotted names that a wheel's Python modules offer.

A name is a candidate only if a module plainly defines it, and is absent only if the module's code
does not have the word at all. So doubt never makes a removal.
"""

from __future__ import annotations

import json
import re
import subprocess
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

from cudafit.sources.project.imports import imports_in
from cudafit.sources.project.statements import blanked

_DEPTH = 3
_DEFINED = re.compile(r"(?m)^(?:(?:def|class) +([A-Za-z]\w*)|([A-Za-z]\w*) = )")
_STRING = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
_COMPUTES_NAMES = re.compile(r"(?m)^def __getattr__|globals\(\)(?:\[|\.update)|^\s*setattr\(sys")
_ASK = """
import importlib, json, sys, warnings
warnings.simplefilter("ignore")
request = json.load(sys.stdin)
sys.path[:0] = request["path"]
def find(name):
    above, _, last = name.rpartition(".")
    try:
        return getattr(find(above), last) if above else importlib.import_module(name)
    except AttributeError:
        return importlib.import_module(name)
def has(name):
    try:
        find(name)
    except (AttributeError, ImportError, RuntimeError):
        return False
    return True
listed = [m + "." + n for m in request["list"] if has(m) for n in dir(find(m)) if n[0] != "_"]
version = find(request["root"]).__version__
print("\\n" + json.dumps([version, listed + list(filter(has, request["ask"]))]))
"""


def really_import(
    python: str,
    root: str,
    ask: Iterable[str],
    listing: Iterable[str] = (),
    path: Path | None = None,
) -> tuple[str, set[str]]:
    """The package's version, and those of the names and of the listed modules' that it has."""
    request = {"root": root, "ask": [*ask], "list": [*listing], "path": [str(path)] if path else []}
    said = subprocess.check_output([python, "-I", "-c", _ASK], input=json.dumps(request), text=True)
    version, names = json.loads(said.splitlines()[-1])
    return version, set(names)


class Module:
    def __init__(self, name: str, is_package: bool, text: str) -> None:
        self.name, self.is_package, self._text = name, is_package, text

    @cached_property
    def code(self) -> str:
        return blanked(self._text, "python")

    @cached_property
    def words(self) -> set[str]:
        """Without sentences and the paths that it imports from, which bind nothing here."""
        code = re.sub(r"(?m)^ *from [\w. ]+ import", "", self.code)
        code = _STRING.sub(lambda found: "" if " " in found[0] else found[0], code)
        return set(re.findall(r"\w+", code))

    @cached_property
    def computes_names(self) -> bool:
        return "." in self.name and bool(_COMPUTES_NAMES.search(self.code))

    @cached_property
    def imported(self) -> dict[str, list[str]]:
        """Each alias, and the star, with the absolute names that it may stand for."""
        found: dict[str, list[str]] = {}
        for name in (name for each in imports_in(self.code) for name in each.names):
            rest = name.meaning.lstrip(".")
            dots = len(name.meaning) - len(rest)
            above = self.name.split(".")
            above = above[: len(above) - dots + self.is_package] if dots else []
            found.setdefault(name.alias, []).append(_public_path(".".join([*above, rest]), "."))
        return found


def _public_path(path: str, separator: str) -> str:
    """TensorFlow 1.15 to 2.1 keep their modules in tensorflow_core, and forward to it."""
    first, found, rest = path.partition(separator)
    return first.removesuffix("_core") + found + rest


class Modules:
    def __init__(self, wheel: Path, root: str) -> None:
        self._archive, self._root = zipfile.ZipFile(wheel), root
        self._files: dict[str, list[str]] = {}
        self._read: dict[str, Module] = {}
        self._with_stars = cache(self._stars)
        self._bound = cache(self._bindings)
        for member in self._archive.namelist():
            path = _public_path(re.sub(r"^[^/]+\.data/purelib/", "", member), "/")
            if path.endswith((".py", ".pyi", ".so", ".pyd")):
                name = path.partition(".")[0].removesuffix("/__init__").replace("/", ".")
                self._files.setdefault(name, []).append(member)
                while name := name.rpartition(".")[0]:
                    self._files.setdefault(name, [])

    @property
    def names(self) -> set[str]:
        return set(self._files)

    def _module(self, name: str) -> Module:
        if name not in self._read:
            files = self._files[name]
            text = "\n".join(self._archive.read(each).decode("utf-8", "replace") for each in files)
            is_package = not files or any("/__init__." in each for each in files)
            self._read[name] = Module(name, is_package, text.replace("\r", ""))
        return self._read[name]

    def _stars(self, name: str) -> tuple[list[Module], bool]:
        """It and the modules that it takes everything from, and whether that is all it has."""
        names, is_whole = [name], True
        if f"{name}._C._VariableFunctions" in self._files:
            # torch copies these into its own namespace in a loop.
            names.append(f"{name}._C._VariableFunctions")
        for each in names:
            module = self._module(each)
            is_compiled = any(file.endswith((".so", ".pyd")) for file in self._files[each])
            is_whole &= not (module.computes_names or is_compiled)
            for source in (star.removesuffix(".*") for star in module.imported.get("*", ())):
                is_whole &= source in self._files
                names += [source] if source in self._files and source not in names else []
        return [*map(self._module, names)], is_whole or name == self._root

    def _bindings(self, name: str) -> tuple[dict[str, list[str]], set[str]]:
        """What it and its stars import, and all their words."""
        imported: dict[str, list[str]] = {}
        modules, _ = self._with_stars(name)
        for alias, meanings in (pair for module in modules for pair in module.imported.items()):
            imported.setdefault(alias, []).extend(meanings)
        return imported, set().union(*(module.words for module in modules))

    def _inner(self, name: str, part: str) -> list[str]:
        """The modules that an attribute of a module may be."""
        bound = self._bound(name)[0].get(part, ())
        return [each for each in dict.fromkeys((*bound, f"{name}.{part}")) if each in self._files]

    def has(self, dotted: str) -> bool:
        return self._has(self._root, dotted.split(".")[1:])

    def _has(self, name: str, parts: list[str]) -> bool:
        if not parts:
            return True
        _, is_whole = self._with_stars(name)
        inner = self._inner(name, parts[0])
        if inner:
            return any(self._has(each, parts[1:]) for each in inner)
        return not is_whole or parts[0] in self._bound(name)[1]

    def candidates(self, skipped: re.Pattern[str], deep: str = "$^") -> Iterator[str]:
        children: dict[str, list[str]] = {}
        for name in self._files:
            above, _, last = name.rpartition(".")
            children.setdefault(above, []).append(last)
        waiting = [(self._root, self._root)]
        for dotted, name in waiting:
            own = set(children.get(name, ()))
            for module in self._with_stars(name)[0]:
                own.update(found[1] or found[2] for found in _DEFINED.finditer(module.code))
                pairs = module.imported.items() if module.is_package else ()
                own.update(alias for alias, (to, *_) in pairs if to.startswith(f"{self._root}."))
            for part in (each for each in own if each.isidentifier() and each[0] != "_"):
                if not skipped.search(full := f"{dotted}.{part}"):
                    yield full
                    is_entered = full.count(".") < _DEPTH or re.fullmatch(deep, full)
                    inner = self._inner(name, part) if is_entered else []
                    # A module that another merely imports is listed under its own name.
                    waiting += ((full, each) for each in inner[:1] if _is_home(full, each))


def _is_home(dotted: str, module: str) -> bool:
    return re.sub(r"\._api\.v\d|\.api\b", "", module) == dotted
