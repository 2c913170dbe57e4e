"""The tables of removed names and of modules, and the tools that harvest them."""

import re
import zipfile

import pytest

from cudafit.catalog.facts import Api, all_rows, api_of, apis
from cudafit.catalog.libraries import libraries, library_names, library_releases
from cudafit.catalog.messages import distribution_of, distributions_of
from cudafit.catalog.modules import FILE, cells_of, with_requirements
from cudafit.catalog.tables import load
from cudafit.model.ranges import matches
from cudafit.model.version import Version
from cudafit.sources.project.native_names import seeming_names
from tools.modules import modules_in, required_by
from tools.names.compare import Subject, additions, removals
from tools.names.wheels import Wheel


@pytest.mark.parametrize(
    ("module", "usual"),
    [
        ("cv2", "opencv-python"),
        ("sklearn.metrics", "scikit-learn"),
        ("google.protobuf", "protobuf"),
        ("tensorflow", "tensorflow"),
        ("google", None),
        ("google.cloud", None),
        ("utils", None),
        ("apex", None),
        ("argparse", None),
    ],
)
def test_a_distribution_is_never_guessed(module, usual):
    assert distribution_of(module) == usual


def test_every_module_was_read_somewhere_and_has_a_usual_distribution():
    rows = [cells_of(line)[:3] for line in FILE.read_text("utf-8").splitlines()[1:]]
    assert all(re.fullmatch(r".*\.whl|CPython [\d.]+", source) for _, source, _ in rows)
    modules = {module for _, _, own in rows for module in own.split()}
    shared = {module for module in modules if len(distributions_of(module)) > 1}
    chosen = {row["module"] for row in load("modules", dict)}
    assert shared - chosen == {"tensorflow"}


def test_the_modules_of_a_wheel():
    members = "six.py a/__init__.py a/b/c.py ns/x/y.py tests/t.py _c.so f.so a.data/purelib/p.py"
    assert modules_in(members.split()) == {"six", "a", "ns.x", "f", "p"}


def test_what_a_distribution_brings():
    metadata = (
        b'Requires-Dist: A_b>=1\nRequires-Dist: c; extra == "x"\nRequires-Dist: d; os_name == "nt"'
    )
    assert required_by(metadata) == {"a-b", "d"}
    found = with_requirements(["pandas", "little-known"])
    assert (found["six"], found["little-known"]) == (True, False)


def test_every_row_excludes_some_release_and_every_symbol_can_be_found():
    for row in (*all_rows(Api), *load("removed", Api), *load("added", Api)):
        assert any(matches(version, row.versions) for version in ("0", "99")), row
        assert bool(row.pattern) == bool(row.sign) == (row.kind == "pattern")
    assert seeming_names(" ".join(apis("symbol")), []) == set(apis("symbol"))
    assert api_of("torch._six.inf")[0] == "torch._six"


def test_only_a_name_that_is_surely_gone_is_harvested(tmp_path):
    def wheel(release, files):
        with zipfile.ZipFile(tmp_path / release, "w") as archive:
            for name, text in files.items():
                archive.writestr(f"p/{name}", text)
        return Wheel(Version(release), tmp_path / release)

    first = {"__init__.py": "def gone(): 0\ndef moved(): 0\ndef back(): 0", "old.py": "def f(): 0"}
    first |= {"lazy.py": "def g(): 0", "include/a.h": "#define P_A(x)\n#define P_B(x)"}
    second = {"__init__.py": "from ._x import *  # gone", "_x.py": "def moved(): 0"}
    second |= {"lazy.py": "def __getattr__(name): 0", "include/b.h": "// P_A\nP_B"}
    third = second | {"_x.py": "moved = back = 0"}
    series = [wheel("1.0", first), wheel("1.1", second), wheel("2.0", third)]
    subject = Subject("p", headers=".*", declaring=".*", symbols=r"define (\w+)")
    found = {(each.name.text, each.versions) for each in removals(subject, [series], {})}
    assert found == {(name, "<1.1") for name in ("p.gone", "p.old", "a.h", "P_A")}
    series.append(wheel("2.1", third | {"new.py": "def f(): 0"}))
    added = additions(Subject("p", added_since="1.1"), [series])
    assert [(each.name.text, each.versions) for each in added] == [("p.new", ">=2.1")]


def test_every_library_has_its_two_tables():
    without_names = [e.name for e in libraries().values() if not library_names(e.module)]
    assert without_names == ["basicsr"] and all(map(library_releases, libraries()))
