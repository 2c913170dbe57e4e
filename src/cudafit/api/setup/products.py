"""The programs and libraries that a build has made, and their GPU code."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cudafit.binary.read import read_binary
from cudafit.binary.source import FormatError, Source
from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.compat.gpu_code import support
from cudafit.model.binary import Binary
from cudafit.model.code import in_order
from cudafit.model.version import Version
from cudafit.rules.phrases import listed


class Product(NamedTuple):
    path: str
    binary: Binary


def products_among(paths: Iterable[str]) -> Iterator[Product]:
    """The programs and libraries, without CMake's own trials and copies of NVIDIA's."""
    for path in paths:
        name = os.path.basename(path)
        if "CMakeFiles" in path or library_stem(name) or os.path.islink(path):
            continue
        try:
            with open(path, "rb") as file:
                binary = read_binary(Source(file))
        except (OSError, FormatError):
            continue
        if binary and binary.format != "object":
            yield Product(path, binary)


def lacking_code(product: Product, gpus: Sequence[Version], may_compile: bool) -> str | None:
    """With `may_compile`, the driver can compile the toolkit's PTX."""
    enough = ("native", "jit") if may_compile else ("native",)
    code = product.binary.code
    missed = [gpu for gpu in gpus if code and support(code, gpu) not in enough]
    return f"has code for {targets_of(product)}, and none for {listed(missed)}" if missed else None


def targets_of(product: Product) -> str:
    groups = product.binary.code
    return listed(in_order(name for each in groups for name in each.sass or each.ptx))
