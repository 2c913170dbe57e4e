"""Turns chosen releases into what is to be installed and set."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from cudafit.catalog.libraries import libraries
from cudafit.catalog.lookup import CUDA_EXTRA
from cudafit.catalog.modules import with_requirements
from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.catalog.nvidia.wheels import extra_of, wheel_folder
from cudafit.catalog.specs import family_name, spec_of, specs
from cudafit.compat.libraries import may_be
from cudafit.compat.library_needs import nearest_without, newest_in, unmet_needs
from cudafit.model.action import Download, Setup, SetVariable
from cudafit.model.ranges import exact_version, intersect, overlap, public
from cudafit.model.requirement import Requirement, normalised, parse_requirements
from cudafit.model.version import Version
from cudafit.resolve.candidates import Candidate
from cudafit.resolve.compiling import with_source_builds
from cudafit.resolve.providers import lacking
from cudafit.resolve.request import (
    Requirements,
    Target,
    merge_requirements,
    other_requirements,
    parse_all,
)
from cudafit.rules.requirements import unstated_limits
from cudafit.rules.toolchain import uses_xla


def display_name(choice: Candidate) -> tuple[str, str]:
    """The name and version by which people know it."""
    name, version = choice.package.name, choice.package.version
    is_shown = spec_of(name).shows_local_version and choice.package.installer != "conda"
    shown = version if is_shown else public(version)
    return name if name in (choice.name, f"{choice.name}-gpu") else choice.name, shown


def setup_for(
    choices: Sequence[Candidate], requirements: Requirements, target: Target, python: Version
) -> Setup:
    pins: dict[str, Requirement] = {}
    own = [pin for choice in choices for pin in _pins(choice, requirements, python)]
    limits = held_back(choices, own, requirements, target)
    installed = _installed_names(choices, requirements)
    others = (each for each in other_requirements(requirements) if each.name in installed)
    for pin in (*own, *others, *limits):
        pins[pin.name] = merge_requirements([pins[pin.name], pin]) if pin.name in pins else pin
    # Folders inside the environment and outside it cannot share one edit.
    variables: dict[tuple[str, bool], SetVariable] = {}
    for edit in (edit for choice in choices for edit in _variables(choice, target, python)):
        key = edit.name, edit.inside
        earlier = variables[key].first if key in variables and not edit.option else ()
        variables[key] = replace(edit, first=tuple(dict.fromkeys(earlier + edit.first)))
    on_windows = choices if target.os == "windows" else ()
    builds = (each.package.build for each in on_windows if each.provider.kind == "extra")
    name, version = display_name(choices[0]) if choices else ("gpu", "")
    setup = Setup(
        name="-".join(filter(None, (name, ".".join(version.split(".")[:2])))),
        system=tuple(dict.fromkeys(text for choice in choices for text in _system(choice, target))),
        conda=tuple(dict.fromkeys(spec for choice in choices for spec in _conda_specs(choice))),
        pins=tuple(pins.values()),
        variables=tuple(variables.values()),
        calls=tuple(build.preloader for build in builds if build and build.preloader),
    )
    return with_source_builds(setup, {each.name: each.package for each in choices}, target)


def _conda_specs(choice: Candidate) -> tuple[str, ...]:
    release, conda = choice.release, spec_of(choice.name).conda
    if not (release and release.from_conda and release.cuda and conda):
        return () if choice.provider.kind == "system" else choice.provider.conda
    values = {"version": public(release.version), "cuda": release.version.partition("+cuda")[2]}
    return tuple(spec.format(**values, major=release.cuda.major) for spec in conda.specs)


def _installed_names(choices: Sequence[Candidate], requirements: Requirements) -> set[str]:
    """A limit on any other package would only install it for nothing."""
    asked = (each.name for each in requirements if not each.is_constraint)
    stated = (each for choice in choices for each in parse_requirements(choice.package.requires))
    required = (each.name for each in stated if not extra_of(each))
    return {*asked, *required, *(spec.name for spec in specs() if spec.usually_installed)}


def held_back(
    choices: Sequence[Candidate], pins: Requirements, requirements: Requirements, target: Target
) -> list[Requirement]:
    """Limits on the packages whose later releases break the pinned ones."""
    held: dict[str, list[str]] = {}
    for pin in pins:
        own = unstated_limits(pin.name, exact_version(pin.specifier) or "", target.os)
        for name, versions in own.items():
            held.setdefault(name, []).append(versions)
    asked = {each.name: each.specifier for each in other_requirements(requirements)}
    limits = (Requirement(name, intersect(ranges)) for name, ranges in held.items())
    installed = _installed_names(choices, requirements)
    # Where the user insists on such a release, the plan has a warning about it.
    limits = (each for each in limits if each.name in installed)
    every = (*limits, *_for_libraries(choices, requirements))
    return [each for each in every if overlap(each.specifier, asked.get(each.name, ""))]


def _for_libraries(
    choices: Sequence[Candidate], requirements: Requirements
) -> Iterator[Requirement]:
    """Limits on the libraries whose later releases cannot start beside the chosen packages."""
    versions = {each.name: public(each.package.version) for each in choices if each.release}
    brought = with_requirements(each.name for each in requirements if not each.is_constraint)
    for name in (name for name in libraries() if name in brought):
        release = newest_in(name, intersect(r.specifier for r in requirements if r.name == name))
        for need in unmet_needs(release, versions)[:1] if release else ():
            if release and (limit := nearest_without(need, release, versions)).startswith("<"):
                yield Requirement(name, limit)


def _pins(choice: Candidate, requirements: Requirements, python: Version) -> Iterator[Requirement]:
    release, provider = choice.release, choice.provider
    asked = [each for each in requirements if family_name(each.name) == choice.name]
    if release is None:
        # A fix has no request behind it, and keeps a release that the catalog lacks as it is.
        version = choice.package.version
        kept = Requirement(choice.package.name, f"=={version}" if version else "")
        yield merge_requirements(asked) if asked else kept
        return
    if release.from_conda:
        return
    extras = tuple(sorted({e for each in asked for e in each.extras if not CUDA_EXTRA.search(e)}))
    # pip before 23.3 needs an extra spelt as the package spells it.
    written = {
        normalised(each): each for each in re.findall(r"extra == .([\w-]+)", str(release.requires))
    }
    cuda_extras = [written.get(each, each) for each in provider.extras]
    install_as = spec_of(choice.name).install_as
    templates = (own for glob, own in install_as.items() if fnmatchcase(release.name, glob))
    cuda = release.cuda and release.cuda.major
    values = {"version": public(release.version), "build": release.version, "cuda": cuda}
    values |= {"extras": ",".join(extras), "cuda_extras": ",".join(cuda_extras)}
    stated = {r.name: r.specifier for r in parse_requirements(release.requires) if not r.marker}
    for template in next(templates, [f"{release.name}[{{cuda_extras}},{{extras}}]=={{build}}"]):
        text = template.format(**values)
        pin = parse_all([text.replace("[,", "[").replace(",]", "]")])[0]
        if pin.name == release.name:
            tag = f"cp{python.major}{python.minor}"
            url = release.wheel_url and release.wheel_url.replace("{python}", tag)
            pin = replace(pin, url=url, index_url=release.index_url, find_links=release.find_links)
        elif exact_version(stated.get(pin.name, "")):
            # The parts of a package are not always numbered alike.
            pin = replace(pin, specifier=stated[pin.name])
        yield pin
    yield from provider.pins
    if _lacks_xla_tools(choice) and provider.cuda:
        yield Requirement(f"nvidia-cuda-nvcc-cu{provider.cuda.major}")


def _lacks_xla_tools(choice: Candidate) -> bool:
    """conda's CUDA libraries come without ptxas, and with libdevice where XLA does not look."""
    return uses_xla(choice.package) and choice.provider.kind == "conda"


def _lacking_stems(choice: Candidate) -> list[str]:
    links = lacking(choice.release.build if choice.release else None)
    return [library_stem(link.name) or "" for link in links]


def _system(choice: Candidate, target: Target) -> Iterator[Download]:
    machine, provider = target.machine, choice.provider
    if provider.kind != "system" or provider.cuda is None:
        return
    if provider.conda:
        yield Download(provider.cuda, provider.cudnn, provider.conda)
        return
    is_installed = machine.cuda and may_be(machine.cuda, provider.cuda)
    if set(_lacking_stems(choice)) - {"cudnn"} and not is_installed:
        yield Download(provider.cuda)
    if provider.cudnn and provider.cudnn != machine.cudnn:
        yield Download(provider.cuda, provider.cudnn)


def _variables(choice: Candidate, target: Target, python: Version) -> Iterator[SetVariable]:
    kind, cuda = choice.provider.kind, choice.provider.cuda
    if kind == "system" and choice.provider.conda:
        # The folder is in the user's home, whose name only the shell knows.
        return
    if cuda and kind == "system" and target.os == "windows":
        folder = rf"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v{cuda}\bin"
        yield SetVariable("PATH", (rf"{folder}\x64" if cuda.major >= 13 else folder,))
    if target.os == "windows" or choice.release is None or cuda is None:
        return
    wheels = f"lib/python{python.cut(2)}/site-packages/nvidia"
    if kind == "system":
        yield SetVariable("LD_LIBRARY_PATH", (f"/usr/local/cuda-{cuda}/lib64",))
    elif kind == "conda":
        yield SetVariable("LD_LIBRARY_PATH", ("lib",), inside=True)
    elif not choice.release.finds_wheels:
        paths = (f"{wheels}/{wheel_folder(s, cuda.major)}/lib" for s in _lacking_stems(choice))
        yield SetVariable("LD_LIBRARY_PATH", tuple(dict.fromkeys(paths)), inside=True)
    if _lacks_xla_tools(choice):
        option = "--xla_gpu_cuda_data_dir="
        yield SetVariable("XLA_FLAGS", (f"{wheels}/cuda_nvcc",), inside=True, option=option)
