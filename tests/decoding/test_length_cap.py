import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graftmt.decoding.length_cap import SPARE_TOKENS, cap_for, fitting_ratio


@pytest.mark.parametrize(
    ("source", "others", "cap"),
    [
        (3, {}, 16),
        (4, {}, 23),
        (40, {}, 91),
        (200, {}, 256),
        (3, {"min_new_tokens": 50}, 64),
        (3, {"max_length_ratio": None}, 256),
    ],
)
def test_the_cap_follows_the_source(source, others, cap):
    assert cap_for(source, {"max_new_tokens": 256, "max_length_ratio": 2.0} | others) == cap


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 256), st.integers(1, 256)), min_size=1))
def test_every_target_of_a_small_corpus_fits_its_cap(pairs):
    ratio = fitting_ratio(*map(np.array, zip(*pairs, strict=True)))
    assert all(
        target <= cap_for(source, {"max_new_tokens": 256, "max_length_ratio": ratio}) for source, target in pairs
    )


def test_a_few_pairs_that_do_not_match_leave_the_ratio_alone():
    targets = np.array([10] * 9000 + [50 + SPARE_TOKENS] * 995 + [250] * 5)
    assert fitting_ratio(np.full(10_000, 10), targets) == 5


def test_a_corpus_of_single_words_leaves_room_for_sentences():
    assert fitting_ratio(np.full(100, 3), np.full(100, 12)) == 6
