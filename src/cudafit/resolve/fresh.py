"""Which limits a fresh install of a project keeps, as far as the catalog can tell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from cudafit.catalog.metadata import all_metadata
from cudafit.catalog.modules import distributions_of, with_requirements
from cudafit.catalog.specs import family_name, spec_of
from cudafit.catalog.trials import Nearest, Turn, nearest_trials, trials, with_habit
from cudafit.model.manifest import MACHINE, Dependency, Installation
from cudafit.model.project import Project
from cudafit.model.ranges import (
    exact_version,
    intersect,
    is_within,
    matches,
    newest_allowed,
    public,
)
from cudafit.model.requirement import Requirement, normalised, parse_requirements
from cudafit.model.version import Version
from cudafit.resolve.libraries import Taken
from cudafit.resolve.written import Written

SEEDED = "setuptools"
"""Up to Python 3.11, a new virtual environment has an old release of it, which pip keeps."""
_NOT_SEEDED_FROM = Version("3.12")
_NEWEST = "999"


class FreshInstall:
    def __init__(
        self,
        project: Project,
        way: Installation,
        written: Written,
        libraries: Mapping[str, Taken],
        python: Version,
    ) -> None:
        self._project, self._way, self._libraries = project, way, libraries
        self.python, self.environment = python, written.environment
        self._every = written.choice.dependencies
        self.listed: dict[str, list[Dependency]] = defaultdict(list)
        """What it installs by name."""
        for each in self._every:
            if not (each.requirement.is_constraint or each.name in MACHINE):
                self.listed[each.name].append(each)
        self.listed = dict(self.listed)

    @cached_property
    def imported(self) -> set[str]:
        """The packages that some entry point imports as it starts."""
        return self._holding(each.text for each in self._project.needed_modules)

    @cached_property
    def central(self) -> set[str]:
        """Those that most entry points import. Where none is known, all the code counts."""
        return self._holding(self._project.central_modules) or self.imported

    def _holding(self, modules: Iterable[str]) -> set[str]:
        there = {*self.listed, *(each.name for each in self._way.further)}
        found = set()
        for module in modules:
            names = distributions_of(module) or (normalised(module),)
            found.add(next((name for name in names if name in there), names[0]))
        return found

    def pins(self, name: str) -> tuple[Requirement, ...]:
        return tuple(each.requirement for each in self._every if each.name == name)

    def is_capped(self, name: str) -> bool:
        """Whether the project's own files keep it from the newest release."""
        return not all(matches(_NEWEST, each.specifier) or each.url for each in self.pins(name))

    def is_from_index(self, name: str) -> bool:
        own = self.listed.get(name, ())
        return not any(each.channels or each.requirement.url for each in own)

    def trials_of(self, name: str) -> Nearest | None:
        """Those around the release that pip takes."""
        if name not in trials() or not self.is_from_index(name):
            return None
        top = newest_allowed(intersect(public(each.specifier) for each in self.pins(name)))
        return nearest_trials(name, top) if top else None

    def passes(self, turn: Turn) -> bool:
        """Whether nothing that is known keeps the package before that release."""
        if self.python < turn.python:
            return False
        if turn.name == SEEDED and self._is_seeded:
            return False
        top = newest_allowed(intersect(self._ranges.get(turn.name, ())))
        return not matches(top or "0", turn.before)

    def highest(self, name: str) -> str | None:
        """The release that is installed, or else one at the top of what is allowed."""
        own = (public(p.version) for p in self.environment.packages if family_name(p.name) == name)
        is_limited = self.is_capped(name) or not spec_of(name).has_gpu_code
        allowed = intersect(self._ranges.get(name, ()))
        return next(own, None) or (newest_allowed(allowed) if is_limited else None)

    def holders(self, turn: Turn) -> Iterator[str]:
        """What may keep the package back all the same, by requirements that are not known."""
        if self._way.stage:
            yield "the image"
        if turn.name == SEEDED:
            yield "the way in which the environment is made"
        yield from (*self._way.addresses, *self._way.folders)
        for name, (first, *_) in self.listed.items():
            brought = with_requirements([name])
            may_bring = turn.name in brought or not brought[name] or first.requirement.extras
            if first.channels:
                yield from ["conda"] if turn.name in brought else []
            elif name != turn.name and may_bring and self._may_hold(name, turn):
                yield str(first.requirement)

    def _may_hold(self, name: str, turn: Turn) -> bool:
        if near := self.trials_of(name):
            held = parse_requirements((*near.below.holds, *near.above.holds))
            return any(is_within(r.specifier, turn.before) for r in held if r.name == turn.name)
        spec = spec_of(name)
        if spec.kind == "framework" or spec.released_with_framework:
            return False
        if self.is_capped(name):
            return True
        return not (name in with_habit("steady") or name in self._libraries or _is_read(name, turn))

    @cached_property
    def _is_seeded(self) -> bool:
        is_made_by_tool = self._way.installer != "pip" or any(d.channels for d in self._every)
        is_kept = bool(self._way.stage) or not is_made_by_tool
        return is_kept and self.python < _NOT_SEEDED_FROM

    @cached_property
    def _ranges(self) -> dict[str, list[str]]:
        """For each package, all that the project and what it installs are known to ask of it."""
        texts = [text for each in self.environment.packages for text in each.requires]
        texts += (text for each in self._libraries.values() for text in each.release.requires)
        for name in self.listed:
            pinned = exact_version(intersect(each.specifier for each in self.pins(name)))
            rows = all_metadata().get(name, ()) if pinned else ()
            texts += (text for row in rows if row.version == pinned for text in row.requires)
        for near in filter(None, map(self.trials_of, self.listed)):
            # On an old Python, a limit may have been kept only for want of later wheels.
            if max(near.below.python, near.above.python) >= self.python:
                texts += set(near.below.holds) & set(near.above.holds)
        own = (each.requirement for each in self._every)
        ranges = defaultdict(list)
        for each in (*own, *self.environment.requirements, *parse_requirements(tuple(texts))):
            if "extra" not in each.marker:
                ranges[each.name].append(public(each.specifier))
        return ranges


def _is_read(name: str, turn: Turn) -> bool:
    """Whether the catalog shows that its newest release does not hold that package back."""
    rows = all_metadata().get(name, [])[:1] if spec_of(turn.name).name else []
    stated = (r for row in rows for r in parse_requirements(row.requires) if r.name == turn.name)
    return bool(rows) and all(matches(_NEWEST, each.specifier) for each in stated)
