#!/usr/bin/env python3
"""Time `cudafit fleet` on 5,000 snapshots, whole process.

    python benchmarks/lab/lab.py build torch25-rtx4090 torch214-h100
    python benchmarks/fleet_speed.py

The snapshots are two real ones, padded to 250 packages and dealt over 8 GPUs and 4 drivers. In the
second fleet no two nodes have the same list of packages, so none is judged from memory. The exit
status is 1 if a target is missed.
"""

import json
import random
import subprocess
import sys
import sysconfig
import tempfile
import uuid
from pathlib import Path

from lab import lab
from speed import measure

NODES, PACKAGES, MOST_SECONDS, MOST_MB = 5000, 250, 10, 500
GPUS = {
    "Tesla P100-PCIE-16GB": "6.0",
    "Tesla V100-SXM2-32GB": "7.0",
    "Tesla T4": "7.5",
    "NVIDIA A100-SXM4-80GB": "8.0",
    "NVIDIA A40": "8.6",
    "NVIDIA L40S": "8.9",
    "NVIDIA H100 80GB HBM3": "9.0",
    "NVIDIA B200": "10.0",
}
DRIVERS = {"535.183.01": "12.2", "550.127.05": "12.4", "570.133.07": "12.8", "580.65.06": "13.0"}
CUDAFIT = Path(sysconfig.get_path("scripts"), "cudafit")


def real_snapshot(name):
    scenario = lab.scenarios()[name]
    taken = subprocess.check_output([CUDAFIT, "snapshot"], env=lab.environment(scenario))
    snapshot = json.loads(taken)
    packages = snapshot["packages"]
    plain = next(package for package in packages if package["name"] == "jinja2")
    packages += [plain | {"name": f"other-{n}"} for n in range(PACKAGES - len(packages))]
    return snapshot


def write_fleet(folder, snapshots, all_different):
    chance = random.Random(0)
    for number in range(NODES):
        snapshot, name = chance.choice(snapshots), chance.choice(list(GPUS))
        driver, machine = chance.choice(list(DRIVERS)), snapshot["machine"]
        machine["driver"] |= {"version": driver, "cuda": DRIVERS[driver]}
        machine["gpus"] = [
            machine["gpus"][0]
            | {"name": name, "capability": GPUS[name], "free_mib": chance.randrange(16384)}
            | {"uuid": f"GPU-{uuid.UUID(int=chance.getrandbits(128))}"}
            for _ in range(8)
        ]
        snapshot["packages"][-1]["version"] = f"1.{number * all_different}"
        (folder / f"node{number:04}.json").write_text(json.dumps(snapshot, indent=1))


def main():
    snapshots = [real_snapshot("torch25-rtx4090"), real_snapshot("torch214-h100")]
    missed = False
    for title, all_different in (("two environments", False), ("all different", True)):
        with tempfile.TemporaryDirectory() as folder:
            write_fleet(Path(folder), snapshots, all_different)
            size = sum(path.stat().st_size for path in Path(folder).iterdir()) >> 20
            command = [CUDAFIT, "fleet", folder, "--json"]
            groups = json.loads(subprocess.run(command, capture_output=True).stdout)["groups"]
            if sum(len(group["nodes"]) for group in groups) != NODES:
                sys.exit("not every node is in a group")
            seconds, memory = sorted(measure(command, None, 1) for _ in range(3))[1]
        met = seconds < MOST_SECONDS and memory < MOST_MB
        missed |= not met
        print(
            f"{title:<18}{size} MB in {len(groups)} groups: {seconds:.1f} s, {memory:.0f} MB;"
            f" target {MOST_SECONDS} s, {MOST_MB} MB" + " MISSED" * (not met)
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
