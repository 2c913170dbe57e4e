"""Collects what a repository's build files and scripts set."""

import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.catalog.specs import spec_of, specs
from cudafit.model.evidence import Location
from cudafit.model.project import ArchFlagGroup, BuildLine, NvccSearch, Project, Switch
from cudafit.sources.project.build_lines import read_build_lines
from cudafit.sources.project.builds import Settings, read_settings
from cudafit.sources.project.defaults import default_target, has_device_code, required_packages
from cudafit.sources.project.flags import is_too_much
from cudafit.sources.project.headers import Headers
from cudafit.sources.project.includes import Unit
from cudafit.sources.project.nvcc_search import read_search
from cudafit.sources.project.outputs import Outputs
from cudafit.sources.project.plain_builds import plain_build
from cudafit.sources.project.run_time_builds import RunTimeBuild, run_time_builds
from cudafit.sources.project.scripts import Scripts
from cudafit.sources.project.stated_builds import stated_build
from cudafit.sources.project.statements import blanked
from cudafit.sources.project.switches import given, may_have_switch, read_switches
from cudafit.sources.project.tree import Tree, is_aside, is_side, line_at

SCRIPTS = ("shell", "batch", "make", "cmake", "docker")
_BUILDER = re.compile(
    r"(?i)(?:gnu)?makefile|cmakelists\.txt|setup\.py|.*(?:make|build|compile).*\.(?:sh|bat|cmd|ps1)"
)
_COMPILES = re.compile(r"nvcc|NVCC|CXX|build_ext|\.sh\b|\.c|cmake|MAKE|(?m:^include )")
COMPILES_CPP_AS_CUDA = re.compile(r"(?m)^[^#\n]*(?:\bLANGUAGE CUDA\b|\s-x[ =]cu\b)")
_OF_CUDA = re.compile(r"(?i)cuda|nvcc|\.cu\b")
_BUILD_WORDS = ("arch=", "-arch", "CUDA_ARCH", "CAPABILITIES", "CXX11_ABI=", "-architecture")
_SETS_HOME = re.compile(r"""\bCUDA_(?:HOME|PATH)(?:=|["']\]\s*=[^=])""")
_STARTS_PROGRAMS = re.compile(r"(?i)env|subprocess|popen|system|\brun\(|\bcall\(")
_MOST_DEVICE_SETTINGS = 50


def _without_advice(groups: list[ArchFlagGroup], text: str) -> list[ArchFlagGroup]:
    """A variable that stands only in a string of a module that starts nothing is in a message."""
    code = blanked(text, "python-code")
    if _STARTS_PROGRAMS.search(code):
        return groups
    return [each for each in groups if each.setting == "nvcc" or each.setting in code]


class BuildFiles:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._settings = Settings([], [], [], [])
        self._builders: dict[str, str] = {}
        self._scripts: dict[str, tuple[str, str]] = {}
        """The language and text of each. They are read last, since one may include another."""
        self._headers = Headers()
        self._run_time_builds: list[RunTimeBuild] = []
        self.languages: dict[str, str] = {}
        """Of each file that has flags."""
        self.outputs = Outputs()

    def read(self, path: str, kind: str, text: str, side: bool) -> None:
        tree, name = self._tree, path.rpartition("/")[2]
        if kind in (*SCRIPTS, "python"):
            self.outputs.read(path, text, kind)
        builds = kind != "native" and _BUILDER.fullmatch(name)
        chores = builds and "makefile" in name.lower() and not _COMPILES.search(text)
        if builds and not (chores or is_aside(path)):
            self._builders[path] = text
        if kind == "native":
            self._headers.read(path, text)
        elif kind in ("python", "notebook") and not side:
            self._run_time_builds += run_time_builds(path, text)
        if not (builds or kind in SCRIPTS or self._may_set(kind, name, text)):
            return
        if kind != "notebook" and is_too_much(text):
            tree.skip(path, "it names GPU targets over 400 times, or in over 256 KB")
        elif kind in SCRIPTS:
            self._scripts[path] = kind, text
        else:
            language = "python" if kind == "notebook" else kind
            found = read_settings(path, text, language)
            if kind == "python" and found.flag_groups and not builds:
                found = found._replace(flag_groups=_without_advice(found.flag_groups, text))
            stated = any(flag_group.flags for flag_group in found.flag_groups)
            if found.flag_groups and kind != "notebook" and (stated or builds):
                self.languages[path] = language
                self._settings.flag_groups.extend(found.flag_groups)
            self._keep(found)

    def project(self) -> Project:
        """With only what bears on its build. It is asked for once, after every file is read."""
        scripts = Scripts(self._tree, self._scripts, self._builders)
        self.languages.update(scripts.languages)
        self._settings.flag_groups[:0] = scripts.flag_groups
        for found in scripts.settings:
            self._keep(found)
        tree, settings = self._tree, self._settings
        has_kernels = any(not is_side(path) for path in tree.of("cuda"))
        has_kernels = has_kernels or any(map(COMPILES_CPP_AS_CUDA.search, self._builders.values()))
        at_run_time = [
            each for each in self._run_time_builds if each.names_gpu_source or has_kernels
        ]
        flag_groups = list(self._flag_groups(at_run_time))
        for_gpu = [path for path in self._builders if self._may_compile_kernels(path)]
        compiles = (has_kernels and bool(for_gpu)) or bool(at_run_time)
        stated = (each for each in flag_groups if each.setting == "nvcc" and each.flags)
        compiles |= any(each.role == "main" and not is_side(each.path) for each in stated)
        by_readme = None if compiles else stated_build(tree)
        plain = None if compiles or by_readme or self._builders else plain_build(tree)
        by_readme = by_readme or plain
        flag_groups += by_readme.flag_groups if by_readme else ()
        lines = read_build_lines(tree, self._builders) if compiles else []
        spare = self._beside_extensions()
        lines = [line for line in lines if line.builder not in spare]
        main = self._main_builder(lines, [p for p in for_gpu or self._builders if p not in spare])
        unit = scripts.unit(main) if main and compiles else None
        own_lines = [line for line in lines if line.builder == main]
        # A framework gives its extensions their flags.
        is_plain = not (at_run_time or any(self._extensions()))
        default = default_target(unit, own_lines) if unit and is_plain else None
        if by_readme:
            compiles, main, default = True, None, by_readme.default_target
        return Project(
            name=tree.host.name(tree.root) or "project",
            compiles=compiles,
            builders=tuple(self._builders),
            build_lines=tuple(lines),
            templates=tuple(scripts.templates),
            switches=tuple(self._switches(main, unit, lines)) if main and compiles else (),
            run_time_builds=tuple(each.location for each in at_run_time),
            nvcc_search=self._search(unit, at_run_time) if compiles else None,
            headers=self._headers.needed(tree.of("native")) if compiles else (),
            flag_groups=tuple(flag_groups),
            typed_build=by_readme.line if by_readme else None,
            is_built_plainly=plain is not None,
            default_target=default if default and has_device_code(tree) else None,
            required_packages=tuple(required_packages(unit)) if unit else (),
            unbuilt_kernel=None if compiles else next(iter(tree.of("cuda")), None),
            named=tuple(dict.fromkeys(settings.named)),
            abi_flags=tuple(dict.fromkeys(settings.abi_flags)),
            empty_submodules=tuple(self._empty_submodules()),
            device_settings=tuple(dict.fromkeys(settings.devices)),
        )

    def _keep(self, found: Settings) -> None:
        kept = self._settings
        kept.named.extend(each for each in found.named if not is_side(each.location.path))
        kept.abi_flags.extend(each for each in found.abi_flags if not is_side(each.location.path))
        kept.devices.extend(each for each in found.devices if not is_side(each.path))

    def _may_compile_kernels(self, builder: str) -> bool:
        """A repository may hold the same program for several makers' devices, a folder each."""
        folder = builder[: builder.rfind("/") + 1]
        is_above = any(path.startswith(folder) for path in self._tree.of("cuda"))
        return is_above or bool(_OF_CUDA.search(self._builders[builder]))

    def _beside_extensions(self) -> set[str]:
        """Beside a setup.py that compiles by itself, CMake builds a library for C++ programs."""
        scripts = (path for path, text, *_ in self._extensions() if "cmake" not in text.lower())
        return {path.removesuffix("setup.py") + "CMakeLists.txt" for path in scripts}

    def _main_builder(self, lines: list[BuildLine], builders: list[str]) -> str | None:
        """The first that the README starts, or else the topmost."""

        def rank(path: str) -> tuple[int, int]:
            name = posixpath.basename(path).lower()
            kinds = ("setup.py", "makefile", "cmakelists")
            return path.count("/"), next((i for i, own in enumerate(kinds) if own in name), 3)

        usual = sorted((path for path in builders if not is_side(path)), key=rank)
        return next(
            iter([line.builder for line in lines if line.builder in builders] + usual), None
        )

    def _switches(
        self, builder: str, unit: Unit | None, lines: list[BuildLine]
    ) -> Iterator[Switch]:
        if builder.endswith("setup.py"):
            unit = Unit.of(builder, self._builders[builder], "python")
        if unit and unit.language in ("make", "cmake", "python") and may_have_switch(unit.plain):
            kernels = {posixpath.basename(path).partition(".")[0] for path in self._tree.of("cuda")}
            callers = {p: text for p, text in self._builders.items() if p not in unit.texts}
            yield from (given(each, lines, callers) for each in read_switches(unit, kernels))

    def _search(self, unit: Unit | None, at_run_time: list[RunTimeBuild]) -> NvccSearch | None:
        if unit and (search := read_search(unit)):
            return search
        calls = [Location(p, line_at(t, t.rindex(b)), name) for p, t, b, name in self._extensions()]
        for at in (*calls, *(each.location for each in at_run_time)):
            extensions = spec_of(at.text).extensions
            # A script may set the variables, and only the user's shell is known.
            sets = any(map(_SETS_HOME.search, self._builders.values()))
            if extensions and extensions.nvcc_places and not (sets or is_side(at.path)):
                return NvccSearch(location=at, places=extensions.nvcc_places, framework=at.text)
        return None

    def _may_set(self, kind: str, name: str, text: str) -> bool:
        if kind == "native":
            return name == "cuda_config.h"
        names_cuda, room = "CUDA" in text, len(self._settings.devices) < _MOST_DEVICE_SETTINGS
        if names_cuda and room and "CUDA_VISIBLE_DEVICES" in text:
            return True
        is_about_cuda = names_cuda or "sm_" in text or "nvcc" in text
        return is_about_cuda and any(word in text for word in _BUILD_WORDS)

    def _extensions(self) -> Iterator[tuple[str, str, str, str]]:
        """Each setup.py that calls a framework's builder: path, text, builder and framework."""
        extensible = ((spec.extensions.builder, spec.name) for spec in specs() if spec.extensions)
        builders = {builder: name for builder, name in extensible if builder}
        scripts = (pair for pair in self._builders.items() if pair[0].endswith("setup.py"))
        return (
            (p, text, *each) for p, text in scripts for each in builders.items() if each[0] in text
        )

    def _flag_groups(self, at_run_time: list[RunTimeBuild]) -> Iterator[ArchFlagGroup]:
        by_framework = {posixpath.dirname(call[0]): call for call in self._extensions()}
        for flag_group in self._settings.flag_groups:
            folder, language = posixpath.dirname(flag_group.path), self.languages[flag_group.path]
            unused = folder in by_framework and "cmake" not in by_framework[folder][1].lower()
            # Beside a package that compiles, one in a subfolder is an extra, installed apart.
            unused = unused and language == "cmake"
            unused |= "" in by_framework and flag_group.path.endswith("/setup.py")
            if is_aside(flag_group.path):
                flag_group = replace(flag_group, role="aside")
            elif language == "docker" or unused or is_side(flag_group.path):
                flag_group = replace(flag_group, role="other")
            yield flag_group
        for path, text, builder, framework in by_framework.values():
            if path not in self.languages:
                line = line_at(text, text.rindex(builder))
                group = ArchFlagGroup(path=path, line=line, setting=builder, computed=True)
                yield replace(group, framework=framework)
        for at, call, _ in at_run_time:
            if at.path not in self.languages and posixpath.dirname(at.path) not in by_framework:
                group = ArchFlagGroup(path=at.path, line=at.line or 1, setting=call, computed=True)
                yield replace(group, framework=at.text)

    def _empty_submodules(self) -> Iterator[Location]:
        tree = self._tree
        text = tree.text(".gitmodules") if tree.host.is_file(tree.full(".gitmodules")) else ""
        for found in re.finditer(r"(?m)^[ \t]*path *= *(.*\S)", text):
            tail = "/".join(found[1].split("/")[-2:])
            users = [each for each in self._builders.values() if tail in each]
            fetched = any(map(_fetches_submodules, users))
            if users and not fetched and not tree.host.names(tree.full(found[1])):
                yield Location(".gitmodules", line_at(text, found.start()), found[1])


def _fetches_submodules(text: str) -> bool:
    """A message that tells the reader to do so does not count."""
    starts = (found.start() for found in re.finditer(r"submodule\W+update", text))
    leads = (text[max(start - 80, 0) : start].rpartition("\n")[2] for start in starts)
    return not all(re.search(r"(?i)\b(?:run|running|calling|please|try) ", each) for each in leads)
