"""Whether the toolkits, compilers, C++ ABI and submodules that a build names are right."""

from cudafit.catalog.facts import CxxAbi, rows_for
from cudafit.catalog.nvidia import cuda as catalog
from cudafit.compat.toolkit import base_framework, installed_toolkit, toolkit_to_use
from cudafit.model.action import Fix
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Location
from cudafit.model.outcome import Outcomes, Unknown, failed_or_passed
from cudafit.model.package import Package
from cudafit.model.problem import Description, Problem, Severity
from cudafit.model.project import AbiFlag, NamedTool, Project
from cudafit.model.version import Version
from cudafit.rules.phrases import listed
from cudafit.rules.project.code import ProgramProblem, edits
from cudafit.rules.project.default_target import default_target_problems
from cudafit.rules.project.prerequisites import prerequisite_problems
from cudafit.rules.project.standards import old_standards
from cudafit.rules.project.switches import switch_problems
from cudafit.rules.toolchain import install_toolkit

_MOST_SHOWN = 4


class EmptySubmodule(ProgramProblem, frozen=True):
    location: Location
    code = "build-prerequisite-missing"

    def describe(self, env: Environment) -> Description:
        return Description(
            f"the submodule {self.location.text} is empty",
            [self.location.fact("lists it, and the build uses it")],
            'So compiling stops with "No such file or directory".',
            [Fix("in the project's folder", ("git submodule update --init --recursive",))],
        )


class NamedToolkitMissing(ProgramProblem, frozen=True):
    """It is an error if the build calls that toolkit's nvcc."""

    locations: tuple[Location, ...]
    severity: Severity
    code, layer = "toolkit-mismatch", "toolkit"

    def describe(self, env: Environment) -> Description:
        wanted, calls = toolkit_to_use(env), self.severity == "error"
        toolkits = (tool for tool in env.machine.tools or () if tool.name == "toolkit")
        there = (tool.path for tool in toolkits if tool.version == wanted)
        toolkit = f"CUDA {wanted}" if wanted else "your toolkit"
        folder = next(there, None) or f"the folder of {toolkit}"
        fix = Fix(f"write {folder} there", (), edits(self.locations))
        if wanted and env.machine.tools and not installed_toolkit(env.machine, wanted):
            # With --cuda the toolkit is there, and only its folder is not known.
            is_stated = any(t.name == "nvcc" and t.version == wanted for t in env.machine.tools)
            summary = f"install CUDA {wanted}, and write its folder there"
            fix = fix if is_stated else Fix(summary, (), install_toolkit(env, wanted).actions)
        return Description(
            "the build names a CUDA folder that this machine lacks",
            [each.fact(f"names {each.text}") for each in self.locations[:_MOST_SHOWN]],
            "So it does not find nvcc."
            if calls
            else "So CUDA's headers or libraries may not be found.",
            [fix],
        )


class NamedToolkitDiffers(ProgramProblem, frozen=True):
    """The build names a folder outright, so no variable gives it the toolkit that suits."""

    named: tuple[NamedTool, ...]
    wanted: Version
    code, layer = "toolkit-mismatch", "toolkit"

    @property
    def severity(self) -> Severity:
        sure = (each.kind == "nvcc" or each.gives_headers for each in self.named)
        return "error" if any(sure) else "warning"

    def describe(self, env: Environment) -> Description:
        facts = [
            each.location.fact(f"names {each.location.text}, which is CUDA {each.version}")
            for each in self.named[:_MOST_SHOWN]
        ]
        folder = installed_toolkit(env.machine, self.wanted) or f"the folder of CUDA {self.wanted}"
        return Description(
            f"the build names another CUDA than the {self.wanted} that it is to be compiled with",
            facts,
            "So it takes the other one's nvcc, headers or libraries, whatever CUDA_HOME says.",
            [Fix(f"write {folder} there", (), edits([each.location for each in self.named]))],
        )


class NamedCompilerMissing(ProgramProblem, frozen=True):
    locations: tuple[Location, ...]
    code, layer = "build-prerequisite-missing", "toolkit"

    def describe(self, env: Environment) -> Description:
        row = catalog.toolkit(cuda) if (cuda := toolkit_to_use(env)) else None
        limit = f"; CUDA {cuda} accepts gcc up to {row.max_gcc}" if row and row.max_gcc else ""
        names = listed(dict.fromkeys(each.text for each in self.locations))
        return Description(
            f"the build calls {names}, which this machine lacks",
            [each.fact(f"names {each.text}") for each in self.locations[:_MOST_SHOWN]],
            "So compiling stops there.",
            [Fix(f"install it, or name another compiler there{limit}")],
        )


class OtherCxxAbi(ProgramProblem, frozen=True):
    flags: tuple[AbiFlag, ...]
    framework: Package
    cxx11: bool
    code = "abi-mismatch"

    @property
    def severity(self) -> Severity:
        return "error" if any(flag.cxx11 is not None for flag in self.flags) else "warning"

    def describe(self, env: Environment) -> Description:
        value, places = f"_GLIBCXX_USE_CXX11_ABI={self.cxx11:d}", [f.location for f in self.flags]
        facts = [
            at.fact("leaves the ABI to the compiler" if flag.cxx11 is None else f"sets {at.text}")
            for flag, at in zip(self.flags[:_MOST_SHOWN], places, strict=False)
        ]
        return Description(
            f"the build uses another C++ ABI than {self.framework}",
            [*facts, Evidence(f"{self.framework} was compiled with {value}.")],
            'So it builds, and loading it fails with "undefined symbol".',
            [
                Fix(
                    f"compile with -D{value} there, and delete what the last build made",
                    (),
                    edits(places),
                )
            ],
        )


def nvcc_not_known(project: Project) -> str:
    if project.installation and project.installation.stage:
        return "The image's nvcc is not known."
    return "The machine's nvcc is not known. Give --cuda."


def named_tools_suit(env: Environment, project: Project) -> Outcomes:
    if project.compiles and env.machine.tools is None:
        yield Unknown("toolkit", nvcc_not_known(project), decisive=toolkit_to_use(env) is None)
    absent = [tool for tool in project.named if tool.present is False and project.compiles]
    # nvcc finds its own headers, so an include folder that is absent does it no harm.
    absent = [tool for tool in absent if not tool.gives_headers]
    kinds = ("nvcc", "toolkit", "compiler")
    nvccs, folders, compilers = (tuple(t.location for t in absent if t.kind == k) for k in kinds)
    problems: list[Problem | None] = [*map(EmptySubmodule, project.empty_submodules)]
    if nvccs or folders:
        problems.append(NamedToolkitMissing(nvccs + folders, "error" if nvccs else "warning"))
    if project.compiles and (wanted := toolkit_to_use(env)):
        there = (tool for tool in project.named if tool.present and tool.kind != "compiler")
        others = tuple(t for t in there if t.version and t.version.major != wanted.major)
        problems.append(NamedToolkitDiffers(others, wanted) if others else None)
    problems += [NamedCompilerMissing(compilers) if compilers else None, _abi(env, project)]
    problems += (*switch_problems(project), *prerequisite_problems(env, project))
    problems += (*old_standards(env, project), *default_target_problems(env, project))
    yield from failed_or_passed(problems)


def _abi(env: Environment, project: Project) -> Problem | None:
    if env.machine.os == "windows" or (base := base_framework(env)) is None:
        return None
    package, cxx11 = base[0], project.cxx11
    if cxx11 is None and package.installer != "conda" and env.machine.arch == "x86_64":
        cxx11 = next((row.cxx11 for row in rows_for(CxxAbi, package.name, package.version)), None)
    # gcc has defaulted to the new ABI since 5.
    gcc = env.machine.tool("gcc")
    default = not (gcc and gcc.version and gcc.version.major < 5)
    flags = project.abi_flags
    wrong = tuple(f for f in flags if (default if f.cxx11 is None else f.cxx11) != cxx11)
    return OtherCxxAbi(wrong, package, cxx11) if wrong and cxx11 is not None else None
