"""Runs the examples of catalog/library/changed.toml, and names those that end otherwise.

python -m tools.trials.changed VENV/bin/python
"""

import subprocess
import sys

from cudafit.catalog.libraries import changed_behaviour

_RUNS = """
import argparse, inspect, io, sys, torch
for example in sys.argv[1:]:
    try:
        exec(example)
        print()
    except Exception as error:
        print(type(error).__name__)
"""


def main() -> None:
    rows = changed_behaviour()
    command = [sys.argv[1], "-W", "ignore", "-c", _RUNS, *(row.example for row in rows)]
    errors = subprocess.check_output(command, text=True).splitlines()
    pairs = zip(rows, errors, strict=True)
    wrong = [f"{row.what}: {error or 'it works'}" for row, error in pairs if error != row.error]
    sys.exit("\n".join(wrong) or None)


if __name__ == "__main__":
    main()
