"""The project's own environment: where its parts lie, and the variables that make it active."""

import contextlib
import os
import shutil
from collections.abc import Iterator

from cudafit.apply.edits import inside
from cudafit.apply.write import write_bytes
from cudafit.catalog.nvidia.cuda import architectures
from cudafit.catalog.specs import spec_of
from cudafit.compat.cuda import cuda_supports_gpu
from cudafit.compat.gpus import capabilities
from cudafit.export.workspace import Variables, activation_scripts
from cudafit.host.host import Host
from cudafit.model.errors import InputError
from cudafit.model.machine import Machine
from cudafit.model.project import Project
from cudafit.model.project_setup import HOME, Stack
from cudafit.model.version import Version

ENVIRONMENT = f"{HOME}/env"
STATE = "state.json"
# nvcc takes about this much for one file that includes a framework's headers.
_BYTES_FOR_A_JOB = 4 << 30


def toolkit_links(arch: str) -> dict[str, str]:
    """conda spreads a toolkit over its prefix, and builds expect NVIDIA's layout at CUDA_HOME."""
    target = f"../targets/{'sbsa' if arch == 'aarch64' else 'x86_64'}-linux"
    libraries = dict.fromkeys(("lib", "lib64"), f"{target}/lib")
    same = {name: f"../{name}" for name in ("bin", "nvvm", "targets")}
    return {**same, "include": f"{target}/include", **libraries}


def targets_for(machine: Machine, stack: Stack, project: Project) -> list[Version]:
    """A framework's builder refuses a GPU that is newer than its own CUDA."""
    base = stack.plan and stack.plan.environment.framework(next(iter(project.frameworks), None))
    cuda = base[1].cuda if base else None

    def known(gpu: Version) -> Version:
        same = (row.capability for row in architectures() if not row.integrated)
        lower = (each for each in same if each.major == gpu.major and each < gpu)
        able = (each for each in (gpu, *lower) if not cuda or cuda_supports_gpu(cuda, each))
        return max(able, default=gpu)

    return sorted({*map(known, capabilities(machine))})


def variables_for(stack: Stack, project: Project, machine: Machine, windows: bool) -> Variables:
    """{} stands for the environment's folder."""
    programs = ("{}", "{}/Scripts", "{}/Library/bin") if windows else ("{}/bin",)
    own = Variables({"CONDA_PREFIX": "{}", "PYTHONNOUSERSITE": "1"}, {"PATH": programs})
    setup = stack.plan.setup if stack.plan else None
    for each in (each for each in (setup.variables if setup else ()) if each.inside):
        entries = tuple(f"{{}}/{entry}" for entry in each.first)
        if each.option:
            own.values[each.name] = each.option + entries[0]
        else:
            own.paths[each.name] = entries
    if stack.toolkit:
        _add_toolkit(own, stack, project, machine, windows)
    return own


def _add_toolkit(
    own: Variables, stack: Stack, project: Project, machine: Machine, windows: bool
) -> None:
    assert stack.toolkit
    home = stack.toolkit.folder or ("{}/Library" if windows else "{}/cuda")
    targets = targets_for(machine, stack, project)
    own.values.update(dict.fromkeys(("CUDA_HOME", "CUDA_PATH", "CUDAToolkit_ROOT"), home))
    # CMake's FindCUDA would take a link to nvcc in conda's layout, which cannot find its own parts.
    nvcc = f"{home}/bin/nvcc{'.exe' if windows else ''}"
    own.values.update(CUDACXX=nvcc, CUDA_NVCC_EXECUTABLE=nvcc)
    own.values["CUDAARCHS"] = ";".join(f"{each.major}{each.minor}" for each in targets)
    for extensions in filter(None, (spec_of(name).extensions for name in project.frameworks)):
        if extensions.arch_variable:
            own.values[extensions.arch_variable] = ";".join(map(str, targets))
    if stack.toolkit.folder:
        own.paths["PATH"] += (f"{home}/bin",)
    own.paths["CMAKE_PREFIX_PATH"] = ("{}/Library" if windows else "{}",)
    if windows:
        own.paths["LIB"] = ("{}/Library/lib",)
        return
    if stack.gcc:
        own.values.update(CC="{}/bin/gcc", CXX="{}/bin/g++", CUDAHOSTCXX="{}/bin/g++")
    own.paths["CPATH"] = (f"{home}/include", "{}/include", "{}/include/eigen3")
    own.paths["LIBRARY_PATH"] = (f"{home}/lib64", f"{home}/lib64/stubs", "{}/lib")
    # A framework loads CUDA's libraries for its extensions; any other program needs the toolkit's.
    if not project.frameworks:
        own.paths["LD_LIBRARY_PATH"] = (f"{home}/lib64", *own.paths.get("LD_LIBRARY_PATH", ()))


class Workspace:
    def __init__(self, root: str, host: Host) -> None:
        self.root, self._host = root, host
        self.prefix = inside(root, ENVIRONMENT)
        self.python = os.path.join(self.prefix, "python.exe" if host.windows else "bin/python")

    def path(self, name: str) -> str:
        return os.path.join(self.prefix, *name.split("/"))

    def log(self, step: str) -> str:
        return self.path(f"logs/{step}.log")

    def site_packages(self, python: Version | None) -> str:
        return self.path(
            "Lib/site-packages" if self._host.windows else f"lib/python{python}/site-packages"
        )

    def activated(self, variables: Variables) -> Host:
        return self._host.with_variables(
            variables.over(self._host.variables, self.prefix, os.pathsep)
        )

    def empty(self) -> None:
        """The mark that setup made the folder goes last, so that a kill cannot lose it."""
        for entry in sorted(os.scandir(self.prefix), key=lambda entry: entry.name == STATE):
            if entry.is_dir(follow_symlinks=False):
                shutil.rmtree(entry.path, ignore_errors=True)
            else:
                os.remove(entry.path)

    def lay_out(self, stack: Stack, variables: Variables) -> None:
        """Writes only what differs, so that a second run changes nothing."""
        for name, text in activation_scripts(variables, self.prefix, self._host.windows).items():
            if self._host.data(self.path(name)) != (data := os.fsencode(text)):
                write_bytes(self.path(name), data)
        if self._host.windows or not stack.toolkit or stack.toolkit.folder:
            return
        try:
            os.makedirs(self.path("cuda"), exist_ok=True)
            for name, target in toolkit_links(self._host.arch).items():
                with contextlib.suppress(FileExistsError):
                    os.symlink(target, self.path(f"cuda/{name}"))
        except OSError as error:
            raise InputError(f"cannot write {error.filename}: {error.strerror}") from error


def job_count(host: Host) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min([cores or 1, *(each // _BYTES_FOR_A_JOB for each in _memory_limits(host))]))


def _memory_limits(host: Host) -> Iterator[int]:
    """What is free, and what a container or a batch job may use."""
    for line in (host.text("/proc/meminfo") or "").splitlines():
        if line.startswith("MemAvailable:"):
            yield int(line.split()[1]) << 10
    group = (host.text("/proc/self/cgroup") or "").partition("0::")[2].strip()
    while True:
        if (limit := (host.text(f"/sys/fs/cgroup{group}/memory.max") or "").strip()).isdigit():
            yield int(limit)
        if not group:
            return
        group = group.rpartition("/")[0]
