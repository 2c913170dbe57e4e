"""Reads a log, a bug report or a sentence into the environment that it describes."""

import signal
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.log_match import LogMatch
from cudafit.model.machine import MachineOverrides
from cudafit.sources.log.assembly import assembled, given_facts
from cudafit.sources.log.facts import Facts, prose_of
from cudafit.sources.log.gpus import gpu_facts
from cudafit.sources.log.listings import listing_facts
from cudafit.sources.log.matching import Messages, read_messages
from cudafit.sources.log.mentions import origin_facts, package_facts
from cudafit.sources.log.setups import starts_of_setups
from cudafit.sources.log.sieve import Sieve
from cudafit.sources.log.text import Line, Text
from cudafit.sources.log.versions import match_facts, version_facts

# What a shell would have printed, by signal and by Windows's status.
_DEATHS: dict[int, str] = {9: "Killed", 0xC0000135: "exit code -1073741515 (0xC0000135)"}
_DEATHS |= dict.fromkeys((signal.SIGILL, 0xC000001D), "Illegal instruction")
_DEATHS |= dict.fromkeys((signal.SIGSEGV, 0xC0000005), "Segmentation fault")


class SetUp(NamedTuple):
    line: int
    environment: Environment
    messages: Messages


def read_setups(
    lines: list[Line], path: str | None, overrides: MachineOverrides, thread: bool = True
) -> list[SetUp]:
    """One for each person in a thread. The options describe the first."""
    text = Text(lines, path)
    prose = prose_of(text)
    readers = (gpu_facts, version_facts, package_facts, origin_facts, listing_facts)
    facts = [fact for reader in readers for fact in reader(text, prose)]
    starts = starts_of_setups(text, facts) if thread else [1]
    found: list[SetUp] = []
    for start, stop in zip(starts, [*starts[1:], lines[-1].number + 1], strict=True):
        part = Text((line for line in lines if start <= line.number < stop), path)
        messages, options = read_messages(part), MachineOverrides() if found else overrides
        stated = (fact for fact in facts if start <= fact.line < stop)
        own = Facts([*given_facts(options), *match_facts(messages.log_matches), *stated], path)
        found.append(SetUp(start, assembled(own, messages.log_matches, options), messages))
    return found


def exit_status_matches(status: int | None) -> tuple[LogMatch, ...]:
    """A program that the system kills prints nothing. A shell around it adds 128 to the signal."""
    status = status or 0
    number = -status if status < 0 else status - 128 if status < 256 else status
    words = _DEATHS.get(number or 0)
    said = Evidence(f'The program ended with "{words}".')
    found = read_messages(Text([Line(1, words)])).log_matches if words else ()
    return tuple(replace(log_match, evidence=said) for log_match in found)


def with_output(env: Environment, text: str, status: int | None = None) -> Environment:
    """Adds the known messages in a program's output to an environment that was read."""
    sieve = Sieve()
    sieve.feed(text.encode("utf-8", "replace"))
    log_matches = (*read_messages(Text(sieve.lines())).log_matches, *exit_status_matches(status))
    return replace(env, log_matches=(*env.log_matches, *log_matches))
