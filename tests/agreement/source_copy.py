"""A copy of cudafit's source that a test may change, and a way to run a script on it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
SOURCE = TESTS.parent / "src/cudafit"


def copy_source(folder):
    return shutil.copytree(SOURCE, folder / "cudafit", ignore=shutil.ignore_patterns("__pycache__"))


def run_on(package, script, *arguments):
    """What the script prints as JSON, with `package` imported as cudafit."""
    # The garbage collector is set as the command sets it.
    start = "import gc; gc.set_threshold(100_000)\n"
    start += f"import cudafit; assert cudafit.__path__ == [{str(package)!r}]\n"
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(package.parent), str(TESTS)])}
    command = [sys.executable, "-c", start + script, *map(str, arguments)]
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
