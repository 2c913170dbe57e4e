"""What a build file or script sets: flags, toolkits, compilers, the C++ ABI and the GPU to use."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from cudafit.catalog.specs import specs
from cudafit.model.evidence import Location
from cudafit.model.project import AbiFlag, ArchFlagGroup, NamedTool
from cudafit.model.version import Version
from cudafit.sources.project.flags import may_have_flags, read_places
from cudafit.sources.project.statements import Statement, blanked, statements
from cudafit.sources.project.tree import line_at
from cudafit.sources.project.variables import Variables

_TOOLKIT = re.compile(
    r"(?<![\w/.-])(?P<root>/(?:usr/local|opt)/cuda(?:-(?P<linux>\d+\.\d))?(?![\w.-])"
    r"|[A-Za-z]:[\\/]+Program Files[\\/]+NVIDIA GPU Computing Toolkit[\\/]+CUDA[\\/]+"
    r"v(?P<windows>\d+\.\d))(?P<nvcc>[\\/]+bin[\\/]+nvcc)?"
)
_COMPILER = re.compile(
    r"(?<![\w/.+-])(?:/[\w/.-]*/)?(?:g\+\+|gcc|clang(?:\+\+)?)-(\d+(?:\.\d+)*)(?![\w/-])"
)
# These need not exist: entries of a search path, defaults, and what an installer provides.
_HARMLESS = re.compile(
    r"(?<!CUDA_)(?<!TOOLKIT_)PATH\b|\?=|:-|getenv|environ\.get|HINTS|PATHS|wildcard|\bwhich\b"
    r"|\b(?:apt(?:-get)?|yum|dnf|conda|brew|update-alternatives|ln)\s|(?:exists|isdir)\("
)
_PYTHON_SETS = re.compile(
    r"(?i)(?:include|library)_dirs|^\W*(?:cuda_?(?:home|path|root)|nvcc)\s*=|ccbin"
)
_ABI = re.compile(r"_GLIBCXX_USE_CXX11_ABI=([01])\b")
_DEVICES = re.compile(
    r"""(?:^|[\s'"\[(])CUDA_VISIBLE_DEVICES(?:=|['"]\]\s*=\s*|(?<=ENV CUDA_VISIBLE_DEVICES) )"""
    r"""(?:(["'])([\d, -]*)\1(?!\s*[.%+])|(-?\d[\d,]*)(?![\w$]))"""
)
_INCLUDES = [*filter(None, (s.extensions.include_variable for s in specs() if s.extensions))]
_COMPILES_OP = re.compile(
    r"^\W*(?:g\+\+|c\+\+|\$[({]?CXX)[\s\S]*\$[({]?(?:" + "|".join(_INCLUDES) + ")"
)
_SIGNS = ("/cuda", "CUDA", "gcc-", "g++", "clang", "CXX11_ABI", *_INCLUDES)


class Settings(NamedTuple):
    flag_groups: list[ArchFlagGroup]
    named: list[NamedTool]
    abi_flags: list[AbiFlag]
    devices: list[Location]


def read_settings(path: str, text: str, language: str) -> Settings:
    found = Settings([], [], [], [])
    has_flags = may_have_flags(text)
    if not (has_flags or any(sign in text for sign in _SIGNS)):
        return found
    plain = blanked(text, language)
    steps = list(statements(plain, language))
    if has_flags:
        variables = Variables(language)
        expanded = variables.follow(steps)
        found.flag_groups.extend(read_places(path, plain, language, expanded, variables.looped))
    # A flag in a variable may reach any command.
    settings = (step.text for step in steps if re.match(r"(?:export )?\w+\s*[:+?]?=", step.text))
    abi_elsewhere = "get_compile_flags" in plain or any("CXX11_ABI" in text for text in settings)
    for step in steps:
        if step.branches or not any(sign in step.text for sign in _SIGNS):
            continue

        def location(offset: int, words: str, step: Statement = step) -> Location:
            return Location(path, line_at(plain, step.start + offset), words)

        for flag in _ABI.finditer(step.text):
            found.abi_flags.append(AbiFlag(location(flag.start(), flag[0]), flag[1] == "1"))
        if not abi_elsewhere and "CXX11_ABI" not in step.text and _COMPILES_OP.match(step.text):
            found.abi_flags.append(AbiFlag(location(0, step.text.split()[0]), None))
        for setting in _DEVICES.finditer(step.text):
            found.devices.append(location(setting.end(), setting[3] or setting[2]))
        if language != "docker":
            found.named.extend(_named(path, plain, step, language))
    return found


def _named(path: str, plain: str, step: Statement, language: str) -> Iterator[NamedTool]:
    if _HARMLESS.search(step.text) or (language == "python" and not _PYTHON_SETS.search(step.text)):
        return
    for found in _TOOLKIT.finditer(step.text):
        yield NamedTool(
            location=Location(path, line_at(plain, step.start + found.start()), found[0]),
            kind="nvcc" if found["nvcc"] or _gives_nvcc(plain, step) else "toolkit",
            version=Version.find(found["linux"] or found["windows"]),
        )
    for found in _COMPILER.finditer(step.text):
        location = Location(path, line_at(plain, step.start + found.start()), found[0])
        yield NamedTool(location=location, kind="compiler", version=Version.find(found[1]))


def _gives_nvcc(plain: str, step: Statement) -> bool:
    """Whether the statement sets a variable under which the file then calls nvcc."""
    name = re.match(r"(?i)(?:export\s+|set[\s(]+)?(\w+)", step.text)
    return bool(name and name[1] in _nvcc_roots(plain))


@lru_cache(maxsize=1)
def _nvcc_roots(plain: str) -> set[str]:
    return set(re.findall(r"[$%][({]?(\w+)[)}%]?\"?[/\\]*bin[/\\]nvcc", plain))
