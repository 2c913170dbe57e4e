"""Finds one value for each variable, so that every two of the values go together."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")
Domains = Mapping[str, Sequence[T]]
_FIRST_BUDGET = 200


class _OutOfBudget(Exception):
    pass


class Backtracking(Generic[T]):
    """After each choice, the values of a variable are filtered if its first one no longer fits.

    So a package that has nothing to do with the choice costs one check, and not one for each build.
    `accepts` is asked whether a value can join those that have been chosen. It need compare the
    value only with the last of them.
    """

    def __init__(self, accepts: Callable[[Sequence[T], T], bool]) -> None:
        self._accepts = accepts
        self.dead_ends: Counter[str] = Counter()
        self._budget = 0

    def best(self, domains: Domains[T]) -> list[T] | None:
        """The one with the earliest value for the first variable, then the second, and so on."""
        chosen: list[T] = []
        if not self.is_solvable(domains):
            return None
        for name in list(domains):
            for value in filter(partial(self._fits, chosen), domains[name]):
                rest = self._narrow(domains, name, [*chosen, value])
                if rest is not None and self.is_solvable(rest, [*chosen, value]):
                    domains, chosen = rest, [*chosen, value]
                    break
        return chosen

    def is_solvable(self, domains: Domains[T], chosen: Sequence[T] = ()) -> bool:
        """A search that takes too long starts again, with the variables that caused its dead ends.

        So the variables that have nothing to do with a conflict do not multiply its cost.
        """
        budget = _FIRST_BUDGET
        while True:
            self._budget, budget = budget, budget * 2
            with suppress(_OutOfBudget):
                return self._extend(domains, chosen)

    def _extend(self, domains: Domains[T], chosen: Sequence[T]) -> bool:
        if not domains:
            return True
        name = min(domains, key=lambda each: self._tightness(each, domains))
        for value in filter(partial(self._fits, chosen), domains[name]):
            self._budget -= 1
            if self._budget < 0:
                raise _OutOfBudget
            rest = self._narrow(domains, name, [*chosen, value])
            if rest is not None and self._extend(rest, [*chosen, value]):
                return True
        return False

    def _fits(self, chosen: Sequence[T], value: T) -> bool:
        return all(self._accepts(chosen[:end], value) for end in range(len(chosen), 0, -1))

    def _tightness(self, name: str, domains: Domains[T]) -> float:
        return (len(domains[name]) - 1) / (1 + self.dead_ends[name])

    def _narrow(self, domains: Domains[T], name: str, chosen: Sequence[T]) -> Domains[T] | None:
        rest = {}
        others = domains.keys() - {name}
        for other in sorted(others, key=lambda each: (self._tightness(each, domains), each)):
            values = domains[other]
            still_fits = values and self._accepts(chosen, values[0])
            rest[other] = values if still_fits else [*filter(partial(self._fits, chosen), values)]
            if not rest[other]:
                self.dead_ends.update((name, other))
                return None
        return rest
