"""The answer of `verify`."""

from msgspec import Struct

from cudafit.model.probe_run import Device
from cudafit.model.report import Report


class Verification(Struct, frozen=True):
    report: Report
    """The probe runs are in its environment."""
    device: Device

    @property
    def passed(self) -> bool:
        """A framework computed, and every probe agreed with the CPU."""
        probe_runs = self.report.environment.probe_runs
        return any(probe_run.package for probe_run in probe_runs) and all(
            probe_run.passed for probe_run in probe_runs
        )

    @property
    def verified(self) -> bool:
        return self.device == "gpu" and self.passed and self.report.verdict == "fits"
