"""Turns chosen releases into what is to be installed and set."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from cudafit.catalog.libraries import library_stem
from cudafit.catalog.supply import may_be
from cudafit.model.action import Pin, Setup, SetVariable
from cudafit.model.requirement import needs_of, public
from cudafit.model.version import Version
from cudafit.resolve.ranges import joined, order
from cudafit.resolve.request import Other, Target
from cudafit.resolve.search import Choice, caps
from cudafit.resolve.supply import lacking

# Up to CUDA 12, the folder of a library's wheel where it is not the library's name.
_WHEEL_FOLDERS = {
    "cudart": "cuda_runtime",
    "nvrtc": "cuda_nvrtc",
    "cupti": "cuda_cupti",
    "cublaslt": "cublas",
}


def label(choice: Choice) -> tuple[str, str]:
    """The name and version by which people know it."""
    project, release = choice.want.project, choice.release
    name = release.name if release.name in (project, f"{project}-gpu") else project
    return name, public(release.version) if project in ("jax", "flash-attn") else release.version


def setup_for(
    choices: Sequence[Choice], others: Sequence[Other], target: Target, python: Version
) -> Setup:
    pins = [pin for choice in choices for pin in _pins(choice, python)]
    pins += [Pin(other.text) for other in others]
    pins += map(Pin, held_back(choices, others))
    variables: dict[str, SetVariable] = {}
    for edit in (edit for choice in choices for edit in _variables(choice, target, python)):
        earlier = variables.get(edit.name)
        first = (
            tuple(dict.fromkeys(earlier.first + edit.first))
            if earlier and not edit.option
            else edit.first
        )
        variables[edit.name] = SetVariable(edit.name, first, inside=edit.inside, option=edit.option)
    builds = (
        c.release.build for c in choices if c.supply.kind == "extra" and target.os == "windows"
    )
    name, version = label(choices[0]) if choices else ("gpu", "")
    return Setup(
        name="-".join(filter(None, (name, ".".join(version.split(".")[:2])))),
        system=tuple(dict.fromkeys(text for choice in choices for text in _system(choice, target))),
        conda=tuple(dict.fromkeys(spec for choice in choices for spec in choice.supply.conda)),
        pins=tuple(dict.fromkeys(pins)),
        variables=tuple(variables.values()),
        calls=tuple(build.preloader for build in builds if build and build.preloader),
    )


def held_back(choices: Sequence[Choice], others: Sequence[Other]) -> list[str]:
    """Requirements on the packages with whose later releases the choices break."""
    held: dict[str, list[str]] = {}
    for release in (choice.release for choice in choices):
        for name, versions in caps(release.name, release.version, release.os).items():
            held.setdefault(name, []).append(versions)
    return [
        name + joined(ranges)
        for name, ranges in held.items()
        if _is_installed(name, choices, others)
    ]


def _is_installed(name: str, choices: Sequence[Choice], others: Sequence[Other]) -> bool:
    """A limit on a package that nothing asks for would only install it for nothing."""
    if name in ("numpy", "protobuf", "scipy") or any(other.name == name for other in others):
        return True
    pattern = re.compile(rf"{re.escape(name)}(?![\w-])", re.IGNORECASE)
    # Old TensorFlow gets h5py through keras-applications.
    return name == "h5py" or any(
        pattern.match(text) for c in choices for text in c.release.requires
    )


def _pins(choice: Choice, python: Version) -> Iterator[Pin]:
    release, supply, want = choice.release, choice.supply, choice.want
    extras, version = (*supply.extras, *want.extras), public(release.version)
    where = release.index_url, release.find_links

    def named(name: str, *chosen: str) -> str:
        return f"{name}[{','.join(chosen)}]" if chosen else name

    if release.wheel_url:
        url = release.wheel_url.replace("{python}", f"cp{python.major}{python.minor}")
        yield Pin(f"{release.name} @ {url}")
    elif release.name.startswith("jax-cuda"):
        yield Pin(f"{named('jax', *want.extras)}=={version}")
        yield Pin(f"jaxlib=={version}")
        yield Pin(f"{named(release.name.replace('pjrt', 'plugin'), *supply.extras)}=={version}")
    elif release.name == "jaxlib":
        # Before 0.3, jax and jaxlib were numbered apart.
        own = next(
            (need.versions for need in needs_of(release.requires) if need.name == "jax"),
            f"=={version}",
        )
        yield Pin(named("jax", *extras) + own)
        yield Pin(f"jaxlib=={release.version}", *where)
    else:
        yield Pin(f"{named(release.name, *extras)}=={release.version}", *where)
    yield from map(Pin, supply.pins)
    if _lacks_xla_tools(choice) and supply.cuda:
        yield Pin(f"nvidia-cuda-nvcc-cu{supply.cuda.major}")


def _lacks_xla_tools(choice: Choice) -> bool:
    """conda's CUDA libraries come without ptxas, and with libdevice where XLA does not look."""
    project, version = choice.want.project, order(choice.release.version).release
    uses_xla = project == "jax" or (project == "tensorflow" and version >= (2, 11))
    return uses_xla and choice.supply.kind == "conda"


def _system(choice: Choice, target: Target) -> Iterator[str]:
    machine, supply = target.machine, choice.supply
    if supply.kind != "system" or supply.cuda is None:
        return
    if _from_toolkit(choice) and not (machine.cuda and may_be(machine.cuda, supply.cuda)):
        yield f"CUDA Toolkit {supply.cuda}"
    if supply.cudnn and supply.cudnn != machine.cudnn:
        yield f"cuDNN {supply.cudnn} for CUDA {supply.cuda}"


def _from_toolkit(choice: Choice) -> bool:
    build = choice.release.build
    return any(library_stem(link.name) != "cudnn" for link in (lacking(build) if build else ()))


def _variables(choice: Choice, target: Target, python: Version) -> Iterator[SetVariable]:
    release, supply = choice.release, choice.supply
    if supply.kind == "system" and target.os == "windows":
        folder = rf"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA\v{supply.cuda}\bin"
        yield SetVariable(
            "PATH", (folder + r"\x64" * (supply.cuda is not None and supply.cuda.major >= 13),)
        )
    if target.os == "windows" or release.build is None or supply.cuda is None:
        return
    wheels = f"lib/python{python.cut(2)}/site-packages/nvidia"
    if supply.kind == "system":
        yield SetVariable("LD_LIBRARY_PATH", (f"/usr/local/cuda-{supply.cuda}/lib64",))
    elif supply.kind == "conda":
        yield SetVariable("LD_LIBRARY_PATH", ("lib",), inside=True)
    elif not release.finds_wheels:
        stems = [(library_stem(link.name) or "").lower() for link in lacking(release.build)]
        folders = (
            "cu13"
            if supply.cuda.major >= 13 and stem != "cudnn"
            else _WHEEL_FOLDERS.get(stem, stem)
            for stem in stems
        )
        paths = tuple(f"{wheels}/{folder}/lib" for folder in dict.fromkeys(folders))
        yield SetVariable("LD_LIBRARY_PATH", paths, inside=True)
    if _lacks_xla_tools(choice):
        yield SetVariable(
            "XLA_FLAGS", (f"{wheels}/cuda_nvcc",), inside=True, option="--xla_gpu_cuda_data_dir="
        )
