"""Which versions of its packages a project's code can run on."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from msgspec.structs import replace

from cudafit.catalog.libraries import libraries
from cudafit.catalog.modules import with_requirements
from cudafit.catalog.specs import package_name, spec_of
from cudafit.model.api_use import PYTHON_2, TOOLKIT, ApiUse
from cudafit.model.evidence import Gap
from cudafit.model.project import Project
from cudafit.model.ranges import highest_bound, intersect, is_within, overlap, version_key
from cudafit.sources.project.assertions import asserted_versions
from cudafit.sources.project.changed_calls import risky_calls
from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.gpu_calls import calls_for_later_gpus, faulty_calls
from cudafit.sources.project.implied_imports import implied_modules
from cudafit.sources.project.name_uses import (
    MOST_LOCATIONS,
    Aside,
    Spot,
    native_spots,
    python_spots,
)
from cudafit.sources.project.needed_modules import central_modules, held_modules, needed_modules
from cudafit.sources.project.other_devices import fixed_device
from cudafit.sources.project.python_2 import is_python_3, old_syntax
from cudafit.sources.project.reach import Reach
from cudafit.sources.project.standards import standard_flags
from cudafit.sources.project.tree import Tree
from cudafit.sources.project.usage import Usage

_SMALL_SHARE = 10
_MOST_ASSERTING_FILES = 50
_BUILDS = re.compile(r"ext_modules|cmdclass|subprocess|os\.system")
_TOOL = re.compile(r"(?:^|/)(?:tools/|scripts/|(?:export|convert)[^/]*$)")
_WHY: dict[Aside, str] = {
    "unreached": "but no entry point imports that file, so it sets no limit",
    "self-test": "but only in a self-test under __main__, so it sets no limit",
    "uncalled": "but in a function that nothing calls, so it sets no limit",
    "branch": "but in a branch that may never run, so it sets no limit",
    "not-compiled": "but no build file names that file, so it sets no limit",
    "not-loaded": "but no entry point imports the module that compiles it, so it sets no limit",
    "asserted": "but the code asserts another version, so it sets no limit",
    "later-task": "but only for scoring or exporting, so it sets no limit",
    "idle": "but in an extension that neither installing nor starting builds, so it sets no limit",
    "leftover": "and is treated as a leftover",
}


def with_limits(project: Project, tree: Tree, usage: Usage) -> Project:
    def uses_framework(path: str) -> bool:
        return any(spec_of(name).import_name for name in usage.packages.get(path, ()))

    reach = Reach(tree, usage.files, uses_framework)
    asserted = [use for use in _asserted(tree, usage, reach) if _is_relevant(use.package, project)]
    found = (*python_spots(tree, usage, reach), *native_spots(tree, usage, reach))
    used = _libraries(tree, usage, reach) if project.frameworks else ()
    spots = [s for s in found if s.row.package in used or _is_relevant(s.row.package, project)]
    helped = [s for s in spots if s.row.unless and _may_install(project, s.row.unless)]
    spots = [spot for spot in spots if spot not in helped]
    spots = [s._replace(aside="later-task") if _can_wait(s, used, reach) else s for s in spots]
    spots = [*_without_idle_parts(spots, project, tree, usage, reach)]
    spots = [*_without_leftovers(spots, asserted, project, usage)]
    spots = _without_moot_additions(spots, asserted)
    uses = [*asserted, *_uses(spots)]
    tree.gaps += _set_aside(
        [s for s in spots if s.row.package not in used or s.aside == "later-task"], uses
    )
    if at := fixed_device(tree, usage, reach):
        text = f"{at} is fixed to the device {at.text}, which is not an NVIDIA GPU. "
        tree.gaps.append(Gap(f"{text}Whether it runs with cuda there is not known.", "program"))
    needed = needed_modules(tree, usage.files, reach, usage.compiled_modules)
    implied = {each.text: each for each in implied_modules(tree, usage, reach)}
    return replace(
        project,
        imports=tuple(usage.importers),
        needed_modules=(*(each for each in needed if each.text not in implied), *implied.values()),
        central_modules=central_modules(needed, usage.files, reach).union(implied),
        uses=(
            *(use for use in uses if use.package not in used),
            *_python_2(project, tree, usage, reach),
        ),
        helpers=tuple((spot.row.unless, use) for spot in helped for use in _uses([spot])),
        gpu_calls=tuple(calls_for_later_gpus(tree, usage, reach)),
        faulty_calls=tuple(faulty_calls(tree, usage, reach)),
        risky_calls=tuple(risky_calls(tree, usage, reach)),
        standards=tuple(standard_flags(tree, usage, reach, project)) if project.compiles else (),
        libraries=used,
        library_uses=tuple(use for use in uses if use.package in used),
        mixed_implementations=usage.mixed_implementations(),
    )


def _can_wait(spot: Spot, libraries_used: Sequence[str], reach: Reach) -> bool:
    """A library's lost name that the usual programs never come to."""
    is_open = spot.row.package in libraries_used and not (spot.aside or spot.is_certain)
    return is_open and reach.is_known and spot.location.path in reach.for_later_tasks


def _without_idle_parts(
    spots: Sequence[Spot], project: Project, tree: Tree, usage: Usage, reach: Reach
) -> Iterator[Spot]:
    """An installed package may hold an extension that only one of its options builds and loads."""

    @cache
    def is_idle(folder: str) -> bool:
        own = [path for path in usage.files if path.startswith(folder)]
        outside = (path for path in project.builders if not path.startswith(folder))
        is_built = any(
            path != "setup.py" or _BUILDS.search(text_again(tree, path)) for path in outside
        )
        is_named = any(folder in text_again(tree, path) for path in tree.of("readme")[:3])
        return bool(own) and reach.always.isdisjoint(own) and not (is_built or is_named)

    for spot in spots:
        parts = spot.location.path.split("/")
        is_inside = len(parts) > 2 and parts[0] in reach.installed_folders and not spot.aside
        is_native = is_inside and spot.location.path in usage.native_names
        yield (
            spot._replace(aside="idle")
            if is_native and is_idle(f"{parts[0]}/{parts[1]}/")
            else spot
        )


def _libraries(tree: Tree, usage: Usage, reach: Reach) -> tuple[str, ...]:
    """Without those of which the project holds a copy."""
    reached = (own for path, own in usage.packages.items() if path in reach.reached)
    imported = sorted(libraries().keys() & set().union(*reached))
    held = set(held_modules(tree)) if imported else set()
    return tuple(name for name in imported if libraries()[name].module not in held)


def _may_install(project: Project, package: str) -> bool:
    """Whether the project's own way names it, or a package that brings it."""
    if any(package in each.locked_names for each in project.manifests):
        return True
    choices = project.installation.choices if project.installation else ()
    return package in with_requirements({d.name for each in choices for d in each.dependencies})


def _is_relevant(package: str, project: Project) -> bool:
    """Whether the project's use of a package matters, given the frameworks that it uses."""
    spec, used = spec_of(package), project.frameworks
    if package == TOOLKIT:
        return project.compiles
    if package == "python":
        return bool(used)
    if package in libraries():
        return False
    if spec.backends or spec.usually_installed:
        return bool(used)
    return (spec.builds_on or package) in used


def _asserted(tree: Tree, usage: Usage, reach: Reach) -> list[ApiUse]:
    """If two modules demand different versions, they are alternatives, and neither is a limit."""
    paths = (p for p in usage.asking_versions if p in reach.always or p == "setup.py")
    found: dict[tuple[str, str], ApiUse] = {}
    for path in islice(paths, _MOST_ASSERTING_FILES):
        for use in asserted_versions(path, usage.text(tree, path)):
            found.setdefault((use.package, use.versions), use)
    packages = {name for name, _ in found}
    agreed = {name for name in packages if overlap(*(v for own, v in found if own == name))}
    return [use for use in found.values() if use.package in agreed]


def _without_leftovers(
    spots: Sequence[Spot], asserted: Sequence[ApiUse], project: Project, usage: Usage
) -> Iterator[Spot]:
    """A leftover is in only a few files, which are tools or contradict the rest."""
    importers = Counter(name for names in usage.packages.values() for name in names)
    importers["python"] = len(usage.files)
    files: dict[tuple[str, str], set[str]] = defaultdict(set)
    for spot in (spot for spot in spots if not spot.aside):
        files[spot.row.package, spot.row.versions].add(spot.location.path)
    for spot in spots:
        package, versions = spot.row.package, spot.row.versions
        own = files.get((package, versions), set())
        if spot.aside or spot.is_certain:
            yield spot
        elif not overlap(versions, *(use.versions for use in asserted if use.package == package)):
            yield spot._replace(aside="asserted")
        elif len(own) >= MOST_LOCATIONS or len(own) * _SMALL_SHARE > importers[package]:
            yield spot
        else:
            ranges = [r.specifier for r in project.requirements if package_name(r.name) == package]
            ranges += (
                v for (name, v), at in files.items() if name == package and len(at) > len(own)
            )
            are_tools = all(_TOOL.search(path) for path in own)
            is_leftover = are_tools or not all(overlap(each, versions) for each in ranges)
            yield spot._replace(aside="leftover") if is_leftover else spot


def _without_moot_additions(spots: Sequence[Spot], asserted: Sequence[ApiUse]) -> list[Spot]:
    """Of the added names, only the newest that the rest of the code allows are kept."""
    rest = [spot for spot in spots if not spot.row.is_addition]
    limits = {(spot.row.package, spot.row.versions) for spot in rest if not spot.aside}
    limits |= {(use.package, use.versions) for use in asserted}
    added = [spot for spot in spots if spot.row.is_addition and not spot.aside]
    newest: dict[str, str] = {}
    for row in (spot.row for spot in added):
        others = intersect(versions for package, versions in limits if package == row.package)
        is_implied = is_within(intersect([others, newest.get(row.package, "")]), row.versions)
        if overlap(others, row.versions) and not is_implied:
            newest[row.package] = row.versions
    return [*rest, *(spot for spot in added if newest.get(spot.row.package) == spot.row.versions)]


def _uses(spots: Sequence[Spot]) -> list[ApiUse]:
    """One for each name. Within a package, the oldest limit comes first."""
    limits = {(spot.row.package, spot.row.versions) for spot in spots if not spot.aside}
    by_name: dict[str, list[Spot]] = defaultdict(list)
    for spot in sorted(spots, key=lambda spot: bool(spot.aside)):
        # Whoever ports the code has to change its branches too.
        if spot.aside in (None, "branch") and (spot.row.package, spot.row.versions) in limits:
            by_name[spot.location.text].append(spot)
    uses = []
    for own in by_name.values():
        row, locations = own[0].row, tuple(spot.location for spot in own[:MOST_LOCATIONS])
        uses.append(ApiUse(row.package, row.versions, locations, row.instead, row.source))
    order = [*dict.fromkeys(use.package for use in uses)]
    uses.sort(key=lambda u: (order.index(u.package), version_key(highest_bound(u.versions) or "")))
    return uses


def _set_aside(spots: Sequence[Spot], uses: Sequence[ApiUse]) -> Iterator[Gap]:
    """Nothing is said of a limit that the rest of the code sets anyway."""
    groups: dict[tuple[str, Aside], list[Spot]] = defaultdict(list)
    limits = {(use.package, use.versions) for use in uses}
    for spot in spots:
        own = (versions for package, versions in limits if package == spot.row.package)
        if spot.aside and not any(is_within(each, spot.row.versions) for each in own):
            groups[spot.row.package, spot.aside].append(spot)
    for (package, aside), (first, *rest) in groups.items():
        needed = f"{'CUDA' if package == TOOLKIT else package}{first.row.versions}"
        text = f"{first.location} needs {needed} for {first.location.text}, {_WHY[aside]}."
        if rest:
            text += f" The same goes for {rest[0].location}{' and others' if rest[1:] else ''}."
        yield Gap(text, "program", None, False)


def _python_2(project: Project, tree: Tree, usage: Usage, reach: Reach) -> Iterator[ApiUse]:
    """A stray old script does not make a project Python 2."""
    counted = reach.reached
    if project.builders and not (project.uses_gpu_packages or project.requirements):
        # The product is what is compiled, and Python is there for chores.
        counted = reach.entries.documented | reach.entries.builds
    paths = sorted(usage.python_2, key=lambda p: (p not in counted, not p.endswith("setup.py")))
    found = filter(None, (old_syntax(path, usage.text(tree, path)) for path in paths))
    locations = tuple(islice(found, MOST_LOCATIONS))
    if not locations:
        return
    if len(locations) < MOST_LOCATIONS:
        paths = [location.path for location in locations]
    stated = [r.specifier for m in project.manifests for r in m.requirements if r.name == "python"]
    many = len(counted.intersection(paths)) * _SMALL_SHARE >= len(counted)
    texts = (usage.text(tree, path) for path in usage.files if path in counted)
    states_3 = any(re.match(r"[=>~]=3", versions) for versions in stated)
    first = locations[0].path
    matters = first in counted and (many or first.endswith("setup.py"))
    if matters and not (states_3 or any(map(is_python_3, texts))):
        own = tuple(location for location in locations if location.path in counted)
        yield ApiUse(
            package="python", versions=PYTHON_2, locations=own, instead="2to3 does most of it"
        )
    else:
        more = len(paths) - 1
        text = f"{locations[0]} is Python 2" + (f", as are {more} more files" if more else "")
        tree.gaps.append(
            Gap(f"{text}; the rest is treated as Python 3.", "program", decisive=False)
        )
