"""The files from which a colleague, or an image, gets the same environment."""

import os
import re
from collections.abc import Iterator, Sequence

from cudafit.api.setup.installing import requirements_text
from cudafit.api.setup.site import Site
from cudafit.api.setup.workspace import toolkit_links
from cudafit.catalog.lookup import folder_of
from cudafit.catalog.specs import spec_of
from cudafit.export.workspace import Image, dockerfile, dockerignore
from cudafit.model.project_result import ProjectFix
from cudafit.model.project_setup import HOME, BuildCommand
from cudafit.sources.project.entry_points import text_again

STAND_IN = f"{HOME}/stand-in/sitecustomize.py"
_STAND_IN_SOURCE = "build_stand_in.py"
_ASKS_FOR_THE_GPU = re.compile(
    r"""(?:-arch|ARCHITECTURES|gpu-architecture)[ ="']+native|nvidia-smi|__nvcc_device_query"""
)


def stand_in_for(site: Site) -> bytes | None:
    """What makes the project's framework report a GPU to a build, where there is none."""
    names = site.project.frameworks if site.offer.stack.toolkit and site.offer.builds else ()
    own = (folder_of(name) / _STAND_IN_SOURCE for name in names)
    return next((path.read_bytes() for path in own if path.exists()), None)


def build_variables(site: Site, has_gpu: bool) -> dict[str, str]:
    """{} stands for the project's folder."""
    # For pip, 0 turns this negative option on.
    found = {"PIP_NO_BUILD_ISOLATION": "0"}
    for extensions in filter(None, (spec_of(name).extensions for name in site.project.frameworks)):
        found |= extensions.forcing_variables if site.offer.stack.toolkit else {}
    found |= _nvcc_flags(site, has_gpu)
    if folders := os.pathsep.join(f"{{}}/{each}" for each in site.saved.include_folders):
        # gcc searches these last, and so does the gcc that nvcc starts.
        found |= dict.fromkeys(("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), folders)
    if stand_in_for(site) and not has_gpu:
        found["PYTHONPATH"] = f"{{}}/{STAND_IN.rpartition('/')[0]}"
    return found


def _nvcc_flags(site: Site, has_gpu: bool) -> dict[str, str]:
    """A build that asks the machine for its GPU gets nvcc's oldest target where there is none."""
    groups = (each for each in site.project.flag_groups if each.computed and not each.framework)
    texts = [text_again(site.prepared.tree, each.path) for each in groups if not has_gpu]
    asking = [found[0] for text in texts if (found := _ASKS_FOR_THE_GPU.search(text))]
    flags: dict[str, list[str]] = {"NVCC_PREPEND_FLAGS": [], "NVCC_APPEND_FLAGS": []}
    if asking:
        # Of several -arch the last counts, so only `native` is overruled.
        place = "APPEND" if any(each.endswith("native") for each in asking) else "PREPEND"
        flags[f"NVCC_{place}_FLAGS"].append(f"-arch=sm_{site.architectures[0]}")
    if site.saved.adds_architectures:
        own = (f"-gencode=arch=compute_{each},code=sm_{each}" for each in site.architectures)
        flags["NVCC_APPEND_FLAGS"] += own
    return {name: " ".join(words) for name, words in flags.items() if words}


def shared_files(site: Site, builds: Sequence[BuildCommand]) -> Iterator[tuple[str, str]]:
    saved, stack = site.saved, site.offer.stack
    if saved.pins:
        yield "requirements.txt", requirements_text(saved, site.offer.wanted)
    if edits := [each for each in site.record.edits() if not each.path.startswith(f"{HOME}/")]:
        yield "edits.patch", "".join(ProjectFix(tuple(edits)).patch())
    # An image could not have the machine's own toolkit.
    if site.host.windows or (stack.toolkit and stack.toolkit.folder):
        return
    image = Image(
        conda=(*saved.conda, *(["pip"] if saved.pins else [])),
        has_pins=bool(saved.pins),
        links=toolkit_links(site.host.arch) if stack.toolkit else {},
        variables=site.variables,
        builds=builds,
        build_variables=build_variables(site, has_gpu=False),
    )
    yield "Dockerfile", dockerfile(image)
    made = site.record.made
    outermost = (
        p for p in made if not any(o != p and o[-1] == "/" and p.startswith(o) for o in made)
    )
    yield "Dockerfile.dockerignore", dockerignore([p for p in outermost if not p.startswith(HOME)])
