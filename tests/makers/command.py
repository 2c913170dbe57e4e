"""Runs the command as a user does.

Loading its modules is most of what a short command costs, so it usually runs in the tests' own
process. A test needs `as_process` if it is about the start, signals, limits, the streams themselves
or `-vv`, whose trace leaves out what the resolver remembers.
"""

import locale
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import pytest

from cudafit import cli
from makers import linux
from makers.machine import write
from makers.systems import WINDOWS


def cudafit(*words, **variables):
    return in_process(words, os.environ | variables)


def as_process(*words, **variables):
    command = [sys.executable, "-m", "cudafit", *map(str, words)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def in_process(words, variables, cwd=None):
    """What `subprocess.run` would give. The command sees no other variables than these."""
    command = ["cudafit", *map(str, words)]
    assert "-vv" not in command, "the trace needs a process of its own"
    encoding = variables.get("PYTHONIOENCODING") or locale.getpreferredencoding(False)
    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile("w+", encoding=encoding)) for _ in "12"]
        with (
            pytest.MonkeyPatch.context() as patch,
            mock.patch.dict(os.environ, variables, clear=True),
            open(os.devnull, encoding=encoding) as nothing,
            _redirected(1, files[0]) as output,
            _redirected(2, files[1]) as errors,
            pytest.raises(SystemExit) as ending,
        ):
            own = {"argv": command, "stdin": nothing, "stdout": output, "stderr": errors}
            for name, value in own.items():
                patch.setattr(sys, name, value)
            patch.chdir(cwd or os.getcwd())
            cli.main()
        for file in files:
            file.seek(0)
        status = ending.value.code or 0
        return subprocess.CompletedProcess(command, status, *(file.read() for file in files))


@contextmanager
def _redirected(descriptor, file):
    """Installers write to the descriptor itself, which click's CliRunner would not catch."""
    saved = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        with open(descriptor, "w", 1, file.encoding, "backslashreplace", closefd=False) as stream:
            yield stream
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)


def on_terminal(*words, errors=True, **variables):
    command = [sys.executable, "-m", "cudafit", *map(str, words)]
    if WINDOWS:
        return _on_console(command, variables)
    reader, writer = os.openpty()
    env = os.environ | {"TERM": "xterm"} | variables
    child = subprocess.Popen(command, env=env, stdout=writer, stderr=writer if errors else None)
    os.close(writer)
    shown = b""
    try:
        while data := os.read(reader, 65536):
            shown += data
    except OSError:
        pass  # Linux ends a terminal's output with EIO.
    child.wait()
    return shown


def _on_console(command, variables):
    """Wine gives a console to a program that Linux starts on a terminal."""
    with tempfile.TemporaryDirectory() as folder:
        script = write(Path(folder, "start.sh"), shlex.join(["wine", *command]))
        own = {name: os.environ[name] for name in os.environ if name.startswith("CUDAFIT")}
        words = [linux.need("script"), "-qec", f"sh {script}", "/dev/null"]
        return linux.run(words, check=False, env=own | variables).stdout.encode()
