"""Real shared libraries, made by the machine's C compiler."""

import tempfile
from pathlib import Path

from makers import linux

_compiled = {}


def compile_library(path, source="", *, needs=(), flags=(), **options):
    """`needs` holds paths to link to, or bare names, for which an empty library is made.

    `options` are `rpath` or `runpath`; `versions`, a version script; and `fatbin`, which goes into
    the section .nv_fatbin. A request that was made before gets a copy of that result.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    linked = (need.read_bytes() if isinstance(need, Path) else need for need in needs)
    key = path.name, source, *linked, *sorted(options.items())
    # A flag may name a file, whose contents the key would lack.
    if flags or key not in _compiled:
        _compile(path, source, needs, flags, **options)
        if not flags:
            _compiled[key] = path.read_bytes()
    else:
        # The linker, too, makes a new file and does not write into the old one.
        path.unlink(missing_ok=True)
        path.write_bytes(_compiled[key])
        path.chmod(0o755)
    return path


def _compile(path, source, needs, flags, rpath=None, runpath=None, versions=None, fatbin=b""):
    with tempfile.TemporaryDirectory() as scratch:
        needs = [n if isinstance(n, Path) else compile_library(Path(scratch, n)) for n in needs]
        command = ["cc", "-shared", "-fPIC", "-O1", "-w", f"-Wl,-soname,{path.name}", *flags]
        if rpath or runpath:
            tags = "--disable-new-dtags" if rpath else "--enable-new-dtags"
            command += [f"-Wl,{tags},-rpath,{rpath or runpath}"]
        if versions:
            Path(scratch, "map").write_text(versions)
            command += [f"-Wl,--version-script,{scratch}/map"]
        if fatbin:
            numbers = ",".join(map(str, fatbin))
            source += '\n__attribute__((section(".nv_fatbin"), used)) '
            source += f"static const char code[] = {{{numbers}}};"
        command += ["-o", path, "-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", *needs]
        linux.run(command, input=source)
