"""The steps that fill the environment: conda-forge's tools, and then the Python packages."""

import os
import tempfile

from msgspec.structs import replace

from cudafit.api.setup.holding import Holder
from cudafit.api.setup.repairs import Repair
from cudafit.api.setup.steps import Log, StepFailed
from cudafit.api.setup.workspace import Workspace
from cudafit.apply import conda
from cudafit.apply.dated_index import DatedIndex, date_options
from cudafit.apply.resolve import NoSolution, uv_program
from cudafit.apply.write import write_bytes
from cudafit.export.files import sources
from cudafit.host.host import Host
from cudafit.model.project_setup import Offer, Wanted
from cudafit.model.requirement import parse_requirements
from cudafit.schema.saved_setup import SavedSetup

PINS = "pins.txt"


def solved(saved: SavedSetup, host: Host) -> SavedSetup:
    """After a repair has added a package. The Python that is there stays."""
    try:
        sizes = conda.solve(host, (*saved.conda_asked, *saved.conda_added))
    except NoSolution as error:
        raise StepFailed(f"conda-forge has no solution: {error}") from error
    return replace(saved, conda=tuple(sizes))


def install_tools(saved: SavedSetup, workspace: Workspace, host: Host, log: Log) -> None:
    log.run(conda.install_command(host, workspace.prefix, saved.conda), host, workspace.prefix)


def site_options(wanted: Wanted) -> list[str]:
    return [word for pair in sources(wanted.fixed) for word in pair]


def _undated(wanted: Wanted) -> list[str]:
    return [each.name for each in wanted.fixed if each.index_url or each.find_links or each.url]


def held(
    saved: SavedSetup, offer: Offer, workspace: Workspace, host: Host, log: Log
) -> tuple[SavedSetup, tuple[str, ...]]:
    """With every package pinned. Also gives what could not be kept as the project asks."""
    wanted = offer.wanted
    added = parse_requirements(saved.added)
    # A range that a failed step showed to be needed goes before the project's own.
    listed = [each for each in wanted.listed if each.name not in {own.name for own in added}]
    wanted = wanted._replace(listed=(*listed, *added))
    index = DatedIndex(workspace.python, host.variables, site_options(wanted), _undated(wanted))
    newest = offer.stack.released or offer.date
    repair = Repair(released=saved.released, earlier=saved.earlier)
    try:
        found = Holder(index, wanted, offer.date, newest, repair, log.write).hold()
    except NoSolution as error:
        raise StepFailed(
            f"uv finds no set of packages: {' '.join(str(error).split())[:600]}"
        ) from error
    notes = found.notes
    if found.day is None:
        notes += ("The packages could not be held to a date; the index may give none.",)
    saved = replace(saved, pins=found.pins, resolved_at=found.day, built_later=found.built_later)
    return saved, notes


def requirements_text(saved: SavedSetup, wanted: Wanted) -> str:
    sites = (" ".join(pair) for pair in sources(wanted.fixed))
    return "".join(f"{line}\n" for line in (*sites, *saved.pins))


def install_packages(
    saved: SavedSetup, wanted: Wanted, workspace: Workspace, host: Host, log: Log
) -> None:
    write_bytes(workspace.path(PINS), os.fsencode(requirements_text(saved, wanted)))
    words = [uv_program(), "pip", "install", "--color", "never", "--python", workspace.python]
    words += ["--no-deps", "--index-strategy", "unsafe-best-match", "-r", workspace.path(PINS)]
    # The date is for the tools with which a source release is built.
    words += date_options(saved.resolved_at, _undated(wanted))
    # In a folder of its own, uv takes no settings from the project.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        log.run(tuple(words), host, folder)
