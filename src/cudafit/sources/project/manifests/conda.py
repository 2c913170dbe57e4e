"""conda's match specs, its environment files, and its lists of packages."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from cudafit.catalog.installing import channel_of
from cudafit.catalog.specs import family_name, specs
from cudafit.model.evidence import Location
from cudafit.model.manifest import Dependency
from cudafit.model.requirement import parse_requirement
from cudafit.sources.project.manifests.listing import Listing, load_yaml, part, strings, tables
from cudafit.sources.requirements import entries

USUAL_CHANNELS = ("defaults",)
_SPEC = re.compile(
    r"(?:(?P<channel>[\w/.:-]+)::)?(?P<name>[\w.-]+)\s*"
    r"(?:(?P<exact>==?|\s)\s*(?P<version>[\d*][\w.*+]*)"
    r"|(?P<range>[<>!~][^= ]?=? ?[^= ]+(?:=[\d.]+)?))?"
    r"(?:[= ]\s*(?P<build>[\w.*+]+))?"
)
_OTHER_KEY = re.compile(r"(?m)^(?!dependencies:)\w+:.*\n(?:[ #-].*\n)*")
_CUDA = ("cudatoolkit", "cuda-toolkit", "cuda-version", "cuda")
_PACKAGE_URL = re.compile(
    r"(?:.*/)?([^/]+)/([^/]+)/([^/]+)-([^/-]+)-([^/-]+)\.(?:conda|tar\.bz2)(?:#.*)?"
)
_SYSTEMS = {"linux": "linux", "win": "win32", "osx": "darwin", "unix": "linux"}
_PROCESSORS = {"linux-64": "x86_64", "linux-aarch64": "aarch64", "linux-ppc64le": "ppc64le"}


def name_in_pip(name: str) -> str:
    if name in _CUDA or any(name in spec.conda_cuda_names for spec in specs()):
        return "cuda"
    return next((spec.name for spec in specs() if name in spec.conda_names), name)


def platform_marker(platform: str) -> str:
    system = _SYSTEMS.get(platform.partition("-")[0])
    processor = (
        f" and platform_machine == '{_PROCESSORS[platform]}'" if platform in _PROCESSORS else ""
    )
    return f"sys_platform == '{system}'{processor}" if system else ""


def from_specs(lines: Iterable[Location], channels: Sequence[str]) -> list[Dependency]:
    """Each text is a match spec. A package that only chooses a build is folded into it."""
    found = [
        each for line in lines if (each := _from_spec(line, tuple(channels) or USUAL_CHANNELS))
    ]
    for row in filter(None, (channel_of(spec.name) for spec in specs())):
        if marks := [each for each in found if each.name in row.cpu_packages]:
            own = [each for each in found if family_name(each.name) == row.package]
            own = own or [
                replace(marks[0], requirement=replace(marks[0].requirement, name=row.package))
            ]
            found = [each for each in found if each not in (*marks, *own)]
            found += (replace(each, build="cpu") for each in own)
    return found


def _from_spec(line: Location, channels: tuple[str, ...]) -> Dependency | None:
    found = _SPEC.fullmatch(re.sub(r"(?<=[,<>]) +|(?<=[<>]=) +", "", line.text.strip()))
    if found is None:
        # A range that is not understood is no limit.
        found = _SPEC.match(re.split(r"[\s<>=!~\[]", line.text.strip())[0])
    if found is None:
        return None
    name, version = found["name"].lower(), (found["version"] or "").rstrip(".*")
    is_exact = (
        found["exact"] == "==" and "*" not in (found["version"] or "") and version.count(".") > 1
    )
    versions = version and f"=={version}{'' if is_exact else '.*'}"
    tries = (name_in_pip(name) + each for each in (versions or found["range"] or "", ""))
    if (requirement := next(filter(None, map(parse_requirement, tries)), None)) is None:
        return None
    build = found["build"] or ("cuda" if name.endswith("-gpu") else "")
    own = (found["channel"],) if found["channel"] else channels
    return Dependency(replace(requirement, origin=line), channels=own, build=build)


def from_addresses(lines: Iterable[Location]) -> Iterator[Dependency]:
    """Each text is the address of a conda package, as lock files have it."""
    for line in lines:
        if found := _PACKAGE_URL.fullmatch(line.text):
            channel, _, name, version, build = found.groups()
            spec = replace(line, text=f"{name}={version}={build}")
            yield from (replace(d, origin="locked") for d in from_specs([spec], [channel]))


def is_environment(text: str) -> bool:
    """Whether a YAML file of any name is a conda environment."""
    has_list = re.search(r"(?m)^dependencies: *(?:#.*)?\n", text)
    return bool(has_list and re.search(r"(?m)^channels:|^ *- *(?:python|pip)\b", text))


def read_environment(listing: Listing) -> None:
    listing.installer = "conda"
    data = load_yaml(listing.text) if "dependencies" in listing.text else {}
    items, channels = part(data, "dependencies"), strings(part(data, "channels"))
    # A channel or the environment may have a package's name, and its line is not the package's.
    listing.text = _OTHER_KEY.sub(lambda found: "\n" * found[0].count("\n"), listing.text)
    found = from_specs(map(listing.at, strings(items)), channels)
    sections = [strings(each["pip"]) for each in tables(items) if "pip" in each]
    by_pip = listing.listed(text for section in sections for text in section)
    # conda keeps only the last such section (conda/env/env.py, as of 26.7).
    earlier = {text for each in sections[:-1] for text in each if text not in sections[-1]}
    listing.dropped += (d.requirement for d in by_pip if d.requirement.origin.text in earlier)
    listing.offer(found + by_pip)


def is_conda_list(text: str) -> bool:
    """Whether a text file is what `conda list --export` or `--explicit` prints."""
    # People keep the export's heading above a list that they have rewritten for pip.
    is_export = "# $ conda create --name" in text and re.search(r"(?m)^[\w.-]+=[^=]", text)
    return bool(is_export or re.search(r"(?m)^@EXPLICIT", text))


def read_conda_list(listing: Listing) -> None:
    listing.installer = "conda"
    lines = [Location(listing.path, number, text) for number, text in entries(listing.text)]
    by_pip = [each for each in lines if each.text.endswith("=pypi_0")]
    specs = (each for each in lines if "://" not in each.text and each not in by_pip)
    pins = ((each.line, "==".join(each.text.split("=")[:2])) for each in by_pip)
    listing.offer([*from_addresses(lines), *from_specs(specs, ()), *listing.numbered(pins)])
