"""What a repository's requirement files, package metadata and lock files say that it needs."""

import posixpath
import re
from collections.abc import Callable, Iterable
from typing import Literal

from cudafit.catalog.specs import specs
from cudafit.model.manifest import Manifest
from cudafit.model.requirement import normalised
from cudafit.sources.project.manifests import conda, setuptools
from cudafit.sources.project.manifests.listing import Listing, Unparsable, load_toml
from cudafit.sources.project.manifests.locks import read_lock
from cudafit.sources.project.manifests.pixi import read_pixi
from cudafit.sources.project.manifests.poetry import read_pipfile
from cudafit.sources.project.manifests.pyproject import read_pyproject, read_script
from cudafit.sources.project.tree import Tree, is_side
from cudafit.sources.requirements import TooManyRequirements, entries, not_carried

_Kind = Literal["requirements", "metadata", "environment", "lock"]
_FOR_OTHERS = re.compile(r"(?i)dev|test|doc|lint|cpu|mac|rocm|optional|extra|build|\bci\b")
_MOST_SCRIPTS, _DEEPEST_YAML = 20, 1


def read_manifests(tree: Tree, scripts: Iterable[str] = ()) -> list[Manifest]:
    """`scripts` are the Python files that have inline metadata."""
    setups = [path for path in tree.of("python") if f"/{path.lower()}".endswith("/setup.py")]
    near = (path for path in tree.of("yaml") if path.count("/") <= _DEEPEST_YAML)
    environments = [p for p in near if conda.is_environment(tree.host.text(tree.full(p)) or "")]
    manifests = []
    for path in (*tree.of("listing"), *environments, *setups, *[*scripts][:_MOST_SCRIPTS]):
        listing = Listing(tree, path)
        try:
            found = read_manifest(listing)
        except (Unparsable, TooManyRequirements) as error:
            tree.skip(path, f"{error}, so its requirements are not known", _may_matter(listing))
            continue
        if (
            found.name
            or found.indexes
            or found.unlisted
            or any(c.dependencies for c in found.choices)
        ):
            manifests.append(found)
    return manifests


def read_manifest(listing: Listing) -> Manifest:
    path, name = listing.path, posixpath.basename(listing.path).lower()
    kind, read = _reader(name, listing.text)
    read(listing)
    named = path.rpartition("requirements")[2] if kind == "requirements" else name
    return Manifest(
        path,
        kind,
        tuple(listing.choices),
        listing.installer,
        listing.name and normalised(listing.name),
        tuple(dict.fromkeys(listing.indexes)),
        tuple(dict.fromkeys(listing.unlisted)),
        tuple(dict.fromkeys(map(not_carried, listing.left_out))),
        listing.is_whole,
        frozenset(listing.locked_names),
        tuple(listing.dropped),
        is_side(path) or bool(_FOR_OTHERS.search(f"{named} {name}")),
        tuple(listing.invalid) if kind == "requirements" else (),
    )


def _reader(name: str, text: str) -> tuple[_Kind, Callable[[Listing], None]]:
    by_name: dict[str, tuple[_Kind, Callable[[Listing], None]]] = {
        "setup.py": ("metadata", setuptools.read_setup_py),
        "setup.cfg": ("metadata", setuptools.read_setup_cfg),
        "pipfile": ("environment", read_pipfile),
        "pixi.toml": ("environment", lambda own: read_pixi(own, load_toml(own.text))),
    }
    if name in by_name:
        return by_name[name]
    if name.endswith((".lock", "conda-lock.yml")) or name.startswith("pylock."):
        return "lock", read_lock
    if name.endswith((".yml", ".yaml")):
        return "environment", conda.read_environment
    if name.endswith((".toml", ".py")):
        return "metadata", read_script if name.endswith(".py") else read_pyproject
    if conda.is_conda_list(text):
        return "environment", conda.read_conda_list
    return "requirements", lambda own: own.offer(own.numbered(entries(own.text)))


def _may_matter(listing: Listing) -> bool:
    """Whether it may be the project's way of installing, or seems to pin a GPU package."""
    names = "|".join(spec.name for spec in specs() if spec.has_gpu_code)
    pinned = rf"""(?i)(?:{names}|cuda)[\w-]{{0,20}} ?[=<~]=? ?["'^]{{0,2}}\d"""
    is_named = "/" not in listing.path and re.search(rf"(?i){names}", listing.text)
    return bool(is_named or re.search(pinned, listing.text))
