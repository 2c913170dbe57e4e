"""The commands that bring a CUDA toolkit, or only its libraries, without root."""

from collections.abc import Iterator

from cudafit.catalog.nvidia.headers import by_header
from cudafit.catalog.nvidia.installers import installer_address
from cudafit.compat.toolkit import base_framework, conda_toolkit, installed_toolkit, older_gcc
from cudafit.export.files import CHANNEL
from cudafit.export.shell import assignment, edit, line, remark, usual_shell
from cudafit.model.action import Download, SetVariable
from cudafit.model.environment import Environment
from cudafit.model.machine import Machine
from cudafit.model.plan import Shell
from cudafit.model.version import Version

_HOME = '"$CUDA_HOME"'
# conda-forge has gxx from this version on.
_OLDEST_GXX = 8
# From this runfile on, --toolkitpath alone leaves cuBLAS to go into the system's folders.
_FIRST_WITH_INSTALLPATH = Version("10.1")
_ARCHIVE = "developer.nvidia.com/cuda-toolkit-archive"


def toolkit_specs(cuda: Version, gcc: int | None) -> tuple[str, ...]:
    compiler = [f"gxx={gcc}"] if gcc else []
    return f"cuda-version={cuda}", "cuda-nvcc", "cuda-libraries-dev", *compiler


def toolkit_commands(cuda: Version, env: Environment) -> Iterator[str]:
    """Into a folder of its own, so that no environment changes."""
    machine, shell = env.machine, usual_shell(env.machine.os)
    if machine.jetson:
        yield f"# install CUDA Toolkit {cuda} from JetPack, and set CUDA_HOME to it"
        return
    if machine.os in ("windows", "macos"):
        yield from download_commands(Download(cuda), machine, shell)
        yield "# set CUDA_HOME to it"
        return
    by_conda = conda_toolkit(machine, cuda)
    paths: dict[str, tuple[str, ...]] = {"PATH": ("bin",)}
    libraries, folder = "lib64", installed_toolkit(machine, cuda)
    missing = env.project.missing_headers if env.project else ()
    gcc = older_gcc(machine, by_conda or cuda)
    create = line([env.python.conda or "conda", "create", "-y", "-p"], shell)
    create += f" {_HOME} {' '.join(CHANNEL)}"
    if folder and all(by_header()[header.name].is_separate for header in missing):
        yield assignment("CUDA_HOME", folder, shell)
    elif by_conda:
        yield f'export CUDA_HOME="$HOME/cuda-{by_conda}"'
        # cudafit itself is there only on the machine that it has read.
        if env.python.conda or machine.image or machine.is_stated:
            yield f"{create} {' '.join(toolkit_specs(by_conda, gcc))}"
        else:
            yield f"cudafit setup {_HOME} --toolkit {by_conda} --yes"
        # conda keeps these apart from CUDA_HOME/include and lib64, where builds look.
        target = f"targets/{'sbsa' if machine.arch == 'aarch64' else 'x86_64'}-linux"
        libraries = f"{target}/lib"
        paths |= {
            "CPATH": (f"{target}/include",),
            "LIBRARY_PATH": (libraries, f"{libraries}/stubs"),
        }
    else:
        yield f'export CUDA_HOME="$HOME/cuda-{cuda}"'
        yield from [f"{create} gxx={gcc}"] if gcc and gcc >= _OLDEST_GXX else []
        yield from runfile_commands(cuda, machine)
    # A framework loads CUDA's libraries for its extensions; any other program needs the toolkit's.
    if base_framework(env) is None:
        paths["LD_LIBRARY_PATH"] = (libraries,)
    for name, entries in paths.items():
        yield edit(SetVariable(name, entries, inside=True), shell, None, _HOME)


def runfile_commands(cuda: Version, machine: Machine) -> Iterator[str]:
    """NVIDIA's installer for Linux, which puts the toolkit alone into CUDA_HOME."""
    if address := installer_address(cuda, machine.os, machine.arch):
        yield f"curl -fLO {address}"
    else:
        yield f"# get the runfile of CUDA {cuda} from {_ARCHIVE}"
    file = address.rpartition("/")[2] if address else f"cuda_{cuda}.*run"
    option = "--toolkitpath" if cuda.below(_FIRST_WITH_INSTALLPATH) else "--installpath"
    yield f"sh {file} --silent --override --toolkit {option}={_HOME}"


def download_commands(download: Download, machine: Machine, shell: Shell) -> Iterator[str]:
    """NVIDIA's installers ask questions or need root, so those are steps by hand."""
    if download.conda:
        yield remark("this installs only the libraries; micromamba can take conda's place", shell)
        specs = " ".join((*CHANNEL, *download.conda))
        yield f'conda create -y -p "{_library_folder(download, shell)}" {specs}'
    elif download.cudnn:
        how = "copy it into the toolkit's folder"
        yield remark(f"install {download} from NVIDIA's archive; {how}", shell)
    else:
        address = installer_address(download.cuda, machine.os, machine.arch) or _ARCHIVE
        yield remark(f"install {download}, without its driver, from {address}", shell)


def library_path(download: Download, shell: Shell) -> str:
    """Puts the folder that has conda-forge's libraries first on the search path."""
    folder = _library_folder(download, shell)
    if shell == "posix":
        change = SetVariable("LD_LIBRARY_PATH", ("lib",), inside=True)
        return edit(change, shell, None, f'"{folder}"')
    return rf'$env:PATH = "{folder}\Library\bin;$env:PATH"'


def _library_folder(download: Download, shell: Shell) -> str:
    separator = "/" if shell == "posix" else "\\"
    return f"$HOME{separator}cuda-{download.cuda}-libraries"
