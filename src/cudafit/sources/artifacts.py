"""Wheels, binaries and folders that are not installed: what `inspect` is given."""

import re
from collections.abc import Mapping
from typing import IO, NamedTuple

from msgspec.structs import replace

from cudafit.binary.fatbin import read_fatbins
from cudafit.binary.read import read_binary
from cudafit.binary.source import FormatError, Source, reason
from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.host.host import Host
from cudafit.model.binary import Binary
from cudafit.model.code import merged
from cudafit.model.errors import InputError
from cudafit.model.evidence import Gap
from cudafit.model.package import Package, base_name
from cudafit.model.progress import Progress, counted
from cudafit.model.text import decoded
from cudafit.model.version import Version

_BINARY_NAME = re.compile(r"\.(so(\.\d+)*|pyd|dll|exe|o|obj|a|lib|cubin|fatbin)$", re.IGNORECASE)
_ZIP = b"PK\x03\x04"
_DATA_FOLDER, _MOST_DATA_FOLDERS = re.compile(r"[^/]+\.data/(?=(pure|plat)lib/)"), 10


class Artifact(NamedTuple):
    """One input. Inside a wheel, a binary goes by its member's name."""

    path: str
    binaries: Mapping[str, Binary]
    package: Package | None = None
    """Only for a wheel."""
    gaps: tuple[Gap, ...] = ()


def read_artifacts(
    host: Host, path: str, cuda: Version | None = None, progress: Progress | None = None
) -> list[Artifact]:
    """A file gives one. A folder gives one for its binaries, and one for each wheel in it.

    `cuda` chooses among the libraries of a wheel that has one for each CUDA.
    """
    if not host.is_folder(path):
        try:
            return [_file(host, path, cuda, progress)]
        except (OSError, FormatError) as error:
            raise InputError(f"cannot read {path}: {reason(error)}") from error
    errors: list[OSError] = []
    files = ((folder, name) for folder, _, names in host.walk(path, errors) for name in names)
    wanted = (
        each for each in files if _BINARY_NAME.search(each[1]) or each[1][-4:].lower() == ".whl"
    )
    paths = [host.join(*each) for each in wanted]
    gaps = [Gap(f"{e.filename} could not be read: {reason(e)}.", "package") for e in errors]
    binaries: dict[str, Binary] = {}
    wheels = []
    # A library often has three names, through links. Only the shortest is kept.
    distinct = {host.real(name): name for name in sorted(paths, key=len, reverse=True)}
    for name in counted(sorted(distinct.values()), host.name, progress):
        try:
            found = _file(host, name, cuda, None)
        except _NotBinary:
            continue
        except (OSError, FormatError) as error:
            gaps.append(Gap(f"{name} could not be read: {reason(error)}.", "package"))
            continue
        if found.package:
            wheels.append(found)
        else:
            binaries |= found.binaries
    if not (binaries or wheels):
        raise InputError(gaps[0].text.rstrip(".") if gaps else f"{path} holds no wheel or binary")
    return [Artifact(path, binaries, gaps=tuple(gaps)), *wheels]


class _NotBinary(FormatError):
    pass


def _file(host: Host, path: str, cuda: Version | None, progress: Progress | None) -> Artifact:
    with host.open(path) as file:
        source = Source(file)
        if source.peek(0, 4) == _ZIP or (source.size and path.lower().endswith(".whl")):
            return _wheel(host.name(path), path, file, cuda, progress)
        if binary := _binary(path, source):
            return Artifact(path, {path: binary})
    kinds = "a wheel, library, object, archive, cubin or fatbin"
    raise _NotBinary(f"it is not {kinds}" if source.size else "it is empty")


def _binary(path: str, source: Source) -> Binary | None:
    """NVIDIA builds no library for one GPU alone, so a single image is only the linker's stub.

    cuFFT then has its kernels among its data; cuFFTW and NPP's core have none.
    """
    binary = read_binary(source)
    if binary is None or len(binary.code) != 1 or not library_stem(base_name(path)):
        return binary
    (stub,) = binary.code
    if stub.count > 1 or stub.ptx or len(stub.sass) > 1:
        return binary
    try:
        groups = merged([*read_fatbins(source)[0], replace(stub, count=-1)])
    except FormatError:
        # Outside the section, the magic number may be chance.
        groups = ()
    return replace(binary, code=tuple(g for g in groups if g.count > 0), section=binary.code)


def _wheel(
    name: str, path: str, file: IO[bytes], cuda: Version | None, progress: Progress | None
) -> Artifact:
    from cudafit.binary.wheel import Wheel
    from cudafit.sources.wheel import wheel_package

    wheel = Wheel(file)
    # Every file is looked for under each of them.
    folders = {found[0] for name in wheel.names if (found := _DATA_FOLDER.match(name))}
    if len(folders) > _MOST_DATA_FOLDERS:
        raise FormatError(f"it has more .data folders than the limit of {_MOST_DATA_FOLDERS}")
    binaries = {}
    for member in counted([n for n in wheel.names if _BINARY_NAME.search(n)], str, progress):
        try:
            with wheel.source(member) as source:
                if binary := _binary(member, source):
                    binaries[member] = binary
        except FormatError as error:
            raise FormatError(f"{member}: {error}") from error
    package = wheel_package(name, wheel.names, lambda m: decoded(wheel.data(m)), binaries, cuda)
    return Artifact(path, binaries, package)
