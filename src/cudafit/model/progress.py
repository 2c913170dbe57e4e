"""How a slow reader tells its caller where it is."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[str, int, int], None]
"""Called with what is being read, how many are done, and how many there are."""


def counted(items: Sequence[T], name: Callable[[T], str], progress: Progress | None) -> Iterator[T]:
    for done, item in enumerate(items):
        if progress:
            progress(name(item), done, len(items))
        yield item
