"""The public functions about one machine. None prints, and bad input raises InputError."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, get_args

from cudafit._public.arguments import examined, paths_of, python_path
from cudafit._public.shown import result
from cudafit.api.options import AnyPath, Machine, choice, file_path, parse_overrides, path, string
from cudafit.model.errors import InputError
from cudafit.model.machine import NO_OVERRIDES
from cudafit.model.plan import Shell, Via
from cudafit.model.probe_run import TIMEOUT, Device
from cudafit.schema.results import Explanation, Inspection, Pages, Plan, ProjectReport, Report
from cudafit.schema.verification import Verification

if TYPE_CHECKING:
    from typing_extensions import Unpack


def check(
    *,
    python: AnyPath | None = None,
    image: AnyPath | None = None,
    ignore: Iterable[str] | str = (),
    **machine: Unpack[Machine],
) -> Report:
    """Does this Python environment fit this machine?

    It examines the running interpreter, or else `python`, and imports nothing from it. To ask
    about another machine, give any of gpu, driver, os, arch, python_version, cuda, cudnn and
    snapshot. `ignore` names packages or finding codes that are not to count. `image` is a
    container image to examine instead, and `python` then a path inside it.

        cudafit.check().raise_if_broken()
        cudafit.check(gpu="RTX 5090", driver="570.133.07").verdict
    """
    from cudafit.api import check as api
    from cudafit.render.check import check_view

    overrides = parse_overrides(**machine)
    chosen, host = examined(python, overrides, here=image is None)
    named = None if image is None else path("--image", image)
    words = [string("ignore", each) for each in ([ignore] if isinstance(ignore, str) else ignore)]
    report = api.check(chosen, overrides, image=named, ignore=words, host=host)
    return result(Report, check_view(report, snapshot=overrides.snapshot))


def inspect(
    *paths: AnyPath, here: bool = False, python: AnyPath | None = None, **machine: Unpack[Machine]
) -> Inspection:
    """Which GPUs, libraries and Pythons do these wheels, libraries or folders suit?

    With `here`, `python` or a machine as `check` takes it, the result also has a `report`.

        cudafit.inspect("libmyop.so").binaries[0].support["8.6"]
    """
    from cudafit.api import inspect as api
    from cudafit.render.inspect import inspect_view

    if not paths:
        raise InputError("name a wheel, a library or a folder to inspect")
    overrides = parse_overrides(**machine)
    chosen, host = examined(python, overrides, here)
    found = api.inspect(paths_of("inspect", paths), overrides, python=chosen, host=host)
    view = inspect_view(found)
    return result(Inspection, view, report=found.report and result(Report, view))


def plan(
    *requirements: str,
    files: Iterable[AnyPath] | AnyPath = (),
    via: Via = "pip",
    shell: Shell | None = None,
    resolve: bool = False,
    python: AnyPath | None = None,
    **machine: Unpack[Machine],
) -> Plan:
    """What exactly should I install?

    It plans a new environment for this machine, or for one as `check` takes it. `files` are
    requirements files. Only `resolve` uses the network.

        cudafit.plan("torch", "torchvision", gpu="T4", driver="535").commands
    """
    from cudafit.api import plan as api
    from cudafit.render.plan import plan_view

    shell = shell and choice("--shell", shell, get_args(Shell))
    asked = [string("plan", requirement) for requirement in requirements]
    paths = paths_of("-r", [files] if isinstance(files, str | os.PathLike) else files)
    via, python = choice("--via", via, get_args(Via)), python_path(python)
    there = parse_overrides(**machine)
    found = api.plan(
        asked, there, files=paths, via=via, shell=shell, python=python, resolve=resolve
    )
    return result(Plan, plan_view(found, shell))


def explain(
    *,
    text: str | bytes | None = None,
    file: AnyPath | Sequence[AnyPath] | None = None,
    here: bool = False,
    python: AnyPath | None = None,
    **machine: Unpack[Machine],
) -> Explanation:
    """What does this error, log or bug report mean?

    Give the `text` itself or the `file` that holds it; neither is ever taken for the other.
    `file` may also be a folder of logs, or a list of files.
    Nothing of this machine is used without `here` or `python`. A machine, as `check` takes it,
    adds what the text lacks.

        cudafit.explain(text=traceback.format_exc(), here=True)
        cudafit.explain(file="slurm-123.out", gpu="A100")
    """
    from cudafit.api import explain as api
    from cudafit.render.explain import explain_view

    source: list[str] | bytes
    if (text is None) == (file is None) or file in ([], ()):
        raise InputError("explain takes either text= or file=")
    if file is not None:
        names = file if isinstance(file, list | tuple) else [file]
        source = [file_path("file", each) for each in names]
    else:
        source = text if isinstance(text, bytes) else string("text", text).encode(errors="replace")
    overrides = parse_overrides(**machine)
    chosen, host = examined(python, overrides, here)
    found = api.explain(source, overrides, python=chosen, host=host)
    return result(Explanation, explain_view(found))


def project(
    folder: AnyPath = ".",
    *,
    resolve: bool = False,
    python: AnyPath | None = None,
    **machine: Unpack[Machine],
) -> ProjectReport:
    """Will this repository build and run here, or on a machine as `check` takes it?

    Nothing in the folder is executed or changed. Only `resolve` uses the network.

        cudafit.project("faster-rcnn", gpu="RTX 3090", cuda="11.8").findings
    """
    from cudafit.api import project as api
    from cudafit.render.plan import plan_view
    from cudafit.render.project import project_view

    found = api.project(
        path("project", folder),
        parse_overrides(**machine),
        python=python_path(python),
        resolve=resolve,
    )
    planned = found.plan and result(Plan, plan_view(found.plan))
    return result(ProjectReport, project_view(found), plan=planned)


def verify(
    *, python: AnyPath | None = None, device: Device = "gpu", timeout: float = TIMEOUT
) -> Verification:
    """Does it really compute the right numbers on the GPU?

    It runs the frameworks of the running interpreter, or else of `python`, in child processes.
    Each probe may take `timeout` seconds.

        cudafit.verify().raise_if_broken()
    """
    from cudafit.api import verify as api
    from cudafit.render.verify import verify_view

    if not isinstance(timeout, int | float):
        raise InputError(f"--timeout: give a number of seconds, not {timeout!r}")
    chosen, host = examined(python, NO_OVERRIDES)
    found = api.verify(chosen, device=device, timeout=timeout, host=host)
    return result(Verification, verify_view(found))


def why(code: str | None = None) -> Pages:
    """What does this finding mean? Without a code, it gives the pages of all.

    cudafit.why("gpu-too-new").pages["gpu-too-new"]
    """
    from cudafit.api import why as api

    return result(Pages, api.why(None if code is None else string("why", code)))
