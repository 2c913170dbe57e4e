#!/usr/bin/env python3
"""Really make cudafit's plans and fixes, and check the outcome on the stand-in driver.

    python benchmarks/carry_out.py plans [NAME...]    five plans, each built with --create
    python benchmarks/carry_out.py fixes [NAME...]    --fix and undo, on each broken lab scenario

It needs the built lab, micromamba and Python 3.12. Each environment is made afresh, and deleted
afterwards. A fix that needs upstream's own site is passed over for the next one. Where --fix leaves
the fix to the user, its printed commands are run in a shell.
"""

import json
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from lab import lab

CUDAFIT = str(Path(sysconfig.get_path("scripts"), "cudafit"))
CONFIG = lab.load()
LISTS_GPU = "import tensorflow as tf; assert tf.config.experimental.list_physical_devices('GPU')"
COUNTS_GPU = "import torch; assert torch.cuda.device_count()"
# For each: the scenario whose machine it is for, the request, and what must then run.
PLANS = {
    "tensorflow-1.15": ("tf115-rtx2060", "tensorflow==1.15.* --via conda", LISTS_GPU),
    "tensorflow-2.4": ("tf24-cuda110", "tensorflow==2.4.* --via conda", LISTS_GPU),
    "tensorflow": ("torch214-h100", "tensorflow --python-version 3.12", LISTS_GPU),
    "torch": ("torch214-h100", "torch --python-version 3.12", COUNTS_GPU),
    "jax": ("torch214-h100", "jax --python-version 3.12", "import jax, jax_plugins.xla_cuda13"),
}
# The real framework's word on a scenario: it must fail before the fix, and pass after it.
WITNESSES = {
    "tf24-cuda111": LISTS_GPU,
    "torch25-vision21": "import torch, torchvision; "
    "torchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)",
    "torch-cpu": COUNTS_GPU,
}
OUT_OF_REACH = ("--extra-index-url", "--find-links", "NVIDIA's archive")


class Failed(Exception):
    pass


def ask(variables, *words):
    done = subprocess.run(
        [CUDAFIT, *map(str, words), "--json"], env=variables, capture_output=True, text=True
    )
    if not done.stdout:
        raise Failed(done.stderr.strip()[-600:])
    return json.loads(done.stdout)


def run(commands, folder, variables):
    """Run the commands in a shell as a user would, then `cudafit check` in that same shell."""
    hook = 'eval "$(micromamba shell hook --shell bash)"'
    script = "\n".join([hook, "set -e", *commands, f"{CUDAFIT} check --json >verdict.json || true"])
    done = subprocess.run(
        ["bash", "-c", script], cwd=folder, env=variables, capture_output=True, text=True
    )
    if done.returncode:
        raise Failed(done.stderr.strip()[-600:])
    answer = json.loads(Path(folder, "verdict.json").read_text())
    return " ".join(
        [answer["verdict"], *(f["code"] for f in answer["findings"] if f["severity"] != "note")]
    )


def inactive(variables, folder):
    own = {"CUDAFIT_STATE": f"{folder}/state", "PATH": variables["PATH"].partition(":")[2]}
    kept = {k: v for k, v in variables.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    return kept | own | {"PIP_NO_CACHE_DIR": "1"}


def plan(name, folder):
    machine, request, probe = PLANS[name]
    variables = inactive(lab.environment(CONFIG["scenarios"][machine]), folder)
    answer = ask(variables, "plan", *request.split(), "--create", Path(folder, "env"))
    commands = [*answer["created"]["activate"], shlex.join(["python", "-c", probe])]
    return answer["components"], run(commands, folder, variables)


def package_list(prefix):
    """By the installers' own accounts."""
    listings = [["uv", "pip", "freeze", "-q", "--python", prefix]]
    if (prefix / "conda-meta").is_dir():
        listings.append(["micromamba", "env", "export", "--explicit", "-p", prefix])
    return [sorted(subprocess.check_output(words, text=True).splitlines()) for words in listings]


def fix(name, folder):
    scenario = CONFIG["scenarios"][name]
    recipe, original, copy = (
        CONFIG["envs"][scenario["env"]],
        lab.ENVS / scenario["env"],
        Path(folder, "env"),
    )
    lab.make_env(recipe, copy)
    variables = {
        k: v.replace(f"{original}/", f"{copy}/") for k, v in lab.environment(scenario).items()
    }
    variables = inactive(variables, folder)
    activate = f"micromamba activate {copy}" if "conda" in recipe else f". {copy}/bin/activate"
    witness = [shlex.join(["python", "-c", WITNESSES[name]])] if name in WITNESSES else []
    fixes = ask(variables, "check", "--python", copy)["findings"][0]["fixes"]
    usable = [f for f in fixes if f["predicted"] and f["commands"]]
    chosen = next(
        (f for f in usable if not any(w in str(f["commands"]) for w in OUT_OF_REACH)), None
    )
    if chosen is None:
        return fixes[0]["summary"], "out of reach"
    before = (
        package_list(copy),
        run([activate, *(f"{w} && exit 1" for w in witness)], folder, variables),
    )
    # The fixes that are left to the user have no number.
    for pick in range(usable.index(chosen) + 1, 0, -1):
        try:
            made = ask(variables, "check", "--python", copy, "--fix", "--yes", "--pick", pick)[
                "fix"
            ]
            break
        except Failed as error:
            if "--pick" not in str(error):
                raise
    if made["outcome"] == "by-hand":
        commands = [activate, *chosen["commands"], *rebuild(recipe, copy)]
        return f"{chosen['summary']} (by hand)", run(commands, folder, variables)
    if made["outcome"] != "applied":
        raise Failed(f"{made['outcome']}: {made['reason']}")
    outcome = run([activate, *witness], folder, variables)
    ask(variables, "undo", "--yes")
    if (package_list(copy), run([activate], folder, variables)) != before:
        raise Failed("undo did not bring back the packages and the finding")
    return made["summary"], f"{outcome}{', as the framework agrees' * bool(witness)}; undone"


def rebuild(recipe, copy):
    """The user's part of a rebuild: the same build as before."""
    if "extension" not in recipe:
        return []
    arguments = f"{str(copy / 'bin/python')!r}, {recipe['extension']}"
    again = f"from lab import lab; lab.make_extension({arguments})"
    return [
        f"rm -r {copy}/lib/python*/site-packages/fastop*",
        f"PYTHONPATH={lab.HERE.parent} {shlex.join([sys.executable, '-c', again])}",
    ]


def main(kind, *names):
    broken = [name for name, scenario in lab.scenarios().items() if scenario["causes"]]
    step, every = {"plans": (plan, PLANS), "fixes": (fix, broken)}[kind]
    failed = False
    for name in names or every:
        with tempfile.TemporaryDirectory(dir=lab.LAB) as folder:
            try:
                what, outcome = step(name, folder)
            except Failed as error:
                what, outcome = "failed", str(error)
        print(f"{name}: {what} -> {outcome}", flush=True)
        failed |= what == "failed" or not outcome.startswith(("fits", "out of reach"))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
