"""The snapshot file. docs/json.md has the promise, and test_snapshot_format.py holds it."""

import hashlib
import json
import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from cudafit import __version__
from cudafit.binary.source import FormatError
from cudafit.model.code import Code
from cudafit.model.environment import Environment
from cudafit.model.package import Package
from cudafit.model.text import NOT_TEXT, decoded
from cudafit.model.version import decode_hook, encode_hook
from cudafit.schema import snapshot as stored

T = TypeVar("T")

MOST_BYTES = 50 << 20

# The rules set each GPU package beside every other package.
_MOST_PACKAGES, _MOST_BUILDS, _LONGEST_NAME = 20_000, 2000, 1000
_KIND = b'"cudafit-snapshot"'
_START = re.compile(rb'\{\s*"schema":\s*\d+,\s*"kind":\s*' + _KIND)
_SASS, _PTX = re.compile(r"sm_[0-9]{1,10}[af]?"), re.compile(r"compute_[0-9]{1,10}[af]?")


class _Parts(Struct):
    """The packages are nearly all of a file, and the same on many nodes, so they can wait."""

    schema: int = 0
    kind: str = ""
    cudafit: Raw = Raw()
    redacted: Raw = Raw()
    machine: Raw = Raw()
    python: Raw = Raw()
    assumed: Raw = Raw()
    gaps: Raw = Raw()
    packages: Raw = Raw()


_PARTS = msgspec.json.Decoder(_Parts)
_WHOLE = msgspec.json.Decoder(stored.Snapshot, dec_hook=decode_hook)
_PACKAGES = msgspec.json.Decoder(tuple[stored.Package, ...], dec_hook=decode_hook)


def _convert(value: object, kind: type[T]) -> T:
    """Between the model and the stored types, whose attributes have the same names."""
    return msgspec.convert(value, kind, from_attributes=True, dec_hook=lambda _, version: version)


def document(env: Environment, redacted: bool) -> dict[str, object]:
    header = {"cudafit": __version__, "redacted": redacted}
    snapshot = _convert(SimpleNamespace(**header, **msgspec.structs.asdict(env)), stored.Snapshot)
    text = json.dumps(msgspec.to_builtins(snapshot, enc_hook=encode_hook), ensure_ascii=False)
    # JSON cannot carry a file name that is not Unicode.
    fields: dict[str, object] = json.loads(text.encode("utf-8", "replace"))
    return fields


def encode(env: Environment, redacted: bool) -> str:
    """In ASCII, so that no shell's redirection can spoil it."""
    return json.dumps(document(env, redacted), indent=1)


def is_snapshot(data: bytes) -> bool:
    """Whether it is meant as one, even if it is damaged or in an encoding that is refused."""
    return _KIND in data.replace(b"\0", b"")


def decode(data: bytes) -> Environment:
    env, packages = decode_apart(data)
    return replace(env, packages=decode_packages(packages))


def decode_apart(data: bytes) -> tuple[Environment, Raw]:
    """The snapshot without its packages, and their text. A FormatError follows the file's name."""
    try:
        parts = _parts(decoded(data).encode())
        if parts.kind != "cudafit-snapshot":
            raise FormatError("is not a snapshot; `cudafit snapshot` writes one")
        if parts.schema > 1:
            found = f"is a snapshot of version {parts.schema}"
            raise FormatError(f"{found}, and this cudafit reads version 1; upgrade cudafit")
        # An absent part stays absent, so that the decoder names it.
        fields = {k: v for k, v in msgspec.structs.asdict(parts).items() if v != Raw()}
        fields |= {"packages": ()} if parts.packages else {}
        snapshot = _WHOLE.decode(msgspec.json.encode(fields))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _damaged(str(error)) from error
    if not all(0 <= (tool.newest_gcc or 0) < 10**9 for tool in snapshot.machine.tools or ()):
        raise _damaged("a version of gcc makes no sense")
    return _convert(snapshot, Environment), parts.packages


def decode_packages(text: Raw) -> tuple[Package, ...]:
    try:
        packages = _convert(_PACKAGES.decode(text), tuple[Package, ...])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _damaged(str(error).replace("`$", "`$.packages")) from error
    if len(packages) > _MOST_PACKAGES:
        raise FormatError(f"has more packages than the limit of {_MOST_PACKAGES:,}")
    if sum(package.build is not None for package in packages) > _MOST_BUILDS:
        raise FormatError(f"has more GPU packages than the limit of {_MOST_BUILDS:,}")
    for package in packages:
        if len(package.name) > _LONGEST_NAME:
            raise _damaged(f"a name is longer than the limit of {_LONGEST_NAME:,} characters")
        if fault := next(_faults(package), None):
            raise _damaged(f"{package.name} has {fault}")
    return packages


def digest(text: Raw) -> bytes:
    return hashlib.sha256(text).digest()


def _parts(data: bytes) -> _Parts:
    try:
        return _PARTS.decode(data)
    except msgspec.DecodeError:
        if not data.strip():
            raise FormatError("is empty") from None
        if _KIND not in data:
            if is_snapshot(data):
                raise FormatError(f"cannot be read: {NOT_TEXT}") from None
            return _Parts()
        start = _START.search(data)
        if start is None:
            raise
    # A login banner, a container's greeting or the rest of a bug report may surround it.
    end = data.find(b"\n}", start.start())
    return _PARTS.decode(data[start.start() : end + 2 if end > 0 else None])


def _damaged(why: str) -> FormatError:
    why = "it is cut short" if "truncated" in why else why[:200]
    return FormatError(f"is a damaged snapshot ({why}); take it again")


def _faults(package: Package) -> Iterator[str]:
    """What no reader yields, and the rules therefore take for granted."""
    if (build := package.build) is None:
        return
    copies = [c for link in build.links for c in (link.found, *link.shadowed, *link.nearby)]
    copies += [copy for fault in build.undefined for copy in (fault.winner, fault.provider)]
    has_code = all(module.code and _is_code(module.code) for module in build.modules)
    if not (has_code and all(_is_code(copy.code) for copy in copies if copy)):
        yield "GPU code that makes no sense"
    if not all(fault.names for fault in build.undefined):
        yield "a missing symbol without a name"


def _is_code(code: Code) -> bool:
    named = (all((*map(_SASS.fullmatch, g.sass), *map(_PTX.fullmatch, g.ptx))) for g in code)
    return all(named) and all(0 < group.count < 1 << 32 for group in code)
