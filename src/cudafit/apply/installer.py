"""Runs pip, uv or conda for one environment, without a shell, and leaves none running."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from cudafit.export.steps import Words
from cudafit.host.child import startable
from cudafit.host.host import Host
from cudafit.model.action import Setup
from cudafit.model.errors import InputError
from cudafit.model.requirement import parse_requirement
from cudafit.model.windows_words import BATCH_ENDINGS

_CONDAS = ("conda", "mamba", "micromamba")
# Each would let pip read or write packages outside the environment.
_ELSEWHERE = ("PYTHONPATH", "PYTHONHOME", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT")
_SECONDS_TO_STOP = 10


class Console(NamedTuple):
    """How the caller follows the installers."""

    starting: Callable[[Words], None] = lambda words: None
    saying: Callable[[str], None] = lambda text: None
    descriptor: int = subprocess.DEVNULL
    """Where their own output and progress bars go."""


class InstallError(InputError):
    """An installer failed."""


class Installer(NamedTuple):
    host: Host
    prefix: str
    console: Console
    lock: int
    """The installer inherits this lock, so it holds even if cudafit is killed."""

    def run(
        self, words: Words, folder: str | None = None, variables: Mapping[str, str] | None = None
    ) -> None:
        command = [program(self.host, words[0]), *words[1:]]
        name = words[2] if words[1:2] == ("-m",) else os.path.basename(words[0])
        self.console.starting(words)
        child = None
        try:
            with _signals_put_off():
                child = subprocess.Popen(
                    startable(command),
                    stdin=subprocess.DEVNULL,
                    stdout=self.console.descriptor,
                    stderr=self.console.descriptor,
                    env=self._variables() | dict(variables or {}),
                    cwd=folder,
                    pass_fds=() if sys.platform == "win32" else (self.lock,),
                    start_new_session=True,
                )
            status = child.wait()
        except BaseException as error:
            if child:
                _stop(child)
            elif isinstance(error, OSError):
                raise InstallError(f"{name} could not be started ({error.strerror})") from error
            raise
        if status:
            how = (
                f"was killed by signal {-status}" if status < 0 else f"failed with status {status}"
            )
            raise InstallError(f"{name} {how}")

    def _variables(self) -> dict[str, str]:
        variables = {k: v for k, v in self.host.variables.items() if k not in _ELSEWHERE}
        if self.host.windows:
            # Until it is activated, conda's Python cannot find its SSL library.
            folders = [self.host.join(self.prefix, "Library/bin"), *self.host.folders("PATH")]
            variables["PATH"] = ";".join(folders)
        return variables | {"PYTHONNOUSERSITE": "1", "PIP_USER": "0", "PIP_NO_INPUT": "1"}


def program(host: Host, word: str) -> str:
    """The file that the first word of a command stands for."""
    if os.path.isabs(word):
        return word
    found = host.programs(word)
    if word == "uv" and not found:
        from uv import find_uv_bin

        return find_uv_bin()
    if word in _CONDAS:
        # An initialised conda or micromamba is a function of the shell.
        in_variables = (host.variables.get(name, "") for name in ("CONDA_EXE", "MAMBA_EXE"))
        found += (p for p in in_variables if host.name(p).lower() == host.program_name(word))
        # conda.bat only passes its arguments on to conda.exe, and may spoil them on the way.
        found.sort(key=lambda path: path.lower().endswith(BATCH_ENDINGS))
    if not found:
        missing = "conda, mamba or micromamba" if word in _CONDAS else word
        raise InstallError(f"there is no {missing} on PATH")
    return found[0]


def refuse_odd_setup(setup: Setup) -> None:
    refuse_odd([*setup.remove, *setup.restore, *map(str, setup.pins)])
    refuse_odd(str(each.requirement) for each in setup.compiled)


def refuse_odd(requirements: Iterable[str]) -> None:
    """Names and versions come from files, and must not reach an installer as options or paths."""
    for text in requirements:
        parsed = parse_requirement(text)
        if parsed is None or (not parsed.url and ("/" in parsed.specifier or "\\" in text)):
            raise InputError(f"{text!r} is not a requirement, so no installer gets it")


@contextlib.contextmanager
def _signals_put_off() -> Iterator[None]:
    """An interruption inside Popen would leave the child running, with nobody to stop it.

    Blocking the signals would not do, since the child would inherit that.
    """
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {each: signal.getsignal(each) for each in signal.valid_signals() if is_main}
    handlers = {each: handler for each, handler in handlers.items() if callable(handler)}
    received: list[int] = []
    try:
        for each in handlers:
            signal.signal(each, lambda number, frame: received.append(number))
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
        for number in received:
            signal.raise_signal(number)


def _stop(child: subprocess.Popen[bytes]) -> None:
    """pip and conda put things back when they are interrupted, so they get time for that."""
    try:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            # On Windows the console has passed Ctrl-C on already.
            if sys.platform != "win32":
                os.killpg(child.pid, signal.SIGINT)
            child.wait(_SECONDS_TO_STOP)
    finally:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                child.kill()
            else:
                os.killpg(child.pid, signal.SIGKILL)
        child.wait()
