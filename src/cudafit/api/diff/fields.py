"""The fields in which two environments can differ. Each can be copied to the other one."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from cudafit.model.code import sass_of
from cudafit.model.difference import Kind
from cudafit.model.environment import Environment
from cudafit.model.machine import Driver, Machine
from cudafit.model.package import Build, Library, NeededLibrary, Package
from cudafit.model.ranges import public
from cudafit.model.version import Version

Key = tuple[Kind, str]


class DiffField(NamedTuple):
    text: str
    put: Callable[[Environment], Environment]
    """Returns another environment with this value put in."""
    rough: Version | str | None = None
    """The part of the value that a log states reliably."""
    copy: Library | None = None
    build: object = None
    """For a package: what tells its build from the others of its release, if that is known."""


def diff_fields(env: Environment) -> dict[Key, DiffField]:
    """Only the known fields. If two have the same name, the first is kept."""
    found: dict[Key, DiffField] = {}
    for key, field in (*_of_hardware(env), *_of_system(env), *_of_packages(env)):
        found.setdefault(key, field)
    return found


def absent(env: Environment, key: Key) -> DiffField | None:
    """The value of a field that an environment lacks. None for a log, which may just omit it."""
    kind, name = key
    if env.is_from_text:
        return None
    if kind == "package":
        return DiffField("not installed", partial(_put_package, name, None))
    if kind == "variable":
        return DiffField("not set", partial(_put_variable, name, env.machine))
    if kind == "toolkit" and env.machine.tools is not None:
        return DiffField("none", partial(_put_tool, name, env.machine))
    return None


def _put(**fields: Any) -> Callable[[Environment], Environment]:
    return lambda env: replace(env, machine=replace(env.machine, **fields))


def _of_hardware(env: Environment) -> Iterator[tuple[Key, DiffField]]:
    machine, driver = env.machine, env.machine.driver
    if machine.gpus is not None:
        known = (gpu for gpu in machine.gpus if gpu.capability and gpu.has_name)
        details = {gpu.name: f" (compute capability {gpu.capability})" for gpu in known}
        names = [gpu.name + details.get(gpu.name, "") for gpu in machine.gpus]
        counted = (f"{n} x {name}" if n > 1 else name for name, n in sorted(Counter(names).items()))
        # Visibility depends on CUDA_VISIBLE_DEVICES, which is a field of its own.
        gpus = tuple(replace(gpu, visible=None) for gpu in machine.gpus)
        rough = " ".join(sorted({str(gpu.capability or gpu.name) for gpu in gpus}))
        put = _put(gpus=gpus, jetson=machine.jetson)
        yield ("gpu", "GPU"), DiffField(", ".join(counted) or "none", put, rough)
    if driver.version or not env.is_from_text:
        put = partial(_put_driver, driver)
        yield ("driver", "Driver"), DiffField(str(driver.version or "none"), put, driver.version)
    if not env.is_from_text:
        put = partial(_put_state, driver)
        yield ("driver", "Driver's state"), DiffField(_state(driver), put)
    for name, value in machine.variables:
        yield ("variable", name), DiffField(value or "empty", partial(_put_variable, name, machine))


def _state(driver: Driver) -> str:
    library, module = driver.library, driver.kernel_module
    faults = (
        library and library.kind != "driver" and f"a {library.kind} library, {library.path}",
        driver.library_searched is not None and "no libcuda",
        module and module != driver.version and f"kernel module {module}",
        driver.nouveau and "nouveau is loaded",
        driver.nvml_error and f"NVML: {driver.nvml_error.text}",
        driver.cuda_error and f"CUDA: {driver.cuda_error.text}",
        driver.failure,
    )
    return "; ".join(str(fault) for fault in faults if fault) or "no fault"


def _of_system(env: Environment) -> Iterator[tuple[Key, DiffField]]:
    machine = env.machine
    names = {"os": "System", "arch": "Processor", "glibc": "glibc", "libstdcxx": "libstdc++"}
    names |= {"msvc_runtime": "MSVC runtime", "wsl_version": "WSL"}
    for field, name in names.items():
        if value := getattr(machine, field):
            rough = value if isinstance(value, Version) else None
            yield ("system", name), DiffField(str(value), _put(**{field: value}), rough)
    if (flags := machine.cpu_flags) is not None:
        text = " ".join(flags) or "no avx"
        yield ("system", "CPU features"), DiffField(text, _put(cpu_flags=flags))
    if not env.is_from_text:
        put = _put(container=machine.container)
        yield ("system", "Container"), DiffField(machine.container or "none", put)
    if version := env.python.version:
        text = f"{version}, free-threaded" if env.python.free_threaded else str(version)
        yield ("python", "Python"), DiffField(text, partial(replace, python=env.python), version)
    if machine.cuda:
        put = partial(_put_tool, "CUDA toolkit", machine)
        yield ("toolkit", "CUDA toolkit"), DiffField(str(machine.cuda), put, machine.cuda)
    if machine.cudnn:
        put = _put(cudnn=machine.cudnn)
        yield ("library", "cuDNN"), DiffField(str(machine.cudnn), put, machine.cudnn)
    for tool in machine.tools or ():
        if tool.name != "toolkit":
            put = partial(_put_tool, tool.name, machine)
            text = str(tool.version or "present")
            yield ("toolkit", tool.name), DiffField(text, put, tool.version)


def _of_packages(env: Environment) -> Iterator[tuple[Key, DiffField]]:
    # Frameworks lead, and of two packages with one name the first is imported.
    first = {package.name: package for package in reversed(env.packages)}
    for name in (*(package.name for package, _ in env.builds()), *sorted(first)):
        package = first[name]
        if package.version or package.build:
            put = partial(_put_package, name, package)
            rough = public(package.version)
            field = DiffField(_package_text(package), put, rough, build=_build_of(package))
            yield ("package", name), field
    for _, build in env.gpu_builds():
        for link in build.links:
            if link.state != "not-looked-for":
                copy, put = link.found, partial(_put_link, link, build)
                rough = "found" if copy else "missing"
                yield ("library", link.name), DiffField(_link_text(env, link), put, rough, copy)


def _build_of(package: Package) -> object:
    build = package.build if package.basis != "guessed" else None
    if build and (build.cuda or not build.uses_gpu):
        return build.cuda, build.local and build.modules and sass_of(build.modules[0].code)
    return None


def _package_text(package: Package) -> str:
    build, parts = package.build, [package.version]
    if build and package.basis != "guessed":
        cuda = f"for CUDA {build.cuda}" if build.cuda else ""
        parts.append(cuda if build.uses_gpu else "CPU only")
        if build.local and build.modules:
            parts.append(f"compiled for {' '.join(sass_of(build.modules[0].code)) or 'PTX'}")
    return ", ".join(filter(None, parts))


def _link_text(env: Environment, link: NeededLibrary) -> str:
    if (copy := link.found) is None:
        return link.state
    inside = env.python.prefix and copy.path.startswith(env.python.prefix)
    where = "in the environment" if inside else "" if env.is_from_text else f"at {copy.path}"
    return f"{copy.version or 'found'} {where}".strip()


def _put_driver(driver: Driver, env: Environment) -> Environment:
    own = env.machine.driver
    if not (own.version and driver.version):
        return _put(driver=driver)(env)
    library = own.library and replace(own.library, version=None)
    module = None if own.kernel_module == own.version else own.kernel_module
    changed = replace(own, version=driver.version, cuda=driver.cuda)
    return _put(driver=replace(changed, library=library, kernel_module=module))(env)


def _put_state(driver: Driver, env: Environment) -> Environment:
    return _put_driver(env.machine.driver, _put(driver=driver)(env))


def _put_variable(name: str, source: Machine, env: Environment) -> Environment:
    machine = env.machine
    kept = [pair for pair in machine.variables if pair[0] != name]
    variables = (*kept, *(pair for pair in source.variables if pair[0] == name))
    if name == "CUDA_VISIBLE_DEVICES":
        gpus = machine.gpus and tuple(replace(gpu, visible=None) for gpu in machine.gpus)
        env = _put(gpus=gpus)(env)
    return _put(variables=variables)(env)


def _put_tool(name: str, source: Machine, env: Environment) -> Environment:
    if name == "CUDA toolkit":
        name, env = "toolkit", _put(cuda=source.cuda)(env)
    if env.machine.tools is None:
        return env
    kept = [tool for tool in env.machine.tools if tool.name != name]
    return _put(tools=(*kept, *(tool for tool in source.tools or () if tool.name == name)))(env)


def _put_package(name: str, package: Package | None, env: Environment) -> Environment:
    kept = tuple(each for each in env.packages if each.name != name)
    return replace(env, packages=(package, *kept) if package else kept)


def _put_link(link: NeededLibrary, source: Build, env: Environment) -> Environment:
    def relinked(package: Package) -> Package:
        if (build := package.build) is None:
            return package
        links = tuple(link if own.name == link.name else own for own in build.links)
        lacking = {fault.names for fault in source.undefined if fault.library == link.name}
        kept = (u for u in build.undefined if u.library != link.name or u.names in lacking)
        undefined = tuple(kept)
        return replace(package, build=replace(build, links=links, undefined=undefined))

    return replace(env, packages=tuple(map(relinked, env.packages)))
