"""Whether the installed libraries above a framework can be imported beside each other."""

from collections.abc import Iterator

from cudafit.catalog.libraries import Need, libraries
from cudafit.catalog.specs import spec_of
from cudafit.compat.library_needs import holds_for, nearest_without, release_of, unmet_needs
from cudafit.model.environment import Environment
from cudafit.model.outcome import Outcomes, failed_or_passed
from cudafit.model.package import Package
from cudafit.model.problem import Description, PackageProblem, Severity
from cudafit.model.ranges import public
from cudafit.rules.phrases import declared, install


class LibraryCannotStart(PackageProblem, frozen=True):
    need: Need
    other: Package
    instead: str
    """The library's releases that suit what is installed. Empty if there is none."""
    source: str
    code, confidence = "package-mismatch", "likely"
    about = property(lambda self: self.other.name)

    @property
    def severity(self) -> Severity:
        """A clash that involves no GPU package may be among leftovers that nothing imports."""
        return "error" if spec_of(self.other.name).has_gpu_code else "warning"

    def describe(self, env: Environment) -> Description:
        need = self.need
        text = f"{self.package} {need.reason}. Its metadata does not say so."
        facts = [declared(text), declared(f"Source: {self.source}.", detail=True)]
        effect = f"So programs that use {self.name} fail as they start."
        fixes = [install(self.name, self.instead)] if self.instead else []
        fixes += [] if self.other.build else [install(need.package, need.versions)]
        return Description(f"{self.package} does not work with {self.other}", facts, effect, fixes)


def libraries_can_start(env: Environment) -> Outcomes:
    """A project's libraries are judged as its own files would install them."""
    return failed_or_passed(() if env.project or env.is_from_text else clashes(env))


def clashes(env: Environment) -> Iterator[LibraryCannotStart]:
    """A copy from a folder or a repository may differ from the release with its version."""
    first = {each.name: each for each in reversed(env.packages) if each.version}
    versions = {name: public(each.version) for name, each in first.items()}
    own = (first[name] for name in libraries() if name in first) if any(env.builds()) else ()
    for package in (each for each in own if each.basis == "installed" and not each.source):
        if release := release_of(package.name, package.version):
            for need in unmet_needs(release, versions):
                if holds_for(need, release, package.version):
                    other, instead = first[need.package], nearest_without(need, release, versions)
                    yield LibraryCannotStart(package, need, other, instead, release.source)
