"""Whether the copy of each library that the loader takes has what the package needs of it."""

import re

from cudafit.catalog.nvidia.libraries import library_stem, library_title
from cudafit.model.action import Fix, Install, Setup
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence
from cudafit.model.outcome import Outcomes, failed_or_passed
from cudafit.model.package import Build, Library, Package, UndefinedSymbols, base_name, folder_name
from cudafit.model.problem import Description, PackageProblem, Problem, QualifiedProblem
from cudafit.model.ranges import matches
from cudafit.model.requirement import parse_requirements
from cudafit.rules.phrases import copy_of, declared, listed, loaded_fact, put_first, take_off

SEARCH_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PATH")
_SYSTEM = ("libc.so", "libm.so", "libstdc++", "libgcc_s", "libgomp", "libz.", "msvcp", "vcruntime")


class LibraryProblem(PackageProblem, frozen=True):
    """One that only some features run into is a warning."""

    optional: bool
    layer = "libraries"
    severity = property(lambda self: "warning" if self.optional else "error")
    confidence = property(lambda self: "possible" if self.optional else "certain")

    def prefer(self, env: Environment, winner: Library, better: Library | None) -> list[Fix]:
        # A library that a variable let in brings its neighbours along, through its own RPATH.
        copies = [winner, *(link.found for link in self.build.links if link.found)]
        beside = (copy for copy in copies if folder_name(copy.path) == folder_name(winner.path))
        let_in = next((copy for copy in beside if copy.entry is not None), None)
        fixes = [take_off(let_in)] if let_in else []
        if better and (let_in or winner.precedence != "before-variables"):
            fixes.append(put_first(env, [better]))
        owner = winner.owner
        last_resort = Fix(f"upgrade or uninstall {owner}") if owner else take_off(winner)
        return fixes or [last_resort]


class LibraryOverwritten(QualifiedProblem, frozen=True):
    """The copy that does not suit has replaced the file of another package."""

    winner: Library
    code = "library-conflict"
    severity = property(lambda self: self.problem.severity)

    def describe(self, env: Environment) -> Description:
        winner, replaced = self.winner, listed(self.winner.replaced)
        overwrote = Evidence(f"That package has overwritten the file of {replaced}.")
        restore = (winner.replaced[0].replace(" ", "=="),)
        action = Install(Setup(remove=((winner.owner or "").partition(" ")[0],), restore=restore))
        return Description(
            f"two packages installed {base_name(winner.path)}, and the wrong one came last",
            [*self.problem.describe(env).evidence, overwrote],
            "So loading or using it fails.",
            [Fix(f"uninstall {winner.owner}, and install {replaced} again", (), (action,))],
        )


class LibraryLacksSymbols(LibraryProblem, frozen=True):
    undefined: UndefinedSymbols
    about = property(lambda self: self.undefined.library)

    @property
    def code(self) -> str:
        name, winner = self.undefined.library or "", self.undefined.winner
        if self.undefined.provider and winner:
            is_system = name.lower().startswith(_SYSTEM) and winner.via not in SEARCH_VARIABLES
            return "system-library-missing" if is_system else "library-conflict"
        if (stem := library_stem(name)) == "cudnn":
            return "cudnn-mismatch"
        if stem:
            return "package-mismatch" if self._unmet_pin() else "cuda-library-missing"
        return "system-library-missing"

    def _unmet_pin(self) -> str | None:
        """The package's requirement on the wheel with this copy, if the wheel does not meet it."""
        winner = self.undefined.winner
        owner, _, version = ((winner and winner.owner) or "").partition(" ")
        own = (each for each in parse_requirements(self.package.requires) if each.name == owner)
        return next((str(each) for each in own if not matches(version, each.specifier)), None)

    def describe(self, env: Environment) -> Description:
        undefined, name = self.undefined, self.undefined.library or ""
        winner, provider, needed_by = undefined.winner, undefined.provider, undefined.needed_by
        text = f"{base_name(needed_by)} needs {symbols_of(undefined)} from {name}."
        facts = [Evidence(text, needed_by)]
        facts += [loaded_fact(winner)] if winner else []
        better = f"; {copy_of(provider)} has it" if provider else ""
        facts.append(Evidence(f"That copy lacks it{better}.", provider.path if provider else None))
        summary = f"the {name} that {self.name} loads is too old for it"
        if provider and winner:
            summary = f"another {name} is loaded before the one that {self.name} needs"
            fixes = self.prefer(env, winner, provider)
        elif pin := self._unmet_pin():
            facts.append(declared(f"{self.package} requires {pin}."))
            fixes = [Fix(f"install {pin}")]
        elif undefined.names[0].startswith("GLIBC_"):
            advice = f"install an older {self.name}, or use a container with a newer glibc"
            fixes = [Fix(advice)]
        elif stem := library_stem(name):
            fixes = [Fix(f"install a newer {library_title(stem)}")]
        else:
            is_dll = name.lower().endswith(".dll")
            runtime = "Microsoft Visual C++ Redistributable" if is_dll else name
            fixes = [Fix(f"install a newer {runtime}")]
        effect = "So some features fail." if self.optional else "So loading it fails."
        return Description(summary, facts, effect, fixes)


class LibrariesOverridden(LibraryProblem, frozen=True):
    """A variable overrides the environment's own copies, and nothing is known to be missing."""

    pairs: tuple[tuple[Library, Library], ...]
    """Each copy that is loaded, with the one that it hides."""
    code, severity = "library-conflict", "note"

    def describe(self, env: Environment) -> Description:
        (winner, own), *others = self.pairs
        facts = [loaded_fact(winner), Evidence(f"That hides {copy_of(own)}.", own.path)]
        return Description(
            f"{winner.via} overrides libraries that this environment brings for {self.name}",
            facts + [loaded_fact(other, detail=True) for other, _ in others],
            "It has the symbols that are needed, so it may well work.",
            self.prefer(env, winner, own),
        )


def libraries_have_symbols(env: Environment, package: Package, build: Build) -> Outcomes:
    problems: list[Problem] = []
    for undefined in filter(is_library_fault, build.undefined):
        problem = LibraryLacksSymbols(package, undefined.optional, undefined)
        winner = undefined.winner
        overwritten = winner and winner.replaced and not undefined.provider
        problems.append(LibraryOverwritten(problem, winner) if winner and overwritten else problem)
    by_variable = (k for k in build.links if k.found and k.found.via in SEARCH_VARIABLES)
    owned = ((k.found, next((c for c in k.shadowed if c.owner), None)) for k in by_variable)
    pairs = tuple((a, b) for a, b in owned if a and b and a.version != b.version)
    if pairs and build.framework:
        problems.append(LibrariesOverridden(package, True, pairs))
    return failed_or_passed(problems)


def is_library_fault(undefined: UndefinedSymbols) -> bool:
    """Otherwise the fault is in a module that was compiled for another framework."""
    name = (undefined.library or "").lower()
    return bool(undefined.provider or library_stem(name) or name.startswith(_SYSTEM))


def symbols_of(undefined: UndefinedSymbols) -> str:
    """The first, as at::Context::name for a nested C++ name, and how many more there are."""
    symbol = undefined.names[0]
    start = re.match(r"_ZNK?(?=\d)", symbol)
    parts, rest = [], symbol[start.end() :] if start else ""
    while length := re.match(r"\d{1,4}", rest):
        end = length.end() + int(length[0])
        parts.append(rest[length.end() : end])
        rest = rest[end:]
    more = f" and {undefined.count - 1} more" if undefined.count > 1 else ""
    return ("::".join(parts) or symbol) + more
