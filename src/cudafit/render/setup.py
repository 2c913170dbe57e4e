"""The view of a setup: what it will do, and how that ended."""

from collections.abc import Iterator

from cudafit.export.shell import line, usual_shell
from cudafit.model.project_result import ASIDE, ProjectFix
from cudafit.model.project_setup import HOME, Offer, SetupResult, Stack, ToolkitOffer
from cudafit.render.document import Document
from cudafit.render.findings import finding_sections
from cudafit.render.page import Page
from cudafit.render.plan import TITLES
from cudafit.render.project import project_view
from cudafit.render.text import write_section
from cudafit.render.view import Section, View
from cudafit.rules.phrases import listed

_MOST_FILES = 4
_MOST_PACKAGES = 40


def _stack(stack: Stack) -> str:
    own = (
        (TITLES.get(name, name), version)
        for name, version in (stack.plan.components if stack.plan else ())
    )
    parts = [f"{name} {version}" for name, version in own if version[0].isdigit()]
    if toolkit := stack.toolkit:
        parts.append(
            f"nvcc {toolkit.version}" + (f" from {toolkit.folder}" if toolkit.folder else "")
        )
    return f"{listed([*parts, *([f'gcc {stack.gcc}'] if stack.gcc else [])])}."


def _some(names: tuple[str, ...], most: int) -> str:
    return listed([*names[:most], f"{len(names) - most} more"] if names[most + 1 :] else names)


def _offer(offer: Offer) -> Iterator[Section]:
    stack, wanted, porting = offer.stack, offer.wanted, offer.porting
    warnings = stack.plan.warnings if stack.plan else ()
    yield Section("Stack", (_stack(stack), *filter(None, stack.reasons), *warnings))
    size = f", at most {offer.conda_bytes / 1e6:.0f} MB to download" if offer.conda_bytes else ""
    texts = [f"From conda-forge{size}: {listed(offer.conda)}."]
    if packages := wanted.shown():
        texts.append(f"From your package index: {_some(packages, _MOST_PACKAGES)}.")
        sites = dict.fromkeys(filter(None, (r.index_url or r.find_links for r in wanted.fixed)))
        texts += [f"It also asks {listed(sites)}."] if sites else []
        held = f"Unpinned packages are held to {offer.date}, as far as the stack allows."
        texts.append(
            f"The exact versions are those in {HOME}/setup.json." if offer.is_saved else held
        )
    yield Section(f"Install, into {HOME}/env", tuple(texts))
    if porting.edits:
        reasons = (
            f"In {_some(paths, _MOST_FILES)}, {summary}." for summary, paths in porting.reasons
        )
        yield Section("Edit", (*reasons, "-v shows the edits."))
        diff = tuple(each.expandtabs(4) for each in ProjectFix(porting.edits).diff())
        yield Section("The edits", lines=diff, folded=True)
    if offer.stale:
        yield Section(f"Move into {ASIDE}", (_some(offer.stale, _MOST_FILES),))
    yield Section("Run", tuple(_cautions(offer)), lines=tuple(_commands(offer)))
    if left := (*wanted.left_out, *porting.left):
        yield Section("Left for you", left)


def _cautions(offer: Offer) -> Iterator[str]:
    does = ["builds it"] if offer.builds else []
    does += ["imports its modules"] if offer.stack.python else []
    if does:
        yield f"This runs the project's own code, as you: it {listed(does)}."
    yield "If a package is missing or too old, or a header is missing, it fixes that and retries."


def _commands(offer: Offer) -> Iterator[str]:
    if offer.submodules:
        yield line(
            ["git", "submodule", "update", "--init", "--recursive", *offer.submodules], "posix"
        )
    for each in offer.builds:
        command = line(each.words, "posix")
        command = " ".join([*(f"{name}={value}" for name, value in each.variables), command])
        yield f"({line(['cd', each.folder], 'posix')} && {command})" if each.folder else command


def write_offer(page: Page, offer: Offer, verbose: bool) -> None:
    for section in _offer(offer):
        if verbose or not section.folded:
            write_section(page, section)


def _outcome(found: SetupResult) -> Iterator[Section]:
    notes = [
        note
        for step in found.steps
        if step.outcome != "failed" and step.name != "proof"
        for note in step.notes
    ]
    if notes:
        yield Section("To know", tuple(notes))
    for step in found.steps:
        if step.outcome == "failed":
            log = (f"The log is {step.log}",) if step.log else ()
            yield Section(f"Failed: {step.name}", (*step.notes, *log))
        elif step.name == "proof" and step.notes:
            yield Section("Checked", step.notes)
    if found.cause:
        yield from finding_sections(found.cause, "In its log", False)
    report = found.project.report
    errors = [each for each in report.findings if each.severity == "error"]
    if found.outcome == "ready" or found.offer is None:
        for each in errors:
            yield from finding_sections(each, "In the project", False)
    if found.activate:
        what = "To use it" if found.outcome == "ready" else "To look into it"
        yield Section(f"{what}, in each new shell", lines=(found.activate,))


def _closing(found: SetupResult) -> str:
    if found.outcome in ("shown", "declined"):
        hint = " Without --dry-run, it asks and then does this." if found.outcome == "shown" else ""
        return "Only the submodules were fetched." if found.steps else f"Nothing was changed.{hint}"
    if found.offer is None:
        return "Failed: nothing was installed or edited."
    if found.outcome == "failed":
        step = next(each.name for each in reversed(found.steps) if each.outcome == "failed")
        text = (
            f"Failed at the step `{step}`. What was done is kept, and running this again goes on "
        )
        return f"{text}from there. `cudafit undo` takes it all back."
    if all(each.outcome == "unchanged" for each in found.steps):
        return "Ready: it was set up already, and nothing was changed."
    but = ", apart from the errors above" if found.project.report.verdict == "broken" else ""
    text = f"Ready{but}. Commit {HOME} to give others the same versions. "
    return f"{text}`cudafit undo` takes it all back."


def setup_view(found: SetupResult) -> View:
    if found.outcome == "shown" and found.offer:
        sections = tuple(_offer(found.offer))
    else:
        sections = tuple(_outcome(found)) if found.outcome != "declined" else ()

    def document() -> Document:
        own = {"outcome": found.outcome, "python": found.python, "activate": found.activate}
        steps = [each._asdict() for each in found.steps]
        offer = found.offer and _offer_document(found.offer, found)
        return project_view(found.project).document() | {
            "setup": own | {"steps": steps, "offer": offer}
        }

    return View("cudafit setup", document, sections=sections, closing=_closing(found))


def _offer_document(offer: Offer, found: SetupResult) -> Document:
    shell, toolkit = usual_shell(found.project.report.environment.machine.os), offer.stack.toolkit
    return {
        "date": offer.date.isoformat(),
        "toolkit": toolkit and str(toolkit.version),
        "conda": offer.conda,
        "packages": offer.wanted.shown(),
        "diff": "".join(f"{each}\n" for each in ProjectFix(offer.porting.edits).diff()),
        "commands": [{"folder": e.folder, "command": line(e.words, shell)} for e in offer.builds],
        "left": [*offer.wanted.left_out, *offer.porting.left],
    }


def toolkit_section(offer: ToolkitOffer) -> Section:
    size = f"at most {offer.conda_bytes / 1e6:.0f} MB to download"
    return Section(
        f"Install, into {offer.folder}", (f"From conda-forge, {size}: {listed(offer.conda)}.",)
    )


def toolkit_view(offer: ToolkitOffer, outcome: str) -> View:
    def document() -> Document:
        return {"outcome": outcome, "folder": offer.folder, "conda": offer.conda}

    done = f"The toolkit is in {offer.folder}. To remove it, delete that folder."
    sections = (toolkit_section(offer),) if outcome == "shown" else ()
    closing = done if outcome == "ready" else "Nothing was changed."
    return View("cudafit setup", document, sections=sections, closing=closing)
