"""Standard streams that never raise, so that a closed pipe cannot interrupt a change."""

from __future__ import annotations

import errno
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# It is not a failure if the reader closes the pipe. Windows reports that as EINVAL.
_READER_LEFT = (errno.EPIPE, errno.ECONNRESET, errno.EINVAL)


class Outlet(io.RawIOBase):
    """After its first error it drops everything."""

    def __init__(self, stream: Any) -> None:
        self.failure: str | None = None
        self.name = stream.name
        # Keep a reference to the stream, which would close the file when it is collected.
        self._stream, self._file = stream, getattr(stream.buffer, "raw", stream.buffer)
        self._lost = False

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._file.fileno())

    def isatty(self) -> bool:
        return bool(self._file.isatty())

    def write(self, data: Any) -> int:
        try:
            while not self._lost:
                if (written := self._file.write(data)) is not None:
                    return int(written)
                # Another program, often Node.js, has left the pipe non-blocking.
                import select

                select.select([], [self], [])
        except OSError as error:
            self._lost = True
            self.failure = None if error.errno in _READER_LEFT else error.strerror
        return len(data)


def make_safe() -> Outlet:
    """Returns the raw stream under standard output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # In this order each gets its usual descriptor, so none of our files can take one.
            number = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, mode, encoding="utf-8"))
    output = Outlet(sys.stdout)
    sys.stdout = _text(output, sys.stdout.encoding)
    sys.stderr = _text(Outlet(sys.stderr), sys.stderr.encoding)
    return output


def _text(outlet: Outlet, encoding: str) -> io.TextIOWrapper:
    buffer = io.BufferedWriter(outlet)
    return io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=True)
