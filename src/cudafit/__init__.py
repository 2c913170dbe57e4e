"""Will this GPU software run on this machine, and if not, why not?

    import cudafit
    cudafit.check().raise_if_broken()

The names in `__all__` are public; the submodules are private.
"""

__version__ = "0.1.0"
__all__ = [
    "BrokenError",
    "Explanation",
    "Finding",
    "Fix",
    "InputError",
    "Inspection",
    "Plan",
    "ProjectReport",
    "Report",
    "check",
    "explain",
    "inspect",
    "plan",
    "project",
]

# Type checkers recognise this name. Importing it from `typing` would slow every start.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from cudafit._public.functions import check, explain, inspect, plan, project
    from cudafit.model.errors import InputError
    from cudafit.schema.results import (
        BrokenError,
        Explanation,
        Finding,
        Fix,
        Inspection,
        Plan,
        ProjectReport,
        Report,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'cudafit' has no attribute {name!r}")
        from cudafit._public import functions
        from cudafit.model import errors
        from cudafit.schema import results

        return next(vars(home)[name] for home in (errors, results, functions) if name in vars(home))

    def __dir__():
        return [*__all__, "__version__"]
