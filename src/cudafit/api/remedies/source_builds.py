"""A package of the catalog, compiled on the user's machine."""

from cudafit.api.remedies.assumptions import assuming, target_of
from cudafit.api.remedies.case import Case
from cudafit.catalog.specs import spec_of
from cudafit.export.shell import assignment, line
from cudafit.export.steps import pip_of
from cudafit.model.action import Fix, Install, Setup
from cudafit.model.ranges import public
from cudafit.model.requirement import Requirement
from cudafit.resolve.compiling import with_source_builds


def compiled(case: Case, name: str) -> list[Fix]:
    target, assumed = target_of(case)
    known = {p.name: p for p, build in case.env.builds() if build.framework}
    if spec_of(name).builds_on and not known:
        return from_source(case, name)
    setup = with_source_builds(Setup(remove=(name,), pins=(Requirement(name),)), known, target)
    how = f"compile {name} with CUDA" if setup.compiled else f"install the CUDA build of {name}"
    others = from_source(case, name) if spec_of(name).builds_on and not setup.compiled else []
    return [assuming(Fix(how, actions=(Install(setup),)), assumed), *others]


def from_source(case: Case, name: str) -> list[Fix]:
    spec, pip = spec_of(name), pip_of(case.env)
    url = spec.from_source.url if spec.from_source else None
    variables = spec.build_variables | (spec.from_source.variables if spec.from_source else {})
    settings = (assignment(key, value, case.shell) for key, value in variables.items())
    present = case.package(name)
    name, version = (present.name, public(present.version)) if present else (name, "")
    source = [url] if url else ["--no-binary", name, f"{name}=={version}" if version else name]
    build = pip.install("--no-cache-dir", "--no-build-isolation", *source)
    commands = line(pip.uninstall(name), case.shell), *settings, line(build, case.shell)
    summary = f"compile {name} against the {spec.builds_on} that is installed; that needs nvcc"
    return [Fix(summary, commands)]
