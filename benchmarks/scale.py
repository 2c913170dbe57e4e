#!/usr/bin/env python3
"""Time each command at its usual input, and at ten times that.

    python benchmarks/lab/lab.py build fastop-h100
    python benchmarks/scale.py

The further packages are made up, each with a record of 200 files, and stand on PYTHONPATH beside
the real torch. The binaries are links to a real extension. The exit status is 1 if ten times the
input takes more than ten times as long. `project` and `fleet` have scripts of their own.
"""

import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from explain_speed import training
from lab import lab
from speed import measure

CUDAFIT = Path(sysconfig.get_path("scripts"), "cudafit")
SCENARIO = lab.scenarios()["fastop-h100"]
PACKAGES, BINARIES, REQUIREMENTS, LOG_BYTES = 150, 500, 50, 100_000


def write_packages(site, count):
    for number in range(count):
        name = f"other{number}"
        info = site / f"{name}-1.0.dist-info"
        info.mkdir(parents=True)
        (site / name).mkdir()
        header = (
            f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\nRequires-Dist: numpy>=1.20\n\n"
        )
        (info / "METADATA").write_text(header + "About it.\n" * 500)
        (info / "WHEEL").write_text("Tag: py3-none-any\n")
        files = [f"{name}/part{index}.py" for index in range(200)]
        if number % 5 == 0:
            files.append(f"{name}/native.so")
            shutil.copy(lab.DRIVER / "lib/libcuda.so.1", site / files[-1])
        (info / "RECORD").write_text("".join(f"{file},sha256={'x' * 43},9\n" for file in files))


def commands(folder, times):
    extension = next((lab.ENVS / SCENARIO["env"]).glob("lib/*/site-packages/fastop*.so"))
    shutil.copy(extension, folder)
    write_packages(folder / "site", PACKAGES * times)
    for number in range(BINARIES * times):
        (part := folder / f"binaries/part{number // 100}").mkdir(parents=True, exist_ok=True)
        (part / f"op{number}.so").hardlink_to(folder / extension.name)
    others = "".join(f"other{number}>=1\n" for number in range(REQUIREMENTS * times))
    (folder / "requirements.txt").write_text("torch\ntorchvision\n" + others)
    (folder / "log").write_bytes(training(LOG_BYTES * times))
    return {
        f"check, {PACKAGES} packages": ["check"],
        "check, with its cache empty": ["check"],
        "snapshot of those": ["snapshot", "--force", "-o", folder / "a.json"],
        "diff of two such": ["diff", folder / "a.json", folder / "a.json"],
        f"inspect, {BINARIES} binaries": ["inspect", folder / "binaries"],
        f"plan, {REQUIREMENTS} requirements": ["plan", "-r", folder / "requirements.txt"],
        f"explain, {LOG_BYTES // 1000} kB": ["explain", folder / "log"],
        "run, printing that log": ["run", "--", "cat", folder / "log"],
    }


def timed(times):
    results = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        variables = lab.environment(SCENARIO) | {"PYTHONPATH": str(folder / "site")}
        for title, words in commands(folder, times).items():
            runs = [
                measure([CUDAFIT, *words], variables | {"CUDAFIT_CACHE": f"{folder}/{cache}"})
                for cache in ("abcd" if "empty" in title else "kkkk")
            ][1:]
            results[title] = statistics.median(run[0] for run in runs), max(run[1] for run in runs)
        snapshot = subprocess.check_output([CUDAFIT, "snapshot"], env=variables)
        if snapshot.count(b'"other') < PACKAGES * times:
            sys.exit("not every package was read")
    return results


def main():
    usual, large = timed(1), timed(10)
    for title, (seconds, memory) in usual.items():
        more, most = large[title]
        print(
            f"{title:<30}{seconds:6.2f} s {memory:4.0f} MB   ten times:{more:6.2f} s {most:4.0f} MB"
        )
    return int(any(large[title][0] > 10 * usual[title][0] for title in usual))


if __name__ == "__main__":
    sys.exit(main())
