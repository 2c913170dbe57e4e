"""Which CUDA and cuDNN conda-forge offers."""

from typing import Literal

from cudafit.catalog.tables import Row, load
from cudafit.model.version import Version


class Offer(Row, frozen=True, kw_only=True):
    name: str
    """cudatoolkit up to CUDA 11.8; then cuda-libraries and cuda-nvcc; and cudnn."""
    os: Literal["linux", "windows"]
    arch: str
    versions: tuple[Version, ...]
    cuda: str = ""
    """For cudnn: the CUDA versions that these builds install beside, in pip's syntax."""


def offers(name: str, os: str, arch: str) -> list[Offer]:
    return [row for row in load("conda", Offer) if (row.name, row.os, row.arch) == (name, os, arch)]
