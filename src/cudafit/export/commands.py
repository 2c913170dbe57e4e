"""The commands that carry a setup or a change out, as lines for a shell."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.catalog.specs import spec_of
from cudafit.compat.toolkit import base_framework, conda_toolkit
from cudafit.export.driver import driver_commands
from cudafit.export.files import plan_file
from cudafit.export.shell import assignment, edit, line, quoted, remark, usual_shell
from cudafit.export.steps import Pip, filling, in_place, making, pip_of, python_in
from cudafit.export.toolkit import download_commands, library_path, toolkit_commands
from cudafit.model.action import (
    Action,
    CallFirst,
    Download,
    Install,
    Rebuild,
    Setup,
    SetVariable,
    UseCompat,
    UseDriver,
)
from cudafit.model.environment import Environment
from cudafit.model.machine import Machine
from cudafit.model.plan import Plan, Shell, SourceBuild, Via
from cudafit.model.version import Version


def render_commands(
    plan: Plan, shell: Shell | None, conda: str, file: str | None, base: str | None = None
) -> Plan:
    """`base` is the Python that makes a venv, where the usual name for it would not do."""
    shell = shell or usual_shell(plan.environment.machine.os)
    if plan.source_build:
        return replace(plan, commands=tuple(_from_source(plan.source_build, shell)))
    if plan.setup is None:
        return plan
    setup, first, last = plan.setup, [], []
    if shell == "posix" and plan.via != "docker" and (cuda := _only_to_compile(plan)):
        setup = _without_installers_toolkit(setup, cuda)
        first = [*toolkit_commands(cuda, plan.environment)]
        if base_framework(plan.environment) is None:
            last = [
                remark("in every new shell, repeat the lines above that start with export", shell)
            ]
    commands = (
        *first,
        *_new_environment(setup, plan.via, shell, plan.environment.machine, conda, file, base),
        *last,
    )
    return replace(plan, commands=commands, file=plan_file(plan.setup, plan.via))


def _only_to_compile(plan: Plan) -> Version | None:
    """The toolkit that the plan downloads for its builds, if conda-forge has that very one."""
    if not (plan.setup and plan.setup.compiled and len(plan.setup.system) == 1):
        return None
    cuda = plan.setup.system[0].cuda
    return cuda if conda_toolkit(plan.environment.machine, cuda) == cuda else None


def _without_installers_toolkit(setup: Setup, cuda: Version) -> Setup:
    root = Download(cuda).folder
    compiled = (
        replace(build, variables=tuple(v for v in build.variables if not v[1].startswith(root)))
        for build in setup.compiled
    )
    kept = (v for v in setup.variables if not any(entry.startswith(root) for entry in v.first))
    return replace(setup, system=(), compiled=tuple(compiled), variables=tuple(kept))


def _new_environment(
    setup: Setup,
    via: Via,
    shell: Shell,
    machine: Machine,
    conda: str = "conda",
    file: str | None = None,
    base: str | None = None,
) -> Iterator[str]:
    """With `file`, what is to be installed is read from there."""
    windows = machine.os == "windows"
    if via == "docker":
        named = ["-f", file] if file else []
        if not file:
            yield remark("save the Dockerfile in an empty folder, and there:", shell)
        yield line(["docker", "build", "-t", setup.name, *named, "."], shell)
        yield line(["docker", "run", "--rm", "-it", "--gpus", "all", setup.name], shell)
        return
    for download in setup.system:
        yield from download_commands(download, machine, shell)
    yield line(making(setup, via, windows, conda, file=file, base=base), shell)
    activate = activation(setup.name if via == "conda" else ".venv", via, shell, windows, conda)
    if shell != "powershell":
        yield activate
        yield from (line(words, shell) for words in filling(setup, via, file=file))
        yield from _compiling(setup, Pip(None, via == "uv"), shell)
    else:
        # PowerShell's default policy refuses conda's activation script, and then goes on to the
        # next line. So no installer relies on activation.
        inside = (conda, "run", "-n", setup.name) if via == "conda" else ()
        python = None if inside else python_in(".venv", via, windows)
        yield from (line((*inside, *words), shell) for words in filling(setup, via, python, file))
        yield from _compiling(setup, Pip(python, via == "uv"), shell, inside)
        yield activate
        if inside:
            yield remark("if PowerShell refuses that, activate it in conda's own prompt", shell)
    yield from _each_time(setup, shell, '"$CONDA_PREFIX"' if via == "conda" else '"$VIRTUAL_ENV"')


def _compiling(setup: Setup, pip: Pip, shell: Shell, inside: tuple[str, ...] = ()) -> Iterator[str]:
    for build in setup.compiled:
        yield from (assignment(name, value, shell) for name, value in build.variables)
        yield line((*inside, *pip.compile(build)), shell)


def activation(where: str, via: Via, shell: Shell, windows: bool, conda: str) -> str:
    if via == "conda":
        return line([conda, "activate", where], shell)
    folder = "Scripts" if windows else "bin"
    if shell == "posix":
        return f". {quoted(f'{where}/{folder}/activate', shell)}"
    if shell == "cmd":
        return line([rf"{where}\{folder}\activate.bat"], shell)
    # This is what Activate.ps1 does, and needs no permission to run scripts.
    programs = "\\Scripts;" if windows else "/bin:"
    first = f"$env:VIRTUAL_ENV = Convert-Path -LiteralPath {quoted(where, shell)}"
    return f'{first}; $env:PATH = "$env:VIRTUAL_ENV{programs}$env:PATH"'


def _from_source(build: SourceBuild, shell: Shell) -> Iterator[str]:
    yield remark(f"first install {', '.join(build.tools)}", shell)
    clone = ["git", "clone", "--recursive", "--depth", "1", "--branch", build.tag]
    yield line([*clone, build.repository, build.project], shell)
    yield line(["cd", build.project], shell)
    yield from (assignment(name, value, shell) for name, value in build.variables)
    yield from (line(step, shell) for step in build.steps)


def action_commands(change: Action, env: Environment) -> Iterator[str]:
    """In the examined environment, with its own installer."""
    shell = usual_shell(env.machine.os)
    if isinstance(change, SetVariable) and change.option and not change.inside:
        yield assignment(change.name, change.option + change.first[0], shell)
    elif isinstance(change, SetVariable):
        yield edit(change, shell, env.machine.variable(change.name), "")
    elif isinstance(change, Install) and change.setup.python:
        via: Via = "conda" if env.python.kind == "conda" else "uv" if pip_of(env).uv else "pip"
        conda = env.python.conda or "conda"
        yield from _new_environment(change.setup, via, shell, env.machine, conda)
    elif isinstance(change, Install) and (cuda := _toolkit_alone(change)):
        yield from toolkit_commands(cuda, env)
    elif isinstance(change, Install):
        yield from _in_place(change.setup, env, shell)
    elif isinstance(change, CallFirst):
        yield remark(f"in your program: {change.call}", shell)
    elif isinstance(change, UseDriver):
        yield from driver_commands(env.machine, change.version)
    elif isinstance(change, UseCompat):
        manager = "dnf" if {"rhel", "fedora"}.intersection(env.machine.distribution) else "apt"
        yield remark("this package is in NVIDIA's CUDA repository", shell)
        yield line(["sudo", manager, "install", change.package], shell)
        first = SetVariable("LD_LIBRARY_PATH", (f"/usr/local/cuda-{change.cuda}/compat",))
        yield edit(first, shell, env.machine.variable(first.name), "")
    elif isinstance(change, Rebuild):
        yield from _rebuild(change, env, shell)


def _toolkit_alone(change: Install) -> Version | None:
    """A toolkit that no package is to load from is one to compile with."""
    cuda = change.setup.system[0].cuda if change.setup.system else None
    return cuda if cuda and change == Install(Setup(system=(Download(cuda),))) else None


def _each_time(setup: Setup, shell: Shell, prefix: str) -> Iterator[str]:
    beside = [library_path(each, shell) for each in setup.system if each.conda]
    if setup.variables or beside:
        yield remark("in every new shell:", shell)
    yield from beside
    yield from (edit(change, shell, None, prefix) for change in setup.variables)
    yield from (remark(f"in your program, first call {call}", shell) for call in setup.calls)


def _in_place(setup: Setup, env: Environment, shell: Shell) -> Iterator[str]:
    for download in setup.system:
        yield from download_commands(download, env.machine, shell)
    yield from (line(words, shell) for words in in_place(setup, env))
    yield from _compiling(setup, pip_of(env), shell)
    active = '"$CONDA_PREFIX"' if env.python.kind == "conda" else '"$VIRTUAL_ENV"'
    yield from _each_time(
        setup, shell, shlex.quote(env.python.prefix) if env.python.prefix else active
    )


def _rebuild(change: Rebuild, env: Environment, shell: Shell) -> Iterator[str]:
    package = env.package(change.package)
    numbers = [f"{capability.major}{capability.minor}" for capability in change.capabilities]
    if change.cuda:
        yield from toolkit_commands(change.cuda, env)
    build = package.build if package else None
    extensions = spec_of(build.extends or build.framework if build else None).extensions
    if extensions and extensions.arch_variable:
        yield assignment(extensions.arch_variable, ";".join(map(str, change.capabilities)), shell)
    else:
        # nvcc adds these to whatever flags the package's build gives it.
        flags = " ".join(f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers)
        yield assignment("NVCC_APPEND_FLAGS", flags, shell)
    if change.source is None:
        yield remark(f"delete the last build of {change.package}, and build it again", shell)
        return
    yield remark("delete the build folder in its source, if there is one", shell)
    fresh = ["--no-cache-dir", "--no-build-isolation", *(["-e"] if change.editable else [])]
    yield line(pip_of(env).reinstall(*fresh, change.source), shell)
