"""Runs one step's commands into its log, and remembers which steps are done."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence

from cudafit.api.setup.repairs import first_error
from cudafit.api.setup.workspace import STATE, Workspace
from cudafit.apply.edits import content
from cudafit.apply.installer import Console, Installer, InstallError
from cudafit.apply.write import write_bytes
from cudafit.export.steps import Words
from cudafit.host.host import Host
from cudafit.model.credentials import hide_credentials
from cudafit.model.errors import InputError
from cudafit.model.text import decoded

_MOST_READ = 4 << 20


class StepFailed(Exception):
    def __init__(self, *notes: str, tracebacks: Sequence[tuple[str, Sequence[str]]] = ()) -> None:
        super().__init__(*notes)
        self.notes, self.tracebacks = notes, tracebacks


class WrongArchitecture(StepFailed):
    """The build passed, and made nothing that the GPU can run."""


class State:
    """For each step that is done, a digest of what it was done with. Losing it only costs time."""

    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.path(STATE)
        self._values: dict[str, list[str]] = {}
        with contextlib.suppress(ValueError, AttributeError, TypeError):
            stored = json.loads(content(self._path) or b"{}")
            self._values = {key: [*map(str, own)] for key, own in stored.items()}

    @property
    def exists(self) -> bool:
        return os.path.isfile(self._path)

    def get(self, key: str) -> list[str]:
        return self._values.get(key, [])

    def is_done(self, key: str, digest: str) -> bool:
        return self.get(key)[:1] == [digest]

    def set(self, key: str, *values: str) -> None:
        if self.get(key) != [*values]:
            self._values[key] = [*values]
            write_bytes(self._path, json.dumps(self._values, indent=1).encode("ascii"))


class Log:
    """It is opened at the first write, so that a step with nothing to do leaves it as it is."""

    def __init__(self, path: str, lock: int) -> None:
        self.path, self._lock = path, lock
        self.is_written = False

    @property
    def existing(self) -> str | None:
        return self.path if os.path.isfile(self.path) else None

    def size(self) -> int:
        """Of what this run has written."""
        return os.path.getsize(self.path) if self.is_written and self.existing else 0

    @contextlib.contextmanager
    def _opened(self) -> Iterator[int]:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if self.is_written else os.O_TRUNC)
        try:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            descriptor = os.open(self.path, flags, 0o600)
            self.is_written = True
            try:
                yield descriptor
            finally:
                os.close(descriptor)
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from error

    def write(self, text: str) -> None:
        with self._opened() as descriptor:
            os.write(descriptor, f"{hide_credentials(text)}\n".encode(errors="replace"))

    def text(self, start: int = 0) -> str:
        with contextlib.suppress(OSError), open(self.path, "rb") as file:
            file.seek(max(start, os.fstat(file.fileno()).st_size - _MOST_READ))
            return decoded(file.read()) if self.is_written else ""
        return ""

    def run(
        self, words: Words, host: Host, folder: str, variables: Mapping[str, str] | None = None
    ) -> None:
        self.write(f"$ {' '.join(words)}")
        start = self.size()
        try:
            with self._opened() as descriptor:
                console = Console(descriptor=descriptor)
                Installer(host, folder, console, self._lock).run(words, folder, variables)
        except InstallError as error:
            cause = first_error(self.text(start))
            raise StepFailed(f"{error}{f': {cause}' if cause else '.'}") from error
