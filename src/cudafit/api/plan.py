"""What exactly should I install?"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from cudafit.host.host import Host
from cudafit.model.machine import NO_OVERRIDES, MachineOverrides
from cudafit.model.plan import Plan, Shell, Via
from cudafit.model.progress import Progress


def plan(
    requirements: Sequence[str],
    overrides: MachineOverrides = NO_OVERRIDES,
    *,
    files: Sequence[str] = (),
    via: Via = "pip",
    shell: Shell | None = None,
    python: str | None = None,
    resolve: bool = False,
    from_source: bool = False,
    file: str | None = None,
    host: Host | None = None,
    progress: Progress | None = None,
) -> Plan:
    """`file` is where the caller will write the plan's file; the commands then read it there."""
    from cudafit.export.commands import render_commands
    from cudafit.resolve.plan import make_plan
    from cudafit.resolve.request import Target, parse_request
    from cudafit.resolve.source import source_plan
    from cudafit.sources.installed.interpreter import find_conda
    from cudafit.sources.requirements import read_requirements
    from cudafit.sources.target import read_target

    host = host or Host.here()
    listed = [read_requirements(host, path) for path in files]
    machine, usual = read_target(host, overrides, python)
    target = Target(machine, via, overrides.python or (usual if python else None), usual)
    request = parse_request(
        [*requirements, *(line for found in listed for line in found.lines)], target
    )
    found = source_plan(request, target) if from_source else make_plan(request, target)
    found = replace(found, gaps=(*found.gaps, *(text for each in listed for text in each.left_out)))
    conda = find_conda(host)
    if resolve:
        from cudafit.apply.resolve import resolve as pinned

        if progress:
            progress("the package indexes", 0, 1)
        found = pinned(found, host, conda)
    elsewhere = (machine.os == "windows") != host.windows
    return render_commands(found, shell, "conda" if elsewhere else conda or "conda", file)
