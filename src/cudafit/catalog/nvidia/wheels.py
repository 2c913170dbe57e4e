"""NVIDIA's own wheels of the CUDA libraries: their names, and where they put their files."""

import re
from collections.abc import Iterable
from functools import cache

from cudafit.model.requirement import Requirement, parse_requirements

# From CUDA 13 only these have the major version in their name, and they put their files in one
# place whichever CUDA they are for.
_ONE_PLACE = re.compile(r"(nvidia-(?:cudnn|nccl|cusparselt|nvshmem))-cu(\d+)")
# Up to CUDA 12, the folder of a library's wheel where that is not the library's own name.
_FOLDERS = {"cudart": "cuda_runtime", "nvrtc": "cuda_nvrtc", "cupti": "cuda_cupti"}
_FOLDERS["cublaslt"] = "cublas"


def is_nvidia_wheel(name: str) -> bool:
    return name.startswith(("nvidia-", "cuda-toolkit"))


@cache
def shared_files(name: str) -> tuple[str, int] | None:
    """For a wheel that overwrites its twin for another CUDA: their common name, and its CUDA."""
    found = _ONE_PLACE.fullmatch(name)
    return (found[1], int(found[2])) if found else None


def is_installable(name: str) -> bool:
    """Some packages ask for CUDA 13 wheels by names that NVIDIA never published."""
    return not name.endswith("-cu13") or shared_files(name) is not None


def wheel_folder(stem: str, cuda_major: int) -> str:
    """Its folder under site-packages/nvidia."""
    stem = stem.lower()
    return "cu13" if cuda_major >= 13 and stem != "cudnn" else _FOLDERS.get(stem, stem)


def toolkit_wheels(stems: Iterable[str], cuda_major: int) -> Requirement:
    extras = sorted({stem.lower().removesuffix("lt") for stem in stems})
    return Requirement("cuda-toolkit", f"=={cuda_major}.*", tuple(extras))


def extra_of(requirement: Requirement) -> str | None:
    found = re.search(r'extra == "(.+?)"', requirement.marker)
    return found[1] if found else None


@cache
def cuda_extras(requires: tuple[str, ...]) -> tuple[str, ...]:
    """The extras with which a package brings NVIDIA's wheels."""
    wheels = (each for each in parse_requirements(requires) if is_nvidia_wheel(each.name))
    extras = filter(None, map(extra_of, wheels))
    return tuple(dict.fromkeys(extra for extra in extras if re.search("cud|ctk", extra)))
