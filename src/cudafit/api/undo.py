"""Take back the latest change that cudafit made."""

import os
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from cudafit.apply import journal
from cudafit.apply.copies import copy_of
from cudafit.apply.installer import Console, Installer, InstallError
from cudafit.apply.inventory import package_folders
from cudafit.apply.made import kept_in, present, to_keep
from cudafit.apply.revert import Difference, Reversal, plan_reversal, reverse
from cudafit.apply.setup_record import settled
from cudafit.host.host import Host
from cudafit.model.applied import Step, Undoing
from cudafit.model.errors import InputError
from cudafit.schema.undo import CondaPackage, EnvironmentRecord, FolderRecord, PipPackage, Record

_SILENT = Console()


def undo(
    path: str | None = None,
    *,
    agree: Callable[[Undoing], bool],
    forget: bool = False,
    console: Console = _SILENT,
    host: Host | None = None,
) -> tuple[Undoing, bool]:
    """What there was to take back, and whether `agree` let it be done.

    `path` is an environment or a project. With `forget`, only the record goes.
    """
    host = host or Host.here()
    target = _latest(path and host.absolute(path))[0].target
    with journal.locked(target) as lock:
        # Another cudafit may have finished between reading the record and taking the lock.
        record, *earlier = _latest(target)
        reversal = None
        if isinstance(record, FolderRecord) and record.owned:
            record = settled(record)
        kept = (
            isinstance(record, FolderRecord) and not forget and to_keep(record) and kept_in(record)
        )
        if not forget and not host.is_folder(target):
            raise InputError(f"{target} is gone; `cudafit undo --forget` drops its record")
        if not forget and isinstance(record, EnvironmentRecord):
            reversal = plan_reversal(host, record)
        lost = [_step(each, record) for each in reversal.lost] if reversal else []
        gone = [] if forget else _gone(record)
        undoing = Undoing(
            target=target,
            summary=record.summary,
            time=f"{record.time.astimezone():%Y-%m-%d %H:%M}",
            finished=record.finished,
            steps=() if forget else (*_package_steps(reversal), *_file_steps(record)),
            lost=(*lost, *(Step(path, "deleted", "") for path in gone)),
            aside=reversal.aside if reversal and reversal.strays else None,
            kept=kept or None,
            earlier=len(earlier),
        )
        if not agree(undoing):
            return undoing, False
        if reversal:
            _restore_environment(reversal, Installer(host, target, console, lock))
        elif not forget and isinstance(record, FolderRecord):
            _restore(record)
        journal.forget(record)
    return undoing, True


def _restore_environment(reversal: Reversal, installer: Installer) -> None:
    record = underway = reversal.record
    if record.finished:
        # If the process is killed after this point, the environment is half changed.
        underway = replace(record, finished=False, unlisted=reversal.unlisted)
        journal.save(underway)
    try:
        reverse(reversal, installer)
    except InstallError as error:
        left = plan_reversal(installer.host, underway)
        if left.differences == reversal.differences and not left.strays:
            journal.save(record)
        raise InstallError(f"{error}; `cudafit undo` can be run again") from error
    restore_scripts(record)


def restore_scripts(record: EnvironmentRecord) -> None:
    if record.edited:
        _restore(FolderRecord(target=record.target, summary=record.summary, edited=record.edited))


def _restore(record: FolderRecord) -> None:
    from cudafit.apply.edits import restore

    restore(record)


def _latest(target: str | None) -> list[Record]:
    found = journal.records(target)
    if not found:
        others = ", ".join(dict.fromkeys(record.target for record in journal.records()))
        where = f" in {target}" if target else ""
        where += f"; there is in {others}" if others else ""
        raise InputError(f"there is nothing to undo{where}")
    return found


def _package_steps(reversal: Reversal | None) -> Iterator[Step]:
    if reversal is None:
        return
    yield from (_step(each, reversal.record) for each in reversal.differences)
    strays = product(
        package_folders(reversal.record.target, reversal.record.sites), reversal.strays
    )
    tops = {Path(p).relative_to(site).parts[0] for site, p in strays if p.startswith(site + os.sep)}
    yield from (Step(top, "files of no package", "moved aside") for top in sorted(tops))


def _step(difference: Difference, record: Record) -> Step:
    now, was = difference
    then = _version(was) if was else "removed"
    if isinstance(was, PipPackage) and copy_of(was, journal.folder_of(record)):
        then += ", from a saved copy"
    elif isinstance(was, PipPackage) and was.source:
        then += f", from {was.source}"
    present = _version(now) + ("" if now.whole else ", damaged") if now else "absent"
    return Step(difference.name, present, then)


def _version(package: PipPackage | CondaPackage) -> str:
    return f"{package.version} (conda)" if isinstance(package, CondaPackage) else package.version


def _gone(record: Record) -> list[str]:
    """The files that were moved aside, and deleted there. A later build is not the old file."""
    moves = record.moved if isinstance(record, FolderRecord) else ()
    absent = (move.path for move in moves if not Path(record.target, move.moved_to).exists())
    # A fix that was killed may not have moved it at all.
    return [path for path in absent if record.finished or not Path(record.target, path).exists()]


def _file_steps(record: Record) -> Iterator[Step]:
    for edit in record.edited:
        made = edit.original is None
        yield Step(edit.path, *(("added", "removed") if made else ("edited", "as it was")))
    if isinstance(record, FolderRecord):
        there = (move for move in record.moved if Path(record.target, move.moved_to).exists())
        yield from (Step(move.path, "moved aside", "put back") for move in there)
        yield from (Step(f"{folder}/", "made", "removed") for folder in record.owned)
        kept = to_keep(record)
        built = (_outermost(path, record) for path in present(record) if path not in kept)
        yield from (Step(path, "built", "removed") for path in dict.fromkeys(built))
        yield from (Step(path, "added", "moved out of the project") for path in kept)


def _outermost(path: str, record: FolderRecord) -> str:
    """A new folder stands for the files in it."""
    folders = (each for each in record.made if each.endswith("/") and path.startswith(each))
    return min(folders, key=len, default=path)
