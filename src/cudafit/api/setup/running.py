"""Runs the steps in order. Where a failure shows what is missing, it adds that and tries again."""

import re
from collections.abc import Callable

from cudafit.api.setup.port.includes import missing_includes
from cudafit.api.setup.repairs import Repair, advice_for, own_headers, repair_for, repair_in
from cudafit.api.setup.steps import Log, StepFailed, WrongArchitecture
from cudafit.api.setup.work import Work
from cudafit.model.errors import InputError
from cudafit.model.machine import MachineOverrides
from cudafit.model.project_setup import StepName, StepResult
from cudafit.model.report import Finding
from cudafit.rules.phrases import listed

_MOST_REPAIRS = 10
# The log's first error is quoted anyway, and the rules have passed the toolkit and the compiler.
_SAID_BETTER: tuple[str, ...] = (
    "program-error",
    "run-failed",
    "toolkit-mismatch",
    "host-compiler-unsupported",
)
_SAID_BETTER += ("build-prerequisite-missing",)
_OF_THE_DRIVER = ("driver-unavailable", "gpu-hidden", "no-gpu")
_NEEDS_ONE_JOB = re.compile(r"Killed|out of memory|(?m:^make.*\*\*\*)")


class Run:
    def __init__(
        self, work: Work, overrides: MachineOverrides, lock: int, say: Callable[[str], None]
    ) -> None:
        self._work, self._overrides, self._say = work, overrides, say
        self._logs = {name: Log(work.site.workspace.log(name), lock) for name in work.steps()}
        self.results = {name: StepResult(name, "not-run") for name in work.steps()}
        self.cause: Finding | None = None
        """What `explain` makes of the failure."""
        self._repairs: list[str] = []

    def carry_out(self) -> bool:
        """Whether every step passed."""
        site, passed = self._work.site, None
        for left in reversed(range(_MOST_REPAIRS + 1)):
            starts = {name: log.size() for name, log in self._logs.items()}
            site.doubts = None
            name, failure = self._until_failure()
            doubts = failure or site.doubts
            passed = passed if failure else (site.saved, len(self._repairs))
            text = self._logs[name].text(starts[name]) if doubts else ""
            findings = self._explained(text) if failure else ()
            if left and self._repaired_optional_build(self._logs["build"].text(starts["build"])):
                continue
            if not (doubts and left and self._repaired(name, doubts, text, findings)):
                break
        if failure and passed:
            self._say("That made it worse; going back to the versions that passed")
            site.saved, self._repairs = passed[0], self._repairs[: passed[1]]
            (name, failure), findings = self._until_failure(), ()
        known = (f for f in findings if f.code not in _SAID_BETTER and f.confidence != "possible")
        # A driver that is missing here says nothing of a machine that was described.
        known = (f for f in known if site.has_gpu or f.code not in _OF_THE_DRIVER)
        if site.offer.porting.left:
            # No release that suits the machine has those names, or it would have been chosen.
            known = (f for f in known if f.code != "package-mismatch")
        self.cause = next((each for each in known if each.severity == "error"), None)
        last, advice = self.results[name], advice_for(text) if failure else ()
        self.results[name] = last._replace(notes=(*last.notes, *advice, *self._repairs))
        return failure is None

    def _until_failure(self) -> tuple[StepName, StepFailed | None]:
        self.results = {name: StepResult(name, "not-run") for name in self.results}
        for name, step in self._work.steps().items():
            log = self._logs[name]
            try:
                notes = step(log)
            except (StepFailed, InputError) as error:
                failure = error if isinstance(error, StepFailed) else StepFailed(f"{error}.")
                self.results[name] = StepResult(name, "failed", log.existing, failure.notes)
                return name, failure
            self.results[name] = StepResult(
                name, "done" if log.is_written else "unchanged", log.existing, notes
            )
        return name, None

    def _explained(self, text: str) -> tuple[Finding, ...]:
        from cudafit.api.explain import explain

        site = self._work.site
        python = site.workspace.python if self._work.is_done("packages") else None
        try:
            found = explain(text.encode(), self._overrides, python=python, host=site.active)
        except InputError:
            return ()
        # The rest are about the environment, and did not stop this step.
        quoting = (f for f in found.report.findings if any(e.quotation for e in f.evidence))
        return tuple(quoting)

    def _repaired(
        self, name: StepName, failure: StepFailed, text: str, findings: tuple[Finding, ...]
    ) -> bool:
        work = self._work
        if name not in ("build", "proof"):
            return False
        if name == "build" and self._found_headers(text):
            return True
        found = repair_for(text, failure.tracebacks, {*work.versions()})
        if isinstance(failure, WrongArchitecture) and not work.site.saved.adds_architectures:
            found = Repair(architectures=tuple(f"sm_{each}" for each in work.site.architectures))
        if self._applied(name, found) or self._applied(name, repair_in(findings)):
            return True
        # Old Makefiles often leave out what must be made first.
        if name == "build" and work.builds.jobs > 1 and _NEEDS_ONE_JOB.search(text):
            work.builds.jobs = 1
            self._say("The build failed; trying again with one job at a time")
            return True
        return False

    def _repaired_optional_build(self, text: str) -> bool:
        work = self._work
        if self.results["build"].outcome != "done" or not work.builds.failures():
            return False
        found = repair_for(text, (), {*work.versions()})
        if is_repaired := self._found_headers(text) or self._applied("build", found):
            work.builds.forget_failures()
        return is_repaired

    def _found_headers(self, text: str) -> bool:
        sources = self._work.site.prepared.tree.of("cuda", "native")
        return self._applied("build", own_headers(text, sources)) or self._added_includes(text)

    def _added_includes(self, text: str) -> bool:
        site = self._work.site
        if not (edits := missing_includes(site.prepared.tree, text)):
            return False
        site.record.edit(edits)
        # Other files may lack one too, and make can name them all at once.
        self._work.builds.keeps_going = True
        paths = listed(each.path for each in edits)
        self._say(f"The build failed; trying again with the missing #include in {paths}")
        self._repairs.append(f"A missing #include was added to {paths}.")
        return True

    def _applied(self, name: StepName, found: Repair) -> bool:
        """Nothing is tried twice."""
        saved = self._work.site.saved
        moved = (*saved.released, *saved.earlier)
        conda = (*saved.conda_asked, *saved.conda_added)
        repair = found.without(Repair(conda, saved.added, moved, moved, (), saved.include_folders))
        if not repair or (repair.added and not saved.python):
            return False
        self._work.repair(repair)
        self._say(f"The {name} failed; trying again {repair}")
        self._repairs.append(f"It was tried again {repair}.")
        return True
