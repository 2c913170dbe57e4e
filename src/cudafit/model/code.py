"""GPU code as binaries carry it, and which GPUs one image can serve."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cudafit.model.version import Version

Support = Literal["native", "jit", "partial", "none"]

# These Tegra chips do not run the SASS of their major (torch/cuda/__init__.py, 2.14.1).
_ONLY_ITS_OWN_SASS = {53, 62, 72, 87}


class Target(NamedTuple):
    """sm_90a or compute_80, taken apart."""

    number: int
    suffix: str
    is_ptx: bool

    @property
    def capability(self) -> Version:
        return Version.of(*divmod(self.number, 10))

    def serves(self, capability: Version) -> bool:
        gpu = capability.major * 10 + capability.minor
        if gpu == self.number:
            return True
        if self.suffix == "a" or gpu < self.number:
            return False
        if self.is_ptx and not self.suffix:
            return True
        same_major = capability.major == self.number // 10
        return same_major and (self.is_ptx or not {gpu, self.number} & _ONLY_ITS_OWN_SASS)


@cache
def target(name: str) -> Target:
    prefix, _, rest = name.partition("_")
    digits = rest.rstrip("af")
    return Target(int(digits), rest[len(digits) :], prefix == "compute")


class Fatbins(Struct, frozen=True, omit_defaults=True):
    """`count` fatbins that hold the same images; `isa` is the version of their PTX."""

    sass: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    isa: Version | None = None
    count: int = 1
    is_stub: bool = False
    """It has no kernel. nvcc adds one to all that it links, for the GPUs named at that step."""


Code = tuple[Fatbins, ...]


def merged(groups: Iterable[Fatbins]) -> Code:
    counts: Counter[Fatbins] = Counter()
    for group in groups:
        counts[replace(group, count=1)] += group.count
    return tuple(replace(group, count=count) for group, count in counts.most_common())


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names), key=target))


def sass_of(code: Code) -> tuple[str, ...]:
    return in_order(name for group in code for name in group.sass)


def ptx_of(code: Code) -> tuple[str, ...]:
    return in_order(name for group in code for name in group.ptx)


def isa_of(code: Code) -> Version | None:
    return max((group.isa for group in code if group.isa), default=None)


def majors(code: Code) -> set[int]:
    return {target(name).number // 10 for name in sass_of(code) + ptx_of(code)}
