"""What programs print, and what it may mean. The format is in docs/development/messages.md."""

import datetime
import re
from functools import cache
from typing import Literal, NamedTuple

import msgspec

from cudafit.catalog.modules import distributions_of as distributions_of
from cudafit.catalog.specs import spec_of, specs
from cudafit.catalog.tables import load
from cudafit.model.requirement import normalised

_CLASS_OR_SPACE = re.compile(r"\\.|\[(?:\\.|[^\]])*\]| [*?]| \+?")

# The words before the bare number of one of CUDA's errors.
_BEFORE_STATUS = (
    r"\b(?:cuda[ _]?(?:(?:runtime|driver|api|call|execution|kernel|initiali[sz]ation) ){0,2}"
    r"(?:error|failure|failed)|cudaGetDeviceCount\S* (?:returned|failed)|cu ?result"
    r"|(?-i:cu(?:da)?[A-Z]\w+)(?:\(\))? (?:returned|failed))"
    r"(?:\W{1,2}(?:with|error|code|status|number)){0,3}[\s:=#(]{1,4}"
)

Remedy = Literal[
    "another-build",
    "match-framework",
    "rebuild",
    "library",
    "driver",
    "toolkit",
    "compiler",
    "other-release",
    "missing-package",
    "earlier-python",
]


Raiser = Literal[
    "own-code",
    "own-call",
    "missing-module",
    "missing-part",
    "other-plug-in",
    "changed-interface",
    "broken-package",
    "other-release",
    "other-signature",
    "optional-import",
    "cuda-name",
    "nccl-name",
    "no-wheel",
]
_NO_GPU_IN_USE = """no-gpu gpu-hidden driver-unavailable driver-library-mismatch driver-too-old
cpu-only-build cuda-library-missing cudnn-mismatch""".split()


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class SystemPackage(_Table, frozen=True, kw_only=True):
    """Its names with each installer, with spaces between them."""

    apt: str
    dnf: str = ""
    conda: str = ""


class Cause(_Table, frozen=True, kw_only=True):
    code: str
    when: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    summary: str
    fix: str = ""
    remedy: Remedy | None = None
    """The kind of fix that is worked out for the user's machine. `fix` stands in if that fails."""
    package: str = ""
    """What the remedy is to change, if that is not the package that printed the message."""
    system: SystemPackage | None = None
    variables: dict[str, str] = {}
    commands: tuple[str, ...] = ()
    by_hand: bool = False
    """No command and no exact edit can do it."""

    def __hash__(self) -> int:
        return hash((self.code, self.when, self.unless, self.summary, self.fix))


class Message(_Table, frozen=True, kw_only=True):
    name: str
    kind: Literal["clear", "vague", "warning", "context"] = "clear"
    basis: Literal["seen", "read", "recalled"] = "recalled"
    """Its wording was seen in a real run, read in the program's source, or is from memory."""
    source: str = ""
    checked: datetime.date | None = None
    patterns: tuple[str, ...] = ()
    paraphrases: tuple[str, ...] = ()
    """Patterns for a person's own words, which are not sought in a program's output."""
    clues: tuple[str, ...] = ()
    """Patterns so loose that they count only where nothing else is a failure."""
    symptoms: tuple[str, ...] = ()
    """Clues that count only in the writer's own sentences, and not in what is pasted."""
    not_after: str = ""
    """A match does not count if this pattern matches earlier on its line."""
    is_last_resort: bool = False
    """Its clues yield to those of every other row."""
    raised_by: Raiser | None = None
    """In place of patterns: the kind of traceback or missing name that it stands for."""
    examples: tuple[str, ...]
    means: str = ""
    printed_by: str = ""
    """The package whose presence it shows."""
    packages: tuple[str, ...] = ()
    """Those that it is about, if it comes from two packages that do not go together."""
    uses_cpu: bool = False
    """After it, the program goes on without the GPU."""
    is_a_state: bool = False
    """Programs print it as routine, so in a report it counts only if the writer wants a GPU."""
    is_a_wrapper: bool = False
    """It passes on another exception, and counts only where the text lacks that one."""
    cause: tuple[Cause, ...] = ()
    """The likeliest first."""
    also: tuple[str, ...] = ()
    """Further codes that account for it, where the rules find them."""
    hides: tuple[str, ...] = ()
    ask: str = ""
    ask_commands: tuple[str, ...] = ()

    @property
    def codes(self) -> set[str]:
        return {*(cause.code for cause in self.cause), *self.also}

    @property
    def is_about_having_a_gpu(self) -> bool:
        """Work that follows it proves nothing, since that may be the CPU's."""
        return self.uses_cpu or any(cause.code in _NO_GPU_IN_USE for cause in self.cause[:1])


class Signature(NamedTuple):
    """One of a message's patterns."""

    written: str
    message: Message
    is_paraphrase: bool = False

    @property
    def pattern(self) -> str:
        return _loosened(self.written)


class MachineSign(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Patterns that show one fact about a machine. Without `value`, their groups give it."""

    kind: str
    trust: Literal["printed", "stated", "hinted"]
    patterns: tuple[str, ...]
    value: str = ""
    not_within: str = ""
    """A match does not count if it starts inside a match of this pattern."""


class RunSign(_Table, frozen=True, kw_only=True):
    kind: str
    patterns: tuple[str, ...]


class _ImportAlias(_Table, frozen=True, kw_only=True):
    alias: str
    module: str


class _Translation(_Table, frozen=True, kw_only=True):
    english: str
    rest: str = ""
    """What follows it, which a pattern may leave out."""
    others: tuple[str, ...]


@cache
def run_signs(kind: str) -> str:
    """One pattern for all the signs of a kind."""
    (row,) = (row for row in load("run_signs", RunSign) if row.kind == kind)
    return "|".join(row.patterns)


def distribution_of(module: str) -> str | None:
    """The usual one of those whose wheels were seen to hold it."""
    return next(iter(distributions_of(module)), None)


def distribution_in_log(module: str) -> str | None:
    """Also a package of the catalog that has the module's name, as advice for a person to read."""
    from cudafit.catalog.metadata import all_metadata

    name = normalised(module)
    # The name of a package's module may be a stranger's on PyPI.
    spec = spec_of(name)
    own = spec.aliases.get(name) or spec.name or (name if name in all_metadata() else None)
    return distribution_of(module) or own


def module_behind(name: str) -> str:
    """The name itself, unless it is a library's usual alias."""
    return next((r.module for r in load("import_aliases", _ImportAlias) if r.alias == name), name)


def row_for_raiser(raiser: Raiser) -> Message:
    return next(row for row in messages() if row.raised_by == raiser)


def machine_signs() -> list[MachineSign]:
    banners = (MachineSign("built_cuda", "printed", spec.cuda_banners) for spec in specs())
    return [*load("machine_signs", MachineSign), *banners]


def messages() -> tuple[Message, ...]:
    return load("messages", Message)


@cache
def signatures() -> tuple[Signature, ...]:
    own = ((_in_any_language(pattern), row) for row in messages() for pattern in row.patterns)
    before = rf"(?:{run_signs('cuda-says')})[ \d(),:']*"
    printed = (Signature(p.replace("{cuda_says}", before), row) for p, row in own)
    said = (Signature(pattern, row, True) for row in messages() for pattern in row.paraphrases)
    return (*printed, *said)


@cache
def clues() -> tuple[Signature, ...]:
    """Those that only a person says are marked as paraphrases."""
    own = ((pattern, row) for row in messages() for pattern in row.clues)
    anywhere = (Signature(p.replace("{cuda_error}", _BEFORE_STATUS), row) for p, row in own)
    said = (Signature(pattern, row, True) for row in messages() for pattern in row.symptoms)
    return (*anywhere, *said)


@cache
def message_named(name: str) -> Message:
    return next(row for row in messages() if row.name == name)


def _in_any_language(pattern: str) -> str:
    """The system words its own part of a message in the user's language."""
    for row in load("translations", _Translation):
        if row.english in pattern:
            either = f"(?:{'|'.join((row.english + row.rest, row.english, *row.others))})"
            pattern = pattern.replace(row.english + row.rest, row.english).replace(
                row.english, either
            )
    return pattern


@cache
def _loosened(pattern: str) -> str:
    """A space stands for any white space, so that a wrapped line still matches."""
    spaces = {" ": r"\s+", " +": r"\s+", " *": r"\s*", " ?": r"\s*"}
    # Patterns are matched as bytes, so a letter of several bytes is optional only as a group.
    pattern = pattern if pattern.isascii() else re.sub(r"([^\0-\x7f])\?", r"(?:\1)?", pattern)
    return _CLASS_OR_SPACE.sub(lambda found: spaces.get(found[0], found[0]), pattern)
