"""The finding codes. Each has a page for `cudafit why`, in pages/."""

from functools import cache
from pathlib import Path

from cudafit.model.problem import SEVERITIES, Problem

# These call for another build of the package, which will have needs of its own.
_OF_THIS_BUILD = (
    "driver-too-old",
    "cuda-library-missing",
    "cudnn-mismatch",
    "library-conflict",
    "jit-toolchain",
    "known-bug",
)

# Each code, in the order in which problems are best fixed, with the codes that follow from it.
CAUSES: dict[str, tuple[str, ...]] = {
    "no-gpu": (),
    "driver-library-mismatch": (),
    "driver-unavailable": (),
    "gpu-hidden": (),
    "wrong-environment": (),
    "no-matching-wheel": _OF_THIS_BUILD,
    "cpu-unsupported": (),
    "cpu-only-build": ("abi-mismatch", "cuda-library-missing"),
    "gpu-too-old": _OF_THIS_BUILD,
    "gpu-too-new": _OF_THIS_BUILD,
    "driver-too-old": (),
    "library-conflict": ("cudnn-mismatch", "abi-mismatch"),
    "abi-mismatch": ("package-mismatch", "cuda-library-missing", "cudnn-mismatch"),
    "system-library-missing": (),
    "package-mismatch": (),
    "cuda-library-missing": ("jit-toolchain",),
    "cudnn-mismatch": (),
    "stale-build": (),
    "arch-flag-mismatch": (),
    "toolkit-mismatch": (),
    "host-compiler-unsupported": (),
    "build-prerequisite-missing": (),
    "jit-toolchain": (),
    "known-bug": (),
    "out-of-memory": (),
    "hardware-fault": (),
    "wrong-result": (),
    "run-failed": (),
    "program-error": (),
    "harmless-message": (),
}


NO_FAULT = ("program-error", "harmless-message")
"""With these, the environment is not at fault."""


_ORDER = {code: index for index, code in enumerate(CAUSES)}


def root_cause_first(problem: Problem) -> tuple[int, int]:
    return SEVERITIES.index(problem.severity), _ORDER[problem.code]


@cache
def pages() -> dict[str, str]:
    folder = Path(__file__).parent / "pages"
    return {code: (folder / f"{code}.md").read_text(encoding="utf-8") for code in CAUSES}
