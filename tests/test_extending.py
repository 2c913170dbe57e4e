"""A framework or a rule that is only half added fails here, with the step that is left."""

import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import cudafit
from cudafit import rules
from cudafit.catalog.frameworks import FRAMEWORKS, PROBES, WITH_READER
from cudafit.catalog.releases import projects
from cudafit.model.probe_run import TITLES
from cudafit.rules.judge import RULES, pages
from cudafit.sources.installed import frameworks

SOURCE = Path(cudafit.__file__).parent


def test_every_framework_reader_names_itself_alike():
    assert tuple(each.name for each in frameworks.FRAMEWORKS) == WITH_READER


@pytest.mark.parametrize("row", FRAMEWORKS, ids=lambda row: row.name)
def test_every_framework_has_its_other_parts(row):
    assert row.name in projects(), "add its releases: docs/coverage.md"
    assert (SOURCE / f"host/probes/probe_{row.name}.py").exists() == bool(row.probes)
    assert set(PROBES.get(row.name, "").split()) <= TITLES.keys()


def test_every_rule_is_run():
    names = (module.name for module in pkgutil.iter_modules(rules.__path__))
    modules = [importlib.import_module(f"cudafit.rules.{name}") for name in names]
    idle = [each.__name__ for each in modules if hasattr(each, "RULE") and each.RULE not in RULES]
    assert not idle, "list them in RULES in rules/judge.py"


def test_every_code_that_a_rule_names_has_its_place_and_its_page():
    texts = (path.read_text(encoding="utf-8") for path in (SOURCE / "rules").rglob("*.py"))
    named = {code for text in texts for code in re.findall(r'\bcode="([a-z-]+)"', text)}
    assert named and named <= pages().keys(), "add it to _CAUSES in rules/judge.py"
