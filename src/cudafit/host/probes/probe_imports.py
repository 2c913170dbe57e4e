"""Imports a project's modules and loads its libraries, and prints how each went.

Its arguments are the folder, a JSON list of [kind, path, module], and the search path.
Of a `program`, only the imports are run.
"""

import ast
import ctypes
import importlib
import json
import os
import re
import sys
import traceback

MARK = "cudafit-import: "
NO_GPU = re.compile(
    r"libcuda\.so\.1|nvcuda\.dll|no NVIDIA driver|No CUDA GPUs|driver version is insufficient"
    r"|CUDA (?:is )?not available|no CUDA-capable|0 active drivers|Driver Not Loaded"
    r"|cuda\.is_available\(\)"
)
ABOUT_PATHS = re.compile(r"'(?:__file__|getcwd)'")


def is_preparation(node):
    """Whether a statement imports, or sets up the search path for an import."""
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        return True
    text = ast.dump(node)
    if isinstance(node, (ast.If, ast.Try)) and "'__main__'" not in text:
        return all(is_preparation(each) for each in node.body)
    if isinstance(node, ast.Assign):
        return bool(ABOUT_PATHS.search(text)) and "'open'" not in text
    return isinstance(node, ast.Expr) and "id='sys'" in text and "attr='path'" in text


def run_imports(path, module):
    with open(path, "rb") as file:
        body = ast.parse(file.read(), path).body
    names = {"__name__": module, "__file__": path, "__package__": module.rpartition(".")[0]}
    for node in filter(is_preparation, body):
        code = ast.parse("")
        code.body = [node]
        try:
            exec(compile(code, path, "exec"), names)
        except NameError:
            # It needed a statement that was not run.
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                raise


def does_work(path):
    """A loop or a bare call at the top makes it a script, whatever imports it."""
    with open(path, "rb") as file:
        body = ast.parse(file.read(), path).body
    calls = (each for each in body if isinstance(each, ast.Expr) and not is_preparation(each))
    loops = any(isinstance(each, (ast.For, ast.While, ast.With)) for each in body)
    return loops or any(isinstance(each.value, ast.Call) for each in calls)


def load(kind, path, module):
    if kind == "library":
        for name in module.split():
            importlib.import_module(name)
        ctypes.CDLL(path)
    elif kind == "module" and (path.endswith("__init__.py") or not does_work(path)):
        importlib.import_module(module)
    else:
        run_imports(path, module)


def outcome_of(error):
    text = str(error)
    last = traceback.extract_tb(error.__traceback__)[-1].line or ""
    if NO_GPU.search(text) or (isinstance(error, AssertionError) and NO_GPU.search(last)):
        return "needs-gpu"
    is_of_library = re.search(r"\.so\b|\.dll\b|undefined symbol|library", text)
    wants_input = isinstance(error, (SystemExit, EOFError, KeyError, OSError))
    return "needs-input" if wants_input and not is_of_library else "failed"


def main():
    os.chdir(sys.argv[1])
    jobs = json.loads(sys.argv[2])
    sys.path[:1] = sys.argv[3:]
    for kind, path, module in jobs:
        sys.argv = [path]
        outcome, cause, files = "passed", "", []
        try:
            load(kind, os.path.abspath(path), module)
        except (Exception, SystemExit) as error:
            outcome = outcome_of(error)
            cause = "{}: {}".format(type(error).__name__, str(error).strip().split("\n")[0][:400])
            files = [frame.filename for frame in traceback.extract_tb(sys.exc_info()[2])]
            if outcome == "failed":
                traceback.print_exc()
        sys.stderr.flush()
        print("\n" + MARK + json.dumps([path, outcome, cause, files]), flush=True)
    # A thread that some import started may never end.
    os._exit(0)


if __name__ == "__main__":
    main()
