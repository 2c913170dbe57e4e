"""The machine to solve for, with what a text leaves open filled in."""

from msgspec.structs import replace

from cudafit.api.remedies.case import Case
from cudafit.catalog.nvidia.cuda import architecture
from cudafit.compat.cuda import last_driver
from cudafit.compat.gpus import architectures_of
from cudafit.model.action import Fix
from cudafit.model.evidence import Evidence
from cudafit.model.machine import Driver, Gpu, Machine
from cudafit.model.version import Version
from cudafit.resolve.request import Target
from cudafit.rules.phrases import listed

# The builds for this driver are those of CUDA 12.8, which run on every driver from 525 on.
_USUAL_DRIVER = Version("570.26")
# The GPUs that today's builds most often lack: the RTX 50 series, and the GTX 10 series.
_LIKELIEST_GPU = {"gpu-too-new": Version("12.0"), "gpu-too-old": Version("6.1")}
# A build for a CUDA before each of these most likely met that GPU: the RTX 30 and 40 series.
_FIRST_GPU_BEYOND = {Version("11.0"): Version("8.6"), Version("11.8"): Version("8.9")}
# A program on an earlier Python is from the years of CUDA 10.
FIRST_RECENT_PYTHON = Version("3.8")
_OLDEST_SERVED_PYTHON = Version("3.10")


def target_of(case: Case) -> tuple[Target, list[str]]:
    """With what had to be assumed."""
    env, assumed = case.env, []
    machine = replace(env.machine.static_facts(), arch=env.machine.arch or "x86_64")
    capability = _likeliest_gpu(case)
    if not machine.gpus and capability and (row := architecture(capability)):
        machine = replace(machine, gpus=(Gpu(row.example, capability, Evidence("assumed")),))
        article = "an" if row.name.startswith("A") else "a"
        assumed.append(f"{article} {row.name} GPU, such as the {row.example.partition(',')[0]}")
    if not (machine.driver.version or machine.driver.cuda):
        machine = replace(machine, driver=Driver(_usual_driver(machine)))
        assumed.append("a driver that is up to date")
    machine = replace(machine, os=machine.os or "linux")
    target = Target(machine, "conda" if env.python.kind == "conda" else "pip", env.python.version)
    if env.python.version:
        # Should a fix need another Python, the program is likelier to run on a near one.
        target = target._replace(usual_python=max(env.python.version, _OLDEST_SERVED_PYTHON))
    return target._replace(libraries_beside=env.is_from_text and not machine.container), assumed


def _likeliest_gpu(case: Case) -> Version | None:
    """Whoever runs an old build wants the nearest one that works, and seldom has the newest GPU."""
    built = (build.cuda for _, build in case.env.gpu_builds() if build.cuda)
    cuda = next(built, case.env.machine.cuda)
    python = case.env.python.version
    is_old = (python and python.below(FIRST_RECENT_PYTHON)) or case.env.has_match("old-build")
    if not cuda and is_old:
        cuda = Version("10.2")
    beyond = (gpu for first, gpu in _FIRST_GPU_BEYOND.items() if cuda and cuda.below(first))
    usual = _LIKELIEST_GPU.get(case.finding.code)
    return next(beyond, usual) if case.finding.code == "gpu-too-new" else usual


def _usual_driver(machine: Machine) -> Version:
    firsts = (row.first_driver(machine.os or "linux") for row in architectures_of(machine))
    least = max([_USUAL_DRIVER, *filter(None, firsts)])
    return min(least, last_driver(machine) or least)


def assuming(fix: Fix, assumed: list[str]) -> Fix:
    return replace(fix, summary=f"{fix.summary} (assuming {listed(assumed)})") if assumed else fix
