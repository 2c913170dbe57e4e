"""What --resolve adds to the examination of a project."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from cudafit.api.project.judging import with_findings
from cudafit.api.project.pins import applicable
from cudafit.apply.conflicts import pin_faults
from cudafit.apply.resolve import resolve
from cudafit.model.errors import InputError
from cudafit.model.evidence import Gap
from cudafit.model.plan import Plan
from cudafit.model.project import Project
from cudafit.model.report import Report
from cudafit.model.version import Version
from cudafit.resolve.request import Target
from cudafit.sources.installed.interpreter import find_conda
from cudafit.sources.project.tree import Tree
from cudafit.sources.requirements import without_credentials


def with_pins_resolved(
    report: Report, plan: Plan | None, tree: Tree, usual: Version | None
) -> tuple[Report, Plan | None]:
    """Where uv cannot be asked, that is a gap, and the rest of the report stands."""
    env = report.environment
    project, python = env.project or Project(), env.python.version or usual
    indexes = list(_indexes(project, tree))
    try:
        if python is None:
            raise InputError("--resolve: no Python is known; give --python-version")
        demands = applicable(project.demands, Target(env.machine, python=python))
        faults = pin_faults(demands, indexes, env.machine, python.cut(2), tree.host)
        report = with_findings(report, tuple(faults))
        if plan and plan.possible and not indexes and not faults:
            pinned = resolve(plan, tree.host, find_conda(tree.host), isolated=True)
            if not pinned.possible:
                raise InputError(f"--resolve could not pin the plan: {pinned.reasons[0]}")
            plan = pinned
    except InputError as error:
        gap = Gap(without_credentials(str(error)), "program")
        verdict = "unknown" if report.verdict == "fits" else report.verdict
        report = replace(report, gaps=(gap, *report.gaps), verdict=verdict)
    return report, plan


def _indexes(project: Project, tree: Tree) -> Iterator[str]:
    for manifest in project.manifests:
        for location in manifest.indexes if set(manifest.demands) & set(project.demands) else ():
            option, _, where = location.text.partition(" ")
            if "://" not in where:
                where = Path(
                    tree.host.local(tree.full(posixpath.dirname(location.path))), where
                ).as_uri()
            yield f"{option} {where}"
