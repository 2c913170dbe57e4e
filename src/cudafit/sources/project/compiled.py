"""Which C++ and CUDA files the project's build compiles. In doubt, a file is compiled."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.statements import blanked
from cudafit.sources.project.tree import Tree, is_side

HEADERS = (".h", ".hpp", ".cuh")
_MOST_BUILD_FILES = 400
_SOURCE = re.compile(r"\.(?:cu|cpp|cc|cxx|c|o)\b")
_TAKES_ALL = re.compile(
    r"(?i)\*[\w/]{0,80}\.[{\[]?c|glob\b|glob_recurse|aux_source_directory|listdir|os\.walk|\bfind "
)


class CompiledFiles:
    """`scripts` are the Python files that may compile something."""

    def __init__(self, tree: Tree, includes: Mapping[str, list[str]], scripts: Iterable[str]):
        paths = [*tree.of("make", "cmake"), *scripts, *tree.of("shell", "batch")]
        words: set[str] = set()
        whole_folders, self._texts = set(), []
        for path in [path for path in paths if not is_side(path)][:_MOST_BUILD_FILES]:
            text = blanked(text_again(tree, path), "python" if path.endswith(".py") else "shell")
            self._texts.append(text)
            if _SOURCE.search(text):
                words.update(re.findall(r"[\w-]+", text))
                if _TAKES_ALL.search(text):
                    whole_folders.add(path[: path.rfind("/") + 1])
        folders = tuple(whole_folders)
        by_name = defaultdict(list)
        for path in includes:
            by_name[path.rpartition("/")[2]].append(path)
        waiting = [
            path
            for name, own in by_name.items()
            for path in own
            if not name.endswith(HEADERS)
            and (name.partition(".")[0] in words or path.startswith(folders))
        ]
        self.named = frozenset(waiting)
        """The sources that some build file names."""
        self.paths = set(waiting or includes)
        """Every file, if no build file is seen to name any."""
        while waiting:
            for name in includes[waiting.pop()]:
                new = [p for p in by_name.pop(name.rpartition("/")[2], ()) if p not in self.paths]
                self.paths.update(new)
                waiting += new

    def is_defined_by_flag(self, name: str) -> bool:
        return any(re.search(rf"""(?:-D *|\(["']){re.escape(name)}\b""", t) for t in self._texts)
