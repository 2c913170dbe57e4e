#!/usr/bin/env python3
"""Record the snapshot that `cudafit check --example` judges:

python benchmarks/lab/lab.py run tf115-rtx3080 -- "$(which python)" tools/record_example.py
"""

import os
from pathlib import Path

from msgspec.structs import replace

from cudafit.catalog.specs import is_watched
from cudafit.host.host import Host
from cudafit.schema.snapshot_file import encode
from cudafit.sources.live import read_environment

TARGET = Path(__file__).parents[1] / "src/cudafit/example.json"


def main():
    env = read_environment(Host.here())
    prefix = env.python.prefix
    # What belongs to the recording machine, and not to the scenario, is left out.
    tools = tuple(tool for tool in env.machine.tools if tool.path.startswith(prefix))
    machine = replace(env.machine, container=None, variables=(), tools=tools)
    packages = tuple(
        replace(package, build=replace(package.build, jit_tools=None)) if package.build else package
        for package in env.packages
        if is_watched(package.name) or package.name == "pip"
    )
    python = replace(env.python, conda="conda")
    text = encode(replace(env, machine=machine, python=python, packages=packages), redacted=True)
    text = text.replace(prefix, "/opt/conda/envs/tf115")
    text = text.replace(os.path.dirname(machine.driver.library.path), "/usr/lib/nvidia")
    TARGET.write_text(text + "\n")


if __name__ == "__main__":
    main()
