"""The smallest changes of packages that may fix a finding. `fixes` puts them to the rules."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.catalog.lookup import Release, has_builds
from cudafit.catalog.nvidia.wheels import is_nvidia_wheel
from cudafit.catalog.specs import family_name, is_watched, spec_of
from cudafit.compat.libraries import may_be, toolkits_for
from cudafit.model.action import Action, Fix, Install
from cudafit.model.environment import Environment
from cudafit.model.package import Package
from cudafit.model.ranges import intersect, overlap
from cudafit.model.report import Finding
from cudafit.model.requirement import Requirement
from cudafit.resolve.drivers import with_newest_driver
from cudafit.resolve.installs import in_place_fix, is_same_build, moved_by, new_environment_fix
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
    installed = _family(env, subject)
    is_known = family_name(subject.name) in installed and (env.python.version or env.is_from_text)
    if not is_known or (subject.build and subject.build.local):
        return
    # Whatever hides the GPU or breaks the driver is a finding of its own.
    machine = replace(env.machine.static_facts(), arch=env.machine.arch or "x86_64")
    machine = machine if machine.driver.version else with_newest_driver(machine)
    target = Target(machine, "conda" if env.python.kind == "conda" else "pip", env.python.version)
    request = [*map(Requirement, installed), *_held_by_others(env, installed)]
    brings_cuda = any(map(is_nvidia_wheel, required_versions(env, subject)))

    def does_not_help(release: Release) -> bool:
        can_get_libraries = finding.layer == "libraries" and (brings_cuda or lacking(release.build))
        may_stay = finding.code == "package-mismatch" or can_get_libraries
        return is_same_build(release, subject) and not may_stay

    # Another Python only if no release suits this one.
    for tried in (target, target._replace(python=None)):
        if nearest := fitting(request, tried, installed, does_not_help):
            break
    else:
        return
    solutions = [nearest]
    # Not every network reaches upstream's own site.
    if any(each.release and not each.release.is_on_pypi for each in moved_by(nearest, installed)):
        found = fitting(request, tried, installed, lambda r: does_not_help(r) or not r.is_on_pypi)
        solutions += [found] if found else []
    if env.is_from_text and finding.code == "cuda-library-missing" and (cuda := machine.cuda):
        # People often prefer another release to another toolkit.
        def needs_other_toolkit(release: Release) -> bool:
            cudas = toolkits_for(release.build.links if release.build else ())
            return is_same_build(release, subject) or not any(may_be(cuda, each) for each in cudas)

        solutions += filter(None, [fitting(request, tried, installed, needs_other_toolkit)])
    for solution in {tuple(c.package for c in each.choices): each for each in solutions}.values():
        if tried is target:
            yield in_place_fix(env, finding, solution, installed, tried)
        else:
            yield new_environment_fix(solution, tried)


def _family(env: Environment, subject: Package) -> dict[str, Package]:
    """The catalog's packages that must move together: a framework, and what is built on it."""
    build = subject.build
    framework = (build and (build.framework or build.extends)) or family_name(subject.name)
    found: dict[str, Package] = {}
    for package, own in sorted(env.builds(), key=lambda b: not (b[1].framework and b[1].uses_gpu)):
        extends = own.extends or spec_of(package.name).builds_on
        is_related = framework in (own.framework, extends) or package is subject
        if is_related and has_builds(package.name) and (own.framework or not own.local):
            found.setdefault(family_name(package.name), package)
    return found


def _held_by_others(env: Environment, family: dict[str, Package]) -> Iterator[Requirement]:
    for package, build in env.gpu_builds():
        if build.framework and family_name(package.name) not in family:
            required = required_versions(env, package).items()
            yield from (Requirement(*pair) for pair in required if is_nvidia_wheel(pair[0]))
