"""Two set-ups: the difference that explains a failure, then the rest."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from operator import eq

from cudafit.model.difference import Comparison, Difference, Explained
from cudafit.model.report import Finding, Verdict
from cudafit.render.document import Document, report_document
from cudafit.render.findings import finding_sections, headline
from cudafit.render.view import Section, View
from cudafit.rules.phrases import listed

_LETTERS = "AB"
_WITH_ARTICLE = ("GPU", "Driver", "Driver's state", "System", "Processor", "Container")
_WIDEST_CELL = 36


def diff_view(found: Comparison, verbose: bool = False) -> View:
    minor = sum(each.minor for each in found.differences)
    closing = f"-v also shows {minor} lesser difference{'s' if minor > 1 else ''}."
    verdicts = [side.report.verdict for side in found.sides]
    worst: tuple[Verdict, ...] = ("broken", "unknown", "fits")
    view = View("cudafit diff", lambda: _document(found), None, tuple(_sections(found, verbose)))
    view = view._replace(closing=closing if minor and not verbose else None)
    return view._replace(opening=_opening(found), verdict=min(verdicts, key=worst.index))


def _finding(found: Comparison, explained: Explained) -> Finding:
    return found.sides[explained.side].report.findings[explained.finding]


def _opening(found: Comparison) -> str:
    broken = [side.report.verdict == "broken" for side in found.sides]
    if found.differences and (first := found.differences[0]).explains:
        explained = first.explains[0]
        finding, letter = _finding(found, explained), _LETTERS[explained.side]
        name = first.name
        if name in _WITH_ARTICLE:
            name = f"The {name if name.isupper() else name.lower()}"
        why = "that is why" if explained.predicted else "that may be why"
        outcome = "fails" if finding.severity == "error" else "has a warning"
        return f"{name} differs, and {why} {letter} {outcome}: {finding.summary}."
    from_text = any(side.kind == "log" for side in found.sides)
    same = "Nothing differs in what both tell. " if from_text else "Nothing differs. "
    same = "" if found.differences else same
    if not any(broken):
        return f"{same}No fault was found on either side."
    if all(broken) and 0 in found.shared:
        return f"{same}Both fail in the same way: {found.sides[0].report.findings[0].summary}."
    failing = "Both fail" if all(broken) else f"{_LETTERS[broken.index(True)]} fails"
    return f"{same}{failing}." if same else f"{failing}, and no difference explains it."


def _sections(found: Comparison, verbose: bool) -> Iterator[Section]:
    explaining = [each for each in found.differences if each.explains]
    sides = [(_LETTERS[i], side.report.verdict, side.source) for i, side in enumerate(found.sides)]
    yield Section("", table=(("Side", "Verdict", "From"), *sides))
    shown = {(0, place) for place in found.shared}
    for side, place in dict.fromkeys((e.side, e.finding) for d in explaining for e in d.explains):
        shown.add((side, place))
        own = [d for d in explaining if (side, place) in ((e.side, e.finding) for e in d.explains)]
        yield Section("", table=_table(own))
        finding = found.sides[side].report.findings[place]
        yield from finding_sections(finding, f"In {_LETTERS[side]}", verbose)
    a, b = (side.report.findings for side in found.sides)
    for place in found.shared:
        yield from finding_sections(a[place], "In both", verbose)
    shared_codes = {a[place].code for place in found.shared}
    shown |= {(1, place) for place, finding in enumerate(b) if finding.code in shared_codes}
    left = ((i, f) for i in (0, 1) for j, f in enumerate((a, b)[i]) if (i, j) not in shown)
    rest = [f"In {_LETTERS[side]}: {headline(f)}" for side, f in left if f.severity != "note"]
    if rest:
        yield Section("Findings that no difference explains", tuple(rest))
    others = [each for each in found.differences if not each.explains]
    if major := [each for each in others if not each.minor]:
        yield Section("Other differences" if explaining else "Differences", table=_table(major))
    if minor := [each for each in others if each.minor]:
        yield Section("Lesser differences", table=_table(minor), folded=True)
    if found.uncompared:
        yield Section("Not compared", (f"Known of only one side: {listed(found.uncompared)}.",))


def _values(difference: Difference) -> tuple[str, str]:
    """Shortens two lists of folders by leaving out their common start and end."""
    if not difference.name.endswith("PATH") or difference.kind != "variable":
        return difference.values
    windows = any("\\" in value for value in difference.values)
    separator = ";" if windows else ":"
    a, b = (value.split(separator) for value in difference.values)
    start = sum(takewhile(bool, map(eq, a, b)))
    end = sum(takewhile(bool, map(eq, a[start:][::-1], b[start:][::-1])))
    before, after = ["..."] if start else [], ["..."] if end else []
    one, other = (separator.join(before + own[start : len(own) - end] + after) for own in (a, b))
    return one, other


def _table(differences: Iterable[Difference]) -> tuple[tuple[str, ...], ...]:
    """Side by side, or one above the other where that would be too wide."""
    rows = [(each.name, *_values(each)) for each in differences]
    if all(len(a) <= _WIDEST_CELL for _, a, _ in rows):
        return (("Differs", "A", "B"), *rows)
    stacked = (row for name, a, b in rows for row in ((name, "A", a), ("", "B", b)))
    return (("Differs", "Side", "Value"), *stacked)


def _document(found: Comparison) -> Document:
    a, b = ({"source": s.source, "kind": s.kind, **report_document(s.report)} for s in found.sides)
    sides = {"a": a, "b": b}
    differences = [
        {
            "kind": each.kind,
            "name": each.name,
            "a": each.values[0],
            "b": each.values[1],
            "explains": [
                {
                    "side": "ab"[explained.side],
                    "code": _finding(found, explained).code,
                    "summary": _finding(found, explained).summary,
                    "predicted": explained.predicted,
                }
                for explained in each.explains
            ],
            "minor": each.minor,
        }
        for each in found.differences
    ]
    return {"differences": differences, "uncompared": found.uncompared, **sides}
