"""Whether the C++ standard that a build asks for is one that its headers accept."""

from collections.abc import Iterator

from cudafit.catalog.facts import CxxStandard, rows_for
from cudafit.compat.toolkit import toolkit_to_use
from cudafit.model.action import EditFile, Fix
from cudafit.model.api_use import TOOLKIT
from cudafit.model.environment import Environment
from cudafit.model.problem import Description
from cudafit.model.project import Project, StandardFlag
from cudafit.rules.phrases import declared, listed
from cudafit.rules.project.artifacts import BuildProblem

_MOST_SHOWN = 6


class StandardTooOld(BuildProblem, frozen=True):
    flags: tuple[StandardFlag, ...]
    version: str
    row: CxxStandard
    code, confidence = "toolkit-mismatch", "likely"

    def describe(self, env: Environment) -> Description:
        first, least = self.flags[0], self.row.least
        name = f"{'CUDA' if first.package == TOOLKIT else first.package} {self.version}"
        places = [*dict.fromkeys(flag.location for flag in self.flags)]
        facts = [at.fact(f"sets {at.text}", n >= _MOST_SHOWN) for n, at in enumerate(places)]
        facts.append(first.included.fact(f"includes {first.included.text}"))
        facts.append(declared(f"In {name} that header needs C++{least} or later."))
        facts.append(declared(f"Source: {self.row.source}.", detail=True))
        edits = tuple(EditFile(at.path, at.line) for at in places)
        where = listed(places) if len(places) <= 2 else f"those {len(places)} lines"
        fix = f"run this again with --fix, to ask for C++{least} in {where}"
        if env.project and env.project.typed_build:
            fix = f"give that command `-std=c++{least}`"
        return Description(
            f"the build asks for an older C++ than the headers of {name} accept",
            facts,
            f"So the compiler stops at an #error that asks for C++{least}.",
            [Fix(fix, (), edits)],
        )


def old_standards(env: Environment, project: Project) -> Iterator[StandardTooOld]:
    """The one with the newest standard comes first, and a flag is named only once."""
    found = []
    for package in dict.fromkeys(flag.package for flag in project.standards):
        version = _version_of(env, package)
        for row in rows_for(CxxStandard, package, version) if version else ():
            found.append((row, version))
    named: set[tuple[str, int]] = set()
    for row, version in sorted(found, key=lambda pair: -pair[0].least):
        own = (flag for flag in project.standards if flag.package == row.package)
        old = (flag for flag in own if flag.standard < row.least)
        if flags := tuple(flag for flag in old if (flag.location.path, flag.start) not in named):
            named.update((flag.location.path, flag.start) for flag in flags)
            yield StandardTooOld(flags, version, row)


def _version_of(env: Environment, package: str) -> str:
    if package == TOOLKIT:
        cuda = toolkit_to_use(env)
        return str(cuda.cut(2)) if cuda else ""
    # Microsoft's compiler ignores gcc's flags.
    framework = env.framework(package) if env.machine.os != "windows" else None
    return framework[0].version if framework else ""
