"""Words for why a release was chosen, and why others were not."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec.structs import replace

from cudafit.catalog.cuda import driver_floor, series
from cudafit.model.machine import Machine
from cudafit.model.requirement import public
from cudafit.model.version import Version
from cudafit.resolve.ranges import order
from cudafit.resolve.request import Target
from cudafit.resolve.search import Choice, Rejection
from cudafit.rules.base import capability_fact, listed
from cudafit.rules.gpus import capabilities, gpus_to_judge
from cudafit.rules.support import judged_as, support

SYSTEMS = {"linux": "Linux", "windows": "native Windows", "macos": "macOS"}

_BASES = {
    "measured": "read from its wheel",
    "inferred": "inferred from the wheel of another patch release",
    "documented": "according to its makers' build scripts",
}
_MOST_RUNS = 6
_VERBS = ("is ", "has ", "needs ", "does ", "uses ", "would ", "holds ")


def gpu_names(machine: Machine) -> str:
    return listed(f"the {gpu.name}" for gpu in gpus_to_judge(machine))


def why_chosen(choice: Choice, target: Target, label: str) -> Iterator[str]:
    machine, release, supply = target.machine, choice.release, choice.supply
    build = choice.package.build
    if build and build.modules and build.framework:
        native = all(
            support(build.modules[0].code, judged_as(each, build.cuda)) == "native"
            for each in capabilities(machine)
        )
        kind = "native code" if native else "code that the driver can compile"
        text = f"{label} has {kind} for {gpu_names(machine)} ({_BASES[release.basis]})."
        if build.cuda and (floor := driver_floor(build.cuda, machine.os or "linux")):
            text += f" Its CUDA {build.cuda} runs on driver {floor} and later."
        yield text
    elif build and build.extends:
        yield f"{label} is the release that was built for this {build.extends}."
    elif build:
        yield f"{label} is the newest release against which nothing is known."
    if supply.kind in ("conda", "system"):
        standing = (
            "is what its makers tested" if supply.tested else "has the libraries that it loads"
        )
        cudnn = f", and it accepts cuDNN {supply.cudnn}" if supply.cudnn else ""
        yield f"CUDA {supply.cuda} {standing}{cudnn}."
    elif supply.kind == "extra" and supply.pins:
        yield f"cuDNN is held at {supply.cudnn}, the newest that suits it and {gpu_names(machine)}."
    if choice.reported:
        yield f"Reported to work: {choice.reported.text}"


def why_not(name: str, rejections: Iterable[Rejection], target: Target) -> Iterator[str]:
    """One line for each run of versions that fail alike, the newest first."""
    by_version: dict[str, list[Rejection]] = {}
    for rejection in rejections:
        by_version.setdefault(public(rejection.release.version), []).append(rejection)
    versions = sorted(by_version, key=order, reverse=True)
    runs = [
        (text, [*run])
        for text, run in groupby(versions, lambda v: _of_version(by_version[v], target))
    ]
    for text, run in runs[:_MOST_RUNS]:
        span = f"{run[0]}:" if len(run) == 1 else f"{run[-1]} to {run[0]}:{_each(text)}"
        yield f"{name} {span} {text}."
    if rest := runs[_MOST_RUNS:]:
        text = listed(dict.fromkeys(text for text, _ in rest), "or")
        yield f"{name} {rest[-1][1][-1]} to {rest[0][1][0]}:{_each(text)} {text}."


def _each(phrase: str) -> str:
    """The subject that a phrase needs after a run of versions, unless it has its own."""
    return " each" * phrase.startswith(_VERBS)


def _of_version(rejections: list[Rejection], target: Target) -> str:
    # A CPU build beside GPU builds says nothing, nor does a build that lacks only this Python.
    telling = [r for r in rejections if r.kind != "cpu"] or rejections
    telling = [r for r in telling if r.kind != "python"] or telling
    # Of builds that fail alike, the one for the oldest CUDA came nearest; it is the last.
    nearest = {rejection.kind: rejection for rejection in sorted(telling, key=_cuda, reverse=True)}
    return ", or in another build ".join(sorted({_phrase(r, target) for r in nearest.values()}))


def _cuda(rejection: Rejection) -> Version:
    build = rejection.release.build
    return build.cuda if build and build.cuda else Version("0")


def _phrase(rejection: Rejection, target: Target) -> str:
    machine, finding, detail = target.machine, rejection.finding, rejection.detail
    blamed = tuple(
        gpu
        for gpu in gpus_to_judge(machine)
        if finding and capability_fact(gpu) in finding.evidence
    )
    cuda, gpus = _cuda(rejection), gpu_names(replace(machine, gpus=blamed) if blamed else machine)
    if finding and finding.layer == "libraries" and finding.code.startswith("gpu-too"):
        return f"no cuDNN that it accepts supports {gpus}"
    if rejection.kind == "driver-too-old" and finding and "PTX" not in finding.summary:
        release = series(cuda)
        return f"needs a newer driver than {machine.driver.version} for its CUDA {release}"
    phrases = {
        "cpu": f"has no GPU build for {SYSTEMS[target.os]}",
        "python": f"has no wheel for Python {target.python}"
        if target.python
        else "has no Python in common with the rest",
        "glibc": f"needs a newer glibc than {detail}",
        "partner": f"does not go with {detail}",
        "limit": f"needs {detail}",
        "supply": "conda-forge lacks the CUDA or cuDNN that it needs"
        if target.via in ("conda", "docker")
        else "its libraries cannot be had",
        "reported": f"is reported to fail ({detail.rstrip('.')})",
        "unproven": f"is not known to work on {gpus}",
        "predates": f"uses a CUDA that is older than {gpus}",
        "untested": "would need a CUDA that its makers did not test",
        "jit": f"has no native code for {gpus}",
        "gpu-too-old": f"has no code for a GPU as old as {gpus}",
        "gpu-too-new": f"is older than {gpus}",
        "driver-too-old": f"holds PTX that driver {machine.driver.version} cannot compile",
    }
    if rejection.kind in phrases or finding is None:
        return phrases.get(rejection.kind, rejection.kind)
    return finding.summary.rpartition(": ")[2]
