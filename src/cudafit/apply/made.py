"""Removes what a setup made in a project. What is not plainly build output is kept elsewhere."""

import contextlib
import os
import re
import shutil
from collections.abc import Collection

from cudafit.apply import journal
from cudafit.model.errors import InputError
from cudafit.schema.undo import FolderRecord

_OUTPUT = re.compile(r"\.(?:o|obj|a|lib|so(?:\.\d+)*|pyd|dll|exe|pyc|cubin|fatbin|egg)$")
_OUTPUT_FOLDER = re.compile(r"(?:^|/)(?:build|dist|obj|CMakeFiles|__pycache__|[^/]+\.egg-info)/")


def is_build_output(root: str, path: str, new: Collection[str]) -> bool:
    """`new` are the paths that were not there before."""
    if path.endswith("/"):
        return False
    folders = (path[: found.end()] for found in _OUTPUT_FOLDER.finditer(path))
    if _OUTPUT.search(path) or any(folder in new for folder in folders):
        return True
    full = os.path.join(root, path)
    with contextlib.suppress(OSError):
        if os.path.isfile(full):
            with open(full, "rb") as file:
                return file.read(4) == b"\x7fELF"
    return False


def present(record: FolderRecord) -> list[str]:
    """The files that were made, are still there, and are not behind a link by now."""
    fulls = {path: os.path.normpath(os.path.join(record.target, path)) for path in record.made}
    return [
        path
        for path, full in fulls.items()
        if os.path.lexists(full)
        and not (os.path.isdir(full) and not os.path.islink(full))
        and _is_direct(record.target, os.path.dirname(full))
    ]


def _is_direct(root: str, folder: str) -> bool:
    is_inside = os.path.join(folder, "").startswith(os.path.join(root, ""))
    return is_inside and os.path.normcase(os.path.realpath(folder)) == os.path.normcase(folder)


def to_keep(record: FolderRecord) -> list[str]:
    """Someone may have saved a file of their own while the build ran."""
    made = set(record.made)
    return [path for path in present(record) if not is_build_output(record.target, path, made)]


def kept_in(record: FolderRecord) -> str:
    return os.path.join(journal.state_folder(), "kept", record.id)


def remove_made(record: FolderRecord) -> None:
    kept = set(to_keep(record))
    try:
        for path in present(record):
            full = os.path.join(record.target, path)
            if path in kept:
                os.makedirs(
                    os.path.dirname(there := os.path.join(kept_in(record), path)), exist_ok=True
                )
                shutil.move(full, there)
            else:
                os.remove(full)
        for folder in (os.path.normpath(os.path.join(record.target, p)) for p in record.owned):
            if (
                os.path.isdir(folder)
                and folder != record.target
                and _is_direct(record.target, folder)
            ):
                shutil.rmtree(folder)
    except OSError as error:
        raise InputError(f"cannot remove {error.filename}: {error.strerror}") from error


def remove_empty_folders(record: FolderRecord) -> None:
    for path in sorted((path for path in record.made if path.endswith("/")), reverse=True):
        folder = os.path.normpath(os.path.join(record.target, path))
        if _is_direct(record.target, folder):
            with contextlib.suppress(OSError):
                os.rmdir(folder)
