"""Programs that are written for another maker's accelerator, whatever the machine has."""

import re

from cudafit.model.evidence import Location
from cudafit.sources.project.python_lines import certain_matches
from cudafit.sources.project.reach import Reach
from cudafit.sources.project.tree import Tree
from cudafit.sources.project.usage import Usage

_MOST_PROGRAMS = 20
_FIXED = re.compile(r"""(?:\bdevice ?[=(] ?|\.to\()["'](mps|xpu|npu|hpu)(?::\d+)?["']""")


def fixed_device(tree: Tree, usage: Usage, reach: Reach) -> Location | None:
    """Only if at least half of the README's programs have one. Its text is the device."""
    named = sorted(path for path in reach.entries.documented if path in usage.packages)
    programs = named[:_MOST_PROGRAMS]
    found = [each for path in programs if (each := _in_file(path, usage.text(tree, path)))]
    return found[0] if found and 2 * len(found) >= len(programs) else None


def _in_file(path: str, text: str) -> Location | None:
    matches = () if "cuda" in text else certain_matches(text, _FIXED)
    return next((Location(path, line, found[1]) for line, found in matches), None)
