"""The table of fresh installs, and how the tool chooses the releases to try."""

from cudafit.catalog.trials import nearest_trials, trials, turn_of, turns
from cudafit.model.ranges import version_key
from cudafit.model.version import Version
from tools.trials.__main__ import sampled
from tools.trials.trial import Outcome


def test_every_limit_has_a_turn_and_every_need_an_error():
    for row in (row for rows in trials().values() for row in rows):
        assert all(map(turn_of, (*row.needs, *row.holds))), row
        assert row.error or not row.needs, row
    assert all(each.source.endswith(".whl") for each in turns())


def test_the_releases_are_in_order():
    for rows in trials().values():
        tried = [version for row in rows for version in row.tried]
        assert tried == sorted(set(tried), key=version_key)


def test_a_release_between_two_unlike_trials_has_both():
    first, second, *_ = rows = trials()["tensorboard"]
    assert nearest_trials("tensorboard", first.tried[0]) == (first, first)
    assert nearest_trials("tensorboard", f"{first.tried[-1]}.1") == (first, second)
    assert nearest_trials("tensorboard", "999") == (rows[-1], rows[-1])
    assert nearest_trials("tensorboard", "0.1") is nearest_trials("little-known", "1") is None


def test_sampling_finds_the_release_that_changed():
    def outcome(at):
        return Outcome(Version("3.11"), ("a<2",) if at < 37 else ())

    places = sampled(100, outcome)
    assert {0, 36, 37, 99} <= set(places) and len(places) < 12
