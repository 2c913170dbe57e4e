"""Whether a GPU build is installed, once, and in the Python that the user runs."""

from cudafit.catalog.specs import spec_of
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.outcome import Failed, Outcomes, Passed, Unknown
from cudafit.model.package import Build, Package
from cudafit.model.problem import Description, PackageProblem, Problem, Severity
from cudafit.rules.phrases import SYSTEMS, listed


class CpuOnlyBuild(PackageProblem, frozen=True):
    severity: Severity
    overwrote: tuple[Package, ...] = ()
    code = "cpu-only-build"

    def describe(self, env: Environment) -> Description:
        package, origin, machine = self.package, self.build.origin, env.machine
        facts = [Evidence(f"{package} {origin.text}.", origin.path, basis=origin.basis)]
        facts += [Evidence(f"Its files have replaced those of {each}.") for each in self.overwrote]
        rows = spec_of(self.name).cpu_only
        version = package.version
        own = (row.fix for row in rows if row.covers(self.name, version, machine.os, machine.arch))
        fix = next(own, "") or f"uninstall {self.name}, and install one of its CUDA builds"
        if self.overwrote:
            names = listed([self.name, *(other.name for other in self.overwrote)])
            fix = f"uninstall {names}, then install only {self.overwrote[0].name}"
        summary = f"this build of {self.name} cannot use an NVIDIA GPU"
        effect = "So it computes on the CPU, whatever the driver and the toolkit are."
        return Description(summary, facts, effect, [Fix(fix)])

    def reason(self, env: Environment) -> str:
        system = "native Windows" if env.machine.os == "windows" else SYSTEMS["linux"]
        return f"has no GPU build for {system}"


class InstalledTwice(PackageProblem, frozen=True):
    others: tuple[Package, ...]
    code, severity = "wrong-environment", "warning"

    def describe(self, env: Environment) -> Description:
        package = self.package
        facts = [Evidence(f"Python imports {package}, from {package.location}.", package.location)]
        for other in self.others:
            text = f"{other} is also installed, in {other.location}."
            if other.name != package.name:
                text = f"{other} owns the same files, which {package} has replaced."
            facts.append(Evidence(text, other.location))
        effect = "So an upgrade may change the copy that is not in use."
        fixes = [Fix("uninstall the copy that you do not want")]
        return Description(f"{self.name} is installed more than once", facts, effect, fixes)


class ForeignCommandOnPath(Problem, frozen=True):
    code, layer, severity, confidence = "wrong-environment", "python", "warning", "possible"

    def describe(self, env: Environment) -> Description:
        return Description(
            "a command on PATH belongs to another Python than the active environment",
            env.python.foreign_commands,
            "So packages may be installed in one Python, and looked for in another.",
            [Fix("activate the environment again, and install with `python -m pip`")],
        )


def has_gpu_software(env: Environment) -> Outcomes:
    named = any(spec_of(p.name).has_gpu_code and p.basis == "requested" for p in env.packages)
    named |= any(spec_of(p.name).cpu_only and not build.framework for p, build in env.builds())
    if named or any(env.gpu_builds()) or (env.project and env.project.uses_gpu_packages):
        yield Passed()
    elif env.is_from_text:
        yield Unknown("build", "The text names no known build of a GPU package.")
    elif env.project and (kernel := env.project.unbuilt_kernel):
        text = f"No build file is seen to compile {kernel}, so there are no flags to judge. "
        yield Unknown("build", f"{text}`cudafit setup` builds each .cu file that has a main.")
    elif env.project:
        text = f"{env.project.name} has no CUDA code, and uses no GPU package that cudafit knows."
        yield Unknown("build", text)
    else:
        where = " in this Python" if env.python.executable else ""
        yield Unknown("build", f"No GPU software was found{where}, so there is nothing to judge.")


def commands_use_environment(env: Environment) -> Outcomes:
    python = env.python
    matters = python.foreign_commands and (python.python_is_foreign or not any(env.builds()))
    yield Failed(ForeignCommandOnPath()) if matters else Passed()


def is_gpu_build(env: Environment, package: Package, build: Build) -> Outcomes:
    own = env.framework(build.framework)
    has_gpu_builds = not build.framework and spec_of(package.name).cpu_only
    uses_gpu = own[1].uses_gpu if own else build.uses_gpu or not has_gpu_builds
    if uses_gpu or env.machine.gpus == ():
        yield Passed(("cpu-only-build",) if build.framework else ())
        return
    overwrote = tuple(other for other in env.packages if other.overwritten_by == str(package))
    severity: Severity = "error"
    # Beside another GPU framework, a CPU build is often there on purpose or as a dependency.
    others = [other for other, each in env.gpu_builds() if each.framework]
    is_listed = package.basis == "requested"
    came_along = (package.role != "asked" or is_listed) and any(env.gpu_builds())
    came_along |= any(package.name in spec_of(each.name).runs_on_cpu for each in env.packages)
    if (others or came_along) and not overwrote and spec_of(package.name).often_a_dependency:
        severity = "note"
    elif others and not overwrote and (package.basis != "requested" or asks_for_cpu(package)):
        severity = "warning"
    yield Failed(CpuOnlyBuild(package, severity, overwrote))


def asks_for_cpu(package: Package) -> bool:
    return package.version.endswith("+cpu") or package.name.endswith("-cpu")


def installed_once(env: Environment, package: Package, build: Build) -> Outcomes:
    name, every = package.name, env.packages if build.uses_gpu or build.framework else ()
    copies = (each for each in every if each.name == name and each.version != package.version)
    replaced = (each for each in every if each.overwritten_by and each.name != name)
    own = (each for each in replaced if build.uses_gpu and each.overwritten_by == str(package))
    others = (*copies, *own)
    yield Failed(InstalledTwice(package, others)) if others else Passed()
