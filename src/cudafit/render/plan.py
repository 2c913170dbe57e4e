"""A plan: what, the commands, and why."""

from collections.abc import Iterable, Iterator
from functools import partial

from cudafit.compat.gpus import gpus_to_judge
from cudafit.export.shell import line, usual_shell
from cudafit.model.plan import Plan, Shell
from cudafit.model.report import Verdict
from cudafit.render.document import plan_document
from cudafit.render.page import Page, Tone
from cudafit.render.view import Section, View
from cudafit.rules.phrases import SYSTEMS

TITLES = {"python": "Python", "cuda": "CUDA", "cudnn": "cuDNN", "bazel": "Bazel"}
_LEADS: dict[bool | None, tuple[str, Tone]] = {
    True: ("A plan for ", "good"),
    False: ("Nothing fits ", "bad"),
    None: ("Unknown for ", "warn"),
}


_OF_PLAN: dict[bool | None, Verdict] = {True: "fits", False: "broken", None: "unknown"}


def plan_view(plan: Plan, shell: Shell | None = None, written: str | None = None) -> View:

    chosen = shell or usual_shell(plan.environment.machine.os)
    document = partial(plan_document, plan, chosen)
    sections = tuple(plan_sections(plan, chosen, written))
    write = partial(write_plan, plan=plan, shell=chosen, written=written)
    view = View("cudafit plan", document, sections=sections, terminal=write)
    return view._replace(opening=plan_opening(plan), verdict=_OF_PLAN[plan.possible])


def plan_opening(plan: Plan) -> str:
    return _LEADS[plan.possible][0] + _target(plan)


def plan_sections(plan: Plan, shell: Shell, written: str | None) -> Iterator[Section]:
    if plan.components:
        rows = ((TITLES.get(name, name), version) for name, version in plan.components)
        yield Section("", table=(("Component", "Version"), *rows))
    if plan.file and plan.via == "docker" and not written:
        yield Section(plan.file.name, lines=tuple(plan.file.text.splitlines()))
    if plan.commands:
        yield Section("Commands", (f"Wrote {written}.",) if written else (), lines=plan.commands)
    lists = {"Why": plan.reasons, "Warnings": plan.warnings, "Not judged": plan.gaps}
    yield from (Section(title, texts) for title, texts in lists.items() if texts)
    for index, other in enumerate(plan.alternatives):
        lines = (line(other.command, shell),) if other.command else ()
        yield Section("" if index else _others(plan), (other.summary,), lines=lines)


def _others(plan: Plan) -> str:
    return "Or" if plan.setup else "Alternatives"


def _target(plan: Plan) -> str:
    machine, python = plan.environment.machine, plan.environment.python.version
    parts = [f"{g.name} ({g.capability})" if g.has_name else g.name for g in gpus_to_judge(machine)]
    parts.append(f"driver {machine.driver.version}" if machine.driver.version else "")
    parts.append(f"{SYSTEMS[machine.os or 'linux']} {machine.arch}")
    parts.append(f"Python {python}" if python and not plan.setup else "")
    return ", ".join(filter(None, parts))


def write_plan(page: Page, plan: Plan, shell: Shell, written: str | None) -> None:
    page.paragraph(f"{_target(plan)}:", _LEADS[plan.possible])
    page.gap()
    width = max((len(name) for name, _ in plan.components), default=0) + 2
    for name, version in plan.components:
        page.line("  ", (f"{TITLES.get(name, name):<{width}}", "strong"), version)
    page.gap()
    if written:
        page.line(f"Wrote {written}.")
    elif plan.file and plan.via == "docker":
        page.line((plan.file.name, "strong"))
        for text in plan.file.text.splitlines():
            page.line("  ", text)
    page.gap()
    for command in plan.commands:
        page.line("  ", (command, "faint" if command.startswith(("# ", "rem ")) else "command"))
    _section(page, "Why" if plan.setup else "", plan.reasons)
    page.gap()
    for text in plan.warnings:
        page.paragraph(text, ("warning: ", "warn"))
    for text in plan.gaps:
        page.paragraph(text, ("not judged: ", "warn"))
    page.gap()
    if plan.alternatives:
        page.line((_others(plan), "strong"))
    for alternative in plan.alternatives:
        page.paragraph(alternative.summary, "  ", hang=2)
        if alternative.command:
            page.line("    ", (line(alternative.command, shell), "command"))


def _section(page: Page, title: str, texts: Iterable[str]) -> None:
    page.gap()
    for index, text in enumerate(texts):
        if title and not index:
            page.line((title, "strong"))
        page.paragraph(text, "  ", hang=2)
