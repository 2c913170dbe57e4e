"""Whether the tools suit: those that compile extensions, and those that compile at run time."""

from __future__ import annotations

from cudafit.catalog import cuda as catalog
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Tool
from cudafit.model.package import Build, Package
from cudafit.model.report import Finding, Fix, Severity
from cudafit.model.version import Version
from cudafit.rules.base import Results, Rule, capability_fact, cuda_fact, listed
from cudafit.rules.gpus import gpus_to_judge
from cudafit.rules.project import toolkit as project_toolkit

_PAGES = {
    "toolkit-mismatch": """\
The nvcc that a build would use is missing, or does not suit the framework or the GPU. This matters
only when CUDA code is compiled: wheels bring their own CUDA libraries and ignore the toolkit.

You may see: "The detected CUDA version mismatches the version that was used to compile PyTorch",
"Unsupported gpu architecture 'compute_89'", or "CUDA_HOME environment variable is not set".

torch refuses an nvcc of another major version, and only warns of another minor one. Builds take
the nvcc under CUDA_HOME if that is set, and otherwise the one on PATH.

What to do: install a toolkit of the framework's major version, and point CUDA_HOME at it.
""",
    "host-compiler-unsupported": """\
Each nvcc accepts gcc, clang and MSVC only up to some version. This matters only when CUDA code is
compiled.

You may see: "unsupported GNU version! gcc versions later than 12 are not supported", or
"unsupported Microsoft Visual Studio version".

What to do: install an older compiler beside the present one, and name it with nvcc's -ccbin option,
or with CC and CXX for a torch extension. -allow-unsupported-compiler only silences the check.
""",
    "jit-toolchain": """\
XLA (in TensorFlow and JAX), Triton and NVRTC compile kernels while your program runs, with tools
that are missing or older than the GPU.

You may see: "libdevice not found at ./libdevice.10.bc", "Couldn't invoke ptxas", "ptxas does not
support CC 8.6", or "invalid value for --gpu-architecture".

What to do: install NVIDIA's nvcc package for the framework's CUDA, which has ptxas and libdevice.
For a toolkit elsewhere, set XLA_FLAGS=--xla_gpu_cuda_data_dir=FOLDER.
""",
    "build-prerequisite-missing": """\
Compiling needs something that is not installed: a C or C++ compiler, or Python's header files.
torch.compile and Triton compile a small C module while they run, so they need both.

You may see: "Python.h: No such file or directory", or "Failed to find C compiler".

What to do: install the system's compiler and Python development packages; on Debian and Ubuntu,
build-essential and python3-dev.
""",
}


def check(env: Environment) -> Results:
    # Of a project it is known whether it compiles anything.
    if env.compiling or (any(env.gpu_builds()) and env.project is None):
        yield from _nvcc(env)
        yield from _host_compiler(env)
        yield from _prerequisites(env)
    for package, build in env.gpu_builds():
        yield from _run_time_tools(env, package, build)


def _at_build_time(
    env: Environment, code: str, summary: str, facts: list[Evidence], fix: str
) -> Finding:
    return Finding(
        code=code,
        severity="error" if env.compiling else "note",
        summary=summary + ("" if env.compiling else ", which matters only for compiling"),
        evidence=tuple(facts),
        effect="So compiling GPU code fails.",
        fixes=(Fix(fix),),
        layer="toolkit",
    )


def _in_use(tool: Tool) -> Evidence:
    where = f" ({tool.path}, through {tool.via})" if tool.path else ""
    return Evidence(f"The {tool.name} in use is {tool.version}{where}.", tool.path)


def _nvcc(env: Environment) -> Results:
    nvcc, torch = env.machine.tool("nvcc"), env.framework("torch")
    if nvcc is None and env.compiling and env.machine.tools is not None:
        facts = [Evidence("There is no nvcc under CUDA_HOME, on PATH or in the usual places.")]
        wanted = env.project and project_toolkit.toolkit(env)
        fix = _get_toolkit(env, wanted) if wanted else "install a CUDA toolkit"
        yield _at_build_time(env, "toolkit-mismatch", "nvcc is missing", facts, fix)
    if nvcc is None or nvcc.version is None:
        return
    if env.project and env.compiling:
        yield from _for_project(env, nvcc)
        return
    if torch and (cuda := torch[1].cuda) and cuda.major != nvcc.version.major:
        suited = (t for t in env.machine.tools or () if t.name == "toolkit" and t.version)
        other = next((t for t in suited if t.version and t.version.major == cuda.major), None)
        fix = (
            f"set CUDA_HOME to {other.path}"
            if other
            else f"install CUDA {cuda}, and set CUDA_HOME to it"
        )
        summary = f"nvcc {nvcc.version} does not suit torch's CUDA {cuda}"
        yield _at_build_time(
            env, "toolkit-mismatch", summary, [_in_use(nvcc), cuda_fact(*torch)], fix
        )
    for gpu in gpus_to_judge(env.machine):
        row = gpu.capability and catalog.architecture(gpu.capability)
        if row and nvcc.version.below(row.first_toolkit):
            fix = f"install CUDA {row.first_toolkit} or newer"
        elif row and row.is_dropped_by(nvcc.version):
            fix = f"install CUDA {row.last_toolkit} or older"
        else:
            continue
        summary = f"nvcc {nvcc.version} does not know this GPU"
        yield _at_build_time(
            env, "toolkit-mismatch", summary, [_in_use(nvcc), capability_fact(gpu)], fix
        )


def _for_project(env: Environment, nvcc: Tool) -> Results:
    """One finding, whose toolkit suits the GPU and the framework at once."""
    wanted = project_toolkit.toolkit(env)
    if nvcc.version is None or wanted == nvcc.version:
        return
    facts, base = [_in_use(nvcc)], project_toolkit.framework(env)
    unknown = project_toolkit.unknown_gpus(env, nvcc.version)
    summary = f"nvcc {nvcc.version} does not know this GPU"
    if base and not project_toolkit.suits(nvcc.version, base[1]):
        summary = summary if unknown else f"nvcc {nvcc.version} does not suit {base[0]}"
        facts.append(cuda_fact(*base))
    facts += map(capability_fact, unknown)
    fix = _get_toolkit(env, wanted) if wanted else "build for one generation of GPU at a time"
    yield _at_build_time(env, "toolkit-mismatch", summary, facts, fix)


def _get_toolkit(env: Environment, wanted: Version) -> str:
    for tool in env.machine.tools or ():
        if tool.name == "toolkit" and tool.version and tool.version.cut(2) == wanted:
            return f"set CUDA_HOME to {tool.path}, and put its bin folder first on PATH"
    row, gcc = catalog.toolkit(wanted), env.machine.tool("gcc")
    limit = row and row.max_gcc
    older = limit and gcc and gcc.version and gcc.version.major > limit
    return (
        f"install CUDA {wanted}{f' and gcc {limit} or older' if older else ''}, "
        "set CUDA_HOME to it, and put its bin folder first on PATH"
    )


def _compilers(env: Environment) -> list[Tool]:
    return [tool for tool in env.machine.tools or () if tool.name in ("gcc", "clang", "msvc")]


def _host_compiler(env: Environment) -> Results:
    nvcc, compilers = env.machine.tool("nvcc"), _compilers(env)
    if not (nvcc and nvcc.version and compilers):
        return
    row = catalog.toolkit(nvcc.version)
    limits = {"gcc": nvcc.newest_gcc or (row and row.max_gcc), "clang": row and row.max_clang}
    newest = {name: Version.of(limit) for name, limit in limits.items() if limit}
    if row and row.msvc:
        # _MSC_VER 1929 is the toolset 14.29.
        newest["msvc"] = Version.of(14, row.msvc[1] - 1900)

    def too_new(tool: Tool) -> bool:
        return bool(tool.version and tool.name in newest and newest[tool.name].below(tool.version))

    first = compilers[0]
    if too_new(first):
        limit = f"{first.name} {newest[first.name]}"
        other = next((tool for tool in compilers if tool.version and not too_new(tool)), None)
        fix = f"have nvcc use {other.path}, with -ccbin" if other else f"install {limit} or older"
        facts = [_in_use(first), Evidence(f"nvcc {nvcc.version} accepts up to {limit}.", nvcc.path)]
        summary = f"{first.name} {first.version} is too new for nvcc {nvcc.version}"
        yield _at_build_time(env, "host-compiler-unsupported", summary, facts, fix)


def _prerequisites(env: Environment) -> Results:
    if env.machine.tools is None or not (env.compiling or env.package("triton")):
        return
    lacks = {"a C compiler": not _compilers(env), "Python.h": env.python.has_headers is False}
    absent = [what for what, lacking in lacks.items() if lacking]
    if absent:
        facts = [Evidence(f"The machine lacks {listed(absent)}.")]
        if not env.compiling:
            facts.append(Evidence("torch.compile and Triton compile too.", basis="declared"))
        fix = "install the system's compiler and Python development packages"
        yield _at_build_time(
            env, "build-prerequisite-missing", f"the machine lacks {listed(absent)}", facts, fix
        )


def _run_time_tools(env: Environment, package: Package, build: Build) -> Results:
    if build.jit_tools is None:
        return
    tools = {tool.name: tool for tool in build.jit_tools}
    facts = [
        Evidence(f"XLA would find no {name}.")
        for name in ("ptxas", "libdevice")
        if name not in tools
    ]
    ptxas, wanted = tools.get("ptxas"), build.cuda
    for gpu in gpus_to_judge(env.machine):
        row = gpu.capability and catalog.architecture(gpu.capability)
        if row and ptxas and ptxas.version and not row.is_known_to(ptxas.version):
            facts += [_in_use(ptxas), capability_fact(gpu)]
            wanted = row.first_toolkit if ptxas.version.below(row.first_toolkit) else wanted
    if not facts:
        return
    version = Version.find(package.version)
    # From TensorFlow 2.11, Keras's optimizers go through XLA by default.
    always = build.framework == "jax" or (version is not None and version >= Version("2.11"))
    severity: Severity = "warning" if always else "note"
    yield Finding(
        code="jit-toolchain",
        severity=severity,
        confidence="likely",
        summary=f"{package.name} lacks suitable tools for compiling with XLA",
        evidence=tuple(facts),
        effect="So XLA fails, or leaves the compiling to the driver.",
        fixes=(Fix(f"install the nvcc package of CUDA {wanted}, which has ptxas and libdevice"),),
        layer="toolkit",
        subject=package.name,
    )


RULE = Rule(check, _PAGES)
