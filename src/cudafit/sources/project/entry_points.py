"""The Python files that a user of the project runs or imports."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from cudafit.sources.project.tree import Tree, is_side

_MOST_READ = 200
_MOST_NAMESAKES = 20
_FILE = re.compile(r"(?<![\w./-])[\w./-]+\.(?:py|ipynb)\b")
_MODULE = re.compile(r" -m[ \t]+([\w.]+)")
_IMPORTED = re.compile(r"(?m)^[ \t>]*(?:from|import)[ \t]+([\w.]+)")
_CONSOLE_SCRIPT = re.compile(r"""=\s*["']?([\w.]+):\w""")
_USUAL_NAME = re.compile(
    r"(?:main|train|run|app|demo|infer|predict|eval|serve|sample|generate|launch|webui|cli)"
    r"(?!.*(?:old|legacy|backup|bak\b|py2))[^/]*\.py"
)
_INSTALLS = ("setup.py", "setup.cfg", "pyproject.toml")


def text_again(tree: Tree, path: str) -> str:
    """The first reading has already named any fault of the file."""
    count = len(tree.gaps)
    text = tree.text(path)
    del tree.gaps[count:]
    return text


def _shallowest(paths: Iterable[str]) -> list[str]:
    depths = {path: path.count("/") for path in paths if not is_side(path)}
    least = min(depths.values(), default=0)
    return sorted(path for path, depth in depths.items() if depth == least)


class EntryPoints:
    def __init__(self, tree: Tree, files: Collection[str]) -> None:
        self._tree, self._files = tree, files
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in files:
            self._by_name[path.rpartition("/")[2]].append(path)
        readmes = _shallowest(tree.of("readme"))
        self.documented = set(self._named_in(readmes))
        """Those that the README names."""
        self.builds = set(self._by_name["setup.py"])
        listings = (*tree.of("listing"), *self.builds)
        manifests = _shallowest(path for path in listings if path.endswith(_INSTALLS))
        # What lies deeper belongs to some part, such as a demo or a data set's preparation.
        scripts = (p for p in tree.of("shell", "batch", "make", "docker") if p.count("/") < 2)
        if self.documented:
            # A folder with its own README and requirements is a project of its own.
            lists = (p for p in tree.of("listing") if p.endswith("/requirements.txt"))
            apart = {*map(posixpath.dirname, lists)} & {*map(posixpath.dirname, tree.of("readme"))}
            scripts = (p for p in scripts if posixpath.dirname(p) not in apart)
        mains = (p for p in self._by_name["__main__.py"] if p.removeprefix("src/").count("/") < 2)
        self.programs = {
            *self.documented,
            *self._named_in(scripts),
            *self._named_in(manifests, _CONSOLE_SCRIPT),
            *mains,
            *filter(_USUAL_NAME.fullmatch, files),
        } - self.builds
        """Those that are run."""
        self.shown = set(self._named_in(readmes, _IMPORTED))
        """Those that the README's examples import."""
        self.modules = set(self._public_modules({posixpath.dirname(path) for path in manifests}))
        """Those that the users of an installed package may import."""

    def _named_in(self, paths: Iterable[str], modules: re.Pattern[str] = _MODULE) -> Iterator[str]:
        for path in [path for path in paths if not is_side(path)][:_MOST_READ]:
            text = text_again(self._tree, path)
            names = set(_FILE.findall(text)) if modules is _MODULE else set()
            for module in set(modules.findall(text)):
                stem = module.replace(".", "/")
                ends = (f"{stem}.py", f"{stem}/__init__.py")
                names.update(f"/{end}" if "." not in module else end for end in ends)
            for name in names:
                yield from self._called(name, posixpath.dirname(path))

    def _called(self, name: str, folder: str) -> list[str]:
        """The command may follow a `cd`, so failing all else the end of a path is enough."""
        for start in (folder, "", "src"):
            if (path := posixpath.normpath(f"{start}/{name}").lstrip("/")) in self._files:
                return [path]
        namesakes = self._by_name.get(name.rpartition("/")[2], [])
        if len(namesakes) > _MOST_NAMESAKES:
            return []
        tail = "/" + name.lstrip("./")
        return [
            path for path in namesakes if f"/{path}".endswith(tail) or tail.endswith(f"/{path}")
        ]

    def _public_modules(self, roots: set[str]) -> Iterator[str]:
        """Each package beside a manifest, with the modules and packages directly in it."""
        roots |= {posixpath.join(root, each) for root in roots for each in ("src", "python", "lib")}
        folders = map(posixpath.dirname, self._by_name["__init__.py"])
        packages = {folder for folder in folders if posixpath.dirname(folder) in roots}
        for path in self._files if packages else ():
            module = path.removesuffix("/__init__.py")
            if module in packages or module.rpartition("/")[0] in packages:
                yield path
