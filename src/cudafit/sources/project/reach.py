"""Which Python files the project's entry points reach through their imports."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import NamedTuple

from cudafit.catalog.modules import distributions_of, is_standard
from cudafit.sources.project.entry_points import EntryPoints
from cudafit.sources.project.imports import Import, imports_in
from cudafit.sources.project.tree import Tree

_MOST_NAMESAKES = 8
_FAIR_SHARE = 3
_MOST_STARTS = 30
_FOR_A_LATER_TASK = re.compile(r"(?:^|/)(?:eval|benchmark|export)[^/]*$")
_COMPUTED_IMPORT = re.compile(r"""(?:import_module|__import__)\((?!\s*(["'])[\w.]+\1\s*[,)])""")


class PythonFile(NamedTuple):
    imports: tuple[Import, ...]
    computes_imports: bool
    """It imports modules whose names it works out, as from a configuration file."""

    @classmethod
    def of(cls, text: str) -> "PythonFile":
        seems = "import_" in text
        return cls(tuple(imports_in(text)), seems and bool(_COMPUTED_IMPORT.search(text)))


class Reach:
    """`matters` tells a file that does GPU work. Entry points that reach none are not the real
    ones, and then every file counts."""

    def __init__(
        self, tree: Tree, files: Mapping[str, PythonFile], matters: Callable[[str], bool]
    ) -> None:
        self._files = files
        self._found: dict[tuple[str, str], tuple[str, ...]] = {}
        self.entries = entries = EntryPoints(tree, files)
        named = entries.programs | entries.shown
        starts = named | entries.modules
        self.reached = self._from(starts, ("always", "sometimes"))
        working = set(filter(matters, files)) - entries.builds
        is_stated = entries.documented or entries.shown or entries.modules
        # A name such as train.py is only a hint, so those files have to reach a fair share.
        enough = min(len(working), 1) if is_stated else len(working) / _FAIR_SHARE
        self.is_known = bool(starts) and len(working & self.reached) >= enough
        self._working, self._starts = working, set[str]()
        if self.is_known:
            self.reached |= self._by_computed_names()
            self.reached |= self._from(entries.builds, ("always", "sometimes"))
            packages = {path for path in entries.modules if path.endswith("/__init__.py")}
            self._starts = named | packages if named else starts
            self.always = self._from(self._starts, ("always",))
            """Those that are imported as soon as an entry point starts."""
        else:
            self.reached = set(files)
            self.always = self.reached - entries.builds - self._only_sometimes()

    @cached_property
    def imported(self) -> set[str]:
        """Those that another file imports."""
        return {found for path in self._files for found in self._next(path, ()) if found != path}

    @cached_property
    def installed_folders(self) -> set[str]:
        """The top folders of the packages that the README's examples import."""
        shown = self.entries.shown & self.entries.modules
        return {path.partition("/")[0] for path in shown if "/" in path}

    @cached_property
    def for_later_tasks(self) -> set[str]:
        """Those that only programs for scoring or exporting reach, where there are others."""
        later = set(filter(_FOR_A_LATER_TASK.search, self.entries.programs))
        usual = (self.entries.programs | self.entries.shown | self.entries.modules) - later
        reached = self._from(usual, ("always", "sometimes"))
        return (
            set() if self._working.isdisjoint(usual) else self._from(later, ("always",)) - reached
        )

    def at_each_start(self) -> list[set[str]]:
        """For each entry point that does GPU work, the files that are imported as it starts."""
        if len(self._starts) == 1:
            return [self.always]
        imported = cache(lambda path: set(self._next(path, ("always",))))
        starts = sorted(self._starts, key=lambda path: (path.count("/"), path))[:_MOST_STARTS]
        found = (_closure([start], imported) for start in starts)
        return [files for files in found if not self._working.isdisjoint(files)]

    def _only_sometimes(self) -> set[str]:
        def imported(runs: tuple[str, ...]) -> set[str]:
            return {found for path in self._files for found in self._next(path, runs)}

        optional = imported(("sometimes", "guarded"))
        return optional and optional - imported(("always",))

    def _by_computed_names(self) -> set[str]:
        """A computed name may be that of any module in the project's own packages."""
        computing = [path for path in self.reached if self._files[path].computes_imports]
        if not computing:
            return set()
        modules = self.reached - self.entries.programs
        modules |= {path for path in self._files if path.endswith("/__init__.py")}
        folders = {path.partition("/")[0] for path in modules if "/" in path}
        # An installed package cannot count on the folders that lay beside it.
        if {path.partition("/")[0] for path in computing} <= self.installed_folders:
            folders = self.installed_folders
        return {path for path in self._files if path.partition("/")[0] in folders}

    def _from(self, starts: Iterable[str], runs: tuple[str, ...]) -> set[str]:
        return _closure(starts, lambda path: set(self._next(path, runs)))

    def _next(self, path: str, runs: tuple[str, ...]) -> Iterator[str]:
        folder = path[: path.rfind("/") + 1]
        for statement in self._files[path].imports:
            for name in statement.names if not runs or statement.runs in runs else ():
                if (key := (folder, name.full)) not in self._found:
                    self._found[key] = self._resolve(*key)
                yield from self._found[key]

    def _resolve(self, folder: str, name: str) -> tuple[str, ...]:
        """The search path is not known, so the nearest folder that holds the module is taken."""
        parts = name.lstrip(".").split(".")
        above = folder.split("/")[:-1]
        if dots := len(name) - len(name.lstrip(".")):
            package = "".join(f"{each}/" for each in above[: len(above) - dots + 1])
            own = [path for path in [f"{package}__init__.py"] if path in self._files]
            return (*own, *self._along(package, parts))
        if parts[0] not in self._holders:
            return ()
        is_foreign = is_standard(parts[0]) or bool(distributions_of(name))
        near = ["".join(f"{each}/" for each in above[:end]) for end in range(len(above), -1, -1)]
        far = self._holders[parts[0]][:_MOST_NAMESAKES]
        roots = [r for r in (*near, *far) if not (is_foreign and f"{r}__init__.py" in self._files)]
        return max((self._along(root, parts) for root in roots), key=_depth, default=())

    def _along(self, root: str, parts: list[str]) -> tuple[str, ...]:
        """Importing a module runs each package above it."""
        found = []
        for part in parts[:40]:
            root += part
            ends = ("/__init__.py", ".py", ".pyx")
            found += [root + end for end in ends if root + end in self._files][:1]
            root += "/"
        return tuple(found)

    @cached_property
    def _holders(self) -> dict[str, list[str]]:
        """For each name, the folders that hold a module or a package of that name."""
        holders = defaultdict(list)
        seen = set()
        for path in self._files:
            stem = path.rpartition(".")[0]
            while stem and stem not in seen:
                seen.add(stem)
                stem, slash, name = stem.rpartition("/")
                holders[name].append(stem + slash)
        return dict(holders)


def _closure(starts: Iterable[str], following: Callable[[str], set[str]]) -> set[str]:
    seen = set(starts)
    waiting = list(seen)
    while waiting:
        new = following(waiting.pop()) - seen
        seen |= new
        waiting += new
    return seen


def _depth(found: tuple[str, ...]) -> int:
    """A module is a better match than the packages above it alone."""
    return len(found) + sum(not path.endswith("__init__.py") for path in found)
