"""Runs the command as a user does."""

import os
import subprocess
import sys

import pytest


def cudafit(*words, **variables):
    command = [sys.executable, "-m", "cudafit", *map(str, words)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def on_terminal(*words, errors=True, **variables):
    pty = pytest.importorskip("pty")
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "cudafit", *map(str, words)]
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
