"""Faults of particular releases, which no binary shows."""

from __future__ import annotations

from cudafit.catalog.libraries import copies_of, library_title
from cudafit.catalog.packages import KnownFault, known_faults, matches
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.package import Build, Package
from cudafit.model.report import Finding, Fix
from cudafit.rules.base import Results, Rule, capability_fact, cuda_fact
from cudafit.rules.gpus import gpus_to_judge, visible_gpus
from cudafit.rules.support import support

_PAGE = """\
One release misbehaves on a set-up that it is meant to support. Nothing is installed wrongly.

The finding says what fails and where that is documented. cudafit knows only the faults in its
catalog, so the absence of this finding proves little.

What to do: move to the release that the finding names.
"""


def check(env: Environment) -> Results:
    for package, build in env.gpu_builds():
        for row in known_faults() if build.framework else ():
            if row.covers(package.name, package.version) and (
                facts := _facts(env, row, package, build)
            ):
                yield Finding(
                    code=row.code,
                    severity=row.severity,
                    confidence="likely",
                    summary=f"{package}: {row.summary}",
                    evidence=(
                        *facts,
                        Evidence(f"The fault is known ({row.source}).", basis="declared"),
                    ),
                    effect=row.effect,
                    fixes=(Fix(row.fix),),
                    layer="package",
                    subject=package.name,
                )


def _facts(
    env: Environment, row: KnownFault, package: Package, build: Build
) -> list[Evidence] | None:
    """What shows that each of the row's conditions holds; None if one does not."""
    facts = []
    if row.capabilities:
        gpus = [gpu for gpu in gpus_to_judge(env.machine) if gpu.capability in row.capabilities]
        if row.without_native_code and build.modules:
            code = build.modules[0].code
            gpus = [
                gpu for gpu in gpus if gpu.capability and support(code, gpu.capability) != "native"
            ]
        if not gpus:
            return None
        facts.append(capability_fact(gpus[0]))
    if row.several_gpus and len(visible_gpus(env.machine)) < 2:
        return None
    if row.cuda:
        if not matches(str(build.cuda), row.cuda):
            return None
        facts.append(cuda_fact(package, build))
    for stem, versions in row.libraries:
        copies = copies_of(stem, build.links)
        copy = next((copy for copy in copies if matches(str(copy.version), versions)), None)
        if copy is None:
            return None
        facts.append(Evidence(f"It loads {library_title(stem)} {copy.version}.", copy.path))
    return facts


RULE = Rule(check, {"known-bug": _PAGE})
