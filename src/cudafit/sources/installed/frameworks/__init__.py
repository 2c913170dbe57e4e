"""A module for each framework: what its files say of its build, and how it loads its libraries."""

from __future__ import annotations

from importlib import import_module

from cudafit.catalog.frameworks import WITH_READER
from cudafit.sources.installed.frameworks.base import Framework

FRAMEWORKS: tuple[Framework, ...] = tuple(
    import_module(f"{__name__}.{name}").FRAMEWORK for name in WITH_READER
)
