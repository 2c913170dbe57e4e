"""Compiles each name of catalog/declarations.toml with only its header.

python -m tools.declarations FOLDER, where FOLDER holds a toolkit's thrust/
"""

import subprocess
import sys

from cudafit.catalog.declarations import Declarations, declarations


def source_for(row: Declarations) -> str:
    lines = [f"#include <{row.header}>"]
    for name in row.names.split():
        is_namespace = name in ("chrono", "this_thread")
        using = f"using {'namespace ' if is_namespace else ''}{row.namespace}::{name};"
        lines += (f"#ifndef {name}", using, "#endif")
    return "\n".join(lines) + "\n"


def main(folder: str) -> int:
    # nvcc includes some of C's headers by itself, which would hide a wrong row.
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{folder}", "-xc++", "-"]
    command.append("-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP")
    wrong = [
        row.header
        for row in declarations()
        if subprocess.run(command, input=source_for(row), text=True).returncode
    ]
    print(f"Wrong rows: {', '.join(wrong) or 'none'}")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
