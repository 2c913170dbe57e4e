"""Whether a CUDA version goes with a GPU, a driver, or a framework's own CUDA."""

from cudafit.catalog.nvidia import cuda as catalog
from cudafit.compat.gpus import architectures_of
from cudafit.model.machine import Machine
from cudafit.model.version import Version


def cuda_supports_gpu(cuda: Version, capability: Version) -> bool:
    """Whether its nvcc can compile for that compute capability."""
    row = catalog.architecture(capability)
    return row.is_known_to(cuda) if row else capability.major >= 2


def nvcc_matches(nvcc: Version, built_with: Version) -> bool:
    """Whether it can compile an extension for a framework that was built with that CUDA.

    Only the major version counts, before CUDA 11 too: see `checks_nvcc` in the packages' specs.
    """
    return nvcc.major == built_with.major


def driver_cuda_version(machine: Machine) -> Version | None:
    driver, os = machine.driver, machine.os or "linux"
    return driver.cuda or (driver.version and catalog.cuda_of_driver(driver.version, os))


def last_driver(machine: Machine) -> Version | None:
    """The last branch that supports every GPU; None while all are still supported."""
    return min(filter(None, (row.last_driver for row in architectures_of(machine))), default=None)


def driver_runs_cuda(machine: Machine, cuda: Version) -> bool | None:
    """Whether the driver runs programs built with this CUDA; None if that is not known."""
    driver = machine.driver
    if driver.cuda and driver.cuda.below(catalog.series(cuda)):
        return False
    # The number of a Jetson's driver, or of one under a compat library, is not on the usual scale.
    if machine.jetson or (driver.library and driver.library.kind == "compat") or not driver.version:
        return True if driver.cuda else None
    floor = catalog.driver_floor(cuda, machine.os or "linux")
    return not driver.version.below(floor) if floor else (True if driver.cuda else None)
