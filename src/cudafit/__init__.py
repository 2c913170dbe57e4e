"""Will this GPU software run on this machine, and if not, why not?

    import cudafit
    cudafit.check().raise_if_broken()

The names in `__all__` are public; the submodules are private.
"""

__version__ = "0.1.0"
__all__ = [
    "BrokenError",
    "Comparison",
    "Explanation",
    "Finding",
    "Fix",
    "Fleet",
    "InputError",
    "Inspection",
    "Pages",
    "Plan",
    "ProjectReport",
    "Report",
    "Snapshot",
    "Verification",
    "check",
    "diff",
    "explain",
    "fleet",
    "inspect",
    "plan",
    "project",
    "snapshot",
    "verify",
    "why",
]

# Type checkers recognise this name. Importing it from `typing` would slow every start.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from cudafit._public.functions import check, explain, inspect, plan, project, verify, why
    from cudafit._public.machines import diff, fleet, snapshot
    from cudafit.model.errors import InputError
    from cudafit.schema.machines import Comparison, Fleet, Snapshot
    from cudafit.schema.results import (
        BrokenError,
        Explanation,
        Finding,
        Fix,
        Inspection,
        Pages,
        Plan,
        ProjectReport,
        Report,
    )
    from cudafit.schema.verification import Verification
else:
    _HOMES = ("model.errors", "schema.results", "_public.functions", "_public.machines")

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'cudafit' has no attribute {name!r}")
        from importlib import import_module

        homes = (vars(import_module(f"cudafit.{home}")) for home in _HOMES)
        return next(home[name] for home in homes if name in home)

    def __dir__():
        return [*__all__, "__version__"]
