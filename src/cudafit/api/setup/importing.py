"""Has the new environment import a project's entry points, and load what was built."""

import json
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from cudafit.catalog.specs import spec_of
from cudafit.host import child, probes
from cudafit.host.host import Host
from cudafit.model.project import Project
from cudafit.sources.project.reach import Reach
from cudafit.sources.project.tree import is_side

_PROBE = os.path.join(os.path.dirname(probes.__file__), "probe_imports.py")
_MARK = "cudafit-import: "
_MOST_FILES = 40
# An import may compile an extension.
_DEADLINE = 1800
_QUIET = {"MPLBACKEND": "Agg", "HF_HUB_OFFLINE": "1", "WANDB_MODE": "disabled"}


class Imported(NamedTuple):
    path: str
    outcome: Literal["passed", "failed", "needs-gpu", "needs-input"]
    cause: str
    files: Sequence[str]
    """Those of the traceback, the innermost last."""
    is_essential: bool = False


class _Job(NamedTuple):
    kind: Literal["program", "module", "library"]
    path: str
    module: str


def try_imports(
    root: str,
    python: str,
    host: Host,
    project: Project,
    reach: Reach,
    libraries: Sequence[str],
    unbuilt: tuple[str, ...],
    log: Callable[[str], None],
) -> list[Imported]:
    """Files that start with the same search path share a process. `unbuilt` are folders to skip."""
    entries = reach.entries
    groups: dict[tuple[str, ...], list[_Job]] = defaultdict(list)
    first = " ".join(filter(None, (spec_of(name).import_name for name in project.frameworks)))
    groups[()] = [_Job("library", path, first) for path in libraries]
    for path in _starts(reach, unbuilt):
        top, module = _as_module(root, path)
        is_run = path in entries.programs or not reach.is_known
        search = (posixpath.dirname(path), top, "") if is_run else (top, "")
        groups[tuple(dict.fromkeys(search))].append(
            _Job("program" if is_run else "module", path, module)
        )
    essential = {*libraries, *entries.documented, *entries.shown}
    found: list[Imported] = []
    for own, jobs in groups.items():
        folders = [os.path.join(root, each) for each in own]
        found += _run(root, python, host, jobs, folders, log)
    return [each._replace(is_essential=each.path in essential) for each in found]


def _starts(reach: Reach, unbuilt: tuple[str, ...]) -> list[str]:
    entries = reach.entries
    named = entries.programs | entries.shown | entries.modules
    paths = named if reach.is_known else reach.reached - reach.imported
    own = [p for p in paths - entries.builds if p.endswith(".py") and not is_side(p)]
    own = [p for p in own if not posixpath.basename(p).startswith(("setup", "build", "conftest"))]
    # The project's own folder is a package only inside another project.
    own = [p for p in own if not p.startswith(unbuilt) and p != "__init__.py"]
    return sorted(own, key=lambda p: (p not in entries.documented, p.count("/"), p))[:_MOST_FILES]


def _as_module(root: str, path: str) -> tuple[str, str]:
    """The folder above its outermost package, and its name from there."""
    top = folder = posixpath.dirname(path)
    while folder:
        if os.path.isfile(os.path.join(root, folder, "__init__.py")):
            top = posixpath.dirname(folder)
        folder = posixpath.dirname(folder)
    name = path.removeprefix(top).removesuffix(".py").removesuffix("/__init__")
    return top, name.strip("/").replace("/", ".")


def _run(
    root: str,
    python: str,
    host: Host,
    jobs: list[_Job],
    search: list[str],
    log: Callable[[str], None],
) -> Iterator[Imported]:
    while jobs:
        command = [python, _PROBE, root, json.dumps(jobs), *search]
        outcome = child.run(command, host.variables | _QUIET, _DEADLINE)
        log(outcome.errors)
        said = (line for line in outcome.output.splitlines() if line.startswith(_MARK))
        done = [Imported(*json.loads(line.removeprefix(_MARK))) for line in said]
        yield from done
        if len(done) < len(jobs):
            yield Imported(jobs[len(done)].path, "failed", f"Python {outcome.complaint}", ())
        jobs = jobs[len(done) + 1 :]


def is_proven(results: Sequence[Imported]) -> bool:
    """Nearly every project has some script that was broken at its last commit too."""
    failed = [each for each in results if each.outcome == "failed"]
    is_rare = not failed or 2 * len(failed) < len(results)
    return is_rare and not any(each.is_essential for each in failed)
