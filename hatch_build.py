"""Compiles the catalog into the wheel. An editable install reads the TOML files themselves."""

import runpy
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileCatalog(BuildHookInterface):
    def initialize(self, version, build_data):
        self.folder = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        compiler = runpy.run_path(str(Path(self.root, "src/cudafit/catalog/compiler.py")))
        for name in compiler["table_names"]():
            path = Path(self.folder.name, f"{name}.json")
            path.write_bytes(compiler["compile_table"](name))
            build_data["force_include"][str(path)] = f"cudafit/catalog/compiled/{path.name}"

    def finalize(self, version, build_data, artifact_path):
        self.folder.cleanup()
