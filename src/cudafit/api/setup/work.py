"""Carries a setup out, step by step. A step that was done with the same input is passed over."""

import os
from collections.abc import Callable

from msgspec.structs import replace

from cudafit.api.setup import installing
from cudafit.api.setup.building import Builds
from cudafit.api.setup.port import port
from cudafit.api.setup.preparation import versions_of
from cudafit.api.setup.proof import prove
from cudafit.api.setup.repairs import Repair
from cudafit.api.setup.saved import SAVED, digest, encoded
from cudafit.api.setup.sharing import shared_files
from cudafit.api.setup.site import Site
from cudafit.api.setup.steps import Log, State, StepFailed
from cudafit.api.setup.workspace import ENVIRONMENT
from cudafit.apply.write import write_bytes
from cudafit.catalog.specs import family_name
from cudafit.model.errors import InputError
from cudafit.model.project_result import ProjectFix
from cudafit.model.project_setup import HOME, StepName
from cudafit.model.ranges import exact_version, public
from cudafit.model.requirement import parse_requirements

Notes = tuple[str, ...]


class Work:
    def __init__(self, site: Site, say: Callable[[str], None]) -> None:
        self.site, self._say = site, say
        self.builds = Builds(site, say)
        self._edits = site.offer.porting.edits

    def steps(self) -> dict[StepName, Callable[[Log], Notes]]:
        own: dict[StepName, Callable[[Log], Notes]] = {"tools": self._tools}
        own |= {"packages": self._packages} if self.site.offer.stack.python else {}
        return own | {"port": self._port, "build": self._build, "proof": self._proof}

    def is_done(self, step: StepName) -> bool:
        return self.site.state.is_done(step, self._digest(step))

    def _digest(self, step: StepName) -> str:
        site = self.site
        parts: list[object] = [site.workspace.prefix, site.saved.python]
        parts += site.saved.conda if step != "packages" else ()
        parts += site.saved.pins if step != "tools" else ()
        if step == "proof":
            parts += [site.has_gpu, self.builds.inputs(), self.builds.waiting(), self._edits]
            parts += site.stamps(site.prepared.tree.of("python"))
        return digest(parts)

    def versions(self) -> dict[str, str]:
        pins = parse_requirements(self.site.saved.pins)
        return {each.name: public(exact_version(each.specifier) or "") for each in pins}

    def repair(self, repair: Repair) -> None:
        saved = self.site.saved
        if repair.conda:
            saved = replace(saved, conda_added=(*saved.conda_added, *repair.conda), conda=())
        if repair.added or repair.released or repair.earlier:
            added, released = (*saved.added, *repair.added), (*saved.released, *repair.released)
            earlier = (*saved.earlier, *repair.earlier)
            saved = replace(saved, added=added, released=released, earlier=earlier, pins=())
        if repair.architectures:
            saved = replace(saved, adds_architectures=True)
        self.site.saved = replace(saved, include_folders=(*saved.include_folders, *repair.folders))

    def claim(self) -> None:
        """Makes the environment's folder, or makes sure that setup made it."""
        site, prefix = self.site, self.site.workspace.prefix
        identity = digest([prefix, site.saved.python])
        if os.path.isdir(prefix) and not site.state.is_done("identity", identity):
            if not site.state.exists and any(name[0] != "." for name in os.listdir(prefix)):
                raise InputError(f"{prefix} was not made by setup; move it away")
            # An environment cannot be moved, or given another Python.
            site.workspace.empty()
            site.state = State(site.workspace)
        site.record.own(ENVIRONMENT)
        if not os.path.exists(ignored := site.workspace.path(".gitignore")):
            write_bytes(ignored, b"*\n")
        site.state.set("identity", identity)

    def _tools(self, log: Log) -> Notes:
        site = self.site
        if site.saved.conda_asked and not site.saved.conda:
            site.saved = installing.solved(site.saved, site.host)
        if not self.is_done("tools"):
            site.state.set("tools")
            self._say(f"Installing {len(site.saved.conda)} packages from conda-forge")
            installing.install_tools(site.saved, site.workspace, site.host, log)
            site.state.set("tools", self._digest("tools"))
        site.workspace.lay_out(site.offer.stack, site.variables)
        site.record.write(SAVED, encoded(site.saved))
        return ()

    def _packages(self, log: Log) -> Notes:
        site = self.site
        if not site.saved.pins:
            self._say(f"Holding the Python packages to {site.offer.date}")
            site.saved, notes = installing.held(
                site.saved, site.offer, site.workspace, site.active, log
            )
            site.state.set("held", *notes)
        site.record.write(SAVED, encoded(site.saved))
        if not self.is_done("packages"):
            site.state.set("packages")
            self._say(f"Installing {len(site.saved.pins)} Python packages")
            installing.install_packages(
                site.saved, site.offer.wanted, site.workspace, site.active, log
            )
            site.state.set("packages", self._digest("packages"))
        return tuple(site.state.get("held"))

    def _port(self, log: Log) -> Notes:
        """The versions of the other packages are known by now, and may call for more edits."""
        site = self.site
        installed = {family_name(name): version for name, version in self.versions().items()}
        versions = installed | versions_of(site.offer.stack)
        found = port(site.prepared.tree, site.project, versions, self._edits)
        if found.edits:
            self._say(f"Editing {len(found.edits)} of the project's files")
            log.write("\n".join(ProjectFix(found.edits).diff()))
        site.record.edit(found.edits)
        self._edits = ()
        return tuple(dict.fromkeys((*site.offer.porting.left, *found.left)))

    def _build(self, log: Log) -> Notes:
        self.builds.run(log)
        wanted = [each for each in self.builds.commands() if each.makes_gpu_code]
        if wanted and not any(each in wanted for each in self.builds.passed()):
            failures = self.builds.failures()
            self.builds.forget_failures()
            raise StepFailed(*failures)
        return self.builds.failures()

    def _proof(self, log: Log) -> Notes:
        site = self.site
        if not self.is_done("proof"):
            self._say("Checking the result")
            log.write("Checking the result.")
            try:
                notes = prove(site, self.builds.products(), log)
            except StepFailed:
                self.builds.forget_failures(only_downloads=True)
                raise
            for name, text in shared_files(site, self.builds.passed()):
                site.record.write(f"{HOME}/{name}", os.fsencode(text))
            site.state.set("proof", self._digest("proof"), *notes)
        return tuple(site.state.get("proof")[1:])
