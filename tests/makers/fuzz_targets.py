"""What tools/fuzz.py does with one input. Each target lets only its declared error pass."""

import io
import tempfile
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

from cudafit.api.check import check
from cudafit.api.explain import explain
from cudafit.api.inspect import inspect
from cudafit.api.project import project
from cudafit.api.project.rewrite import Goal, Unsafe, rewritten
from cudafit.binary.ldcache import read_ld_cache
from cudafit.binary.read import linkable, read_binary
from cudafit.binary.source import FormatError, Source
from cudafit.binary.wheel import Wheel
from cudafit.model.errors import InputError
from cudafit.model.machine import MachineOverrides
from cudafit.model.version import Version
from cudafit.render.check import check_view
from cudafit.render.document import as_json
from cudafit.render.explain import explain_view
from cudafit.render.github import as_github
from cudafit.render.html import as_page
from cudafit.render.inspect import inspect_view
from cudafit.render.markdown import as_markdown
from cudafit.render.page import Terminal
from cudafit.render.project import project_view
from cudafit.render.text import as_text
from cudafit.sources.project.builds import read_settings
from cudafit.sources.project.flags import is_too_much
from makers.rooted import RootedHost

_NEXT_FILE = b"\n@@@@ "
_MACHINE = MachineOverrides(
    ("RTX 3080",), Version("535.183.01"), "linux", "x86_64", Version("3.11")
)


def joined(files):
    """Several files as one input."""
    return b"".join(_NEXT_FILE + name.encode() + b"\n" + data for name, data in files.items())


def _files(data):
    parts = (part.partition(b"\n") for part in data.split(_NEXT_FILE)[1:])
    # A zip archive has room for names of 64 KB.
    return {name[:20_000].decode("utf-8", "replace"): body for name, _, body in parts}


def zipped(files, method=zipfile.ZIP_STORED):
    with warnings.catch_warnings(), zipfile.ZipFile(made := io.BytesIO(), "w") as archive:
        warnings.simplefilter("ignore")
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return made.getvalue()


def _render(view):
    text = as_text(view, True, Terminal(unicode=True))
    for page in (text, as_markdown(view, True), as_page(view), as_github(view, text, str)):
        page.encode()
    as_json(view.document())


def binary(data):
    source = Source(io.BytesIO(data))
    with suppress(FormatError):
        if found := read_binary(source):
            found.newest_needed("GLIBC"), found.newest_defined("GLIBCXX")
    with suppress(FormatError):
        symbols = linkable(source)
        for ask in (
            symbols.imports,
            lambda: symbols.exports({"launch", "one"}),
            lambda: symbols.bytes_at("one", 16),
        ):
            with suppress(FormatError):
                ask()


def ld_cache(data):
    with suppress(FormatError):
        read_ld_cache(data)


def archive(data):
    # A real file, since it answers a wild seek with another error than a BytesIO does.
    with tempfile.TemporaryFile() as file, suppress(FormatError):
        file.write(data)
        wheel = Wheel(file)
        for name in wheel.names:
            with suppress(FormatError):
                wheel.data(name)
            with suppress(FormatError), wheel.source(name) as source:
                source.peek(0, 8)


def wheel(data):
    """The members of a sound archive, since a changed byte in one would only fail its checksum."""
    name = "made-1.0-cp311-cp311-linux_x86_64.whl" if len(data) % 4 else "made.zip"
    with tempfile.TemporaryDirectory() as root, suppress(InputError):
        Path(root, name).write_bytes(zipped(_files(data)))
        found = inspect([name], _MACHINE, host=RootedHost(root, "linux", {}))
        _render(inspect_view(found, True))


def log(data):
    with suppress(InputError):
        _render(explain_view(explain(data)))


def snapshot(data):
    with tempfile.TemporaryDirectory() as root, suppress(InputError):
        Path(root, "node").write_bytes(data)
        report = check(None, MachineOverrides(snapshot="node"), host=RootedHost(root, "linux", {}))
        _render(check_view(report))


def script(data):
    """One text as each kind of build script, read and then rewritten."""
    text = data.decode("utf-8", "replace")
    if is_too_much(text):
        return
    goal = Goal([Version("8.6")], lambda images: [n for n in images.sass if "_3" in n])
    for language in ("shell", "docker", "make", "batch", "cmake", "python", "native"):
        places = read_settings("file", text, language).flag_groups
        # Each rewrite reads the text twice more, which on a long one would pass for a hang.
        for index, place in enumerate(places[: 3 * (len(text) < 10_000)]):
            with suppress(Unsafe):
                if place.flags and place.images():
                    rewritten(text, language, index, goal)


def repository(data):
    with tempfile.TemporaryDirectory() as root, suppress(InputError):
        for name, body in _files(data).items():
            path = Path(root, "repo", *(p for p in name.split("/") if p != ".."))
            with suppress(OSError, ValueError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(body)
        found = project("/repo", _MACHINE, diff=True, host=RootedHost(root, "linux", {}))
        _render(project_view(found))


TARGETS = {
    "elf": binary,
    "pe": binary,
    "fatbin": binary,
    "ar": binary,
    "ldcache": ld_cache,
    "zip": archive,
    "wheel": wheel,
    "log": log,
    "snapshot": snapshot,
    "script": script,
    "project": repository,
}
