"""Judges a project with the packages that are installed, or else with those of a plan."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.api.fixes import add_fixes, with_commands
from cudafit.catalog.packages import is_watched, project_name
from cudafit.model.environment import Environment, Python
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.machine import MachineOverrides
from cudafit.model.package import Build, Package
from cudafit.model.plan import Plan
from cudafit.model.project import BY_TORCH, ITSELF, Project
from cudafit.model.report import SEVERITIES, Finding, Fix, Report
from cudafit.resolve.request import Target
from cudafit.rules.base import driver_fact, listed
from cudafit.rules.gpus import capabilities
from cudafit.rules.judge import judge
from cudafit.rules.project import toolkit as project_toolkit
from cudafit.rules.project.needs import unmet
from cudafit.sources.project.manifests import MACHINE

# The framework itself must change, and then to a release that the code can use.
_FOR_A_PLAN = ("gpu-too-new", "gpu-too-old")


def judged(
    env: Environment, overrides: MachineOverrides, only_python: bool
) -> tuple[Report, Plan | None]:
    own = env.project or Project()
    installed = all(map(env.framework, own.frameworks))
    report = _judge(env, own)
    misfits = [p for p in env.packages if p.version and unmet(own, p.name, p.version)]
    unfit = any(
        finding.code in _FOR_A_PLAN
        and finding.severity == "error"
        and finding.subject in _frameworks(env)
        for finding in report.findings
    )
    if installed and not (misfits or unfit):
        wanted = (d.name for d in own.demands if own.frameworks and d.name not in MACHINE)
        there = {project_name(package.name) for package in env.packages}
        absent = [name for name in dict.fromkeys(wanted) if project_name(name) not in there]
        later = [f"You will install {listed(absent)}, which it also asks for."] * bool(absent)
        return add_fixes(replace(report, assumed=(*report.assumed, *later))), None
    from cudafit.api.project.pins import pin_findings
    from cudafit.api.project.plan import plan_project

    if not capabilities(env.machine):
        gap = Gap("No GPU is known, so no plan was made. Give --gpu.", "gpu")
        report = with_commands(replace(report, gaps=(*report.gaps, gap)))
        target = Target(env.machine, python=env.python.version)
        return with_findings(report, pin_findings(own, target)), None
    python, nvcc = env.python, env.machine.tool("nvcc")
    only = overrides.python or (python.version if only_python and not (misfits or unfit) else None)
    conda = python.kind == "conda" or any(
        d.location.path.endswith((".yml", ".yaml")) for d in own.demands
    )
    target = Target(env.machine.static_facts(), "conda" if conda else "pip", only, python.version)
    plan, findings = plan_project(own, target, nvcc.version if nvcc and own.compiles else None)
    if plan.possible:
        now = tuple((p.name, p.version) for p in env.packages if p.version and is_watched(p.name))
        own = replace(own, replaced=now, cxx11=None)
        findings += tuple(f for f in report.findings if unfit and f.code in _FOR_A_PLAN)
        findings = tuple(_by_the_plan(finding) for finding in findings)
        future = replace(
            env,
            python=Python(plan.environment.python.version),
            packages=plan.environment.packages,
            project=own,
            assumed=("The packages are those of the plan, which are not yet installed.",),
            gaps=tuple(gap for gap in env.gaps if gap.layer not in ("package", "libraries")),
        )
        report = _judge(future, own)
    else:
        # Whatever way out is taken, it will not be with this environment.
        gaps = tuple(Gap(text, "package") for text in plan.reasons if plan.possible is None)
        packages = env.packages if plan.possible is None else ()
        rest = replace(env, packages=packages, python=Python(only), gaps=(*gaps, *env.gaps))
        report = _judge(rest, own)
        if plan.possible is False:
            report, findings = _under_the_first(report, findings)
    return with_findings(with_commands(report), findings), plan


def _judge(env: Environment, own: Project) -> Report:
    """That the environment has no GPU software is no news here."""
    report = judge(_with_itself(env, own))
    gaps = (
        g for g in report.gaps if g in report.environment.gaps or g.layer != "package" or g.subject
    )
    return replace(report, gaps=tuple(gaps))


def _under_the_first(
    report: Report, findings: tuple[Finding, ...]
) -> tuple[Report, tuple[Finding, ...]]:
    """Where no release can work, the nvcc at hand is not the one that will be used."""
    driver = driver_fact(report.environment.machine)
    moot = [
        finding
        for finding in report.findings
        if finding.code in ("toolkit-mismatch", "host-compiler-unsupported")
        or (finding.subject == ITSELF and driver in finding.evidence)
        if finding.layer != "program"
    ]
    rest = tuple(finding for finding in report.findings if finding not in moot)
    first = replace(findings[0], consequences=tuple(each for root in moot for each in root.family))
    return replace(report, findings=rest), (first, *findings[1:])


def _by_the_plan(finding: Finding) -> Finding:
    if finding.subject is None:
        return finding
    fixes = (Fix("follow the plan below"),)
    return replace(
        finding,
        summary=f"the installed {finding.summary}",
        subject=None,
        layer="program",
        fixes=fixes,
    )


def _frameworks(env: Environment) -> list[str]:
    return [package.name for package, build in env.builds() if build.framework]


def _with_itself(env: Environment, own: Project) -> Environment:
    """What the project compiles is GPU software too, with a CUDA that the driver must run."""
    if not (own.compiles or any(flag_group.flags for flag_group in own.flag_groups)):
        if own.frameworks:
            return env
        gap = Gap(
            f"{own.name} has no CUDA code, and uses no GPU framework that is known.", "package"
        )
        return replace(env, gaps=(*env.gaps, gap))
    cuda, base = project_toolkit.toolkit(env), project_toolkit.framework(env)
    gaps = [*env.gaps, *_unknown(env, own, cuda is not None)]
    known = cuda and all(project_toolkit.knows(cuda, gpu) for gpu in capabilities(env.machine))
    build = Build(
        Evidence("the toolkit at hand, or the nearest that suits"),
        local=True,
        cuda=cuda if known and not base else None,
    )
    itself = Package(ITSELF, own.name, build=build)
    return replace(env, packages=(*env.packages, itself), gaps=tuple(gaps))


def _unknown(env: Environment, own: Project, has_toolkit: bool) -> Iterator[Gap]:
    if own.compiles and env.machine.tools is None:
        yield Gap(
            "That machine's nvcc is not known. Give --cuda.", "toolkit", decisive=not has_toolkit
        )
    for flag_group in own.flag_groups:
        if (
            flag_group.computed
            and not flag_group.flags
            and flag_group.role == "main"
            and flag_group.setting != BY_TORCH
        ):
            yield Gap(
                f"{flag_group} works its targets out as it builds.", "program", decisive=False
            )


def with_findings(report: Report, findings: tuple[Finding, ...]) -> Report:
    """These concern what is installed before anything is built, so their errors come first."""
    every = sorted((*findings, *report.findings), key=lambda f: SEVERITIES.index(f.severity))
    broken = any(finding.severity == "error" for finding in every)
    return replace(report, findings=tuple(every), verdict="broken" if broken else report.verdict)
