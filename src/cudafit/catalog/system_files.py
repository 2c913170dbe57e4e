"""Which package of conda-forge has a header or a library that a build or an import lacks."""

import re

from cudafit.catalog.nvidia.headers import by_header
from cudafit.catalog.tables import Row, load


class SystemFiles(Row, frozen=True, kw_only=True):
    conda: str
    files: str
    """A pattern for a header as it is included, for a library's name, for bin/ and a program's
    name, or for cmake/ and the name that find_package is given."""


def conda_package_with(name: str) -> str | None:
    if name in by_header():
        return by_header()[name].conda
    # CMake's variables give a library's name in capitals.
    stem = re.sub(r"^lib|\.so$", "", name).lower()
    packages = [row.conda for row in by_header().values() if stem in map(str.lower, row.links)]
    packages += (row.conda for row in by_header().values() if row.library.lower() == stem)
    rows = load("system_files", SystemFiles)
    packages += (row.conda for row in rows if re.fullmatch(row.files, name, re.IGNORECASE))
    return next(iter(packages), None)
