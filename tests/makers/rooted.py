"""A machine laid out in a folder, so that Windows, WSL or a Jetson can be examined anywhere."""

import os
import re
from collections.abc import Mapping

from cudafit.host.child import DEADLINE
from cudafit.host.host import Host, Platform

_MOST_LINKS = 40


class RootedHost(Host):
    r"""/usr/lib is ROOT/usr/lib. C:\Windows is ROOT/C:/Windows, in any letter case."""

    def __init__(
        self,
        root: str,
        platform: Platform,
        variables: Mapping[str, str],
        arch: str = "x86_64",
        deadline: float = DEADLINE,
    ) -> None:
        cwd = "C:\\" if platform == "windows" else "/"
        super().__init__(platform, arch, variables, cwd, deadline)
        self._root = root

    def local(self, path: str) -> str:
        return os.path.join(self._root, *self._parts(path))

    def real(self, path: str) -> str:
        parts = self._parts(path)
        return "\\".join(parts) if self.windows else "/" + "/".join(parts)

    def ask_driver(self) -> None:
        return None

    def windows_cpu_flags(self) -> None:
        return None

    def _parts(self, path: str) -> list[str]:
        pending = re.split(r"[\\/]" if self.windows else "/", self.join(self.cwd, path))
        done: list[str] = []
        links = 0
        while pending:
            part = pending.pop(0)
            if part == "..":
                done = done[:-1]
            elif part not in ("", "."):
                folder = os.path.join(self._root, *done)
                if self.windows and os.path.isdir(folder):
                    part = next((n for n in os.listdir(folder) if n.lower() == part.lower()), part)
                if os.path.islink(link := os.path.join(folder, part)) and links < _MOST_LINKS:
                    links += 1
                    target = os.readlink(link)
                    done = [] if target.startswith("/") else done
                    pending[:0] = target.split("/")
                else:
                    done.append(part)
        return done
