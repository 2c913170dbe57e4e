"""Compiles each name of catalog/declarations.toml with only its header.

python -m tools.declarations [NVCC]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from cudafit.catalog.declarations import Declarations, declarations


def source_for(row: Declarations) -> str:
    lines = [f"#include <{row.header}>"]
    for name in row.names.split():
        is_namespace = name in ("chrono", "this_thread")
        using = f"using {'namespace ' if is_namespace else ''}{row.namespace}::{name};"
        lines += (f"#ifndef {name}", using, "#endif")
    return "\n".join(lines) + "\n"


def main(nvcc: str = "nvcc") -> int:
    wrong = []
    with tempfile.TemporaryDirectory() as folder:
        for row in declarations():
            # nvcc includes some of C's headers by itself, which would hide a wrong row.
            name = "names.cu" if row.namespace == "thrust" else "names.cpp"
            Path(folder, name).write_text(source_for(row))
            if subprocess.run(
                [nvcc, "-std=c++17", "-ptx" if name.endswith("cu") else "-c", name], cwd=folder
            ).returncode:
                wrong.append(row.header)
    print(f"Wrong rows: {', '.join(wrong) or 'none'}")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
