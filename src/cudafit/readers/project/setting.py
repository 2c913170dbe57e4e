"""Sets a project beside a machine: which of its packages and tools bear on the project."""

from __future__ import annotations

from msgspec.structs import replace

from cudafit.catalog.packages import project_name
from cudafit.formats.arch_flags import from_torch_list
from cudafit.host.host import Host
from cudafit.model.machine import Described, Machine, Tool
from cudafit.model.project import BY_TORCH, FROM_SHELL, Flag, Named, Place, Project
from cudafit.model.stack import Python, Stack
from cudafit.readers.described import lay_over
from cudafit.readers.project.products import framework_libraries, read_cxx11, read_products
from cudafit.readers.project.tree import Tree


def beside(
    tree: Tree, project: Project, programs: list[str], start: Stack, described: Described
) -> Stack:
    """`start` is the machine as it was read, before the description is laid over it."""
    host, stack = tree.host, lay_over(start, described)
    machine = stack.machine
    same_system = (machine.os == "windows", machine.arch) == (
        start.machine.os == "windows",
        start.machine.arch,
    )
    if not same_system:
        machine = replace(machine, tools=None, cuda=described.cuda, glibc=None)
        stack = replace(stack, packages=(), python=Python(described.python), gaps=())
    elif described.python and stack.to_install:
        stack = replace(stack, packages=(), python=Python(described.python))
    elif described.gpus and described.driver and not machine.tool("nvcc"):
        # The machine that is described may well have what this one lacks.
        machine = replace(machine, tools=None)
    here = machine.tools is not None and described.snapshot is None
    stack = _relevant(stack, project)
    libraries = [
        p for name in project.frameworks[:1] if here for p in framework_libraries(host, stack, name)
    ]
    project = replace(
        project,
        named=tuple(_looked_for(host, named, described) for named in project.named) if here else (),
        products=tuple(
            read_products(tree, programs, stack if described.snapshot is None else None)
        ),
        places=tuple(_in_this_shell(host, p) if here else p for p in project.places),
        cxx11=read_cxx11(host, libraries),
    )
    needs_headers = any(path.endswith("setup.py") for path in project.builders)
    return replace(
        stack,
        machine=_with_tools(machine, project, described),
        python=stack.python if needs_headers else replace(stack.python, has_headers=None),
        project=project,
        compiling=project.compiles,
        to_install=False,
        gaps=(*stack.gaps, *dict.fromkeys(tree.gaps)),
    )


def _relevant(stack: Stack, project: Project) -> Stack:
    """A fault of a GPU package that the project does not use is none of its business."""
    used = {*project.imports, *(project_name(demand.name) for demand in project.demands)}
    used &= {project_name(p.name) for p in stack.packages if not (p.build and p.build.framework)}
    packages = tuple(
        package
        for package in stack.packages
        if package.build is None
        or package.build.framework in project.frameworks
        or (project.frameworks and project_name(package.name) in used)
    )
    gone = {package.name for package in stack.packages} - {package.name for package in packages}
    return replace(
        stack,
        python=stack.python if project.frameworks else replace(stack.python, foreign_commands=()),
        packages=packages if project.frameworks else (),
        gaps=tuple(gap for gap in stack.gaps if gap.subject not in gone),
        assumed=stack.assumed if project.frameworks else (),
    )


def _in_this_shell(host: Host, place: Place) -> Place:
    images = from_torch_list(host.variables.get("TORCH_CUDA_ARCH_LIST", ""))
    if place.setting != BY_TORCH or images is None:
        return place
    flag = Flag(line=place.line, start=0, end=0, images=images, form="fixed")
    return replace(place, setting=FROM_SHELL, flags=(flag,), computed=False)


def _looked_for(host: Host, named: Named, described: Described) -> Named:
    text = named.spot.text
    if named.kind == "compiler":
        return replace(
            named, present=host.is_file(text) if "/" in text else bool(host.programs(text))
        )
    for_this_system = text.startswith("/") != host.windows
    stated = described.cuda and named.version in (None, described.cuda.cut(2))
    if stated or not for_this_system:
        return named
    return replace(named, present=any(host.stat(path) for path in (text, host.program_name(text))))


def _with_tools(machine: Machine, project: Project, described: Described) -> Machine:
    """What the user states, or the build names, comes before what would be found."""
    first: list[Tool] = []
    if described.cuda:
        first.append(Tool("nvcc", None, described.cuda.cut(2), "--cuda"))
    for named in project.named:
        via, text = str(named.spot), named.spot.text
        if named.kind == "compiler" and named.present is not None:
            first.append(Tool("clang" if "clang" in text else "gcc", text, named.version, via))
        elif named.kind == "nvcc" and named.present:
            own = (
                t
                for t in machine.tools or ()
                if t.name == "nvcc" and (t.path or "").startswith(text)
            )
            first += (replace(tool, via=via) for tool in own)
    if machine.tools is None and first:
        # With nvcc stated, a compiler for it goes without saying.
        first.append(Tool("gcc"))
    return replace(machine, tools=(*first, *(machine.tools or ()))) if first else machine
