"""Snapshots in files."""

from collections.abc import Sequence

from cudafit.binary.source import FormatError, reason
from cudafit.host.host import Host
from cudafit.model.environment import Environment
from cudafit.model.errors import InputError
from cudafit.schema import snapshot_file


def snapshot_bytes(host: Host, path: str) -> bytes:
    """Raises FormatError, worded to follow the file's name."""
    try:
        data = host.given(path, snapshot_file.MOST_BYTES)
    except OSError as error:
        raise FormatError(f"cannot be read: {reason(error)}") from error
    if data is None:
        limit = snapshot_file.MOST_BYTES >> 20
        raise FormatError(f"is larger than the limit of {limit} MB for a snapshot")
    return data


def read_snapshot(host: Host, path: str) -> Environment:
    try:
        return snapshot_of(path, snapshot_bytes(host, path))
    except FormatError as error:
        raise InputError(f"{path} {error}") from error


def snapshot_of(path: str, data: bytes) -> Environment:
    try:
        return snapshot_file.decode(data)
    except FormatError as error:
        raise InputError(f"{path} {error}") from error


def node_files(host: Host, paths: Sequence[str]) -> dict[str, str]:
    """Each node's file, by the node's name. A snapshot holds no name, so the file's name tells."""
    files: list[str] = []
    for path in paths:
        if host.is_folder(path):
            inside = (host.join(path, name) for name in host.names(path) if name[0] != ".")
            if not (found := list(filter(host.is_file, inside))):
                raise host.not_there(path, f"there is no file in {path}")
            files += found
        elif host.stat(path):
            files.append(path)
        else:
            raise host.not_there(path, f"there is no file or folder {path}")
    files = list({host.absolute(path): path for path in files}.values())
    names = [host.name(path).removesuffix(".json") for path in files]
    return dict(zip(names if len(set(names)) == len(names) else files, files, strict=True))
