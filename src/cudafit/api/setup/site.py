"""What the steps of one setup share."""

import os
from collections.abc import Iterator

from cudafit.api.setup.preparation import Prepared
from cudafit.api.setup.steps import State, StepFailed
from cudafit.api.setup.workspace import Workspace, targets_for, variables_for
from cudafit.apply.setup_record import SetupRecord
from cudafit.host.host import Host


class Site:
    def __init__(self, prepared: Prepared, host: Host, has_gpu: bool) -> None:
        """With `has_gpu`, the GPU that it is for is in this machine."""
        self.prepared, self.host, self.has_gpu = prepared, host, has_gpu
        self.offer, self.project, self.machine = prepared.offer, prepared.project, prepared.machine
        self.saved = prepared.saved
        self.root = host.local(prepared.tree.root)
        self.record = SetupRecord(self.root)
        self.workspace = Workspace(self.root, host)
        self.state = State(self.workspace)
        self.variables = variables_for(self.offer.stack, self.project, self.machine, host.windows)
        self.active = self.workspace.activated(self.variables)
        """This machine, as a shell sees it once the environment is active."""
        self.doubts: StepFailed | None = None
        """The imports that failed, even if they are too few to fail the proof."""

    @property
    def architectures(self) -> list[str]:
        """Those to build for, as nvcc numbers them."""
        targets = targets_for(self.machine, self.offer.stack, self.project)
        return [f"{each.major}{each.minor}" for each in targets]

    def stamps(self, paths: list[str]) -> Iterator[tuple[str, object]]:
        """Of the project's own files among these. They change when a file does."""
        tree, made = self.prepared.tree, set(self.record.made)
        for path in (path for path in paths if path not in made):
            found = tree.host.stat(tree.full(path))
            yield path, found and (found.st_size, found.st_mtime_ns)

    def shown(self, path: str) -> str:
        """Relative to the project, or to the folder of the installed packages."""
        for top in (self.workspace.site_packages(self.offer.stack.python), self.root):
            path = path.removeprefix(os.path.join(top, ""))
        return path.replace(os.sep, "/")
