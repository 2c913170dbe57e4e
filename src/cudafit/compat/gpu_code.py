"""Whether a binary's GPU code serves a GPU. docs/development/fatbins.md has the method."""

from collections import Counter
from functools import cache

from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.model.code import Code, Fatbins, Support, in_order, majors, target
from cudafit.model.package import base_name
from cudafit.model.version import Version

_FITS, _PARTLY = 0.9, 0.6
_GENERAL_MAJORS = 3


def _served(names: tuple[str, ...], capability: Version) -> bool:
    return any(target(name).serves(capability) for name in names)


def runs(group: Fatbins, capability: Version) -> bool:
    return _served(group.sass + group.ptx, capability)


@cache
def judged_as(capability: Version, cuda: Version | None) -> Version:
    """From CUDA 13.2 Orin runs builds for Arm servers, whose code is for the rest of Ampere."""
    shares_code = capability == Version("8.7") and cuda is not None and cuda >= Version("13.2")
    return Version("8.6") if shares_code else capability


def is_general(code: Code) -> bool:
    """Made for GPUs at large, as against kernels tuned for one or two generations."""
    targets = (target(name) for group in code for name in group.sass + group.ptx)
    return len(majors(code)) >= _GENERAL_MAJORS and not all(each.suffix for each in targets)


@cache
def counted(code: Code) -> Code:
    """The fatbins that every GPU needs. The rest are alternatives for particular GPUs."""
    code = tuple(group for group in code if not group.is_stub) or code
    general = tuple(group for group in code if is_general((group,)))
    plain = tuple(g for g in code if not all(target(n).suffix for n in g.sass + g.ptx))
    return general or plain or code


@cache
def shares(code: Code, capability: Version) -> tuple[float, float]:
    """The share of the counted fatbins that runs natively, and the share that runs at all."""
    groups = counted(code)
    total = sum(group.count for group in groups)
    native = sum(group.count for group in groups if _served(group.sass, capability))
    return native / total, sum(group.count for group in groups if runs(group, capability)) / total


@cache
def support(code: Code, capability: Version, *, nvidia: bool = False) -> Support:
    """NVIDIA's libraries pick among kernels at run time, so for them one image is enough."""
    if nvidia:
        if any(_served(group.sass, capability) for group in code):
            return "native"
        return "jit" if any(runs(group, capability) for group in code) else "none"
    native, any_way = shares(code, capability)
    if any_way >= _FITS:
        return "native" if native >= _FITS else "jit"
    return "partial" if any_way >= _PARTLY else "none"


@cache
def usual_targets(code: Code) -> tuple[str, ...]:
    """What the build was made for: common targets, whose own GPU the code as a whole serves."""
    groups = counted(code)
    counts: Counter[str] = Counter()
    for group in groups:
        counts.update(dict.fromkeys(group.sass + group.ptx, group.count))
    total = sum(group.count for group in groups)

    def usual(name: str) -> bool:
        share = counts[name] / total
        native, any_way = shares(code, target(name).capability)
        return share >= _PARTLY / 2 and (any_way if target(name).is_ptx else native) >= _PARTLY

    return in_order([*filter(usual, counts)] or counts)


@cache
def isa_to_compile(code: Code, capability: Version) -> Version | None:
    """The newest PTX version among the fatbins that the driver would have to compile."""
    compiled = (g for g in counted(code) if runs(g, capability) and not _served(g.sass, capability))
    return max((group.isa for group in compiled if group.isa), default=None)


def file_support(path: str, code: Code, capability: Version) -> Support:
    return support(code, capability, nvidia=bool(library_stem(base_name(path))))
