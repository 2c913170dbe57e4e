"""Libraries that the loader would not find."""

from __future__ import annotations

from collections.abc import Iterator

from cudafit.catalog.libraries import library_stem, library_title, toolkits_with
from cudafit.catalog.supply import toolkits_for
from cudafit.model.action import CallFirst
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.package import (
    Build,
    Library,
    NeededLibrary,
    Package,
    base_name,
    folder_name,
)
from cudafit.model.report import Finding, Fix, Severity
from cudafit.rules.base import Results, Rule, asker, copy_of, listed, put_first

_PAGES = {
    "cuda-library-missing": """\
A package asks for a CUDA library by an exact name, and the loader finds no such file, or only one
that is too old for it.

You may see: "Could not load dynamic library 'libcusolver.so.10'", "libcudart.so.12: cannot open
shared object file", "DLL load failed", or a silent fall-back to the CPU.

The number in the name is the library's, not the toolkit's: CUDA 11.0 has libcusolver.so.10, and
11.1 has libcusolver.so.11. The "CUDA Version" of nvidia-smi does not mean that any toolkit is
installed. `cudafit check -v` lists every folder that the loader tries.

What to do: if the file is on the machine, add its folder to LD_LIBRARY_PATH, or on Windows to PATH.
Otherwise install the CUDA release that has it; several can be installed side by side. Never copy or
link another version to the missing name: it loads, and then misbehaves.
""",
    "system-library-missing": """\
A library of the system is missing or too old: glibc, libstdc++, Microsoft's C++ runtime or zlib.

You may see: "version `GLIBC_2.28' not found", "version `GLIBCXX_3.4.30' not found", "DLL load
failed" with no name, or "Could not locate zlibwapi.dll".

What to do: install the missing library. For libstdc++, conda-forge's libstdcxx package gives an
environment a newer one. glibc cannot be upgraded safely: take an older release of the package, or
run in a container with a newer system.
""",
}


def check(env: Environment) -> Results:
    for package, build in env.builds():
        missing = [k for k in build.links if k.state == "missing" and not k.part_of_framework]
        lost = [
            link for link in missing if link.needed_by == "Python" and not library_stem(link.name)
        ]
        for link in lost:
            text = f"{link.name} of {package} is missing or is for another processor."
            yield Gap(text, "package", package.name, decisive=not link.optional)
        groups: dict[str, list[NeededLibrary]] = {}
        for link in missing:
            stem = library_stem(link.name)
            # What a side library of an extension needs is usually for a feature of its own.
            if link not in lost and (stem or not link.optional or build.framework):
                code = "cudnn-mismatch" if stem == "cudnn" else "cuda-library-missing"
                groups.setdefault(code if stem else "system-library-missing", []).append(link)
        # One step usually brings cuDNN with the rest.
        if any(not link.optional for link in groups.get("cuda-library-missing", ())):
            groups["cuda-library-missing"] += groups.pop("cudnn-mismatch", [])
        for code, links in groups.items():
            essential = [link for link in links if not link.optional]
            yield _missing(env, package, build, code, essential or links)
        yield from _only_on_path(package, build)


def _same_name(link: NeededLibrary) -> Library | None:
    return next((c for c in link.nearby if base_name(c.path).lower() == link.name.lower()), None)


def _missing(
    env: Environment, package: Package, build: Build, code: str, links: list[NeededLibrary]
) -> Finding:
    names = [link.name for link in links]
    shown = listed(names if len(names) < 4 else [*names[:2], f"{len(names) - 2} more"])
    if len(releases := toolkits_for(links)) == 1 and all(map(toolkits_with, names)):
        shown += f" (of CUDA {releases[0]})"
    facts = []
    for needed_by in dict.fromkeys(link.needed_by for link in links):
        own = listed(link.name for link in links if link.needed_by == needed_by)
        path = None if needed_by == "Python" else needed_by
        facts.append(Evidence(f"{asker(needed_by, package)} asks for {own}.", path))
    if build.cudnn and build.cudnn.minor and any(library_stem(k.name) == "cudnn" for k in links):
        facts.append(Evidence(f"It needs {cudnn_wanted(build)}.", basis="declared"))
    for number, link in enumerate(links):
        same = _same_name(link)
        for index, copy in enumerate([same] if same else link.nearby):
            text = f"{copy_of(copy)} is another version, which cannot stand in."
            if same:
                text = f"{copy_of(copy)} is there, but not on the search path."
            facts.append(Evidence(text, copy.path, detail=index > 0 or number > 1))
    searched = dict.fromkeys(folder for link in links for folder in link.searched)
    facts += [Evidence(f"Looked in {folder}.", folder, detail=True) for folder in searched]
    severity: Severity = "error"
    effect = "So the import fails."
    if links[0].optional:
        severity = "warning" if build.framework else "note"
        effect = "So the features that use it fail; the rest works."
    elif build.framework and build.framework != "torch":
        effect = "So it cannot use the GPU: it fails, or quietly computes on the CPU."
    fixes = _fixes(env, package, build, code, links)
    # A package's own Python code, or the user's, may load a library that the loader would not find.
    may_preload = (
        any(map(_same_name, links)) if build.preloader else not (build.framework or build.local)
    )
    torch = env.framework("torch")
    in_torch = (
        {link.name for link in torch[1].links if link.found and not link.optional}
        if torch
        else set()
    )
    if build.framework == "onnxruntime" and in_torch.issuperset(names) and severity == "error":
        severity, effect = "warning", "So it falls back to the CPU, unless torch has loaded them."
        fixes.insert(
            0, Fix("import torch first", changes=(CallFirst(package.name, "import torch"),))
        )
    return Finding(
        code=code,
        severity=severity,
        confidence="likely" if may_preload else "certain",
        summary=f"{package.name} needs {shown}, which the loader cannot find",
        evidence=tuple(facts),
        effect=effect,
        fixes=tuple(fixes),
        layer="libraries",
        subject=package.name,
    )


def _fixes(
    env: Environment, package: Package, build: Build, code: str, links: list[NeededLibrary]
) -> list[Fix]:
    present = [copy for link in links if (copy := _same_name(link))]
    absent = [link for link in links if not _same_name(link)]
    if not absent:
        call = build.preloader if all(copy.owner for copy in present) else None
        change = CallFirst(package.name, call or "")
        first = [Fix(f"call {call} before you create a session", changes=(change,))] if call else []
        return [*first, put_first(env, present)]
    if code == "system-library-missing":
        if any(link.name.lower().startswith(("msvcp", "vcruntime", "vcomp")) for link in absent):
            return [Fix("install the Microsoft Visual C++ Redistributable")]
        return [Fix(f"install the package that has {listed(link.name for link in absent)}")]
    fixes = [Fix(f"install {listed(_to_install(build, absent))}")]
    if env.machine.os != "windows" and any("and-cuda" in text for text in package.requires):
        fixes.insert(0, Fix(f"install {package.name} with its and-cuda extra, which brings them"))
    if any(link.nearby for link in absent):
        fixes.append(Fix(f"install a build of {package.name} for the versions that you have"))
    return fixes


def _to_install(build: Build, absent: list[NeededLibrary]) -> Iterator[str]:
    releases = toolkits_for(link for link in build.links if not link.optional)
    releases = [r for r in releases if build.cuda and r.major == build.cuda.major] or releases
    from_toolkit = [link for link in absent if releases and toolkits_with(link.name)]
    if from_toolkit:
        span = f"{releases[0]}" if len(releases) == 1 else f"{releases[0]} to {releases[-1]}"
        yield f"the libraries of CUDA {span} (they can sit beside other versions)"
    stems = {library_stem(link.name) or "": link for link in absent if link not in from_toolkit}
    for stem, link in stems.items():
        if stem == "cudnn" and build.cudnn:
            yield cudnn_wanted(build) + (f" for CUDA {build.cuda.major}" if build.cuda else "")
        else:
            yield f"the {library_title(stem)} that has {link.name}"


def cudnn_wanted(build: Build) -> str:
    if build.cudnn is None:
        return "cuDNN"
    major = build.cudnn.major
    return f"cuDNN {build.cudnn} or a later {major}.x" if build.cudnn.minor else f"cuDNN {major}"


def _only_on_path(package: Package, build: Build) -> Results:
    copies = [
        k.found
        for k in build.links
        if k.found and k.found.precedence == "doubtful" and not k.optional
    ]
    if copies:
        folders = listed(dict.fromkeys(folder_name(copy.path) for copy in copies))
        yield Finding(
            code="cuda-library-missing",
            severity="warning",
            confidence="possible",
            summary=f"{package.name} needs DLLs that are only on PATH",
            evidence=tuple(Evidence(f"{c.path} is found through {c.via}.", c.path) for c in copies),
            effect='So the import may fail with "DLL load failed".',
            fixes=(Fix(f"call os.add_dll_directory for {folders} before the import"),),
            layer="libraries",
            subject=package.name,
        )


RULE = Rule(check, _PAGES)
