"""Whether the toolkits, compilers, C++ ABI and submodules that a build names are right."""

from __future__ import annotations

from cudafit.catalog import cuda as catalog
from cudafit.catalog.apis import uses_cxx11
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.project import NamedTool, Project
from cudafit.model.report import Finding, Fix
from cudafit.rules.base import Results, listed
from cudafit.rules.project.toolkit import framework, toolkit

_MOST_SHOWN = 4


def check(env: Environment, project: Project) -> Results:
    for location in project.empty_submodules:
        yield Finding(
            code="build-prerequisite-missing",
            confidence="likely",
            summary=f"the submodule {location.text} is empty",
            evidence=(location.fact("lists it, and the build uses it"),),
            effect='So compiling stops with "No such file or directory".',
            fixes=(Fix("in the project's folder", ("git submodule update --init --recursive",)),),
            layer="program",
        )
    if project.compiles:
        absent = [named for named in project.named if named.present is False]
        yield from _toolkits(env, [named for named in absent if named.kind != "compiler"])
        yield from _compilers(env, [named for named in absent if named.kind == "compiler"])
    if env.machine.os != "windows":
        yield from _abi(env, project)


def _facts(absent: list[NamedTool]) -> tuple[Evidence, ...]:
    return tuple(
        named.location.fact(f"names {named.location.text}") for named in absent[:_MOST_SHOWN]
    )


def _toolkits(env: Environment, absent: list[NamedTool]) -> Results:
    if not absent:
        return
    absent.sort(key=lambda named: named.kind != "nvcc")
    calls, wanted = absent[0].kind == "nvcc", toolkit(env)
    there = (t for t in env.machine.tools or () if t.name == "toolkit" and t.version == wanted)
    path = next((tool.path for tool in there), None)
    folder = path or f"the folder of {f'CUDA {wanted}' if wanted else 'your toolkit'}"
    yield Finding(
        code="toolkit-mismatch",
        severity="error" if calls else "warning",
        confidence="likely",
        summary="the build names a CUDA folder that this machine lacks",
        evidence=_facts(absent),
        effect="So it does not find nvcc."
        if calls
        else "So CUDA's headers or libraries may not be found.",
        fixes=(Fix(f"write {folder} there"),),
        layer="toolkit",
    )


def _compilers(env: Environment, absent: list[NamedTool]) -> Results:
    if not absent:
        return
    cuda = toolkit(env)
    row = catalog.toolkit(cuda) if cuda else None
    limit = f"; CUDA {cuda} takes gcc up to {row.max_gcc}" if row and row.max_gcc else ""
    names = listed(dict.fromkeys(named.location.text for named in absent))
    yield Finding(
        code="build-prerequisite-missing",
        confidence="likely",
        summary=f"the build calls {names}, which this machine lacks",
        evidence=_facts(absent),
        effect="So compiling stops there.",
        fixes=(Fix(f"install it, or name another compiler there{limit}"),),
        layer="toolkit",
    )


def _abi(env: Environment, project: Project) -> Results:
    if (base := framework(env)) is None:
        return
    package, cxx11 = base[0], project.cxx11
    if cxx11 is None and package.installer != "conda" and env.machine.arch == "x86_64":
        cxx11 = uses_cxx11(package.name, package.version)
    # gcc has defaulted to the new ABI since 5.
    gcc = env.machine.tool("gcc")
    default = not (gcc and gcc.version and gcc.version.major < 5)
    wrong = [f for f in project.abi_flags if (default if f.cxx11 is None else f.cxx11) != cxx11]
    if cxx11 is None or not wrong:
        return
    facts = [
        flag.location.fact(
            "leaves the ABI to the compiler" if flag.cxx11 is None else f"sets {flag.location.text}"
        )
        for flag in wrong[:_MOST_SHOWN]
    ]
    value = f"_GLIBCXX_USE_CXX11_ABI={cxx11:d}"
    yield Finding(
        code="abi-mismatch",
        severity="error" if any(flag.cxx11 is not None for flag in wrong) else "warning",
        confidence="likely",
        summary=f"the build uses another C++ ABI than {package}",
        evidence=(*facts, Evidence(f"{package} was compiled with {value}.")),
        effect='So it builds, and loading it fails with "undefined symbol".',
        fixes=(Fix(f"compile with -D{value} there, and delete what the last build made"),),
        layer="program",
    )
