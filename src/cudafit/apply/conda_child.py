"""Solves for conda packages, and installs them, with rattler. It runs as a program of its own.

    python conda_child.py CHANNEL PREFIX SPEC...

With an empty PREFIX it only solves, and prints the packages, and their sizes, as JSON.
"""

import asyncio
import json
import os
import re
import sys

import rattler
from rattler.exceptions import SolverError

NO_SOLUTION = 3


async def main(channel: str, prefix: str, *specs: str) -> int:
    # pixi's settings have the user's mirrors, proxies and credentials.
    client = rattler.Client.from_config(rattler.Config.load_from_default_locations("pixi"))
    gateway, system = rattler.Gateway(client=client), rattler.VirtualPackage.detect()
    asked = [re.sub(r"^([\w.-]+)=([\w.!+]+)=", r"\1 ==\2 ", spec) for spec in specs]
    try:
        records = await rattler.solve([channel], asked, gateway, virtual_packages=system)
    except SolverError as error:
        print(error, file=sys.stderr)
        return NO_SOLUTION
    if prefix:
        await rattler.install(
            records, prefix, client=client, execute_link_scripts=False, show_progress=False
        )
        return 0
    sizes = {f"{each.name.normalized}={each.version}={each.build}": each.size for each in records}
    print(json.dumps(dict(sorted(sizes.items())), indent=1))
    return 0


if __name__ == "__main__":
    status = asyncio.run(main(*sys.argv[1:]))
    sys.stdout.flush()
    # rattler's threads now and then crash an interpreter that is shutting down.
    os._exit(status)
