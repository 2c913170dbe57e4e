"""Whether a package is made for this Python, system, processor and glibc."""

from cudafit.compat.wheels import Mismatch, glibc_of, wheel_mismatch
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.outcome import Failed, Outcomes, Passed
from cudafit.model.package import Package, base_name
from cudafit.model.problem import Description, PackageProblem
from cudafit.model.ranges import overlap
from cudafit.rules.phrases import SYSTEMS, declared, listed


class WheelDoesNotInstall(PackageProblem, frozen=True):
    mismatch: Mismatch

    @property
    def code(self) -> str:
        return "system-library-missing" if self.mismatch == "glibc" else "no-matching-wheel"

    def describe(self, env: Environment) -> Description:
        package, python = self.package, self.package.requires_python
        fact = f"{package} is for {listed(package.tags)}"
        fix = f"take the build of {self.name} for this Python and system"
        if self.mismatch == "glibc":
            fact = f"{package} needs glibc {glibc_of(package.tags)}, by its wheel's tag"
            fix = f"install an older release of {self.name}, or use a container with a newer glibc"
        elif self.mismatch == "python" and package.build and package.build.code_source != "binary":
            known = (f"{tag[2]}.{tag[3:].partition('-')[0]}" for tag in package.tags)
            fact = f"{package} has wheels for Python {listed(known)}"
        elif self.mismatch == "python" and python:
            fact += f", and requires Python {python}"
        summary = f"{self.name} {self.reason(env)}"
        facts = [declared(f"{fact}.")]
        return Description(summary, facts, "So it cannot be installed.", [Fix(fix)])

    def reason(self, env: Environment) -> str:
        machine = env.machine
        system = f"{SYSTEMS[machine.os or 'linux']} on {machine.arch or 'x86_64'}"
        return {
            "platform": f"has no wheel for {system}",
            "python": f"has no wheel for Python {env.python.version}",
            "glibc": f"needs a newer glibc than {machine.glibc}",
        }[self.mismatch]


class BuiltForOtherPython(PackageProblem, frozen=True):
    code = "no-matching-wheel"

    def describe(self, env: Environment) -> Description:
        path = self.build.for_other_python[0]
        return Description(
            f"this build of {self.name} is for another Python",
            [Evidence(f"{base_name(path)} is not for Python {env.python.version}.", path)],
            "So its import fails.",
            [Fix(f"take the build of {self.name} for this Python")],
        )


def wheel_installs(env: Environment, package: Package) -> Outcomes:
    machine, python, build = env.machine, env.python.version, package.build
    # The tags of an installed wheel no longer matter, and some of them are wrong.
    mismatch = package.basis != "installed" and wheel_mismatch(
        package.tags, python, env.python.free_threaded, machine.os, machine.arch, machine.glibc
    )
    wanted = package.basis != "installed" and package.requires_python
    if mismatch:
        yield Failed(WheelDoesNotInstall(package, mismatch))
    elif wanted and python and not overlap(wanted, f"=={python}.*"):
        yield Failed(WheelDoesNotInstall(package, "python"))
    elif build and build.for_other_python and not build.local:
        yield Failed(BuiltForOtherPython(package))
    else:
        yield Passed()
