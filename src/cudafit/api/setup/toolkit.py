"""The CUDA toolkit and the host compiler to build with: the machine's own, or conda-forge's."""

import re
from collections.abc import Iterable, Iterator

from cudafit.api.setup.port import is_portable, unmet_uses
from cudafit.catalog.facts import Recipe, rows_for
from cudafit.catalog.nvidia import cuda as catalog
from cudafit.catalog.nvidia.conda import offers
from cudafit.catalog.nvidia.headers import by_header
from cudafit.catalog.specs import spec_of
from cudafit.compat.cuda import (
    cuda_supports_gpu,
    driver_cuda_version,
    driver_runs_cuda,
    nvcc_matches,
)
from cudafit.compat.gpus import capabilities
from cudafit.compat.toolkit import FIRST_WITH_HEADERS
from cudafit.host.host import Host
from cudafit.model.api_use import TOOLKIT
from cudafit.model.machine import Machine
from cudafit.model.package import Package
from cudafit.model.project import Project
from cudafit.model.project_setup import Stack, Toolkit
from cudafit.model.ranges import public
from cudafit.model.version import Version
from cudafit.sources.machine.toolchain import has_header

# Later releases refuse much old code that this one only warns of.
_USUAL_GCC = 11
_CORE = ("cuda-nvcc", "cuda-cudart-dev", "cuda-cccl")
_VISUAL_STUDIO = {191: 2017, 192: 2019, 193: 2022, 194: 2022, 195: 2026}


def needed_headers(project: Project) -> list[str]:
    """Those that the source includes, and any that its framework's headers may."""
    own = filter(None, (spec_of(name).extensions for name in project.frameworks))
    groups = (names for each in own for names in (*each.headers.values(), each.further_headers))
    theirs = (name for names in groups for name in names)
    return [*dict.fromkeys([*(header.name for header in project.headers), *theirs])]


class Toolkits:
    """`machine` has the GPUs to build for, and the tools of the machine that builds."""

    def __init__(self, machine: Machine, project: Project, host: Host) -> None:
        self._machine, self._project, self._host = machine, project, host
        self.saved: Version | None = None

    def _candidates(self) -> Iterator[Toolkit]:
        tools, headers = self._machine.tools or (), ["cublas_v2.h", *needed_headers(self._project)]
        for tool in (tool for tool in tools if tool.name == "toolkit"):
            if tool.path and tool.version and self._is_whole(tool.path, headers):
                yield Toolkit(tool.version.cut(2), tool.path)
        system = "windows" if self._host.windows else "linux"
        rows = offers("cuda-nvcc", system, self._machine.arch or "x86_64")
        versions = sorted({version.cut(2) for row in rows for version in row.versions})
        if not self._machine.jetson:
            yield from (Toolkit(each) for each in versions if not each < FIRST_WITH_HEADERS)

    def _is_whole(self, folder: str, headers: list[str]) -> bool:
        nvcc = self._host.join(folder, "bin", self._host.program_name("nvcc"))
        own = (name for name in headers if not by_header()[name].is_separate)
        # Another environment's toolkit may be removed with it.
        is_lent = self._host.is_folder(self._host.join(folder, "conda-meta"))
        has_all = all(has_header(self._host, [folder], name) for name in own)
        return self._host.is_file(nvcc) and has_all and not is_lent

    def _suits(self, cuda: Version) -> bool:
        gpus, runs = capabilities(self._machine), driver_runs_cuda(self._machine, cuda)
        return runs is not False and all(cuda_supports_gpu(cuda, gpu) for gpu in gpus)

    def majors(self) -> list[int]:
        return sorted(
            {each.version.major for each in self._candidates() if self._suits(each.version)}
        )

    def choose(self, built_with: Version | None) -> Toolkit | None:
        """`built_with` is the CUDA of the framework that the project is compiled against."""
        newest = driver_cuda_version(self._machine)

        def rank(toolkit: Toolkit) -> tuple[int, ...]:
            cuda = toolkit.version
            unmet = unmet_uses(self._project, {TOOLKIT: str(cuda)})
            first = not all(map(is_portable, unmet)), cuda != self.saved, toolkit.folder is None
            if built_with:
                return *first, cuda < built_with.cut(2), abs(cuda.minor - built_with.minor)
            # A driver cannot compile the PTX of a toolkit that is newer than itself.
            return *first, cuda.major, bool(newest and newest < cuda), -cuda.minor

        able = (each for each in self._candidates() if self._suits(each.version))
        same = (each for each in able if not built_with or nvcc_matches(each.version, built_with))
        return min(same, key=rank, default=None)

    def what_to_install(self, built_with: Version | None) -> str:
        able = [
            row.version for row in catalog.toolkits() if row.released and self._suits(row.version)
        ]
        same = [each for each in able if not built_with or nvcc_matches(each, built_with)]
        if not same:
            return "no CUDA toolkit suits both the GPU and the driver"
        text = (
            f"it needs CUDA Toolkit {same[-1]}, which conda-forge does not have; install that from "
        )
        return (
            text
            + "developer.nvidia.com/cuda-toolkit-archive without its driver, and run this again"
        )

    def gcc_for(self, toolkit: Toolkit, packages: Iterable[Package]) -> int | None:
        if self._host.windows:
            return None
        row, own = catalog.toolkit(toolkit.version), self._machine.tool("gcc")
        recipes = (
            r for each in packages for r in rows_for(Recipe, each.name, public(each.version))
        )
        asked = (re.fullmatch(r"GCC (\d+)\S* or newer", recipe.compiler) for recipe in recipes)
        least = max((int(found[1]) for found in asked if found), default=0)
        most = (row and row.max_gcc) or _USUAL_GCC
        is_usable = own and own.version and least <= own.version.major <= most
        if toolkit.folder and is_usable and self._host.programs("g++"):
            return None
        return min(max(least + 1, _USUAL_GCC), most)

    def missing_compiler(self, toolkit: Toolkit) -> str | None:
        """Microsoft's compiler is the one tool that no channel may bring."""
        row = catalog.toolkit(toolkit.version)
        first, last = (row and row.msvc) or (1920, 1949)
        own = (tool.version for tool in self._machine.tools or () if tool.name == "msvc")
        if not self._host.windows or any(not v or first <= 1900 + v.minor <= last for v in own):
            return None
        year = _VISUAL_STUDIO[last // 10]
        return (
            f"CUDA {toolkit.version} needs the compiler of Visual Studio {year}; "
            'install its Build Tools with the workload "Desktop development with C++"'
        )


def conda_specs(stack: Stack, project: Project, host: Host) -> tuple[str, ...]:
    windows = host.windows
    specs = [f"python={stack.python}"] if stack.python else []
    specs += stack.plan.setup.conda if stack.plan and stack.plan.setup else ()
    if stack.toolkit is None:
        return tuple(specs)
    rows = [by_header()[name] for name in needed_headers(project)]
    if stack.toolkit.folder is None:
        specs += [f"cuda-version={stack.toolkit.version}", *_CORE]
        specs += [] if windows else ["cuda-driver-dev"]
    specs += (row.conda for row in rows if row.is_separate or stack.toolkit.folder is None)
    if stack.gcc:
        # From glibc 2.34, SIGSTKSZ is no constant, which stops the copies of Catch in old projects.
        sysroot = f"sysroot_linux-{'64' if host.arch == 'x86_64' else host.arch}<2.34"
        specs += (f"gxx={stack.gcc}", "binutils", sysroot)
    names = " ".join(project.builders).lower()
    specs += ["ninja"] if windows else ["ninja", "make"]
    # CMake 4 refuses every project that asks for a version before 3.5.
    specs += ["cmake<4"] if "cmakelists" in names else []
    return tuple(dict.fromkeys(specs))
