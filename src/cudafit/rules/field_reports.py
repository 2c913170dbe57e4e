"""A cuDNN that should suit by the rules, and that people have seen fail."""

from __future__ import annotations

from cudafit.catalog.field_reports import FieldReport, reports_on
from cudafit.catalog.libraries import version_of
from cudafit.catalog.packages import matches
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.package import Build, Package
from cudafit.model.report import Finding, Fix
from cudafit.rules.base import Results, Rule


def check(env: Environment) -> Results:
    for package, build in env.gpu_builds():
        cudnn = version_of("cudnn", build.links)
        # A plan has been held to the reports already.
        if cudnn is None or not (env.told or package.location):
            continue
        rows = _reports(env, package, build)
        failed = next(
            (r for r in rows if r.outcome == "fails" and matches(str(cudnn), r.cudnn)), None
        )
        if failed:
            worked = (row.text for row in rows if row.outcome == "works")
            yield Finding(
                code="cudnn-mismatch",
                severity="warning",
                confidence="likely",
                summary=f"{package} has been seen to fail with cuDNN {cudnn}",
                evidence=(
                    *(Evidence(text, basis="declared") for text in (failed.text, *worked)),
                    Evidence(f"Source: {failed.source}.", basis="declared", detail=True),
                ),
                effect="So convolutions may fail.",
                fixes=(Fix("install the cuDNN that it was tested with"),),
                layer="libraries",
                subject=package.name,
            )


def _reports(env: Environment, package: Package, build: Build) -> list[FieldReport]:
    machine = env.machine
    os = "linux" if machine.os == "wsl" else machine.os
    via = "conda" if env.python.kind == "conda" else "system"
    rows = reports_on(package.name, package.version, os, via, machine.cuda or build.cuda)
    return [row for row in rows if row.cudnn and not row.capabilities]


RULE = Rule(check, {})
