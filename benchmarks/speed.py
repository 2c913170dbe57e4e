#!/usr/bin/env python3
"""Time cudafit beside its peers, whole process, taking turns in one run.

    python benchmarks/lab/lab.py build torch214-h100
    python benchmarks/speed.py
    python benchmarks/speed.py vllm      `check` alone, after `lab.py build vllm35-rtx4090`

Run it with the Python that has cudafit and its `test` extra, which brings cuobjdump. The exit
status is 1 if a target is missed.
"""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from lab import lab

ROUNDS = 7
MOST_MB = 100
PASTED = "RTX 5090, torch 2.5.1+cu124: CUDA error: no kernel image is available"
MOST_PLAN_SECONDS = 0.4
LIBRARIES = "click, msgspec, packaging.requirements"
DOCTOR = """
import runpy, sys
folder = sys.argv[1]
sys.path.append(folder)
sys.argv[1:] = ["diagnose"]
runpy.run_path(folder + "/bin/cuda-doctor", run_name="__main__")
"""


def measure(command, variables, expected=0):
    """Seconds, and the peak memory in MB of the largest process in its tree."""
    start = time.perf_counter()
    child = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) != expected:
        sys.exit(f"{command} failed")
    return seconds, usage.ru_maxrss / 1024


def doctor():
    """It examines the Python that it runs in, so it goes on that one's path, in a folder apart."""
    folder = lab.LAB / "cuda-doctor"
    if not folder.exists():
        install = ["uv", "pip", "install", "-q", "--python-version", "3.11", "--target", folder]
        subprocess.run([*install, "--python", sys.executable, "cuda-doctor==0.2.0"], check=True)
    return folder


def plan_times(cudafit):
    for name, case in json.loads((lab.CORPUS / "plans.json").read_text()).items():
        options = [f"--{key}={case[key]}" for key in ("gpu", "driver", "os", "via")]
        options += [f"--python-version={case['python']}"] if case["python"] else []
        command = [cudafit, "plan", *case["want"], *options]
        status = int(not case["possible"])
        yield statistics.median(measure(command, None, status)[0] for _ in range(ROUNDS)), name


def starts_are_quick(cudafit):
    """In starts of a Python that does nothing. The libraries alone give the floor."""
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder, "error.txt")).write_text(PASTED)
        commands = {
            "bare Python": ([sys.executable, "-c", "pass"], 0, None),
            "its libraries": ([sys.executable, "-c", f"import {LIBRARIES}"], 0, None),
            "plan, one package": ([cudafit, "plan", "torch", "--gpu=A100", "--driver=570"], 0, 6),
            "explain, one error": ([cudafit, "explain", log], 1, 8),
        }
        rounds = [
            [measure(command, None, status)[0] for command, status, _ in commands.values()]
            for _ in range(3 * ROUNDS)
        ]
    seconds, all_met = [*map(statistics.median, zip(*rounds, strict=True))], True
    for (name, (_, _, most)), own in zip(commands.items(), seconds, strict=True):
        starts = own / seconds[0]
        met = most is None or starts <= most
        all_met &= met
        target = f"; target {most}{'' if met else ' MISSED'}" if most else ""
        print(f"{name:<20}{own:7.3f} s  {starts:.1f} starts{target}")
    return all_met


def main(which="torch"):
    is_vllm = which == "vllm"
    scenario = lab.scenarios(extra=True)["vllm35-rtx4090" if is_vllm else "torch214-h100"]
    variables = lab.environment(scenario)
    prefix = lab.ENVS / scenario["env"]
    library = next(prefix.glob("lib/*/site-packages/torch/lib/libtorch_cuda.so"))
    cudafit = Path(sysconfig.get_path("scripts"), "cudafit")
    cuobjdump = Path(sysconfig.get_path("platlib"), "nvidia/cu13/bin/cuobjdump")
    commands = {
        "collect_env": [prefix / "bin/python", "-Wignore", "-m", "torch.utils.collect_env"],
        "check": [cudafit, "check"],
        "check, empty cache": [cudafit, "check"],
    }
    if not is_vllm:
        commands["cuda-doctor"] = [prefix / "bin/python", "-Wignore", "-c", DOCTOR, doctor()]
        commands["cuobjdump -lelf"] = [cuobjdump, "-lelf", library]
        commands["inspect"] = [cudafit, "inspect", library]
    runs = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as caches:
        # The first round only warms the disk cache, Python's bytecode and cudafit's cache.
        for number in range(ROUNDS + 1):
            for name, command in commands.items():
                cache = f"{caches}/{number if 'empty' in name else 'kept'}"
                result = measure(command, variables | {"CUDAFIT_CACHE": cache})
                runs[name] += [result] if number else []
    seconds = {name: statistics.median(run[0] for run in found) for name, found in runs.items()}
    memory = {name: max(run[1] for run in found) for name, found in runs.items()}
    targets = {
        "check": ("collect_env", 20 if is_vllm else 25),
        "check, empty cache": ("collect_env", 6 if is_vllm else 4),
        "inspect": ("cuobjdump -lelf", 150),
    }
    missed = False
    for name in commands:
        line = f"{name:<20}{seconds[name]:7.3f} s {memory[name]:6.0f} MB"
        if name in targets:
            peer, least = targets[name]
            ratio = seconds[peer] / seconds[name]
            met = ratio >= least and memory[name] < (
                80 if is_vllm else 40 if name == "check" else MOST_MB
            )
            missed |= not met
            line += f"  {ratio:.1f} times as fast as {peer}; target {least}" + " MISSED" * (not met)
        print(line)
    if is_vllm:
        return int(missed)
    missed |= not starts_are_quick(cudafit)
    slowest, name = max(plan_times(cudafit))
    print(f"{'plan, slowest case':<20}{slowest:7.3f} s ({name}); target {MOST_PLAN_SECONDS} s")
    return int(missed or slowest >= MOST_PLAN_SECONDS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
