"""Holds a fix that the catalog's messages spell out against the GPU and driver of the text."""

import re
import shlex

from msgspec.structs import replace

from cudafit.api.remedies import builds
from cudafit.api.remedies.assumptions import target_of
from cudafit.api.remedies.case import Case
from cudafit.catalog.lookup import Release, has_builds
from cudafit.catalog.specs import family_name, spec_of
from cudafit.model.action import Fix
from cudafit.model.requirement import Requirement, parse_requirement
from cudafit.model.version import Version
from cudafit.resolve.search import fitting

_INDEX_FOR_A_CUDA = re.compile(r"/whl/cu(\d\d)(\d)\b")


def suited_to_machine(case: Case, fix: Fix) -> Fix:
    """A row names one build of a framework for everyone, which this machine may not run."""
    machine = case.env.machine
    if machine.jetson or not machine.gpus:
        return fix
    for command in fix.commands:
        wanted = requirements_in(command)
        framework = next((each for each in wanted if spec_of(each.name).kind == "framework"), None)
        index = _INDEX_FOR_A_CUDA.search(command)
        cuda = Version(".".join(index.groups())) if index else None
        if framework and (framework.specifier or cuda) and not _runs(case, framework, cuda):
            return _instead(case, fix, framework, wanted)
    return fix


def requirements_in(command: str) -> list[Requirement]:
    arguments = command.partition(" pip install ")[2]
    words = shlex.split(arguments) if "$(" not in arguments else []
    return [*filter(None, (parse_requirement(word) for word in words if "/" not in word))]


def _runs(case: Case, framework: Requirement, cuda: Version | None) -> bool:
    def is_other(release: Release) -> bool:
        is_own = family_name(release.name) == family_name(framework.name)
        return is_own and not (release.cuda == cuda if cuda else release.is_on_pypi)

    request = [Requirement(framework.name, framework.specifier)]
    target = target_of(case)[0]._replace(python=None)
    solution = fitting(request, target, {}, is_other)
    return bool(solution and all(each.release for each in solution.choices))


def _instead(case: Case, fix: Fix, framework: Requirement, wanted: list[Requirement]) -> Fix:
    pin, gpu = f"{framework.name}{framework.specifier}", (case.env.machine.gpus or ())[0].name
    others = [each for each in wanted if not has_builds(each.name)]
    if planned := builds.pinned(case, pin, with_companions=True, beside=others):
        return replace(planned, summary=f"{planned.summary}, which runs on the {gpu}")
    summary = (
        f"{pin} would mend this, but none of its builds runs on the {gpu} with this driver; in "
        "the project's folder, this looks for a release that does, and ports the code to it"
    )
    return Fix(summary, ("cudafit setup .",))
