#!/usr/bin/env python3
"""Time `cudafit explain`, whole process: on ordinary logs, and on 1 GB from a file and a pipe.

The exit status is 1 if a target is missed, or if the one error in the long log is not found.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPORTS = Path(__file__).resolve().parents[1] / "tests/corpus/reports"
CUDAFIT = os.getenv("CUDAFIT") or "cudafit"
MOST_SECONDS, LEAST_MB_A_SECOND, MOST_MB = 0.4, 200, 100
ERROR = b"RuntimeError: CUDA out of memory. Tried to allocate 96.00 MiB\n"


def measure(file, stdin=None):
    start = time.perf_counter()
    command = [CUDAFIT, "explain", "--json", file]
    child = subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE)
    answer = json.loads(child.stdout.read())
    peak = os.wait4(child.pid, 0)[2].ru_maxrss / 1024
    return time.perf_counter() - start, peak, [finding["code"] for finding in answer["findings"]]


def training(size):
    """Lines that hold many of the words that messages are known by."""
    chance = random.Random(0)
    forms = (
        "2026-01-07 10:{0:02}:11,{1} INFO [rank{2}] epoch {0} step {1} loss {3:.4f} cuda:{2}\n",
        "\x1b[32m{0}%\x1b[0m|#####     | {1}/99999 [01:{0:02}<12:00, {3:.2f}it/s, loss={3:.3f}]\r",
        "node{2}:{1}:{0} [{2}] NCCL INFO Channel {0:02} : 0[0] -> 1[1] via P2P/CUMEM\n",
        "/env/lib/python3.11/site-packages/torch/nn/functional.py:{1}: UserWarning: old argument\n",
        "I0107 10:{0:02}:11.{1} 77 saver.py:{2}] Saving to /data/{4:x}.pt, error rate {3:.3f}\n",
    )
    lines, total = [], 0
    while total < size:
        numbers = map(chance.randrange, (60, 99999, 8))
        lines.append(chance.choice(forms).format(*numbers, chance.random(), chance.getrandbits(64)))
        total += len(lines[-1])
    return "".join(lines).encode() + b"\n"


def main():
    with tempfile.TemporaryDirectory() as folder:
        ordinary = Path(folder, "ordinary.log")
        report = REPORTS / "cuda-library-missing/tensorflow-2.4-cuda-11.1.txt"
        ordinary.write_bytes(report.read_bytes() + training(50_000))
        files = [ordinary, *(min(cause.iterdir()) for cause in sorted(REPORTS.iterdir()))]
        times = {f.name: statistics.median(measure(f)[0] for _ in range(5)) for f in files}
        slowest = max(times, key=times.get)
        print(f"a log of 50 kB: {times[ordinary.name]:.2f} s")
        print(f"one report of each cause: median {statistics.median(times.values()):.2f} s")
        print(f"the slowest of these, {slowest}: {times[slowest]:.2f} s")
        missed = times[slowest] > MOST_SECONDS

        long, block = Path(folder, "long.log"), training(4 << 20)
        with long.open("wb") as file:
            for number in range(256):
                file.write(block + ERROR * (number == 255))
        cat = subprocess.Popen(["cat", long], stdout=subprocess.PIPE)
        for how, arguments in (("file", (long,)), ("pipe", ("-", cat.stdout))):
            seconds, peak, codes = measure(*arguments)
            rate = long.stat().st_size / seconds / 1e6
            print(f"1 GiB from a {how}: {seconds:.1f} s, {rate:.0f} MB/s, {peak:.0f} MB, {codes}")
            missed |= rate < LEAST_MB_A_SECOND or peak > MOST_MB or "out-of-memory" not in codes
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
