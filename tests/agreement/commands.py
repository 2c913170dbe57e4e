"""Puts one list of pins and one machine to `plan`, `check --snapshot`, `explain` and `project`."""

import random
from pathlib import Path
from typing import NamedTuple

from makers.snapshot import store
from msgspec.structs import replace

from cudafit.api.check import check
from cudafit.api.explain import explain
from cudafit.api.plan import plan
from cudafit.api.project import project
from cudafit.catalog.lookup import has_builds, releases
from cudafit.catalog.nvidia.cuda import architectures, toolkits
from cudafit.catalog.specs import family_name, specs
from cudafit.model.environment import Environment
from cudafit.model.machine import Machine, MachineOverrides
from cudafit.model.outcome import Unknown
from cudafit.model.ranges import matches
from cudafit.model.version import Version
from cudafit.resolve.dependencies import brought_by

VERDICTS = {True: "fits", False: "broken", None: "unknown"}


class Case(NamedTuple):
    builds: tuple
    machine: MachineOverrides

    def __str__(self):
        pins = " ".join(f"{row.name}=={row.version}" for row in self.builds)
        return f"{pins} on {self.machine}"


class Answer(NamedTuple):
    verdict: str
    problems: tuple
    """The errors, the first one first: each one's type, code and package."""
    missing: frozenset = frozenset()
    """The kinds of fact that the rules lacked."""


def named(problem):
    root = problem.root
    return type(root).__name__, root.code, root.subject and family_name(root.subject)


def answer_of(report):
    errors = (each for each in report.every_finding() if each.severity == "error")
    outcomes = (each.outcome for each in report.results)
    missing = (each.missing for each in outcomes if isinstance(each, Unknown) and each.decisive)
    return Answer(report.verdict, tuple(named(each.problem) for each in errors), frozenset(missing))


def results(case, folder):
    """`===` asks plan for the very build. With `==` it may choose another build of the release."""
    folder, machine = Path(folder), case.machine
    pins = "".join(f"{row.name}=={row.version}\n" for row in case.builds)
    (folder / "project").mkdir(exist_ok=True)
    (folder / "project/requirements.txt").write_text(pins)
    installed = tuple(replace(row.package(), basis="installed") for row in case.builds)
    full = store(folder / "full.json", Environment(packages=installed))
    empty = replace(machine, snapshot=store(folder / "empty.json", Environment()))
    return {
        "plan": plan(pins.replace("==", "===").split(), empty),
        "check": check(overrides=replace(machine, snapshot=full)),
        "explain": explain(pins.encode(), machine),
        "project": project(str(folder / "project"), empty),
    }


def answers(case, folder):
    found = results(case, folder)
    planned = found["plan"]
    return {
        "plan": Answer(VERDICTS[planned.possible], tuple(map(named, planned.problems))),
        "check": answer_of(found["check"]),
        "explain": answer_of(found["explain"].report),
        "project": answer_of(found["project"].report),
    }


def assert_agreement(case, folder):
    """Gives the verdict that they share."""
    found = answers(case, folder)
    planned, checked, explained, examined = found.values()
    shown = "\n".join([str(case), *(f"{name}: {answer}" for name, answer in found.items())])
    assert (checked.verdict, set(checked.problems)) == (
        explained.verdict,
        set(explained.problems),
    ), shown
    assert examined.verdict == planned.verdict, shown
    assert checked.verdict == planned.verdict, shown
    if planned.verdict == "broken":
        assert planned.problems[0] in checked.problems, shown
        assert set(examined.problems) & set(checked.problems), shown
    return planned.verdict


def draw(seed, first=None):
    """1 to 4 builds and a machine. Most are near a set that works, where faults are subtle."""
    rng = random.Random(seed)
    os = rng.choice(["linux", "linux", "linux", "wsl", "windows"])
    machine = Machine(os, "aarch64" if os == "linux" and rng.random() < 0.1 else "x86_64")
    names = [spec.name for spec in specs() if has_builds(spec.name)]
    while True:
        asked = [
            *filter(None, [first]),
            *rng.sample(names, rng.choice([1, 1, 2, 2, 3]) - bool(first)),
        ]
        if len(builds := _builds_for(asked, machine, rng)) <= 4:
            return Case(builds, _machine_for(builds, machine, rng))


def _builds_for(names, machine, rng):
    """With a build of each GPU package that they require, as any real environment has."""
    chosen = {}
    for name in (name for name in names if name not in chosen):
        # A package with no build for the platform is drawn too.
        rows = [row for row in releases(name) if row.is_for(machine)] or releases(name)[:1]
        for keeps, chance in (
            (lambda row: _suits(row, chosen, machine), 0.85),
            (lambda row: all(set(row.pythons) & set(o.pythons) for o in chosen.values()), 0.9),
            (lambda row: all(row.cuda == other.cuda for other in chosen.values()), 0.6),
        ):
            rows = (rng.random() < chance and [*filter(keeps, rows)]) or rows
        chosen[name] = rng.choice(rows)
        names += brought_by(chosen[name].package(), machine)
    return tuple(chosen.values())


def _suits(row, chosen, machine):
    pairs = [pair for other in chosen.values() for pair in ((row, other), (other, row))]
    needs = (
        (brought_by(one.package(), machine).get(family_name(other.name)), other)
        for one, other in pairs
    )
    return all(need is None or matches(other.version, need.specifier) for need, other in needs)


def _machine_for(builds, machine, rng):
    cuda = builds[0].cuda or Version("12.4")
    gpus = [row for row in architectures() if not row.integrated]
    drivers = [row for row in toolkits() if row.shipped_driver(machine.os)]
    pythons = [Version(f"3.{minor}") for minor in range(6, 16)]
    if rng.random() < 0.7:
        gpus = [row for row in gpus if row.is_known_to(cuda) and row.capability.major > 4] or gpus
        drivers = [
            row for row in drivers if row.version > max(cuda, gpus[-1].first_toolkit)
        ] or drivers
    if rng.random() < 0.9:
        pythons = sorted(set.intersection(*(set(row.pythons) for row in builds))) or pythons
    capabilities = {str(row.capability) for row in rng.choices(gpus, k=rng.choice([1, 1, 1, 2]))}
    driver = rng.choice(drivers).shipped_driver(machine.os)
    return MachineOverrides(
        tuple(sorted(capabilities)), driver, machine.os, machine.arch, rng.choice(pythons)
    )
