"""The stored format is a promise. data/snapshot-1.json is a real one: never write it again."""

import copy
import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cudafit.api.check import check
from cudafit.api.diff import diff
from cudafit.api.fleet import fleet
from cudafit.model.errors import InputError
from cudafit.model.machine import MachineOverrides
from cudafit.render.check import check_view
from cudafit.render.diff import diff_view
from cudafit.render.fleet import fleet_view
from cudafit.render.page import Terminal
from cudafit.render.text import as_text
from cudafit.schema import snapshot as types
from cudafit.schema import snapshot_file as stored

FIRST = Path(__file__).parents[1] / "data/snapshot-1.json"
TEXT = FIRST.read_text()
MODEL = {
    kind.__name__: kind
    for kind in msgspec.Struct.__subclasses__()
    if kind.__module__.startswith("cudafit.model.")
}


def judged(path):
    return check(overrides=MachineOverrides(snapshot=str(path)))


def leaves(node, path=()):
    if not (node and isinstance(node, dict | list)):
        yield path, json.dumps(node)
        return
    for key, each in node.items() if isinstance(node, dict) else enumerate(node):
        yield from leaves(each, (*path, key))


@pytest.mark.parametrize("name", [n for n in dir(types) if n[0].isupper() and n in MODEL])
def test_every_stored_attribute_has_its_counterpart_in_the_model(name):
    """The conversion goes by attribute name, and would drop a field that only one side renamed."""
    assert set(getattr(types, name).__struct_fields__) <= set(MODEL[name].__struct_fields__)


def test_the_first_file_loses_nothing_and_gives_its_finding():
    again = stored.document(stored.decode(TEXT.encode()), redacted=True)
    assert set(leaves(json.loads(TEXT))) <= set(leaves(again))
    finding = judged(FIRST).findings[0]
    assert (finding.code, finding.subject) == ("gpu-too-new", "tensorflow-gpu")


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-8-sig"),
        f"Welcome to {{gpu7}}\n```json\n{TEXT}\n```\nThanks }}\n".encode(),
        json.dumps(json.loads(TEXT), sort_keys=True).encode(),
        TEXT.replace('"os":', '"added_later": [1], "os":').encode(),
    ],
    ids=["PowerShell", "Notepad", "pasted", "reordered", "a later field"],
)
def test_it_survives_its_journey(data):
    assert stored.decode(data) == stored.decode(TEXT.encode())


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"schema": 2, "kind": "cudafit-snapshot", "machine": 5}', "version 2.*upgrade cudafit"),
        (TEXT[:9000], "damaged.*cut short"),
        (TEXT.replace('"8.6"', "8.6"), r"damaged.*\$\.machine\.gpus\[0\]\.capability"),
        (TEXT.replace('"version": "1.15.5"', '"version": 1'), r"damaged.*\$\.packages\["),
        (TEXT.replace('"sm_70"', '"sm_x"'), "damaged.*tensorflow-gpu has GPU code"),
        (TEXT.replace('"newest_gcc": 15', '"newest_gcc": -1'), "damaged.*gcc"),
        (TEXT.replace('"packages"', '"parcels"'), "damaged.*missing.*packages"),
        ('{"schema": 1, "verdict": "fits"}', "is not a snapshot"),
        ("Traceback (most recent call last):", "is not a snapshot"),
        ("[" * 100_000, "is not a snapshot"),
        ("\n", "is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_in_one_line(tmp_path, text, said):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=rf"\A\S*bad\.json .*{said}.*\Z"):
        judged(tmp_path / "bad.json")


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with open(tmp_path / "big.json", "wb") as file:
        file.truncate(stored.MOST_BYTES + 1)
    with pytest.raises(InputError, match="limit of 50 MB"):
        judged(tmp_path / "big.json")


def places(node, path=()):
    inner = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if node and isinstance(node, list)
        else ()
    )
    for key, each in inner:
        yield (*path, key)
        yield from places(each, (*path, key))


DOCUMENT = json.loads(TEXT)
# One of each kind of place, so that the many plain packages do not crowd out the rest.
PLACES = list({tuple(isinstance(k, str) and k for k in p): p for p in places(DOCUMENT)}.values())
VALUES = [None, "", "x y", "0", "99.99", "\x1b[2J", 0, -1, 10**18, [], {}, [""], True, "drop"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(st.sampled_from(PLACES), st.sampled_from(VALUES))
def test_an_edited_file_is_judged_or_refused(tmp_path, place, value):
    node = document = copy.deepcopy(DOCUMENT)
    for key in place[:-1]:
        node = node[key]
    if value == "drop":
        del node[place[-1]]
    else:
        node[place[-1]] = value
    path = tmp_path / "edited.json"
    path.write_text(json.dumps(document))
    try:
        report = judged(path)
    except InputError as error:
        assert "snapshot" in str(error)
        return
    views = (
        check_view(report),
        diff_view(diff(str(FIRST), str(path))),
        fleet_view(fleet([str(path)])),
    )
    for view in views:
        assert "\x1b" not in as_text(view, True, Terminal())
