#!/usr/bin/env python3
"""Break real environments as users do, and carry out what `explain` says until the program runs.

    python benchmarks/mismatches/score.py FOLDER SEED COUNT [--again]

A case installs a stack as the index had it on one day, and moves one package to its release of
another day. If the program then fails, `explain` gets its output alone. The first fix is carried
out, for up to three rounds. Each case is kept in FOLDER; --again repeats those that were not cured
in one round. It needs uv, an index that gives dates, and 25 GB.
"""

import argparse
import datetime
import json
import random
import subprocess
import sysconfig
from collections import Counter
from pathlib import Path

import tomllib
from environment import Environment, newest_on

CUDAFIT = str(Path(sysconfig.get_path("scripts"), "cudafit"))
STACKS = tomllib.loads(Path(__file__).with_name("stacks.toml").read_text())
DAYS = ("2023-08-01", "2024-06-01", "2025-06-01", "2027-01-01")
# Each release of these brings gigabytes, so they move only among DAYS.
LARGE = ("torch", "torchvision", "torchaudio", "xformers", "vllm", "tensorflow", "tensorflow-text")
LEAST_DAYS_APART = 540
ROUNDS = 3


def draw(seed, count):
    chance, cases = random.Random(seed), set()
    first, last = (datetime.date.fromisoformat(day) for day in (DAYS[0], DAYS[-1]))
    while len(cases) < count:
        day, name = chance.choice(DAYS), chance.choice(sorted(STACKS))
        asked, beneath = STACKS[name]["packages"], STACKS[name]["beneath"]
        moved = chance.choice([*asked, *beneath, *(each for each in asked if each not in LARGE)])
        other = first + datetime.timedelta(chance.randrange((last - first).days))
        other = chance.choice(DAYS if moved in LARGE else (str(other), DAYS[-1]))
        if (
            abs(datetime.date.fromisoformat(other) - datetime.date.fromisoformat(day)).days
            > LEAST_DAYS_APART
        ):
            cases.add((day, name, moved, other))
    return sorted(cases, reverse=True)


def ask(*words, text=None):
    done = subprocess.run([CUDAFIT, *words, "--json"], input=text, capture_output=True, text=True)
    return json.loads(done.stdout)


def check(env):
    report = ask("check", "--python", env.python, "--gpu", "A100", "--driver", "595.45.04")
    return [
        report["verdict"],
        *(f["summary"] for f in report["findings"] if f["severity"] != "note"),
    ]


def works_unchanged(env, name, day):
    record = env.folder / f"stock-{name}-{day}.txt"
    if not record.exists():
        stack = STACKS[name]
        record.write_text(env.start_afresh(stack["packages"], day) or env.run(stack["program"]))
    return not record.read_text()


def try_case(env, day, name, moved, other):
    stack, pin = STACKS[name], newest_on(moved, other)
    if not (pin and works_unchanged(env, name, day)):
        return {"outcome": "not tried"}
    failure = env.start_afresh(stack["packages"], day)
    before = env.versions()
    if failure or env.install(pin) or env.versions() == before:
        return {"outcome": "not tried"}
    result = {"pin": pin, "versions": env.versions(), "check": check(env), "rounds": []}
    output = env.run(stack["program"])
    while output and len(result["rounds"]) < ROUNDS:
        findings = ask("explain", "-", text=output)["findings"]
        errors = [each for each in findings if each["severity"] == "error"]
        commands = errors[0]["fixes"][0]["commands"] if errors and errors[0]["fixes"] else []
        refusal = env.carry_out(commands)
        step = {"output": output, "code": errors[0]["code"] if errors else None}
        result["rounds"].append(step | {"commands": commands, "refusal": refusal})
        if refusal or commands in [each["commands"] for each in result["rounds"][:-1]]:
            break
        output = env.run(stack["program"])
    rounds = len(result["rounds"])
    outcome = "not cured" if output else f"cured in {rounds}" if rounds else "still runs"
    return result | {"outcome": outcome}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--again", action="store_true")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    env, tally = Environment(options.folder.resolve()), Counter()
    for case in draw(options.seed, options.count):
        record = options.folder / f"{options.seed}_{'_'.join(case)}.json"
        result = json.loads(record.read_text()) if record.exists() else None
        if not result or (options.again and result.get("rounds") and result["outcome"][-1] != "1"):
            result = try_case(env, *case)
            record.write_text(json.dumps(result, indent=1))
        verdict = result.get("check", ["-"])[0]
        print(*case, result["outcome"], f"check: {verdict}", sep="  ", flush=True)
        tally[result["outcome"], verdict] += 1
    for (outcome, verdict), count in sorted(tally.items()):
        print(f"{count:4}  {outcome}, and check says {verdict}")


if __name__ == "__main__":
    main()
