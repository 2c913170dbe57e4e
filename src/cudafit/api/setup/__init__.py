"""Make this clone run here."""

import datetime
import os
import shutil
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from cudafit.api.project import project
from cudafit.api.setup.choose import NoStack
from cudafit.api.setup.preparation import Prepared, prepare
from cudafit.api.setup.running import Run
from cudafit.api.setup.site import Site
from cudafit.api.setup.steps import Log, StepFailed
from cudafit.api.setup.work import Work
from cudafit.apply import journal
from cudafit.apply.installer import Console
from cudafit.apply.resolve import with_pips_index
from cudafit.export.workspace import activation_line
from cudafit.host.host import Host
from cudafit.model.environment import Environment
from cudafit.model.errors import InputError
from cudafit.model.machine import NO_OVERRIDES, MachineOverrides
from cudafit.model.progress import Progress
from cudafit.model.project_setup import Offer, SetupResult, StepResult
from cudafit.sources.machine.overrides import apply_overrides
from cudafit.sources.project.tree import Tree
from cudafit.sources.target import read_start

_SILENT = Console()
# An unpacked conda package is about this much larger, and its download is not kept.
_UNPACKED = 3.5
# A framework with NVIDIA's wheels takes 4 to 7 GB.
_BYTES_FOR_WHEELS = 8 << 30
_BYTES_TO_BUILD = 1 << 30
# An SSH address needs a key even for a public repository, and GitHub has closed the git protocol.
_OVER_HTTPS = tuple(
    word
    for start in ("git@github.com:", "ssh://git@github.com/", "git://github.com/")
    for word in ("-c", f"url.https://github.com/.insteadOf={start}")
)


def setup(
    folder: str = ".",
    overrides: MachineOverrides = NO_OVERRIDES,
    *,
    date: datetime.date | None = None,
    agree: Callable[[Offer], bool] | None = None,
    host: Host | None = None,
    progress: Progress | None = None,
    console: Console = _SILENT,
) -> SetupResult:
    """Without `agree` it only says what it would do."""
    host = (host or Host.here()).wary()
    apply_overrides(Environment(), overrides)
    root = host.local(Tree(host, folder).root)
    start = read_start(host, overrides, None, packages=False)
    _refuse_early(root, apply_overrides(start, overrides), host)
    if overrides.snapshot is not None:
        here = read_start(host, NO_OVERRIDES, None, packages=False)
        start = replace(
            start, machine=replace(start.machine, tools=here.machine.tools), python=here.python
        )
    host = with_pips_index(host, start.python.executable).wary()
    has_gpu = not (overrides.gpus or overrides.snapshot)
    read = partial(prepare, folder, start, overrides, date, host, progress)
    judged = partial(project, folder, overrides, host=host)
    steps: list[StepResult] = []
    try:
        prepared = read()
        if agree is None:
            return SetupResult("shown", judged(), prepared.offer)
        with journal.locked(root) as lock:
            work = Work(Site(prepared, host, has_gpu), console.saying)
            if not work.is_done("proof"):
                _refuse_if_full(work)
                if not agree(prepared.offer):
                    return SetupResult("declined", judged(), prepared.offer)
            work.claim()
            if prepared.offer.submodules and not work.is_done("proof"):
                steps.append(_fetch_submodules(work.site, lock, console))
                earlier, prepared = prepared, read()
                if _asks_more(prepared, earlier) and not agree(prepared.offer):
                    return SetupResult("declined", judged(), prepared.offer, tuple(steps))
                work = Work(Site(prepared, host, has_gpu), console.saying)
                work.claim()
            return _carried_out(work, Run(work, overrides, lock, console.saying), steps, overrides)
    except NoStack as error:
        steps.append(StepResult("choose", "failed", None, (f"Nothing can be set up: {error}.",)))
        return SetupResult("failed", judged(), None, tuple(steps))


def _refuse_early(root: str, env: Environment, host: Host) -> None:
    system = "linux" if env.machine.os == "wsl" else env.machine.os
    if host.platform == "macos":
        raise InputError("macOS has no CUDA; run setup on Linux, Windows or WSL")
    if (system, env.machine.arch) != (host.platform, host.arch):
        raise InputError("setup builds on this machine, not for another system or processor")
    if os.pathsep in root or "\n" in root:
        raise InputError(
            f"an environment cannot be activated with {os.pathsep} or a line break in its path"
        )


def _refuse_if_full(work: Work) -> None:
    offer, needed = work.site.offer, _BYTES_TO_BUILD
    needed += 0 if work.is_done("tools") else int(offer.conda_bytes * _UNPACKED)
    needed += _BYTES_FOR_WHEELS if offer.wanted.fixed and not work.is_done("packages") else 0
    if (free := shutil.disk_usage(work.site.root).free) < needed:
        raise InputError(
            f"nothing was changed: this setup needs about {needed / 1e9:.0f} GB, "
            f"and the disk of {work.site.root} has {free / 1e9:.1f} GB free"
        )


def _fetch_submodules(site: Site, lock: int, console: Console) -> StepResult:
    """The build may not need them all, so a failure here does not end the setup."""
    console.saying("Fetching the submodules")
    log = Log(site.workspace.log("submodules"), lock)
    words = ("submodule", "update", "--init", "--recursive", "--", *site.offer.submodules)
    for settings in ((), _OVER_HTTPS):
        try:
            log.run(("git", *settings, *words), site.host, site.root, {"GIT_TERMINAL_PROMPT": "0"})
        except StepFailed as failure:
            notes = failure.notes
        else:
            return StepResult("submodules", "done", log.existing)
    return StepResult("submodules", "failed", log.existing, notes)


def _asks_more(now: Prepared, earlier: Prepared) -> bool:
    """A submodule may bring builds, requirements and edits of its own."""
    new, old = now.offer, earlier.offer
    return (new.builds, new.wanted, new.porting.edits) != (
        old.builds,
        old.wanted,
        old.porting.edits,
    )


def _carried_out(
    work: Work, run: Run, earlier: list[StepResult], overrides: MachineOverrides
) -> SetupResult:
    site = work.site
    is_ready = run.carry_out()
    site.record.finish()
    has_python = bool(site.offer.stack.python) and work.is_done("packages")
    python = site.workspace.python if has_python else None
    # The environment now has the Python, and the toolkit.
    rest = replace(overrides, python=None, cuda=None, cudnn=None)
    after = project(
        site.offer.folder,
        rest,
        python=None if overrides.snapshot else python,
        host=site.active,
        is_set_up=True,
    )
    shell = site.host.variables.get("SHELL", "")
    activate = activation_line(site.workspace.prefix, shell, site.host.windows)
    return SetupResult(
        "ready" if is_ready else "failed",
        after,
        site.offer,
        (*earlier, *run.results.values()),
        python,
        activate if work.is_done("tools") else None,
        run.cause,
    )
