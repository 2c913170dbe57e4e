"""Whether code that the user compiled suits the GPU, and is all from one build."""

from cudafit.catalog.nvidia.cuda import architecture
from cudafit.compat.gpu_code import counted, runs, support
from cudafit.model.action import Fix
from cudafit.model.code import Code, in_order
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Gpu
from cudafit.model.outcome import Failed, Outcome, Outcomes, Passed
from cudafit.model.package import Build, Module, Package, base_name
from cudafit.model.problem import Description, PackageProblem, Severity
from cudafit.model.version import Version
from cudafit.rules.gpu_code import HAS_CODE, for_each_gpu
from cudafit.rules.phrases import capability_fact, code_fact, listed, rebuild


class CompiledForOtherGpus(PackageProblem, frozen=True):
    """It is a note if the driver can compile the package's PTX."""

    gpu: Gpu
    severity: Severity
    code = "arch-flag-mismatch"

    def describe(self, env: Environment) -> Description:
        summary = f"{self.name} was compiled for other GPUs"
        effect = 'So its kernels fail with "invalid device function" or "no kernel image".'
        if self.severity == "note":
            summary += ", and relies on PTX"
            effect = "So the driver compiles it on first use, which only costs time."
        code = code_fact(self.package, self.build, self.build.modules[0])
        facts = [capability_fact(self.gpu), code]
        return Description(summary, facts, effect, [_compile_for(env, self, self.gpu)])


class MixedBuilds(PackageProblem, frozen=True):
    gpu: Gpu
    leftovers: tuple[tuple[str, tuple[str, ...]], ...]
    """The path of each library that has some, with their targets."""
    code, confidence = "stale-build", "likely"

    def describe(self, env: Environment) -> Description:
        texts = ((f"{base_name(p)} has code for only {listed(t)}.", p) for p, t in self.leftovers)
        facts = [Evidence(text, path) for text, path in texts]
        return Description(
            f"{self.name} mixes code for this GPU with leftovers of another build",
            [capability_fact(self.gpu), *facts, Evidence("Its other code suits this GPU.")],
            'So some kernels fail with "invalid device function" or "no kernel image".',
            [_compile_for(env, self, self.gpu)],
        )


class CompiledForOtherPython(PackageProblem, frozen=True):
    code = "stale-build"

    def describe(self, env: Environment) -> Description:
        paths = self.build.for_other_python[:3]
        facts = [Evidence(f"{base_name(path)} is for another Python.", path) for path in paths]
        return Description(
            f"{self.name} was compiled for another version of Python",
            [*facts, Evidence(f"There is no build of it for Python {env.python.version}.")],
            "So importing its compiled module fails, as if it did not exist.",
            [Fix(f"compile {self.name} again", (), rebuild(env, self.package))],
        )


def _compile_for(env: Environment, problem: PackageProblem, gpu: Gpu) -> Fix:
    row, old, cuda = gpu.capability and architecture(gpu.capability), problem.build.cuda, None
    if row and old and not row.is_known_to(old):
        cuda = row.first_toolkit if old.below(row.first_toolkit) else row.last_toolkit
    summary = f"compile {problem.name} again for compute capability {gpu.capability}"
    actions = rebuild(env, problem.package, cuda)
    return Fix(f"{summary}, with CUDA {cuda}" if cuda else summary, (), actions)


def local_build_suits(env: Environment, package: Package, build: Build) -> Outcomes:
    if build.local and build.for_other_python:
        yield Failed(CompiledForOtherPython(package))
    if build.local and build.modules:
        yield from for_each_gpu(env, lambda gpu, cc: [_for_gpu(gpu, cc, package, build)])
    else:
        yield Passed()


def _for_gpu(gpu: Gpu, capability: Version, package: Package, build: Build) -> Outcome:
    groups = dict.fromkeys(group for module in build.modules for group in counted(module.code))
    served = tuple(group for group in groups if runs(group, capability))
    found = ((each.path, _leftovers(each, capability, served)) for each in build.modules)
    if served and not build.framework and (stale := tuple(pair for pair in found if pair[1])):
        return Failed(MixedBuilds(package, gpu, stale))
    severities: dict[str, Severity] = {"jit": "note", "partial": "warning", "none": "error"}
    severity = severities.get(support(build.modules[0].code, capability))
    return Failed(CompiledForOtherGpus(package, gpu, severity)) if severity else HAS_CODE


def _leftovers(module: Module, capability: Version, served: Code) -> tuple[str, ...]:
    """The targets of fatbins that miss the GPU, if the rest of the build does not have them."""
    current = {name for group in served for name in group.sass + group.ptx}
    groups = (group for group in counted(module.code) if not runs(group, capability))
    names = (name for group in groups for name in group.sass + group.ptx)
    return in_order(n for n in names if not n.endswith(("a", "f")) and n not in current)
