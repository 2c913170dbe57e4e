"""What earlier builds left in the tree, and how it suits the installed framework."""

import posixpath
import re
from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from cudafit.binary import elf
from cudafit.binary.read import linkable, read_binary
from cudafit.binary.source import FormatError, Source, reason
from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.catalog.specs import specs
from cudafit.host.host import Host
from cudafit.model.binary import Binary
from cudafit.model.environment import Environment
from cudafit.model.package import NeededLibrary, base_name
from cudafit.model.project import BuildArtifact
from cudafit.model.version import Version
from cudafit.sources.installed.extension import framework_of
from cudafit.sources.installed.framework import cuda_of
from cudafit.sources.project.folder import ProjectReader
from cudafit.sources.project.tree import Tree

T = TypeVar("T")

_EXTENSIONS = {spec.name: spec.extensions for spec in specs() if spec.extensions}
_SYMBOLS = {name: re.compile(each.symbols) for name, each in _EXTENSIONS.items()}
_PYTHON = re.compile(
    r"\.(?:cpython-|cp)([23])(\d+)[a-z]*-|libpython([23])\.(\d+)|python([23])(\d+)\.dll"
)
_MOST_UNMET = 3


def _read(host: Host, path: str, reader: Callable[[Source], T]) -> T:
    with host.open(path) as file:
        return reader(Source(file))


def _imports(source: Source) -> list[str]:
    return [symbol.name for symbol in linkable(source).imports()]


def framework_libraries(host: Host, env: Environment, name: str) -> list[str]:
    found = env.framework(name)
    site = name in _EXTENSIONS and found and found[0].location
    return [p for glob in _EXTENSIONS[name].files for p in host.glob(site, glob)] if site else []


def read_cxx11(host: Host, libraries: Iterable[str]) -> bool | None:
    """Code of the old ABI calls std::string's members under their old names.

    So does the part of libstdc++ that manylinux links in, so the framework's own names come first.
    """
    own = "|".join(rf"(?:{each.symbols})[^\0]*__cxx11" for each in _EXTENSIONS.values())
    for path in libraries:
        if base_name(path).startswith(tuple(each.abi_library for each in _EXTENSIONS.values())):
            try:
                if _read(host, path, lambda source: elf.Elf(source).has_symbol_like(own)):
                    return True
                names = _read(host, path, _imports)
            except (OSError, FormatError):
                return None
            old = any(name.startswith(("_ZNSs", "_ZNKSs")) for name in names)
            return not old if old or any("__cxx11" in name for name in names) else None
    return None


def read_artifacts(
    tree: Tree, reader: ProjectReader, env: Environment | None
) -> list[BuildArtifact]:
    """With `env`, their symbols are looked up in the frameworks that it has installed."""
    artifacts, wanted, unmet = [], {}, {}
    paths = [path for path in tree.of("artifact") if not library_stem(base_name(path))]
    for path in paths + reader.programs:
        try:
            binary = _read(tree.host, tree.full(path), read_binary)
            linked = binary and binary.format in ("elf", "pe")
            symbols = _read(tree.host, tree.full(path), _imports) if linked else []
        except (OSError, FormatError) as error:
            tree.skip(path, reason(error))
            continue
        if binary:
            artifact = _artifact(path, binary, symbols)
            artifacts.append(artifact)
            if pattern := _SYMBOLS.get(artifact.framework or ""):
                libraries = [name for name in binary.needed if framework_of(name)]
                wanted[path] = libraries, {name for name in symbols if pattern.match(name)}
    for name in _SYMBOLS if env else ():
        own = [p for p in artifacts if p.framework == name]
        if own and env and (libraries := framework_libraries(tree.host, env, name)):
            siblings = [tree.full(p.path) for p in own]
            imported = {symbol for each in own for symbol in wanted[each.path][1]}
            lost = _undefined(tree.host, libraries + siblings, imported)
            present = {base_name(path).lower() for path in libraries}
            for artifact in own:
                needed, names = wanted[artifact.path]
                absent = [each for each in needed if each.lower() not in present]
                unmet[artifact.path] = (*absent, *sorted(names & lost))[:_MOST_UNMET]
    paths = [artifact.path for artifact in artifacts]
    tracked = _tracked(tree, paths)
    made = reader.outputs.own(paths, tree.of("cuda", "native"), tree.generated)
    return [
        replace(each, unmet=unmet.get(path, ()), tracked=path in tracked, is_own=path in made)
        for path, each in zip(paths, artifacts, strict=True)
    ]


def _artifact(path: str, binary: Binary, symbols: list[str]) -> BuildArtifact:
    by_symbols = (name for name, pattern in _SYMBOLS.items() if any(map(pattern.match, symbols)))
    python = _PYTHON.search(" ".join([base_name(path), *binary.needed]))
    return BuildArtifact(
        path=path,
        is_object=binary.format in ("object", "archive"),
        code=binary.code,
        cuda=cuda_of(
            tuple(NeededLibrary(name, path) for name in binary.needed if library_stem(name))
        ),
        framework=next(filter(None, map(framework_of, binary.needed)), next(by_symbols, None)),
        python=Version(".".join(filter(None, python.groups()))) if python else None,
    )


def _undefined(host: Host, libraries: list[str], names: set[str]) -> set[str]:
    """None at all if a library cannot be read, since it might have had them."""
    for path in libraries:
        if not names:
            break
        try:
            with host.open(path) as file:
                source = Source(file)
                if source.peek(0, 4).startswith((elf.MAGIC, b"MZ")):
                    names = names - {name for name, _ in linkable(source).exports(names)}
        except (OSError, FormatError):
            return set()
    return names


def _tracked(tree: Tree, paths: list[str]) -> set[str]:
    host, found = tree.host, set()
    by_repository: dict[str | None, list[str]] = {}
    homes = {folder: _repository(tree, folder) for folder in set(map(posixpath.dirname, paths))}
    for path in paths:
        by_repository.setdefault(homes[posixpath.dirname(path)], []).append(path)
    for top, own in by_repository.items():
        if top is None:
            continue
        # A repository's own settings could otherwise name a program for git to start.
        words = ("-c", "core.fsmonitor=", "-C", host.local(top), "ls-files", "-z")
        gits = host.programs("git")
        outcome = host.run(gits[0], *words) if gits else None
        if outcome and outcome.status == 0:
            listed = {host.join(top, name) for name in outcome.output.split("\0")}
            own = [path for path in own if tree.full(path) in listed]
        found.update(own)
    return found


def _repository(tree: Tree, folder: str) -> str | None:
    host = tree.host
    path = tree.full(folder) if folder else tree.root
    while host.stat(host.join(path, ".git")) is None:
        if host.parent(path) == path:
            return None
        path = host.parent(path)
    return path
