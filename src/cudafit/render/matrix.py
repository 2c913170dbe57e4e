"""Binaries against the GPU generations."""

from collections import Counter
from itertools import groupby
from typing import NamedTuple

from cudafit.catalog.nvidia.cuda import architecture
from cudafit.compat.gpu_code import file_support
from cudafit.model.code import Code, Support
from cudafit.model.environment import Environment
from cudafit.model.package import base_name
from cudafit.model.report import Inspection
from cudafit.model.version import Version

MEANINGS: dict[Support, str] = {"native": "native", "jit": "JIT only"}
MEANINGS |= {"partial": "partial", "none": "none"}
_GENERATIONS = "3.5 3.7 5.0 6.1 7.0 7.5 8.0 8.6 8.9 9.0 10.0 12.0".split()


class Matrix(NamedTuple):
    columns: tuple[Version, ...]
    present: frozenset[Version]
    """The columns of the machine's own GPUs."""
    rows: tuple[tuple[str, tuple[Support, ...]], ...]

    def generations(self) -> list[tuple[str, int]]:
        """Each name, and how many columns it spans."""
        names = (row.name if (row := architecture(column)) else "" for column in self.columns)
        return [(name, len(list(same))) for name, same in groupby(names)]


def of_inspection(inspection: Inspection) -> Matrix | None:
    files = [(entry.path, entry.binary.code) for entry in inspection.binaries]
    return _matrix(files, (inspection.report or inspection).environment, {})


def of_environment(env: Environment) -> Matrix | None:
    """The packages' own binaries, then the libraries that they load."""
    builds = list(env.gpu_builds())
    files = {module.path: module.code for _, build in builds for module in build.modules}
    files |= {k.found.path: k.found.code for _, build in builds for k in build.links if k.found}
    # Extensions are all called _C.so or the like.
    own = ((m.path, p.name) for p, build in builds if not build.framework for m in build.modules)
    labels = {path: f"{base_name(path)} ({name})" for path, name in own}
    return _matrix(list(files.items()), env, labels)


def _matrix(
    files: list[tuple[str, Code]], env: Environment, labels: dict[str, str]
) -> Matrix | None:
    files = [(path, code) for path, code in files if code]
    present = frozenset(gpu.capability for gpu in env.machine.gpus or () if gpu.capability)
    columns = tuple(sorted({*map(Version, _GENERATIONS), *present}))
    names = Counter(base_name(path) for path, _ in files)
    labels = {path: base_name(path) for path, _ in files if names[base_name(path)] == 1} | labels
    levels = ((path, tuple(file_support(path, code, c) for c in columns)) for path, code in files)
    rows = tuple((labels.get(path, path), own) for path, own in levels)
    return Matrix(columns, present, rows) if rows else None
