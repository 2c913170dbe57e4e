"""What a listing of library files, by dir, ls or ldconfig, says is installed."""

from collections.abc import Iterator

from cudafit.catalog.nvidia.libraries import library_stem, number_in_name
from cudafit.compat.libraries import toolkits_for
from cudafit.model.package import NeededLibrary
from cudafit.sources.log.facts import Fact, Trust
from cudafit.sources.log.text import Text

_FILE = (
    r"(?:^|^/\S*/|^[a-z]:\\[^:\n]*\\|\d +|=> \S*/)"
    r"((?:lib)?(?:cu|nv)\w+\.(?:dll|so[.\d]+))(?: -> \S+)? *$"
)
_FEWEST = 2


def listing_facts(text: Text, prose: Text) -> Iterator[Fact]:
    hits = (hit for hit in text.find(_FILE) if "error" not in hit.before(200).lower())
    files = {hit[1]: hit.number for hit in hits if library_stem(hit[1])}
    if len(files) < _FEWEST:
        return
    for name, line in files.items():
        yield Fact("present", name, line, Trust.PRINTED)
        if library_stem(name) == "cudnn" and (major := number_in_name(name)):
            yield Fact("cudnn", str(major), line, Trust.HINTED)
    # If several toolkits have these file names, it does not matter which is assumed.
    if fitting := toolkits_for(NeededLibrary(name, "") for name in files):
        trust = Trust.PRINTED if len(fitting) == 1 else Trust.HINTED
        kind = "toolkit" if len(fitting) == 1 else "cuda"
        yield Fact(kind, str(fitting[0]), min(files.values()), trust)
