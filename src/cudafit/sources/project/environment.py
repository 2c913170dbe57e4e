"""Puts a project on a machine, with those of its packages and tools that matter to the project."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.catalog.facts import Api, all_rows
from cudafit.catalog.nvidia.headers import by_header
from cudafit.catalog.specs import package_name, spec_of
from cudafit.host.host import Host
from cudafit.model.api_use import ApiUse
from cudafit.model.environment import Environment, Python
from cudafit.model.evidence import Gap
from cudafit.model.machine import Machine, MachineOverrides, Tool
from cudafit.model.project import (
    NVCC_ADDITIONS,
    ArchFlagGroup,
    Flag,
    NamedTool,
    NvccSearch,
    Project,
)
from cudafit.sources.arch_flags import from_arch_list, from_nvcc
from cudafit.sources.machine.overrides import apply_overrides
from cudafit.sources.machine.toolchain import program
from cudafit.sources.project.artifacts import framework_libraries, read_artifacts, read_cxx11
from cudafit.sources.project.folder import ProjectReader
from cudafit.sources.project.nvcc_search import missing_headers, searched
from cudafit.sources.project.tree import Tree

_NVCC_VARIABLES = ("NVCC_PREPEND_FLAGS", NVCC_ADDITIONS)


def project_environment(
    tree: Tree,
    reader: ProjectReader,
    start: Environment,
    overrides: MachineOverrides,
) -> Environment:
    """`start` is the machine as it was read, before the overrides are applied."""
    host, project, env = tree.host, reader.project, apply_overrides(start, overrides)
    machine = env.machine
    systems = {(each.os == "windows", each.arch) for each in (machine, start.machine)}
    same_system = len(systems) == 1
    if not same_system:
        machine = replace(machine, tools=None, cuda=overrides.cuda, glibc=None)
        env = replace(env, packages=(), python=Python(overrides.python), gaps=())
    elif overrides.python and overrides.python != start.python.version:
        env = replace(env, packages=(), python=Python(overrides.python))
    elif overrides.gpus and overrides.driver and not machine.tool("nvcc"):
        # The machine that is described may well have what this one lacks.
        machine = replace(machine, tools=None)
    here = machine.tools is not None and overrides.snapshot is None
    env = _relevant(env, project)
    main = project.frameworks[:1] if here else ()
    libraries = [path for name in main for path in framework_libraries(host, env, name)]
    project = replace(
        project,
        named=tuple(_looked_for(host, machine, named, overrides) for named in project.named)
        if here
        else (),
        artifacts=tuple(read_artifacts(tree, reader, env if overrides.snapshot is None else None)),
        flag_groups=tuple(_in_this_shell(host, p) if here else p for p in project.flag_groups),
        targets_in_shell=from_nvcc(" ".join(host.variables.get(v, "") for v in _NVCC_VARIABLES)),
        cxx11=read_cxx11(host, libraries),
        uses=(*project.uses, *_uses_on_its_gpus(project, machine)),
    )
    search = project.nvcc_search if here and not overrides.cuda else None
    search = search and searched(host, search)
    borrowed = bool(overrides.gpus and overrides.driver) or bool(overrides.cuda)
    project = replace(project, nvcc_search=search, has_borrowed_tools=borrowed)
    machine = _with_tools(_as_searched(host, machine, search), project, overrides)
    if here and (roots := _header_roots(host, machine, env.python)):
        missing = tuple(missing_headers(host, roots, project.headers))
        project = replace(project, missing_headers=missing)
    scripts = (path for path in project.builders if path.endswith("setup.py"))
    needs_headers = any(scripts) or project.run_time_builds
    python = env.python if needs_headers else replace(env.python, has_headers=None)
    env = replace(env, machine=machine, python=python)
    gaps = (*env.gaps, *dict.fromkeys(tree.gaps), *_needs_beyond_its_gpus(project, machine))
    gaps += (*_libraries_not_stated(project, overrides),) if overrides.cuda else ()
    gaps += (*_packages_not_looked_for(project),)
    return replace(env, project=project, compiling=project.compiles, gaps=gaps)


def _libraries_not_stated(project: Project, overrides: MachineOverrides) -> Iterator[Gap]:
    """A toolkit that is only described says nothing of the libraries that come apart from it."""
    for header in project.headers if project.compiles and not project.missing_headers else ():
        row = by_header()[header.name]
        if row.is_separate and not (overrides.cudnn and "cudnn" in row.links):
            text = (
                f"{header.location} includes {header.name}, and the toolkit has no {row.library}. "
            )
            yield Gap(f"{text}Whether that machine has it is not known.", "toolkit")


def _packages_not_looked_for(project: Project) -> Iterator[Gap]:
    """Only one with GPU code bears on the verdict."""
    if not (own := project.required_packages):
        return
    names = [*dict.fromkeys(each.text for each in own)]
    specs = (spec_of(name.lower()) for name in names)
    is_decisive = any(s.has_gpu_code and s.name not in project.frameworks for s in specs)
    text = f"{own[0].path} requires {', '.join(names)}. Whether CMake finds that was not checked."
    yield Gap(text, "toolkit", None, is_decisive)


def _uses_on_its_gpus(project: Project, machine: Machine) -> Iterator[ApiUse]:
    """Some names work on a GPU only from a certain release."""
    present = {gpu.capability for gpu in machine.gpus or ()}
    for row in (row for row in all_rows(Api) if present.intersection(row.capabilities)):
        names = {f"{row.under}.{name}" for name in row.names.split()}
        found = (each for use in project.uses for each in use.locations if each.text in names)
        if first := next(found, None):
            location = replace(first, text=f"{first.text} on this GPU")
            yield ApiUse(row.package, row.versions, (location,), row.instead, row.source)


def _needs_beyond_its_gpus(project: Project, machine: Machine) -> Iterator[Gap]:
    own = [gpu.capability for gpu in machine.gpus or () if gpu.capability]
    if project.least_gpu and own and max(own) < project.least_gpu[1]:
        at, least = project.least_gpu
        text = f"{at} asks for a GPU of compute capability {least} or later. "
        yield Gap(f"{text}Whether the program runs on an older one is not known.", "program")
    for at, least in project.gpu_calls:
        if any(each < least for each in own):
            text = f"{at} calls {at.text}, which needs compute capability {least}. "
            yield Gap(f"{text}Whether the program comes to that line is not known.", "program")


def _relevant(env: Environment, project: Project) -> Environment:
    """A fault of a GPU package that the project does not use does not matter to it."""
    used = {*project.imports, *(package_name(each.name) for each in project.requirements)}
    used &= {package_name(p.name) for p in env.packages if not (p.build and p.build.framework)}
    used = used if project.uses_gpu_packages else set()
    others = (p for p in env.packages if p.build and p.build.framework not in project.frameworks)
    unused = [each for each in others if package_name(each.name) not in used]
    packages = tuple(each for each in env.packages if each not in unused)
    gone = {package.name for package in env.packages} - {package.name for package in packages}
    python = env.python if project.frameworks else replace(env.python, foreign_commands=())
    gaps = tuple(gap for gap in env.gaps if gap.subject not in gone)
    env = replace(env, python=python, packages=packages, gaps=gaps)
    return env if project.uses_gpu_packages else replace(env, packages=(), assumed=())


def _in_this_shell(host: Host, group: ArchFlagGroup) -> ArchFlagGroup:
    extensions = spec_of(group.framework).extensions
    variable = (extensions and extensions.arch_variable) or ""
    if (images := from_arch_list(host.variables.get(variable, ""))) is None:
        return group
    flag = Flag(line=group.line, start=0, end=0, images=images, form="fixed")
    return replace(group, setting=variable, flags=(flag,), computed=False)


def _looked_for(
    host: Host, machine: Machine, named: NamedTool, overrides: MachineOverrides
) -> NamedTool:
    text = named.location.text
    if named.kind == "compiler":
        present = host.is_file(text) if "/" in text else bool(host.programs(text))
        return replace(named, present=present)
    for_this_system = text.startswith("/") != host.windows
    stated = overrides.cuda and named.version in (None, overrides.cuda.cut(2))
    if stated or not for_this_system:
        return named
    present = any(host.stat(path) for path in (text, host.program_name(text)))
    toolkits = (tool for tool in machine.tools or () if tool.name == "toolkit" and tool.path)
    own = (t.version for t in toolkits if host.inside(host.real(text), host.real(t.path or "")))
    return replace(named, present=present, version=next(own, named.version))


def _as_searched(host: Host, machine: Machine, search: NvccSearch | None) -> Machine:
    """With the nvcc first that the build finds."""
    if search is None or search.folder is None or search.lacks == "nvcc":
        return machine
    path = host.join(search.folder, "bin", host.program_name("nvcc"))
    nvccs = (tool for tool in machine.tools or () if tool.name == "nvcc" and tool.path)
    nvcc = next((tool for tool in nvccs if host.real(tool.path or "") == host.real(path)), None)
    if nvcc is None and search.via == "$CUDACXX":
        # The user's own variable names it. What only the project names is never run.
        nvcc = program(host, "nvcc", path, "")
    if nvcc is None:
        return machine
    via = "nvcc on PATH" if search.via == "PATH" else search.via.removeprefix("$")
    first = replace(nvcc, via=str(search.location) if via == search.folder else via)
    return replace(machine, tools=(first, *(t for t in machine.tools or () if t != nvcc)))


def _header_roots(host: Host, machine: Machine, python: Python) -> list[str]:
    """The folders of the nvcc in use. It may be a script that starts a toolkit of its version."""
    nvcc = machine.tool("nvcc")
    if nvcc is None or nvcc.path is None:
        return []
    roots = [host.parent(path, 2) for path in (nvcc.path, host.real(nvcc.path))]
    if not any(host.is_folder(host.join(root, "nvvm")) for root in roots):
        same = (t for t in machine.tools or () if t.name == "toolkit" and t.version == nvcc.version)
        roots += (tool.path for tool in same if tool.path)
    # conda's compilers look in their environment.
    return [*roots, python.prefix] if python.prefix and python.kind == "conda" else roots


def _with_tools(machine: Machine, project: Project, overrides: MachineOverrides) -> Machine:
    """What the user states, or the build names, comes before what would be found."""
    first: list[Tool] = []
    if overrides.cuda:
        first.append(Tool("nvcc", None, overrides.cuda.cut(2), "--cuda"))
    for named in project.named:
        via, text = str(named.location), named.location.text
        if named.kind == "compiler" and named.present is not None:
            first.append(Tool("clang" if "clang" in text else "gcc", text, named.version, via))
        elif named.kind == "nvcc" and named.present:
            nvccs = (tool for tool in machine.tools or () if tool.name == "nvcc")
            own = (tool for tool in nvccs if (tool.path or "").startswith(text))
            first += (replace(tool, via=via) for tool in own)
    if machine.tools is None and first:
        # If the user states an nvcc, assume that there is a host compiler for it.
        first.append(Tool("gcc"))
    return replace(machine, tools=(*first, *(machine.tools or ()))) if first else machine
