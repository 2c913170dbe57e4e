"""What a fix would do to an environment, and the record that is kept before it does."""

import os
from typing import NamedTuple

from cudafit.apply import journal
from cudafit.apply.copies import can_copy, save_copy, seems_compiled, size_of
from cudafit.apply.hooks import Hook, hooks_for
from cudafit.apply.installer import program, refuse_odd_setup
from cudafit.apply.inventory import Inventory, package_folders, take_inventory
from cudafit.export.activation import can_be_kept
from cudafit.export.steps import Words, in_place, pip_of
from cudafit.host.host import Host
from cudafit.model.action import (
    CallFirst,
    EditFile,
    Fix,
    Install,
    Rebuild,
    Setup,
    SetVariable,
    UseCompat,
    UseDriver,
)
from cudafit.model.environment import Environment
from cudafit.model.ranges import matches
from cudafit.model.requirement import normalised, parse_requirements
from cudafit.schema.undo import EnvironmentRecord
from cudafit.sources.installed.interpreter import Interpreter

_LEFT_TO_USER: dict[type, str] = {
    UseDriver: "cudafit never installs a driver",
    UseCompat: "cudafit never installs a part of a driver",
    Rebuild: "it needs compiling",
    CallFirst: "it changes your program",
    EditFile: "it changes your program",
}


class Work(NamedTuple):
    commands: tuple[Words, ...]
    variables: tuple[SetVariable, ...]
    hooks: tuple[Hook, ...]
    record: EnvironmentRecord
    """Not yet saved."""
    before: Inventory
    copied: tuple[str, ...]
    """The packages of which a copy will be kept."""
    unsafe: tuple[str, ...]
    """The packages that will be replaced, and that `undo` cannot bring back."""

    @property
    def copied_bytes(self) -> int:
        return sum(size_of(self.before.folders[name]) for name in self.copied)


def obstacle(fix: Fix, env: Environment, host: Host) -> str | None:
    """Why this fix is left to the user, worded to follow "because"."""
    python, prefix = env.python, env.python.prefix or ""
    if not fix.predicted or not fix.actions:
        return "cudafit makes only changes of packages and variables that its rules pass"
    for change in fix.actions:
        if not isinstance(change, Install | SetVariable):
            return _LEFT_TO_USER[type(change)]
    for setup in _setups(fix):
        if setup.python:
            return "it needs a new environment"
        if setup.compiled:
            return "it needs compiling"
        if setup.system:
            return "it needs NVIDIA's installers"
        if setup.conda and host.is_folder(host.join(prefix, "condabin")):
            return "conda itself runs from this base environment"
        if setup.calls:
            return "it changes your program"
    if not all(can_be_kept(change) and not host.windows for change in _variables(fix)):
        return "it changes a variable of your shell"
    if python.kind not in ("venv", "conda"):
        return "this Python is not in a venv or conda environment, and may belong to the system"
    if not os.access(prefix, os.W_OK):
        return f"you may not write to {prefix}"
    if _variables(fix) and python.kind == "venv" and not host.is_file(f"{prefix}/bin/activate"):
        return "this environment has no activation script that could set a variable"
    for package in filter(None, map(env.package, sorted(_replaced(fix, env)))):
        place = package.location
        if place and not host.inside(host.real(place), host.real(prefix)):
            return f"{package.name} is in {place}, outside this environment"
    return None


def prepare(fix: Fix, env: Environment, interpreter: Interpreter, host: Host) -> Work:
    """Reads, and changes nothing."""
    prefix = env.python.prefix or ""
    target = host.real(prefix)
    commands = tuple(words for setup in _setups(fix) for words in in_place(setup, env))
    for words in commands:
        program(host, words[0])
    sites = package_folders(target, list(dict.fromkeys(map(host.real, interpreter.sites))))
    before = take_inventory(host, target, sites)
    hooks = hooks_for(_variables(fix), prefix, env.python.kind == "conda")
    pip = pip_of(env)
    record = EnvironmentRecord(
        target=target,
        summary=fix.summary,
        edited=tuple(hook.edit for hook in hooks),
        python=pip.python or "python",
        sites=sites,
        uv=pip.uv,
        packages=tuple(before.packages.values()),
        conda=tuple(before.conda.values()),
        unlisted=tuple(sorted(before.unlisted)),
    )
    # Packages are removed before the download, which may fail if the network is down.
    removed = {normalised(name) for setup in _setups(fix) for name in setup.remove}
    going = [p for p in before.packages.values() if p.name in _replaced(fix, env)]
    unusual = (p for p in going if p.built_here or not p.whole or p.name in removed)
    compiled = (p for p in going if seems_compiled(p, before.folders[p.name]))
    precious = dict.fromkeys([*unusual, *compiled])
    copied = tuple(p.name for p in precious if can_copy(before.folders[p.name]))
    unsafe = tuple(p.name for p in going if p.built_here and p.name not in copied)
    return Work(commands, _variables(fix), tuple(hooks), record, before, copied, unsafe)


def keep_record(work: Work) -> None:
    record = work.record
    journal.save(record)
    try:
        for name in work.copied:
            package, info = work.before.packages[name], work.before.folders[name]
            save_copy(package, info, record.target, journal.folder_of(record))
    except BaseException:
        journal.forget(record)
        raise


def _setups(fix: Fix) -> list[Setup]:
    return [change.setup for change in fix.actions if isinstance(change, Install)]


def _variables(fix: Fix) -> tuple[SetVariable, ...]:
    own = (change for change in fix.actions if isinstance(change, SetVariable))
    return (*(change for setup in _setups(fix) for change in setup.variables), *own)


def _replaced(fix: Fix, env: Environment) -> set[str]:
    """The installed packages that the fix names and will not leave as they are."""
    names = set()
    for setup in _setups(fix):
        refuse_odd_setup(setup)
        names |= {each.name for each in parse_requirements((*setup.remove, *setup.restore))}
        for pin in setup.pins:
            present = env.package(pin.name)
            if present and (pin.url or not matches(present.version, pin.specifier)):
                names.add(pin.name)
    return names
