"""pip's requirements files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from cudafit.binary.source import reason
from cudafit.host.host import Host
from cudafit.model.errors import InputError
from cudafit.model.text import NOT_TEXT, decoded

_MOST_BYTES = 5 << 20
INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*(.+)")
NOT_A_NAME = re.compile(r"-|[./\\~]|[\w+]+:[/\\]|\S+\.(whl|zip|tar\.gz)$")


class Requirements(NamedTuple):
    lines: tuple[str, ...]
    left_out: tuple[str, ...]
    """A sentence for each option, path or URL, since a plan cannot carry those."""


def entries(text: str) -> Iterator[tuple[int, str]]:
    """Each requirement or option with the number of its first line, without comments and hashes."""
    text = re.sub(r"\r\n?", "\n", text).replace("\xa0", " ")
    number = 1
    for entry in re.split(r"(?<!\\)\n", re.sub(r"(?m)(^|[ \t])#.*", "", text)):
        line = re.sub(r"\s--hash[= ]\S+", "", entry.replace("\\\n", " "))
        if line := line.strip(" \t\x1a\ufeff\u200b"):
            yield number, line
        number += entry.count("\n") + 1


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


def not_carried(line: str, path: str) -> str:
    return f"`{without_credentials(line)}` in {path} is not carried into the plan."


def read_requirements(host: Host, path: str, within: tuple[str, ...] = ()) -> Requirements:
    try:
        data = host.given(path, _MOST_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {reason(error)}") from error
    if data is None:
        raise InputError(f"{path} is larger than the limit of {_MOST_BYTES >> 20} MB")
    text = decoded(data)
    if "\0" in text:
        raise InputError(f"cannot read {path}: {NOT_TEXT}")
    lines: list[str] = []
    left_out: list[str] = []
    within = (*within, host.real(path))
    for _, line in entries(text):
        if included := INCLUDE.fullmatch(line):
            other = host.join(host.parent(path), included[1].strip("'\""))
            if host.real(other) not in within:
                more = read_requirements(host, other, within)
                lines, left_out = [*lines, *more.lines], [*left_out, *more.left_out]
        elif NOT_A_NAME.match(line):
            left_out.append(not_carried(line, path))
        else:
            lines.append(line)
    return Requirements(tuple(lines), tuple(left_out))
