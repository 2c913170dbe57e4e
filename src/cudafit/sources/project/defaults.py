"""What a plain make or CMake build leaves to nvcc, and asks of the machine."""

import re
from collections.abc import Iterable, Iterator

from cudafit.catalog.specs import frameworks
from cudafit.model.evidence import Location
from cudafit.model.project import BuildLine
from cudafit.sources.project.includes import Unit
from cudafit.sources.project.tree import Tree

_ABOUT_TARGETS = re.compile(r"(?i)(?<!se)arch|gencode|generate-code|\b(?:sm|compute)_|capab|\bccap")
_STARTS_NVCC = {
    "make": re.compile(r"(?im)^\t.*\bnvcc\b|^\w[\w \t]*[:?]?=[ \t]*\S*\bnvcc\b"),
    "shell": re.compile(r"(?m)^[ \t]*\S*\bnvcc\s"),
    "cmake": re.compile(
        r"(?i)\b(?:project\s*\([^)]*\s|enable_language\s*\(\s*)CUDA\b|\bcuda_add_(?:exe|lib)"
    ),
}
# What such a file does with its targets cannot be seen in it.
_TAKES_MORE = re.compile(
    r"(?im)^[ \t]*(?:[-s]?include|source|\.)[ \t]+\S*[$/]|\b(?:find_package|include)\s*\(\s*"
    rf"(?:{'|'.join(spec.name for spec in frameworks())}|rapids|\$)|\bnvcc\b.*\s(?:-ptx|--ptx|-E)\b"
)
_DEVICE_CODE = re.compile(r"__global__|__device__|<<<|thrust|\bcub\b|cutlass|\.cuh\b")
_MOST_READ = 30
_REQUIRED = re.compile(r"(?i:find_package)\s*\(\s*([\w-]+)\s[^)]*\bREQUIRED\b")
# These come with the compiler, the toolkit or CMake's own users.
_USUAL = re.compile(r"(?i)cuda\w*|threads|openmp|python\w*|pkgconfig|git|thrust|cub|cccl")


def default_target(unit: Unit, lines: Iterable[BuildLine]) -> Location | None:
    """Where the build takes up nvcc, if neither it nor the README's line names an architecture."""
    given = (" ".join((each.location.text, *each.words)) for each in lines)
    is_stated = any(map(_ABOUT_TARGETS.search, (unit.plain, *given)))
    starts = _STARTS_NVCC.get(unit.language)
    found = starts.search(unit.plain) if starts and not is_stated else None
    if found is None or _TAKES_MORE.search(unit.plain):
        return None
    return unit.location(found.end() - 1, unit.language)


def has_device_code(tree: Tree) -> bool:
    """A program that only calls CUDA's libraries needs no architecture. A large one has kernels."""
    paths = [*tree.of("cuda"), *tree.of("native")]
    return len(paths) > _MOST_READ or any(_DEVICE_CODE.search(tree.text(p)) for p in paths)


def required_packages(unit: Unit) -> Iterator[Location]:
    """Those without which CMake stops, under no condition. Each text is a name."""
    for step in unit.steps if unit.language == "cmake" else ():
        found = None if step.branches else _REQUIRED.match(step.text)
        if found and not _USUAL.fullmatch(found[1]):
            yield unit.location(step.start, found[1])
