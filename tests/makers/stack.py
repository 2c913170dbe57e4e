"""Stacks written out by hand, as a log or a plan would give them."""

from cudafit.model.code import Fatbins
from cudafit.model.environment import Environment, Python
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Driver, Gpu, Machine
from cudafit.model.package import Build, Module, Package
from cudafit.model.version import Version

STATED = Evidence("stated", basis="declared")


def group(names, count=1, isa="8.0"):
    sass = tuple(name for name in names.split() if name.startswith("sm_"))
    ptx = tuple(name for name in names.split() if name.startswith("compute_"))
    return Fatbins(sass, ptx, Version(isa) if ptx else None, count)


def gpu(capability, name="Card", **fields):
    return Gpu(name, Version(capability), STATED, **fields)


def package(
    name="torch",
    version="2.5.1",
    cuda="12.4",
    code="sm_50 sm_60 sm_70 sm_80 sm_90",
    isa="8.0",
    requires=(),
    **fields,
):
    known = ("torch", "tensorflow", "jax", "onnxruntime", "cupy")
    fields.setdefault("framework", next((k for k in known if name.split("-")[0] == k), None))
    if code:
        fields.setdefault("modules", (Module("/lib/main.so", (group(code, isa=isa),)),))
    build = Build(STATED, cuda=Version(cuda) if cuda else None, **fields)
    return Package(name, version, requires=requires, build=build)


def stack(*packages, gpus="8.6", driver="580.65.06", compiling=False, **machine):
    gpus = tuple(map(gpu, gpus.split())) if isinstance(gpus, str) else gpus
    driver = Driver(Version(driver)) if isinstance(driver, str) else driver or Driver()
    machine = Machine(**{"os": "linux", "arch": "x86_64", "gpus": gpus, "driver": driver} | machine)
    return Environment(
        machine, Python(Version("3.11")), packages or (package(),), compiling=compiling
    )
