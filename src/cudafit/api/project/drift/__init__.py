"""What has changed on the index since a project was written, apart from its GPU packages."""

from cudafit.api.project.drift.found import Drift, together
from cudafit.api.project.drift.libraries import (
    of_libraries,
    of_locked_libraries,
    of_withdrawn,
    taken_libraries,
)
from cudafit.api.project.drift.old_code import of_old_code
from cudafit.api.project.drift.old_pins import of_old_pins, of_older_libraries
from cudafit.api.project.drift.unstated import of_unstated_needs
from cudafit.api.project.drift.wheels import of_pins_without_wheels, of_setup_script
from cudafit.model.manifest import Installation
from cudafit.model.project import Project
from cudafit.resolve.fresh import FreshInstall
from cudafit.resolve.written import Written


def drift_of(project: Project, way: Installation, written: Written) -> Drift:
    """A lock file holds the releases that the project was written for, so only clashes count."""
    python = written.environment.python.version
    if python is None or not project.frameworks:
        return Drift()
    if way.lock:
        return together(of_locked_libraries(project, written))
    taken = taken_libraries(project, way, written, python)
    fresh = FreshInstall(project, way, written, taken, python)
    known = together(
        (
            *of_withdrawn(written, python),
            *of_libraries(project, written, taken),
            *of_older_libraries(fresh, taken),
            *of_old_pins(fresh),
            *of_unstated_needs(fresh),
            *of_setup_script(way, written, python),
        )
    )
    # A project's age says nothing more about a package for which a limit is already known.
    limited = {each.name for each in known.limits}
    doubts = (*of_old_code(project, fresh, limited), *of_pins_without_wheels(written, python))
    return together((known, *doubts))
