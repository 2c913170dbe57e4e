"""The oldest GPU that a project's README says it needs."""

import re
from collections.abc import Iterator

from cudafit.catalog.nvidia.cuda import architectures
from cudafit.model.evidence import Location
from cudafit.model.version import Version
from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.tree import Tree

# A generation stands for its first compute capability.
_GENERATIONS = {row.name.split()[0].lower(): row.capability for row in reversed(architectures())}
_GPU = (
    r"(?:compute capabilit\w+\W{0,4}(?:of |at least )?\W{0,4}(?P<number>\d\d?\.\d)"
    r"|\bsm[_ ]?(?P<major>\d\d?)(?P<minor>\d)a?\b"
    rf"|\b(?P<name>{'|'.join(_GENERATIONS)})\b)"
)
_OR_LATER = r"\W{0,2}(?:\w+\W{1,2}){0,2}?(?:or|and) (?:newer|later|higher|above|greater|up)\b|\+"
_STATEMENT = re.compile(
    rf"(?P<lead>(?:\brequires?|\bat least|\bminimum|>=|≥)\W{{0,4}}(?:\w+\W{{1,2}}){{0,4}}?)?"
    rf"{_GPU}(?P<tail>{_OR_LATER})?"
)
# Such a line is about one feature, or about speed.
_NOT_FOR_ALL = re.compile(
    r"optional|recommend|\bif\b|\bfor (?:best|fast|opt)|faster|speed|flash|\b[bf]?[fp]+(?:8|4|16)\b"
    r"|bfloat|\bto (?:use|enable)|\btested\b|\badd(?:ed|s)? "
)
_LONGEST_LINE = 400


def least_gpu(tree: Tree) -> tuple[Location, Version] | None:
    """Of several statements, the most lenient."""
    paths = [path for path in tree.of("readme") if "/" not in path]
    found = (each for path in paths for each in _stated(path, text_again(tree, path)))
    return min(found, key=lambda pair: pair[1], default=None)


def _stated(path: str, text: str) -> Iterator[tuple[Location, Version]]:
    for number, whole in enumerate(text.splitlines(), 1):
        line = re.sub(r"\]\([^)\s]*\)", "", whole[:_LONGEST_LINE]).lower()
        is_of_gpus = re.search(r"gpu|nvidia|cuda|capabil", line) and not _NOT_FOR_ALL.search(line)
        for found in _STATEMENT.finditer(line) if is_of_gpus else ():
            if found["lead"] or found["tail"] or ">=" in found[0] or "at least" in found[0]:
                digits = found["number"] or f"{found['major']}.{found['minor']}"
                least = _GENERATIONS[found["name"]] if found["name"] else Version(digits)
                yield Location(path, number, ""), least
