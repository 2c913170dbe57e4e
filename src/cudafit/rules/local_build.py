"""Whether code that the user compiled suits the GPU, and is all from one build."""

from __future__ import annotations

from cudafit.catalog import cuda as catalog
from cudafit.model.code import Code, in_order
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Gpu
from cudafit.model.package import Build, Module, Package, base_name
from cudafit.model.report import Finding, Fix
from cudafit.model.version import Version
from cudafit.rules.base import Results, Rule, capability_fact, listed, rebuild_of
from cudafit.rules.gpu_code import code_fact, for_some_gpus
from cudafit.rules.gpus import gpus_to_judge
from cudafit.rules.support import counted, runs, support

_PAGES = {
    "arch-flag-mismatch": """\
Code that was compiled for this environment, such as an extension or a custom op, was built for
other GPUs. Many builds target only the card of the machine that they ran on.

You may see: "invalid device function" or "no kernel image is available for execution on the
device", from that package alone, while the framework itself works.

What to do: compile it again for this GPU's compute capability. For 8.6 that is
TORCH_CUDA_ARCH_LIST=8.6 for a torch extension, -DCMAKE_CUDA_ARCHITECTURES=86 for CMake, and
-gencode arch=compute_86,code=sm_86 for nvcc. Delete the old build folder first, and keep pip from
reusing its cached wheel with --no-cache-dir.
""",
    "stale-build": """\
The flags or packages were put right, but products of an earlier build are still in use. make and
setuptools compare the times of source files only, so a changed flag rebuilds nothing.

You may see: the same "invalid device function" or import error after a change that should have
cured it.

cudafit reports this when one package holds code from two different lists of GPUs, or has extension
modules only for another version of Python.

What to do: delete the build folder and every .o, .so and .pyd that the build made; build again.
""",
}


def check(env: Environment) -> Results:
    gpus = gpus_to_judge(env.machine)
    for package, build in env.builds():
        if build.local and build.for_other_python:
            yield _other_python(env, package, build)
        if build.local and build.modules:
            yield from for_some_gpus(
                {
                    gpu: [*_for_gpu(env, gpu, gpu.capability, package, build)]
                    for gpu in gpus
                    if gpu.capability
                }
            )


def _rebuild(env: Environment, capability: Version, package: Package, build: Build) -> Fix:
    row, cuda = catalog.architecture(capability), None
    if row and build.cuda and build.cuda.below(row.first_toolkit):
        cuda = row.first_toolkit
    elif row and build.cuda and row.is_dropped_by(build.cuda):
        cuda = row.last_toolkit
    summary = f"compile {package.name} afresh for compute capability {capability}"
    return Fix(
        summary + f", with CUDA {cuda}" * bool(cuda), changes=(rebuild_of(env, package, cuda),)
    )


def _leftovers(module: Module, capability: Version, served: Code) -> tuple[str, ...]:
    """Targets of fatbins that miss the GPU, and that the rest of the build knows nothing of."""
    current = {name for group in served for name in group.sass + group.ptx}
    groups = (group for group in counted(module.code) if not runs(group, capability))
    names = (group.sass + group.ptx for group in groups)
    return in_order(
        name
        for own in names
        for name in own
        if not name.endswith(("a", "f")) and name not in current
    )


def _for_gpu(
    env: Environment, gpu: Gpu, capability: Version, package: Package, build: Build
) -> Results:
    main = build.modules[0]
    groups = dict.fromkeys(g for module in build.modules for g in counted(module.code))
    served = tuple(group for group in groups if runs(group, capability))
    fixes = (_rebuild(env, capability, package, build),)
    stale = [
        (m, old) for m in build.modules if served and (old := _leftovers(m, capability, served))
    ]
    if stale and not build.framework:
        facts = [
            Evidence(f"{base_name(module.path)} holds code for only {listed(old)}.", module.path)
            for module, old in stale
        ]
        yield Finding(
            code="stale-build",
            confidence="likely",
            summary=f"{package.name} mixes code for this GPU with leftovers of another build",
            evidence=(capability_fact(gpu), *facts, Evidence("Its other code suits this GPU.")),
            effect='So some kernels fail with "invalid device function" or "no kernel image".',
            fixes=fixes,
            layer="package",
            subject=package.name,
        )
    elif (level := support(main.code, capability)) != "native":
        jit = level == "jit"
        yield Finding(
            code="arch-flag-mismatch",
            severity="note" if jit else "warning" if level == "partial" else "error",
            summary=f"{package.name} was compiled for other GPUs"
            + (", and relies on PTX" if jit else ""),
            evidence=(capability_fact(gpu), code_fact(package, main)),
            effect="So the driver compiles it on first use, which only costs time."
            if jit
            else 'So its kernels fail with "invalid device function" or "no kernel image".',
            fixes=fixes,
            layer="package",
            subject=package.name,
        )


def _other_python(env: Environment, package: Package, build: Build) -> Finding:
    facts = [
        Evidence(f"{base_name(p)} is for another Python.", p) for p in build.for_other_python[:3]
    ]
    return Finding(
        code="stale-build",
        summary=f"{package.name} was compiled for another version of Python",
        evidence=(*facts, Evidence(f"There is no build of it for Python {env.python.version}.")),
        effect="So importing its compiled module fails, as if it did not exist.",
        fixes=(Fix(f"compile {package.name} afresh", changes=(rebuild_of(env, package),)),),
        layer="package",
        subject=package.name,
    )


RULE = Rule(check, _PAGES)
