"""What the headers of one binary say."""

from typing import Literal

from msgspec import Struct

from cudafit.model.code import Code
from cudafit.model.version import Version


class Binary(Struct, frozen=True, omit_defaults=True):
    format: Literal["elf", "pe", "object", "archive", "cubin", "fatbin"]
    arch: str | None = None
    code: Code = ()
    compiled_by: Version | None = None
    """The CUDA release that its first readable cubin names."""
    soname: str | None = None
    needed: tuple[str, ...] = ()
    delay_loaded: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] | None = None
    no_default_folders: bool = False
    versions_needed: tuple[tuple[str, str], ...] = ()
    """Pairs such as (libc.so.6, GLIBC_2.28)."""
    versions_defined: tuple[str, ...] = ()
    file_version: Version | None = None
    """From a PE file's version resource."""
    section: Code = ()
    """Everything in the fatbin section, if `code` was taken from somewhere else."""

    def newest_needed(self, family: str) -> Version | None:
        """The highest symbol version of a family, such as GLIBC, that it asks for."""
        return _newest(family, tuple(version for _, version in self.versions_needed))

    def newest_defined(self, family: str) -> Version | None:
        return _newest(family, self.versions_defined)


def _newest(family: str, names: tuple[str, ...]) -> Version | None:
    prefix = f"{family}_"
    numbers = (name[len(prefix) :] for name in names if name.startswith(prefix))
    return max(filter(None, (Version.find(n) for n in numbers if n[:1].isdigit())), default=None)


class Import(Struct, frozen=True, array_like=True):
    """A symbol that a binary expects from elsewhere, and from which library if it says."""

    name: str
    library: str | None = None
    version: str | None = None
