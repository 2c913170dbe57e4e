"""What an environment would be after an action, so that the rules can be asked again."""

import re
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from cudafit.model.action import (
    Action,
    CallFirst,
    EditFile,
    Install,
    Rebuild,
    SetVariable,
    UseCompat,
    UseDriver,
)
from cudafit.model.code import Fatbins
from cudafit.model.environment import Environment, Python
from cudafit.model.machine import Driver, DriverLibrary, Machine
from cudafit.model.package import (
    Build,
    Library,
    Module,
    NeededLibrary,
    Package,
    base_name,
    folder_name,
)
from cudafit.model.project import NVCC_ADDITIONS
from cudafit.model.ranges import exact_version, matches
from cudafit.model.requirement import Requirement
from cudafit.model.version import Version
from cudafit.rules.requirements import required_versions


def after_action(env: Environment, action: Action) -> Environment:
    if isinstance(action, UseDriver):
        return replace(env, machine=replace(env.machine, driver=Driver(action.version)))
    if isinstance(action, UseCompat):
        library = DriverLibrary("libcuda.so.1", "LD_LIBRARY_PATH", "compat")
        driver = Driver(env.machine.driver.version, action.cuda, library=library)
        return replace(env, machine=replace(env.machine, driver=driver))
    if isinstance(action, Install):
        return _installed(env, action)
    if isinstance(action, Rebuild):
        return _with_builds(env, lambda build: _rebuilt(env, build, action), action.package)
    if isinstance(action, CallFirst):

        def is_loaded(copy: Library) -> bool:
            return bool(copy.owner) or repr(folder_name(copy.path)) in action.call

        return _with_builds(env, lambda build: _preferring(build, is_loaded), action.package)
    if isinstance(action, EditFile):
        raise ValueError("the result of an edit is known only by reading the project again")
    if env.project and action.name == NVCC_ADDITIONS:
        added = Fatbins(tuple(re.findall(r"sm_\d+", "".join(action.first))))
        return replace(env, project=replace(env.project, targets_in_shell=added))
    if action.first:
        first = action.first
        return _with_builds(env, lambda b: _preferring(b, lambda c: folder_name(c.path) in first))
    env = replace(env, machine=_machine_without(env.machine, action))
    return _with_builds(env, lambda build: _without(build, action.remove))


def _with_builds(
    env: Environment, edit: Callable[[Build], Build], name: str | None = None
) -> Environment:
    own = (each for each in env.packages if name in (None, each.name))
    edited = {each: replace(each, build=edit(each.build)) for each in own if each.build}
    packages = (edited.get(package, package) for package in env.packages)
    return replace(env, packages=tuple(packages))


def _relinked(
    build: Build, links: tuple[NeededLibrary, ...], is_solved: Callable[[Library, Library], bool]
) -> Build:
    """`is_solved` is asked of the copy that lacked a symbol, and the one that has it."""
    pairs = ((each, each.winner, each.provider) for each in build.undefined)
    solved = [
        each for each, winner, other in pairs if winner and other and is_solved(winner, other)
    ]
    undefined = (each for each in build.undefined if each not in solved)
    return replace(build, links=links, undefined=tuple(undefined))


def _found_as(link: NeededLibrary, copy: Library | None) -> NeededLibrary:
    state: Literal["found", "missing"] = "found" if copy else "missing"
    return NeededLibrary(link.name, link.needed_by, link.optional, state, copy)


def _outranks_variables(copy: Library) -> bool:
    return copy.precedence == "before-variables"


def _preferring(build: Build, preferred: Callable[[Library], bool]) -> Build:
    # A library that is overridden takes along the neighbours that its RPATH had brought in.
    winners = (link.found for link in build.links if any(map(preferred, link.shadowed)))
    yielding = {folder_name(c.path) for c in winners if c and not _outranks_variables(c)}

    def answered(link: NeededLibrary) -> NeededLibrary:
        if link.found and folder_name(link.found.path) not in yielding:
            return link
        others = link.shadowed + link.nearby
        copies = (each for each in others if base_name(each.path).lower() == link.name.lower())
        copy = next(filter(preferred, copies), None)
        return _found_as(link, copy) if copy else link

    def is_solved(winner: Library, provider: Library) -> bool:
        yields = folder_name(winner.path) in yielding or not _outranks_variables(winner)
        return yields and preferred(provider)

    return _relinked(build, tuple(map(answered, build.links)), is_solved)


def _without(build: Build, entries: tuple[str, ...]) -> Build:
    copies = [link.found for link in build.links] + [each.winner for each in build.undefined]
    gone = {folder_name(copy.path) for copy in copies if copy and copy.entry in entries}

    def answered(link: NeededLibrary) -> NeededLibrary:
        if link.found is None or folder_name(link.found.path) not in gone:
            return link
        copy = next((copy for copy in link.shadowed if folder_name(copy.path) not in gone), None)
        return _found_as(link, copy)

    links = tuple(map(answered, build.links))
    return _relinked(build, links, lambda winner, _: folder_name(winner.path) in gone)


def _machine_without(machine: Machine, action: SetVariable) -> Machine:
    driver, library = machine.driver, machine.driver.library
    if not action.remove:
        gpus = machine.gpus and tuple(replace(gpu, visible=None) for gpu in machine.gpus)
        variables = tuple(pair for pair in machine.variables if pair[0] != action.name)
        driver = replace(driver, cuda_error=None)
        return replace(machine, gpus=gpus, variables=variables, driver=driver)
    if library is None or library.entry not in action.remove:
        return machine
    if not library.shadowed:
        return replace(machine, driver=replace(driver, library=None, library_searched=()))
    following = DriverLibrary(library.shadowed[0], "the search")
    driver = replace(driver, library=following, cuda=None, cuda_error=None, nvml_error=None)
    return replace(machine, driver=driver)


def _rebuilt(env: Environment, build: Build, action: Rebuild) -> Build:
    code = (Fatbins(tuple(f"sm_{each.major}{each.minor}" for each in action.capabilities)),)
    framework = env.framework(build.extends)
    cuda = action.cuda or (framework[1].cuda if framework else build.cuda)
    # It is linked again to the framework that is there, and to the toolkit that compiles it.
    links = tuple(link for link in build.links if not link.part_of_framework and cuda == build.cuda)
    modules = tuple(Module(module.path, code) for module in build.modules)
    undefined = tuple(u for u in build.undefined if u.library and u.winner and not build.extends)
    build = replace(build, cuda=cuda, modules=modules, links=links, undefined=undefined)
    return replace(build, built_against=None, for_other_python=())


def _installed(env: Environment, action: Install) -> Environment:
    setup, new = action.setup, {package.name: package for package in action.packages}
    if setup.python:
        return Environment(env.machine, Python(setup.python), action.packages)
    # The installer moves other packages into the ranges that the pins and the new releases state.
    ranges = dict(pair for each in action.packages for pair in required_versions(env, each).items())
    pinned = {pin.name: pin.specifier for pin in setup.pins}
    kept, moved = [], []
    for package in (each for each in env.packages if each.name not in (*new, *setup.remove)):
        stated = "" if package.build else ranges.get(package.name, "")
        specifier = pinned.get(package.name) or stated
        if matches(package.version, specifier):
            kept.append(package)
        elif (version := exact_version(specifier)) or package.build:
            kept.append(
                Package(package.name, version or "", build=package.build, role=package.role)
            )
        else:
            moved.append(Requirement(package.name, specifier))
    env = replace(env, packages=(*new.values(), *kept), requirements=(*env.requirements, *moved))
    return _with_builds(env, lambda build: _restored(build, setup.restore))


def _restored(build: Build, requirements: tuple[str, ...]) -> Build:
    owners = [text.replace("==", " ") for text in requirements]

    def restored(copy: Library | None) -> Library | None:
        owner = next((owner for owner in owners if copy and owner in copy.replaced), None)
        version = Version.find(owner and owner.partition(" ")[2])
        return Library(copy.path, copy.via, version, owner) if copy and owner else copy

    links = tuple(replace(link, found=restored(link.found)) for link in build.links)
    undefined = tuple(each for each in build.undefined if restored(each.winner) is each.winner)
    return replace(build, links=links, undefined=undefined)
