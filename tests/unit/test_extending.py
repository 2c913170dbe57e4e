"""A package or a rule that is only half added fails here, with the step that is left."""

import importlib
import inspect
import pkgutil

import pytest

from cudafit import evaluate as evaluation
from cudafit import rules
from cudafit.catalog.lookup import has_builds
from cudafit.catalog.specs import frameworks, specs
from cudafit.model.outcome import Outcome, Outcomes
from cudafit.model.probe_run import TITLES
from cudafit.model.problem import Problem
from cudafit.rules.codes import pages

MODULES = [
    importlib.import_module(each.name)
    for each in pkgutil.walk_packages(rules.__path__, "cudafit.rules.")
]


@pytest.mark.parametrize("spec", specs(), ids=lambda spec: spec.name)
def test_every_package_has_the_files_that_its_spec_calls_for(spec):
    assert spec.has_file("probe.py") == bool(spec.probe)
    assert spec.has_file("recipe.py") == bool(spec.repository)
    assert set(spec.probe.steps if spec.probe else ()) <= TITLES.keys()
    assert spec.builds_on in (None, *(each.name for each in frameworks()))
    is_probed_framework = spec.probe and spec.kind == "framework"
    assert has_builds(spec.name) or not is_probed_framework, "add its builds: see coverage.md"


def test_every_rule_is_run():
    source = inspect.getsource(evaluation)
    idle = [
        name
        for module in MODULES
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
        if inspect.signature(function).return_annotation in (Outcome, Outcomes)
        if f"{module.__name__.rpartition('.')[2]}.{name}" not in source
    ]
    assert not idle, "list them in evaluate.py"


def test_every_code_that_a_problem_names_has_its_place_and_its_page():
    classes = (
        kind for module in MODULES for _, kind in inspect.getmembers(module, inspect.isclass)
    )
    named = {
        kind.code for kind in classes if issubclass(kind, Problem) and isinstance(kind.code, str)
    }
    assert len(named) > 20 and named <= pages().keys(), "add it to CAUSES in rules/codes.py"
