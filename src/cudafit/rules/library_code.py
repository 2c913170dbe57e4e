"""Whether the NVIDIA libraries that a package loads have code for each GPU."""

from cudafit.catalog.nvidia.cudnn import cudnn_ranges, cudnn_support
from cudafit.catalog.nvidia.libraries import copies_of, library_stem, library_title
from cudafit.compat.cudnn import cudnn_supports_gpu, matching_ranges
from cudafit.compat.gpu_code import judged_as, support
from cudafit.model.action import Fix
from cudafit.model.code import sass_of, target
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Gpu
from cudafit.model.outcome import Outcomes, failed_or_passed
from cudafit.model.package import Build, Library, NeededLibrary, Package, base_name
from cudafit.model.problem import Description, Problem, Severity
from cudafit.model.version import Version
from cudafit.rules.cudnn import cudnn_wanted
from cudafit.rules.gpu_code import GpuProblem, for_each_gpu
from cudafit.rules.phrases import capability_fact, declared, gpu_label


class LibraryLacksGpu(GpuProblem, frozen=True):
    stem: str
    library: Library
    supported: tuple[Version, Version | None]
    """The lowest and the highest compute capability."""
    layer = "libraries"
    about = property(lambda self: self.stem)

    def describe(self, env: Environment) -> Description:
        library, title, capability = self.library, library_title(self.stem), self.gpu.capability
        named = f"{title} {library.version or ''}".strip()
        span = f"{self.supported[0]} to {self.supported[1] or 'the newest'}"
        fact = declared(f"{named} supports {span}.")
        if library.code and self.build.code_source == "binary":
            text = f"{named} has code for {span} (read from {base_name(library.path)})."
            fact = Evidence(text, library.path)
        advice = f"install {'a newer' if self.too_new else 'an older'} {title}"
        if self.stem == "cudnn" and not self.too_new and library.version and capability:
            rows = (row for row in cudnn_ranges() if row.lowest <= capability)
            lasts = [row.last for row in rows if row.last.major == library.version.major]
            advice = f"install cuDNN {max(lasts)}, the last for this GPU" if lasts else advice
        what = "convolutions" if self.stem == "cudnn" else "calls to it"
        summary = f"the {title} that {self.name} loads does not support this GPU"
        effect = f"So {what} fail or give wrong results."
        return Description(summary, [capability_fact(self.gpu), fact], effect, [Fix(advice)])

    def reason(self, env: Environment) -> str:
        return f"loads a {library_title(self.stem)} that does not support {gpu_label(self.gpu)}"


class NoCudnnForGpu(GpuProblem, frozen=True):
    """Whichever cuDNN is installed, it will not suit both the package and the GPU."""

    layer = "libraries"

    def describe(self, env: Environment) -> Description:
        need = declared(f"{self.package} needs {cudnn_wanted(self.build)}.")
        summary = f"no cuDNN that {self.name} accepts supports this GPU"
        facts = [capability_fact(self.gpu), need, declared("No such release supports this GPU.")]
        return Description(summary, facts, "So convolutions fail.", self.other_builds(env))

    def reason(self, env: Environment) -> str:
        return f"accepts no cuDNN that supports {gpu_label(self.gpu)}"


def libraries_support_gpu(env: Environment, package: Package, build: Build) -> Outcomes:
    def check(gpu: Gpu, capability: Version) -> Outcomes:
        found = (_library(gpu, capability, package, build, k) for k in build.links if k.found)
        return failed_or_passed([*found, _any_cudnn(gpu, capability, package, build)])

    return for_each_gpu(env, check)


def _library(
    gpu: Gpu, capability: Version, package: Package, build: Build, link: NeededLibrary
) -> Problem | None:
    library, stem = link.found, library_stem(link.name)
    if library is None or stem is None:
        return None
    severity: Severity = "warning" if link.optional or stem == "nccl" else "error"
    if library.code:
        level = support(library.code, capability, nvidia=True)
        shared = support(library.code, judged_as(capability, build.cuda), nvidia=True)
        # Before 9, cuDNN does not work on a later GPU, even where it has PTX.
        needs_native = stem == "cudnn" and library.version and library.version.major < 9
        if "native" in (level, shared) or (level == "jit" and not needs_native):
            return None
        held = [target(name).capability for name in sass_of(library.code)] or [capability]
        span = held[0], held[-1]
        return LibraryLacksGpu(package, gpu, capability > held[0], severity, stem, library, span)
    if stem != "cudnn" or not library.version or any(c.code for c in copies_of(stem, build.links)):
        return None
    cuda = build.cuda.major if build.cuda else None
    row = cudnn_support(library.version, cuda) or cudnn_support(library.version, None)
    if row is None or cudnn_supports_gpu(row, capability):
        return None
    known = row.lowest, row.highest
    return LibraryLacksGpu(package, gpu, capability >= row.lowest, severity, stem, library, known)


def _any_cudnn(gpu: Gpu, capability: Version, package: Package, build: Build) -> Problem | None:
    """For a package whose cuDNN has not been chosen, or is not known."""
    if build.cudnn is None or copies_of("cudnn", build.links):
        return None
    rows = matching_ranges(build.cudnn, build.cuda)
    if not rows or any(cudnn_supports_gpu(row, capability) for row in rows):
        return None
    optional = any(k.optional for k in build.links if library_stem(k.name) == "cudnn")
    too_new = any(row.lowest <= capability for row in rows)
    return NoCudnnForGpu(package, gpu, too_new, "warning" if optional else "error")
