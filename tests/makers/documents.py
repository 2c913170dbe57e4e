"""Real runs of every command with --json, chosen so that each field of its document is printed."""

import json
import sys

from makers.channel import PYTHON, offline_conda
from makers.elf import compile_library
from makers.environment import GENERAL
from makers.fatbin import fatbin
from makers.index import from_pytorch, make_wheel, torch_files
from makers.machine import write
from makers.systems import WINDOWS

MACHINE = ("--gpu", "RTX 4090", "--driver", "570.133.07", "--cuda", "12.4")
THREAD = """RTX 3080, torch 1.4.0, CUDA 10.1, Python 3.8
RuntimeError: CUDA error: no kernel image is available for execution on the device

Same problem here, with a Tesla K40m and torch 1.7.1 on Python 3.7:
RuntimeError: CUDA error: no kernel image is available for execution on the device
"""
AMBIGUOUS = "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR"
UNKNOWN = "Traceback (most recent call last):\nFooError: the frob broke"


def with_wrong_torchvision(site):
    """torch 2.6.0 beside a torchvision for 2.7.0. The index has one that fits, and needs pillow."""
    site.wheel("torch", "2.6.0", torch_files(site.folder / "torch", site.env.driver))
    site.wheel("pillow", "11.0")
    core = compile_library(site.folder / "made/libtorch_cuda.so")
    for version, torch, more in (("0.22.0", "2.7.0", []), ("0.21.0", "2.6.0", ["pillow"])):
        symbol = f"torch_{torch.replace('.', '_')}"
        source = f"extern int {symbol}; int f() {{ return {symbol}; }}"
        path = site.folder / "made/_C.so"
        compile_library(path, source, needs=[core], fatbin=fatbin(GENERAL))
        files = {"torchvision/__init__.py": "pass\n", "torchvision/_C.so": path.read_bytes()}
        site.wheel("torchvision", version, files, requires=[f"torch=={torch}", *more])
    site.install("torch", "torchvision==0.22.0")


def with_old_project(site):
    """A flag for an old GPU, and what an earlier build made with it."""
    folder = site.folder / "project"
    write(folder / "Makefile", "op.fatbin: op.cu\n\tnvcc -fatbin -arch=sm_52 -code=sm_52 op.cu\n")
    write(folder / "op.cu", "__global__ void op() {}\n")
    (folder / "op.fatbin").write_bytes(fatbin("sm_52"))
    return folder


def snapshots(site):
    """The same torch on a GPU that it suits, and on one that is too new."""
    site.env.torch()
    paths = [write(site.folder / "nodes" / name) for name in ("old.json", "new.json")]
    for path, gpu in zip(paths, ("8.6 GeForce RTX 3080", "12.0 GeForce RTX 5090"), strict=True):
        path.write_text(site.run("snapshot", GPUS=gpu).stdout)
    return paths


def check(site):
    yield ("check", "--example")
    yield ("check",)
    site.env.tensorflow()
    yield ("check",)


def check_fix(site):
    with_wrong_torchvision(site)
    yield from [("check", "--fix", "--yes")] * 2


def diff(site):
    old, new = snapshots(site)
    yield ("diff", old, new)
    yield ("diff", site.env.prefix, write(site.folder / "job.log", THREAD))


def explain(site):
    for text in (THREAD, AMBIGUOUS, UNKNOWN):
        yield ("explain", write(site.folder / "job.log", text))


def fleet(site):
    snapshots(site)
    write(site.folder / "nodes/silent.json")
    yield ("fleet", "nodes")
    yield ("fleet", "nodes", "--plan", "torch==1.7.1")


def inspect(site):
    cudart = compile_library(site.folder / "made/libcudart.so.12")
    library = compile_library(site.folder / "made/_C.so", needs=[cudart], fatbin=fatbin("sm_52"))
    wheel = make_wheel(site.index, "op", "1.0", {"op/_C.so": library.read_bytes()})
    yield ("inspect", wheel)
    yield ("inspect", wheel, library, *MACHINE)


def plan(site):
    yield ("plan", "torch", "torchvision", *MACHINE)
    yield ("plan", "torch==1.7.1", *MACHINE[:4], "--gpu", "RTX 5090")
    yield ("plan", "torch==99.0", *MACHINE)


def plan_create(site):
    site.wheel(
        "torch", from_pytorch("2.6.0", "cu126"), torch_files(site.folder / "torch", site.env.driver)
    )
    yield ("plan", "torch==2.6.0", "--create", "here")
    yield ("plan", "torch==2.6.0", "--create", "elsewhere", "--gpu", "T4")
    yield ("plan", "torch==2.6.0", "--create", "never", "--gpu", "K40m", "--driver", "470")


def project(site):
    folder = with_old_project(site)
    write(folder / "requirements.txt", "torch\n")
    write(folder / "train.py", "import torch\ntorch.compile(torch.nn.ReLU().cuda())\n")
    for more in ([], ["--diff"], ["--fix", "--yes"], ["--fix", "--yes"]):
        yield ("project", folder, *MACHINE, *more)


def run(site):
    for text in (THREAD, UNKNOWN):
        yield ("run", "--", sys.executable, "-c", f"print({text!r}); raise SystemExit(3)")


def snapshot(site):
    with_wrong_torchvision(site)
    site.env.tensorflow()
    yield ("snapshot",)


def undo(site):
    for more in ([], ["--forget"]):
        site.run("project", with_old_project(site), *MACHINE, "--fix", "--yes")
        yield ("undo", "--yes", *more)


def verify(site):
    site.env.torch(needs=[site.env.nvidia("cublas", "12.4.5.8", "libcublas.so.12")])
    yield ("verify",)
    yield ("verify", "--device", "cpu")


def why(site):
    yield ("why",)
    yield ("why", "gpu-too-new")


def setup(site):
    project = write(site.folder / "clone/train.py", "import torch\n").parent
    yield "setup", project, "--dry-run", "--python-version", PYTHON, *MACHINE
    write(project / "train.py", "import torch\nprint 'Python 2'\n")
    yield "setup", project, "--yes", *MACHINE


def setup_toolkit(site):
    if not WINDOWS:
        yield "setup", site.folder / "toolkit", "--toolkit", "12.4", "--yes"


def printed(name, site):
    """The documents that have the schema of this name.

    The first comes from a new process, so that every command is seen to load by itself.
    """
    for number, (command, *words) in enumerate(globals()[name.replace("-", "_")](site)):
        start = site.run if number and command != "run" else site.run_as_process
        done = start(
            command, "--json", *words, **(offline_conda(site.folder) if command == "setup" else {})
        )
        # `run` leaves standard output to its command.
        text = done.stderr if command == "run" else done.stdout
        assert text.startswith("{"), done.stderr
        yield json.loads(text)
