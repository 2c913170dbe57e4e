"""The install commands in a README or a Dockerfile, and what they leave when run in order."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.catalog.specs import family_name, spec_of
from cudafit.model.evidence import Location
from cudafit.model.manifest import Dependency, Installer, Manifest
from cudafit.model.ranges import exact_version, intersect, overlap
from cudafit.model.requirement import parse_requirement
from cudafit.sources.project.manifests.conda import from_specs
from cudafit.sources.project.manifests.listing import on_sites, wheel_at

_LONGEST = 10_000
_PIP = re.compile(r"(?:\S*/)?(?:(uv) pip|pip[\d.]*|python[\d.]* -m pip) (?:-\S+ )*install ")
_CONDA = re.compile(r"(?:\S*/)?(?:conda|mamba|micromamba) (?:env )?(?:create|install|update) ")
_SETUP_SCRIPT = re.compile(r"python[\d.]* setup\.py (?:\S+ )*?(?:install|develop) ")
_OTHERS: dict[Installer, str] = {
    "uv": r"uv (?:sync|run|venv)",
    "poetry": r"poetry (?:install|sync)",
    "pdm": r"pdm (?:install|sync)",
    "pipenv": r"pipenv (?:install|sync)",
    "pixi": r"pixi (?:install|run|shell)",
    "docker": r"(?:docker|podman)(?:[ -]compose)? (?:build|up)",
}
_BEFORE = re.compile(r"(?:(?:RUN|sudo|[$>!%]|\([\w.-]+\)|--mount=\S+|\w+=\S*)\s+|[!%])*")
_SITES = {"-i": "--index-url", "-f": "--find-links", "--index": "--extra-index-url"}
_SITES |= {name: name for name in ("--index-url", "--extra-index-url", "--find-links")}
_WITH_VALUE = {*_SITES, *"-r --requirement -c --constraint -e --editable -t --target".split()}
_WITH_VALUE |= {*"--timeout --default-timeout --no-binary --only-binary --trusted-host".split()}
_WITH_VALUE |= {*"--retries --prefix --python --index-strategy -C".split()}
_WITH_VALUE |= {*"--config-settings --global-option --upgrade-strategy --cache-dir".split()}
_WITH_VALUE |= {*"-n --name -p --channel --file --solver --progress-bar".split()}


class Command(NamedTuple):
    installer: Installer
    dependencies: tuple[Dependency, ...] = ()
    files: tuple[str, ...] = ()
    """The manifests that it reads."""
    sites: tuple[str, ...] = ()
    """pip's options, each with its value."""
    unlisted: tuple[Location, ...] = ()
    """Folders and addresses."""
    runs_setup_script: bool = False
    line: int = 0
    builds_apart: bool = False
    """It is pip's, without --no-build-isolation."""
    makes_environment: bool = False
    is_for_some_gpus: bool = False

    @property
    def installs_project(self) -> bool:
        own = (re.fullmatch(r"(?:-e )?\.(?:\[.*)?/?", each.text) for each in self.unlisted)
        return self.runs_setup_script or any(own)


def commands_in(line: Location) -> Iterator[Command]:
    for text in re.split(r"&&|\|\||;\s|\s#\s", line.text[:_LONGEST]):
        text = " ".join(text.split())
        before = _BEFORE.match(text)
        text = f"{text[before.end() if before else 0 :]} "
        if pip := _PIP.match(text):
            yield _pip(_options(text[pip.end() :]), line, by_uv=bool(pip[1]))
        elif conda := _CONDA.match(text):
            command = _conda(_options(text[conda.end() :]), line)
            yield command._replace(makes_environment="create" in conda[0])
        elif _SETUP_SCRIPT.match(text):
            yield Command("pip", runs_setup_script=True)
        for installer, pattern in _OTHERS.items():
            if re.match(pattern, text):
                version = re.search(r"(?:--python|-p)[ =](\d\.\d+)", text)
                pin = version and parse_requirement(f"python=={version[1]}.*", line.path, line.line)
                yield Command(installer, (Dependency(pin),) if pin else ())


def _options(text: str) -> list[tuple[str, str]]:
    """Each word, after the option to which it belongs, if any."""
    try:
        words = iter(shlex.split(text.partition(" | ")[0]))
    except ValueError:
        words = iter(text.split())
    found = []
    for word in words:
        option, _, value = word.partition("=") if word.startswith("--") else (word, "", "")
        if word.startswith("-"):
            has_value = option in _WITH_VALUE or option.endswith("-backend")
            found.append((option, value or (next(words, "") if has_value else "")))
        else:
            found.append(("", word))
    return found


def _pip(words: list[tuple[str, str]], line: Location, by_uv: bool) -> Command:
    sites = [f"{_SITES[option]} {value}" for option, value in words if option in _SITES]
    if by_uv and ("--index-strategy", "unsafe-best-match") not in words:
        sites = [each.replace("--extra-index-url", "--index-url") for each in sites]
    named, wheels, unlisted = [], [], []
    for option, word in words:
        at = replace(line, text=word)
        if option in ("-e", "--editable"):
            unlisted.append(replace(at, text=f"-e {word}"))
        elif option:
            continue
        elif wheel := wheel_at(word, at):
            wheels.append(wheel)
        elif "/" in word or word.startswith("."):
            unlisted.append(at)
        elif found := parse_requirement(word, line.path, line.line):
            named.append(found)
    listed = [*on_sites(named, sites), *wheels]
    chooses = any(option.endswith("-backend") for option, _ in words)
    if chooses or re.search(r"[$<{*]|XX", " ".join(sites)):
        # The reader, or uv, is to fill in the CUDA version.
        listed = [Dependency(each.requirement, origin="described") for each in listed]
    apart = all(option != "--no-build-isolation" for option, _ in words)
    listed = [replace(each, is_built_apart=apart) for each in listed]
    files = (v for option, v in words if option in ("-r", "--requirement", "-c", "--constraint"))
    paths = tuple(map(posixpath.normpath, files))
    return Command("pip", (*listed,), paths, (*sites,), (*unlisted,), builds_apart=apart)


def _conda(words: list[tuple[str, str]], line: Location) -> Command:
    channels = [value for option, value in words if option in ("-c", "--channel")]
    specs = (replace(line, text=word) for option, word in words if not option)
    files = (posixpath.normpath(value) for option, value in words if option in ("-f", "--file"))
    return Command("conda", tuple(from_specs(specs, channels)), tuple(files))


def named_manifest(name: str, manifests: Sequence[Manifest]) -> Manifest | None:
    """A Dockerfile has copied the file somewhere, so its name alone may have to do."""
    exact = (each for each in manifests if f"/{name}".endswith(f"/{each.path}"))
    alike = (m for m in manifests if posixpath.basename(m.path) == posixpath.basename(name))
    return max(exact, key=lambda each: len(each.path), default=None) or next(alike, None)


def of_files(command: Command, manifests: Sequence[Manifest]) -> list[Dependency]:
    """What it installs from the files that it names, with its own sites."""
    files = filter(None, (named_manifest(name, manifests) for name in command.files))
    listed = (each for file in files for each in file.choices[0].dependencies)
    placed = (
        each if each.sites or each.channels else next(on_sites([each.requirement], command.sites))
        for each in listed
    )
    return [replace(each, is_built_apart=command.builds_apart) for each in placed]


def in_order(steps: Iterable[Sequence[Dependency]]) -> tuple[Dependency, ...]:
    """An installer keeps what is there, unless the later step rules it out."""
    found: list[Dependency] = []
    for step in steps:
        before: dict[str, list[Dependency]] = {}
        for each in found:
            if not (each.requirement.is_constraint or each.requirement.marker):
                before.setdefault(family_name(each.name), []).append(each)
        for each in step:
            there, wanted = before.get(family_name(each.name), []), each.requirement
            if not there or wanted.marker or wanted.is_constraint:
                found.append(each)
            elif there[0] not in found or not _stays(there[0], each):
                found = [other for other in found if other not in there] + [each]
            elif wanted.specifier and not exact_version(there[0].requirement.specifier):
                both = intersect([there[0].requirement.specifier, wanted.specifier])
                narrowed = replace(
                    there[0], requirement=replace(there[0].requirement, specifier=both)
                )
                found[found.index(there[0])] = there[0] = narrowed
    return tuple(dict.fromkeys(found))


def _stays(earlier: Dependency, later: Dependency) -> bool:
    own, wanted = earlier.requirement, later.requirement
    if earlier.origin == "described" and not exact_version(wanted.specifier):
        return overlap(own.specifier, wanted.specifier)
    moves = exact_version(wanted.specifier) and "==" not in own.specifier
    # The extra that brought a framework's GPU code has brought its other parts too.
    is_there = own.extras and spec_of(wanted.name).parts and not wanted.specifier
    adds = set(wanted.extras) - set(own.extras) or (wanted.name != own.name and not is_there)
    return overlap(own.specifier, wanted.specifier) and not (moves or adds)
