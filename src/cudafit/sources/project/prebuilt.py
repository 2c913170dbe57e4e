"""Compiled wheels that a project takes from an address of its own, and that nobody has read."""

import re
from collections.abc import Iterator

from cudafit.catalog.specs import spec_of
from cudafit.model.requirement import normalised

# An index refuses this platform tag, so such a wheel was built on its author's machine.
_ENDING = "-linux_x86_64.whl"
_NAME = re.compile(r"://\S*/([A-Za-z][\w.]*)-\d[^/\s]*$")
_LONGEST_ADDRESS = 500


def unread_wheels(path: str, text: str) -> Iterator[str]:
    """A doubt that names them. The catalog's own packages are judged by their file names."""
    ends = (found.start() for found in re.finditer(re.escape(_ENDING), text))
    lines = (text[max(end - _LONGEST_ADDRESS, 0) : end].rpartition("\n")[2] for end in ends)
    found = (_NAME.search(line) for line in lines if not line.lstrip().startswith("#"))
    names = dict.fromkeys(normalised(each[1]) for each in found if each)
    if unknown := [name for name in names if not spec_of(name).name]:
        start = f"{path} takes {', '.join(unknown[:4])} ready-built from an address. "
        yield f"{start}`cudafit inspect` of such a wheel shows whether it has code for this GPU."
