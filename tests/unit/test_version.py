import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudafit.model.version import Version

parts = st.lists(st.integers(0, 600), min_size=1, max_size=4)


@given(parts, parts)
def test_order_is_that_of_the_padded_numbers(left, right):
    padded = [numbers + [0] * (4 - len(numbers)) for numbers in (left, right)]
    first, second = Version.of(*left), Version.of(*right)
    assert (first < second) == (padded[0] < padded[1])
    assert (first == second) == (padded[0] == padded[1]) == (len({first, second}) == 1)


def test_driver_numbers_keep_their_spelling_and_order_by_number():
    assert str(Version("450.80.02")) == "450.80.02"
    assert Version("440.100") > Version("440.33")


def test_a_partial_version_is_not_below_what_it_may_mean():
    assert not Version("450").below(Version("450.80.02"))
    assert Version("450.51").below(Version("450.80.02"))


@pytest.mark.parametrize("text", ["", "N/A", "1.", "v12", "١٢"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="not a version"):
        Version(text)
