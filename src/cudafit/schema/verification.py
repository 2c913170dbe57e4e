"""The public result of verify. Its fields are those of the JSON: add to them, never change one."""

from dataclasses import dataclass
from typing import Literal

from cudafit.schema.results import Report


@dataclass(frozen=True, kw_only=True)
class VisibleGpu:
    index: int
    name: str | None


@dataclass(frozen=True, kw_only=True)
class Probe:
    name: str
    result: Literal["passed", "wrong", "nan", "fell-back", "error", "crashed", "hung", "skipped"]
    seconds: float
    deviation: float | None
    detail: str | None
    output: str | None


@dataclass(frozen=True, kw_only=True)
class LoadedLibrary:
    name: str
    loaded: str | None
    predicted: str | None
    agrees: bool | None


@dataclass(frozen=True, kw_only=True)
class ProbeRun:
    framework: str | None
    package: str | None
    gpu: VisibleGpu | None
    probes: tuple[Probe, ...]
    libraries: tuple[LoadedLibrary, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Verification(Report):
    """The report on an environment whose frameworks were really run."""

    verified: bool
    passed: bool
    device: Literal["gpu", "cpu"]
    trials: tuple[ProbeRun, ...]
