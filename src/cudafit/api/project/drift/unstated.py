"""Today's releases that need more of another package than their metadata says."""

from collections.abc import Iterator

from cudafit.api.project.drift.found import Drift, doubt
from cudafit.catalog.trials import Unstated, unstated_needs
from cudafit.model.ranges import matches
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.resolve.fresh import FreshInstall
from cudafit.rules.project.libraries import NewestNeedsOtherVersion


def of_unstated_needs(fresh: FreshInstall) -> Iterator[Drift]:
    for row in unstated_needs():
        (need,) = parse_requirements((row.needs,))
        users = {*row.imported_by} if row.only_for else {row.name, *row.imported_by}
        if users.isdisjoint(fresh.imported) or not fresh.passes(row):
            continue
        if (top := fresh.highest(need.name)) and not matches(top, need.specifier):
            yield _found(fresh, row, need, bool(users & fresh.central & fresh.listed.keys()))


def _found(fresh: FreshInstall, row: Unstated, need: Requirement, is_central: bool) -> Drift:
    limit = need if row.limits_the_other else row.limit
    if row.only_for:
        text = f"Beside today's {row.name}, only {need} can {row.only_for}. "
        return doubt(f"{text}No file sets the limit {limit}.", limit)
    holders = (each for each in fresh.holders(row) if not each.startswith(row.imported_by))
    if is_central and not any(holders):
        pins = (pin for name in (row.name, *row.imported_by, need.name) for pin in fresh.pins(name))
        return Drift((NewestNeedsOtherVersion(row, need, tuple(pins), limit),), (), (limit,))
    text = f"Today's {row.name} can be imported only with {need}, which a fresh install does not "
    return doubt(f"{text}get. No file sets the limit {limit}.", limit)
