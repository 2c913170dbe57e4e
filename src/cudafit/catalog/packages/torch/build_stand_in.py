"""Lets a setup.py that asks torch for a GPU build on a machine that has none.

Python loads this as sitecustomize, only while cudafit's setup or its Dockerfile builds. The answers
come from TORCH_CUDA_ARCH_LIST.
"""

import importlib.machinery
import os
import sys
from typing import Any


def pretend(cuda: Any) -> None:
    major, minor = os.environ["TORCH_CUDA_ARCH_LIST"].split(";")[0].split(".")
    cuda.is_available = lambda: True
    cuda.device_count = lambda: 1
    cuda.current_device = lambda: 0
    cuda.get_device_capability = lambda device=None: (int(major), int(minor))


class Finder:
    """It waits until torch is wholly imported, since the import itself asks for a GPU."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        spec: Any = (
            importlib.machinery.PathFinder.find_spec(name, path) if name == "torch" else None
        )
        if spec is not None:
            run = spec.loader.exec_module

            def run_and_pretend(module: Any) -> None:
                run(module)
                pretend(module.cuda)

            spec.loader.exec_module = run_and_pretend
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Finder())
