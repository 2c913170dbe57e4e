"""Whether compiled extensions and companions were built against the installed framework."""

from __future__ import annotations

from cudafit.catalog.packages import matches
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.package import Build, Package, base_name
from cudafit.model.report import Finding, Fix, Severity
from cudafit.model.requirement import public
from cudafit.model.version import Version
from cudafit.rules.base import Results, Rule, cuda_fact, listed, rebuild_of
from cudafit.rules.requirements import required
from cudafit.rules.wrong_libraries import is_library_fault, lacking

# These compare their CUDA with torch's on import (_check_cuda_version in each).
_CHECK_CUDA = ("torchvision", "torchaudio")

_PAGE = """\
A compiled extension or companion, such as torchvision, flash-attn, mmcv or a custom op, was built
against another version of the framework, another CUDA, or the other C++ ABI.

You may see: "undefined symbol: _ZN3c10...", "operator torchvision::nms does not exist", "compiled
with different CUDA major versions", or on Windows "The specified procedure could not be found".

The C++ interfaces of torch and TensorFlow change with every minor release, so an extension serves
only the one that it was compiled against. Upgrading the framework alone breaks it.

What to do: install the release of the extension that was built for your framework, or compile it
again, with pip's --no-cache-dir and --no-build-isolation so that it is built against that very one.
"""


def check(env: Environment) -> Results:
    for package, build in env.builds():
        framework = env.framework(build.extends)
        facts, severity = _measured(build)
        if framework:
            stated, stated_severity = _stated(package, build, *framework)
            facts += stated
            severity = "error" if "error" in (severity, stated_severity) else "warning"
        if facts:
            yield _finding(
                env, package, build, framework[0] if framework else None, facts, severity
            )


def _measured(build: Build) -> tuple[list[Evidence], Severity]:
    faults = [undefined for undefined in build.undefined if not is_library_fault(undefined)]
    absent = [link for link in build.links if link.state == "missing" and link.part_of_framework]
    facts = [
        Evidence(
            f"{base_name(fault.needed_by)} needs {lacking(fault)}, which nothing loaded has.",
            fault.needed_by,
            detail=index > 0,
        )
        for index, fault in enumerate(sorted(faults, key=lambda fault: fault.optional))
    ]
    facts += [Evidence(f"Its exact name is {f.names[0]}.", detail=True) for f in faults[:1]]
    if absent:
        names = listed(link.name for link in absent)
        facts.append(
            Evidence(f"It links to {names}, which the loader cannot find.", absent[0].needed_by)
        )
    essential = not all(fault.optional for fault in faults) or not all(k.optional for k in absent)
    return facts, "error" if essential else "warning"


def _stated(
    package: Package, build: Build, framework: Package, base: Build
) -> tuple[list[Evidence], Severity]:
    facts: list[Evidence] = []
    severity: Severity = "warning"
    pin = required(package, framework.name)
    exact = pin[2:] if pin and pin.startswith("==") and "," not in pin else build.built_against
    built, installed = Version.find(exact), Version.find(framework.version)
    if exact and built and installed and not matches(framework.version, f"=={public(exact)}"):
        text = f"{package} was built for {framework.name} {exact}, not {framework.version}."
        facts.append(Evidence(text, basis="declared"))
        # Patch releases keep the C++ interface, and so does torch's stable ABI.
        severity = (
            "error"
            if built.cut(2) != installed.cut(2) and exact != build.built_against
            else severity
        )
    if build.cuda and base.cuda and build.cuda.major != base.cuda.major:
        facts += [cuda_fact(package, build), cuda_fact(framework, base)]
        lost = any(link.state == "missing" and not link.optional for link in build.links)
        severity = "error" if lost or package.name in _CHECK_CUDA else severity
    return facts, severity


def _finding(
    env: Environment,
    package: Package,
    build: Build,
    framework: Package | None,
    facts: list[Evidence],
    severity: Severity,
) -> Finding:
    name = package.name
    if framework:
        summary = f"{name} was not built for {framework}"
        fixes = [
            Fix(
                f"compile {name} again, against {framework}",
                changes=(rebuild_of(env, package),) * build.local,
            )
        ]
        if not build.local:
            fixes.insert(0, Fix(f"install the release of {name} that was built for {framework}"))
    elif build.extends:
        summary = f"{name} was built against {build.extends}, which is not installed"
        fixes = [Fix(f"install the {build.extends} that {name} was built for")]
    else:
        summary = f"the libraries of {name} do not fit one another"
        fixes = [Fix(f"uninstall {name}, delete what is left of its folder, and install it again")]
    return Finding(
        code="abi-mismatch",
        severity=severity,
        confidence="certain" if severity == "error" and facts[0].basis == "measured" else "likely",
        summary=summary,
        evidence=tuple(facts),
        effect="So its compiled part fails to load."
        if severity == "error"
        else "So parts of it may fail.",
        fixes=tuple(fixes),
        layer="package",
        subject=name,
    )


RULE = Rule(check, {"abi-mismatch": _PAGE})
