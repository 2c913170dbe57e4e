"""The C++ standards that build files ask for, and the headers that are compiled under them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from cudafit.catalog.facts import CxxStandard, all_rows
from cudafit.model.api_use import TOOLKIT
from cudafit.model.evidence import Location
from cudafit.model.project import Project, StandardFlag
from cudafit.sources.project.compiled import HEADERS, CompiledFiles
from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.native_names import plain_includes
from cudafit.sources.project.reach import Reach
from cudafit.sources.project.statements import Statement, blanked, statements
from cudafit.sources.project.tree import Tree, is_aside, is_side, line_at
from cudafit.sources.project.usage import Usage

_FLAG = re.compile(
    r"(?:(?<![\w-])--?std[= ](?:c|gnu)\+\+|\b(?:CMAKE_)?(?P<property>CXX|CUDA)_STANDARD\s+\"?"
    r"|\b(?P<feature>cxx|cuda)_std_)(?P<year>\d[\dxyza]\b)?"
)
_DRAFTS = {"0x": 11, "1y": 14, "1z": 17, "2a": 20, "98": 0}
_FOR_NVCC = re.compile(r"(?i)nvcc|cuda_?c?flags|gencode|-arch[= ]sm_|\.cu\b")
_COMPILER = re.compile(r"(?i)(?P<nvcc>nvcc|cuda_c?flags)|cxx|c_?flags")
_ASSIGNED = re.compile(r"(?:(?:export|override)\s+)*(\w+)\s*[:+?]*=")
_BY_DEFAULT = re.compile(r"ifndef\s+\w+|ifdef\s+\w+\s+else")
_MOST_BUILDS, _MOST_SOURCES = 100, 400
Compiler = Literal["nvcc", "host"]


class _Flag(NamedTuple):
    location: Location
    start: int
    standard: int
    compiler: Compiler


class _Build(NamedTuple):
    folder: str
    """It holds the sources."""
    flags: list[_Flag]
    macros: frozenset[str] = frozenset()
    """Those that it defines unless it is told otherwise."""


def standard_flags(
    tree: Tree, usage: Usage, reach: Reach, project: Project
) -> Iterator[StandardFlag]:
    """Of builds that name one standard throughout, or leave it to CMake's newest of several."""
    sources: _Sources | None = None
    for build in _builds(tree, reach, project):
        sources, flags = sources or _Sources(tree, usage), build.flags
        newest = max(flag.standard for flag in flags)
        is_python = flags[0].location.path.endswith(".py")
        for package in (*(project.frameworks if is_python else ()), TOOLKIT):
            for compiler in {flag.compiler for flag in flags}:
                if included := sources.including(build, compiler, package):
                    yield from (
                        StandardFlag(flag.location, flag.start, newest, package, included)
                        for flag in flags
                        if flag.compiler == compiler
                    )


def _builds(tree: Tree, reach: Reach, project: Project) -> Iterator[_Build]:
    loaders = (each.path for each in project.run_time_builds if each.path in reach.reached)
    paths = [p for p in dict.fromkeys((*project.builders, *loaders)) if not is_side(p)]
    cmake = [path for path in tree.of("cmake") if not (is_side(path) or is_aside(path))]
    languages = {path: kind for kind in ("make", "shell", "python") for path in tree.of(kind)}
    for path in [path for path in paths if path in languages][:_MOST_BUILDS]:
        text = text_again(tree, path)
        if flags := _in_script(path, text, languages[path]):
            yield _Build(posixpath.dirname(path), flags, _macros(text, languages[path]))
    if typed := project.typed_build:
        command = "\n" * ((typed.line or 1) - 1) + typed.text
        if flags := _in_script(typed.path, command, "shell"):
            yield _Build("", flags, _macros(command, "shell"))
    has_own_setup = any(path.endswith("setup.py") for path in paths)
    is_used = "CMakeLists.txt" in paths and not has_own_setup
    if is_used and (flags := _in_cmake({p: text_again(tree, p) for p in cmake[:_MOST_BUILDS]})):
        yield _Build("", flags)


def _macros(text: str, language: str) -> frozenset[str]:
    steps = statements(blanked(text, language), language)
    usual = (s for s in steps if all(_BY_DEFAULT.fullmatch(b.condition) for b in s.branches))
    return frozenset(name for step in usual for name in re.findall(r"\B-D(\w+)", step.text))


def _written(text: str, language: str) -> list[tuple[Statement, re.Match[str]]]:
    if "std" not in text and "_STANDARD" not in text:
        return []
    steps = statements(blanked(text, language), language)
    return [(step, found) for step in steps for found in _FLAG.finditer(step.text)]


def _flag(path: str, text: str, step: Statement, found: re.Match[str], by: Compiler) -> _Flag:
    start, year = step.start + found.start("year"), found["year"]
    standard = _DRAFTS.get(year, int(year) if year.isdigit() else 0)
    words = " ".join(found[0].replace('"', "").split())
    return _Flag(Location(path, line_at(text, start), words), start, standard, by)


def _is_open(written: Iterable[tuple[Statement, re.Match[str]]]) -> bool:
    """Whether the build computes a standard, or chooses one by a version."""
    return any(
        not found["year"] or any("version" in each.condition.lower() for each in step.branches)
        for step, found in written
    )


def _in_script(path: str, text: str, language: str) -> list[_Flag]:
    written = _written(text, language)
    if not written or _is_open(written):
        return []
    if language == "python":
        return [_flag(path, text, s, found, _named_before(s, found)) for s, found in written]
    steps = [step.text for step in statements(blanked(text, language), language)]
    for_nvcc = (pair for pair in written if _reaches_nvcc(pair[0].text, steps))
    return [_flag(path, text, step, found, "nvcc") for step, found in for_nvcc]


def _named_before(step: Statement, found: re.Match[str]) -> Compiler:
    """By the key or the variable that holds the flag."""
    names = [*_COMPILER.finditer(step.text, 0, found.start())]
    return "nvcc" if names and names[-1]["nvcc"] else "host"


def _reaches_nvcc(statement: str, steps: Sequence[str], depth: int = 2) -> bool:
    if _FOR_NVCC.search(statement):
        return True
    name = _ASSIGNED.match(statement) if depth else None
    readers = (each for each in steps if name and re.search(rf"\$[({{]?{name[1]}\b", each))
    return any(_reaches_nvcc(each, steps, depth - 1) for each in readers)


def _in_cmake(texts: dict[str, str]) -> list[_Flag]:
    written = [(path, *pair) for path, text in texts.items() for pair in _written(text, "cmake")]
    own = [
        (path, step, found)
        for path, step, found in written
        if found["property"] == "CUDA"
        or found["feature"]
        or (not found["property"] and _FOR_NVCC.search(step.text))
    ]
    # Without a standard of its own, CMake's CUDA language takes that of C++.
    language = re.compile(r"(?i)\b(?:project|enable_language)\s*\([^)]*\sCUDA\b|language\(CUDA")
    if all(found["feature"] for _, _, found in own):
        inherits = any(map(language.search, texts.values()))
        taken = [each for each in written if inherits and each[2]["property"] == "CXX"]
        own = [*own, *taken] if taken else []
    if _is_open((step, found) for _, step, found in own):
        return []
    return [_flag(path, texts[path], step, found, "nvcc") for path, step, found in own]


class _Sources:
    def __init__(self, tree: Tree, usage: Usage) -> None:
        self._tree, self._usage = tree, usage
        compiled = CompiledFiles(tree, usage.includes, usage.listing_sources).paths
        self._paths = sorted(path for path in compiled if not path.endswith(HEADERS))
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in sorted(compiled):
            self._by_name[posixpath.basename(path)].append(path)

    def including(self, build: _Build, compiler: Compiler, package: str) -> Location | None:
        """Where a source for that compiler, or a header of its own, includes the package's."""
        rows = (row for row in all_rows(CxxStandard) if row.package == package)
        headers = tuple({header for row in rows for header in row.headers})
        inside = (path for path in self._paths if path.startswith(f"{build.folder}/".lstrip("/")))
        waiting = [path for path in inside if path.endswith(".cu") == (compiler == "nvcc")]
        seen = set(waiting := waiting[:_MOST_SOURCES] if headers else [])
        for path in waiting:
            names = self._usage.includes[path]
            foreign = {each for each in names if each.startswith(headers) and not self._own(each)}
            text = self._usage.text(self._tree, path) if foreign else ""
            for name, line in plain_includes(text, build.macros):
                if name in foreign:
                    return Location(path, line, name)
            new = {each for name in names for each in self._own(name)} - seen
            seen |= new
            waiting += sorted(new)
        return None

    def _own(self, name: str) -> list[str]:
        tail = "/" + name.rpartition("./")[2]
        namesakes = self._by_name.get(posixpath.basename(name), ())
        return [path for path in namesakes if f"/{path}".endswith(tail)]
