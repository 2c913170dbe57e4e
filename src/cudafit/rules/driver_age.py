"""Whether the driver is new enough for the packages and the GPU, and still drives that GPU."""

from __future__ import annotations

from cudafit.catalog import cuda as catalog
from cudafit.model.action import UseDriver
from cudafit.model.environment import Environment
from cudafit.model.evidence import Evidence, Gap
from cudafit.model.machine import Gpu, Machine
from cudafit.model.package import Build, Package, base_name
from cudafit.model.report import Finding, Fix
from cudafit.model.version import Version
from cudafit.rules.base import Results, Rule, capability_fact, cuda_fact, driver_fact, rebuild_of
from cudafit.rules.gpus import architectures_of, first_toolkit, gpus_to_judge
from cudafit.rules.support import isa_to_compile, support

_PAGE = """\
The driver is older than a package, its PTX, or the GPU needs.

You may see: "CUDA driver version is insufficient for CUDA runtime version", "The NVIDIA driver on
your system is too old", or "the provided PTX was compiled with an unsupported toolchain".

From CUDA 11 the need is per major release: any CUDA 12 build runs on driver 525, although
nvidia-smi then shows "CUDA Version: 12.0". That relief does not cover PTX, which the driver
compiles only if it knows the version. A new GPU also has a first driver of its own.

What to do: install a build of the package for an older CUDA, which keeps the driver, or upgrade
the driver. Kepler cards end at driver 470, and Maxwell, Pascal and Volta at 580.
"""


def driver_level(machine: Machine) -> Version | None:
    driver = machine.driver
    return driver.cuda or (driver.version and catalog.driver_level(driver.version, _os(machine)))


def last_driver(machine: Machine) -> Version | None:
    """The last branch that drives every GPU; None while all are still supported."""
    return min(filter(None, (row.last_driver for row in architectures_of(machine))), default=None)


def runs_cuda(machine: Machine, cuda: Version) -> bool | None:
    """Whether the driver runs programs built with this CUDA; None if that is not known."""
    driver = machine.driver
    if driver.cuda and driver.cuda.below(catalog.series(cuda)):
        return False
    # The number of a Jetson's driver, or of one under a compat library, is not on the usual scale.
    if machine.jetson or (driver.library and driver.library.kind == "compat") or not driver.version:
        return True if driver.cuda else None
    floor = catalog.driver_floor(cuda, _os(machine))
    return not driver.version.below(floor) if floor else (True if driver.cuda else None)


def check(env: Environment) -> Results:
    machine = env.machine
    gpus = gpus_to_judge(machine)
    for gpu in gpus if machine.driver.version and not machine.jetson else ():
        yield from _gpu_needs(machine, gpu)
    if machine.gpus == ():
        return
    for package, build in env.gpu_builds():
        runs = runs_cuda(machine, build.cuda) if build.cuda else None
        floor = build.cuda and catalog.driver_floor(build.cuda, _os(machine))
        if runs is False:
            yield _runtime_too_new(env, package, build, floor)
        elif runs is None and floor:
            text = f"The driver is not known; {package.name} needs {floor} or newer. Give --driver."
            yield Gap(text, "driver", package.name)
        elif runs is None and (build.cuda or build.modules):
            text = f"The driver that {package} needs is not known."
            yield Gap(text, "driver", package.name, decisive=bool(build.cuda or build.framework))
        for gpu in gpus if runs is not False else ():
            yield from _ptx_needs(env, gpu, package, build)


def _os(machine: Machine) -> str:
    return machine.os or "linux"


def _upgrade(machine: Machine, floor: Version | None) -> list[Fix]:
    """No advice to upgrade past the last driver of one of the GPUs."""
    last = last_driver(machine)
    if machine.jetson:
        return [Fix("upgrade JetPack, which brings the driver")]
    if floor and last and last.below(floor):
        return []
    which = "the Windows driver" if machine.os == "wsl" else "the driver"
    which = "the host's driver" if machine.container and machine.os != "wsl" else which
    ceiling = f", but not past the {last} series, the last for this GPU" if last else ""
    summary = f"upgrade {which}" + (f" to {floor} or newer" if floor else "") + ceiling
    return [Fix(summary, changes=(UseDriver(floor),) if floor else ())]


def _runtime_too_new(
    env: Environment, package: Package, build: Build, floor: Version | None
) -> Finding:
    machine = env.machine
    facts = [cuda_fact(package, build), driver_fact(machine)]
    if floor and not machine.jetson:
        facts.insert(1, Evidence(f"That needs driver {floor} or newer.", basis="declared"))
    fixes = _upgrade(machine, floor)
    level = driver_level(machine)
    first = first_toolkit(machine)
    if level and build.cuda and first.major <= level.major and level.below(build.cuda.cut(2)):
        older = f"{level.major}.x" if 11 <= level.major < build.cuda.major else f"{level} or older"
        verb = (
            f"compile {package.name} with"
            if build.local
            else f"install a build of {package.name} for"
        )
        changes = (rebuild_of(env, package, level),) * build.local
        fixes.insert(0, Fix(f"{verb} CUDA {older}; the driver can stay", changes=changes))
    return Finding(
        code="driver-too-old",
        summary=f"the driver is too old for the CUDA {build.cuda} in {package.name}",
        evidence=tuple(facts),
        effect="So CUDA refuses to start, and the package sees no GPU.",
        fixes=tuple(fixes),
        layer="driver",
        subject=package.name,
    )


def _ptx_needs(env: Environment, gpu: Gpu, package: Package, build: Build) -> Results:
    machine = env.machine
    main, level = build.modules[:1], driver_level(machine)
    if not (main and level and gpu.capability) or support(main[0].code, gpu.capability) != "jit":
        return
    isa, known = isa_to_compile(main[0].code, gpu.capability), catalog.ptx_isa_of(level)
    if not (isa and known and known < isa):
        return
    toolkit = catalog.toolkit_for_isa(isa)
    fixes = _upgrade(machine, toolkit.shipped_driver(_os(machine)) if toolkit else None)
    way = f"compile {package.name}" if build.local else f"install a build of {package.name} made"
    native = Fix(
        f"{way} for compute capability {gpu.capability}; the driver can stay",
        changes=(rebuild_of(env, package),) * build.local,
    )
    held = f"For that, {base_name(main[0].path)} has only PTX, of version {isa}."
    yield Finding(
        code="driver-too-old",
        summary=f"the driver cannot compile the PTX in {package.name}",
        evidence=(
            capability_fact(gpu),
            Evidence(held, main[0].path),
            driver_fact(machine),
            Evidence(f"It compiles PTX up to version {known}.", basis="declared"),
        ),
        effect='So a launch fails: the PTX "was compiled with an unsupported toolchain".',
        fixes=(native, *fixes),
        layer="driver",
        subject=package.name,
    )


def _gpu_needs(machine: Machine, gpu: Gpu) -> Results:
    row, version = gpu.capability and catalog.architecture(gpu.capability), machine.driver.version
    if not row or not version:
        return
    first = row.first_driver(_os(machine))
    # Early drivers of the right branch are out there, and one that lists the GPU knows it.
    if first and version.below(first.cut(1) if gpu.visible else first):
        need = Evidence(f"{row.name} GPUs need driver {first} or newer.", basis="declared")
        yield Finding(
            code="driver-too-old",
            summary=f"the driver is older than the {gpu.name}",
            evidence=(capability_fact(gpu), need, driver_fact(machine)),
            effect="So the driver cannot run this GPU, whichever CUDA a package has.",
            fixes=tuple(_upgrade(machine, first)),
            layer="driver",
        )
    # By CUDA level, since a Windows driver's number runs past that of its branch.
    last = row.last_driver and catalog.driver_level(row.last_driver, "linux")
    level = catalog.driver_level(version, _os(machine))
    if row.last_driver and last and level and level > last:
        end = Evidence(
            f"The last driver series for {row.name} is {row.last_driver}.", basis="declared"
        )
        yield Finding(
            code="gpu-too-old",
            summary=f"this driver no longer supports the {gpu.name}",
            evidence=(capability_fact(gpu), end, driver_fact(machine)),
            effect="So the driver ignores this GPU.",
            fixes=(
                Fix(
                    f"install a driver of the {row.last_driver} series",
                    changes=(UseDriver(row.last_driver),),
                ),
            ),
            layer="driver",
        )


RULE = Rule(check, {"driver-too-old": _PAGE})
