"""Tells apart the set-ups of several people in one thread."""

import re
from collections.abc import Iterable
from itertools import pairwise

from cudafit.catalog.lookup import has_builds
from cudafit.catalog.specs import family_name
from cudafit.sources.log.facts import Fact, Trust
from cudafit.sources.log.text import Text

_NEW_VOICE = (
    r"^[^\w\n]*(?:\S+ (?:commented|wrote|replied|said)\b|on .* wrote:|@[\w-]+:"
    r"|(?:\+1|me too|ditto)\b"
    r"|(?:[\w-]+: )?(?:i(?:'m| am| also)? (?:have|get|see|having|getting|seeing|facing|got) )?"
    r"(?:the |exact(?:ly)? )*same (?:here|issue|problem|error|thing|for me|on|with)\b)"
)
_TELLING = ("gpu", "os", "driver", "python", "cuda", "package")
_MOST_SETUPS = 20


def starts_of_setups(text: Text, facts: list[Fact]) -> list[int]:
    """The first line of each. A later post is the first writer's unless it contradicts them."""
    if not text.lines:
        return [0]
    voices = {hit.number for hit in text.find(_NEW_VOICE)}
    blanks = {b.number for a, b in pairwise(text.lines) if not a.text.strip() and b.text.strip()}
    telling = [f for f in facts if f.kind in _TELLING and f.value and f.trust <= Trust.STATED]
    starts, end = [text.lines[0].number], text.lines[-1].number + 1
    lines = voices | {fact.line for fact in telling}
    # Of a run of paragraphs that state nothing, only the last can matter.
    breaks = {max((b for b in blanks if b <= line), default=line) for line in lines}
    for start in sorted(lines | breaks):
        later = voices if start in voices else blanks | voices if start in blanks else {start + 1}
        stop = min((number for number in later if number > start), default=end)
        known = _values(fact for fact in telling if starts[-1] <= fact.line < start)
        new = _values(fact for fact in telling if start <= fact.line < stop)
        clashes = {k for k in known.keys() & new.keys() if not _agree(known[k], new[k])}
        # Versions alone often differ within one story of what was tried.
        is_other_machine = len(clashes) > 1 and clashes & {"gpu", "os", "driver"}
        if is_other_machine or (clashes and start in voices):
            starts.append(start)
    return starts[:_MOST_SETUPS]


def _values(facts: Iterable[Fact]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for fact in facts:
        package = has_builds(fact.detail) and family_name(fact.detail)
        key = package if fact.kind == "package" else fact.kind
        if key:
            # WSL goes with either name.
            values = {"linux", "windows"} if fact.value == "wsl" else {fact.value}
            found.setdefault(key, set()).update(values)
    return found


def _agree(these: set[str], those: set[str]) -> bool:
    def same(one: str, other: str) -> bool:
        parts = zip(re.split(r"[.+-]", one), re.split(r"[.+-]", other), strict=False)
        return all(a == b for a, b in parts)

    return any(same(one, other) for one in these for other in those)
