"""A package is one folder of data, and no Python outside that folder knows its name."""

import ast
import json
import re

import pytest
from agreement.source_copy import SOURCE, copy_source, run_on
from makers.machine import write

from cudafit.catalog.specs import specs

SCRIPT = """
import json, sys
from agreement.commands import assert_agreement, draw
from cudafit.api.plan import plan
from cudafit.api.options import parse_overrides

verdicts = [assert_agreement(draw(seed, first="torch-madeup"), sys.argv[1]) for seed in range(80)]
chosen = {}
for gpu in ("RTX 5090", "T4", "GTX 1080"):
    machine = parse_overrides(gpu=[gpu], driver="580.65.06", os="linux", arch="x86_64")
    setup = plan(["torch-madeup"], machine).setup
    chosen[gpu] = setup and [str(pin) for pin in setup.pins]
print(json.dumps({"verdicts": verdicts, "chosen": chosen}))
"""


def build(version, torch, cuda, sass):
    modules = [{"path": "_C.so", "code": [{"sass": sass.split()}]}]
    return {
        "name": "torch-madeup",
        "version": version,
        "os": "linux",
        "arch": "x86_64",
        "pythons": ["3.10", "3.11", "3.12"],
        "requires": [f"torch=={torch}"],
        "build": {"origin": {"text": "made up"}, "cuda": cuda, "modules": modules},
        "basis": "documented",
        "source": "this test",
        "checked": "2026-01-01",
    }


def test_an_extension_that_is_added_as_data_alone_is_known_to_every_command(tmp_path):
    source = copy_source(tmp_path)
    folder = source / "catalog/packages/torch-madeup"
    rows = (
        build("1.0", "2.5.1", "12.4", "sm_70 sm_80"),
        build("2.0", "2.8.0", "12.8", "sm_80 sm_120"),
    )
    write(folder / "package.toml", 'builds_on = "torch"\n')
    write(folder / "builds.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    found = run_on(source, SCRIPT, tmp_path)
    assert min(map(found["verdicts"].count, ("fits", "broken"))) >= 5
    assert found["chosen"] == {
        "RTX 5090": ["torch==2.8.0", "torch-madeup==2.0"],
        "T4": ["torch==2.5.1", "torch-madeup==1.0"],
        "GTX 1080": None,
    }


def words_in(code):
    """Those of its identifiers and strings. Docstrings and comments may give examples."""
    tree = ast.parse(code)
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if not (isinstance(node, ast.Constant) and id(node) in docstrings):
            for _, value in ast.iter_fields(node):
                for text in value if isinstance(value, list) else [value]:
                    if isinstance(text, str | bytes):
                        yield re.sub(r"(?<=[a-z])(?=[A-Z])|_", "-", str(text))


def names_in(code):
    names = {
        name
        for spec in specs()
        for name in (spec.name, spec.title, *spec.aliases, *spec.parts, *spec.conda_names)
    }
    pattern = "|".join(re.escape(name.replace("_", "-")) for name in names if name)
    text = "\n".join({*words_in(code)}).lower()
    both = f"{text}\n{text.replace('-', '')}"
    return {*re.findall(rf"(?<![a-z])(?:lib)?({pattern.lower()})(?![a-z])", both)}


@pytest.mark.parametrize(
    "code",
    [
        "x = 'torch'",
        "def f(torch_list): pass",
        "a.BY_TORCH",
        "f'{x} TensorFlow'",
        "import jax",
        "x = b'libtorch.so'",
        "class OnnxRuntime: pass",
    ],
)
def test_the_search_for_names_finds_them_in_any_form(code):
    assert names_in(code)


def test_no_package_is_named_in_python_outside_its_folder():
    paths = [path for path in SOURCE.rglob("*.py") if "catalog/packages/" not in path.as_posix()]
    found = {path.relative_to(SOURCE).as_posix(): names_in(path.read_bytes()) for path in paths}
    # A released field of fleet's JSON has that name.
    assert found.pop("schema/machines.py") == {"torch"}
    assert len(paths) > 200 and {path: names for path, names in found.items() if names} == {}
