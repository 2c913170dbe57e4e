"""Tries each port's example before and after the port: python -m tools.ports PACKAGE...

Run it in an environment that `cudafit setup` made for a recent release of those packages, and that
is active. `python` is then that environment's, so name the checkout's own by its path.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from cudafit.api.setup.port.names import renamed
from cudafit.api.setup.port.patterns import rewritten
from cudafit.catalog.ports import Port, ports
from cudafit.model.ranges import matches, public

# For each framework: the flags for its headers, and a source file that needs its ABI and library.
_FLAGS = {
    "torch": "import torch; print('-I' + torch.__path__[0] + '/include')",
    "tensorflow": "import tensorflow as tf; print('-I' + tf.sysconfig.get_include())",
}
_OPS = {
    "torch": '#include <c10/util/Exception.h>\nvoid op(int n) { TORCH_CHECK(n, "is ", n); }\n',
    "tensorflow": '#include "tensorflow/core/framework/op.h"\nREGISTER_OP("Op").Attr("x: int");\n',
}
_VERSIONS = """import importlib.metadata, json, sys
print(json.dumps({name: importlib.metadata.version(name) for name in sys.argv[1:]}))"""
_TORCH_LIBRARY = "import torch; print(torch.__path__[0] + '/lib')"


def ported(row: Port, versions: Mapping[str, str]) -> str:
    if row.renames:
        return renamed(row.example, versions)[0]
    return rewritten(row.example, row, row.languages[0])


def passes(row: Port, text: str, python: str = "python", nvcc: str = "nvcc") -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "example").write_text(text + "\n")
        Path(folder, "op.cc").write_text(_OPS.get(row.package, ""))
        script = _script(row, text, python, nvcc)
        return (
            subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True).returncode == 0
        )


def _script(row: Port, text: str, python: str, nvcc: str) -> str:
    language, own = row.languages[0], _FLAGS.get(row.package)
    flags = f'$({python} -c "{own}")' if own else ""
    if language == "native":
        return f"{nvcc} -std=c++17 -arch=sm_80 {flags} -x cu -c example"
    if language == "make":
        return "make -f example"
    if language == "cmake" and own:
        lines = "cmake_minimum_required(VERSION 3.10)\nproject(op CXX)\ninclude(example)\n"
        lines += "add_library(op op.cc)"
        return f'echo "{lines}" > CMakeLists.txt; CXXFLAGS="{flags}" cmake .; make'
    if language == "cmake":
        return "cmake -P example"
    if language == "python-build" and own:
        given = f"$({python} -c 'exec(open(\"example\").read()); print(*flags)')"
        library = f'-L$({python} -c "{_TORCH_LIBRARY}") -lc10 -Wl,--no-undefined'
        return f"g++ -std=c++17 {given} {flags} -fPIC -shared op.cc -o op.so {library}"
    if language == "shell" and own:
        return _loading_op(text, python, flags)
    return "bash -e example" if language == "shell" else f"{python} example"


def _loading_op(text: str, python: str, flags: str) -> str:
    """The example's g++ is given whatever else an op needs, so that only its own fault shows."""
    library = f"$({python} -c 'import tensorflow as tf; print(tf.sysconfig.get_lib())')"
    first = "-fPIC -std=c++17" + ("" if "-I" in text else f" {flags}")
    links_itself = "TF_INC" in text or "TF_LIB" in text
    last = "" if links_itself else "-L$TF_LIB -l:libtensorflow_framework.so.2"
    compiler = f'g++() {{ command g++ {first} "$@" {last}; }}'
    load = "import tensorflow as tf; tf.load_op_library('./op.so')"
    return f'TF_LIB={library}; {compiler}; . ./example; {python} -c "{load}"'


def main(packages: list[str]) -> int:
    installed = json.loads(subprocess.check_output(["python", "-c", _VERSIONS, *packages]))
    versions, faults = {name: public(version) for name, version in installed.items()}, 0
    for row in (row for row in ports() if row.package in versions):
        if not matches(versions[row.package], row.versions):
            print(f"not for this release: {row.summary}")
            continue
        before, after = passes(row, row.example), passes(row, ported(row, versions))
        faults += before or not after
        print(f"before {before}, after {after}: {row.summary}", flush=True)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
