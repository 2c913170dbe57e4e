"""Python's tracebacks, as the interpreter, IPython and rich print them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cudafit.catalog.messages import run_signs
from cudafit.model.evidence import Evidence
from cudafit.sources.log.structure import message_of
from cudafit.sources.log.text import Text

_FRAME = re.compile(
    r"File \"(?P<a>[^\"]+)\", line (?P<n>\d+)(?:, in (?P<f>\S+))?"
    r"|^(?:File )?(?P<b>\S[^:]*(?::\\[^:]*)?\.pyx?):(?P<m>\d+),? in (?P<g>[^\s(]+)"
    r"|^(?P<c>[~/.A-Z]\S*\.pyx?|<ipython-input-\S+>|<timed \w+>) in (?P<h>[^\s(]+)"
    r"|^(?:Cell|Input) (?P<d>In ?\[[\d ]*\])(?:, line (?P<k>\d+))?"
)
_EXCEPTION = re.compile(
    r"((?:[a-zA-Z_]\w*\.)*(?:\w*(?:Error|Exception|Interrupt|Exit|Failed|Failure)|StopIteration"
    r"|error|\w+(?:NotFound|Exceeded|Timeout))|(?:[a-z_]\w*\.){2,}[A-Z][a-z]\w+(?=: ))"
    r"(?:\(\w+\)| \(see above for traceback\)| (?=:))?(?::(?: +|$)(.*))?"
)
_START = "Traceback (most recent call last):"
_CHAINED = ("During handling of the above", "The above exception was the direct", "Original Traceb")
_HANDLED = re.compile(
    r"Exception ignored|Logging error|Error in atexit|Exception in thread"
    r"|(?:\bWARNING\b|^W\d{4} ).*(?:Traceback \(|Error: )"
)
_LIBRARY = re.compile(r"(?:site|dist)-packages[/\\]+(?:[^/\\]+\.egg[/\\]+)?(\w+)")
_STANDARD = re.compile(
    r"(?i)[/\\]lib(?:64)?[/\\]+python\d|python[\w.-]*[/\\]+lib[/\\]|^<frozen|\.pyx$"
)
# Where pip and uv unpack the source of a package from an index.
_FETCHED = re.compile(r"[/\\](?:pip-install-|sdists-v\d)")
_BUILD_BACKEND = re.compile(r"(?:pip-build-env-|builds-v\d+[/\\]).*build_meta\.py")
_RELAYS = re.compile(r"__getattr\w*|_(?:wrapped_)?call_impl|decorate\w*|wrap\w*|new_forward|inner")
_SIGNS = (".py", "In", "<", "bove", "Orig", "Error: ")
_TELL_BY_THEMSELVES = ("ModuleNotFoundError", "ImportError", "AttributeError")
_MOST_LINES_BETWEEN = 40


class Frame(NamedTuple):
    path: str
    line: str
    function: str

    @property
    def package(self) -> str | None:
        """The name by which the installed package that holds it is imported."""
        found = _LIBRARY.search(self.path)
        return found[1] if found else None

    @property
    def module(self) -> str:
        """Its package, with the next folder, which tells the packages of a namespace apart."""
        below = re.search(rf"{_LIBRARY.pattern}[/\\]+(\w+)[/\\]", self.path)
        return ".".join(below.groups()) if below else self.package or ""

    @property
    def is_own(self) -> bool:
        return not (self.package or _STANDARD.search(self.path) or self.is_fetched)

    @property
    def is_fetched(self) -> bool:
        """It is in the source of a package that an installer builds."""
        return bool(_FETCHED.search(self.path))

    @property
    def is_interactive(self) -> bool:
        return self.path.startswith(("<ipython", "<stdin", "In")) or "ipykernel_" in self.path

    @property
    def is_a_relay(self) -> bool:
        """It only passes a call or a look-up on."""
        return bool(_RELAYS.fullmatch(self.function))

    def __str__(self) -> str:
        name = re.split(r"[/\\]", self.path)[-1]
        is_cell = self.is_interactive and self.path != "<stdin>"
        return ("a cell" if is_cell else name) + (f", line {self.line}" if self.line else "")


class Raised(NamedTuple):
    name: str
    message: str
    frames: tuple[Frame, ...]
    """The innermost last."""
    first_line: int
    evidence: Evidence
    is_chained: bool
    """It was raised while the one before it was handled."""
    is_handled: bool
    """Python or the program printed it and went on."""

    @property
    def line(self) -> int:
        return self.evidence.line or 0

    @property
    def is_in_isolated_build(self) -> bool:
        return any(_BUILD_BACKEND.search(frame.path) for frame in self.frames)

    @property
    def application(self) -> str | None:
        """The package that a lone script or a command called, and that did not come back."""
        frames = [frame for frame in self.frames if frame.is_own or frame.package]
        scripts = {frame.path for frame in frames if frame.is_own and not frame.is_interactive}
        if len(scripts) > 1 or not (frames and frames[-1].package):
            return None
        called = (frame.package for frame in frames if not frame.is_a_relay)
        return next(
            (name for name in called if name and not re.fullmatch(run_signs("launcher"), name)),
            None,
        )


def exceptions_in(text: Text) -> Iterator[Raised]:
    """Also those whose frames are lost, or in a form that is not known."""
    frames: list[Frame] = []
    first, last, is_chained, margin = 0, 0, False, ""
    for index, line in enumerate(text.lines):
        if not frames and not any(sign in line.text for sign in _SIGNS):
            continue
        said = message_of(_without_margin(line.text[:2000], margin)).strip("|`* ")
        if said.startswith(_START):
            # A warning may print the stack, which ends in no exception.
            frames = []
        if said.startswith(_CHAINED):
            is_chained = True
        elif found := _FRAME.search(said):
            if not frames or index - last > _MOST_LINES_BETWEEN:
                frames, first = [], index
            frames.append(_frame(found))
            before, has_file, _ = line.text[:300].partition('File "')
            last, margin = index, before.strip() if has_file else margin
        elif (found := _EXCEPTION.fullmatch(said)) and "most recent call" not in said:
            if not frames or index - last > _MOST_LINES_BETWEEN:
                is_alone = re.match(r"[\w.]*\wError: ", line.text) and line.voice == "printed"
                if not (is_alone or (found[2] and found[1] in _TELL_BY_THEMSELVES)):
                    continue
                frames, first = [], index
            above = text.lines[max(first - 2, 0) : first]
            name, start = found[1].rpartition(".")[2], text.lines[max(first - 1, 0)].number
            handled = (
                any(_HANDLED.search(each.text[:300]) for each in (*above, line)) and not is_chained
            )
            evidence = text.quote(index, said)
            yield Raised(name, found[2] or "", (*frames,), start, evidence, is_chained, handled)
            frames, is_chained = [], False


def _without_margin(text: str, margin: str) -> str:
    """Whatever a logger puts before a traceback's frames, it puts before the exception too."""
    own = margin and re.match(re.sub(r"\d+", r"\\d+", re.escape(margin)), text.lstrip())
    return text.lstrip()[own.end() :] if own else text


def _frame(found: re.Match[str]) -> Frame:
    def first(names: str) -> str:
        return next(filter(None, map(found.group, names)), "")

    return Frame(first("abcd"), first("nmk"), first("fgh"))
