#!/usr/bin/env python3
"""Record the snapshot that `cudafit check --example` judges:

python benchmarks/lab/lab.py run tf115-rtx3080 -- "$(which python)" tools/record_example.py
"""

import os
from pathlib import Path

from msgspec.structs import replace

from cudafit.catalog.packages import is_watched
from cudafit.host.host import Host
from cudafit.readers.live import read_stack
from cudafit.schema.snapshot_file import encode

TARGET = Path(__file__).parents[1] / "src/cudafit/example.json"


def main():
    stack = read_stack(Host.here())
    prefix = stack.python.prefix
    # What belongs to the recording machine, and not to the scenario, is left out.
    tools = tuple(tool for tool in stack.machine.tools if tool.path.startswith(prefix))
    machine = replace(stack.machine, container=None, variables=(), tools=tools)
    packages = tuple(
        replace(package, build=replace(package.build, jit_tools=None)) if package.build else package
        for package in stack.packages
        if is_watched(package.name) or package.name == "pip"
    )
    python = replace(stack.python, conda="conda")
    text = encode(replace(stack, machine=machine, python=python, packages=packages), redacted=True)
    text = text.replace(prefix, "/opt/conda/envs/tf115")
    text = text.replace(os.path.dirname(machine.driver.library.path), "/usr/lib/nvidia")
    TARGET.write_text(text + "\n")


if __name__ == "__main__":
    main()
