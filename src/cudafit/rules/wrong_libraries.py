"""Libraries that the loader finds, but in a copy that does not suit."""

from __future__ import annotations

import re

from cudafit.catalog.libraries import library_stem, library_title
from cudafit.catalog.packages import matches
from cudafit.model.action import Install, Setup
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.package import (
    Build,
    Library,
    NeededLibrary,
    Package,
    UndefinedSymbols,
    base_name,
    folder_name,
)
from cudafit.model.report import Finding, Fix, Severity
from cudafit.rules.base import Results, Rule, copy_of, listed, put_first, take_off
from cudafit.rules.missing_libraries import cudnn_wanted
from cudafit.rules.requirements import required

_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PATH")
_SYSTEM = ("libc.so", "libm.so", "libstdc++", "libgcc_s", "libgomp", "libz.", "msvcp", "vcruntime")

_PAGES = {
    "library-conflict": """\
The right library is installed, but the loader takes another copy of the same name first.

You may see: "undefined symbol: __nvJitLinkComplete_12_4", "cuDNN version incompatibility", "The
specified procedure could not be found", or a crash in cuBLAS.

On Linux, LD_LIBRARY_PATH comes before the RUNPATH by which NVIDIA's wheels find one another, so a
line in a shell profile that once served a system toolkit now overrides the environment's own
libraries. On Windows, the first folder on PATH wins.

What to do: take the other copy's folder off that variable. Frameworks installed with pip or conda
need nothing on it.
""",
    "cudnn-mismatch": """\
cuDNN is missing, or its version does not suit the package. It is a separate download: the CUDA
toolkit does not include it.

You may see: "libcudnn.so.9: cannot open shared object file", "Loaded runtime CuDNN library: 8.0.5
but source was compiled with: 8.1.0", or "Failed to get convolution algorithm".

The major version must equal the one that the package was built with, and the minor version must be
the same or later. Each release also comes in one build for each CUDA major.

What to do: install such a cuDNN where the loader finds it first. Never rename another version.
""",
}


def check(env: Environment) -> Results:
    for package, build in env.builds():
        for undefined in build.undefined:
            if is_library_fault(undefined):
                yield _lacks(env, package, build, undefined)
        yield from _cudnn(env, package, build)
        yield from _overridden(env, package, build)


def is_library_fault(undefined: UndefinedSymbols) -> bool:
    """As against a module compiled for another framework."""
    name = (undefined.library or "").lower()
    return bool(undefined.provider or library_stem(name) or name.startswith(_SYSTEM))


def lacking(undefined: UndefinedSymbols) -> str:
    more = f" and {undefined.count - 1} more" if undefined.count > 1 else ""
    return _readable(undefined.names[0]) + more


def _readable(symbol: str) -> str:
    """at::Context::name for a nested C++ name; its arguments are left out."""
    start = re.match(r"_ZNK?(?=\d)", symbol)
    parts, rest = [], symbol[start.end() :] if start else ""
    while length := re.match(r"\d{1,4}", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    return "::".join(parts) or symbol


def _wins(library: Library) -> Evidence:
    return Evidence(f"The loader takes {copy_of(library)}, through {library.via}.", library.path)


def _prefer(env: Environment, build: Build, winner: Library, better: Library | None) -> list[Fix]:
    # A library that a variable let in brings its neighbours along, through its own RPATH.
    copies = [winner, *(link.found for link in build.links if link.found)]
    beside = (copy for copy in copies if folder_name(copy.path) == folder_name(winner.path))
    let_in = next((copy for copy in beside if copy.entry is not None), None)
    fixes = [take_off(let_in)] if let_in else []
    if better and (let_in or winner.precedence != "before-variables"):
        fixes.append(put_first(env, [better]))
    return fixes or [
        Fix(f"upgrade or uninstall {winner.owner}") if winner.owner else take_off(winner)
    ]


def _overwritten(
    package: Package, winner: Library, facts: list[Evidence], severity: Severity
) -> Finding:
    replaced = listed(winner.replaced)
    facts = [*facts, Evidence(f"That package has overwritten the file of {replaced}.")]
    summary = f"two packages installed {base_name(winner.path)}, and the wrong one came last"
    restore = tuple(owner.replace(" ", "==") for owner in winner.replaced[:1])
    change = Install(Setup(remove=((winner.owner or "").partition(" ")[0],), restore=restore), ())
    fixes = [Fix(f"uninstall {winner.owner}, and install {replaced} again", changes=(change,))]
    return _finding(
        "library-conflict",
        package,
        summary,
        facts,
        "So loading or using it fails.",
        fixes,
        severity,
    )


def _finding(
    code: str,
    package: Package,
    summary: str,
    facts: list[Evidence],
    effect: str,
    fixes: list[Fix],
    severity: Severity,
) -> Finding:
    return Finding(
        code=code,
        severity=severity,
        confidence="certain" if severity == "error" else "possible",
        summary=summary,
        evidence=tuple(facts),
        effect=effect,
        fixes=tuple(fixes),
        layer="libraries",
        subject=package.name,
    )


def _lacks(
    env: Environment, package: Package, build: Build, undefined: UndefinedSymbols
) -> Finding:
    name, winner, provider = undefined.library or "", undefined.winner, undefined.provider
    stem = library_stem(name)
    asked = f"{base_name(undefined.needed_by)} needs {lacking(undefined)} from {name}."
    facts = [Evidence(asked, undefined.needed_by), *([_wins(winner)] if winner else [])]
    facts.append(
        Evidence(f"That copy lacks it; {copy_of(provider)} has it.", provider.path)
        if provider
        else Evidence("That copy lacks it.")
    )
    summary = f"the {name} that {package.name} gets is too old for it"
    if provider and winner:
        is_system = name.lower().startswith(_SYSTEM) and winner.via not in _VARIABLES
        code, fixes = (
            "system-library-missing" if is_system else "library-conflict",
            _prefer(env, build, winner, provider),
        )
        summary = f"another {name} is loaded before the one that {package.name} needs"
    elif winner and winner.replaced:
        return _overwritten(package, winner, facts, "warning" if undefined.optional else "error")
    elif stem:
        code = "cudnn-mismatch" if stem == "cudnn" else "cuda-library-missing"
        fixes = [Fix(f"install a newer {library_title(stem)}")]
        owner, _, version = (winner.owner or "").partition(" ") if winner else ("", "", "")
        if (pin := required(package, owner, anywhere=True)) and not matches(version, pin):
            facts.append(Evidence(f"{package} requires {owner}{pin}.", basis="declared"))
            code = code if stem == "cudnn" else "package-mismatch"
            fixes = [Fix(f"install {owner}{pin}")]
    elif undefined.names[0].startswith("GLIBC_"):
        code = "system-library-missing"
        fixes = [
            Fix(
                f"install an older release of {package.name}, or use a container with a newer glibc"
            )
        ]
    else:
        runtime = "Microsoft Visual C++ Redistributable" if name.lower().endswith(".dll") else name
        code, fixes = "system-library-missing", [Fix(f"install a newer {runtime}")]
    if undefined.optional:
        return _finding(code, package, summary, facts, "So some features fail.", fixes, "warning")
    return _finding(code, package, summary, facts, "So loading it fails.", fixes, "error")


def _cudnn(env: Environment, package: Package, build: Build) -> Results:
    links = [link for link in build.links if link.found and library_stem(link.name) == "cudnn"]
    # From cuDNN 8 the library of that name only forwards to the parts, which have the version.
    parts = [link for link in links if "cudnn_" in link.name.lower()] or links
    for link in parts:
        if link.found and link.found.version and build.cudnn and not _suits(link.found, build):
            yield _wrong_cudnn(env, package, build, link, link.found)
            return
    copies = {k.found.version: k.found for k in parts if k.found and k.found.version}
    if len(copies) > 1:
        outsider = next((c for c in copies.values() if c.via in _VARIABLES), None)
        fixes = (
            _prefer(env, build, outsider, None)
            if outsider
            else [Fix("remove all but one copy of cuDNN")]
        )
        summary = f"{package.name} would load parts of cuDNN {listed(copies)} together"
        facts = [_wins(copy) for copy in copies.values()]
        yield _finding(
            "library-conflict", package, summary, facts, "So cuDNN fails to start.", fixes, "error"
        )
    elif parts and not copies and build.cudnn and build.cudnn.minor:
        text = f"The version of the cuDNN that {package.name} loads could not be read."
        yield Gap(text, "libraries", package.name, decisive=False)


def _suits(library: Library, build: Build) -> bool:
    version, floor = library.version, build.cudnn
    return bool(
        version and floor and version.major == floor.major and not version.below(floor.cut(2))
    )


def _wrong_cudnn(
    env: Environment, package: Package, build: Build, link: NeededLibrary, winner: Library
) -> Finding:
    facts = [Evidence(f"{package} needs {cudnn_wanted(build)}.", basis="declared"), _wins(winner)]
    effect = "So it refuses that cuDNN, and convolutions or recurrent layers fail."
    severity: Severity = "warning" if link.optional else "error"
    if better := next((copy for copy in link.shadowed if _suits(copy, build)), None):
        facts.append(Evidence(f"That hides {copy_of(better)}, which would do.", better.path))
        summary = f"cuDNN {winner.version} is loaded before the one that {package.name} needs"
        return _finding(
            "library-conflict",
            package,
            summary,
            facts,
            effect,
            _prefer(env, build, winner, better),
            severity,
        )
    if winner.replaced:
        return _overwritten(package, winner, facts, severity)
    summary = f"cuDNN {winner.version} does not suit {package.name}"
    fixes = [Fix(f"install {cudnn_wanted(build)}")]
    return _finding("cudnn-mismatch", package, summary, facts, effect, fixes, severity)


def _overridden(env: Environment, package: Package, build: Build) -> Results:
    """A variable overrides the environment's own copy, and nothing is known to be missing."""
    pairs = [
        (link.found, own)
        for link in build.links
        if link.found and link.found.via in _VARIABLES
        if (own := next((copy for copy in link.shadowed if copy.owner), None))
        if own.version != link.found.version
    ]
    if pairs and build.framework:
        winner, own = pairs[0]
        facts = [_wins(winner), Evidence(f"That hides {copy_of(own)}.", own.path)]
        facts += [Evidence(_wins(other).text, other.path, detail=True) for other, _ in pairs[1:]]
        summary = (
            f"{winner.via} overrides libraries that this environment brings for {package.name}"
        )
        effect = "It has the symbols that are asked of it, so it may well work."
        yield _finding(
            "library-conflict",
            package,
            summary,
            facts,
            effect,
            _prefer(env, build, winner, own),
            "note",
        )


RULE = Rule(check, _PAGES)
