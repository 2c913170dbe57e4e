"""Shows that a setup works, and says which of the checks were made."""

import os
from collections.abc import Iterator, Sequence

from cudafit.api.setup.builders import for_second_framework
from cudafit.api.setup.importing import Imported, is_proven, try_imports
from cudafit.api.setup.products import Product, lacking_code, products_among, targets_of
from cudafit.api.setup.site import Site
from cudafit.api.setup.steps import Log, StepFailed, WrongArchitecture
from cudafit.apply.write import write_bytes
from cudafit.compat.cuda import driver_cuda_version
from cudafit.compat.gpus import capabilities
from cudafit.rules.phrases import listed

_TRIAL = b"__global__ void kernel() {}\nint main() { kernel<<<1, 1>>>(); }\n"
_MOST_NAMED = 5
_WHY = {"needs-gpu": "needs a GPU", "needs-input": "needs its arguments or data"}


def prove(site: Site, paths: Sequence[str], log: Log) -> list[str]:
    """`paths` are the binaries that were built. Raises StepFailed."""
    products = _without_copies(site, [*products_among(paths)])
    notes = [*_of_gpu_code(site, products)]
    if site.project.run_time_builds:
        notes.append(_of_compilers(site, log))
    if site.offer.stack.python:
        notes += _of_imports(site, products, log)
    return [*notes, _on_the_gpu(site)]


def _without_copies(site: Site, products: list[Product]) -> list[Product]:
    """setuptools leaves one of each library in its build folder."""
    ranked = sorted(products, key=lambda each: "build" in site.shown(each.path).split("/"))
    found = {os.path.basename(each.path): each for each in reversed(ranked)}
    return [each for each in ranked if each in found.values()]


def _of_gpu_code(site: Site, products: list[Product]) -> Iterator[str]:
    toolkit, newest = site.offer.stack.toolkit, driver_cuda_version(site.machine)
    may_compile = not (toolkit and newest and newest < toolkit.version)
    own = [each for each in products if each.binary.code]
    for each in own:
        if lacks := lacking_code(each, capabilities(site.machine), may_compile):
            raise WrongArchitecture(f"{site.shown(each.path)} {lacks}.", *site.offer.porting.left)
    for each in own[:_MOST_NAMED]:
        is_native = not lacking_code(each, capabilities(site.machine), may_compile=False)
        further = "" if is_native else ", and PTX that the driver compiles for the GPU"
        yield f"{site.shown(each.path)} has code for {targets_of(each)}{further}."
    if own[_MOST_NAMED:]:
        yield f"{len(own) - _MOST_NAMED} more binaries have code for the GPU."


def _of_compilers(site: Site, log: Log) -> str:
    """Only the program itself knows how to compile these, so the compilers are tried instead."""
    source, program = site.workspace.path("trial.cu"), site.workspace.path("trial.exe")
    write_bytes(source, _TRIAL)
    words = (site.active.variables["CUDACXX"], f"-arch=sm_{site.architectures[0]}")
    if not site.active.windows:
        log.run((*words, "-o", program, source), site.active, site.workspace.prefix)
    tried = "" if site.active.windows else "nvcc compiles a trial kernel. "
    first = site.project.run_time_builds[0]
    return f"{tried}What {first} compiles while the program runs was not built beforehand."


def _of_imports(site: Site, products: list[Product], log: Log) -> Iterator[str]:
    libraries = [each.path for each in products if each.path.endswith((".so", ".pyd"))]
    reach, python = site.prepared.reader.reach(), site.workspace.python
    unbuilt = tuple(for_second_framework(site.prepared.tree, site.project))
    with site.record.watching():
        results = try_imports(
            site.root, python, site.active, site.project, reach, libraries, unbuilt, log.write
        )
    failed = sorted((e for e in results if e.outcome == "failed"), key=lambda e: not e.is_essential)
    causes = [*_failures(site, failed)]
    if failed:
        tracebacks = [(each.cause, each.files) for each in failed]
        site.doubts = StepFailed(*causes, tracebacks=tracebacks)
        if not is_proven(results):
            raise site.doubts
    passed = [each.path for each in results if each.outcome == "passed"]
    if loaded := [os.path.basename(path) for path in passed if path in libraries]:
        yield f"Python loads {_some(loaded)}."
    if imported := [path for path in passed if path not in libraries]:
        yield f"All that these import is there: {_some(imported)}."
    for outcome, why in _WHY.items():
        if own := [site.shown(each.path) for each in results if each.outcome == outcome]:
            yield f"Not wholly imported, since each {why}: {_some(own)}."
    yield from causes


def _failures(site: Site, failed: Sequence[Imported]) -> Iterator[str]:
    for cause in dict.fromkeys(each.cause for each in failed):
        own = [each for each in failed if each.cause == cause]
        paths, last = _some([site.shown(each.path) for each in own]), [*own[0].files][-1:]
        where = "".join(f" in {site.shown(path)}" for path in last if path.startswith(site.root))
        yield f"Importing {paths} fails{where}: {cause}"


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return listed([*names[:_MOST_NAMED], f"{rest} more"] if rest > 1 else names)


def _on_the_gpu(site: Site) -> str:
    if not site.has_gpu:
        return "Nothing ran on a GPU, since the machine was described. There, run `cudafit verify`."
    if not (site.offer.stack.python and site.project.uses_gpu_packages):
        return "Nothing ran on the GPU, since `cudafit verify` needs a framework to compute with."
    from cudafit.api.verify import verify

    report = verify(site.workspace.python, host=site.active).report
    if errors := [each for each in report.findings if each.severity == "error"]:
        raise StepFailed(f"`cudafit verify` fails: {errors[0].summary}.")
    if report.verdict != "fits":
        return "`cudafit verify` found no fault, and could not try everything on the GPU."
    return "`cudafit verify` passes on the GPU."
