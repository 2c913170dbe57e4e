#!/usr/bin/env python3
"""Hold the snapshot of every lab scenario against the live check.

    python benchmarks/lab/lab.py build
    python benchmarks/snapshots.py [SCENARIOS.toml]

An unredacted snapshot must give the very same document, and a redacted one the same but for the
home folder and the GPUs' UUIDs. Both are judged outside the scenario. The exit status is 1 for
any miss.
"""

import getpass
import re
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from lab import lab

CUDAFIT = Path(sysconfig.get_path("scripts"), "cudafit")
UUID = re.compile(r"GPU-[0-9a-f-]{36}")


def cudafit(*words, variables=None):
    done = subprocess.run([CUDAFIT, *words], env=variables, capture_output=True, text=True)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"cudafit {words[0]} failed: {done.stderr}")
    return done.stdout


def misses(variables, path):
    live = cudafit("check", "--json", variables=variables)
    whole = cudafit("snapshot", "--no-redact", variables=variables)
    path.write_text(whole)
    if cudafit("check", "--json", "--snapshot", path) != live:
        yield "the unredacted snapshot gives another document"
    shared = cudafit("snapshot", variables=variables)
    path.write_text(shared)
    expected = UUID.sub("", live).replace(str(Path.home()), "/home/user")
    if UUID.sub("", cudafit("check", "--json", "--snapshot", path)) != expected:
        yield "the redacted snapshot gives another document"
    for name in (getpass.getuser(), socket.gethostname(), *UUID.findall(whole)):
        if re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", shared, re.IGNORECASE):
            yield f"the snapshot holds {name}"


def main(file=None):
    scenarios = lab.scenarios(file)
    passed = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, scenario in scenarios.items():
            found = ["not built"]
            if all((lab.ENVS / env / lab.STAMP).exists() for env in lab.needed_envs(scenario)):
                found = list(misses(lab.environment(scenario), Path(folder, "snapshot.json")))
            passed += not found
            for miss in found:
                print(f"{name}: {miss}")
    print(f"{passed} of {len(scenarios)} snapshots give the live findings, and hold no name")
    return int(passed < len(scenarios))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
