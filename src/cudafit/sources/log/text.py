"""The kept lines of a log, cleaned, and searched in linear time."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import re2

from cudafit.model.evidence import Basis, Evidence

# Also as they look once a web page has lost or replaced the escape character.
_ESCAPES = re.compile(
    r"\x1b\][^\x07\x1b]{0,500}(?:\x07|\x1b\\)|(?:\x1b|\\x1b|\\u001b|\\033|\^\[|[\u241b\ufffd])"
    r"\[[0-9;?]{0,30}[A-Za-z]|\[(?:\d\d?;){0,4}\d\d?m(?![\w\]])"
)
_PREFIXES = re.compile(
    r"(?: {0,3}> ?|\[(?:rank|default) ?\d+\]: ?|\([\w.]+ pid=\d+[^)]{0,40}\) "
    r"|(?:\w{3} \w{3} [ \d]\d [\d:]{8} \d{4})?\[\d+,\d+\]<std(?:out|err)>:"
    r"|#\d+ \d+\.\d+ |\d{4}-\d\d-\d\dT[\d:.]+Z |[\w.-]{1,40}[-_]\d +\| |[\w-]{0,30}\d: (?=\S))+"
)
_LOOK_ALIKES = {
    **dict.fromkeys("\t\u2502\u2503", " "),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
    **dict.fromkeys("\u2010\u2011\u2013", "-"),
    **dict.fromkeys("\u3001\u3002", ","),
}
_PLAIN = str.maketrans(_LOOK_ALIKES)
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&nbsp;": " ", "&amp;": "&"}
_STARTS_A_LINE = re.compile(r'\d{4}-\d\d-\d\d |\[|[IWEF]\d{4} |  File "|[A-Z][a-z]\w+Error: ')
_NARROWEST_CONSOLE, _WIDEST_CONSOLE = 60, 320
_LONGEST_QUOTE = 200


Voice = Literal["printed", "said", "code", "notes"]
"""A program's output; what may be a person's words; source code; or a notebook's text cell."""


class Line(NamedTuple):
    number: int
    text: str
    voice: Voice = "printed"


def cleaned(text: str) -> str:
    """One line, as its program wrote it."""
    if "[" in text:
        text = _ESCAPES.sub("", text)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    if not (text.isascii() and text.isprintable()):
        text = "".join(filter(str.isprintable, text.translate(_PLAIN)))
    if "&" in text:
        for entity, character in _ENTITIES.items():
            text = text.replace(entity, character)
    if "\\n" in text:
        # A message inside JSON. In a Windows path, a small letter follows.
        text = re.sub(r"\\n(?![a-z])", " ", text)
    prefix = _PREFIXES.match(text)
    return text[prefix.end() :] if prefix else text


def unwrapped(lines: list[Line]) -> list[Line]:
    """Joins lines that a console broke at its width, which its longest lines show."""
    width = max((len(line.text) for line in lines), default=0)
    full = [len(text) == width and "   " not in text.strip() for _, text, _ in lines]
    # A line that a program repeats is as long each time.
    kinds = {re.sub(r"\d", "", line.text) for line, flag in zip(lines, full, strict=True) if flag}
    fewest = 1 if width in (80, 120) else 2
    if not _NARROWEST_CONSOLE <= width <= _WIDEST_CONSOLE or len(kinds) < fewest:
        return lines
    joined = lines[:1]
    for line, continues in zip(lines[1:], full, strict=False):
        if continues and not _STARTS_A_LINE.match(line.text):
            joined[-1] = Line(joined[-1].number, joined[-1].text + line.text)
        else:
            joined.append(line)
    return joined


def options() -> Any:
    """Bytes are matched as they are, so that no encoding can trip a search."""
    chosen = re2.Options()
    chosen.encoding = re2.Options.Encoding.LATIN1
    chosen.case_sensitive = False
    chosen.log_errors = False
    chosen.max_mem = 96 << 20
    return chosen


@cache
def compiled(pattern: str) -> Any:
    return re2.compile(f"(?m){pattern}".encode(), options())


class Hit:
    """A match, which knows its line."""

    def __init__(self, text: Text, match: Any) -> None:
        self._text, self._match = text, match
        self.start: int = match.start()
        self.end: int = match.end()

    def __getitem__(self, group: int) -> str:
        return _decoded(self._match[group] or b"")

    def groups(self) -> list[str]:
        return [self[index + 1] for index in range(self._match.re.groups)]

    def first(self) -> str:
        """The first group that matched."""
        return _decoded(next(filter(None, self._match.groups()), b""))

    def values(self) -> tuple[tuple[str, str], ...]:
        named = self._match.re.groupindex.items()
        found = ((_decoded(name), " ".join(self[index].split())) for name, index in named)
        return tuple((name, value) for name, value in found if value)

    @property
    def number(self) -> int:
        return self._text.lines[self._text.index(self.start)].number

    @property
    def line(self) -> str:
        return self._text.lines[self._text.index(self.start)].text

    @property
    def voice(self) -> Voice:
        return self._text.lines[self._text.index(self.start)].voice

    def before(self, most: int = 60) -> str:
        """What precedes it on its line."""
        start = max(self._text.starts[self._text.index(self.start)], self.start - most)
        return _decoded(self._text.data[start : self.start])

    def after(self, most: int = 60) -> str:
        return _decoded(self._text.data[self.end : self.end + most].partition(b"\n")[0])

    def evidence(self, basis: Basis = "measured") -> Evidence:
        """Its line, cut down to the part around it."""
        own = " ".join(self[0].split())[:_LONGEST_QUOTE]
        room = max(_LONGEST_QUOTE - len(own), 40)
        before, after = self.before(room + 1), self.after(room + 1)
        if len(before) + len(after) > room:
            lead = max(room // 3, room - len(after))
            if len(before) > lead:
                before = "... " + before[-lead:].partition(" ")[2]
            if len(after) > (rest := max(room - len(before), 1)):
                after = after[:rest].rpartition(" ")[0] + " ..."
        quote = " ".join(f"{before}{self[0][:_LONGEST_QUOTE]}{after}".split())
        text = f"Line {self.number}: {quote}"
        return Evidence(text, self._text.path, self.number, basis, quotation=quote)


def _decoded(data: bytes | str) -> str:
    return data if isinstance(data, str) else data.decode("utf-8", "ignore")


class Text:
    def __init__(self, lines: Iterable[Line], path: str | None = None) -> None:
        self.lines, self.path = list(lines), path
        encoded = [line.text.encode("utf-8", "replace") for line in self.lines]
        self.data = b"\n".join(encoded)
        self.starts = [0, *accumulate(len(line) + 1 for line in encoded)]

    def only(self, *voices: Voice) -> Text:
        kept = [line for line in self.lines if line.voice in voices]
        return self if len(kept) == len(self.lines) else Text(kept, self.path)

    def between(self, start: int, stop: int) -> Text:
        """By the lines' numbers."""
        return Text((line for line in self.lines if start <= line.number < stop), self.path)

    def quote(self, index: int, part: str = "") -> Evidence:
        """A whole line, or that part of it, cut to length."""
        number, words = self.lines[index].number, " ".join((part or self.lines[index].text).split())
        quote = words if len(words) <= _LONGEST_QUOTE else f"{words[:_LONGEST_QUOTE]} ..."
        return Evidence(f"Line {number}: {quote}", self.path, number, quotation=quote)

    def index(self, offset: int) -> int:
        return bisect_right(self.starts, offset) - 1

    def find(self, pattern: str, most: int = 200) -> Iterator[Hit]:
        """Case is ignored. The limit keeps a line that a log repeats from costing time."""
        for _, match in zip(range(most), compiled(pattern).finditer(self.data), strict=False):
            if self.lines:
                yield Hit(self, match)

    def first(self, pattern: str) -> Hit | None:
        return next(self.find(pattern, 1), None)
