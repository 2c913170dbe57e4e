"""Packages that have moved on since a project was written, in ways that were not compared.

That no known name is missing does not show that old code runs, so these are doubts.
"""

import datetime
from collections.abc import Collection, Iterator

from cudafit.api.project.drift.found import Drift, doubt
from cudafit.catalog.libraries import libraries
from cudafit.catalog.modules import with_requirements
from cudafit.catalog.specs import family_name, spec_of
from cudafit.catalog.tables import catalog_date
from cudafit.catalog.trials import Turn, turns, with_habit
from cudafit.model.api_use import ApiUse
from cudafit.model.project import Project
from cudafit.model.ranges import matches, public
from cudafit.model.version import Version
from cudafit.resolve.fresh import SEEDED, FreshInstall
from cudafit.rules.phrases import listed

_LONG = datetime.timedelta(days=2 * 365)
_LONG_FOR_LIBRARY = 2 * _LONG
"""Its removed names are known, and its changed arguments and behaviour are not."""
_MOST_SHOWN = 6


def of_old_code(project: Project, fresh: FreshInstall, limited: Collection[str]) -> Iterator[Drift]:
    for call in project.risky_calls:
        if not (_still_works(call, fresh) or fresh.is_capped(call.package)):
            at = call.locations[0]
            yield doubt(f"{at} uses {at.text}, which may need {call.package}{call.versions}.")
    if (written := project.written) is None:
        return
    start = f"The code dates from {written:%Y-%m}"
    later = [t for t in turns() if t.released > written and t.name not in limited]
    later = [turn for turn in later if _is_taken(turn, fresh)]
    majors = {t.name: t for t in later[::-1] if t.is_major and t.name in fresh.central}
    for name, turn in majors.items():
        calls = project.changed_calls if name == project.frameworks[0] else None
        text = f"{start}, before {name} {turn.before[1:]}, and no file keeps it at {turn.limit}. "
        # A framework is held back only by what the code is seen to need.
        limits = () if spec_of(name).has_gpu_code else (turn.limit,)
        if calls is None:
            yield doubt(f"{text}Whether it still runs is not known.", *limits)
        for call in [each for each in calls or () if not _still_works(each, fresh)][:1]:
            at = call.locations[0]
            yield doubt(f"{text}{at} uses {at.text}, which may fail on the later release.")
    unread = sorted(n for n in fresh.central - {*majors, *limited} if _is_unread(n, fresh))
    for name in filter(fresh.is_capped, unread):
        brought = with_requirements([name]).keys() - {name, SEEDED}
        # Older releases often import a part of setuptools, whether or not they require it.
        brought |= {SEEDED} if catalog_date() - written > _LONG else set()
        for turn in [t for t in later if not t.is_major and t.name in brought][:1]:
            text = f"{start}, and pins {name} but not {turn.limit}. Whether that release works "
            yield doubt(f"{text}with today's {turn.name} is not known.")
    age = _last_releases_for(fresh.python) - written
    old = (name for name in unread if age > (_LONG_FOR_LIBRARY if name in libraries() else _LONG))
    if moved := [name for name in old if not fresh.is_capped(name)]:
        text = f"{start}, and a fresh install gets far later releases of "
        yield doubt(f"{text}{listed(moved[:_MOST_SHOWN])}, whose changes are not known.")


def _still_works(call: ApiUse, fresh: FreshInstall) -> bool:
    own = (p for p in fresh.environment.packages if family_name(p.name) == call.package)
    versions = [public(package.version) for package in own]
    if call.package in libraries():
        versions += filter(None, [fresh.highest(call.package)])
    return bool(call.versions) and any(matches(each, call.versions) for each in versions)


def _is_taken(turn: Turn, fresh: FreshInstall) -> bool:
    own = (p for p in fresh.environment.packages if family_name(p.name) == turn.name)
    if spec_of(turn.name).has_gpu_code and (package := next(own, None)):
        return not (matches(public(package.version), turn.before) or fresh.is_capped(turn.name))
    return fresh.passes(turn) and not (turn.is_major and fresh.is_capped(turn.name))


def _is_unread(name: str, fresh: FreshInstall) -> bool:
    """Whether it may have changed, or is pinned to a release whose import was not examined."""
    if name in with_habit("steady") or spec_of(name).has_gpu_code:
        return False
    if fresh.is_capped(name):
        return fresh.is_from_index(name) and not (name in libraries() or fresh.trials_of(name))
    return not any(each.url for each in fresh.pins(name))


def _last_releases_for(python: Version) -> datetime.date:
    """Few packages outlast a Python, and each since 3.6 has ended about 2016 + its minor."""
    year = 2016 + python.minor if python.major == 3 else 2020
    return min(datetime.date(year, 6, 30), catalog_date())
