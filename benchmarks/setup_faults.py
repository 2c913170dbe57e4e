"""Kills `cudafit setup`, or fills its disk, at each step. It must resume, and undo must be exact.

    python benchmarks/setup_faults.py [FOLDER]

FOLDER is on a file system of about 1.2 GB that may be filled, such as a tmpfs. Without it, only the
kills are tried. The channels are the tests' local ones; rattler, uv, make and nvcc are real.
"""

import errno
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from integration.test_setup import GPU, PROGRAM, WRITES, User
from makers.channel import PYTHON
from makers.index import finished

STEPS = {
    "tools": "from conda-forge.",
    "holding": "Holding the",
    "packages": "Python packages.",
    "port": "Editing",
    "build": "Running",
    "proof": "Checking",
}
FILES = PROGRAM | {"Makefile": PROGRAM["Makefile"].replace(WRITES, "")}
FILES |= {"requirements.txt": "tqdm\n", "plot.py": "import tqdm\n"}
OPTIONS = (*GPU, "--python-version", PYTHON, "--yes")


def fill(path):
    with path.open("wb", buffering=0) as file:
        for size in (1 << 24, 1 << 12):
            try:
                while file.write(bytes(size)):
                    pass
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise


def once_unlocked(user, *words):
    """An installer that outlives the kill holds the lock until it ends."""
    while "another cudafit" in (done := finished(user.start(*words))).said:
        time.sleep(0.2)
    return done


def trial(folder, step, fault, resumes):
    user = User(folder)
    user.variables["CUDAFIT_STATE"] = str(folder / "state")
    user.index.add("tqdm", "4.0", "2018-01-01")
    user.with_toolkit(FILES)
    before, process = user.contents(), user.start("setup", user.project, *OPTIONS)
    for line in process.stderr:
        if STEPS[step] in line and line[0] != " ":
            break
    else:
        return "the step never came"
    if fault == "kill":
        process.kill()
    else:
        process.send_signal(signal.SIGSTOP)
        fill(folder / "filler")
        process.send_signal(signal.SIGCONT)
    said = " ".join(process.communicate())
    (folder / "filler").unlink(missing_ok=True)
    if (
        fault == "full disk"
        and process.returncode
        and "No space left" not in " ".join(said.split())
    ):
        return f"the cause is not named: {said[-400:]}"
    if resumes and (done := once_unlocked(user, "setup", user.project, *OPTIONS)).returncode:
        return f"it does not resume: {done.said[-400:]}"
    done = once_unlocked(user, "undo", user.project, "--yes")
    different = {path for path, _ in user.contents().items() ^ before.items()}
    return (
        f"undo differs in {sorted(map(str, different))}: {done.said[-200:]}" if different else None
    )


def main(small=None):
    faults = 0
    for fault in ["kill", *(["full disk"] if small else [])]:
        for step in STEPS:
            for resumes in (True, False):
                folder = Path(os.path.realpath(tempfile.mkdtemp(dir=small)))
                wrong = trial(folder, step, fault, resumes)
                shutil.rmtree(folder)
                faults += bool(wrong)
                then = "resume and undo" if resumes else "undo"
                print(f"{fault} at {step}, then {then}: {wrong or 'nothing lost'}", flush=True)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
