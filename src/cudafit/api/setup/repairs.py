"""What a failed step shows to be missing or too old, so that it can be tried again."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from cudafit.catalog.modules import distributions_of, is_known_distribution
from cudafit.catalog.specs import spec_of
from cudafit.catalog.system_files import conda_package_with
from cudafit.model.action import Install
from cudafit.model.report import Finding
from cudafit.model.requirement import Requirement, normalised, parse_requirement
from cudafit.rules.phrases import listed

_NO_MODULE = re.compile(r"ModuleNotFoundError: No module named '([\w.]+)'")
_NO_FILE = re.compile(
    r"fatal error: (\S+): No such file|(lib[\w.+-]+): cannot open shared|cannot find -l([\w+-]+)"
)
_NO_CMAKE_PACKAGE = re.compile(r'(?:Could NOT find |Failed to find |file provided by ")(\w+)')
_NO_CMAKE_LIBRARY = re.compile(
    r"(?i)\b(?:CUDA_|LIB)?(\w+?)_LIB(?:S|RARY|RARIES)?(?: \(ADVANCED\))?\s+linked by target"
    r"|CUDA::(\w+)\s+but the target"
)
_ABSENT_PROGRAM = re.compile(
    r"(?m)[ /]([\w+-]+): (?:(?:[Cc]ommand )?not found|No such file or directory)$"
)
_OF_CUDA_SAMPLES = re.compile(r"helper_(?:cuda|math|functions|timer|string|image|gl)\.h")
_FROM_MODULE = re.compile(r"(?:from|module|named) '(\w+)")
_IN_PACKAGE = re.compile(r"site-packages[/\\](\w+)")
_NO_PROGRAM = re.compile(r": (?:(?:command )?not found|No such file or directory)$")
_CAUSES = (
    r"(?m)^.*(?:No space left on device|Disk quota exceeded).*",
    r"(?m)^.*(?:\b(?:fatal )?error\b ?[:#](?! (?:subprocess-exited|command '|ld returned))"
    r"|nvcc fatal|undefined reference to|cannot find -l|Killed signal"
    r"|^\s*fatal: |CMake Error.*(?:\n+  .*|\nPlease set them.*\n.*){0,12}).*",
    r"(?m)^.*\b\w*(?:Error|Exception): (?!Command|Error compiling).*",
    r"(?m)^.*(?:command not found|No such file|\*\*\* |ERROR: ).*",
)


class Repair(NamedTuple):
    conda: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    released: tuple[str, ...] = ()
    """These are no longer held to the project's date."""
    earlier: tuple[str, ...] = ()
    """These are held to an earlier date, since the code that uses them is older than the rest."""
    architectures: tuple[str, ...] = ()
    """nvcc is to compile for these too, whatever the build files ask."""
    folders: tuple[str, ...] = ()
    """These, of the project, are searched for headers too."""

    def __bool__(self) -> bool:
        return any(self)

    def without(self, done: "Repair") -> "Repair":
        pairs = zip(self, done, strict=True)
        return Repair(*(tuple(e for e in dict.fromkeys(new) if e not in old) for new, old in pairs))

    def __str__(self) -> str:
        adding = [f"with {listed((*self.conda, *self.added))}"] if self.conda or self.added else []
        newer = [f"with a later {listed(self.released)}"] if self.released else []
        older = [f"with an earlier {listed(self.earlier)}"] if self.earlier else []
        flags = (
            [f"with nvcc told to add {listed(self.architectures)}"] if self.architectures else []
        )
        headers = [f"with the headers in {listed(self.folders)}"] if self.folders else []
        return " and ".join([*adding, *newer, *older, *flags, *headers])


def repair_for(
    log: str, tracebacks: Sequence[tuple[str, Sequence[str]]], installed: Collection[str]
) -> Repair:
    """Each traceback is its last line and its files. `installed` are the packages that may move."""
    files = (
        header or library or f"lib{name}.so" for header, library, name in _NO_FILE.findall(log)
    )
    packages = [f"cmake/{name}" for name in _NO_CMAKE_PACKAGE.findall(log)]
    packages += (f"lib{one or other}.so" for one, other in _NO_CMAKE_LIBRARY.findall(log))
    packages += (f"bin/{name}" for name in _ABSENT_PROGRAM.findall(log))
    holders = (distributions_of(module)[:1] for module in _NO_MODULE.findall(log))
    absent = (name for own in holders for name in own if name not in installed)
    by_package = [each for each in tracebacks if _IN_PACKAGE.search(" ".join(each[1][-1:]))]
    by_project = [each for each in tracebacks if each not in by_package]
    return Repair(
        conda=tuple(filter(None, map(conda_package_with, (*files, *packages)))),
        added=tuple(name for name in absent if not spec_of(name).has_gpu_code),
        released=tuple(name for each in by_package for name in _blamed(*each, installed)),
        earlier=tuple(name for each in by_project for name in _blamed(*each, installed)),
    )


def own_headers(log: str, sources: Sequence[str]) -> Repair:
    """A relative folder of headers is lost when torch builds with ninja, in another folder."""
    folders = []
    for header in filter(None, (found[0] for found in _NO_FILE.findall(log))):
        holders = [path for path in sources if f"/{path}".endswith(f"/{header}")]
        # Of several files with one name, only the build's author knows which is meant.
        if len(holders) == 1 and not re.search(r"[:;{]", holders[0]):
            folders.append(holders[0].removesuffix(header).rstrip("/") or ".")
    return Repair(folders=tuple(folders))


def advice_for(log: str) -> tuple[str, ...]:
    """For a missing header that no package has."""
    headers = (found[0] for found in _NO_FILE.findall(log))
    return tuple(
        f"{header} is in the folder Common of github.com/NVIDIA/cuda-samples. Copy that folder's "
        "headers into the project, and run this again."
        for header in [*filter(_OF_CUDA_SAMPLES.fullmatch, headers)][:1]
    )


def _blamed(cause: str, files: Sequence[str], installed: Collection[str]) -> Iterator[str]:
    """Of two packages that do not go together, either may be the one that was held too far back."""
    missing = _NO_MODULE.search(cause)
    if _NO_FILE.search(cause) or (missing and "." not in missing[1]):
        return
    modules = [*_IN_PACKAGE.findall(" ".join(files[-1:])), *_FROM_MODULE.findall(cause)]
    for module in modules:
        names = (*distributions_of(module), normalised(module))
        yield from (name for name in names if name in installed and not spec_of(name).has_gpu_code)


def repair_in(findings: Iterable[Finding]) -> Repair:
    """What the first fix of `explain` installs, where that leaves the GPU stack as it is."""
    first = next((each for each in findings if each.severity == "error" and each.fixes), None)
    setups = [a.setup for a in (first.fixes[0].actions if first else ()) if isinstance(a, Install)]
    pins = [pin for setup in setups for pin in setup.pins]
    if first and not setups:
        pins = _in_commands(first.fixes[0].commands)
    if any(spec_of(p.name).has_gpu_code or not is_known_distribution(p.name) for p in pins):
        return Repair()
    return Repair(tuple(spec for setup in setups for spec in setup.conda), tuple(map(str, pins)))


def _in_commands(commands: Sequence[str]) -> list[Requirement]:
    """A message of the catalog may give its fix as one plain pip command, with no typed action."""
    _, _, rest = commands[0].partition(" pip install ") if len(commands) == 1 else ("", "", "")
    found = [parse_requirement(word.strip("'\"")) for word in rest.split()]
    return [each for each in found if each] if all(found) else []


def first_error(log: str) -> str | None:
    """The line of a build's output that names why it stopped."""
    found = (re.search(pattern, log) for pattern in _CAUSES)
    if (error := next(filter(None, found), None)) is None:
        return None
    # make, CMake and nvcc report only that a command failed, just after the shell has said why.
    before = log[: error.start()].rstrip().rpartition("\n")[2]
    cause = before if _NO_PROGRAM.search(before) else error[0]
    if "error: expected" in cause:
        # Such a message says nothing without the line of source, which the compiler prints next.
        cause += " at: " + log[error.end() :].lstrip().partition("\n")[0]
    # pip indents a build's whole output, so the next message may pass for a part of this one.
    return " ".join(cause.split()).partition(" CMake Warning")[0][:700]
