"""Which of a project's build files are to be run."""

import posixpath
import re
from collections.abc import Sequence

from cudafit.catalog.specs import frameworks, spec_of
from cudafit.model.project import Project
from cudafit.sources.project.build_files import COMPILES_CPP_AS_CUDA
from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.statements import blanked
from cudafit.sources.project.tree import Tree, is_side

_FOR_GPU = re.compile(r"(?i)cuda|nvcc|\.cu\b")
_EXTENSION = re.compile(r"Extension\s*\(|\bcythonize\s*\(")
_INSTALLS_ELSEWHERE = re.compile(
    r"\bsudo |\b(?:apt|apt-get|yum|dnf|conda|mamba) (?:-\S+ )*(?:install|create)"
)
_NAMED_FOR_BUILDING = re.compile("build|make|compile|install|setup|develop|init")
_MOST_BUILDS = 20


def installs_elsewhere(tree: Tree, script: str) -> bool:
    return bool(_INSTALLS_ELSEWHERE.search(blanked(text_again(tree, script), "shell")))


def builders_of(tree: Tree, project: Project) -> dict[str, bool]:
    """In the order in which they run, each with whether it compiles kernels."""
    if not project.compiles:
        return {}
    usable = [each for each in project.builders if not each.endswith((".bat", ".cmd", ".ps1"))]
    named = {line.builder for line in project.build_lines}
    scripts = (each for each in usable if each.endswith(".sh") and each not in named)
    unsafe = {each for each in scripts if installs_elsewhere(tree, each)}
    usable = [each for each in usable if each not in unsafe]
    unbuilt = tuple(for_second_framework(tree, project))
    texts = {path: text_again(tree, path) for path in usable if not path.startswith(unbuilt)}
    found = {line.builder: False for line in project.build_lines if line.builder in texts}
    kernels = [path for path in tree.of("cuda") if not is_side(path)]
    # Such a build file stands in for its kernels, which are in no .cu file.
    for kernel in kernels or [p for p in texts if COMPILES_CPP_AS_CUDA.search(texts[p])]:
        above = [path for path in texts if kernel.startswith(home_of(path))]
        above = [
            path for path in above if _FOR_GPU.search(texts[path]) or _starts_another(path, texts)
        ]
        # A binding may take its kernels from a folder beside it.
        naming = re.compile(rf"\b{re.escape(posixpath.basename(kernel))}\b")
        above = above or [path for path in texts if naming.search(texts[path])]
        above.sort(key=lambda path: (-path.count("/"), path not in found, _rank(path)))
        stated = next((path for path in above if path in found), None)
        outermost = _outermost(above, texts) if above else None
        if stated and outermost and stated.count("/") >= outermost.count("/"):
            found[stated] = True
        elif outermost and len(found) < _MOST_BUILDS:
            found[outermost] = True
    for path, text in texts.items():
        is_extension = path.endswith("/setup.py") and _EXTENSION.search(text) and not is_side(path)
        is_started = any(_names_folder(texts[each], path) for each in found if _is_script(each))
        is_started |= any(home_of(each) == home_of(path) for each in found)
        if is_extension and not is_started and len(found) < _MOST_BUILDS:
            found[path] = False
    return found


def for_second_framework(tree: Tree, project: Project) -> list[str]:
    """The folders, each with its slash, of bindings for a framework other than the main one."""
    main = spec_of(project.frameworks[0]).import_name if project.frameworks else None
    others = [spec.import_name for spec in frameworks() if main and spec.import_name != main]
    texts = {path: text_again(tree, path) for path in project.builders if "/" in path and others}

    def naming(names: Sequence[str | None]) -> set[str]:
        pattern = re.compile(rf"(?i)\b(?:{'|'.join(filter(None, names))})\b")
        return {home_of(path) for path, text in texts.items() if pattern.search(text)}

    return sorted(naming(others) - naming([main]))


def _is_script(builder: str) -> bool:
    return not builder.endswith("CMakeLists.txt")


def _outermost(above: list[str], texts: dict[str, str]) -> str:
    """Of the build files above a kernel, nearest first, the one that starts the others."""
    chosen = above[0]
    for path in above[1:]:
        is_cmake = path.endswith("CMakeLists.txt") and chosen.endswith("CMakeLists.txt")
        if home_of(path) != home_of(chosen) and (is_cmake or _names_folder(texts[path], chosen)):
            chosen = path
    return chosen


def home_of(builder: str) -> str:
    return builder[: builder.rfind("/") + 1]


def _names_folder(text: str, builder: str) -> bool:
    return posixpath.basename(posixpath.dirname(builder)) in re.findall(r"[\w.-]+", text)


def _starts_another(path: str, texts: dict[str, str]) -> bool:
    return path.endswith(".sh") and bool(re.search(r"setup\.py|\bc?make\b", texts[path]))


def _rank(builder: str) -> int:
    """In one folder, a script or a setup.py usually starts the others."""
    name = posixpath.basename(builder).lower()
    if name.endswith(".sh"):
        # Any other may well go on to run tests or benchmarks.
        return 0 if _NAMED_FOR_BUILDING.search(name) else 4
    return {"setup.py": 1, "cmakelists.txt": 3}.get(name, 2)
