"""A quick first reading of each source file: what it imports, and what it seems to use."""

import re
from collections import Counter
from functools import cache

from cudafit.catalog.facts import calls_with_faults
from cudafit.catalog.libraries import changed_behaviour, gpu_calls
from cudafit.catalog.specs import PackageSpec, SecondImplementation, spec_of, specs
from cudafit.model.evidence import Location
from cudafit.sources.project import native_names, python_2, python_names
from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.imports import Name
from cudafit.sources.project.reach import PythonFile
from cudafit.sources.project.tree import Tree, line_at

_COMPILED_MODULE = re.compile(r"PYBIND11_MODULE\(\s*(\w+)")


@cache
def _packages_of(modules: frozenset[str]) -> tuple[frozenset[str], list[str], list[PackageSpec]]:
    """All of them; those whose importers are counted; those of which one has a second copy."""
    own = frozenset(python_names.followed_modules()[module] for module in modules)
    with_two = [
        spec
        for spec in specs()
        if (second := spec.second_implementation)
        and (spec.name in own or any(each.partition(".")[0] in modules for each in second.modules))
    ]
    return own, [name for name in sorted(own) if spec_of(name).import_name], with_two


@cache
def _watched_calls() -> tuple[str, ...]:
    signs = (row.sign for row in changed_behaviour() if row.sign)
    return (*(row.call for row in gpu_calls()), *calls_with_faults(), *signs)


def _may_compile(text: str, names: list[Name]) -> bool:
    return "source" in text or any("extension" in name.full for name in names)


class Usage:
    """Which of these files count is decided once all have been read."""

    def __init__(self) -> None:
        self.importers: Counter[str] = Counter()
        """How many files import each framework, and each package that goes with one."""
        self.files: dict[str, PythonFile] = {}
        self.packages: dict[str, frozenset[str]] = {}
        """For each Python file, those that it imports of the packages that are followed."""
        self.python_names: dict[str, set[str]] = {}
        self.native_names: dict[str, set[str]] = {}
        """These two hold the names that each file seems to use."""
        self.restored: set[str] = set()
        """The Python names that the project assigns to."""
        self.asking_versions: list[str] = []
        self.calling_gpu: list[str] = []
        """The files that seem to call a function that only some GPUs or builds run."""
        self.python_2: list[str] = []
        self.includes: dict[str, list[str]] = {}
        self.listing_sources: list[str] = []
        """The Python files that may compile something."""
        self.compiled_modules: set[str] = set()
        self._notebooks: dict[str, str] = {}
        self._taken_from: dict[str, tuple[str, Location]] = {}
        """Where classes are first taken from each implementation of a package."""

    def mixed_implementations(self) -> tuple[tuple[str, Location], ...]:
        return tuple(self._taken_from.values()) if len(self._taken_from) > 1 else ()

    def text(self, tree: Tree, path: str) -> str:
        """Of a file that seems to matter."""
        return self._notebooks.get(path) or text_again(tree, path)

    def python(self, path: str, text: str) -> None:
        if not path.endswith((".py", ".pyx", ".ipynb")):
            self.listing_sources.append(path)
            return
        self.files[path] = file = PythonFile.of(text)
        if python_2.seems_old(path, text):
            self.python_2.append(path)
        names = python_names.followed(file.imports)
        if path.endswith(("setup.py", "build.py")) or (names and _may_compile(text, names)):
            self.listing_sources.append(path)
        seeming = python_names.seeming_names(text, names) if names else set()
        has_sys = "sys" in [name.full for each in file.imports for name in each.names]
        if seeming or (has_sys and "sys.modules" in text) or (names and "setattr(" in text):
            self.restored.update(python_names.defined_names(text, names))
        if not names:
            return
        modules = frozenset(name.full.partition(".")[0] for name in names)
        self.packages[path], counted, with_two = _packages_of(modules)
        for name in counted:
            self.importers[name] += 1
        if seeming:
            self.python_names[path] = seeming
        if any(call in text for call in _watched_calls()):
            self.calling_gpu.append(path)
        if asks := "__version__" in text:
            self.asking_versions.append(path)
        if (seeming or asks) and path.endswith(".ipynb"):
            self._notebooks[path] = text
        for spec in with_two if len(self._taken_from) < 2 else ():
            if spec.second_implementation and spec.name in text:
                self._implementations(path, text, spec, spec.second_implementation)

    def native(self, path: str, text: str) -> None:
        self.includes[path] = native_names.includes_in(text)
        if "PYBIND11_MODULE" in text:
            self.compiled_modules.update(_COMPILED_MODULE.findall(text))
        if seeming := native_names.seeming_names(text, self.includes[path]):
            self.native_names[path] = seeming

    def _implementations(
        self, path: str, text: str, spec: PackageSpec, second: SecondImplementation
    ) -> None:
        classes = rf"(?:\.| import .*\b)(?:{'|'.join(second.classes)})\b"
        inside = "|".join(map(re.escape, second.modules))
        patterns = {spec.name: rf"(?m)^(?:from|import) {spec.import_name}{classes}"}
        patterns[second.modules[0]] = rf"(?m)^[^#\n'\"]*?\b(?:{inside}){classes}"
        for name, pattern in patterns.items():
            seems = name == spec.name or any(module in text for module in second.modules)
            if name not in self._taken_from and seems and (found := re.search(pattern, text)):
                location = Location(path, line_at(text, found.start()), name)
                self._taken_from[name] = spec.name, location
