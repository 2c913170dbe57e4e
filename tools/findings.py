"""Write docs/findings.md from the rules' own pages: python -m tools.findings"""

import textwrap
from pathlib import Path

from cudafit.render.markdown import as_markdown
from cudafit.render.why import codes_view, why_view
from cudafit.rules.codes import pages

PAGE = Path(__file__).parents[1] / "docs/findings.md"
OPENING = """\
<!-- Written by tools/findings.py from the rules; do not edit. -->

# Findings

Every finding has one of these codes. Where there are several, they are best fixed in this order.
`cudafit why CODE` prints the same text."""


def body(view):
    """The blocks of a view in Markdown, less the credit at their end."""
    return as_markdown(view).split("\n\n")[:-1]


def page():
    known = pages()
    (table,) = body(codes_view(known))
    for code in known:
        table = table.replace(f"\n| {code} |", f"\n| [{code}](#{code}) |")
    blocks = [OPENING, table]
    for code, text in known.items():
        _, *paragraphs = body(why_view(code, text))
        blocks.append(f"## {code}")
        blocks += (
            textwrap.fill(paragraph, 100, break_long_words=False, break_on_hyphens=False)
            for paragraph in paragraphs
        )
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
