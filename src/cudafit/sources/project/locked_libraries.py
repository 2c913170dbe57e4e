"""The releases of the catalog's libraries in a lock file of uv, Poetry or PDM."""

import re
from collections import Counter

from cudafit.catalog.libraries import libraries
from cudafit.model.evidence import Location
from cudafit.model.requirement import Requirement
from cudafit.sources.project.tree import line_at

_ENTRY = re.compile(r'\nname = "([\w.-]+)"\nversion = "([\d.]+)"\n(?!source = \{ (?!registry))')


def locked_libraries(path: str, text: str) -> tuple[Requirement, ...]:
    """Without those that it has in several releases, among which markers choose."""
    found = [each for each in _ENTRY.finditer(text) if each[1] in libraries()]
    counts = Counter(each[1] for each in found)
    pins = []
    for each in (each for each in found if counts[each[1]] == 1):
        origin = Location(path, line_at(text, each.start() + 1), f"{each[1]}=={each[2]}")
        pins.append(Requirement(each[1], f"=={each[2]}", origin=origin))
    return tuple(pins)
