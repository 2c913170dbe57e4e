"""The published JSON Schemas: they are current, they keep their promises, and they are true."""

import json
import subprocess
import sys

import click
import pytest
from jsonschema import Draft202012Validator, ValidationError
from makers.documents import printed
from makers.index import Site

from cudafit.cli import cudafit
from tools.schemas import FOLDER, PROMISED, promises, schemas

HINT = "run python -m tools.schemas"
PUBLISHED = {
    path.name.removesuffix(".schema.json"): json.loads(path.read_text())
    for path in sorted(FOLDER.iterdir())
}


def strict(schema):
    """The same schema, but it refuses a field that it does not declare."""
    closed = {
        name: kind | {"additionalProperties": False} for name, kind in schema["$defs"].items()
    }
    return Draft202012Validator(schema | {"$defs": closed})


def test_the_published_schemas_are_those_of_the_types():
    assert schemas() == PUBLISHED, HINT


def test_every_command_has_a_schema():
    assert set(cudafit.list_commands(click.Context(cudafit))) - {"mcp"} <= set(PUBLISHED)


@pytest.mark.parametrize("file", promises())
def test_no_field_was_renamed_retyped_or_given_another_default(file):
    promised, current = set((PROMISED / file).read_text().splitlines()), promises()[file]
    assert not promised - current, "keep the field as it was, or start version 2"
    assert not current - promised, HINT


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_command_prints_what_its_schema_declares_and_nothing_else(name, tmp_path, env):
    Draft202012Validator.check_schema(PUBLISHED[name])
    for document in printed(name, Site(tmp_path, env)):
        strict(PUBLISHED[name]).validate(document)


def test_a_published_schema_allows_a_later_field_which_these_tests_refuse(tmp_path, env):
    document = next(printed("check", Site(tmp_path, env)))
    document["findings"][0]["fixes"][0]["added_later"] = True
    Draft202012Validator(PUBLISHED["check"]).validate(document)
    with pytest.raises(ValidationError, match="added_later"):
        strict(PUBLISHED["check"]).validate(document)


def test_the_command_line_does_not_pay_for_the_result_types():
    words = [sys.executable, "-X", "importtime", "-m", "cudafit", "check", "--example", "--json"]
    imports = subprocess.run(words, capture_output=True, text=True).stderr
    assert "cudafit.render.document" in imports and "cudafit.schema.results" not in imports
