"""Single lines of a project's files that its installer refuses, drops or cannot build."""

from collections.abc import Iterator

from cudafit.catalog.lookup import build_for_pin
from cudafit.catalog.specs import family_name, spec_of
from cudafit.compat.cuda import driver_cuda_version
from cudafit.compat.wheels import builds_apart
from cudafit.model.manifest import Installation
from cudafit.model.plan import Plan
from cudafit.model.problem import Problem
from cudafit.model.ranges import exact_version, matches, public
from cudafit.resolve.served import has_sites
from cudafit.resolve.written import Written
from cudafit.rules.project.installation import (
    AddressIsDead,
    BuildNeedsItsIndex,
    BuildsBeforeItsFramework,
    DriverBelowRequirement,
    LinesAreInvalid,
    SectionsAreDropped,
)
from cudafit.sources.project.manifests.pixi import DRIVER


def of_lines(written: Written, way: Installation) -> Iterator[Problem]:
    machine = written.environment.machine
    cuda, pinned = driver_cuda_version(machine), set()
    yield from map(AddressIsDead, way.dead_addresses)
    yield from [LinesAreInvalid(way.invalid_lines)] if way.invalid_lines else []
    if way.dropped:
        is_needed = any(spec_of(each.name).has_gpu_code for each in way.dropped)
        yield SectionsAreDropped(way.dropped, "error" if is_needed else "warning")
    for each in written.choice.dependencies:
        own = each.requirement
        if each.name == DRIVER and cuda and not matches(str(cuda), own.specifier):
            yield DriverBelowRequirement(own)
        version = exact_version(own.specifier) or ""
        if version != public(version) and not (each.sites or way.lock or each.origin != "listed"):
            row = build_for_pin(own.name, version, machine)
            if row and (site := row.index_url or row.find_links) and site not in pinned:
                pinned.add(site)
                option = "--extra-index-url" if row.index_url else "--find-links"
                yield BuildNeedsItsIndex(own, f"{option} {site}")


def needs_framework_first(written: Written, way: Installation, plan: Plan) -> Iterator[Problem]:
    """pip builds each source release apart, where the framework is not."""
    pins = (
        (*plan.setup.pins, *(each.requirement for each in plan.setup.compiled))
        if plan.setup
        else ()
    )
    compiled = {each.requirement.name for each in plan.setup.compiled} if plan.setup else set()
    compiled |= {
        pin.name for pin in pins if pin.url or (pin.find_links and not has_sites(pin.name))
    }
    for each in written.choice.dependencies if not way.is_managed else ():
        own, framework = each.requirement, spec_of(each.name).builds_on
        # A manifest may take its list from a requirements file.
        is_in_list = own.origin.path == way.manifest or own.origin.path.endswith(".txt")
        is_bare = not (each.sites or each.channels or "+" in own.specifier)
        if not (framework and is_bare and each.name in compiled):
            continue
        if spec_of(each.name).builds_in_isolation:
            continue
        if each.is_built_apart:
            is_certain = builds_apart(written.environment.python.version)
            yield BuildsBeforeItsFramework(own, framework, "error" if is_certain else "warning")
        elif is_in_list:
            steps = {
                (d.requirement.origin.path, d.channels) for d in written.asked.get(framework, ())
            }
            is_listed = any(family_name(d.name) == framework for d in written.choice.dependencies)
            is_same_step = is_listed and steps == {(own.origin.path, ())} and not way.stage
            is_certain = is_same_step and not own.url
            yield BuildsBeforeItsFramework(own, framework, "error" if is_certain else "warning")
