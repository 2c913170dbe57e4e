"""Whether a release has a known fault on this machine, which no binary shows."""

from cudafit.catalog.facts import KnownFault, rows_for
from cudafit.catalog.nvidia.libraries import copies_of, library_title
from cudafit.compat.gpu_code import support
from cudafit.compat.gpus import gpus_to_judge, visible_gpus
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Gpu
from cudafit.model.outcome import Outcomes, failed_or_passed
from cudafit.model.package import Build, Library, Package
from cudafit.model.problem import Description, PackageProblem, Problem
from cudafit.model.ranges import matches
from cudafit.rules.phrases import capability_fact, cuda_fact, declared


class HasKnownFault(PackageProblem, frozen=True):
    row: KnownFault
    gpu: Gpu | None
    libraries: tuple[Library, ...]
    """The copy of each library that the row names."""
    confidence = "likely"
    code = property(lambda self: self.row.code)
    severity = property(lambda self: self.row.severity)
    about = property(lambda self: self.row)

    def describe(self, env: Environment) -> Description:
        row, facts = self.row, [capability_fact(self.gpu)] if self.gpu else []
        facts += [cuda_fact(self.package)] if row.cuda else []
        for (stem, _), copy in zip(row.libraries, self.libraries, strict=True):
            facts.append(Evidence(f"It loads {library_title(stem)} {copy.version}.", copy.path))
        facts.append(declared(f"The fault is known ({row.source})."))
        return Description(f"{self.package}: {row.summary}", facts, row.effect, [Fix(row.fix)])

    def reason(self, env: Environment) -> str:
        return f"has a known fault: {self.row.summary}"


def no_known_fault(env: Environment, package: Package, build: Build) -> Outcomes:
    rows = rows_for(KnownFault, package.name, package.version)
    return failed_or_passed(_fault(env, row, package, build) for row in rows)


def _fault(env: Environment, row: KnownFault, package: Package, build: Build) -> Problem | None:
    gpus = [gpu for gpu in gpus_to_judge(env.machine) if gpu.capability in row.capabilities]
    if row.without_native_code and build.modules:
        code = build.modules[0].code
        gpus = [gpu for gpu in gpus if gpu.capability and support(code, gpu.capability) != "native"]
    loaded = ((copies_of(stem, build.links), versions) for stem, versions in row.libraries)
    copies = [next((c for c in own if matches(str(c.version), v)), None) for own, v in loaded]
    enough_gpus = not row.several_gpus or len(visible_gpus(env.machine)) > 1
    has_gpus = (gpus or not row.capabilities) and enough_gpus
    if has_gpus and all(copies) and matches(str(build.cuda), row.cuda):
        return HasKnownFault(package, row, next(iter(gpus), None), tuple(filter(None, copies)))
    return None
