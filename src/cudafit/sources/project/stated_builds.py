"""The nvcc lines of a README, in a project that has no build file for its kernels."""

import posixpath
import shlex
from typing import NamedTuple

from cudafit.model.evidence import Location
from cudafit.model.project import ArchFlagGroup
from cudafit.sources.project.build_lines import placed_commands
from cudafit.sources.project.builds import read_settings
from cudafit.sources.project.tree import Tree, is_side


class StatedBuild(NamedTuple):
    line: Location
    flag_groups: tuple[ArchFlagGroup, ...]
    default_target: Location | None


def stated_build(tree: Tree) -> StatedBuild | None:
    """By the first line that compiles one of the project's own files."""
    kernels = {posixpath.basename(path) for path in tree.of("cuda") if not is_side(path)}
    for at, _, words, _ in placed_commands(tree) if kernels else ():
        names = [*map(posixpath.basename, words)]
        if names[0] == "nvcc" and kernels.intersection(names):
            script = "\n" * ((at.line or 1) - 1) + shlex.join(words)
            groups = tuple(read_settings(at.path, script, "shell").flag_groups)
            is_named = any("arch" in word or "code" in word for word in words if word[:1] == "-")
            # A name such as sm_XX is for the reader to fill in.
            if is_named and not groups:
                return None
            return StatedBuild(at, groups, None if is_named else at)
    return None
