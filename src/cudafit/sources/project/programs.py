"""How to compile the kernels of a project that has no build file.

Only known options are taken from a README's nvcc lines, so that no other command comes along.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from cudafit.catalog.nvidia.headers import by_header
from cudafit.model.project import Header
from cudafit.sources.project.build_lines import placed_commands
from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.headers import Headers
from cudafit.sources.project.statements import blanked
from cudafit.sources.project.tree import Tree, is_aside

_SOURCE = re.compile(r"\w[\w./+-]*\.(?:cu|cpp|cc|c)")
_PATH = r"(?!.*\.\.)\w[\w./+-]*"
_HOST_FLAG = r"-(?:fPIC|fopenmp|pthread|O\d|Wall)"
_KEPT = re.compile(
    rf"-O\d|--?std=c\+\+\d\d|-l[\w+]+|-I(?:\.|(?:\./)?{_PATH})|-D\w+(?:=\w+)?|--?shared|-rdc=true"
    r"|--?use_fast_math|--expt-[\w-]+|--extended-lambda"
    rf"|(?:-Xcompiler|--compiler-options)={_HOST_FLAG}(?:[, ]{_HOST_FLAG})*"
)
_WITH_VALUE = {"-o": "-o", "-I": "-I", "-D": "-D", "-l": "-l"}
_WITH_VALUE |= {name: f"{name}=" for name in ("-Xcompiler", "--compiler-options", "--std", "-std")}
_MAKES_NO_PROGRAM = {"-c", "-dc", "-ptx", "--ptx", "-cubin", "--cubin", "-E"}
_MAIN = re.compile(r"\bmain\s*\(")
_MOST_PROGRAMS = 20


class Program(NamedTuple):
    folder: str
    sources: tuple[str, ...]
    """These and the output are relative to the folder."""
    output: str
    options: tuple[str, ...] = ()
    """Without the GPU architectures."""


def stated_programs(tree: Tree) -> list[Program]:
    """Those that the README's nvcc lines compile. Of two with one output, the first counts."""
    found: dict[tuple[str, str], Program] = {}
    for _, folder, words, _ in placed_commands(tree):
        if posixpath.basename(words[0]) == "nvcc" and not _MAKES_NO_PROGRAM.intersection(words):
            for each in _programs(tree, folder, [*_with_values(words[1:])]):
                found.setdefault((each.folder, each.output), each)
    return [*found.values()][:_MOST_PROGRAMS]


def _with_values(words: list[str]) -> Iterator[str]:
    rest = iter(words)
    return (_WITH_VALUE[word] + next(rest, "") if word in _WITH_VALUE else word for word in rest)


def _programs(tree: Tree, folder: str, words: list[str]) -> Iterator[Program]:
    words = [word.removeprefix("./") for word in words]
    sources = tuple(word for word in words if _SOURCE.fullmatch(word))
    kernel = next((each for each in sources if each.endswith(".cu")), None)
    if kernel is None:
        return
    named = (word[2:].removeprefix("./") for word in words if word.startswith("-o"))
    output = next((each for each in named if re.fullmatch(_PATH, each)), "a.out")
    # A README often leaves out the folder, or gives one line for the programs of several.
    homes = [p.removesuffix(kernel)[:-1] for p in tree.of("cuda") if f"/{p}".endswith(f"/{kernel}")]
    native = set(tree.of("cuda", "native"))
    for home in [folder] if folder in homes else homes:
        if native.issuperset(posixpath.join(home, each) for each in sources):
            yield Program(home, sources, output, tuple(filter(_KEPT.fullmatch, words)))


def lone_programs(tree: Tree) -> list[Program]:
    """Each .cu file that has a `main`, linked with the libraries whose headers it includes."""
    found = []
    for path in (path for path in tree.of("cuda") if not is_aside(path)):
        text, (home, name) = text_again(tree, path), posixpath.split(path)
        if _SOURCE.fullmatch(name) and _MAIN.search(blanked(text, "native")):
            rows = (by_header()[each.name] for each in headers_in(tree, [path]))
            links = dict.fromkeys(f"-l{library}" for row in rows for library in row.links)
            found.append(Program(home, (name,), f"{name.removesuffix('.cu')}.out", tuple(links)))
        if len(found) == _MOST_PROGRAMS:
            break
    return found


def headers_in(tree: Tree, paths: list[str]) -> tuple[Header, ...]:
    headers = Headers()
    for path in paths:
        headers.read(path, text_again(tree, path))
    return headers.needed(tree.of("native"))
