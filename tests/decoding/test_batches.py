from hypothesis import given, settings
from hypothesis import strategies as st

from graftmt.decoding.batches import length_sorted_batches
from graftmt.decoding.length_cap import cap_for


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 50)), st.integers(1, 200), st.none() | st.integers(1, 5))
def test_batches_hold_each_sentence_once_within_the_budget(lengths, max_tokens, max_sentences):
    generation = {"max_new_tokens": 64, "max_length_ratio": 2.0}
    found = length_sorted_batches(lengths, generation, max_tokens, max_sentences)
    assert all(cap_for(lengths[index], generation) == cap for batch, cap in found for index in batch)
    batches = [batch.indices for batch in found]
    order = [index for batch in batches for index in batch]
    assert sorted(order) == list(range(len(lengths)))
    assert [lengths[index] for index in order] == sorted(lengths, reverse=True)
    assert all(len(batch) <= (max_sentences or max_tokens) for batch in batches)
    assert all(len(batch) == 1 or len(batch) * lengths[batch[0]] <= max_tokens for batch in batches)
