"""Which of many machines fit, and what would serve them all?"""

import contextlib
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace

from cudafit.api.fixes import add_fixes
from cudafit.api.fleet.architectures import architecture_lists
from cudafit.api.fleet.planner import Planner
from cudafit.api.fleet.slurm import ask_nodes, list_nodes
from cudafit.binary.source import FormatError
from cudafit.catalog.lookup import has_builds
from cudafit.catalog.specs import family_name, spec_of
from cudafit.evaluate import evaluate
from cudafit.export.commands import render_commands
from cudafit.host.host import Host
from cudafit.model.errors import InputError
from cudafit.model.fleet import Fleet, Group, GroupPlan, Unanswered
from cudafit.model.machine import Gpu, Machine
from cudafit.model.progress import Progress
from cudafit.model.ranges import public
from cudafit.model.report import Report
from cudafit.model.version import Version
from cudafit.render.summary import is_relevant_to_gpu, shown_packages
from cudafit.resolve.plan import unknown_packages
from cudafit.resolve.request import parse_all
from cudafit.schema import snapshot_file
from cudafit.sources.snapshot import node_files, snapshot_bytes


def fleet(
    paths: Sequence[str] = (),
    *,
    slurm: str | None = None,
    python: str | None = None,
    requirements: Sequence[str] = (),
    host: Host | None = None,
    progress: Progress | None = None,
) -> Fleet:
    """`slurm` is a partition, or empty for all. By default it plans for what most nodes have."""
    host = host or Host.here()
    if requirements:
        # A misspelt name is refused before any job is started.
        [*unknown_packages(parse_all(requirements))]
    files = node_files(host, paths)
    nodes = [] if slurm is None else list_nodes(host, slurm)
    asked = [node for node in nodes if node.has_gpu] or nodes
    sorter, unanswered = _Sorter(), []

    def answers() -> Iterator[tuple[str, bytes] | Unanswered]:
        for name, path in files.items():
            try:
                yield name, snapshot_bytes(host, path)
            except FormatError as error:
                yield Unanswered(name, f"its file {error}")
        yield from ask_nodes(host, asked, python) if asked else ()

    for done, answer in enumerate(answers()):
        if progress:
            progress("the nodes", done, len(files) + len(asked))
        if isinstance(answer, Unanswered):
            unanswered.append(answer)
            continue
        try:
            sorter.add(*answer)
        except FormatError as error:
            kind = "file" if answer[0] in files else "answer"
            unanswered.append(Unanswered(answer[0], f"its {kind} {error}"))
    unanswered.sort(key=lambda each: natural(each.node))
    groups = sorter.groups()
    if not groups:
        first = f"; {unanswered[0].node}: {unanswered[0].reason}" if unanswered else ""
        raise InputError(f"no node gave a snapshot{first}")
    if progress:
        progress("the catalog", 0, 1)
    planned, plans = _plans(groups, requirements)
    return Fleet(
        groups=tuple(replace(group, report=add_fixes(group.report)) for group in groups),
        unanswered=tuple(unanswered),
        not_asked=tuple(sorted({n.name for n in nodes} - {n.name for n in asked}, key=natural)),
        requirements=tuple(planned),
        plans=tuple(replace(p, plan=render_commands(p.plan, None, "conda", None)) for p in plans),
        architectures=tuple(architecture_lists([g.report.environment.machine for g in groups])),
    )


def natural(name: str) -> list[tuple[int, str]]:
    """Puts n2 before n10."""
    return [(len(part) if part.isdecimal() else 0, part) for part in re.split(r"(\d+)", name)]


class _Sorter:
    """Judges each distinct snapshot once, and keeps one report for each group."""

    def __init__(self) -> None:
        self._group_of: dict[Hashable, list[str]] = {}
        self._groups: dict[Hashable, tuple[list[str], Report]] = {}

    def add(self, node: str, data: bytes) -> None:
        snapshot, packages = snapshot_file.decode_apart(data)
        # Free memory depends on the running jobs, so it must not tell nodes apart.
        gpus = snapshot.machine.gpus
        machine = replace(snapshot.machine, gpus=gpus and tuple(map(_idle, gpus)))
        key = replace(snapshot, machine=_nameless(machine)), snapshot_file.digest(packages)
        if key not in self._group_of:
            decoded = snapshot_file.decode_packages(packages)
            # The rules ignore most packages, so nodes that differ only in those are judged once.
            names = {each.name for each in decoded if is_relevant_to_gpu(each)}
            own = key[0], tuple(each for each in decoded if each.name in names)
            if own not in self._group_of:
                report = evaluate(replace(snapshot, machine=machine, packages=decoded))
                self._group_of[own] = self._groups.setdefault(_likeness(report), ([], report))[0]
            self._group_of[key] = self._group_of[own]
        self._group_of[key].append(node)

    def groups(self) -> list[Group]:
        found = (Group(tuple(sorted(own, key=natural)), r) for own, r in self._groups.values())
        return sorted(found, key=lambda group: (-len(group.nodes), natural(group.nodes[0])))


def _idle(gpu: Gpu) -> Gpu:
    return replace(gpu, free_mib=None)


def _nameless(machine: Machine) -> Machine:
    """Unredacted UUIDs differ on every node, and decide nothing unless a variable names one."""
    if not machine.gpus or "GPU-" in (machine.variable("CUDA_VISIBLE_DEVICES") or ""):
        return machine
    return replace(machine, gpus=tuple(replace(g, uuid=g.uuid and "GPU-") for g in machine.gpus))


def _likeness(report: Report) -> Hashable:
    machine = report.environment.machine
    return (
        tuple(sorted((gpu.name, str(gpu.capability)) for gpu in machine.gpus or ())),
        (machine.driver.version, machine.os, machine.arch, machine.glibc, machine.cpu_flags),
        report.environment.python.version,
        frozenset(map(str, shown_packages(report.environment))),
        report.verdict,
        tuple(finding.identity for finding in report.findings),
    )


def _plans(
    groups: list[Group], requirements: Sequence[str]
) -> tuple[Sequence[str], list[GroupPlan]]:
    environments: Counter[tuple[tuple[tuple[str, str], ...], Version | None]] = Counter()
    for group in groups:
        env = group.report.environment
        known = (p for p, _ in env.builds() if has_builds(p.name))
        main = (each for each in known if each.name not in spec_of(each.name).parts)
        found = {family_name(each.name): public(each.version) for each in main}
        if found or requirements:
            environments[tuple(found.items()), env.python.version] += len(group.nodes)
    if not environments:
        return (), []
    installed, python = environments.most_common(1)[0][0]
    machines = [group.report.environment.machine for group in groups]
    if not requirements:
        # Keeping the versions in use is the smallest change, if they can serve every node.
        pins = [f"{name}=={version}" for name, version in installed]
        with contextlib.suppress(InputError):
            if kept := Planner(pins, machines, python).one_plan():
                return pins, [kept]
        requirements = [name for name, _ in installed]
    return requirements, list(Planner(requirements, machines, python).fewest())
