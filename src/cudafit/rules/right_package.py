"""Whether the right build is installed, once, and in the Python that the user runs."""

from __future__ import annotations

from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.package import Build, Package
from cudafit.model.report import Finding, Fix, Severity
from cudafit.model.version import Version
from cudafit.rules.base import Results, Rule, listed

_PAGES = {
    "cpu-only-build": """\
The installed build has no CUDA support, so no driver or toolkit can make it use the GPU.

You may see: "Torch not compiled with CUDA enabled", an empty list of GPUs with no error, or JAX's
"a CUDA-enabled jaxlib is not installed".

The usual causes: on Windows, a plain `pip install torch` gives the CPU build; TensorFlow after 2.10
has no GPU build for native Windows, and before 2.1 its GPU package is tensorflow-gpu; JAX needs its
cuda12 or cuda13 extra; onnxruntime and onnxruntime-gpu write the same files, so the one installed
last wins.

What to do: uninstall the CPU build, then install the CUDA one.
""",
    "wrong-environment": """\
A package went into another Python than the one that you run, or is installed twice.

You may see: ModuleNotFoundError just after a successful install, or the old version after an
upgrade.

The usual causes: `pip` on PATH belongs to another Python; a copy in the user's own site folder or
on PYTHONPATH comes first; two packages, such as two CUDA variants of CuPy, own the same files.

What to do: install with `python -m pip`, and uninstall until no copy is left before installing one.
""",
}


def check(env: Environment) -> Results:
    builds = list(env.builds())
    if not any(build.uses_gpu or build.framework for _, build in builds):
        where = " in this Python" if env.python.executable else ""
        text = f"No GPU software was found{where}, so there is nothing to judge."
        yield Gap(
            "The text names no known build of a GPU package." if env.told else text, "package"
        )
    for package, build in builds:
        if not build.uses_gpu and env.machine.gpus != ():
            yield from _cpu_only(env, package, build)
        if build.uses_gpu or build.framework:
            yield from _twice(env, package)
    if env.python.foreign_commands and (not builds or env.python.python_is_foreign):
        yield Finding(
            code="wrong-environment",
            severity="warning",
            confidence="possible",
            summary="a command on PATH belongs to another Python than the active environment",
            evidence=env.python.foreign_commands,
            effect="So packages may be installed in one Python, and looked for in another.",
            fixes=(Fix("activate the environment again, and install with `python -m pip`"),),
            layer="python",
        )


def _cpu_only(env: Environment, package: Package, build: Build) -> Results:
    own = env.framework(build.framework)
    if own is None or own[1].uses_gpu:
        return
    replaced = [other for other in env.packages if other.overwritten_by == str(package)]
    others = [other for other, b in env.gpu_builds() if b.framework]
    severity: Severity = "error"
    # A CPU framework beside a GPU one is often just something else's dependency.
    if others and not replaced:
        severity = "warning" if build.framework in ("torch", "tensorflow") else "note"
    facts = [
        Evidence(f"{package} {build.origin.text}.", build.origin.path, basis=build.origin.basis)
    ]
    facts += [Evidence(f"Its files have replaced those of {other}.") for other in replaced]
    fix = _gpu_build(env, package, build)
    if replaced:
        names = listed([package.name, *(other.name for other in replaced)])
        fix = f"uninstall {names}, then install only {replaced[0].name}"
    yield Finding(
        code="cpu-only-build",
        severity=severity,
        summary=f"this build of {package.name} cannot use an NVIDIA GPU",
        evidence=tuple(facts),
        effect="So it computes on the CPU, whatever the driver and the toolkit.",
        fixes=(Fix(fix),),
        layer="package",
        subject=package.name,
    )


def _gpu_build(env: Environment, package: Package, build: Build) -> str:
    windows, version = env.machine.os == "windows", Version.find(package.version)
    if build.framework == "tensorflow" and version:
        if windows and version >= Version("2.11"):
            return "use WSL 2, or install tensorflow 2.10, the last with GPU support on Windows"
        if version < Version("2.1"):
            return f"uninstall {package.name}, and install tensorflow-gpu"
        return f"uninstall {package.name}, and install a CUDA build of tensorflow"
    if build.framework == "jax":
        return (
            "use WSL 2; JAX has no GPU build for Windows"
            if windows
            else "install jax with its CUDA extra"
        )
    if build.framework == "onnxruntime":
        return f"uninstall {package.name}, and install onnxruntime-gpu"
    return f"uninstall {package.name}, and install one of its CUDA builds"


def _twice(env: Environment, package: Package) -> Results:
    facts = [
        Evidence(f"{other} is also installed, in {other.location}.", other.location)
        for other in env.packages
        if other.name == package.name and other.version != package.version
    ]
    facts += [
        Evidence(f"{other} owns the same files, which {package} has replaced.", other.location)
        for other in env.packages
        if other.overwritten_by and other.overwritten_by == str(package)
        if other.name != package.name
        if package.build and package.build.uses_gpu
    ]
    if facts:
        yield Finding(
            code="wrong-environment",
            severity="warning",
            summary=f"{package.name} is installed more than once",
            evidence=(
                Evidence(f"Python imports {package}, from {package.location}.", package.location),
                *facts,
            ),
            effect="So an upgrade may change the copy that is not in use.",
            fixes=(Fix("uninstall the copy that you do not want"),),
            layer="package",
            subject=package.name,
        )


RULE = Rule(check, _PAGES)
