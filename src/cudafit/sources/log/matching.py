"""Finds the catalog's messages in a text."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import re2

from cudafit.catalog.messages import Message, Signature, clues, message_named, run_signs, signatures
from cudafit.catalog.specs import frameworks
from cudafit.model.evidence import Evidence
from cudafit.model.log_match import LogMatch
from cudafit.sources.log.keywords import may_match
from cudafit.sources.log.own_words import own_words
from cudafit.sources.log.resemblance import nearest_message
from cudafit.sources.log.text import Hit, Text, options
from cudafit.sources.log.versions import dotted

# Deep in a long log, these lines are kept for the facts that they state.
_FACT_LINES = (
    r"Driver Version: \d",
    r"compute ?capability",
    r"NVIDIA (GeForce|RTX|[ABHL]\d)|Tesla [KMPTV]\d",
    r"Cuda compilation tools",
    rf"({'|'.join(spec.name for spec in frameworks())})(-gpu)?( version: |==)\d",
    r"Traceback \(most recent call last\)",
    r"^[\w.]*(Error|Exception): ",
)
_ERROR_LINE = (
    r"\b[\w.]*(?-i:Error|Exception)\b ?:|\b(fatal|error|failed|aborted|panic)\b ?[:!]"
    r"|(?-i:\[[EF]\] |: [EF] \w+/|^[EF]\d{4} )|core dumped"
    r"|\b(CUDA|CUDNN|CUBLAS)_(ERROR|STATUS)_[A-Z]"
)
_IN_PASSING = re.compile(r"(?i:\bwarn(ing)?\b)|[a-z]Warning\b|: [WI] \w+/|^[WI]\d{4} |\[[WI][]:]")
# What went wrong with an attempted cure is not the problem that is reported.
_AFTER_AN_ATTEMPT = re.compile(
    r"(?i)\btried (?:pip3? |conda )?\w*(?:grad|install|switch)\w*\b[^.]*\b(?:and|but),? (?:\w+ )?"
    r"(?:g[eo]t|received?)\b"
)
# A program may quote an error in order to say what to do about it.
_ADVICE = re.compile(
    r"(?i)\b(?:if you (?:get|see|hit|encounter|run into)|to avoid|(?:will|may) (?:show|say))"
    r" [^.,]*$"
)
# A condition, a comment in code, or the writer's own choice.
_NO_COMPLAINT = r"\b(?:if|whether) (?:\w+ ){0,2}$|\S +# |^#\w|\bI(?: a|')m $"
# What a writer lists as possible ways out has not been done.
_OPTION = re.compile(r"(?:[-*] |\d\. |Should I ).*\? *$")
# An issue form's boxes, hints and numbered questions are not the writer's words.
_FORM = re.compile(r" *(?:[-*] \[[ xX]\] .*|<!--.*|\d\d?\. [^?]*\?)")
# A symptom that is only supposed is no clue.
_SUPPOSED = re.compile(
    rf"{_ADVICE.pattern}|{_NO_COMPLAINT}"
    r"|\b(?:if you(?: are|'re)|you (?:may|might|could)) [^.,]*$"
)
_MOST_OF_A_ROW, _MOST_ERROR_LINES = 20, 4
_Rows = Callable[[], tuple[Signature, ...]]


class Messages(NamedTuple):
    log_matches: tuple[LogMatch, ...]
    """In the order of the text."""
    unknown: tuple[Evidence, ...]
    """The last few lines that look like an error, and hold no known message."""
    has_errors: bool


class _Match(NamedTuple):
    message: Message
    hit: Hit
    is_paraphrase: bool


@cache
def sieve_patterns() -> tuple[str, ...]:
    printed = (s for s in signatures() if not s.is_paraphrase and s.message.kind != "context")
    signs = map(run_signs, ("start", "gpu", "gpu-work"))
    return (*(signature.pattern for signature in printed), *signs, *_FACT_LINES)


@cache
def all_at_once() -> Any:
    """One automaton for all of `sieve_patterns`, which reads a block in one pass."""
    patterns = re2.Set.SearchSet(options())
    for pattern in sieve_patterns():
        patterns.Add(f"(?m){pattern}".encode())
    patterns.Compile()
    return patterns


def read_messages(text: Text) -> Messages:
    if not text.lines:
        return Messages((), (), False)
    likely = _likely(signatures, text, text.only("said"))
    hits = ((row, hit) for row in likely for hit in text.find(row.pattern, _MOST_OF_A_ROW))
    own = ((row, hit) for row, hit in hits if hit.voice == "said" or not row.is_paraphrase)
    real = ((row, hit) for row, hit in own if not _is_only_supposed(row, hit))
    matches = [_Match(row.message, hit, row.is_paraphrase) for row, hit in real]
    found: dict[object, LogMatch] = {}
    for message, hit, is_said in sorted(_most_specific(matches), key=lambda match: match.hit.start):
        before = hit.before(400)
        passing = bool(_IN_PASSING.search(before + hit[0]) or _AFTER_AN_ATTEMPT.search(before))
        # What is first a warning may come again as the exception that ends the run.
        if not any((message.name, hit.values(), each) in found for each in (passing, False)):
            key = message.name, hit.values(), passing
            found[key] = LogMatch(message.name, hit.evidence(), _values(hit), passing, is_said)
    failing = {hit.number: hit for hit in text.find(_ERROR_LINE, 2000) if not _is_a_measure(hit)}
    known = (match.hit for match in matches if match.message.kind != "context")
    # A line that a log repeats is known by its wording, however many were matched.
    wordings = {_wording(hit) for hit in known}
    unknown = {_wording(hit): hit for hit in failing.values() if _wording(hit) not in wordings}
    last = sorted(unknown.values(), key=lambda hit: hit.start)[-_MOST_ERROR_LINES:]
    return Messages(tuple(found.values()), tuple(hit.evidence() for hit in last), bool(failing))


def _is_only_supposed(row: Signature, hit: Hit) -> bool:
    before = hit.before(80)
    is_loose = row.is_paraphrase and row.message.kind != "context"
    is_asked = hit.voice == "said" and row.message.kind == "context" and _OPTION.match(hit.line)
    if row.is_paraphrase and _is_in_a_form(hit):
        return True
    if row.message.not_after and re.search(row.message.not_after, before, re.I):
        return True
    return bool(
        _ADVICE.search(before) or is_asked or (is_loose and re.search(_NO_COMPLAINT, before, re.I))
    )


def _is_in_a_form(hit: Hit) -> bool:
    form = _FORM.match(hit.line[:1000])
    return bool(form and len(hit.before(1000)) < form.end())


def _likely(rows: _Rows, text: Text, said: Text) -> Iterator[Signature]:
    """Compiling is what takes the time, so a paraphrase is tried only if a person has its words."""
    for alike, written in _by_voice(rows):
        source = said if alike[0].is_paraphrase else text
        if source.lines:
            yield from (alike[index] for index in may_match(written, source.data))


@cache
def _by_voice(rows: _Rows) -> list[tuple[list[Signature], tuple[str, ...]]]:
    groups = ([*own] for _, own in groupby(rows(), key=lambda row: row.is_paraphrase))
    return [(alike, tuple(row.written for row in alike)) for alike in groups]


def with_clues(text: Text, messages: Messages) -> Messages:
    """A line that holds a known message gives no clue."""
    found, more = {match.name for match in messages.log_matches}, []
    known = {m.evidence.line for m in messages.log_matches if _explains_its_line(m)}
    said = own_words(text)
    for row in _likely(clues, text, said):
        hits = (said if row.is_paraphrase else text).find(row.pattern, _MOST_OF_A_ROW)
        real = (h for h in hits if h.number not in known and not _SUPPOSED.search(h.before(80)))
        real = (hit for hit in real if not _is_in_a_form(hit))
        if row.message.name not in found and (hit := next(real, None)):
            found.add(row.message.name)
            more.append(LogMatch(row.message.name, hit.evidence(), _values(hit), is_clue=True))
    if not known and (near := nearest_message(text)) and near.name not in found:
        more.insert(0, near)
    return messages._replace(log_matches=(*messages.log_matches, *more))


def _explains_its_line(match: LogMatch) -> bool:
    return not match.is_paraphrase and message_named(match.name).kind != "context"


def _values(hit: Hit) -> tuple[tuple[str, str], ...]:
    """cuDNN's version is often printed as one integer."""
    own = hit.values()
    return tuple((k, (dotted(k, v) or v) if k.startswith("cudnn_") else v) for k, v in own)


def _is_a_measure(hit: Hit) -> bool:
    """As in "Test Error: 0.12" and "failed: 0"."""
    return bool(re.match(r" *(?:-?\d*\.\d|0\b|None|False|$)", hit.after())) and hit[0][-1] == ":"


def _wording(hit: Hit) -> str:
    return re.sub(r"\d+", "", hit.line[:300])


def _most_specific(matches: list[_Match]) -> list[_Match]:
    """Of two rows that match the same words, the longer match is the more particular."""
    kept = [match for match in matches if match.message.kind == "context"]
    taken: list[_Match] = []
    for match in sorted(matches, key=lambda match: match.hit.start - match.hit.end):
        start, end = match.hit.start, match.hit.end
        hits = (o.hit for o in taken if _strength(o.message) >= _strength(match.message))
        overlaps = (min(end, hit.end) - max(start, hit.start) for hit in hits)
        if match.message.kind != "context" and max(overlaps, default=0) <= (end - start) / 2:
            taken.append(match)
    # A title quotes only the general part of an error that stands further down in full.
    end = max((match.hit.end for match in taken if _is_a_title(match.hit)), default=0)
    below = (m for m in matches if not _is_a_title(m.hit) and m.hit.start >= end)
    outdone = {match.message.name for match in below}
    outdone -= {match.message.name for match in taken if not _is_a_title(match.hit)}
    return kept + [m for m in taken if not (_is_a_title(m.hit) and m.message.name in outdone)]


def _is_a_title(hit: Hit) -> bool:
    return hit.number == 1


def _strength(message: Message) -> int:
    return int(message.kind != "vague")
