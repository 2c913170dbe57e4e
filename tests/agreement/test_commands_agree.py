"""`plan`, `check --snapshot`, `explain` and `project` give one verdict, for one problem."""

from collections import Counter

import pytest
from agreement.commands import assert_agreement, draw
from makers.systems import WINDOWS


@pytest.mark.parametrize("first_seed", range(0, 100 if WINDOWS else 400, 100))
def test_the_commands_agree_on_any_builds_and_any_machine(first_seed, tmp_path):
    cases = [draw(seed) for seed in range(first_seed, first_seed + 100)]
    verdicts = Counter(assert_agreement(case, tmp_path) for case in cases)
    assert min(verdicts["fits"], verdicts["broken"]) >= 10
    assert {len(case.builds) for case in cases} == {1, 2, 3, 4}
