"""From the packages that a text names to those that a reader of the machine would have found."""

from __future__ import annotations

import re
from collections.abc import Iterator

from msgspec.structs import replace

from cudafit.catalog.frameworks import FRAMEWORK_NAMES, USE_THE_TOOLKIT
from cudafit.catalog.packages import project_of
from cudafit.catalog.releases import Release
from cudafit.model.code import Fatbins, in_order
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Machine
from cudafit.model.package import Build, Module, Package, UndefinedSymbols, normalised
from cudafit.model.version import Version
from cudafit.sources.arch_flags import from_nvcc, from_torch_list
from cudafit.sources.log import links
from cudafit.sources.log.facts import Fact, Facts
from cudafit.sources.log.variants import Variant, is_cpu_build, variant_of

_PROGRAM = "the program"
_PROBABLY = Evidence("probably, since the text names that CUDA", basis="inferred")


class Packages:
    """`guessed` collects those whose build the text leaves open."""

    def __init__(self, facts: Facts, machine: Machine) -> None:
        self._facts, self._machine = facts, machine
        self.guessed: list[str] = []

    def read(self) -> tuple[Package, ...]:
        named: dict[str, Fact] = {}
        for fact in sorted(self._facts.of("package"), key=lambda fact: not fact.value):
            best = named.setdefault(fact.detail, fact)
            if re.match(rf"{re.escape(best.value)}[.+]", fact.value):
                named[fact.detail] = fact
        families: dict[str, list[Fact]] = {}
        for name, fact in named.items():
            families.setdefault(project_of(name) or name, []).append(fact)
        found = [each for own, facts in families.items() for each in self._family(own, facts)]
        found = self._with_lost([*found, *self._extension(found)])
        return tuple(found if any(package.build for package in found) else self._any_program(found))

    def _any_program(self, packages: list[Package]) -> list[Package]:
        """Whatever else the text is about, it probably runs on the oldest toolkit that it names."""
        machine = self._machine
        if not (machine.gpus and machine.cuda) or self._facts.first("compiling"):
            return packages
        stated = (fact.value for kind in ("toolkit", "cuda") for fact in self._facts.of(kind))
        cuda = min([machine.cuda, *map(Version, stated)])
        self.guessed.append(_PROGRAM)
        return [*packages, Package(_PROGRAM, "", build=Build(_PROBABLY, _PROGRAM, cuda=cuda))]

    def _family(self, project: str, named: list[Fact]) -> Iterator[Package]:
        """One project may be named in several ways, of which one is its GPU package."""
        facts = self._facts
        named = [fact for fact in named if fact.value] or named
        main = max(named, key=lambda f: (bool(re.search("gpu|cuda", f.detail)), "lib" in f.detail))
        package = Package(main.detail, main.value)
        others = [
            Package(fact.detail, fact.value)
            for fact in named
            if fact is not main and fact.value
            if project == "jax" or facts.says("listed", fact.detail)
        ]
        # A framework that is named only in passing is not what the text is about.
        versioned = any(
            f.value and project_of(f.detail) in FRAMEWORK_NAMES for f in facts.of("package")
        )
        in_passing = versioned and not main.value and not facts.first("named_targets")
        if package.name == "onnxruntime-gpu" and others and facts.says("listed", package.name):
            said = Evidence("is for the CPU, and writes the same files", basis="inferred")
            others[0] = replace(others[0], build=Build(said, project, uses_gpu=False))
            package = replace(package, overwritten_by=str(others[0]))
        elif project_of(package.name) and self._machine.os != "macos" and not in_passing:
            package = self._built(project, package, facts.origin(main))
        yield from (package, *others)

    def _built(self, project: str, package: Package, origin: Evidence) -> Package:
        if project in FRAMEWORK_NAMES and is_cpu_build(package, self._facts, self._machine):
            said = replace(origin, text=f"is a build for the CPU ({origin.text})")
            return replace(package, build=Build(said, project, uses_gpu=False))
        variant = variant_of(project, package, self._facts, self._machine)
        if variant.row and variant.row.build:
            return self._from_row(project, package, variant.row, variant.row.build, variant.guessed)
        return (
            self._by_cuda(project, package, variant, origin)
            if project in FRAMEWORK_NAMES
            else package
        )

    def _from_row(
        self, project: str, package: Package, row: Release, build: Build, guessed: bool
    ) -> Package:
        facts, machine = self._facts, self._machine
        name = row.name if row.name == f"{package.name}-gpu" else package.name
        build = links.supplied(project, build, facts, machine)
        if guessed and build.extends:
            # Whichever build it is, it needs the same release of its framework.
            build = replace(build, cuda=None, modules=(), uses_gpu=False)
        elif guessed:
            self.guessed.append(name)
            if row.is_elsewhere and machine.os != "windows" and not facts.first("conda"):
                build = replace(build, origin=_PROBABLY)
        if row.glibc and machine.glibc and machine.glibc < row.glibc:
            lacking = UndefinedSymbols(name, (f"GLIBC_{row.glibc}",), library="libc.so.6")
            build = replace(build, undefined=(lacking,))
        first, last = min(row.pythons), max(row.pythons)
        pythons = f">={first},<{last.major}.{last.minor + 1}"
        # A short number stands for several releases, whose requirements differ.
        exact = row.version.partition("+")[0] == package.version.partition("+")[0]
        return Package(
            name,
            package.version,
            requires=row.requires if exact else (),
            requires_python=None if facts.says("from_conda", name) else pythons,
            build=self._with_targets(build),
        )

    def _by_cuda(
        self, project: str, package: Package, variant: Variant, origin: Evidence
    ) -> Package:
        """A build that the catalog lacks can do no more than its CUDA."""
        if source := self._facts.first("built_cuda", "opened", "named_missing"):
            origin = self._facts.origin(source)
        build = Build(_PROBABLY if variant.guessed else origin, project, cuda=variant.cuda)
        build = self._with_targets(build)
        self.guessed += [package.name] * (variant.guessed and not build.modules)
        return replace(package, build=build) if build.cuda or build.modules else package

    def _with_targets(self, build: Build) -> Build:
        """torch prints its own list when it finds no code for the GPU."""
        fact = self._facts.first("named_targets")
        names = re.findall(r"\b(?:sm|compute)_\d{2,3}[af]?\b", fact.value if fact else "")
        if fact and names and build.framework == "torch":
            return replace(build, modules=(_module(fact, names),))
        return build

    def _extension(self, others: list[Package]) -> Iterator[Package]:
        flags, listed = self._facts.of("arch_flag"), self._facts.of("arch_list")[:1]
        # Each flag alone, since a story may name several builds.
        found = [from_nvcc(f.value) for f in flags] or [from_torch_list(f.value) for f in listed]
        if names := [name for group in found if group for name in group.sass + group.ptx]:
            fact = (flags or listed)[0]
            on_torch = any(package.build and package.name == "torch" for package in others)
            build = Build(
                self._facts.origin(fact),
                extends="torch" if on_torch else None,
                local=True,
                modules=(_module(fact, names),),
            )
            yield Package("the code that you built", "", build=build)

    def _with_lost(self, packages: list[Package]) -> list[Package]:
        """Lays the libraries that the log says are missing at the door of the likeliest asker."""
        if not (lost := links.lost_libraries(self._facts, self._machine)):
            return packages
        blamed = project_of(normalised(self._facts.value("named_package") or ""))

        def claim(package: Package) -> tuple[bool, ...]:
            own, project = package.build.links if package.build else (), project_of(package.name)
            return (
                project is not None and project == blamed,
                any(link.name in lost and link.state != "found" for link in own),
                project in USE_THE_TOOLKIT,
                project in FRAMEWORK_NAMES and len(packages) == 1,
            )

        asker = max(packages, key=claim, default=None)
        if asker is None or not any(claim(asker)):
            packages = [*packages, asker := Package(_PROGRAM, "")]
        project = project_of(asker.name)
        origin = Evidence("by the libraries that it asks for", basis="inferred")
        build = asker.build or Build(origin, project if project in FRAMEWORK_NAMES else None)
        build = links.without(build, lost, self._facts, self._machine)
        return [replace(each, build=build) if each is asker else each for each in packages]


def _module(fact: Fact, names: list[str]) -> Module:
    sass = in_order(name for name in names if name.startswith("sm_"))
    return Module(f"line {fact.line}", (Fatbins(sass, in_order(set(names) - set(sass))),))
