"""Keeps the installed libraries above a framework working while a fix changes packages."""

from functools import reduce

from msgspec.structs import replace

from cudafit.catalog.libraries import libraries
from cudafit.catalog.modules import requirements_by_name
from cudafit.catalog.specs import spec_of
from cudafit.compat.library_needs import left_in_the_way
from cudafit.model.action import Fix, Install, Setup
from cudafit.model.environment import Environment
from cudafit.model.requirement import Requirement
from cudafit.resolve.predict import after_action
from cudafit.rules.library_imports import clashes
from cudafit.rules.phrases import listed


def with_libraries_kept(env: Environment, fix: Fix) -> Fix:
    """Another release of a framework may need other releases of those libraries."""
    last = fix.actions[-1] if fix.actions else None
    if not isinstance(last, Install) or env.is_from_text or env.project:
        return fix
    changed = {package.name for package in last.packages}
    found = clashes(reduce(after_action, fix.actions, env))
    own = (each for each in found if each.other.name in changed and each.instead)
    limits = [*{each.name: Requirement(each.name, each.instead) for each in own}.values()]
    setup = _whole(env, replace(last.setup, pins=(*last.setup.pins, *limits)))
    summary = f"{fix.summary}, with {listed(limits)} to go with it" if limits else fix.summary
    if gone := [name for name in setup.remove if name not in last.setup.remove]:
        summary += f", and remove {listed(gone)}, which only later releases can use"
    return replace(fix, summary=summary, actions=(*fix.actions[:-1], replace(last, setup=setup)))


def _whole(env: Environment, setup: Setup) -> Setup:
    """An installer leaves what a replaced release brought, and heeds only what it is given."""
    present = {each.name: each for each in env.packages}
    moved = [pin for pin in setup.pins if pin.name in present and pin.name in libraries()]
    left = (name for pin in moved for name in left_in_the_way(pin, present[pin.name].version))
    names = {pin.name for pin in moved}
    resting = (
        Requirement(name)
        for name, each in present.items()
        if names.intersection(requirements_by_name().get(name, ()))
        and not (each.source or each.installer == "conda" or spec_of(name).has_gpu_code)
        and name not in {pin.name for pin in setup.pins}
    )
    remove = (*setup.remove, *(name for name in left if name in present))
    return replace(setup, pins=(*setup.pins, *resting), remove=remove) if moved else setup
