"""The commands that bring a CUDA toolkit to compile with, without root."""

from collections.abc import Iterator

from cudafit.catalog.nvidia.headers import by_header
from cudafit.compat.toolkit import base_framework, conda_toolkit, installed_toolkit, older_gcc
from cudafit.export.files import CHANNEL
from cudafit.export.shell import assignment, edit, line, usual_shell
from cudafit.model.action import SetVariable
from cudafit.model.environment import Environment
from cudafit.model.version import Version

_HOME = '"$CUDA_HOME"'
# conda-forge has gxx from this version on.
_OLDEST_GXX = 8


def toolkit_specs(cuda: Version, gcc: int | None) -> tuple[str, ...]:
    compiler = [f"gxx={gcc}"] if gcc else []
    return f"cuda-version={cuda}", "cuda-nvcc", "cuda-libraries-dev", *compiler


def toolkit_commands(cuda: Version, env: Environment) -> Iterator[str]:
    """Into a folder of its own, so that no environment changes."""
    machine, shell = env.machine, usual_shell(env.machine.os)
    if machine.os in ("windows", "macos") or machine.jetson:
        source = "JetPack" if machine.jetson else "NVIDIA's archive, without its driver"
        yield f"# install CUDA Toolkit {cuda} from {source}, and set CUDA_HOME to it"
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
        yield f"# get the runfile of CUDA {cuda} from developer.nvidia.com/cuda-toolkit-archive"
        yield f"sh cuda_{cuda}.*.run --silent --override --toolkit --toolkitpath={_HOME}"
    # A framework loads CUDA's libraries for its extensions; any other program needs the toolkit's.
    if base_framework(env) is None:
        paths["LD_LIBRARY_PATH"] = (libraries,)
    for name, entries in paths.items():
        yield edit(SetVariable(name, entries, inside=True), shell, None, _HOME)
