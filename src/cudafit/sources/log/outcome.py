"""How a run ended, and which of its messages that leaves standing."""

import sys
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.catalog.messages import message_named, row_for_raiser, run_signs
from cudafit.model.evidence import Evidence
from cudafit.model.log_match import LogMatch
from cudafit.model.run import Run
from cudafit.sources.log.blame import blamed
from cudafit.sources.log.drift import (
    call_of_other_release,
    import_of_other_release,
    name_of_other_release,
)
from cudafit.sources.log.failed_builds import release_without_wheel
from cudafit.sources.log.matching import Messages, read_messages, with_clues
from cudafit.sources.log.native_names import missed_by_compiler
from cudafit.sources.log.optional_imports import failed_import
from cudafit.sources.log.quoted import lost_attribute, quoted_mismatch
from cudafit.sources.log.signs import (
    gpu_shown,
    last_cell,
    last_steps,
    last_work,
    repeated_figures,
    shows,
)
from cudafit.sources.log.structure import Kind
from cudafit.sources.log.subject import to_the_topic, without_mere_states
from cudafit.sources.log.text import Text
from cudafit.sources.log.tracebacks import Raised, exceptions_in

# A progress bar redraws itself after a traceback, and another rank may log one more step.
_STEPS_TO_SURVIVE = 3
# Exceptions this many lines apart, or fewer, are those of one failure's ranks.
_ONE_FAILURE = 60
# A compiler's or a kernel's own message stands just above the traceback.
_LEAD_IN = 6
# A quotation may be cut short, or run on into a question.
_QUOTED = 50


class Outcome(NamedTuple):
    run: Run
    messages: Messages


def read_outcome(
    text: Text, kind: Kind, listed_gpu: Evidence | None, is_notebook: bool, beside: Run
) -> Outcome:
    """`beside` is what the other files of the same run show, or its exit status."""
    output = text.only("printed", "said")
    exceptions = _without_quotations([*exceptions_in(output)])
    raised = _uncaught(exceptions)
    # A person would not paste an exception that did no harm, and a notebook keeps a failed cell.
    is_final = kind == "report" or is_notebook or beside.failure
    failing = raised if is_final else _not_survived(output, raised)
    failure = _failure(output, raised, failing, is_notebook)
    gpu, listed_gpu = gpu_shown(text, listed_gpu, beside)
    before = output.between(0, failure[0].first_line) if failure else output
    work = last_work(before, raised)
    if not (work or raised) and kind == "log" and (gpu or listed_gpu):
        work = repeated_figures(output)
    last_step = (work and work.line) or 0
    if not (work or failure):
        # A job's standard error has no order against its standard output, and a cell that merely
        # ran proves nothing about the errors of other cells. So only warnings count as survived.
        work = beside.work or (last_cell(text, gpu, listed_gpu) if is_notebook else None)
    messages = _messages(output, _Parts(last_step, failure, kind, bool(work)), bool(gpu))
    if kind == "report" and work and _complains(messages):
        work, messages = None, read_messages(output)
    if kind == "report" and output.lines:
        title = output.lines[0].number
        marked = (replace(m, is_title=m.evidence.line == title) for m in messages.log_matches)
        messages = messages._replace(log_matches=tuple(marked))
    if kind == "report" and not listed_gpu and not gpu:
        messages = messages._replace(log_matches=without_mere_states(messages.log_matches, output))
    is_quoted = kind != "log" and not work
    if drifted := name_of_other_release(output, failure, is_quoted):
        messages = _with(messages, drifted)
    elif not work or failure:
        messages = _with_missed_name(text, output, failure, messages)
    if failure:
        messages = _ended_by(failure, messages, kind)
    else:
        messages = _got_past(raised, messages)
        # Exceptions have been judged already, and a notebook marks the cells that failed.
        judged = {each.line for each in exceptions} if work else set()
        unknown = (each for each in messages.unknown if each.line not in judged)
        messages = messages._replace(unknown=() if is_notebook else tuple(unknown))
    ending = failure[0].evidence if failure else _last_words(output, messages, last_step)
    if (ending or is_quoted) and (unbuilt := release_without_wheel(output)):
        # All that its build printed follows from that.
        kept = (m for m in messages.log_matches if message_named(m.name).kind == "context")
        return Outcome(Run(gpu, listed_gpu, None, ending), Messages((*kept, unbuilt), (), True))
    if is_quoted:
        messages = with_clues(output, messages)
        is_clear = any(message_named(m.name).kind == "clear" for m in messages.log_matches)
        if not is_clear and (call := _loose_mismatch(output, failure, bool(drifted))):
            messages = messages._replace(log_matches=(call, *messages.log_matches))
    elif failure:
        last = failure[-1].line
        messages = with_clues(output.between(last - _LEAD_IN, last + 1), messages)
    elif ending and not work:
        last = max(each.line or 0 for each in (ending, *messages.unknown))
        messages = with_clues(output.between(last - _LEAD_IN, last + 1), messages)
    messages = to_the_topic(messages, output) if kind == "report" else messages
    frames = reversed(failure[0].frames) if failure else ()
    packages = tuple(dict.fromkeys(filter(None, (frame.package for frame in frames))))
    application = failure[0].application if failure else None
    run = Run(gpu, listed_gpu, work, ending or beside.failure, packages, application)
    return Outcome(run, messages)


def _with_missed_name(
    text: Text, output: Text, failure: list[Raised], messages: Messages
) -> Messages:
    """A row for the very line says more, unless the name's releases are known."""
    found = next(filter(None, (failed_import(text, each) for each in failure)), None)
    if (found := found or missed_by_compiler(output)) is None:
        return messages
    known = (match.evidence.line for match in messages.log_matches if _is_fatal(match))
    is_dated = found.value("since") or found.value("until")
    return _with(messages, found) if is_dated or found.evidence.line not in known else messages


def _loose_mismatch(output: Text, failure: list[Raised], has_name: bool) -> LogMatch | None:
    """The best of the weaker signs that a library is of another release than the code expects."""
    found = call_of_other_release(output) or quoted_mismatch(output)
    if found or has_name:
        return found
    return import_of_other_release(output) or lost_attribute(output, failure)


def _words(raised: Raised) -> str:
    return f"{raised.name}: {raised.message}"


def _without_quotations(raised: list[Raised]) -> list[Raised]:
    """A title often quotes an exception that the report goes on to show with its frames."""
    whole = {_words(each)[:_QUOTED] for each in raised if each.frames}
    return [each for each in raised if each.frames or _words(each)[:_QUOTED] not in whole]


def _uncaught(raised: list[Raised]) -> list[Raised]:
    """A whole chain was handled, or came of an interruption, if any part of it did."""
    numbers = [0]
    for each in raised[1:]:
        numbers.append(numbers[-1] + (not each.is_chained))
    groups = groupby(zip(numbers, raised, strict=False), key=lambda pair: pair[0])
    chains = ([each for _, each in group] for _, group in groups)
    harmful = (c for c in chains if not any(e.is_handled or shows("stopped", _words(e)) for e in c))
    return [each for chain in harmful for each in chain]


def _not_survived(output: Text, raised: list[Raised]) -> list[Raised]:
    steps = [output.lines[index].number for index in last_steps(output, raised, _STEPS_TO_SURVIVE)]
    ready = max((hit.number for hit in output.find(run_signs("ready")) if raised), default=0)
    late = (each for each in raised if each.line > ready)
    return [each for each in late if sum(step > each.line for step in steps) < _STEPS_TO_SURVIVE]


def _failure(
    output: Text, raised: list[Raised], failing: list[Raised], is_notebook: bool
) -> list[Raised]:
    """The exceptions of the failure that ended the run, the first rank's own first."""
    own = [each for each in raised if not shows("wrapper", _words(each))]
    # A server that is told to stop takes its workers down with an error.
    stop = output.first(run_signs("stopped")) if failing else None
    failing = [e for e in failing if e in own or not (stop and stop.number < e.first_line)]
    if not failing:
        return []
    # Under a launcher, the other ranks may go on for a while after one has failed.
    candidates = [each for each in own if each in failing] or own or failing
    groups = [candidates[:1]]
    for earlier, each in pairwise(candidates):
        if each.first_line - earlier.line > _ONE_FAILURE:
            groups.append([])
        groups[-1].append(each)
    return candidates if is_notebook else groups[-1]


class _Parts(NamedTuple):
    last_step: int
    failure: list[Raised]
    kind: Kind
    has_work: bool


def _messages(output: Text, parts: _Parts, on_gpu: bool) -> Messages:
    """Those that came before the last work were survived, unless they say that no GPU is used."""
    later = sys.maxsize if parts.has_work and not parts.last_step else parts.last_step + 1
    # A person pastes the error and the proof that the GPU works in any order.
    is_unordered = not parts.last_step or parts.kind == "report"
    has_ending = parts.failure and parts.kind != "report"
    ending = max(parts.failure[0].first_line - _LEAD_IN if has_ending else 0, later)
    # Each part is read by itself, since only the first lines of a message that recurs are kept.
    edges = pairwise([0, later, ending, sys.maxsize])
    early, middle, late = (read_messages(output.between(*pair)) for pair in edges)

    def judged(match: LogMatch) -> LogMatch:
        message = message_named(match.name)
        is_notice = match.in_passing or message.kind == "warning" or message.is_about_having_a_gpu
        stands = match.is_paraphrase or message.kind == "context"
        stands |= message.is_about_having_a_gpu and not on_gpu
        stands |= is_unordered and not is_notice
        return match if stands else replace(match, standing="survived")

    matches = (*map(judged, early.log_matches), *middle.log_matches, *late.log_matches)
    return Messages(matches, late.unknown or middle.unknown, middle.has_errors or late.has_errors)


def _got_past(raised: list[Raised], messages: Messages) -> Messages:
    """Such an exception may have cost the run a plug-in, so its cause is still worth a note."""

    def is_raised(match: LogMatch) -> bool:
        line = match.evidence.line or 0
        is_inside = any(each.first_line <= line <= each.line for each in raised)
        return is_inside and message_named(match.name).kind != "context"

    matches = [replace(m, standing="passed") if is_raised(m) else m for m in messages.log_matches]
    is_known = any(m.evidence.line == e.line for m in matches for e in raised[-1:] if is_raised(m))
    if raised and not is_known and (note := blamed(raised[-1], True)):
        matches.append(replace(note, standing="passed"))
    return messages._replace(log_matches=tuple(matches))


def _complains(messages: Messages) -> bool:
    own = messages.log_matches
    said = any(m.is_paraphrase and message_named(m.name).kind != "context" for m in own)
    return said or any(m.name in ("something-fails", "asks-for-help") or _is_fatal(m) for m in own)


def _is_fatal(match: LogMatch) -> bool:
    message = message_named(match.name)
    is_noise = all(cause.code == "harmless-message" for cause in message.cause)
    return message.kind in ("clear", "vague") and match.standing == "open" and not is_noise


def _last_words(output: Text, messages: Messages, last_step: int) -> Evidence | None:
    """For a program that is not Python's, or that the system killed."""
    fatal = (m.evidence for m in messages.log_matches if _is_fatal(m) and not m.in_passing)
    lines = [each for each in (*fatal, *messages.unknown) if (each.line or 0) > last_step]
    stop = output.between(last_step, sys.maxsize).first(run_signs("stopped")) if lines else None
    return next((each for each in lines if not (stop and stop.number <= (each.line or 0))), None)


def _with(messages: Messages, match: LogMatch) -> Messages:
    return Messages((*messages.log_matches, match), (), True)


def _ended_by(failure: list[Raised], messages: Messages, kind: Kind) -> Messages:
    """Sets aside the messages that were printed on the way, if the exception says enough."""
    first, last = failure[0].first_line - _LEAD_IN, failure[-1].line + _LEAD_IN

    def is_part(match: LogMatch) -> bool:
        line = match.evidence.line or 0
        is_inside = any(each.first_line <= line <= each.line for each in failure)
        is_notice = match.in_passing or message_named(match.name).is_about_having_a_gpu
        return is_inside or (first <= line <= last and not is_notice)

    own = [match for match in messages.log_matches if _is_fatal(match) and is_part(match)]
    is_wrapper = shows("wrapper", _words(failure[0]))
    if not is_wrapper:
        # What a launcher says is only a guess at the exception, and that is there to be read.
        kept = (m for m in messages.log_matches if not message_named(m.name).is_a_wrapper)
        messages = messages._replace(log_matches=tuple(kept))
        own = [match for match in own if match in messages.log_matches]
    # The last exception of a chain is the one that the program could not handle.
    chain = [failure[0], *_chained_to(failure)]
    note = None if own or is_wrapper else blamed(chain[-1], kind != "report")
    is_clear = any(message_named(match.name).kind == "clear" for match in own)
    is_dated = any(match.name == row_for_raiser("other-release").name for match in own)
    # None of a matched row's causes may hold, and then the exception's kind is all there is.
    spare = None if is_wrapper or is_clear else blamed(chain[-1], False)
    is_of_use = spare and "program-error" not in message_named(spare.name).codes
    clue = replace(spare, is_clue=True) if spare and is_of_use else None
    if kind == "report":
        # A person chose these lines, so only a warning yields, and only to a known exception.
        is_explained = any(_is_fatal(m) and not m.in_passing for m in messages.log_matches)
        aside = [m for m in messages.log_matches if own and m.in_passing and m not in own]
        matches = (replace(m, standing="aside") if m in aside else m for m in messages.log_matches)
        messages = messages._replace(log_matches=tuple(matches))
        if note and not is_explained:
            return _with(messages, note)
        if not (is_explained or messages.unknown):
            messages = messages._replace(unknown=(chain[-1].evidence,))
        return _with(messages, clue) if clue else messages
    if not own and not note:
        lines = tuple(dict.fromkeys(each.evidence for each in chain))
        messages = messages if is_wrapper else messages._replace(unknown=lines[-2:])

    fallbacks = {m.evidence.line for m in messages.log_matches if message_named(m.name).uses_cpu}

    def judged(match: LogMatch) -> LogMatch:
        is_kept = match.standing != "open" or match.is_paraphrase or is_part(match)
        is_minor = match.in_passing or match.evidence.line in fallbacks
        is_aside = is_clear or is_dated or note or is_minor
        return replace(match, standing="aside") if is_aside and not is_kept else match

    messages = messages._replace(log_matches=tuple(map(judged, messages.log_matches)))
    found = clue if own else note
    return _with(messages, found) if found else messages


def _chained_to(failure: list[Raised]) -> Iterator[Raised]:
    for each in failure[1:]:
        if not each.is_chained:
            return
        yield each
