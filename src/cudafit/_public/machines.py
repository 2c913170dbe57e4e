"""The public functions that store a machine, compare two, and judge many."""

from collections.abc import Iterable

from cudafit._public.arguments import examined, paths_of, python_path
from cudafit._public.shown import result
from cudafit.api.options import AnyPath, file_path, path, string
from cudafit.model.errors import InputError
from cudafit.model.machine import NO_OVERRIDES
from cudafit.schema.machines import Comparison, Fleet, GroupPlan, NodeGroup, Side, Snapshot


def snapshot(
    *, python: AnyPath | None = None, image: AnyPath | None = None, redact: bool = True
) -> Snapshot:
    """Store this machine's state, with the running interpreter or `python`, or with an `image`.

    User and host names, home folders, GPU UUIDs and credentials are replaced if `redact` is true.

        Path("mine.json").write_text(cudafit.snapshot().text)
    """
    from cudafit.api import snapshot as api
    from cudafit.render.snapshot import snapshot_view
    from cudafit.schema.snapshot_file import encode

    chosen, host = examined(python, NO_OVERRIDES, here=image is None)
    named = None if image is None else path("--image", image)
    taken = api.snapshot(chosen, image=named, redact=redact, host=host)
    view = snapshot_view(taken, redact, api.judged(taken), None)
    return result(Snapshot, view, text=f"{encode(taken, redact)}\n")


def diff(a: AnyPath, b: AnyPath) -> Comparison:
    """It works there and not here: what differs?

    Each is the path of a snapshot, a log, an interpreter or an environment's folder.

        cudafit.diff("hers.json", sys.executable).differences[0].explains
    """
    from cudafit.api import diff as api
    from cudafit.render.check import check_view
    from cudafit.render.diff import diff_view

    found = api.diff(file_path("diff", a), file_path("diff", b))
    first, second = (
        result(Side, check_view(side.report), source=side.source, kind=side.kind)
        for side in found.sides
    )
    return result(Comparison, diff_view(found), a=first, b=second)


def fleet(
    *paths: AnyPath,
    requirements: Iterable[str] | str = (),
    slurm: str | None = None,
    python: AnyPath | None = None,
) -> Fleet:
    """Which of many machines fit, and what would serve them all?

    `paths` are snapshots, or folders of them. `slurm` is a partition, or "" for all: it starts one
    short job on each GPU node, to examine `python` there. The plans are for `requirements`, or
    else for what is installed.

        cudafit.fleet("snapshots", requirements=["torch>=2.6"]).plans
    """
    from cudafit.api import fleet as api
    from cudafit.render.check import check_view
    from cudafit.render.fleet import fleet_view
    from cudafit.render.plan import plan_view

    if not paths and slurm is None:
        raise InputError("name snapshots or a folder of them, or give slurm=")
    if python is not None and slurm is None:
        raise InputError("a snapshot has its own environment, so python= needs slurm=")
    asked = [requirements] if isinstance(requirements, str) else requirements
    found = api.fleet(
        paths_of("fleet", paths),
        slurm=None if slurm is None else string("--slurm", slurm),
        python=python_path(python),
        requirements=[string("--plan", each) for each in asked],
    )
    groups = [result(NodeGroup, check_view(each.report), nodes=each.nodes) for each in found.groups]
    plans = [result(GroupPlan, plan_view(each.plan), groups=each.groups) for each in found.plans]
    return result(Fleet, fleet_view(found), groups=groups, plans=plans)
