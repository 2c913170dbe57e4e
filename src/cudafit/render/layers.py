"""The stack, layer by layer, with a mark each."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from cudafit.catalog.nvidia.libraries import library_title, version_of
from cudafit.compat.cuda import driver_cuda_version
from cudafit.compat.gpu_code import usual_targets
from cudafit.model.code import target
from cudafit.model.environment import Environment
from cudafit.model.evidence import Layer
from cudafit.model.image import Image
from cudafit.model.machine import Gpu
from cudafit.model.package import Build, Package
from cudafit.model.project import THIS_PROJECT
from cudafit.model.report import Report
from cudafit.render.page import Page, Tone
from cudafit.render.summary import cudnn_in_use
from cudafit.rules.phrases import SYSTEMS, listed

# For each state: the mark, the mark in ASCII, and its tone.
_MARKS: dict[str, tuple[str, str, Tone]] = {
    "error": ("✗", "FAIL", "bad"),
    "warning": ("!", "warn", "warn"),
    "unknown": ("?", "?", "warn"),
    "fine": ("✓", "ok", "good"),
    "idle": ("-", "-", "faint"),
}
_MOST_PYTHONS = 4


class Row(NamedTuple):
    layer: Layer
    label: str
    text: str
    state: str = "fine"
    """Its mark if no finding or gap bears on it."""
    subject: str | None = None
    details: tuple[str, ...] = ()


def write_layers(page: Page, report: Report, verbose: bool) -> None:
    rows = list(layer_rows(report.environment))
    marks = [_MARKS[row_state(report, row)] for row in rows]
    width = max((len(row.label) for row in rows), default=0) + 2
    for row, (symbol, word, tone) in zip(rows, marks, strict=True):
        mark = f"{symbol} " if page.terminal.unicode else f"{word:<5}"
        page.paragraph(row.text, "  ", (mark, tone), (f"{row.label:<{width}}", "strong"))
        for detail in row.details if verbose else ():
            page.paragraph(detail, " " * (2 + len(mark) + width), tone="faint", hang=2)


def row_state(report: Report, row: Row) -> str:
    def bears(layer: Layer, subject: str | None) -> bool:
        if (layer, row.subject) == ("program", THIS_PROJECT):
            return True
        return layer == row.layer and (row.subject is None or subject == row.subject)

    findings = report.every_finding()
    for severity in ("error", "warning"):
        if any(f.severity == severity and bears(f.layer, f.subject) for f in findings):
            return severity
    doubted = any(gap.decisive and bears(gap.layer, gap.subject) for gap in report.gaps)
    # A text seldom says enough to mark a layer as fine.
    if report.environment.is_from_text and report.verdict != "fits" and row.state == "fine":
        return "idle"
    return "unknown" if doubted and row.state != "idle" else row.state


def layer_rows(env: Environment) -> Iterator[Row]:
    machine, python = env.machine, env.python
    if not env.is_from_text or machine.gpus is not None:
        yield _gpus(machine.gpus)
    if not env.is_from_text or machine.driver.version or machine.driver.cuda:
        yield _driver(env)
    if machine.os:
        yield _system(env)
    if machine.image:
        yield _image(machine.image)
    if python.version or python.executable:
        where = f" ({python.kind}) at {python.prefix}" if python.prefix else ""
        yield Row("python", "Python", f"{python.version or 'unknown'}{where}")
    builds = list(env.builds())
    for package, build in builds:
        yield _package(package, build)
    for package in env.packages if env.is_from_text else ():
        if package.version and not package.build:
            yield Row("package", package.name, package.version, "idle", package.name)
    if not builds and not env.is_from_text:
        yield Row("package", "Packages", "no GPU software", "idle")
    if any(build.links for _, build in builds):
        yield _libraries(env)
    if machine.tools is not None or machine.cuda:
        yield _toolkit(env)


def _gpus(gpus: tuple[Gpu, ...] | None) -> Row:
    if not gpus:
        return Row("gpu", "GPU", "not known" if gpus is None else "none", "unknown")
    kinds = Counter((gpu.name, gpu.capability) for gpu in gpus)
    named = {f"{name}, compute capability {cc or 'unknown'}": n for (name, cc), n in kinds.items()}
    texts = [f"{count} x {text}" if count > 1 else text for text, count in named.items()]
    details = tuple(
        f"{index}: {gpu.name}, {gpu.origin.text}"
        + (f", {gpu.free_mib} of {gpu.total_mib} MiB free" if gpu.free_mib is not None else "")
        + (", hidden from CUDA" if gpu.visible is False else "")
        for index, gpu in enumerate(gpus)
    )
    return Row("gpu", "GPU", "; ".join(texts), details=details)


def _driver(env: Environment) -> Row:
    driver, level = env.machine.driver, driver_cuda_version(env.machine)
    details = [f"kernel module {driver.kernel_module}"] if driver.kernel_module else []
    if driver.library:
        details.append(f"{driver.library.path}, through {driver.library.via}")
    if not (driver.version or level):
        text = "none" if driver.library_searched is not None else "not known"
        state = "idle" if env.machine.gpus == () else "unknown"
        return Row("driver", "Driver", text, state, details=tuple(details))
    parts = [str(driver.version or ""), f"CUDA version {level}" if level else ""]
    if env.machine.image and driver.library and driver.library.kind == "compat":
        parts.append("by the image's forward-compatibility libraries")
    return Row("driver", "Driver", ", ".join(filter(None, parts)), details=tuple(details))


def _system(env: Environment) -> Row:
    machine = env.machine
    parts = [
        f"{SYSTEMS[machine.os or 'linux']} {machine.arch or ''}".strip(),
        machine.jetson,
        machine.container and f"in {machine.container}",
        machine.slurm and f"Slurm {'job' if machine.slurm == 'job' else 'login node'}",
        machine.glibc and f"glibc {machine.glibc}",
        machine.msvc_runtime and f"C++ runtime {machine.msvc_runtime.cut(2)}",
    ]
    details = [f"{name}={value}" for name, value in machine.variables]
    details += [f"libstdc++ up to GLIBCXX_{machine.libstdcxx}"] if machine.libstdcxx else []
    details += [f"CPU: {', '.join(machine.cpu_flags)}"] if machine.cpu_flags else []
    return Row("system", "System", ", ".join(str(p) for p in parts if p), details=(*details,))


def _image(image: Image) -> Row:
    text, others = image.name, image.other_pythons
    if others:
        more = [f"{len(others) - _MOST_PYTHONS} more"] if len(others) > _MOST_PYTHONS else []
        text += f"; --python can also pick {listed([*others[:_MOST_PYTHONS], *more])}"
    details = (*others[_MOST_PYTHONS:], *(f"holds {copy.path}" for copy in image.libcudas))
    return Row("system", "Image", text, "idle", details=tuple(dict.fromkeys(details)))


def _package(package: Package, build: Build) -> Row:
    built = "to be built with" if package.name == THIS_PROJECT else "built for"
    parts = [package.version, f"{built} CUDA {build.cuda}" if build.cuda else ""]
    if not build.uses_gpu:
        parts.append(f"compiled against {build.extends}" if build.extends else "CPU only")
    if build.modules:
        targets = [target(name) for name in usual_targets(build.modules[0].code)]
        sass = [f"{t.capability}{t.suffix}" for t in targets if not t.is_ptx]
        ptx = [str(t.capability) for t in targets if t.is_ptx]
        parts += [f"code for {' '.join(sass)}" if sass else "", f"PTX from {ptx[0]}" if ptx else ""]
    details = tuple(module.path for module in build.modules)
    state = "fine" if build.uses_gpu or build.extends else "idle"
    if package.role == "optional":
        parts, state = [package.version, "optional"], "idle"
    text = ", ".join(filter(None, parts))
    return Row("package", package.name, text, state, package.name, details)


def _libraries(env: Environment) -> Row:
    every = (link for p, build in env.builds() if p.role != "optional" for link in build.links)
    links = {(link.name, link.found and link.found.path): link for link in every}.values()
    found = [link for link in links if link.found]
    versions = {"cudart": version_of("cudart", links), "cudnn": cudnn_in_use(env)}
    versions["nccl"] = version_of("nccl", links)
    parts = [f"{library_title(stem)} {own.cut(3)}" for stem, own in versions.items() if own]
    missing = sum(link.state == "missing" and not link.optional for link in links)
    unsought = sum(link.state == "not-looked-for" for link in links)
    counts = {"found": len(found), "missing": missing, "not looked for": unsought}
    parts.insert(0, ", ".join(f"{count} {what}" for what, count in counts.items() if count))
    details = []
    for link in links:
        where = f"{link.found.path}, through {link.found.via}" if link.found else link.state
        details.append(f"{link.name}: {where}")
        details += [f"  hides {copy.path}" for copy in link.shadowed]
    state = "idle" if unsought else "fine"
    return Row("libraries", "Libraries", "; ".join(filter(None, parts)), state, None, (*details,))


def _toolkit(env: Environment) -> Row:
    machine = env.machine
    toolkit = machine.tool("toolkit")
    text = f"CUDA {machine.cuda}" if machine.cuda else "none"
    if toolkit and toolkit.version == machine.cuda:
        text += f" at {toolkit.path}"
        root = toolkit.path or ""
        copies = (k.found for _, b in env.builds() for k in b.links if k.found)
        is_loaded = any(copy.path.startswith(root) and not copy.owner for copy in copies)
        if any(env.gpu_builds()) and not is_loaded:
            text += "; no package loads from it"
    tools = [*(machine.tools or ()), *(t for _, b in env.builds() for t in b.jit_tools or ())]
    titled = ((f"{tool.name} {tool.version or ''}".strip(), tool) for tool in tools)
    details = (f"{title}: {tool.path}, through {tool.via}" for title, tool in titled if tool.path)
    return Row("toolkit", "Toolkit", text, "idle", details=tuple(dict.fromkeys(details)))
