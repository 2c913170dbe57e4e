"""The sentences of a report that its writer wrote, as against those pasted into it.

A log's data, prompts and notices are often whole sentences, and are pasted without a fence.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from cudafit.sources.log.structure import OUTPUT_STARTS, is_output
from cudafit.sources.log.text import Line, Text

_RECORD = re.compile(r"""\s*(?:[\[{(|'"]|[\w .-]{1,30}(?:: |=)\S)|.*\w=\S|.*\S {3,}\S""")
_LONGEST_PARAGRAPH = 8


def own_words(text: Text) -> Text:
    """The first line is a title or a question. A paragraph that holds output is the program's."""
    said = [line for line in text.lines[:1] if line.voice == "said"]
    paragraphs = groupby(text.lines[1:], key=_is_in_a_paragraph)
    kept = (line for is_text, lines in paragraphs if is_text for line in _written([*lines]))
    return Text((*said, *kept), text.path)


def _is_in_a_paragraph(line: Line) -> bool:
    """A blank line ends one, and so does a Markdown heading or fence."""
    return bool(line.text.strip()) and not line.text.startswith(("## ", "### ", "```"))


def _written(paragraph: list[Line]) -> Iterator[Line]:
    pasted = [line.voice != "said" or is_output(line.text) for line in paragraph]
    records = [bool(_RECORD.match(line.text[:300])) for line in paragraph]
    is_mixed = any(pasted) or sum(records) > 1 or len(paragraph) > _LONGEST_PARAGRAPH
    for index, line in enumerate(paragraph):
        # People write directly above and below what they paste.
        is_at_an_end = index in (0, len(paragraph) - 1) and not records[index]
        if not pasted[index] and (is_at_an_end or not is_mixed):
            output = OUTPUT_STARTS.search(line.text)
            yield line._replace(text=line.text[: output.start()]) if output else line
