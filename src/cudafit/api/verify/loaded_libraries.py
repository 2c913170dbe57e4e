"""The libraries that a probe really loaded, beside those that the loader's model predicted."""

from collections.abc import Iterable, Mapping

from cudafit.catalog.nvidia.libraries import library_stem, number_in_name
from cudafit.host.host import Host
from cudafit.model.probe_run import LoadedLibrary
from cudafit.sources.installed.libraries import family


def loaded_libraries(
    host: Host, predicted: Mapping[str, str | None], files: Iterable[str]
) -> tuple[LoadedLibrary, ...]:
    """`predicted` has a path for each name, or None for a library that should be missing."""
    loaded = {_same(host, path): path for path in sorted(files) if library_stem(host.name(path))}
    expected = {name: path for name, path in predicted.items() if library_stem(name)}
    others = dict(loaded)
    for foreseen in filter(None, expected.values()):
        others.pop(_same(host, foreseen), None)
    found = []
    for name, path in expected.items():
        if path and (copy := loaded.get(_same(host, path))):
            found.append(LoadedLibrary(name, copy, path, True))
        elif other := next((k for k, p in others.items() if _answers(host.name(p), name)), None):
            found.append(LoadedLibrary(name, others.pop(other), path, False))
        else:
            found.append(LoadedLibrary(name, None, path))
    return (*found, *(LoadedLibrary(host.name(path), path) for path in others.values()))


def _same(host: Host, path: str) -> str:
    return str(host.path.normcase(host.real(path)))


def _answers(file: str, name: str) -> bool:
    """The kernel reports the target of the links: libcudart.so.11.1.74 for .so.11.0."""
    # The driver's file is numbered after the driver.
    numbered = library_stem(name) == "cuda" or number_in_name(file) == number_in_name(name)
    return family(file) == family(name) and numbered
