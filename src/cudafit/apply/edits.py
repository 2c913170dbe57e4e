"""Changes files inside one folder, and takes the change back."""

import contextlib
import os
import stat
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.apply import journal
from cudafit.apply.made import remove_empty_folders, remove_made
from cudafit.apply.write import remove_drafts, write_bytes
from cudafit.model.errors import InputError
from cudafit.model.project_result import ASIDE, Edit
from cudafit.schema.undo import EditedFile, FolderRecord, MovedFile

# In place of a digest, while another program may be writing the file.
NOT_YET = ""


class Afterwards(NamedTuple):
    """A step that completes the edits. If it raises, all is taken back."""

    run: Callable[[int], None]
    """It is given the folder's lock."""
    writes: Sequence[str]


def inside(root: str, path: str) -> str:
    """The full path. Raises InputError if a link on the way could lead anywhere else."""
    full = os.path.normpath(os.path.join(root, path))
    same = os.path.normcase(os.path.realpath(full)) == os.path.normcase(full)
    if not (same and full.startswith(os.path.join(root, ""))):
        raise InputError(f"{path} is behind a symbolic link, or outside {root}")
    return full


def obstacle_to_editing(root: str, path: str) -> str | None:
    """Why this file is left to the user. An edit of it would reach further than they were shown."""
    try:
        found = os.stat(full := inside(root, path))
    except InputError:
        real = os.path.realpath(os.path.join(root, path))
        return f"the file is a symbolic link; make the change in {real}"
    except OSError as error:
        return f"the file cannot be read ({error.strerror})"
    if found.st_nlink > 1:
        return "the file has hard links, which may be other projects' files; edit it yourself"
    # Root may write to any file, so the mode is asked too.
    if not (found.st_mode & 0o222 and os.access(full, os.W_OK)):
        return "the file is read-only; make it writable, and run this again"
    return None


def content(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def replace_file(path: str, data: bytes, mode: int) -> None:
    owner = os.stat(path) if os.path.exists(path) else None
    write_bytes(path, data, mode)
    if owner and hasattr(os, "chown") and os.stat(path)[4:6] != owner[4:6]:
        with contextlib.suppress(OSError):
            os.chown(path, owner.st_uid, owner.st_gid)
            os.chmod(path, mode)


def move_file(source: str, destination: str) -> None:
    try:
        os.makedirs(os.path.dirname(destination), exist_ok=True)
        os.rename(source, destination)
    except OSError as error:
        raise InputError(f"cannot move {source}: {error.strerror}") from error


def carry_out(
    root: str,
    edits: Sequence[Edit],
    stale: Sequence[str],
    summary: str,
    afterwards: Afterwards | None = None,
) -> FolderRecord:
    """All or nothing: after a failure or Ctrl-C it is taken back. `root` is a real path."""
    with journal.locked(root) as lock:
        edited = []
        for edit in edits:
            full = inside(root, edit.path)
            if content(full) != edit.old:
                raise InputError(f"nothing was changed: {edit.path} was edited meanwhile")
            mode, after = stat.S_IMODE(os.stat(full).st_mode), journal.digest(edit.new)
            edited.append(EditedFile(path=edit.path, original=edit.old, mode=mode, after=after))
        for path in afterwards.writes if afterwards else ():
            original = content(full := inside(root, path))
            mode = 0o644 if original is None else stat.S_IMODE(os.stat(full).st_mode)
            edited.append(EditedFile(path=path, original=original, mode=mode, after=NOT_YET))
        record = FolderRecord(target=root, summary=summary, edited=tuple(edited))
        # The suffix keeps a build that looks for *.o from finding these files again.
        moved = (MovedFile(path=p, moved_to=f"{ASIDE}/{record.id}/{p}.stale") for p in stale)
        record = replace(record, moved=tuple(moved))
        moves = [(inside(root, m.path), inside(root, m.moved_to)) for m in record.moved]
        journal.save(record)
        try:
            for edit, file in zip(edits, edited, strict=False):
                replace_file(inside(root, edit.path), edit.new, file.mode)
            for source, destination in moves:
                move_file(source, destination)
            if moves:
                write_bytes(inside(root, f"{ASIDE}/{record.id}/.gitignore"), b"*\n")
            if afterwards:
                afterwards.run(lock)
                record = replace(record, edited=tuple(_as_written(root, each) for each in edited))
            return journal.finish(record)
        except BaseException as error:
            _take_back(record)
            if isinstance(error, InputError):
                raise InputError(f"nothing was changed: {error}") from error
            raise


def _as_written(root: str, file: EditedFile) -> EditedFile:
    return replace(file, after=journal.digest(content(inside(root, file.path)) or b""))


def _take_back(record: FolderRecord) -> None:
    try:
        restore(record)
    except InputError as error:
        why = str(error).removeprefix("nothing was changed: ")
        raise InputError(f"the change is half made ({why}); run `cudafit undo`") from error
    journal.forget(record)


def restore(record: FolderRecord) -> None:
    """Refuses, before it touches anything, to overwrite what was written later."""
    root, files, moves = record.target, [], []
    for file in record.edited:
        full = inside(root, file.path)
        now = content(full)
        if now == file.original:
            continue
        if file.after != NOT_YET and (now is None or journal.digest(now) != file.after):
            what = "deleted" if now is None else "edited"
            raise InputError(f"nothing was changed: {full} was {what} after the fix")
        files.append((full, file))
    for move in record.moved:
        source, destination = inside(root, move.moved_to), inside(root, move.path)
        if os.path.exists(source):
            moves.append((source, destination))
    made = {os.path.normpath(os.path.join(root, path)) for path in record.made}
    if newer := [path for _, path in moves if os.path.lexists(path) and path not in made]:
        names = " ".join(os.path.relpath(path, root) for path in newer)
        raise InputError(f"nothing was changed; first delete the later build {names} in {root}")
    remove_made(record)
    for file in record.edited:
        remove_drafts(inside(root, file.path))
    for full, file in files:
        if file.original is not None:
            replace_file(full, file.original, file.mode)
            continue
        try:
            os.remove(full)
        except OSError as error:
            raise InputError(f"cannot delete {full}: {error.strerror}") from error
    for source, destination in moves:
        move_file(source, destination)
    if record.moved:
        _tidy(root, f"{ASIDE}/{record.id}")
    remove_empty_folders(record)


def _tidy(root: str, own: str) -> None:
    top = inside(root, own)
    remove_drafts(os.path.join(top, ".gitignore"))
    with contextlib.suppress(OSError):
        os.remove(os.path.join(top, ".gitignore"))
    for folder in [*(each[0] for each in os.walk(top, topdown=False)), os.path.dirname(top)]:
        with contextlib.suppress(OSError):
            os.rmdir(folder)
