"""The view of verify: the probes, the libraries that they loaded, and the report."""

from collections.abc import Iterator

from cudafit.catalog.specs import frameworks
from cudafit.model.probe_run import LoadedLibrary, Probe, ProbeRun
from cudafit.model.verification import Verification
from cudafit.render.document import Document, report_document
from cudafit.render.page import Page
from cudafit.render.report import write_findings, write_verdict
from cudafit.render.text import write_section
from cudafit.render.view import Section, View
from cudafit.rules.phrases import listed

_WORDS = {"passed": "ok", "skipped": "skipped", "nan": "NaN", "fell-back": "ON CPU"}
_WORDS |= {"wrong": "WRONG", "error": "FAILED", "crashed": "CRASHED", "hung": "HUNG"}
_MOST_LINES = 40


def verify_view(result: Verification, verbose: bool = False) -> View:
    report, probe_runs = result.report, result.report.environment.probe_runs
    parts = _probe_sections, _library_sections, _output_sections
    sections = tuple(section for part in parts for section in part(probe_runs))
    closing = _closing(result)

    def write(page: Page) -> None:
        # The findings come last, next to the prompt, and so does the answer.
        for section in sections:
            if verbose or not section.folded:
                write_section(page, section)
        page.gap()
        if result.device == "gpu" or report.verdict == "broken":
            write_findings(page, report, verbose)
        else:
            for gap in report.gaps:
                page.paragraph(gap.text, ("not judged: ", "warn"))
        page.gap()
        if closing and result.passed and report.verdict != "broken":
            word = "Verified: " if result.verified else "Passed: "
            page.paragraph(closing, (word, "good"))
        else:
            write_verdict(page, report, verbose, closing)

    return View("cudafit verify", lambda: _document(result), report, sections, closing, write)


def _closing(result: Verification) -> str | None:
    report, probe_runs = result.report, result.report.environment.probe_runs
    names = listed(dict.fromkeys(probe_run.engine for probe_run in probe_runs if probe_run.package))
    if report.verdict == "broken" and not probe_runs:
        return "nothing was run. `cudafit verify --device cpu` tries the packages without a GPU."
    if report.verdict == "broken":
        passed = "every probe passed, but the fault above may show in other work."
        return passed if result.passed else None
    if not names:
        known = listed(spec.title for spec in frameworks() if spec.probe)
        return f"no framework was tried; there are probes for {known}."
    if not result.passed:
        return "no fault was found, but not every probe could be run."
    if result.device == "cpu":
        return f"{names} computed the right numbers on the CPU. No GPU was tried."
    places = list(dict.fromkeys(probe_run.place for probe_run in probe_runs))
    where = places[0] if len(places) == 1 else f"each of {len(places)} GPUs"
    rest = "" if result.verified else " Not everything else could be judged."
    return f"{names} computed the right numbers on {where}.{rest}"


def _title(probe_run: ProbeRun) -> str:
    return f"{probe_run.engine if probe_run.package else 'The driver alone'}, on {probe_run.place}"


def _probe_sections(probe_runs: tuple[ProbeRun, ...]) -> Iterator[Section]:
    """If a framework passes on many GPUs, only the first is shown unfolded."""
    shown: set[str | None] = set()
    for probe_run in probe_runs:
        probes = probe_run.probes
        rows = [(p.name.replace("-", " "), _WORDS[p.result], _time(p), _remark(p)) for p in probes]
        repeats = probe_run.passed and probe_run.package in shown
        shown |= {probe_run.package} if probe_run.passed else set()
        header = ("probe", "result", "time", "remark")
        yield Section(_title(probe_run), table=(header, *rows), folded=repeats)


def _time(probe: Probe) -> str:
    return f"{probe.seconds:.2f} s" if probe.seconds < 10 else f"{probe.seconds:.0f} s"


def _remark(probe: Probe) -> str:
    if probe.result != "passed" or probe.deviation is None:
        return probe.detail
    return f"within {probe.deviation:.0e}" if probe.deviation else "exact"


def _library_sections(probe_runs: tuple[ProbeRun, ...]) -> Iterator[Section]:
    for package in dict.fromkeys(each.package for each in probe_runs if each.package):
        own = (each for each in probe_runs if each.package == package)
        probe_run = max(own, key=lambda each: sum(bool(k.loaded) for k in each.libraries))
        if loaded := [library for library in probe_run.libraries if library.loaded]:
            rows = [(each.name, *_comparison(each)) for each in probe_run.libraries]
            surprises = [each for each in loaded if each.agrees is False]
            foreseen = sum(bool(each.agrees) for each in loaded)
            title = f"NVIDIA's libraries in {probe_run.engine}"
            header = ("library", "against check", "file")
            if probe_run.device == "gpu" or surprises:
                share = "all" if foreseen == len(loaded) else f"{foreseen} of them"
                text = f"{len(loaded)} loaded, {share} from where `check` predicted."
                odd = [(each.name, *_comparison(each)) for each in surprises]
                yield Section(title, (text,), (header, *odd) if odd else ())
            yield Section(f"All of {title}", table=(header, *rows), folded=True)


def _comparison(library: LoadedLibrary) -> tuple[str, str]:
    if library.loaded is None:
        return ("not seen", library.predicted) if library.predicted else ("missing", "")
    if library.agrees is False:
        return "DIFFERS", f"{library.loaded}, not {library.predicted or 'missing'}"
    return "as predicted" if library.agrees else "not predicted", library.loaded


def _output_sections(probe_runs: tuple[ProbeRun, ...]) -> Iterator[Section]:
    for probe_run in probe_runs:
        if probe_run.failures and (output := probe_run.failures[0].output):
            lines = tuple(output.expandtabs().splitlines()[-_MOST_LINES:])
            yield Section(f"{_title(probe_run)}: what it printed", lines=lines, folded=True)


def _document(result: Verification) -> Document:
    fields = {"verified": result.verified, "passed": result.passed, "device": result.device}
    runs = [_probe_run(each) for each in result.report.environment.probe_runs]
    return {**report_document(result.report), **fields, "trials": runs}


def _probe_run(probe_run: ProbeRun) -> Document:
    return {
        "framework": probe_run.engine if probe_run.package else None,
        "package": probe_run.package,
        "gpu": None
        if probe_run.gpu is None
        else {"index": probe_run.gpu, "name": probe_run.gpu_name},
        "probes": [
            {
                "name": probe.name,
                "result": probe.result,
                "seconds": round(probe.seconds, 3),
                "deviation": probe.deviation,
                "detail": probe.detail or None,
                "output": probe.output or None,
            }
            for probe in probe_run.probes
        ],
        "libraries": [
            {"name": k.name, "loaded": k.loaded, "predicted": k.predicted, "agrees": k.agrees}
            for k in probe_run.libraries
        ],
    }
