"""Record what a release offers and stores, for test_release.py. It needs Linux and cc.

    python -m tools.record_release PYTHON

PYTHON is the interpreter of an environment in which that release is installed. The files go to
tests/data/release-VERSION/, and are never changed afterwards.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.schemas import SHARED, places, schemas

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from makers import documents  # noqa: E402
from makers.elf import compile_library  # noqa: E402
from makers.environment import Env  # noqa: E402
from makers.index import Site  # noqa: E402

HOME = "/home/user"


def field_paths(value, path, known):
    """The schema's `known` places tell a mapping from a record, and name the shared types."""
    path = known.get(path, {}).get("like", path)
    if isinstance(value, list):
        for each in value:
            yield from field_paths(each, f"{path}[]", known)
    elif isinstance(value, dict) and f"{path}.*" not in known:
        for name, each in value.items():
            yield f"{path}.{name}"
            yield from field_paths(each, f"{path}.{name}", known)


def keep_record(site, folder):
    (record,) = site.records()
    shutil.copytree(record, folder)
    text = (record / "record.json").read_text().replace(str(site.folder), HOME)
    (folder / "record.json").write_text(text + "\n")


def record(python, scratch):
    os.environ["CUDAFIT_CACHE"] = str(scratch / "cache")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        compile_library(scratch / "driver" / name, (TESTS / "makers/driver.c").read_text())

    def new_site():
        folder = Path(tempfile.mkdtemp(dir=scratch))
        return Site(folder, Env(folder / "env", scratch / "driver"), python)

    def ask(*words):
        return subprocess.check_output([python, *words], cwd=scratch, text=True)

    version = ask("-c", "import cudafit; print(cudafit.__version__)").strip()
    top = TESTS / f"data/release-{version}"
    top.mkdir()
    (top / "interface.txt").write_text(ask(TESTS / "makers/interface.py"))
    codes = json.loads(ask("-m", "cudafit", "why", "--json"))["pages"]
    (top / "codes.txt").write_text("".join(f"{code}\n" for code in sorted(codes)))

    published = {name: schema for name, schema in schemas().items() if name != "snapshot"}
    known = {k: v for name, schema in published.items() for k, v in places(schema, f"{name} $")}
    fields = {
        path
        for name in published
        for document in documents.printed(name, new_site())
        for path in field_paths(document, f"{name} $", known)
    }
    (top / "json-fields.txt").write_text("".join(f"{path}\n" for path in sorted(fields)))
    for path in sorted(set(known) - fields - set(SHARED.values())):
        if not path.endswith(("$", "]", "*")):
            print(f"The release never printed {path}")

    site = new_site()
    documents.with_wrong_torchvision(site)
    text = site.run("snapshot").stdout.replace(str(scratch / "driver"), "/usr/lib")
    (top / "snapshot.json").write_text(text)
    # An edited package cannot be had from an index again, so the record keeps a copy of it.
    (site.env.site / "torchvision/__init__.py").write_text("patched = True\n")
    site.run("check", "--fix", "--yes")
    keep_record(site, top / "undo-environment")

    site = new_site()
    project = documents.with_old_project(site)
    site.run("project", project, *documents.MACHINE, "--fix", "--yes")
    keep_record(site, top / "undo-folder")
    shutil.copytree(project, top / "fixed-project", ignore=shutil.ignore_patterns(".gitignore"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(os.path.abspath(sys.argv[1]), Path(scratch).resolve())
