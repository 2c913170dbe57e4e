"""A library's releases: for which Pythons each is, what it requires, and what its import needs."""

from __future__ import annotations

import json
import re
import zipfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from packaging.metadata import RawMetadata, parse_email

from cudafit.catalog import history
from cudafit.catalog.libraries import libraries, library_modules
from cudafit.catalog.specs import frameworks, spec_of
from cudafit.model.ranges import intersect, matches
from cudafit.model.requirement import parse_requirements
from cudafit.sources.project.imports import imports_in
from cudafit.sources.project.python_lines import logical_lines
from cudafit.sources.project.python_names import name_uses
from cudafit.sources.project.statements import blanked
from tools.harvest.index import Index
from tools.names.compare import Subject
from tools.names.wheels import SERIES, cached, minor_of


def releases_table(index: Index, name: str, subject: Subject, cache: Path) -> Iterator[str]:
    """For a subject without a module, it has only what the index lists."""
    (series,) = SERIES[name]
    listed = (
        r for r in index.releases(name, series.platform) if matches(r.version, series.versions)
    )
    for _, group in groupby(listed, minor_of):
        own = [*group]
        pythons = sorted({python for each in own for python in each.pythons})
        row: dict[str, object] = {"first": own[0].version, "last": own[-1].version}
        row["source"] = "the wheels that PyPI lists for Linux on x86-64"
        if subject.module:
            wheel = cached(index, own[-1], cache, whole=False)
            with zipfile.ZipFile(wheel) as archive:
                stated = stated_in(archive)
                row |= _requirements(stated.get("requires_dist", []))
                row["needs"] = _needs(archive, name, subject)
            # Some indexes do not say which Pythons a pure wheel is for.
            pythons = [p for p in pythons if matches(f"{p}.99", stated.get("requires_python", ""))]
            row["source"] = wheel.name
        row["pythons"] = [str(pythons[0]), str(pythons[-1])]
        yield "\n[[row]]\n"
        for key, value in row.items():
            text = re.sub(r'"(package|versions|name)":', r"\1 =", json.dumps(value))
            yield f"{key} = {text}\n" if value else ""


def stated_in(archive: zipfile.ZipFile) -> RawMetadata:
    path = next(p for p in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", p))
    return parse_email(archive.read(path))[0]


def _requirements(texts: list[str]) -> dict[str, list[str]]:
    every = [each for each in parse_requirements(tuple(texts)) if each.specifier]
    plain = (each for each in every if not each.marker)
    names = {spec.name for spec in frameworks()}
    extras = (each for each in every if each.marker == f'extra == "{each.name}"')
    return {
        "requires": [str(r) for r in plain if r.name in libraries() or spec_of(r.name).name],
        "made_for": [str(each) for each in extras if each.name in names],
    }


def _needs(archive: zipfile.ZipFile, name: str, subject: Subject) -> list[dict[str, str]]:
    """For each other package, the name that limits it most."""
    found: dict[tuple[str, str], dict[str, str]] = {}
    for text in _imported_at_start(archive, subject):
        needs = [(*each, "") for each in _tested(text, subject)]
        is_lazy = "from __future__ import annotations" in text
        imports = {each.line for each in imports_in(text)}
        for use in name_uses(text):
            runs = not (use.context.in_function or use.context.is_conditional)
            if runs and not use.context.under_main and (use.line in imports or not is_lazy):
                needs.append((use.row.package, use.row.versions, use.name))
        needs += _added_names(text)
        for package, versions, used in needs:
            before = found.get(key := (package, versions[0]), {}).get("versions", "")
            if package not in (name, "python") and intersect([before, versions]) != before:
                found[key] = {"package": package, "versions": versions}
                found[key] |= {"name": used} if used else {}
    return [found[key] for key in sorted(found)]


def _added_names(text: str) -> Iterator[tuple[str, str, str]]:
    """What it always takes from the top of another library, whose first releases lack it."""
    for _, line, context in logical_lines(blanked(text, "python-code")):
        if any(context) or not line.startswith("from "):
            continue
        for full in (name.full for each in imports_in(line) for name in each.names):
            module, _, last = full.partition(".")
            if (library := library_modules().get(module)) in history.distributions():
                spans = (s for s in history.spans_of(library, last) if s.owner == module)
                yield from ((library, f">={span.since}", full) for span in spans if span.since)


def _tested(text: str, subject: Subject) -> Iterator[tuple[str, str]]:
    for package, pattern in subject.refuses_before.items():
        yield from ((package, f">={version}") for version in re.findall(pattern, text))


def _imported_at_start(archive: zipfile.ZipFile, subject: Subject) -> Iterator[str]:
    """The text of each module that an import of the library always runs."""
    members, waiting = set(archive.namelist()), [subject.module, *subject.starts]
    for module in waiting:
        stem = module.replace(".", "/")
        path = next((p for p in (f"{stem}/__init__.py", f"{stem}.py") if p in members), None)
        if path is None:
            continue
        text = archive.read(path).decode("utf-8", "replace").replace("\r", "")
        # The body of a class always runs, and so does this block beside the framework.
        text = re.sub(rf"(?m)^{subject.true_test}$", "class _:", text)
        yield text
        code = blanked(text, "python-code")
        for _, line, context in logical_lines(code):
            if any(context) or not line.startswith(("import ", "from ")):
                continue
            for full in (name.full for each in imports_in(line) for name in each.names):
                rest = full.lstrip(".")
                dots, above = len(full) - len(rest), path.split("/")
                parts = [*above[: -dots or 0], *rest.split(".")]
                own = (".".join(parts[:end]) for end in range(1, len(parts) + 1))
                waiting += [each for each in own if each not in waiting]
