"""What `inspect` shows: each input, then its binaries against the GPU generations."""

from collections.abc import Iterable, Iterator
from functools import partial

from cudafit.catalog.nvidia.libraries import library_stem
from cudafit.model.binary import Binary
from cudafit.model.code import Support, isa_of, ptx_of, sass_of
from cudafit.model.package import Package, base_name
from cudafit.model.report import Inspection
from cudafit.render.document import inspection_document
from cudafit.render.matrix import MEANINGS, Matrix, of_inspection
from cudafit.render.page import Page, Tone, harmless
from cudafit.render.report import write_report
from cudafit.render.view import Section, View
from cudafit.rules.cudnn import cudnn_wanted

Fields = Iterable[tuple[str, object]]

# For each level: the mark, the mark in ASCII, and its tone.
_CELLS: dict[Support, tuple[str, str, Tone]] = {
    "native": ("●", "#", "good"),
    "jit": ("○", "j", "warn"),
    "partial": ("◐", "~", "warn"),
    "none": ("·", ".", "faint"),
}
_CELL = 5


def inspect_view(found: Inspection, verbose: bool = False) -> View:

    matrix = of_inspection(found)

    def write(page: Page) -> None:
        _write_inspection(page, found, matrix, verbose)
        if found.report:
            write_report(page, found.report, verbose)

    document, sections = partial(inspection_document, found), tuple(_sections(found, verbose))
    view = View("cudafit inspect", document, found.report, sections, terminal=write, matrix=matrix)
    return view if found.report else view._replace(opening=_opening(found))


def _sections(inspection: Inspection, verbose: bool) -> Iterator[Section]:
    def table(fields: Fields) -> tuple[tuple[str, ...], ...]:
        return (("", ""), *((name, str(value)) for name, value in fields if value))

    for package in inspection.environment.packages:
        yield Section(str(package), table=table(_wheel_fields(package)))
    if needs := _needs(inspection):
        yield Section("They need", (needs,))
    if inspection.environment.gaps and not inspection.report:
        yield Section("Not read", tuple(gap.text for gap in inspection.environment.gaps))
    several = len(inspection.binaries) > 1
    for entry in inspection.binaries if verbose or not several else ():
        fields = [("path", entry.path), *_binary_fields(entry.binary, verbose)]
        yield Section(base_name(entry.path), table=table(fields), folded=several)


def _opening(inspection: Inspection) -> str:
    count = len(inspection.binaries)
    with_code = sum(bool(entry.support) for entry in inspection.binaries)
    if not count:
        return "No binary is inside, so no GPU code."
    if not with_code:
        return f"No GPU code in {'this binary' if count == 1 else f'these {count} binaries'}."
    return f"GPU code in {'1 binary' if count == 1 else f'{with_code} of {count} binaries'}."


def _write_inspection(
    page: Page, inspection: Inspection, matrix: Matrix | None, verbose: bool = False
) -> None:
    for package in inspection.environment.packages:
        _write_fields(page, str(package), _wheel_fields(package))
    if matrix:
        _write_table(page, matrix)
    else:
        page.line(_opening(inspection))
    page.gap()
    binaries = [entry.binary for entry in inspection.binaries]
    if verbose or len(binaries) == 1:
        for entry in inspection.binaries:
            _write_fields(page, entry.path, _binary_fields(entry.binary, verbose))
    elif binaries:
        if needs := _needs(inspection):
            page.paragraph(needs, "They need: ")
        glibc = max(filter(None, (b.newest_needed("GLIBC") for b in binaries)), default=None)
        need = f", which need glibc {glibc} or newer" if glibc else ""
        page.line((f"{len(binaries)} binaries{need}; -v describes each.", "faint"))
    for gap in () if inspection.report else inspection.environment.gaps:
        page.paragraph(gap.text, ("not read: ", "warn"))
    page.gap()


def _wheel_fields(package: Package) -> Fields:
    build = package.build
    yield "for", ", ".join(package.tags)
    yield "Python", package.requires_python
    if build and not build.uses_gpu and build.framework:
        yield "CUDA", f"none: it {build.origin.text}"
    elif build:
        yield "CUDA", build.cuda or ", ".join(map(str, build.variants))
        yield "cuDNN", build.cudnn and cudnn_wanted(build).removeprefix("cuDNN ")
        yield "needs", " ".join(link.name for link in build.links if not link.found)
        yield "brings", " ".join(link.name for link in build.links if link.found)
        yield "extends", build.extends and f"{build.extends} {build.built_against or ''}"


def _binary_fields(binary: Binary, verbose: bool) -> Fields:
    yield "kind", " ".join(filter(None, (binary.format, binary.arch)))
    yield "version", binary.file_version
    yield "SASS", " ".join(sass_of(binary.code))
    if binary.code:
        ptx = " ".join(ptx_of(binary.code))
        yield "PTX", f"{ptx} (ISA {isa_of(binary.code)})" if ptx else "none"
    yield "built by", binary.compiled_by and f"CUDA {binary.compiled_by}"
    yield "needs", " ".join(binary.needed + binary.delay_loaded)
    yield "glibc", (glibc := binary.newest_needed("GLIBC")) and f"{glibc} or newer"
    if verbose:
        yield "RPATH", " ".join(binary.rpath)
        yield "RUNPATH", " ".join(binary.runpath or ())
        for index, group in enumerate(binary.code):
            images = " ".join(group.sass + group.ptx) + (", and no kernel" if group.is_stub else "")
            yield "" if index else "fatbins", f"{group.count} with {images}"


def _needs(inspection: Inspection) -> str:
    """The GPU libraries of several loose binaries; a wheel or a single binary lists its own."""
    if inspection.environment.packages or len(inspection.binaries) == 1:
        return ""
    names = (name for entry in inspection.binaries for name in entry.binary.needed)
    return " ".join(dict.fromkeys(filter(library_stem, names)))


def _write_fields(page: Page, title: str, fields: Fields) -> None:
    page.line((title, "strong"))
    for name, value in fields:
        if value:
            page.paragraph(str(value), "  ", (f"{name:<10}", "faint"))
    page.gap()


def _write_table(page: Page, matrix: Matrix) -> None:
    rows = [(harmless(label), levels) for label, levels in matrix.rows]
    room = max(page.terminal.width - _CELL * len(matrix.columns) - 1, 12)
    width = min(max(len(label) for label, _ in rows), room)
    spans = [(name, _CELL * count - 1) for name, count in matrix.generations()]
    page.line(" " * width, *((f" {name[:span]:<{span}}", "faint") for name, span in spans))
    page.line(" " * width, *((f" {column!s:<{_CELL - 1}}", "strong") for column in matrix.columns))
    style = 0 if page.terminal.unicode else 1
    for label, levels in rows:
        if len(label) > width:
            page.line(label)
        marks = ((f"  {_CELLS[level][style]}  ", _CELLS[level][2]) for level in levels)
        page.line(f"{label if len(label) <= width else '':<{width}}", *marks)
    page.gap()
    legend = (f"{_CELLS[level][style]} {meaning}" for level, meaning in MEANINGS.items())
    page.line(("   ".join(legend), "faint"))
