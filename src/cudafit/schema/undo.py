"""Undo record version 1. Every later cudafit reads it; a field may be added, with a default."""

import datetime
import secrets

from msgspec import Struct, field

FORMAT = 1


class EditedFile(Struct, frozen=True, kw_only=True):
    path: str
    """Relative to the record's target, with forward slashes."""
    original: bytes | None
    """None if the change made the file."""
    mode: int
    after: str
    """The SHA-256 of what the change writes."""
    by_build: bool = False
    """The project's own build wrote it."""


class MovedFile(Struct, frozen=True, kw_only=True):
    path: str
    """Relative to the record's target, with forward slashes."""
    moved_to: str
    """Relative to the record's target, or absolute."""


class PipPackage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    version: str
    source: str | None = None
    """The file, folder or repository from which it was installed, as pip takes it."""
    editable: bool = False
    built_here: bool = False
    """PyPI does not have this very build."""
    whole: bool = True
    """Every file that it lists was there, at its listed size."""


class CondaPackage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    version: str
    build: str
    url: str | None
    whole: bool = True


def _now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)


class _Record(Struct, frozen=True, kw_only=True, tag_field="kind"):
    format: int = FORMAT
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    time: datetime.datetime = field(default_factory=_now)
    target: str
    """The real path of the folder or environment."""
    summary: str
    finished: bool = False
    edited: tuple[EditedFile, ...] = ()


class FolderRecord(_Record, frozen=True, kw_only=True, tag="folder"):
    moved: tuple[MovedFile, ...] = ()
    made: tuple[str, ...] = ()
    """The files that a build made, and the folders, whose names end with a slash."""
    owned: tuple[str, ...] = ()
    """The folders that go with all that they hold."""


class EnvironmentRecord(_Record, frozen=True, kw_only=True, tag="environment"):
    python: str
    sites: tuple[str, ...]
    """The folders into which its installer puts packages."""
    uv: bool
    """Its installer is uv, not pip."""
    packages: tuple[PipPackage, ...]
    conda: tuple[CondaPackage, ...] = ()
    unlisted: tuple[str, ...] = ()
    """The files in `sites` that no package listed."""
    changed: tuple[str, ...] | None = None
    """The names of the packages that the change touched, once it has finished."""


Record = FolderRecord | EnvironmentRecord
