"""The smallest changes of packages that may fix a finding. `fixes` puts them to the rules."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain, product

from msgspec.structs import replace

from cudafit.catalog.lookup import Release, has_builds
from cudafit.catalog.nvidia.wheels import is_nvidia_wheel
from cudafit.catalog.specs import family_name, is_watched, spec_of
from cudafit.compat.libraries import may_be, toolkits_for
from cudafit.model.action import Action, Fix, Install, Setup
from cudafit.model.environment import Environment
from cudafit.model.package import Package
from cudafit.model.ranges import intersect, overlap
from cudafit.model.report import Finding
from cudafit.model.requirement import Requirement
from cudafit.resolve.compiling import with_source_builds
from cudafit.resolve.dependents import releases_of
from cudafit.resolve.drivers import with_newest_driver
from cudafit.resolve.installs import (
    in_place_fix,
    is_same_build,
    joined,
    moved_by,
    new_environment_fix,
)
from cudafit.resolve.pinned import is_too_new
from cudafit.resolve.providers import lacking
from cudafit.resolve.request import Target
from cudafit.resolve.search import fitting
from cudafit.rules.requirements import required_versions, unstated_limits

_BY_ANOTHER_RELEASE = """gpu-too-new gpu-too-old driver-too-old cpu-only-build abi-mismatch
package-mismatch no-matching-wheel cuda-library-missing cudnn-mismatch known-bug""".split()


def within_all_limits(env: Environment, action: Action) -> Action:
    """A rule asks for the range that one package needs, and the others have limits too."""
    if not isinstance(action, Install) or action.packages:
        return action
    watched = [package for package in env.packages if package.build or is_watched(package.name)]
    limits = [unstated_limits(each.name, each.version, env.machine.os) for each in watched]
    limits += [required_versions(env, each) for each in watched]
    pins = []
    for pin in action.setup.pins:
        ranges = [pin.specifier, *(each.get(pin.name, "") for each in limits)]
        pins.append(replace(pin, specifier=intersect(ranges)) if overlap(*ranges) else pin)
    return replace(action, setup=replace(action.setup, pins=tuple(pins)))


def other_releases(env: Environment, finding: Finding) -> Iterator[Fix]:
    subject = env.package(finding.subject or "")
    if subject is None or not subject.version or finding.code not in _BY_ANOTHER_RELEASE:
        return
    if finding.code == "cpu-only-build" and spec_of(subject.name).from_source:
        yield _gpu_build(env, subject)
        return
    installed = _family(env, subject)
    is_known = family_name(subject.name) in installed and (env.python.version or env.is_from_text)
    if not is_known or (subject.build and subject.build.local):
        return
    # Whatever hides the GPU or breaks the driver is a finding of its own.
    machine = replace(env.machine.static_facts(), arch=env.machine.arch or "x86_64")
    machine = machine if machine.driver.version else with_newest_driver(machine)
    target = Target(machine, "conda" if env.python.kind == "conda" else "pip", env.python.version)
    target = target._replace(libraries_beside=env.is_from_text and not machine.container)
    brings_cuda = any(map(is_nvidia_wheel, required_versions(env, subject)))

    def does_not_help(release: Release) -> bool:
        can_get_libraries = finding.layer == "libraries" and (brings_cuda or lacking(release.build))
        may_stay = finding.code == "package-mismatch" or can_get_libraries
        return is_same_build(release, subject) and not may_stay

    def is_excluded(release: Release) -> bool:
        owner = installed.get(family_name(release.name))
        is_condas = owner and owner.installer == "conda" and not release.from_conda
        return does_not_help(release) or bool(is_condas and not is_same_build(release, owner))

    # Another Python only if no release suits this one.
    ways = (target, is_excluded), (target._replace(python=None), does_not_help)
    tries = product(ways, _requests(env, installed, target))
    solved = ((fitting(own[0], way[0], installed, way[1]), way[0], *own) for way, own in tries)
    nearest, tried, request, holders = next((s for s in solved if s[0]), (None, target, [], []))
    if nearest is None:
        return
    solutions = [nearest]
    # Not every network reaches upstream's own site.
    moved = (each.release for each in moved_by(nearest, installed) if each.release)
    if any(not (release.is_on_pypi or release.from_conda) for release in moved):
        found = fitting(request, tried, installed, lambda r: is_excluded(r) or not r.is_on_pypi)
        solutions += [found] if found else []
    if env.is_from_text and finding.code == "cuda-library-missing" and (cuda := machine.cuda):
        # People often prefer another release to another toolkit.
        def needs_other_toolkit(release: Release) -> bool:
            cudas = toolkits_for(release.build.links if release.build else ())
            return is_same_build(release, subject) or not any(may_be(cuda, each) for each in cudas)

        solutions += filter(None, [fitting(request, tried, installed, needs_other_toolkit)])
    for solution in {tuple(c.package for c in each.choices): each for each in solutions}.values():
        if tried is target:
            fix = in_place_fix(env, finding, solution, installed, tried)
            yield reduce(joined, map(_moving, holders), fix)
        else:
            yield new_environment_fix(solution, tried)


def _gpu_build(env: Environment, package: Package) -> Fix:
    by_conda = package.installer == "conda"
    pin = Requirement(package.name, "" if by_conda else f"=={package.version}")
    target = Target(env.machine, "conda" if by_conda else "pip")
    setup = with_source_builds(Setup(remove=(package.name,), pins=(pin,)), {}, target)
    how = (
        f"install conda-forge's CUDA build of {pin}" if setup.conda else f"compile {pin} with CUDA"
    )
    after = Package(package.name, package.version, basis="requested")
    return Fix(how, actions=(Install(setup, (after,)),))


def _moving(holder: Requirement) -> Fix:
    summary = f"take {holder}" if holder.specifier else f"let the installer move {holder} with it"
    return Fix(summary, actions=(Install(Setup(pins=(holder,))),))


def _requests(
    env: Environment, family: dict[str, Package], target: Target
) -> Iterator[tuple[list[Requirement], list[Requirement]]]:
    """The smallest change first, each with the packages above the family that must move too."""
    plain = [*map(Requirement, family), *_held_by_others(env, family)]
    bases = (
        [[*plain, *siblings], plain] if (siblings := _unstated_siblings(env, family)) else [plain]
    )
    if any(each.installer == "conda" for each in family.values()) and target.via == "conda":
        bases.append([replace(r, from_conda=bool(spec_of(r.name).conda)) for r in plain])
    above = (p for p in env.packages if not p.build and p.basis == "installed" and p.requires)
    stated = {p: required_versions(env, p).items() for p in above if p.role != "optional"}
    limits = {
        package: [
            Requirement(name, own) for name, own in pairs if own and family_name(name) in family
        ]
        for package, pairs in stated.items()
    }
    yield from (([*base, *chain(*limits.values())], []) for base in bases)
    tops = [package for package, own in limits.items() if own and package.role == "asked"]
    for top in tops:
        releases = releases_of(Requirement(top.name), target) or ()
        for each in (each for each in releases if each.is_capped):
            if not (each.least_cuda and is_too_new(target.machine, each.least_cuda)):
                yield [*plain, *each.needs], [Requirement(top.name, f"=={each.row.version}")]
    if any(limits.values()):
        yield from ((base, [Requirement(top.name) for top in tops]) for base in bases)


def _unstated_siblings(env: Environment, family: dict[str, Package]) -> list[Requirement]:
    """A text may name a package without its version. It still has to move with its framework."""
    named = (spec_of(each.name) for each in env.packages if env.is_from_text and not each.build)
    own = (spec for spec in named if spec.released_with_framework and spec.builds_on in family)
    return [Requirement(spec.name) for spec in own]


def _family(env: Environment, subject: Package) -> dict[str, Package]:
    """The catalog's packages that must move together: a framework, and what is built on it."""
    build = subject.build
    framework = (build and (build.framework or build.extends)) or family_name(subject.name)
    found: dict[str, Package] = {}
    for package, own in sorted(env.builds(), key=lambda b: not (b[1].framework and b[1].uses_gpu)):
        extends = own.extends or spec_of(package.name).builds_on
        is_related = framework in (own.framework, extends) or package is subject
        is_related &= package.role != "optional" or package is subject
        if is_related and has_builds(package.name) and (own.framework or not own.local):
            found.setdefault(family_name(package.name), package)
    return found


def _held_by_others(env: Environment, family: dict[str, Package]) -> Iterator[Requirement]:
    for package, build in env.gpu_builds():
        if build.framework and family_name(package.name) not in family:
            required = required_versions(env, package).items()
            yield from (Requirement(*pair) for pair in required if is_nvidia_wheel(pair[0]))
