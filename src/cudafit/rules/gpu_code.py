"""Whether prebuilt packages have code for each GPU."""

from __future__ import annotations

from msgspec.structs import replace

from cudafit.catalog import cuda as catalog
from cudafit.model.code import Code, ptx_of, target
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.machine import Gpu, Machine
from cudafit.model.package import Build, Module, Package, base_name
from cudafit.model.report import Finding, Fix, Severity
from cudafit.model.version import Version
from cudafit.rules.base import Results, Rule, capability_fact, cuda_fact, listed
from cudafit.rules.driver_age import runs_cuda
from cudafit.rules.gpus import gpus_to_judge
from cudafit.rules.support import is_general, judged_as, shares, support, usual_targets

# These compile all their own kernels for one list of GPUs. What serves a GPU outside it is from
# the libraries that they link in: 63% of torch 1.11 has sm_35 code, and none of its own kernels.
_ONE_LIST = ("torch", "tensorflow")

_PAGES = {
    "gpu-too-new": """\
A prebuilt package, or the CUDA or cuDNN under it, was made before this GPU.

You may see: "no kernel image is available for execution on the device", "sm_120 is not compatible
with the current PyTorch installation", or a start that takes many minutes and then gives NaN,
CUBLAS_STATUS_EXECUTION_FAILED or CUDA_ERROR_INVALID_PTX.

Machine code (SASS) runs within one major generation: sm_86 code runs on 8.9, but not on 9.0. PTX
can be compiled by the driver for a later GPU, which is slow the first time, and does not help
cuDNN before version 9. So the GPU may be listed without complaint, and still compute nonsense.

What to do: install a release or a build made with a newer CUDA. A newer driver or system toolkit
does not help, since the code is inside the package.
""",
    "gpu-too-old": """\
A prebuilt package, its CUDA, its cuDNN or the driver has dropped this GPU, or never had it.

You may see: "no kernel image is available for execution on the device", "PyTorch no longer supports
this GPU because it is too old", or "Ignoring visible gpu device".

CUDA 12 dropped Kepler. CUDA 13 and cuDNN 9.11 dropped Maxwell, Pascal and Volta. Packages often
drop a generation earlier than CUDA does.

What to do: install an older release, or a build of this one for an older CUDA. Building from source
works as long as some toolkit that the package accepts still knows the GPU.
""",
}


def check(env: Environment) -> Results:
    machine = env.machine
    gpus = gpus_to_judge(machine)
    for package, build in env.gpu_builds():
        if build.framework and not build.modules and gpus and not build.for_other_python:
            yield Gap(f"The GPU code of {package} was not read.", "package", package.name)
        if build.variants:
            text = f"{package.name} has a library for each of CUDA {listed(build.variants)}"
            yield Gap(
                f"{text}; say with --cuda which one it will load.",
                "package",
                package.name,
                decisive=env.to_install,
            )
        yield from for_some_gpus({gpu: [*_package(machine, gpu, package, build)] for gpu in gpus})


def for_some_gpus(results: dict[Gpu, list[Finding | Gap]]) -> Results:
    """An unsuited card beside a suited one, often there for the display, only needs hiding."""

    def failed(gpu: Gpu) -> bool:
        return any(isinstance(r, Finding) and r.severity == "error" for r in results[gpu])

    suited = next((gpu for gpu in results if gpu.uuid and not failed(gpu)), None)
    for found in results.values():
        for result in found:
            if suited and isinstance(result, Finding) and result.severity == "error":
                use = Fix(f"use only the {suited.name}: set CUDA_VISIBLE_DEVICES={suited.uuid}")
                yield replace(result, severity="warning", fixes=(use, *result.fixes))
            else:
                yield result


def code_fact(owner: object, module: Module) -> Evidence:
    targets = [target(name) for name in usual_targets(module.code)]

    def named(ptx: bool) -> list[str]:
        return [f"{t.capability}{t.suffix}" for t in targets if t.is_ptx == ptx]

    sass = f"code for {listed(named(False))}" if named(False) else "no machine code"
    ptx = "PTX for little of it" if ptx_of(module.code) else "no PTX"
    ptx = f"PTX for {listed(named(True))}" if named(True) else ptx
    return Evidence(
        f"{owner} has {sass}, and {ptx} (read from {base_name(module.path)}).", module.path
    )


def _package(machine: Machine, gpu: Gpu, package: Package, build: Build) -> Results:
    if gpu.capability is None:
        return
    if not build.modules:
        yield from _by_toolkit(machine, gpu, gpu.capability, package, build)
    elif not build.local:
        yield from _main_module(machine, gpu, gpu.capability, package, build)
        yield from _side_modules(gpu, judged_as(gpu.capability, build.cuda), package, build)


def age_finding(
    too_new: bool,
    package: Package,
    summary: str,
    facts: list[Evidence],
    effect: str,
    fixes: list[Fix],
    severity: Severity = "error",
) -> Finding:
    return Finding(
        code="gpu-too-new" if too_new else "gpu-too-old",
        severity=severity,
        summary=summary,
        evidence=tuple(facts),
        effect=effect,
        fixes=tuple(fixes),
        layer="package",
        subject=package.name,
    )


def _is_too_new(capability: Version, code: Code, cuda: Version | None) -> bool:
    row = catalog.architecture(capability)
    if row and cuda and cuda.below(row.first_toolkit):
        return True
    return all(target(name).capability < capability for name in usual_targets(code))


def _other_build(
    machine: Machine, capability: Version, package: Package, build: Build, too_new: bool
) -> list[Fix]:
    name, row = package.name, catalog.architecture(capability)
    source = Fix(f"build {name} from source for compute capability {capability}")
    if row and row.integrated:
        return [Fix(f"install the build of {name} that is made for this JetPack"), source]
    if row and too_new and (build.cuda is None or build.cuda.below(row.first_toolkit)):
        driver = "; the driver can stay" if runs_cuda(machine, row.first_toolkit) else ""
        return [
            Fix(f"install a release of {name} built with CUDA {row.first_toolkit} or newer{driver}")
        ]
    if row and build.cuda and row.is_dropped_by(build.cuda):
        return [Fix(f"install a build of {name} for CUDA {row.last_toolkit} or older")]
    which = "a newer" if too_new else "an older"
    return [Fix(f"install {which} release of {name}, or another build of this one"), source]


def _main_module(
    machine: Machine, gpu: Gpu, capability: Version, package: Package, build: Build
) -> Results:
    main = build.modules[0]
    level = support(main.code, capability)
    if "native" in (level, support(main.code, judged_as(capability, build.cuda))):
        return
    too_new = level == "jit" or _is_too_new(capability, main.code, build.cuda)
    facts = [capability_fact(gpu), code_fact(package, main)]
    fixes = _other_build(machine, capability, package, build, too_new)
    row = catalog.architecture(capability)
    if level != "jit" and (share := shares(main.code, capability)[1]):
        facts.append(
            Evidence(f"Only {share:.0%} of its GPU code can run on {capability}.", main.path)
        )
    if level == "none" or (level == "partial" and build.framework in _ONE_LIST):
        effect = (
            'So the import works, and a kernel launch fails with "no kernel image is available".'
        )
        yield age_finding(
            too_new, package, f"{package.name} has no code for this GPU", facts, effect, fixes
        )
    elif level == "partial":
        summary = f"part of {package.name} has no code for this GPU"
        yield age_finding(
            too_new, package, summary, facts, "So some operations fail.", fixes, "warning"
        )
    elif build.framework and row and build.cuda and build.cuda.major < row.first_toolkit.major:
        facts += [cuda_fact(package, build), _arrival(row)]
        effect = (
            "So the GPU is listed, the driver compiles for many minutes, "
            "and then results are NaN or cuBLAS fails."
        )
        yield age_finding(
            True, package, f"{package.name} is older than this GPU", facts, effect, fixes
        )
    else:
        summary = f"{package.name} runs on this GPU only after the driver has compiled it"
        effect = "So the first run is slow to start; the driver then keeps the result in its cache."
        yield age_finding(
            True, package, summary, facts, effect, fixes, "warning" if build.framework else "note"
        )
        if build.framework and (not row or (build.cuda and build.cuda.below(row.first_toolkit))):
            text = f"{package} predates this GPU, and only running it shows whether its PTX works."
            yield Gap(text, "package", package.name)


def _side_modules(gpu: Gpu, capability: Version, package: Package, build: Build) -> Results:
    if support(build.modules[0].code, capability) in ("none", "partial"):
        return
    for module in build.modules[1:]:
        if is_general(module.code) and support(module.code, capability) == "none":
            name = base_name(module.path)
            yield age_finding(
                _is_too_new(capability, module.code, build.cuda),
                package,
                f"one library of {package.name} has no code for this GPU",
                [capability_fact(gpu), code_fact("That library", module)],
                f"So the operations that live in {name} may fail; the rest works.",
                [Fix(f"if you meet that, install another release or build of {package.name}")],
                "warning",
            )


def _arrival(row: catalog.Architecture) -> Evidence:
    return Evidence(f"This GPU ({row.name}) came with CUDA {row.first_toolkit}.", basis="declared")


def _by_toolkit(
    machine: Machine, gpu: Gpu, capability: Version, package: Package, build: Build
) -> Results:
    """With no GPU code to read, a package can do no more than its CUDA."""
    row, cuda = catalog.architecture(capability), build.cuda
    if row is None or cuda is None:
        return
    too_new = cuda.major < row.first_toolkit.major
    if too_new or row.is_dropped_by(cuda):
        end = Evidence(f"The last CUDA for {row.name} is {row.last_toolkit}.", basis="declared")
        yield age_finding(
            too_new,
            package,
            f"the CUDA {cuda} of {package.name} does not support this GPU",
            [capability_fact(gpu), cuda_fact(package, build), _arrival(row) if too_new else end],
            "So its GPU operations fail.",
            _other_build(machine, capability, package, build, too_new),
            "error" if build.framework or any(not k.optional for k in build.links) else "warning",
        )


RULE = Rule(check, _PAGES)
