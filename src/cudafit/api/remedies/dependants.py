"""Lets the packages that rest on a library move with it.

pip heeds only the requirements of what it is given. It keeps each of those that still suits.
"""

from msgspec.structs import replace

from cudafit.api.remedies.case import Case
from cudafit.api.remedies.pins import requirements_in
from cudafit.catalog.modules import distributions_of, is_shared, requirements_by_name
from cudafit.catalog.specs import spec_of
from cudafit.compat.library_needs import left_in_the_way
from cudafit.export.shell import line, remark
from cudafit.export.steps import pip_of
from cudafit.model.action import Fix
from cudafit.model.requirement import normalised
from cudafit.rules.phrases import listed


def with_dependants(case: Case, fix: Fix) -> Fix:
    """Those that the traceback passes through, since they are sure to be installed and in use."""
    last = "".join(fix.commands[-1:])
    wanted = requirements_in(last)
    # With --upgrade or another index, naming a package would change it for no reason.
    if fix.actions or " -" in last.partition(" pip install")[2]:
        return fix
    limited = {each.name for each in wanted if each.specifier}
    installed = map(_distribution, case.env.run.packages if case.env.run else ())
    resting = (name for name in installed if limited & {*requirements_by_name().get(name, ())})
    if not (names := [name for name in resting if name not in {each.name for each in wanted}]):
        return fix
    summary = f"{fix.summary}; pip changes {listed(names)} only if that is needed"
    return Fix(summary, (*fix.commands[:-1], " ".join([last, *names])))


def without_leftovers(case: Case, fix: Fix) -> Fix:
    """pip leaves what the replaced release had brought."""
    last = "".join(fix.commands[-1:])
    present = {each.name: each.version for each in case.env.packages}
    pins = requirements_in(last)
    names = [name for pin in pins for name in left_in_the_way(pin, present.get(pin.name, ""))]
    if not names:
        return fix
    why = remark("later releases bring this, and it stops that one from starting", case.shell)
    removal = line(pip_of(case.env).uninstall(*names), case.shell)
    return replace(fix, commands=(*fix.commands[:-1], why, removal, last))


def _distribution(module: str) -> str:
    """Empty if another might hold the module, or if its build has to suit the machine."""
    name = normalised(module)
    is_plain = distributions_of(module) == (name,) and not spec_of(name).has_gpu_code
    return name if is_plain and not is_shared(module) else ""
