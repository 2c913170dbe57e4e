"""The versions that a README states. They are a preference, never a limit."""

from __future__ import annotations

import re

from cudafit.model.project import Demand, Location, Manifest

_STATED = re.compile(
    r"(?i)(?<![\w/=.-])(pytorch|torch|tensorflow(?:-gpu)?|keras|python|cuda|cudnn)"
    r"(?:[ :*`(\]-]|version|toolkit){0,12}?(>=|==?|≥|>)? ?v?(\d\d?(?:\.\d\d?){0,2})(?!\d)"
    r"(?:\.x)?(?: or (\d\.\d\d?))?(\+(?!c)|\)? (?:or|and) (?:higher|later|newer|above|greater))?"
)
_HEADING = re.compile(r"#+ ")
_ABOUT_NEEDS = re.compile(r"(?i)requir|prerequisite|depend|install|environment|tested|set ?up")


def read_readme(path: str, text: str) -> Manifest | None:
    found: dict[str, Demand] = {}
    heading, fenced = "", False
    for number, line in enumerate(text.split("\n"), 1):
        line = line[:2000]
        fenced ^= line.lstrip().startswith("```")
        heading = line if _HEADING.match(line) and not fenced else heading
        if not (_ABOUT_NEEDS.search(heading) or _ABOUT_NEEDS.search(line)):
            continue
        for stated in _STATED.finditer(re.sub(r"\w+://\S+", "", line)):
            name = stated[1].lower().removeprefix("py" * (stated[1].lower() == "pytorch"))
            name, version = name.removesuffix("-gpu"), stated[4] or stated[3]
            at_least = stated[5] or stated[2] in (">=", "≥", ">")
            versions = f">={version}" if at_least else f"=={version}.*"
            found.setdefault(name, Demand(name, versions, Location(path, number, name + versions)))
    return Manifest(path=path, kind="readme", demands=tuple(found.values())) if found else None
