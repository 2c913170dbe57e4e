"""Packages are held to a date by real uv, on an index whose releases have dates."""

import datetime
import os
import sys

import pytest
from makers import index as makers
from makers.environment import TAG
from makers.systems import linux_only

from cudafit.api.setup.holding import Holder
from cudafit.api.setup.repairs import Repair
from cudafit.apply.dated_index import DatedIndex
from cudafit.apply.resolve import NoSolution
from cudafit.model.project_setup import Wanted
from cudafit.resolve.request import parse_all

pytestmark = linux_only("many starts of uv, which Wine makes slow")


@pytest.fixture
def index(tmp_path):
    own = makers.DatedIndex(tmp_path / "index")
    own.add("torch", "2.1.2", "2023-12-14", requires=["helper>=2", "loose"])
    for name in ("plain", "helper", "loose"):
        for version, date in (("1", "2019-01-01"), ("2", "2021-01-01"), ("3", "2023-01-01")):
            own.add(name, version, date)
        own.add(name, "4", "2025-01-01")
    own.add("native", "1", "2019-01-01", tag="cp27-cp27m-manylinux1_x86_64")
    own.add("native", "2", "2020-06-01", tag=TAG)
    own.add("native", "3", "2022-06-01", tag=TAG)
    return own


def held(index, *listed, released=()):
    wanted = Wanted(tuple(parse_all(["torch==2.1.2"])), tuple(parse_all(listed)))
    uv = DatedIndex(sys.executable, os.environ | index.variables(), [], [])
    dates = datetime.date(2019, 6, 1), datetime.date(2023, 12, 14)
    return Holder(uv, wanted, *dates, Repair(released=released), lambda text: None).hold()


def test_only_what_must_move_leaves_the_projects_date(index):
    found = held(index, "plain", "native")
    assert {"plain==1", "native==2", "helper==3", "loose==3"} < set(found.pins)
    assert not found.notes
    assert "plain==3" in held(index, "plain", released=["plain"]).pins


def test_a_pin_that_cannot_hold_moves_to_the_nearest_release_and_says_so(index):
    found = held(index, "plain==2", "native==1", "helper==1", "absent==1")
    assert {"plain==2", "native==2", "helper==3"} < set(found.pins)
    assert sorted(found.notes) == [
        "absent is left out: the index has no release for this Python.",
        "helper==1 conflicts with the other packages. It gets 3.",
        "native==1 has no wheel for this Python. It gets 2.",
    ]


def test_a_later_release_that_is_asked_for_does_not_take_the_others_along(index):
    assert {"plain==4", "native==2", "loose==3"} < set(held(index, "plain>=4", "native").pins)


def test_the_gpu_packages_are_never_let_go(index):
    index.add("strict", "1", "2019-01-01", requires=["torch<1.2"])
    with pytest.raises(NoSolution, match="strict"):
        held(index, "strict")
