"""Runs the project's build commands, each only if its sources or compilers have changed."""

import os
import posixpath
from collections.abc import Callable, Iterator
from pathlib import Path

from cudafit.api.setup.builds import from_index
from cudafit.api.setup.installing import PINS
from cudafit.api.setup.products import products_among
from cudafit.api.setup.repairs import first_error
from cudafit.api.setup.saved import digest
from cudafit.api.setup.sharing import STAND_IN, build_variables, stand_in_for
from cudafit.api.setup.site import Site
from cudafit.api.setup.steps import Log, StepFailed
from cudafit.api.setup.workspace import job_count
from cudafit.apply.made import is_build_output
from cudafit.export.shell import line
from cudafit.model.project_setup import BuildCommand


class Builds:
    def __init__(self, site: Site, say: Callable[[str], None]) -> None:
        self._site, self._say = site, say
        self.jobs = job_count(site.host)
        self.keeps_going = False

    def commands(self) -> list[BuildCommand]:
        return [*map(from_index, self._site.saved.built_later), *self._site.offer.builds]

    def _compilers(self) -> str:
        site = self._site
        stack = [site.workspace.prefix, site.saved.python, *site.saved.gpu_pins]
        return digest([*stack, site.variables, site.saved.adds_architectures])

    def inputs(self) -> str:
        site = self._site
        sources = site.prepared.tree.of("cuda", "native") if site.project.compiles else []
        return digest([self._compilers(), *site.stamps([*sources, *site.project.builders])])

    def _key(self, command: BuildCommand) -> str:
        return f"build {digest(command)}"

    def products(self) -> list[str]:
        own = (
            path for each in self.commands() for path in self._site.state.get(self._key(each))[1:]
        )
        return [*dict.fromkeys(own)]

    def waiting(self) -> list[BuildCommand]:
        state, inputs = self._site.state, self.inputs()
        return [
            each
            for each in self.commands()
            if not state.is_done(self._key(each), inputs)
            or not all(map(os.path.exists, state.get(self._key(each))[1:]))
        ]

    def failures(self) -> tuple[str, ...]:
        """Of the optional ones."""
        keys = (f"failed {self._key(each)}" for each in self.commands())
        return tuple(note for key in keys for note in self._site.state.get(key) if note)

    def passed(self) -> list[BuildCommand]:
        return [e for e in self.commands() if not self._site.state.get(f"failed {self._key(e)}")]

    def forget_failures(self, *, only_downloads: bool = False) -> None:
        """They are then tried again."""
        for each in self.commands():
            if each not in self.passed() and (_is_download(each) or not only_downloads):
                self._site.state.set(self._key(each))

    def run(self, log: Log) -> None:
        site, state = self._site, self._site.state
        if not state.is_done("compilers", self._compilers()):
            made = site.record.made
            old = (path for path in made if is_build_output(site.root, path, made))
            site.record.set_aside([*dict.fromkeys((*site.offer.stale, *old))])
            state.set("compilers", self._compilers())
        if not state.is_done("added", added := digest(site.saved.conda_added)):
            # CMake remembers that it did not find what has since been added.
            site.record.set_aside([p for p in site.record.made if p.endswith("/CMakeCache.txt")])
            for each in (each for each in self.commands() if _runs_cmake_itself(each)):
                state.set(self._key(each))
            state.set("added", added)
        if stand_in := stand_in_for(site):
            site.record.write(STAND_IN, stand_in)
        waiting = self.waiting()
        done = {e: state.get(self._key(e))[1:] for e in self.commands() if e not in waiting}
        failed_in = set()
        for command in waiting:
            state.set(self._key(command))
            try:
                # After a failure to configure, building could only fail too.
                if command.folder in failed_in and command.words[:2] == ("cmake", "--build"):
                    raise StepFailed()
                done[command] = self._build(command, log)
                state.set(f"failed {self._key(command)}")
            except StepFailed as failure:
                if not command.is_optional:
                    raise
                done[command] = []
                failed_in.add(command.folder)
                notes = [f"{_subject(command)} failed. {each}" for each in failure.notes[:1]]
                state.set(f"failed {self._key(command)}", *notes or [""])
            # A build may write sources again, which is no reason to repeat those before it.
            inputs = self.inputs()
            for each, products in done.items():
                state.set(self._key(each), inputs, *products)

    def _build(self, command: BuildCommand, log: Log) -> list[str]:
        """Gives the binaries that it made."""
        site, shown = self._site, line(command.words, "posix")
        self._say(f"Running `{shown}` in {command.folder or 'the project'}")
        own = build_variables(site, site.has_gpu)
        variables = {name: value.replace("{}", site.root) for name, value in own.items()}
        variables |= dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(self.jobs))
        flags = f"-j{self.jobs} -k" if self.keeps_going else f"-j{self.jobs}"
        variables |= {"MAKEFLAGS": flags, **dict(command.variables)}
        # With this, a script's `install --user` ends up in the environment too.
        variables["PYTHONUSERBASE"] = site.workspace.prefix
        if site.saved.pins:
            # A script's own pip must not replace what was chosen. pip would split a path at spaces.
            variables["PIP_CONSTRAINT"] = Path(site.workspace.path(PINS)).as_uri()
        before, offset = self._candidates(), log.size()
        with site.record.watching():
            log.run(command.words, site.active, os.path.join(site.root, command.folder), variables)
        products = [*products_among(dict.fromkeys(self._made_by(command, before)))]
        if command.makes_gpu_code and not any(each.binary.code for each in products):
            cause = first_error(log.text(offset))
            failure = f"`{shown}` made no program or library with GPU code"
            raise StepFailed(f"{failure}: {cause}" if cause else f"{failure}.")
        return [each.path for each in products]

    def _candidates(self) -> dict[str, int]:
        """The files that a build may have made, each with when it was written."""
        site = self._site
        paths = [os.path.join(site.root, path) for path in site.record.made]
        for folder, _, names in os.walk(site.workspace.site_packages(site.offer.stack.python)):
            paths += (
                os.path.join(folder, name) for name in names if name.endswith((".so", ".pyd"))
            )
        return {path: os.stat(path).st_mtime_ns for path in paths if os.path.isfile(path)}

    def _made_by(self, command: BuildCommand, before: dict[str, int]) -> Iterator[str]:
        """After an interruption, what is in its own folder may be from the earlier run."""
        home, prefix = (
            os.path.join(self._site.root, command.folder, ""),
            self._site.workspace.prefix,
        )
        for path, written in self._candidates().items():
            if before.get(path) != written or (
                path.startswith(home) and not path.startswith(prefix)
            ):
                yield path


def _runs_cmake_itself(command: BuildCommand) -> bool:
    return command.words[0] == "cmake"


def _is_download(command: BuildCommand) -> bool:
    return command.words == from_index(command.words[-1]).words


def _subject(optional: BuildCommand) -> str:
    if _is_download(optional):
        return f"Installing {optional.words[-1]}"
    if optional.words[0] == "nvcc":
        return f"Building {posixpath.join(optional.folder, optional.words[-1])}"
    return f"The build in {optional.folder or 'the project'}"
