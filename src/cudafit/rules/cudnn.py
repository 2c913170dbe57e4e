"""Whether the cuDNN that a package loads is a release that it can use."""

from cudafit.catalog.facts import FieldReport, field_reports
from cudafit.catalog.lookup import wheel_system
from cudafit.catalog.nvidia.cudnn import cudnn_support
from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.compat.cudnn import cudnn_matches, first_cudnn_for
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.outcome import Failed, Outcomes, Passed, Unknown, failed_or_passed
from cudafit.model.package import Build, Library, NeededLibrary, Package
from cudafit.model.problem import Description, PackageProblem, Problem
from cudafit.model.ranges import matches
from cudafit.model.version import Version
from cudafit.rules.phrases import copy_of, cuda_fact, declared, listed, loaded_fact
from cudafit.rules.wrong_libraries import SEARCH_VARIABLES, LibraryOverwritten, LibraryProblem


class WrongCudnn(LibraryProblem, frozen=True):
    winner: Library
    better: Library | None
    """A copy that would do, and that the winner hides."""
    code = property(lambda self: "library-conflict" if self.better else "cudnn-mismatch")

    def describe(self, env: Environment) -> Description:
        wanted, version, better = cudnn_wanted(self.build), self.winner.version, self.better
        facts = [declared(f"{self.package} needs {wanted}."), loaded_fact(self.winner)]
        summary, fixes = f"cuDNN {version} does not suit {self.name}", [Fix(f"install {wanted}")]
        if better:
            facts.append(Evidence(f"That hides {copy_of(better)}, which would do.", better.path))
            summary = f"cuDNN {version} is loaded before the one that {self.name} needs"
            fixes = self.prefer(env, self.winner, better)
        effect = "So it refuses that cuDNN, and convolutions or recurrent layers fail."
        return Description(summary, facts, effect, fixes)


class CudnnForOtherCuda(LibraryProblem, frozen=True):
    """cuDNN opens cuBLASLt by the name that its own CUDA has: 9.1 opens libcublasLt.so.12."""

    winner: Library
    first: Version
    code, confidence = "cudnn-mismatch", "likely"

    def describe(self, env: Environment) -> Description:
        cuda = f"CUDA {self.build.cuda and self.build.cuda.major}"
        first = declared(f"The first cuDNN for {cuda} is {self.first}.")
        return Description(
            f"cuDNN {self.winner.version} was built for an older CUDA than {self.name}",
            [cuda_fact(self.package), loaded_fact(self.winner), first],
            "So it looks for the libraries of that older CUDA, and convolutions fail without them.",
            [Fix(f"install cuDNN {self.first} or a later {self.first.major}.x, built for {cuda}")],
        )


class MixedCudnn(LibraryProblem, frozen=True):
    copies: tuple[Library, ...]
    code = "library-conflict"

    def describe(self, env: Environment) -> Description:
        outsider = next((copy for copy in self.copies if copy.via in SEARCH_VARIABLES), None)
        versions = listed(copy.version for copy in self.copies)
        return Description(
            f"{self.name} would load parts of cuDNN {versions} together",
            [loaded_fact(copy) for copy in self.copies],
            "So cuDNN fails to start.",
            self.prefer(env, outsider, None) if outsider else [Fix("remove all but one cuDNN")],
        )


class CudnnReportedToFail(PackageProblem, frozen=True):
    cudnn: Version
    reports: tuple[FieldReport, ...]
    """The report of failure, and then those of success."""
    code, layer, severity, confidence = "cudnn-mismatch", "libraries", "warning", "likely"

    def describe(self, env: Environment) -> Description:
        source = declared(f"Source: {self.reports[0].source}.", detail=True)
        summary = f"{self.package} has been seen to fail with cuDNN {self.cudnn}"
        facts = [*(declared(report.text) for report in self.reports), source]
        fixes = [Fix("install the cuDNN that it was tested with")]
        return Description(summary, facts, "So convolutions may fail.", fixes)


def cudnn_suits(env: Environment, package: Package, build: Build) -> Outcomes:
    links = [link for link in build.links if link.found and library_stem(link.name) == "cudnn"]
    # From cuDNN 8 the library of that name only forwards to the parts, which have the version.
    parts = [link for link in links if "cudnn_" in link.name.lower()] or links
    copies = {k.found.version: k.found for k in parts if k.found and k.found.version}
    if wrong := next(filter(None, (_wrong(package, build, link) for link in parts)), None):
        yield Failed(wrong)
    elif len(copies) > 1:
        yield Failed(MixedCudnn(package, False, tuple(copies.values())))
    elif copies:
        yield from failed_or_passed([_reported(env, package, build, *copies)], "cudnn-mismatch")
    elif parts and build.cudnn and build.cudnn.minor:
        text = f"The version of the cuDNN that {package.name} loads could not be read."
        yield Unknown("library", text, decisive=False)
    else:
        # It loads none, or the rule for missing libraries judges it.
        yield Passed()


def _wrong(package: Package, build: Build, link: NeededLibrary) -> Problem | None:
    winner, floor = link.found, build.cudnn
    if not (winner and winner.version and floor):
        return None
    if not cudnn_matches(winner.version, floor):
        suited = (c for c in link.shadowed if c.version and cudnn_matches(c.version, floor))
        problem = WrongCudnn(package, link.optional, winner, next(suited, None))
        is_overwritten = winner.replaced and not problem.better
        return LibraryOverwritten(problem, winner) if is_overwritten else problem
    is_for_other = build.cuda and not cudnn_support(winner.version, build.cuda.major)
    first = first_cudnn_for(build.cuda) if build.cuda and is_for_other else None
    # A cuDNN that came in a wheel brings the CUDA libraries that it needs.
    if first and winner.version.below(first) and not winner.owner:
        return CudnnForOtherCuda(package, link.optional, winner, first)
    return None


def _reported(env: Environment, package: Package, build: Build, cudnn: Version) -> Problem | None:
    via = "conda" if env.python.kind == "conda" else "system"
    cuda = env.machine.cuda or build.cuda
    rows = field_reports(package.name, package.version, wheel_system(env.machine), via, cuda)
    rows = [row for row in rows if row.cudnn and not row.capabilities]
    failed = [row for row in rows if row.outcome == "fails" and matches(str(cudnn), row.cudnn)]
    worked = [row for row in rows if row.outcome == "works"]
    return CudnnReportedToFail(package, cudnn, (failed[0], *worked)) if failed else None


def cudnn_wanted(build: Build) -> str:
    if build.cudnn is None:
        return "cuDNN"
    major = build.cudnn.major
    return f"cuDNN {build.cudnn} or a later {major}.x" if build.cudnn.minor else f"cuDNN {major}"
