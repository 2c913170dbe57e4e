"""The commands that build a project: the README's, and others for kernels that it leaves out."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cudafit.api.setup.backends import runs_cmake
from cudafit.api.setup.builders import builders_of, home_of, installs_elsewhere
from cudafit.model.action import Compile
from cudafit.model.project import BuildLine, Project
from cudafit.model.project_setup import BuildCommand
from cudafit.model.requirement import Requirement, normalised
from cudafit.model.version import Version
from cudafit.rules.project.switches import stated_line, with_settings
from cudafit.sources.project.entry_points import text_again
from cudafit.sources.project.programs import Program
from cudafit.sources.project.tree import Tree

PIP_INSTALL = ("python", "-m", "pip", "install", "-v", "--no-build-isolation")
_REPOSITORY = r"^git\+.*/([\w.-]+?)(?:\.git)?/?(?:@[\w.-]+)?$"
_GPU_TARGET = re.compile(r"(?m)^(cuda|gpu)[ \t]*:(?![:=])")
# These name the toolkit that NVIDIA's installer would have brought.
_SET_BY_SETUP = ("CUDA_HOME", "CUDACXX")


def build_commands(
    tree: Tree, project: Project, compiled: Sequence[Compile], addresses: Sequence[Requirement]
) -> tuple[BuildCommand, ...]:
    lines = (each for each in project.build_lines if not _changes_the_system(tree, each))
    project = replace(project, build_lines=tuple(lines))
    way = project.installation
    held = {each.name for each in project.manifests if each.name} | {normalised(project.name)}
    others = [
        *(str(each) for each in addresses if each.name not in held),
        *(way.addresses if way else ()),
    ]
    # Often only a test or a demo needs one of these. If more does, the proof fails.
    fetched = (from_index(each) for each in others if _named_by(each) not in held)
    commands = [each._replace(is_optional=True) for each in fetched]
    for package in compiled:
        variables = tuple(pair for pair in package.variables if pair[0] not in _SET_BY_SETUP)
        commands.append(from_index(str(package.requirement))._replace(variables=variables))
    builders = builders_of(tree, project)
    folders = [each for each in (way.folders if way else ()) if not _is_built(each, builders)]
    commands += (_by_pip(each, None, ()) for each in folders if _is_package(tree, each))
    stated = {line.builder for line in project.build_lines if builders.get(line.builder)}
    for builder, has_kernels in builders.items():
        is_optional = bool(stated) and builder not in stated
        # Such a one may be for another vendor's GPUs. If the code needs it, the proof fails.
        is_optional |= not has_kernels and any(builders.values())
        home, name = posixpath.split(builder)
        by_pip = name == "CMakeLists.txt" and builder not in stated and runs_cmake(tree, home)
        own = [_by_pip(home, None, ())] if by_pip else _commands(tree, project, builder)
        *first, last = (each._replace(is_optional=is_optional or each.is_optional) for each in own)
        commands += (*first, last._replace(makes_gpu_code=has_kernels))
    if _installs_itself(tree, project) and not _is_built("", builders):
        commands.append(_by_pip("", None, ()))
    # One script of the README may start several build files.
    found: dict[tuple[object, ...], BuildCommand] = {}
    for each in commands:
        earlier = found.setdefault(each[:2], each)
        found[each[:2]] = earlier._replace(
            makes_gpu_code=earlier.makes_gpu_code or each.makes_gpu_code
        )
    return tuple(found.values())


def with_programs(
    builds: tuple[BuildCommand, ...], programs: Sequence[Program], targets: Sequence[Version]
) -> tuple[BuildCommand, ...]:
    """Of several programs some may fail, and so may the build files, which have no kernels."""
    if not programs:
        return builds
    numbers = [f"{each.major}{each.minor}" for each in targets]
    flags = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in numbers]
    own = (
        BuildCommand(
            ("nvcc", *flags, *each.sources, *each.options, "-o", each.output),
            each.folder,
            makes_gpu_code=True,
            is_optional=len(programs) > 1,
        )
        for each in programs
    )
    others = (e._replace(is_optional=e.is_optional or e.words[0] != "python") for e in builds)
    return *others, *own


def _changes_the_system(tree: Tree, line: BuildLine) -> bool:
    """In place of such a script, the build file that it starts is run."""
    if line.tool != "script" or line.words[0] == line.builder:
        return False
    return installs_elsewhere(tree, line.words[0])


def from_index(requirement: str) -> BuildCommand:
    """For a package whose build may need the others to be installed."""
    # GitHub no longer answers on the git protocol.
    return BuildCommand((*PIP_INSTALL, "--", requirement.replace("git+git://", "git+https://")))


def _named_by(address: str) -> str | None:
    """A README often installs the very project from its repository."""
    patterns = (r"[#&]egg=([\w.-]+)", r"/(\w+)-[^/]+\.whl$", _REPOSITORY)
    found = next(filter(None, (re.search(each, address) for each in patterns)), None)
    return normalised(found[1]) if found else None


def _is_package(tree: Tree, folder: str) -> bool:
    names = (posixpath.join(folder, name) for name in ("setup.py", "pyproject.toml"))
    return any(tree.host.is_file(tree.full(name)) for name in names)


def _is_built(folder: str, builders: dict[str, bool]) -> bool:
    return posixpath.join(folder, "setup.py") in builders


def _installs_itself(tree: Tree, project: Project) -> bool:
    """A pyproject.toml may only list requirements, or hold the settings of tools."""
    if "setup.py" in tree.of("python"):
        return bool(re.search(r"\bsetup\s*\(", text_again(tree, "setup.py")))
    text = text_again(tree, "pyproject.toml") if "pyproject.toml" in tree.of("listing") else ""
    is_named = any(each.path == "pyproject.toml" and each.name for each in project.manifests)
    return is_named and "[build-system]" in text and "package-mode = false" not in text


def _commands(tree: Tree, project: Project, builder: str) -> Iterator[BuildCommand]:
    home, name = posixpath.split(builder)
    stated = stated_line(project, builder)
    words = stated.words if stated else ()
    switches = [each for each in project.switches if each.builder == builder and not each.is_fixed]
    settings = {each.location.text: each.value for each in switches}
    given = dict(stated.variables if stated else ()) | (settings if name == "setup.py" else {})
    variables = tuple(given.items())
    for _, example, wanted in (each for each in project.templates if each[0] == builder):
        yield BuildCommand(("cp", "-n", "--", example, wanted))
    if stated and stated.tool == "script":
        # The README shows where it is started, and the script's own paths may depend on that.
        typed = next(word for word in stated.location.text.split() if word.endswith(".sh"))
        typed = posixpath.normpath(typed)
        is_inside = words[0].endswith(typed) and not typed.startswith("..")
        folder = words[0].removesuffix(typed) if is_inside else home_of(words[0])
        script = f"./{words[0].removeprefix(folder)}"
        yield BuildCommand(("bash", script), folder.rstrip("/"), variables)
    elif "makefile" in name.lower():
        usual = BuildCommand(("make", *with_settings(words, settings)), home, variables)
        names_target = any("=" not in word for word in words)
        if not names_target and (target := _GPU_TARGET.search(text_again(tree, builder))):
            # The first target may leave the GPU's out, or need tools that only other versions do.
            yield usual._replace(is_optional=True)
            usual = usual._replace(words=(*usual.words, target[1]))
        yield usual
    elif name == "CMakeLists.txt":
        options = with_settings(words, settings, "-D")
        yield BuildCommand(("cmake", "-S", ".", "-B", "build", *options), home, variables)
        yield BuildCommand(("cmake", "--build", "build"), home, variables)
    elif name != "setup.py":
        yield BuildCommand(("bash", f"./{name}"), home, variables)
    elif stated and stated.started_in is not None:
        # pip would start it in its own folder.
        task = ("build_ext", "--inplace") if stated.tool == "in-place" else ("install",)
        path = posixpath.relpath(f"/{builder}", f"/{stated.started_in}")
        yield BuildCommand(("python", f"./{path}", *task), stated.started_in, variables)
    elif stated and stated.tool == "in-place":
        yield BuildCommand(("python", name, "build_ext", "--inplace"), home, variables)
    else:
        yield _by_pip(home, stated, variables)


def _by_pip(
    folder: str, stated: BuildLine | None, variables: tuple[tuple[str, str], ...]
) -> BuildCommand:
    """Editable, and so built in place, unless the README installs a copy of a part."""
    is_copied = stated and "-e" not in stated.words and folder
    words = (*PIP_INSTALL, "--no-deps", *(() if is_copied else ("-e",)), ".")
    return BuildCommand(words, folder, variables)
