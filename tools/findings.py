"""Write docs/findings.md from the rules' own pages: python -m tools.findings"""

from pathlib import Path

from cudafit.render.markdown import as_markdown
from cudafit.render.why import codes_view
from cudafit.rules.codes import pages

PAGE = Path(__file__).parents[1] / "docs/findings.md"
OPENING = """\
<!-- Written by tools/findings.py from the rules; do not edit. -->

# Findings

Every finding has one of these codes. Where there are several, they are best fixed in this order.
`cudafit why CODE` tells more about each."""


def page():
    table, _credit = as_markdown(codes_view(pages())).split("\n\n")
    return f"{OPENING}\n\n{table}\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
