"""Reads a project, and works out all that `setup` will do there. Nothing is changed."""

import datetime
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cudafit.api.project.fix import project_fix
from cudafit.api.project.own_way import judge_own_way
from cudafit.api.setup.backends import build_requirements
from cudafit.api.setup.builders import builders_of, for_second_framework
from cudafit.api.setup.builds import build_commands, with_programs
from cudafit.api.setup.choose import NoStack, Request, choose
from cudafit.api.setup.port import port
from cudafit.api.setup.saved import digest, read_saved
from cudafit.api.setup.toolkit import Toolkits, conda_specs
from cudafit.api.setup.wanted import requirements_in, wanted_for, with_build_requirements
from cudafit.api.setup.workspace import targets_for
from cudafit.apply import conda
from cudafit.apply.resolve import NoSolution, is_served
from cudafit.catalog.specs import family_name, spec_of
from cudafit.compat.gpus import capabilities
from cudafit.host.host import Host
from cudafit.model.api_use import TOOLKIT
from cudafit.model.environment import Environment, Python
from cudafit.model.errors import InputError
from cudafit.model.machine import Machine, MachineOverrides, Tool
from cudafit.model.manifest import Dependency
from cudafit.model.progress import Progress
from cudafit.model.project import Project
from cudafit.model.project_setup import BuildCommand, Offer, Porting, Stack, Wanted
from cudafit.model.ranges import public
from cudafit.model.requirement import Requirement, parse_requirements
from cudafit.model.version import Version
from cudafit.resolve.request import Target, applicable, is_for_gpu
from cudafit.schema.saved_setup import SavedSetup
from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.environment import project_environment
from cudafit.sources.project.folder import ProjectReader
from cudafit.sources.project.programs import Program, headers_in, lone_programs, stated_programs
from cudafit.sources.project.tree import Tree, is_side

_SOURCES = ("*.py", "*.cu", "*.cuh", "*.c", "*.cc", "*.cpp", "*.h", "*requirements*", "*.toml")


class Prepared(NamedTuple):
    offer: Offer
    tree: Tree
    reader: ProjectReader
    project: Project
    machine: Machine
    saved: SavedSetup
    """With the exact versions, where an earlier setup saved them and they still hold."""


def prepare(
    folder: str,
    start: Environment,
    overrides: MachineOverrides,
    date: datetime.date | None,
    host: Host,
    progress: Progress | None,
) -> Prepared:
    """Raises NoStack."""
    tree = Tree(host, folder)
    reader = ProjectReader(tree, progress)
    bare = replace(start, packages=(), python=Python())
    env = project_environment(tree, reader, bare, overrides)
    project, machine = env.project or Project(), replace(env.machine, tools=start.machine.tools)
    if not capabilities(machine):
        example = '--gpu "RTX 4090" --driver 570'
        raise InputError(f"no NVIDIA GPU is known here; describe the machine, as in {example}")
    # The environment brings its own CUDA, so the machine's is of no account to the packages.
    target = Target(
        replace(machine.static_facts(), cuda=None, cudnn=None), "conda", overrides.python
    )
    dependencies = _dependencies(env, project, target)
    requirements = requirements_in(dependencies, project)
    has_gpu_packages = project.uses_gpu_packages or any(map(is_for_gpu, requirements))
    if programs := _without_build_file(tree, project, has_gpu_packages):
        project = replace(
            project, compiles=True, headers=headers_in(tree, tree.of("cuda", "native"))
        )
        env = replace(env, project=project)
    if not (has_gpu_packages or project.compiles):
        raise NoStack(_without_gpu_code(tree, project))
    addresses = [each for each in requirements if each.url]
    if any(each.words[0] == "python" for each in build_commands(tree, project, (), addresses)):
        # Without a Python of its own, such a build would install into the user's.
        requirements.append(Requirement("pip"))
    asked, system = digest(sorted(map(str, requirements))), f"{host.platform}-{host.arch}"
    earlier = read_saved(host.local(tree.root))
    date = date or (earlier.date if earlier and earlier.asked == asked else project_date(tree))
    saved = SavedSetup(date=date, asked=asked, system=system)
    if earlier and (earlier.date, earlier.asked, earlier.system) == (date, asked, system):
        saved = earlier
    request = Request(
        project,
        dependencies,
        applicable(requirements, target),
        date,
        _needs_toolkit(project, dependencies),
        parse_requirements(saved.gpu_pins),
        Version(saved.python) if saved.python else None,
    )
    toolkits = Toolkits(machine, project, host)
    toolkits.saved = Version(saved.toolkit) if saved.toolkit else None
    stack = choose(request, target, toolkits)
    if not _is_within_reach(stack, machine, host):
        stack = choose(request, target._replace(only_pypi=True), toolkits)
    if stack.toolkit and (missing := toolkits.missing_compiler(stack.toolkit)):
        raise NoStack(missing)
    own = applicable(requirements, target._replace(python=stack.python))
    setup = stack.plan.setup if stack.plan else None
    addresses = [each for each in own if each.url]
    builds = build_commands(tree, project, setup.compiled if setup else (), addresses)
    builds = with_programs(builds, programs, targets_for(machine, stack, project))
    tools = applicable([*build_requirements(tree, builds)], target._replace(python=stack.python))
    wanted = with_build_requirements(wanted_for(stack, project, own, dependencies), tools)
    wanted = wanted._replace(left_out=(*wanted.left_out, *_left_unbuilt(tree, project, builds)))
    specs = conda_specs(stack, project, host)
    saved, size = _with_conda(_with_stack(saved, stack, wanted, specs), host)
    stale = (each for each in project.artifacts if each.is_own and builds and project.compiles)
    offer = Offer(
        folder=folder,
        date=date,
        stack=stack,
        conda=(*specs, *saved.conda_added),
        conda_bytes=size,
        wanted=wanted,
        porting=_porting(tree, reader, replace(env, machine=machine), stack),
        stale=tuple(each.path for each in stale),
        submodules=_empty_submodules(tree),
        builds=builds,
        is_saved=bool(saved.pins),
    )
    return Prepared(offer, tree, reader, project, machine, saved)


def _without_build_file(tree: Tree, project: Project, has_gpu_packages: bool) -> list[Program]:
    if not tree.of("cuda") or any(builders_of(tree, project).values()):
        return []
    # Beside a framework, a program in a folder of its own is mostly an experiment.
    lone = (each for each in lone_programs(tree) if not (has_gpu_packages and each.folder))
    return stated_programs(tree) or [*lone]


def _left_unbuilt(tree: Tree, project: Project, builds: Sequence[BuildCommand]) -> Iterator[str]:
    for each in for_second_framework(tree, project):
        yield f"{each} is for a second framework, and is not built."
    kernels = [path for path in tree.of("cuda") if not is_side(path)]
    if kernels and not (project.run_time_builds or any(each.makes_gpu_code for each in builds)):
        yield f"No build file or nvcc line was found for {kernels[0]}, so it may stay unbuilt."


def _without_gpu_code(tree: Tree, project: Project) -> str:
    if not (kernels := tree.of("cuda")):
        return "no .cu file was found, and no GPU package that cudafit knows"
    if project.builders:
        found = f"its kernels, such as {kernels[0]}, are all among its tests or examples"
    else:
        found = f"no build file or nvcc line compiles {kernels[0]}, and no .cu file has a main"
    return f"{found}; to build by hand, `cudafit setup FOLDER --toolkit VERSION` brings nvcc"


def project_date(tree: Tree) -> datetime.date:
    """Of the last commit that changed code or requirements. A download keeps its files' dates."""
    host, gits = tree.host, tree.host.programs("git")
    # A repository's own settings could otherwise name a program for git to start.
    words = ("-c", "core.fsmonitor=", "-c", "log.showSignature=false", "-C", host.local(tree.root))
    asked = ("log", "-1", "--no-merges", "--format=%ct", "--", *_SOURCES)
    said = host.waiting(60).run(gits[0], *words, *asked).output.strip() if gits else ""
    stats = (host.stat(tree.full(path)) for path in tree.of("python", "cuda", "native", "notebook"))
    times = [int(said)] if said.isdigit() else [each.st_mtime for each in stats if each]
    found = datetime.datetime.fromtimestamp(max(times, default=0), datetime.timezone.utc).date()
    # Some archives give every file the first day that their format can hold.
    return min(found, datetime.date.today()) if found.year > 2000 else datetime.date.today()


def _dependencies(env: Environment, project: Project, target: Target) -> list[Dependency]:
    """Those of the extra or variant that `project` takes, and all that only other files name."""
    if (way := project.installation) is None:
        return []
    options = judge_own_way(env, project, way, target).written.choice.options if way.path else ()
    choice = next((each for each in way.choices if each.options == options), way.choices[0])
    return [*choice.dependencies, *way.further]


def _needs_toolkit(project: Project, dependencies: Sequence[Dependency]) -> bool:
    """A package from an address may well have kernels."""
    tools = (spec_of(each.name).compiles for each in dependencies)
    way = project.installation
    has_addresses = (way and way.addresses) or any(each.requirement.url for each in dependencies)
    return bool(project.compiles or has_addresses) or any(e and "nvcc" in e.tools for e in tools)


def _is_within_reach(stack: Stack, machine: Machine, host: Host) -> bool:
    """Behind a company's mirror, upstream's own index often cannot be reached."""
    pins = stack.plan.setup.pins if stack.plan and stack.plan.setup else ()
    elsewhere = [each for each in pins if each.index_url or each.find_links]
    return all(is_served(each, machine, stack.python, host) for each in elsewhere)


def _with_stack(
    saved: SavedSetup, stack: Stack, wanted: Wanted, specs: tuple[str, ...]
) -> SavedSetup:
    own = (replace(each, extras=(), url=None) for each in wanted.fixed if is_for_gpu(each))
    python, toolkit = stack.python, stack.toolkit and stack.toolkit.version
    now = replace(
        saved,
        python=str(python) if python else None,
        toolkit=str(toolkit) if toolkit else None,
        gpu_pins=tuple(map(str, own)),
        conda_asked=specs,
    )
    if (now.python, now.gpu_pins) != (saved.python, saved.gpu_pins):
        now = replace(now, pins=(), resolved_at=None, built_later=(), released=(), earlier=())
    return now if specs == saved.conda_asked else replace(now, conda=())


def _with_conda(saved: SavedSetup, host: Host) -> tuple[SavedSetup, int]:
    """Also gives the size of the download, if it had to be solved."""
    if saved.conda:
        return saved, 0
    try:
        sizes = conda.solve(host, (*saved.conda_asked, *saved.conda_added))
    except NoSolution as error:
        raise NoStack(f"conda-forge, as this machine reaches it, lacks a part: {error}") from error
    return replace(saved, conda=tuple(sizes)), sum(sizes.values())


def versions_of(stack: Stack) -> dict[str, str]:
    packages = stack.plan.environment.packages if stack.plan else ()
    found = {family_name(each.name): public(each.version) for each in packages if each.build}
    found |= {"python": str(stack.python)} if stack.python else {}
    return found | ({TOOLKIT: str(stack.toolkit.version)} if stack.toolkit else {})


def _porting(tree: Tree, reader: ProjectReader, env: Environment, stack: Stack) -> Porting:
    project = env.project or Project()
    if stack.toolkit is None:
        return port(tree, project, versions_of(stack))
    tools = (Tool("nvcc", None, stack.toolkit.version), Tool("gcc"))
    groups = (each for each in project.flag_groups if not each.path.lower().endswith("dockerfile"))
    project = replace(project, named=(), artifacts=(), flag_groups=tuple(groups))
    there = replace(env, machine=replace(env.machine, tools=tools), project=project)
    flags = project_fix(tree, reader.languages, there, project)
    found = port(tree, project, versions_of(stack), flags.edits)
    paths = tuple(each.path for each in flags.edits)
    first = [("nvcc's flags get this GPU, and lose what this nvcc refuses", paths)]
    reasons = (*(first if paths else ()), *found.reasons)
    return Porting(found.edits, reasons, (*flags.left, *found.left))


def _empty_submodules(tree: Tree) -> tuple[str, ...]:
    if not tree.host.is_file(tree.full(".gitmodules")):
        return ()
    paths = re.findall(r"(?m)^[ \t]*path *= *(.*\S)", text_again(tree, ".gitmodules"))
    folders = (path for path in paths if os.path.isdir(tree.host.local(tree.full(path))))
    return tuple(path for path in folders if not tree.host.names(tree.full(path)))
