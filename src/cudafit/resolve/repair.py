"""The smallest changes of packages that may mend a finding. `fixes` puts them to the test."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.catalog.packages import is_watched, project_of
from cudafit.catalog.releases import Release
from cudafit.catalog.supply import may_be, toolkits_for
from cudafit.model.action import Action, Install, Pin
from cudafit.model.environment import Environment
from cudafit.model.package import Package
from cudafit.model.report import Finding, Fix
from cudafit.model.requirement import needs_of
from cudafit.resolve.drivers import with_newest_driver
from cudafit.resolve.installs import anew, in_place, is_same_build, moved_by
from cudafit.resolve.ranges import joined, witness
from cudafit.resolve.request import Other, Request, Target, Want, in_order
from cudafit.resolve.search import Search, Solution, caps

_BY_ANOTHER_RELEASE = {
    "gpu-too-new",
    "gpu-too-old",
    "driver-too-old",
    "cpu-only-build",
    "abi-mismatch",
    "package-mismatch",
    "no-matching-wheel",
    "cuda-library-missing",
    "cudnn-mismatch",
    "known-bug",
}


def within_all_limits(env: Environment, change: Action) -> Action:
    """A rule asks for the range that one package needs; the others have limits too."""
    if not isinstance(change, Install) or change.packages:
        return change
    watched = [package for package in env.packages if package.build or is_watched(package.name)]
    pins, os = [], env.machine.os or "linux"
    for need in needs_of(tuple(pin.requirement for pin in change.setup.pins)):
        ranges = [caps(each.name, each.version, os).get(need.name, "") for each in watched]
        stated = (
            n for package in watched for n in needs_of(package.requires) if n.name == need.name
        )
        ranges += [n.versions for n in stated if not (n.extra or n.by_python)]
        together = joined([need.versions, *ranges])
        pins.append(Pin(need.name + (together if witness(together) else need.versions)))
    return replace(change, setup=replace(change.setup, pins=tuple(pins)))


def other_releases(env: Environment, finding: Finding) -> Iterator[Fix]:
    subject = env.package(finding.subject or "")
    if subject is None or finding.code not in _BY_ANOTHER_RELEASE:
        return
    if not subject.version or not (env.python.version or env.told):
        return
    installed = _family(env, subject)
    if project_of(subject.name) not in installed or (subject.build and subject.build.local):
        return
    # What hides the GPU or spoils the driver is a finding of its own.
    machine = replace(env.machine.static_facts(), arch=env.machine.arch or "x86_64")
    machine = machine if machine.driver.version else with_newest_driver(machine)
    target = Target(machine, "conda" if env.python.kind == "conda" else "pip", env.python.version)
    request = Request(in_order(map(Want, installed)), tuple(_held_by_others(env, installed)))

    def of_no_help(release: Release) -> bool:
        if not is_same_build(release, subject):
            return False
        brought = any(
            n.name.startswith(("nvidia-", "cuda-")) and not n.extra
            for n in needs_of(subject.requires)
        )
        supplied = release.build is not None and any(
            k.state != "found" for k in release.build.links
        )
        return not (
            finding.code == "package-mismatch"
            or (finding.layer == "libraries" and (brought or supplied))
        )

    def solved(target: Target, usual_index: bool = False) -> Solution | None:
        return Search(
            request, target, installed, lambda r: of_no_help(r) or (usual_index and r.is_elsewhere)
        ).solve()

    # Another Python only if no release suits this one.
    for tried in (target, target._replace(python=None)):
        if nearest := solved(tried):
            break
    else:
        return
    solutions = [nearest]
    # Not every network reaches a maker's own site.
    if any(choice.release.is_elsewhere for choice in moved_by(nearest, installed)):
        solutions += filter(None, [solved(tried, usual_index=True)])
    lacks = (finding.layer, finding.code) == ("libraries", "cuda-library-missing")
    if env.told and lacks and (cuda := machine.cuda):
        # People often prefer another release to another toolkit.
        def for_other_toolkit(release: Release) -> bool:
            links = release.build.links if release.build else ()
            return is_same_build(release, subject) or not any(
                may_be(cuda, each) for each in toolkits_for(links)
            )

        solutions += filter(None, [Search(request, tried, installed, for_other_toolkit).solve()])
    for solution in {each.choices: each for each in solutions}.values():
        yield (
            in_place(env, finding, solution, installed, tried)
            if tried is target
            else anew(solution, tried)
        )


def _family(env: Environment, subject: Package) -> dict[str, Package]:
    """The catalog's projects that must move together: a framework, and what is built on it."""
    build = subject.build
    framework = (build and (build.framework or build.extends)) or project_of(subject.name)
    found: dict[str, Package] = {}
    for package, own in sorted(
        env.builds(), key=lambda pair: not (pair[1].framework and pair[1].uses_gpu)
    ):
        related = framework in (own.framework, own.extends) or package is subject
        if related and (project := project_of(package.name)) and (own.framework or not own.local):
            found.setdefault(project, package)
    return found


def _held_by_others(env: Environment, family: dict[str, Package]) -> Iterator[Other]:
    for package, build in env.gpu_builds():
        if build.framework and project_of(package.name) not in family:
            for need in needs_of(package.requires):
                if need.name.startswith("nvidia-") and not need.extra:
                    yield Other(need.name, need.versions, need.name + need.versions)
