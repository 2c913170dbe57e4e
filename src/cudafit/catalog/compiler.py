"""Turns the catalog's TOML files into JSON tables, so that no command has to parse TOML.

The build of the wheel runs this file by itself, so it imports nothing from cudafit.
"""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

CATALOG = Path(__file__).parent
_FOLDERS = ("messages", "removed", "trials")
"""The files in each of these make one table."""


def _table_of(path: Path) -> str:
    return path.parent.name if path.parent.name in _FOLDERS else path.stem


@cache
def _files() -> list[Path]:
    return sorted(CATALOG.rglob("*.toml"))


def table_names() -> list[str]:
    return sorted({"date", *map(_table_of, _files())})


def compile_table(name: str) -> bytes:
    """The rows of every NAME.toml. The table `date` is that of the package checked longest ago."""
    if name == "date":
        days: dict[Path, str] = {}
        for path in CATALOG.rglob("*.jsonl"):
            own = (json.loads(line)["checked"] for line in path.read_text("utf-8").splitlines())
            days[path.parent] = max(days.get(path.parent, ""), *own)
        return json.dumps([min(days.values())]).encode()
    if not (paths := [path for path in _files() if _table_of(path) == name]):
        # An installed cudafit would find no such file either.
        raise FileNotFoundError(f"the catalog has no {name}.toml")
    rows = [row for path in paths for row in _rows(path)]
    return json.dumps(rows, default=str, separators=(",", ":")).encode()


def _rows(path: Path) -> list[dict[str, Any]]:
    """A file's top-level keys are defaults for its rows, and so is the package of its folder."""
    defaults = tomllib.loads(path.read_text("utf-8"))
    if path.name == "package.toml":
        return [{"name": path.parent.name, **defaults}]
    if path.parent.parent.name == "packages" and path.stem != "messages":
        defaults.setdefault("package", path.parent.name)
    rows = defaults.pop("row")
    return [defaults | row for row in rows]
