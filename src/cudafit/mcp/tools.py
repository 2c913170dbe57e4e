"""The tools: the arguments of each, and the call that answers them. None changes anything.

A tool's docstring and its arguments' descriptions are what a model reads.
"""

import os
from typing import Annotated, Literal

from msgspec import Meta, Struct

from cudafit.api.options import file_path, parse_overrides
from cudafit.model.errors import InputError
from cudafit.model.machine import MachineOverrides, Os
from cudafit.model.plan import Shell, Via
from cudafit.render.view import View

_Python = Annotated[
    str | None, Meta(description="The path of an interpreter, or of a venv or conda environment.")
]
_Here = Annotated[bool, Meta(description="Also read this machine and its active environment.")]


class Call(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    full: Annotated[bool, Meta(description="Do not shorten the lists of the answer.")] = False

    def answer(self) -> View:
        raise NotImplementedError


class _ForMachine(Call, frozen=True, kw_only=True):
    gpu: Annotated[
        str | list[str] | None,
        Meta(description="To describe a machine: a GPU such as RTX 4090 or sm_86, or several."),
    ] = None
    driver: Annotated[str | None, Meta(description="Its NVIDIA driver, such as 535.183.01.")] = None
    os: Os | None = None
    arch: Literal["x86_64", "aarch64", "ppc64le"] | None = None
    python_version: Annotated[str | None, Meta(description="Such as 3.11.")] = None
    cuda: Annotated[str | None, Meta(description="Its CUDA toolkit, such as 12.4.")] = None
    cudnn: Annotated[str | None, Meta(description="Its cuDNN, such as 9.1.")] = None
    snapshot: Annotated[
        str | None, Meta(description="A file from `cudafit snapshot`, to use as the machine.")
    ] = None
    python: _Python = None

    def overrides(self) -> MachineOverrides:
        return parse_overrides(
            gpu=self.gpu,
            driver=self.driver,
            os=self.os,
            arch=self.arch,
            python_version=self.python_version,
            cuda=self.cuda,
            cudnn=self.cudnn,
            snapshot=self.snapshot and _path("snapshot", self.snapshot),
        )

    def interpreter(self) -> str | None:
        return self.python and _path("python", self.python)


class Check(_ForMachine, frozen=True, kw_only=True):
    """Does this Python environment or container image fit this machine, or a described one?

    Use it when code does not see the GPU, and after each install. Give `python`, unless the
    environment is ./.venv or was active when the server started. Nothing is imported from it.
    """

    image: Annotated[
        str | None, Meta(description="A container image: an archive, a folder or a local name.")
    ] = None
    ignore: Annotated[
        tuple[str, ...], Meta(description="Packages or finding codes that are not to count.")
    ] = ()

    def answer(self) -> View:
        from cudafit.api.check import check
        from cudafit.render.check import check_view

        image = self.image and _path("image", self.image)
        return check_view(
            check(self.interpreter(), self.overrides(), image=image, ignore=self.ignore)
        )


class Explain(_ForMachine, frozen=True, kw_only=True):
    """What does this error, log or bug report mean, and what fixes it?

    Give either `text` or `files`, unedited. If the error is from this machine, also give `python`
    or `here`, which makes the fix exact.
    """

    text: str | None = None
    files: Annotated[
        tuple[str, ...], Meta(description="Logs of any length, notebooks, or folders of logs.")
    ] = ()
    here: _Here = False

    def answer(self) -> View:
        from cudafit.api.explain import explain
        from cudafit.render.explain import explain_view

        if (self.text is None) != bool(self.files):
            raise InputError("give either `text` or `files`")
        files = [_path("files", each) for each in self.files]
        source = files if self.text is None else self.text.encode(errors="replace")
        found = explain(source, self.overrides(), here=self.here, python=self.interpreter())
        return explain_view(found)


class Plan(_ForMachine, frozen=True, kw_only=True):
    """What exactly should I install?

    Use it before choosing a version of torch, TensorFlow, JAX, vLLM or any other GPU package. It
    gives the versions and the commands for a new environment, on this machine or a described one.
    """

    requirements: Annotated[
        tuple[str, ...], Meta(description="Names and ranges, as pip takes them.")
    ] = ()
    files: Annotated[
        tuple[str, ...],
        Meta(description="Requirements files, manifests, locks or folders."),
    ] = ()
    via: Via = "pip"
    shell: Shell | None = None

    def answer(self) -> View:
        from cudafit.api.plan import plan
        from cudafit.render.plan import plan_view

        if not (self.requirements or self.files):
            raise InputError("give `requirements` or `files`")
        found = plan(
            self.requirements,
            self.overrides(),
            files=[_path("files", each) for each in self.files],
            via=self.via,
            shell=self.shell,
            python=self.interpreter(),
        )
        return plan_view(found, self.shell)


class Project(_ForMachine, frozen=True, kw_only=True):
    """Will this repository build and run, as its own files install it?

    It reads the lock file, manifests, Dockerfile, build flags and source, and runs none of them.
    To make a clone run, use the shell command `cudafit setup`.
    """

    folder: str

    def answer(self) -> View:
        from cudafit.api.project import project
        from cudafit.render.project import project_view

        folder = _path("folder", self.folder)
        return project_view(project(folder, self.overrides(), python=self.interpreter()))


class Inspect(_ForMachine, frozen=True, kw_only=True):
    """Which GPUs, libraries and Pythons do these wheels, libraries or folders suit?

    It reads the GPU code in each binary. Given a machine, `python` or `here`, it adds a verdict.
    """

    paths: Annotated[tuple[str, ...], Meta(min_length=1)]
    here: _Here = False

    def answer(self) -> View:
        from cudafit.api.inspect import inspect
        from cudafit.render.inspect import inspect_view

        paths = [_path("paths", each) for each in self.paths]
        found = inspect(paths, self.overrides(), here=self.here, python=self.interpreter())
        return inspect_view(found)


class Diff(Call, frozen=True, kw_only=True):
    """It works there and not here: what differs, and which difference explains the failure?

    `a` and `b` are each the path of a snapshot, a log, an interpreter or an environment's folder.
    """

    a: str
    b: str

    def answer(self) -> View:
        from cudafit.api.diff import diff
        from cudafit.render.diff import diff_view

        return diff_view(diff(_path("a", self.a), _path("b", self.b)))


class Why(Call, frozen=True, kw_only=True):
    """What does a finding's code, such as gpu-too-new, mean?"""

    code: str

    def answer(self) -> View:
        from cudafit.api.why import why

        return why(self.code)


TOOLS: dict[str, type[Call]] = {
    each.__name__.lower(): each for each in (Check, Explain, Plan, Project, Inspect, Diff, Why)
}
"""Each has the name of its command."""


def _path(argument: str, value: str) -> str:
    """No shell has expanded it. Reading a pipe or a device could hold the server up for ever."""
    name = os.path.expanduser(file_path(argument, value))
    if os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name)):
        raise InputError(f"{argument}: {name} is neither a regular file nor a folder")
    return name
