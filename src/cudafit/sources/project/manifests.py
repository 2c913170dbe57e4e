"""What a repository's requirement files, package metadata and lock files say that it needs."""

from __future__ import annotations

import ast
import configparser
import json
import posixpath
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from cudafit.catalog.packages import is_watched
from cudafit.model.package import normalised
from cudafit.model.project import Demand, Location, Manifest
from cudafit.sources.project.tree import Tree, is_side, line_at
from cudafit.sources.requirements import INCLUDE, NOT_A_NAME, entries, not_carried

_Kind = Literal["requirements", "metadata", "environment", "lock"]
_INDEX = re.compile(r"(?:(-i|--index-url|--extra-index-url)|-f|--find-links)[ =]*(\S+)")
_FOR_OTHERS = re.compile(r"(?i)dev|test|doc|lint|cpu|mac|rocm|optional|extra|build|\bci\b")
_CONDA = re.compile(r"(?:[\w/-]+::)?([\w.-]+)\s*(?:(==?|\s)\s*(\d[\w.*]*)(?:[= ].*)?|([<>!~].*))?")
_PIN = re.compile(
    r"""(?i)(?:torch|tensorflow|jax|cupy|onnxruntime|cuda)[\w-]{0,20} ?[=<~]=? ?["'^]{0,2}\d"""
)
_CONDA_NAMES = {
    "pytorch": "torch",
    "pytorch-gpu": "torch",
    "keras-gpu": "keras",
    "cudatoolkit": "cuda",
    "pytorch-cuda": "cuda",
    "cuda-toolkit": "cuda",
    "cuda-version": "cuda",
}
_MOST_DEMANDS = 2000
MACHINE = ("python", "cuda", "cudnn")
"""Demands that are not for pip."""
# The parser takes about a second over this much.
_MOST_YAML = 256 << 10


class Unparsable(Exception):
    pass


def demand(text: str, path: str, line: int | None) -> Demand | None:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    location = Location(path, line, text)
    return (
        None
        if requirement.url
        else Demand(normalised(requirement.name), str(requirement.specifier), location)
    )


def from_conda(spec: str) -> str | None:
    """In pip's syntax. Only what bears on GPU work, since conda has other names for the rest."""
    found = _CONDA.fullmatch(spec.strip())
    name = found and _CONDA_NAMES.get(found[1].lower(), found[1].lower())
    if not (found and name and (name in MACHINE or is_watched(name))):
        return None
    return f"{name}=={found[3].rstrip('.*')}.*" if found[3] else name + (found[4] or "")


def load_yaml(text: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if len(text) > _MOST_YAML:
        raise Unparsable("it is over the limit of 256 KB for YAML")

    try:
        # The base loader builds strings, lists and mappings only, whatever the tags say.
        return YAML(typ="base", pure=True).load(text)
    except (YAMLError, RecursionError) as error:
        raise Unparsable("it is not valid YAML") from error


def part(tree: Any, *keys: str) -> Any:
    for key in keys:
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _strings(value: Any) -> list[str]:
    items = value.split("\n") if isinstance(value, str) else value
    listed = items if isinstance(items, (list, tuple)) else ()
    return [item.strip() for item in listed if isinstance(item, str) and item.strip()]


def read_manifests(tree: Tree) -> list[Manifest]:
    manifests = []
    setups = [path for path in tree.of("python") if f"/{path.lower()}".endswith("/setup.py")]
    for path in tree.of("listing") + setups:
        reader = _Reader(tree, path)
        try:
            kind = reader.read()
        except Unparsable as error:
            tree.skip(path, f"{error}, so its requirements are not known", reader.may_pin())
            continue
        if reader.demands or reader.indexes:
            named = path.rpartition("requirements")[2] if kind == "requirements" else _name(path)
            manifests.append(
                Manifest(
                    path=path,
                    kind=kind,
                    demands=tuple(dict.fromkeys(reader.demands)),
                    indexes=tuple(reader.indexes),
                    left_out=tuple(reader.left_out),
                    aside=is_side(path) or bool(_FOR_OTHERS.search(named + " " + _name(path))),
                )
            )
    return manifests


def _name(path: str) -> str:
    return posixpath.basename(path).lower()


class _Reader:
    def __init__(self, tree: Tree, path: str) -> None:
        self._tree, self._path, self._text = tree, path, tree.tidy_text(path)
        self._seen = {path}
        self.demands: list[Demand] = []
        self.indexes: list[Location] = []
        self.left_out: list[str] = []

    def may_pin(self) -> bool:
        """Whether it seems to hold a GPU package to some version."""
        return bool(_PIN.search(self._text))

    def read(self) -> _Kind:
        name = _name(self._path)
        if name.endswith((".txt", ".in")):
            self._lines(self._path, entries(self._text))
            return "requirements"
        if "lock" in name:
            self._add(self._locked(name))
            return "lock"
        if name.endswith((".yml", ".yaml")):
            self._add(self._environment())
            return "environment"
        readers = {"setup.py": self._setup_py, "setup.cfg": self._setup_cfg}
        self._add(readers.get(name, self._toml)())
        return "environment" if name == "pipfile" else "metadata"

    def _add(self, texts: Iterable[str]) -> None:
        """These formats keep no positions, so a requirement's line is searched for."""
        for text in texts:
            name = re.escape(re.split(r"[^\w.-]", text)[0] or text)
            flag_groups = (re.escape(text), rf"(?im)^\W*(?:name\W+)?(?:py)?{name}\b")
            found = next(filter(None, (re.search(each, self._text) for each in flag_groups)), None)
            line = found and line_at(self._text, found.end())
            self._lines(self._path, ((line, entry) for _, entry in entries(text)))

    def _lines(self, path: str, lines: Iterable[tuple[int | None, str]]) -> None:
        for number, line in lines:
            if len(self.demands) >= _MOST_DEMANDS:
                raise Unparsable(f"it lists over {_MOST_DEMANDS:,} packages")
            if included := INCLUDE.fullmatch(line) or re.fullmatch(r"(?:-c|file:) *(.+)", line):
                self._include(path, included[1].strip("'\""), constraints=line[:2] == "-c")
            elif index := _INDEX.fullmatch(line):
                option = "--extra-index-url" if index[1] else "--find-links"
                self.indexes.append(Location(path, number, f"{option} {index[2]}"))
            elif not NOT_A_NAME.match(line) and (
                found := demand(line.split(" --")[0], path, number)
            ):
                self.demands.append(found)
            else:
                self.left_out.append(not_carried(line, path))

    def _include(self, path: str, name: str, constraints: bool) -> None:
        other = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        host, full = self._tree.host, self._tree.full(other)
        if other in self._seen or len(self._seen) > 100:
            return
        self._seen.add(other)
        if "\0" in name or not (
            host.is_file(full) and host.inside(host.real(full), self._tree.root)
        ):
            self.left_out.append(f"{path} includes a file that is not in the folder.")
            return
        before = len(self.demands)
        self._lines(other, entries(self._tree.tidy_text(other)))
        if constraints:
            self.demands[before:] = [d for d in self.demands[before:] if is_watched(d.name)]

    def _parsed(self) -> Any:
        try:
            if self._text.lstrip().startswith("{"):
                return json.loads(self._text)
            return msgspec.toml.decode(self._text)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise Unparsable("its syntax is not valid") from error

    def _toml(self) -> Iterator[str]:
        data = self._parsed()
        yield from _strings(part(data, "project", "dependencies"))
        dynamic = part(data, "tool", "setuptools", "dynamic", "dependencies", "file")
        yield from (f"-r {name}" for name in _strings(dynamic))
        yield from (f"python{v}" for v in _strings(part(data, "project", "requires-python")))
        yield from (f"python=={v}.*" for v in _strings(part(data, "requires", "python_version")))
        for table in (part(data, "tool", "poetry", "dependencies"), part(data, "packages")):
            for name, wanted in table.items() if isinstance(table, dict) else ():
                versions = wanted if isinstance(wanted, str) else part(wanted, "version")
                if isinstance(versions, str) and not part(wanted, "optional"):
                    yield name + _from_poetry(versions)

    def _locked(self, name: str) -> Iterator[str]:
        if name.endswith(".yml"):
            # Such a file runs to megabytes, which a YAML parser takes seconds over.
            pairs = re.findall(r"- name: (\S+)\s+version: '?([\w.+]+)", self._text)
            yield from dict.fromkeys(filter(None, (from_conda(f"{n}={v}") for n, v in pairs)))
            return
        data = self._parsed()
        tables, default = part(data, "package") or part(data, "packages"), part(data, "default")
        found = []
        if isinstance(tables, list):
            found += [(part(table, "name"), part(table, "version")) for table in tables]
        if isinstance(default, dict):
            found += [(package, part(table, "version")) for package, table in default.items()]
        for package, version in found:
            if (
                isinstance(package, str)
                and isinstance(version, str)
                and is_watched(package.lower())
            ):
                yield f"{package}=={version.lstrip('=')}"

    def _environment(self) -> Iterator[str]:
        items = part(load_yaml(self._text), "dependencies") if "dependencies" in self._text else []
        yield from filter(None, map(from_conda, _strings(items)))
        for item in items if isinstance(items, list) else ():
            yield from _strings(part(item, "pip"))

    def _setup_cfg(self) -> Iterator[str]:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(self._text)
        except configparser.Error as error:
            raise Unparsable("its syntax is not valid") from error
        yield from _strings(parser.get("options", "install_requires", fallback=""))
        yield from (
            f"python{v}" for v in _strings(parser.get("options", "python_requires", fallback=""))
        )

    def _setup_py(self) -> Iterator[str]:
        if "_requires" not in self._text:
            return
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                module = ast.parse(self._text)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise Unparsable("it is Python 2, or its syntax is not valid") from error
        nodes = list(ast.walk(module))
        values = {
            target.id: node.value
            for node in reversed(nodes)
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name)
        }

        def literals(node: ast.AST | None, depth: int = 0) -> list[str]:
            if isinstance(node, ast.Name) and depth < 4:
                return literals(values.get(node.id), depth + 1)
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and depth < 4:
                return literals(node.left, depth + 1) + literals(node.right, depth + 1)
            items = node.elts if isinstance(node, (ast.List, ast.Tuple)) else [node]
            return _strings([item.value for item in items if isinstance(item, ast.Constant)])

        for node in nodes:
            if isinstance(node, ast.keyword) and node.arg == "install_requires":
                yield from literals(node.value)
            elif isinstance(node, ast.keyword) and node.arg == "python_requires":
                yield from (f"python{versions}" for versions in literals(node.value))


def _from_poetry(versions: str) -> str:
    found = re.fullmatch(r"([\^~]?) *(\d+(?:\.\d+)*)(\.\*|\+\w+)?", versions.strip())
    if found is None:
        return "" if re.search(r"^\*$|\||\^", versions) else versions
    if not found[1]:
        return f"=={found[2]}{found[3] or ''}"
    numbers = [*map(int, found[2].split("."))]
    first = next((index for index, number in enumerate(numbers) if number), len(numbers) - 1)
    index = first if found[1] == "^" else min(1, len(numbers) - 1)
    return f">={found[2]},<{'.'.join(map(str, [*numbers[:index], numbers[index] + 1]))}"
