"""Sorts the names that a project seems to use into those that limit it and those set aside."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from cudafit.catalog.facts import Api, apis
from cudafit.model.evidence import Location
from cudafit.model.ranges import highest_bound, version_key
from cudafit.sources.project import native_names, python_names
from cudafit.sources.project.compiled import HEADERS, CompiledFiles
from cudafit.sources.project.python_lines import Callers, Context
from cudafit.sources.project.python_names import NameUse
from cudafit.sources.project.reach import Reach
from cudafit.sources.project.tree import Tree
from cudafit.sources.project.usage import Usage

MOST_LOCATIONS = 3
_MOST_TRIES = 100
_MOST_ADDITIONS = 12
_MOST_FUNCTIONS = 50
_MOST_CONFIGURATIONS = 300
_MOST_NATIVE_NAMES = 100
_READS_ARGUMENTS = re.compile(r"argparse|sys\.argv|\b(?:click|fire|typer|tyro|hydra|absl|FLAGS)\b")
_SELF_TEST = re.compile(r"_*(?:self_?|unit_?)?test\w*|\w+_test|_*(?:main|demo)")

Aside = Literal[
    "unreached",
    "self-test",
    "uncalled",
    "branch",
    "not-compiled",
    "not-loaded",
    "leftover",
    "asserted",
    "later-task",
    "idle",
]


class Spot(NamedTuple):
    """The first use of a name in a file."""

    row: Api
    location: Location
    aside: Aside | None = None
    is_certain: bool = False
    """It is met as soon as an entry point starts, or in every build."""
    through: frozenset[str] = frozenset()
    """If given, it runs only when another file calls one of these functions."""


def python_spots(tree: Tree, usage: Usage, reach: Reach) -> list[Spot]:
    spots: list[Spot] = []
    counts: Counter[tuple[str, bool]] = Counter()
    tries: Counter[tuple[str, bool]] = Counter()
    additions = _additions(usage)
    newest = _newest(usage, reach, additions)
    for path, names in usage.python_names.items():
        is_reached = path in reach.reached
        seeming = names - additions | (names & newest if is_reached else set())
        wanted = {name for name in seeming if counts[name, is_reached] < MOST_LOCATIONS}
        wanted = {name for name in wanted if tries[name, is_reached] < _MOST_TRIES}
        tries.update((name, is_reached) for name in wanted)
        if wanted := {name for name in wanted if not _is_restored(name, usage)}:
            for spot in _in_file(path, usage.text(tree, path), wanted, reach):
                spots.append(spot)
                is_open = is_reached and (spot.aside or spot.through)
                counts[spot.location.text, is_reached] += 0 if is_open else 1
    unnamed = _unnamed(tree, usage, reach, {name for spot in spots for name in spot.through})
    return [
        s._replace(aside="uncalled") if s.through and s.through <= unnamed else s for s in spots
    ]


def _additions(usage: Usage) -> set[str]:
    names = {name for seeming in usage.python_names.values() for name in seeming}
    return {name for name in names if name in apis("name") and apis("name")[name].is_addition}


def _newest(usage: Usage, reach: Reach, additions: set[str]) -> set[str]:
    """Nearly every file uses some added name, and only the newest can set the limit."""
    reached = (names for path, names in usage.python_names.items() if path in reach.reached)
    by_package: dict[str, list[str]] = defaultdict(list)
    for name in sorted(additions & set().union(*reached)):
        by_package[apis("name")[name].package].append(name)
    for names in by_package.values():
        names.sort(key=lambda name: version_key(highest_bound(apis("name")[name].versions) or ""))
    return {name for names in by_package.values() for name in names[-_MOST_ADDITIONS:]}


def _is_restored(name: str, usage: Usage) -> bool:
    while name and name not in usage.restored:
        name = name.rpartition(".")[0]
    return bool(name)


def _in_file(path: str, text: str, wanted: set[str], reach: Reach) -> Iterator[Spot]:
    uses: dict[str, list[NameUse]] = defaultdict(list)
    for use in python_names.name_uses(text):
        if use.name in wanted:
            uses[use.name].append(use)
    is_library = bool(uses) and "__main__" in text and _is_library(path, text, reach)
    main = text[text.rfind("__main__") :][:5000]
    is_public = not reach.is_known or path in reach.entries.modules or path in reach.entries.shown
    callers = Callers(text, counts_main=not is_library)

    def aside(context: Context) -> Aside | None:
        is_test = _SELF_TEST.fullmatch(context.function) and f"{context.function}(" in main
        if path not in reach.reached:
            return "unreached"
        if is_library and (context.under_main or is_test):
            return "self-test"
        return "branch" if context.is_conditional else None

    for name, own in uses.items():
        first = min(own, key=lambda use: (bool(aside(use.context)), use.context.in_function))
        spot = Spot(first.row, Location(path, first.line, name), aside(first.context))
        if spot.aside:
            yield spot
        elif not first.context.in_function:
            yield spot._replace(is_certain=reach.is_known and path in reach.always)
        else:
            functions = {use.context.function for use in own if not aside(use.context)}
            yield spot if is_public else spot._replace(through=callers.leading_to(functions))


def _is_library(path: str, text: str, reach: Reach) -> bool:
    """Whether the file is there to be imported, so that what it does when run is a self-test."""
    if path in reach.entries.programs or path in reach.entries.builds:
        return False
    if _READS_ARGUMENTS.search(text) and not reach.is_known:
        return False
    return reach.is_known or path in reach.imported or ("/" in path and "main(" not in text)


def _unnamed(tree: Tree, usage: Usage, reach: Reach, functions: set[str]) -> set[str]:
    """Those that stand in one file only, of the reached code and the configuration."""
    left = Counter(dict.fromkeys(sorted(functions)[:_MOST_FUNCTIONS], 2))
    reached = (path for path in usage.files if path in reach.reached)
    for path in (*reached, *tree.of("yaml", "listing")[:_MOST_CONFIGURATIONS]):
        if not left:
            break
        text = usage.text(tree, path)
        left -= Counter(name for name in left if name in text)
    return set(left)


def native_spots(tree: Tree, usage: Usage, reach: Reach) -> Iterator[Spot]:
    if not usage.native_names:
        return
    compiled = CompiledFiles(tree, usage.includes, usage.listing_sources)
    own = _own_names(tree, usage, compiled)
    idle = _of_unreached_loaders(tree, usage, reach)
    counts: Counter[tuple[str, bool]] = Counter()
    for path, seeming in usage.native_names.items():
        counts_here = path in compiled.paths and not path.startswith(idle)
        wanted = {name for name in seeming - own if counts[name, counts_here] < MOST_LOCATIONS}
        text = usage.text(tree, path) if wanted else ""
        for name, row, line in native_names.name_uses(text, path.endswith(HEADERS)):
            if name in wanted:
                wanted.remove(name)
                counts[name, counts_here] += 1
                aside: Aside | None = "not-loaded" if path.startswith(idle) else "not-compiled"
                aside = None if counts_here else aside
                yield Spot(row, Location(path, line, name), aside, counts_here)


def _of_unreached_loaders(tree: Tree, usage: Usage, reach: Reach) -> tuple[str, ...]:
    """The folders whose sources are compiled only by a module that no entry point imports."""
    own = (p for p in usage.listing_sources if p in usage.files and p not in reach.reached)
    loaders = [p for p in own if "/" in p and not p.endswith(("setup.py", "build.py"))]
    if not loaders:
        return ()
    rest = [path for path in usage.listing_sources if path not in loaders]
    named = CompiledFiles(tree, usage.includes, rest).named
    folders = {path[: path.rfind("/") + 1] for path in loaders}
    return tuple(each for each in folders if not any(path.startswith(each) for path in named))


def _own_names(tree: Tree, usage: Usage, compiled: CompiledFiles) -> set[str]:
    """Those that the project holds or defines, or that are of a library that it has a copy of."""
    names = {name for seeming in usage.native_names.values() for name in seeming}
    paths = tree.of("native", "cuda")
    tails = {"/".join(path.split("/")[-size:]) for path in paths for size in (2, 3, 4)}
    folders = {path.rpartition("/")[0].rpartition("/")[2] for path in paths}
    own = {name for name in names if name in tails or name.partition("::")[0] in folders}
    own.update(filter(compiled.is_defined_by_flag, sorted(names)[:_MOST_NATIVE_NAMES]))
    for path, seeming in usage.native_names.items():
        if sought := [name for name in seeming - own if name.isidentifier()]:
            text = usage.text(tree, path)
            own.update(name for name in sought if native_names.defines(text, name))
    return own
