"""What differs between two set-ups, and which difference makes a finding go away."""

from collections.abc import Callable, Collection, Iterator
from typing import get_args

from msgspec.structs import replace

from cudafit.api.diff.fields import DiffField, Key, absent, diff_fields
from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.compat.libraries import may_be
from cudafit.evaluate import evaluate, fault_of
from cudafit.model.difference import Comparison, Difference, Explained, Kind, Side
from cudafit.model.report import Finding, Report
from cudafit.model.version import Version

Pairs = dict[Key, tuple[DiffField, DiffField]]
Rank = tuple[bool, bool, bool, int]
"""Sorts by: is only a warning; is not proven; other faults remain; the finding's index."""

_KINDS_OF_LAYER = {"libraries": ("library", "variable", "toolkit"), "gpu": ("gpu", "variable")}


def compare(a: Side, b: Side, watched: Collection[str], plain: Callable[[str], str]) -> Comparison:
    """`watched` names the GPU-related packages. Texts are compared after `plain` is applied."""
    reports = a.report, b.report
    pairs, uncompared = _pairs(a.report, b.report, plain)
    found: dict[Key, list[tuple[Rank, Explained]]] = {key: [] for key in pairs}
    for side in (0, 1):
        for key, rank, explained in _explanations(reports, side, pairs):
            found[key].append((rank, explained))

    def order(key: Key) -> tuple[object, ...]:
        ranks = sorted(rank for rank, _ in found[key])
        return not ranks, ranks[:1], get_args(Kind).index(key[0])

    def difference(key: Key) -> Difference:
        explains = tuple(explained for _, explained in sorted(found[key], key=lambda pair: pair[0]))
        is_minor = not explains and _is_minor(key, pairs, watched)
        return Difference(*key, (pairs[key][0].text, pairs[key][1].text), explains, is_minor)

    differences = map(difference, sorted(pairs, key=order))
    findings = enumerate(a.report.findings)
    shared = (place for place, each in findings if each.severity != "note" and _has(b.report, each))
    return Comparison((a, b), tuple(differences), tuple(shared), tuple(uncompared))


def _pairs(a: Report, b: Report, plain: Callable[[str], str]) -> tuple[Pairs, list[str]]:
    of_a, of_b = diff_fields(a.environment), diff_fields(b.environment)
    from_text = a.environment.is_from_text or b.environment.is_from_text
    pairs, uncompared = {}, []
    for key in of_a | of_b:
        one = of_a.get(key) or absent(a.environment, key)
        other = of_b.get(key) or absent(b.environment, key)
        if one and other:
            if not (
                plain(one.text) == plain(other.text) or (from_text and _roughly_equal(one, other))
            ):
                pairs[key] = one, other
        elif key[0] in ("gpu", "driver", "python") and key[1] != "Driver's state":
            uncompared.append(key[1])
    return pairs, uncompared


def _roughly_equal(one: DiffField, other: DiffField) -> bool:
    if isinstance(one.rough, Version) and isinstance(other.rough, Version):
        return may_be(one.rough, other.rough)
    # 2.5.1 may be any build of it, but 2.5.1+cpu is not 2.5.1+cu124.
    builds_differ = one.build and other.build and one.build != other.build
    return one.rough is not None and one.rough == other.rough and not builds_differ


def _is_minor(key: Key, pairs: Pairs, watched: Collection[str]) -> bool:
    kind, name = key
    if kind == "package":
        return name not in watched or name.startswith("nvidia-")
    if kind == "library":
        # A dozen libraries change with every CUDA release, so only these two are shown.
        one, other = (each.copy for each in pairs[key])
        alike = one and other and bool(one.entry) == bool(other.entry)
        return bool(alike) and library_stem(name) not in ("cudart", "cudnn")
    return kind == "toolkit" and name not in ("CUDA toolkit", "nvcc", "gcc")


def _has(report: Report, finding: Finding) -> bool:
    """Whether a report has this fault, and not in a milder form."""
    grave = ("error", finding.severity)
    every = report.every_finding()
    return any(each.severity in grave and fault_of(each) == fault_of(finding) for each in every)


def _explanations(
    reports: tuple[Report, Report], side: int, pairs: Pairs
) -> Iterator[tuple[Key, Rank, Explained]]:
    own, other = reports[side], reports[1 - side]
    findings = enumerate(own.findings)
    faults = [
        (i, each) for i, each in findings if each.severity != "note" and not _has(other, each)
    ]
    if not faults:
        return
    # A message in a log stays whatever is swapped, so only the facts are judged again.
    env = replace(own.environment, log_matches=())
    before = evaluate(env)
    after = {key: evaluate(pair[1 - side].put(env)) for key, pair in pairs.items()}
    for place, finding in faults:
        warning = finding.severity != "error"
        fixing = [key for key in pairs if _has(before, finding) and not _has(after[key], finding)]
        for key in fixing:
            rank = warning, False, after[key].verdict != "fits", place
            yield key, rank, Explained(side, place, True)
            for cause in dict.fromkeys(_behind(key, pairs)):
                if cause not in fixing:
                    yield cause, (warning, True, False, place), Explained(side, place, False)
        for key in () if fixing else _related(finding, pairs):
            yield key, (warning, True, True, place), Explained(side, place, False)


def _behind(key: Key, pairs: Pairs) -> Iterator[Key]:
    """A library differs because of the variable that leads to it, or the package that brings it."""
    for copy in filter(None, (each.copy for each in pairs[key])):
        causes: tuple[Key, ...] = ("variable", copy.via), ("package", copy.owner or "")
        yield from (cause for cause in causes if cause in pairs)


def _related(finding: Finding, pairs: Pairs) -> Iterator[Key]:
    kinds = _KINDS_OF_LAYER.get(finding.layer, (finding.layer,))
    for kind, name in pairs:
        about_gpu = kind == "gpu" and finding.code.startswith(("gpu-", "arch-"))
        if about_gpu or (name == finding.subject if kind == "package" else kind in kinds):
            yield kind, name
