from itertools import count, islice

from hypothesis import given, settings
from hypothesis import strategies as st

from graftmt.corpus.text import normalize
from graftmt.tokenization.training.morphemes import BOUNDARY, mark_batches, mark_morphemes


def test_only_korean_words_are_cut():
    marked = mark_morphemes("Tom은 학교에서 don't 3.5를 배웠다")
    assert marked.replace(BOUNDARY, "|") == "Tom|은 학교|에서 don't 3.5|를 배웠|다"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.text(st.sampled_from("나는학교에서갔다 ㅠa1.,😀\u200b\u3000") | st.characters(min_codepoint=1, codec="utf-8"))
)
def test_marking_changes_nothing_else(text):
    line = normalize(text).replace(BOUNDARY, "")
    assert mark_morphemes(line).replace(BOUNDARY, "") == line


def test_workers_keep_the_order_and_read_only_a_little_ahead():
    numbers = count()
    marked = mark_batches(([f"{number} 학교에서"] for number in numbers), workers=2)
    assert list(islice(marked, 20)) == [[f"{number} 학교{BOUNDARY}에서"] for number in range(20)]
    marked.close()
    assert next(numbers) < 30
    batches = [[f"{number} 친구와"] for number in range(7)]
    assert list(mark_batches(batches, workers=2)) == list(mark_batches(batches, workers=1))
