"""Whether a prebuilt package has code for each GPU."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from cudafit.catalog.lookup import has_builds, releases
from cudafit.catalog.nvidia.cuda import architecture
from cudafit.catalog.specs import Kernels, spec_of
from cudafit.compat.cuda import driver_runs_cuda
from cudafit.compat.gpu_code import is_general, judged_as, shares, support, usual_targets
from cudafit.compat.gpus import gpus_to_judge
from cudafit.model.action import Fix
from cudafit.model.code import target
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Gpu
from cudafit.model.outcome import Failed, Outcome, Outcomes, Passed, Unknown, failed_or_passed
from cudafit.model.package import Build, Module, Package, base_name
from cudafit.model.problem import Description, PackageProblem, QualifiedProblem, Severity
from cudafit.model.ranges import matches, public, version_key
from cudafit.model.version import Version
from cudafit.rules.phrases import capability_fact, code_fact, cuda_fact, declared, gpu_label, listed

HAS_CODE = Passed(("gpu-too-new", "gpu-too-old"))


class GpuProblem(PackageProblem, frozen=True):
    gpu: Gpu
    too_new: bool
    """The GPU is newer than the package, and not older."""
    severity: Severity

    @property
    def code(self) -> str:
        return "gpu-too-new" if self.too_new else "gpu-too-old"

    def other_builds(self, env: Environment) -> list[Fix]:
        name, capability, build = self.name, self.gpu.capability, self.package.build
        row = architecture(capability) if capability else None
        cuda = build.cuda if build else None
        # A file that is judged by itself has no releases.
        if build and any(base_name(module.path) == name for module in build.modules):
            name = f"the package that holds {name}"
        source = Fix(f"build {name} from source for compute capability {capability}")
        if row and row.integrated:
            return [Fix(f"install the build of {name} that is made for this JetPack"), source]
        if row and self.too_new and (cuda is None or cuda.below(row.first_toolkit)):
            first = row.first_toolkit
            driver = "; the driver can stay" if driver_runs_cuda(env.machine, first) else ""
            return [Fix(f"install a release of {name} built with CUDA {first} or newer{driver}")]
        if row and cuda and row.is_dropped_by(cuda):
            return [Fix(f"install a build of {name} for CUDA {row.last_toolkit} or older")]
        which = "a newer" if self.too_new else "an older"
        return [Fix(f"install {which} release of {name}, or another build of this one"), source]

    def code_facts(self) -> list[Evidence]:
        code = code_fact(self.package, self.build, self.build.modules[0])
        return [capability_fact(self.gpu), code]

    def toolkit_fact(self) -> Evidence:
        row = architecture(self.gpu.capability) if self.gpu.capability else None
        assert row
        if self.too_new:
            return declared(f"This GPU ({row.name}) came with CUDA {row.first_toolkit}.")
        return declared(f"The last CUDA for {row.name} is {row.last_toolkit}.")


class NoKernelsForGpu(GpuProblem, frozen=True):
    """It is a warning if only a part of the package lacks them."""

    def describe(self, env: Environment) -> Description:
        facts, capability = self.code_facts(), self.gpu.capability
        if capability and (share := shares(self.build.modules[0].code, capability)[1]):
            facts.append(Evidence(f"Only {share:.0%} of its GPU code can run on {capability}."))
        summary = f"{self.name} has no code for this GPU"
        effect = 'So the import works, and a kernel fails with "no kernel image is available".'
        if self.severity != "error":
            summary, effect = f"part of {summary}", "So some operations fail."
        return Description(summary, facts, effect, self.other_builds(env))

    def reason(self, env: Environment) -> str:
        return f"has no kernels for {gpu_label(self.gpu)}"


class OnlyPtxForGpu(GpuProblem, frozen=True):
    """It is an error if the package's CUDA libraries are a major version older than the GPU."""

    def describe(self, env: Environment) -> Description:
        facts = self.code_facts()
        summary = f"{self.name} runs on this GPU only after the driver has compiled it"
        effect = "So the first run is slow to start; the driver then keeps the result in its cache."
        if self.severity == "error":
            facts += [cuda_fact(self.package), self.toolkit_fact()]
            summary = f"{self.name} is older than this GPU"
            effect = "So the GPU is listed, the driver compiles for many minutes, "
            effect += "and then results are NaN or cuBLAS fails."
        return Description(summary, facts, effect, self.other_builds(env))

    def reason(self, env: Environment) -> str:
        lack = "is older than" if self.severity == "error" else "has no native code for"
        return f"{lack} {gpu_label(self.gpu)}"


class NoKernelsInModule(GpuProblem, frozen=True):
    module: Module

    def describe(self, env: Environment) -> Description:
        return Description(
            f"one library of {self.name} has no code for this GPU",
            [capability_fact(self.gpu), code_fact("That library", self.build, self.module)],
            f"So the operations in {base_name(self.module.path)} may fail; the rest works.",
            [Fix(f"if that happens, install another release or build of {self.name}")],
        )


class NoDefaultKernelsForGpu(GpuProblem, frozen=True):
    module: Module
    kernels: Kernels

    def describe(self, env: Environment) -> Description:
        return Description(
            f"the {self.kernels.job} of {self.name} has no code for this GPU",
            [capability_fact(self.gpu), code_fact("That library", self.build, self.module)],
            f"So it fails, unless you {self.kernels.avoid}.",
            self.other_builds(env),
        )

    def reason(self, env: Environment) -> str:
        return f"has no {self.kernels.job} for {gpu_label(self.gpu)}"


class CannotBeCompiledForGpu(GpuProblem, frozen=True):
    least: Version

    def describe(self, env: Environment) -> Description:
        need = declared(f"{self.name} needs compute capability {self.least} or newer.")
        facts, fix = [capability_fact(self.gpu), need], Fix(f"do without {self.name} on this GPU")
        return Description(f"{self.name} does not support this GPU", facts, "So it fails.", [fix])

    def reason(self, env: Environment) -> str:
        return (
            f"needs compute capability {self.least}, which is more than {gpu_label(self.gpu)} has"
        )


class CudaLacksGpu(GpuProblem, frozen=True):
    later: Package | None = None
    """For a release older than the catalog: the oldest one in it, whose CUDA is already too old."""

    def describe(self, env: Environment) -> Description:
        built_for = cuda_fact(self.later or self.package)
        facts = [capability_fact(self.gpu), built_for, self.toolkit_fact()]
        if self.later:
            facts.insert(2, Evidence("The release asked for is older still.", basis="inferred"))
        summary = f"the CUDA of {self.name} does not support this GPU"
        return Description(summary, facts, "So its GPU operations fail.", self.other_builds(env))

    def reason(self, env: Environment) -> str:
        return f"was built with a CUDA that does not support {gpu_label(self.gpu)}"


class OnAnotherGpu(QualifiedProblem, frozen=True):
    """An unsupported card beside a supported one, often there for the display, can be hidden."""

    supported: Gpu
    severity = "warning"

    def describe(self, env: Environment) -> Description:
        gpu, words = self.supported, self.problem.describe(env)
        hide = Fix(f"use only the {gpu.name}: set CUDA_VISIBLE_DEVICES={gpu.uuid}")
        return words._replace(fixes=[hide, *words.fixes])


def for_each_gpu(env: Environment, check: Callable[[Gpu, Version], Outcomes]) -> Iterator[Outcome]:
    def is_error(outcome: Outcome) -> bool:
        return isinstance(outcome, Failed) and outcome.problem.severity == "error"

    gpus = gpus_to_judge(env.machine)
    results = [(gpu, [*check(gpu, gpu.capability)]) for gpu in gpus if gpu.capability]
    supported = next((g for g, own in results if g.uuid and not any(map(is_error, own))), None)
    for outcome in (outcome for _, own in results for outcome in own):
        if supported and isinstance(outcome, Failed) and is_error(outcome):
            outcome = Failed(OnAnotherGpu(outcome.problem, supported))
        yield outcome
    if not results:
        # The rule for the GPU itself says that there is none, or that it is not known.
        yield Passed()


def build_is_known(env: Environment, package: Package) -> Outcomes:
    """A GPU package that was not read, and that the catalog has no build of, is not a pass."""
    spec = spec_of(package.name)
    is_judged = package.basis == "installed" or package.overwritten_by or not spec.has_gpu_code
    has_sibling = any(spec_of(other.name) is spec for other, _ in env.builds())
    is_only_named = not package.version and package.basis != "requested"
    if package.build or is_judged or has_sibling or is_only_named:
        return [Passed()]
    if spec.from_source and package.basis == "requested":
        least = Version("0" if package.version else spec.from_source.least_capability)
        older = (g for g in gpus_to_judge(env.machine) if g.capability and g.capability < least)
        return failed_or_passed(
            CannotBeCompiledForGpu(package, g, False, "error", least) for g in older
        )
    oldest = releases(spec.name)[-1] if has_builds(package.name) else None
    own = version_key(package.version)
    if oldest and package.version and own < version_key(public(oldest.version)):
        for gpu in gpus_to_judge(env.machine):
            row = architecture(gpu.capability) if gpu.capability else None
            if row and oldest.cuda and oldest.cuda.major < row.first_toolkit.major:
                return [Failed(CudaLacksGpu(package, gpu, True, "error", oldest.package()))]
    return [Unknown("build", f"The catalog has no build of {package}, so it was not judged.")]


def has_code_for_gpu(env: Environment, package: Package, build: Build) -> Outcomes:
    if build.variants and not env.framework(build.extends):
        text = f"{package.name} has a library for each of CUDA {listed(build.variants)}"
        text += "; say with --cuda which one it will load."
        yield Unknown("gpu-code", text, decisive=not build.modules and package.basis != "installed")
    if build.local and build.modules:
        # The rule for local builds judges it.
        yield Passed()
    elif build.modules:
        yield from for_each_gpu(env, lambda gpu, cc: _by_code(gpu, cc, package, build))
    else:
        yield from for_each_gpu(env, lambda gpu, cc: _by_toolkit(gpu, cc, package, build))


def _is_too_new(capability: Version, module: Module, cuda: Version | None) -> bool:
    row = architecture(capability)
    if row and cuda and cuda.below(row.first_toolkit):
        return True
    return all(target(name).capability < capability for name in usual_targets(module.code))


def _by_code(gpu: Gpu, capability: Version, package: Package, build: Build) -> Outcomes:
    main, cuda, row = build.modules[0], build.cuda, architecture(capability)
    level, shared = support(main.code, capability), judged_as(capability, cuda)
    if "native" in (level, support(main.code, shared)):
        yield HAS_CODE
    elif level != "jit":
        fails = level == "none" or spec_of(build.framework).one_architecture_list
        too_new = _is_too_new(capability, main, cuda)
        yield Failed(NoKernelsForGpu(package, gpu, too_new, "error" if fails else "warning"))
    elif build.framework and row and cuda and cuda.major < row.first_toolkit.major:
        yield Failed(OnlyPtxForGpu(package, gpu, True, "error"))
    else:
        yield Failed(OnlyPtxForGpu(package, gpu, True, "warning" if build.framework else "note"))
        if build.framework and (not row or (cuda and cuda.below(row.first_toolkit))):
            text = f"{package} is older than this GPU; only running it shows whether its PTX works."
            yield Unknown("run", text)
    if support(main.code, shared) not in ("native", "jit"):
        return
    for module, kernels in further_modules(package, build, capability):
        if support(module.code, shared) == "none":
            too_new = _is_too_new(shared, module, cuda)
            if kernels:
                yield Failed(
                    NoDefaultKernelsForGpu(package, gpu, too_new, "error", module, kernels)
                )
            else:
                yield Failed(NoKernelsInModule(package, gpu, too_new, "warning", module))


def further_modules(
    package: Package, build: Build, capability: Version
) -> Iterator[tuple[Module, Kernels | None]]:
    """Those besides the main one that this GPU may call, with their row if it does by default."""
    spec = spec_of(package.name)
    for module in build.modules[1:]:
        rows = (row for row in spec.kernels if fnmatchcase(base_name(module.path), row.file))
        if kernels := next((row for row in rows if matches(str(capability), row.gpus)), None):
            yield module, kernels
        elif is_general(module.code) and not spec.main_library:
            yield module, None


def _by_toolkit(gpu: Gpu, capability: Version, package: Package, build: Build) -> Outcomes:
    """With no GPU code to read, a package can support no more GPUs than its CUDA does."""
    row, cuda = architecture(capability), build.cuda
    too_new = bool(row and cuda and cuda.major < row.first_toolkit.major)
    if too_new or (row and cuda and row.is_dropped_by(cuda)):
        is_needed = build.framework or build.extends or any(not k.optional for k in build.links)
        yield Failed(CudaLacksGpu(package, gpu, too_new, "error" if is_needed else "warning"))
    # A package that was read, and has no GPU code of its own, only calls CUDA's libraries.
    was_read = build.code_source in ("binary", "measured", "inferred") and not build.framework
    if was_read or build.for_other_python or spec_of(package.name).released_with_framework:
        yield Passed()
    else:
        yield Unknown("gpu-code", f"The GPU code of {package} was not read.")
