"""Packs an installed package into a wheel again, so that `undo` needs no index for it."""

import base64
import csv
import hashlib
import io
import os
import re
import zipfile
from pathlib import Path

from cudafit.apply.inventory import listed_files
from cudafit.apply.write import write_bytes
from cudafit.catalog.lookup import releases
from cudafit.catalog.specs import family_name
from cudafit.model.errors import InputError
from cudafit.schema.undo import PipPackage

_ORIGIN = "direct_url.json"
# The installer writes these itself.
_NOT_PACKED = ("RECORD", "INSTALLER", "REQUESTED", "uv_cache.json", _ORIGIN)
_CHUNK = 1 << 20


def can_copy(info: str) -> bool:
    """An egg is not laid out as a wheel is."""
    return bool(_tags(info))


def seems_compiled(package: PipPackage, info: str) -> bool:
    """Indexes refuse a plain Linux tag, though PyTorch's wheels still carry one inside."""
    if not any(platform.startswith("linux_") for _, _, platform in _tags(info)):
        return False
    on_pypi = (row for row in releases(family_name(package.name)) if row.is_on_pypi)
    return all((row.name, row.version) != (package.name, package.version) for row in on_pypi)


def size_of(info: str) -> int:
    return sum(size or 0 for size in listed_files(info).values())


def copy_of(package: PipPackage, folder: str) -> Path | None:
    return next(Path(folder).glob(f"{package.name.replace('-', '_')}-*.whl"), None)


def save_copy(package: PipPackage, info: str, prefix: str, folder: str) -> None:
    parts = (sorted(set(column)) for column in zip(*_tags(info), strict=True))
    tag = "-".join(".".join(part) for part in parts)
    name = "-".join(text.replace("-", "_") for text in (package.name, package.version))
    path = os.path.join(folder, f"{name}-{tag}.whl")
    record, own = io.StringIO(), os.path.basename(info)
    rows = csv.writer(record, lineterminator="\n")
    try:
        with open(f"{path}.part", "wb") as file:
            with zipfile.ZipFile(file, "w") as wheel:
                for source in listed_files(info):
                    if member := _member(source, info, prefix):
                        rows.writerow((member, *_pack(wheel, source, member)))
                rows.writerow((f"{own}/RECORD", "", ""))
                wheel.writestr(f"{own}/RECORD", record.getvalue())
            file.flush()
            os.fsync(file.fileno())
        if Path(info, _ORIGIN).exists():
            write_bytes(f"{path}.{_ORIGIN}", Path(info, _ORIGIN).read_bytes())
        os.replace(f"{path}.part", path)
    except OSError as error:
        raise InputError(
            f"nothing was changed: cannot save a copy of {package.name} in {folder}: "
            f"{error.strerror}; CUDAFIT_STATE names another folder"
        ) from error


def restore_origin(copy: Path, info: str) -> None:
    """The installer records the copy as the package's origin, but the copy is to be deleted."""
    saved, origin, record = Path(f"{copy}.{_ORIGIN}"), Path(info, _ORIGIN), Path(info, "RECORD")
    entry = f"{os.path.basename(info)}/{_ORIGIN},".encode()
    try:
        rows = [row for row in record.read_bytes().splitlines() if not row.startswith(entry)]
        if saved.exists():
            write_bytes(str(origin), saved.read_bytes())
            rows.append(entry + b",")
        else:
            origin.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot change {error.filename}: {error.strerror}") from error
    write_bytes(str(record), b"".join(row + b"\n" for row in rows))


def _tags(info: str) -> list[tuple[str, str, str]]:
    try:
        text = Path(info, "WHEEL").read_text("utf-8", "replace")
    except OSError:
        return []
    return re.findall(r"^Tag: *([\w.]+)-([\w.]+)-([\w.]+)\s*$", text, re.MULTILINE)


def _member(source: str, info: str, prefix: str) -> str | None:
    site, own = os.path.split(info)
    path = Path(source)
    by_installer = path.parent == Path(info) and path.name in _NOT_PACKED
    if by_installer or "__pycache__" in path.parts or not path.is_file():
        return None
    if path.is_relative_to(site):
        return path.relative_to(site).as_posix()
    if not path.is_relative_to(prefix) or path.name.removesuffix(".exe") in _entry_points(info):
        return None
    return f"{own.removesuffix('.dist-info')}.data/data/{path.relative_to(prefix).as_posix()}"


def _entry_points(info: str) -> list[str]:
    path = Path(info, "entry_points.txt")
    text = path.read_text("utf-8", "replace") if path.exists() else ""
    return re.findall(r"^([^\s=\[]+) *=", text, re.MULTILINE)


def _pack(wheel: zipfile.ZipFile, source: str, member: str) -> tuple[str, int]:
    entry = zipfile.ZipInfo.from_file(source, member, strict_timestamps=False)
    digest = hashlib.sha256()
    with open(source, "rb") as file, wheel.open(entry, "w") as packed:
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
            packed.write(chunk)
    text = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    return f"sha256={text}", entry.file_size
