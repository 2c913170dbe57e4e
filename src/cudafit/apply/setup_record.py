"""Keeps what `undo` needs of a setup, which may be spread over several runs."""

import contextlib
import json
import os
import re
import stat
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudafit.apply import journal
from cudafit.apply.edits import NOT_YET, content, inside, move_file, replace_file
from cudafit.apply.made import is_build_output
from cudafit.apply.write import write_bytes
from cudafit.model.errors import InputError
from cudafit.model.project_result import ASIDE, Edit
from cudafit.model.project_setup import HOME
from cudafit.schema.undo import EditedFile, FolderRecord, MovedFile

_LISTING = "listing.json"
_MAY_BE_WRITTEN_AGAIN = re.compile(r"\.(?:py|c|cc|cpp|h|cu|so|o|a|txt)$|/PKG-INFO$")
_MOST_KEPT_BYTES, _MOST_BYTES_OF_ONE = 200 << 20, 20 << 20

Listing = dict[str, tuple[int, int]]
"""For each file, its size and when it was written. A folder's name ends with a slash."""


def listing_of(root: str) -> Listing:
    found: Listing = {}
    waiting = [""]
    while waiting:
        folder = waiting.pop()
        with contextlib.suppress(OSError), os.scandir(os.path.join(root, folder)) as entries:
            for entry in (each for each in entries if each.name not in (".git", HOME, ASIDE)):
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{folder}{entry.name}/")
                    found[waiting[-1]] = (0, 0)
                else:
                    own = entry.stat(follow_symlinks=False)
                    found[folder + entry.name] = own.st_size, own.st_mtime_ns
    return found


def settled(record: FolderRecord) -> FolderRecord:
    """After a kill, the user may have added files too, so only build output counts as made."""
    try:
        with open(os.path.join(journal.folder_of(record), _LISTING), "rb") as file:
            before = set(json.load(file))
    except (OSError, ValueError):
        return record
    new = [path for path in listing_of(record.target) if path not in before]
    files = [path for path in new if is_build_output(record.target, path, new)]
    folders = (p for p in new if p.endswith("/") and any(f.startswith(p) for f in files))
    return replace(record, made=tuple(dict.fromkeys([*record.made, *folders, *files])))


class SetupRecord:
    """Each change is recorded before it is made. The caller holds the folder's lock."""

    def __init__(self, root: str) -> None:
        latest = next(iter(journal.records(root)), None)
        is_ours = isinstance(latest, FolderRecord) and latest.owned
        self._root, self._is_saved = root, False
        self._record = FolderRecord(target=root, summary="set it up")
        if is_ours and isinstance(latest, FolderRecord):
            self._record, self._is_saved = latest, True
            if (now := settled(latest)) != latest:
                self._save(now)
            self._drop_listing()

    def _save(self, record: FolderRecord) -> None:
        self._record = replace(record, finished=False)
        journal.save(self._record)
        self._is_saved = True

    def _drop_listing(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(os.path.join(journal.folder_of(self._record), _LISTING))

    def finish(self) -> None:
        if self._is_saved and not self._record.finished:
            self._record = journal.finish(self._record)

    def own(self, folder: str) -> None:
        """The folder and all that comes to lie in it will go. Its parent goes if that is empty."""
        full = inside(self._root, folder)
        if folder not in self._record.owned and not os.path.isdir(full):
            self._save(replace(self._record, owned=(*self._record.owned, folder)))
        self._make(folder)

    def _make(self, folder: str) -> None:
        parts = folder.split("/")
        paths = ("/".join(parts[: end + 1]) for end in range(len(parts)))
        new = [f"{path}/" for path in paths if not os.path.isdir(inside(self._root, path))]
        if new:
            self._save(replace(self._record, made=(*self._record.made, *new)))
        try:
            os.makedirs(inside(self._root, folder), exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make {error.filename}: {error.strerror}") from error

    def edits(self) -> Iterator[Edit]:
        """From each file's original to what it is now, unless a build wrote it."""
        for each in self._record.edited:
            now = content(inside(self._root, each.path))
            if each.original is not None and now is not None and not each.by_build:
                yield Edit(each.path, each.original, now)

    def write(self, path: str, data: bytes) -> None:
        if (now := content(inside(self._root, path))) != data:
            self._make(path.rpartition("/")[0])
            self._change({path: (now, data)})

    def edit(self, edits: Sequence[Edit]) -> None:
        for edit in edits:
            if content(inside(self._root, edit.path)) != edit.old:
                raise InputError(f"{edit.path} was edited meanwhile")
        if edits:
            self._change({edit.path: (edit.old, edit.new) for edit in edits})

    def _change(self, changes: dict[str, tuple[bytes | None, bytes]]) -> None:
        files = {path: self._entry(path, old) for path, (old, _) in changes.items()}
        self._note(files)
        for path, (_, new) in changes.items():
            replace_file(inside(self._root, path), new, files[path].mode)
        self._note({p: replace(f, after=journal.digest(changes[p][1])) for p, f in files.items()})

    def _entry(self, path: str, old: bytes | None) -> EditedFile:
        """If the user has changed the file since an earlier edit, undo goes back to their text."""
        earlier = next((each for each in self._record.edited if each.path == path), None)
        if earlier and earlier.after in (NOT_YET, journal.digest(old or b"")):
            return replace(earlier, after=NOT_YET)
        mode = 0o644 if old is None else stat.S_IMODE(os.stat(inside(self._root, path)).st_mode)
        return EditedFile(path=path, original=old, mode=mode, after=NOT_YET)

    def _note(self, files: dict[str, EditedFile]) -> None:
        others = (each for each in self._record.edited if each.path not in files)
        self._save(replace(self._record, edited=(*others, *files.values())))

    def is_made(self, path: str) -> bool:
        return path in self._record.made

    @property
    def made(self) -> tuple[str, ...]:
        return self._record.made

    def set_aside(self, paths: Sequence[str]) -> None:
        """Build output that setup itself made is deleted, and any other is kept."""
        for path in filter(self.is_made, paths):
            with contextlib.suppress(FileNotFoundError):
                os.remove(inside(self._root, path))
        known = {each.path for each in self._record.moved}
        top, own = f"{ASIDE}/{self._record.id}", [p for p in paths if not self.is_made(p)]
        moves = [MovedFile(path=p, moved_to=f"{top}/{p}.stale") for p in own if p not in known]
        if moves:
            self._save(replace(self._record, moved=(*self._record.moved, *moves)))
        for each in self._record.moved:
            if each.path in own and not os.path.lexists(inside(self._root, each.moved_to)):
                move_file(inside(self._root, each.path), inside(self._root, each.moved_to))
                write_bytes(inside(self._root, f"{top}/.gitignore"), b"*\n")

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Records what the project's own code makes and overwrites meanwhile."""
        before = listing_of(self._root)
        originals = dict(self._originals(before))
        self._save(self._record)
        listing = os.path.join(journal.folder_of(self._record), _LISTING)
        write_bytes(listing, json.dumps([*before]).encode("ascii"))
        try:
            yield
        finally:
            after = listing_of(self._root)
            made = (*self._record.made, *(path for path in after if path not in before))
            self._record = replace(self._record, made=tuple(dict.fromkeys(made)))
            changed = (p for p in originals if p in after and after[p] != before[p])
            new = {path: content(os.path.join(self._root, path)) or b"" for path in changed}
            self._note(
                {
                    path: replace(
                        self._entry(path, originals[path]),
                        after=journal.digest(data),
                        by_build=True,
                    )
                    for path, data in new.items()
                    if data != originals[path]
                }
            )
            self._drop_listing()

    def _originals(self, listing: Listing) -> Iterator[tuple[str, bytes]]:
        """A build may write a committed file again, as Cython does."""
        room, made = _MOST_KEPT_BYTES, set(self._record.made)
        for path in sorted(filter(_MAY_BE_WRITTEN_AGAIN.search, listing), key=listing.__getitem__):
            full, size = os.path.join(self._root, path), listing[path][0]
            if path in made or size > min(room, _MOST_BYTES_OF_ONE) or os.path.islink(full):
                continue
            with contextlib.suppress(InputError):
                if os.path.isfile(full) and (data := content(full)) is not None:
                    room -= size
                    yield path, data
