"""What a text is about, as against what it merely lists or mentions.

Issue forms ask for every package and for whether CUDA is available, whatever the trouble is.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudafit.catalog.messages import message_named
from cudafit.catalog.specs import family_name, frameworks, spec_of
from cudafit.model.log_match import LogMatch
from cudafit.model.run import Run
from cudafit.sources.log.facts import Fact, Trust
from cudafit.sources.log.matching import Messages
from cudafit.sources.log.own_words import own_words
from cudafit.sources.log.text import Text

_OF_A_GPU = r"gpu|cuda|cudnn|cublas|nvidia|geforce|\b[rg]tx|显卡|\bngl\b|offload"
_OF_THE_STACK = re.compile(
    rf"(?i){_OF_A_GPU}|cpu|device|driver|install|import|compil|build|\bmake|setup|version|compatib|support"
    r"|dll|\.so\b|librar|environment|\b[1-5]0[5-9]0|\b[ahv]100|安装|编译|版本|环境"
)
# A program on the CPU is slow, so such a title may be about that.
_OF_SPEED = re.compile(r"(?i)slow|speed|fast|perform|\btime|long|慢|速度")
_HEADING = re.compile(r"#{2,4} \S")
_OF_THE_ENVIRONMENT = re.compile(r"(?i)environment|system info|collect.env")
_EXCEPTION = re.compile(r"(?:Error\w*|Exception|\berror): ")
_ENTRY = r"^(?:\[\w+\] )?[\w.-]+(?:==|: +| {2,})\d+\.\d"
_FEWEST_ENTRIES, _FEWEST_LINES_BELOW_A_TITLE = 8, 8


def without_mere_states(matches: tuple[LogMatch, ...], report: Text) -> tuple[LogMatch, ...]:
    """That a program uses the CPU is no fault, where neither it nor the writer speaks of a GPU."""
    said = own_words(report)
    if said.first(_OF_A_GPU):
        return matches
    written = {line.number for line in said.lines}
    return tuple(
        match
        for match in matches
        if match.evidence.line in written or not message_named(match.name).is_a_state
    )


def to_the_topic(messages: Messages, report: Text) -> Messages:
    """Under a title about something else, what was printed in passing is not the trouble."""
    title = _title(report)
    if not title or _OF_THE_STACK.search(title):
        return messages
    first, listing = report.lines[0].number, set(_environment_lines(report))
    # People also paste their error under the form's first heading.
    errors = {each.line for each in messages.unknown}
    listing = listing if errors - listing or not errors else set()

    def judged(match: LogMatch) -> LogMatch:
        message, line = message_named(match.name), match.evidence.line
        is_state = message.is_a_state and not (match.is_paraphrase or _OF_SPEED.search(title))
        is_listed = line in listing and not _EXCEPTION.search(match.evidence.text)
        is_stray = bool(message.clues) and not messages.has_errors
        is_open = line != first and message.kind != "context" and match.standing == "open"
        is_aside = is_stray if match.is_clue else is_state or is_listed
        return replace(match, standing="aside") if is_open and is_aside else match

    return messages._replace(log_matches=tuple(map(judged, messages.log_matches)))


def _environment_lines(report: Text) -> Iterator[int]:
    is_inside = False
    for line in report.lines:
        if line.voice == "said" and _HEADING.match(line.text):
            is_inside = bool(_OF_THE_ENVIRONMENT.search(line.text))
        yield from [line.number] if is_inside else []


def with_subject(run: Run, text: Text, facts: Sequence[Fact], is_report: bool) -> Run:
    title = _title(text) if is_report else ""
    bystanders = [*_other_frameworks(run, title)]
    if run.failure or title:
        bystanders += _only_listed(text, facts)
    names = (fact.detail for fact in facts if fact.kind == "package")
    own = (name for name in dict.fromkeys(names) if {name, family_name(name)} & {*bystanders})
    has_other_topic = bool(title) and not _OF_THE_STACK.search(title)
    return replace(
        run, bystanders=tuple(own), is_reported=is_report, has_other_topic=has_other_topic
    )


def _title(report: Text) -> str:
    """A short report has none, as its first line is only its first sentence."""
    written = [line for line in report.lines if line.text.strip()]
    is_long = len(written) > _FEWEST_LINES_BELOW_A_TITLE
    return written[0].text if is_long and not report.lines[1].text.strip() else ""


def _other_frameworks(run: Run, title: str) -> Iterator[str]:
    """Of the frameworks that programs are written in, those besides the one that has failed."""
    rivals = [spec.name for spec in frameworks() if spec.extensions]
    traced = {family_name(package.partition("_")[0]) for package in run.packages}
    failing = [name for name in rivals if name in traced]
    failing = failing or [name for name in rivals if name in title.lower() and not traced]
    yield from (name for name in rivals if failing and name not in failing)


def _only_listed(text: Text, facts: Sequence[Fact]) -> list[str]:
    """The packages that stand in a long list, and nowhere else in the text."""
    entries = {hit.number for hit in text.find(_ENTRY, 2000)}
    if len(entries) < _FEWEST_ENTRIES:
        return []
    rest = Text(line for line in text.lines if line.number not in entries)
    listed = (f for f in facts if f.kind == "package" and f.trust <= Trust.STATED)
    names = dict.fromkeys(fact.detail for fact in listed if fact.line in entries)

    def is_named(name: str) -> bool:
        return bool(rest.first(family_name(name).replace("-", "[-_ ]?")))

    # A program may use a framework only through a library, so one must be left to be at fault.
    bases = {spec_of(name).builds_on for name in names if is_named(name)} - {None}
    has_framework = bases or any(is_named(spec.name) for spec in frameworks())
    kinds = ("gpu", "framework") if has_framework else ("gpu",)
    idle = (name for name in names if spec_of(name).kind in kinds and not is_named(name))
    return [name for name in idle if family_name(name) not in bases]
