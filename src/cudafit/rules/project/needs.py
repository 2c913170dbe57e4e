"""Whether the packages can run a project's code, and whether its scripts hide the GPU."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from cudafit.catalog.packages import is_watched, matches, project_name
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.project import ApiUse, Project
from cudafit.model.report import Finding, Fix
from cudafit.model.requirement import public
from cudafit.model.version import Version
from cudafit.rules.base import Results, install
from cudafit.rules.gpus import visible_gpus

_MOST_SHOWN = 4


def use_facts(uses: Iterable[ApiUse]) -> Iterator[Evidence]:
    for use in uses:
        for index, location in enumerate(use.locations):
            fact = location.fact(f"uses {location.text}, which needs {use.package}{use.versions}")
            yield replace(fact, detail=index > 0)
        if use.source:
            yield Evidence(f"Source: {use.source}.", basis="declared", detail=True)


def porting(uses: Iterable[ApiUse]) -> str:
    hints = dict.fromkeys(use.instead for use in uses if use.instead)
    return f" ({'; '.join(hints)})" if hints else ""


def unmet(project: Project, name: str, version: str) -> list[ApiUse]:
    own = (use for use in project.uses if use.package == project_name(name))
    return [use for use in own if not matches(version, use.versions)]


def check(env: Environment, project: Project) -> Results:
    for name, version in project.replaced or ():
        yield from _code(project, name, version, "the installed ", Fix("follow the plan below"))
    for package in env.packages:
        uses = unmet(project, package.name, package.version)
        if package.version and uses:
            fix = install(package.name, ",".join(dict.fromkeys(use.versions for use in uses)))
            yield from _code(project, package.name, package.version, "", fix)
    if project.replaced is None:
        yield from _pins(env, project)
        yield from _still_to_install(env, project)
    yield from _python_2(env, project)
    yield from _keras(env, project)
    yield from _cpu_builds(project)
    yield from _devices(env, project)


def _code(project: Project, name: str, version: str, which: str, fix: Fix) -> Results:
    if not (uses := unmet(project, name, version)):
        return
    # Code that needs both an older and a newer release must be using only one part of itself.
    torn = len({use.versions[0] for use in project.uses if use.package == uses[0].package}) > 1
    torn = torn and all(use.versions.startswith(">") for use in uses)
    yield Finding(
        code="package-mismatch",
        severity="warning" if torn else "error",
        confidence="likely",
        summary=f"{which}{name} {version} cannot run {'all of ' * torn}this code",
        evidence=tuple(use_facts(uses)),
        effect="So it fails with an ImportError or AttributeError, or does not compile.",
        fixes=(*[fix] * (not torn), Fix(f"port the code{porting(uses)}")),
        layer="program",
    )


def _pins(env: Environment, project: Project) -> Results:
    installed = {project_name(p.name): p for p in reversed(env.packages) if p.version}
    for demand in project.demands:
        package = installed.get(project_name(demand.name))
        marked = ";" in demand.location.text
        if not package or marked or not is_watched(demand.name):
            continue
        if not matches(public(package.version), public(demand.versions)):
            yield Finding(
                code="package-mismatch",
                severity="warning",
                confidence="possible",
                summary=f"the installed {package} is not what the project asks for",
                evidence=(demand.location.fact(f"asks for {demand.location.text}"),),
                effect="So installing the requirements would replace it; as it is, it may work.",
                fixes=(Fix(f"keep it, and leave {demand.name} out when you install the rest"),),
                layer="program",
            )


def _still_to_install(env: Environment, project: Project) -> Results:
    """Beside an installed framework, pip would add the newest Keras or torchvision."""
    if not project.frameworks or not env.framework(project.frameworks[0]):
        return
    for name in ("keras", "torchvision"):
        uses = [use for use in project.uses if use.package == name and "<" in use.versions]
        if uses and env.package(name) is None:
            versions = min((use.versions for use in uses), key=lambda each: Version(each[1:]))
            yield Finding(
                code="package-mismatch",
                confidence="likely",
                summary=f"{name} is not installed, and the code needs an old one",
                evidence=tuple(use_facts(uses)),
                effect="So importing it fails now, and would with the newest release too.",
                fixes=(install(name, versions),),
                layer="program",
            )


def _python_2(env: Environment, project: Project) -> Results:
    python = env.python.version
    if python and (uses := unmet(project, "python", str(python))):
        yield Finding(
            code="package-mismatch",
            confidence="likely",
            summary=f"the code is Python 2, which Python {python.cut(2)} cannot run",
            evidence=tuple(location.fact("is Python 2") for location in uses[0].locations),
            effect="So it fails with a SyntaxError or AttributeError.",
            fixes=(Fix(f"port those files{porting(uses)}"),),
            layer="program",
        )


def _keras(env: Environment, project: Project) -> Results:
    """From 2.4 the package keras is tf.keras under another name."""
    keras, tensorflow = env.package("keras"), env.framework("tensorflow")
    apart = (
        matches(keras.version, "<2.4")
        if keras
        else tensorflow and matches(tensorflow[0].version, "<2.2")
    )
    if project.mixed_keras and apart:
        yield Finding(
            code="package-mismatch",
            severity="warning",
            confidence="likely",
            summary="the code mixes stand-alone Keras with tf.keras",
            evidence=tuple(
                location.fact(f"builds with {location.text}") for location in project.mixed_keras
            ),
            effect="Before Keras 2.4 these are two libraries, and one refuses the other's layers.",
            fixes=(Fix("import everything from one of them"),),
            layer="program",
        )


def _cpu_builds(project: Project) -> Results:
    locations = [
        demand.location
        for demand in project.demands
        if (demand.name == "tensorflow-cpu" or "+cpu" in demand.versions)
        and ";" not in demand.location.text
    ]
    usual = {demand.location.path for demand in project.demands if demand.name == "torch"}
    indexes = (
        location for each in project.manifests if each.path in usual for location in each.indexes
    )
    locations += (
        location for location in indexes if location.text.rstrip("/").endswith("/whl/cpu")
    )
    if locations and not any("gpu" in x.path or "cuda" in x.path for x in project.manifests):
        yield Finding(
            code="cpu-only-build",
            severity="warning",
            summary="the project's requirements install a build without GPU support",
            evidence=tuple(location.fact("asks for a CPU build") for location in locations),
            effect="So the GPU would stay unused.",
            fixes=(Fix("leave that line out, and install a CUDA build"),),
            layer="program",
        )


def _devices(env: Environment, project: Project) -> Results:
    gpus = tuple(replace(gpu, visible=None) for gpu in env.machine.gpus or ())

    def hides(value: str) -> bool:
        variables = (("CUDA_VISIBLE_DEVICES", value),)
        return not visible_gpus(replace(env.machine, gpus=gpus, variables=variables))

    # A script that starts a job on each of several GPUs is plainly for a larger machine.
    launchers = {location.path for location in project.device_settings if not hides(location.text)}
    locations = [s for s in project.device_settings if hides(s.text) and s.path not in launchers]
    if not gpus or not locations:
        return
    numbered = any(
        location.text[:1].isdigit() and location.path.endswith(".py") for location in locations
    )
    facts = [
        replace(location.fact(f"sets it to {location.text!r}"), detail=index >= _MOST_SHOWN)
        for index, location in enumerate(locations)
    ]
    own = "only GPU 0" if len(gpus) == 1 else f"GPUs 0 to {len(gpus) - 1}"
    yield Finding(
        code="gpu-hidden",
        severity="error" if numbered else "warning",
        confidence="likely",
        summary="the project sets CUDA_VISIBLE_DEVICES so that it hides every GPU",
        evidence=(*facts, Evidence(f"The machine has {own}.")),
        effect="So that program finds no GPU.",
        fixes=(Fix("delete the setting, or make it 0"),),
        layer="program",
    )
