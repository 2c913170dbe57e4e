"""Modules that the code imports, and that the project's own way of installing does not bring."""

from collections.abc import Collection
from typing import ClassVar

from cudafit.catalog.messages import distribution_of
from cudafit.catalog.modules import with_requirements
from cudafit.catalog.specs import spec_of
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Gap, Location
from cudafit.model.manifest import MACHINE, Installation, Installer
from cudafit.model.problem import Confidence, Description, Problem, Severity
from cudafit.model.project import Project
from cudafit.rules.phrases import listed
from cudafit.rules.project.code import ProgramProblem

_MOST_SHOWN = 6
_ADDS: dict[Installer, str] = {
    "uv": "uv add",
    "poetry": "poetry add",
    "pdm": "pdm add",
    "pipenv": "pipenv install",
    "pixi": "pixi add --pypi",
}


class ImportsNotListed(ProgramProblem, frozen=True):
    modules: tuple[Location, ...]
    installer: Installer
    code = "wrong-environment"
    severity: ClassVar[Severity] = "note"
    confidence: ClassVar[Confidence] = "possible"
    effect: ClassVar[str] = "So each such import fails, unless another package brings it."

    def describe(self, env: Environment) -> Description:
        names = {each.text: distribution_of(each.text) for each in self.modules}
        known = [*dict.fromkeys(filter(None, names.values()))]
        numbered = enumerate(self.modules)
        facts = [each.fact(f"imports {each.text}", i >= _MOST_SHOWN) for i, each in numbered]
        fixes = []
        if known and self.installer in _ADDS:
            command = " ".join([_ADDS[self.installer], *known])
            fixes.append(Fix(f"in the project's folder, add {listed(known)}", (command,)))
        elif known:
            fixes.append(Fix(f"also install {listed(known)}"))
        if strange := [module for module, name in names.items() if not name]:
            text = f"find out which package has {listed(strange)}; its name may be another"
            fixes.append(Fix(text))
        shown = [*names][:_MOST_SHOWN] + ["others"] * (len(names) > _MOST_SHOWN)
        return Description(
            f"the code imports {listed(shown)}, which its install does not list",
            facts,
            self.effect,
            fixes,
        )


class ImportsNotInstalled(ImportsNotListed, frozen=True):
    severity, confidence = "error", "likely"
    effect = "No other package brings any of that, so the program stops as it starts."


def _is_the_readers(module: str, way: Installation) -> bool:
    """A project may leave its framework to the reader, and the plan then installs it."""
    spec = spec_of(distribution_of(module))
    stated = {d.name for d in way.choices[0].dependencies if d.origin in ("listed", "locked")}
    comes_with_it = spec.released_with_framework and spec.builds_on not in stated
    return spec.has_gpu_code and (comes_with_it or not spec.builds_on)


def _has_no_list(way: Installation) -> bool:
    """Prose that names a version is no list, so the reader installs what the code imports."""
    own = (each for each in way.choices[0].dependencies if each.name not in MACHINE)
    return way.manifest is None and all(each.origin == "described" for each in own)


def _is_plain(module: str) -> bool:
    """A README often has steps of its own for a package with GPU code."""
    return bool(name := distribution_of(module)) and not spec_of(name).has_gpu_code


def unlisted_imports(
    project: Project, way: Installation, brought: Collection[str | None]
) -> tuple[list[Problem], list[Gap]]:
    """Only a module that most entry points need bears on the verdict."""
    imported = (*(each.text for each in way.unnamed_imports), *project.imports)
    readers = (each for each in imported if _is_the_readers(each, way))
    with_those = with_requirements(filter(None, map(distribution_of, readers)))
    unlisted = [each for each in way.unnamed_imports if each.text not in brought]
    central = [
        each
        for each in unlisted
        if each.text in project.central_modules
        and not _is_the_readers(each.text, way)
        and distribution_of(each.text) not in with_those
        and not (_has_no_list(way) and _is_plain(each.text))
    ]
    absent = [each for each in central if way.is_closed and _is_plain(each.text)]
    rest = [each for each in unlisted if each not in absent]
    problems: list[Problem] = []
    if absent:
        problems.append(ImportsNotInstalled(tuple(absent), way.installer))
    if rest:
        problems.append(ImportsNotListed(tuple(rest), way.installer))
    if absent or not central:
        return problems, []
    names = listed(each.text for each in central[:_MOST_SHOWN])
    text = f"The program cannot start without {names}, which {way.path} is not seen to install."
    return problems, [Gap(text, "program")]
