import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graftmt.text.sentences import cut, split_sentences


@pytest.mark.parametrize(
    ("lang", "expected"),
    [
        ("ko", ["비가 온다. ", "우산 있어요? ", "없어요!"]),
        ("ko", ['그는 "가자. 빨리."라고 말했다. ', "2024. 3. 5. 에 왔다.", "가격은 3.5달러다."]),
        ("en", ['He said "Stop." ', "Dr. J. Kim paid $3.50, e.g. in coins. ", "Then... he left"]),
        ("ja", ["今日は雨です。", "「行こう。」と言った。", "はい。"]),
        (None, ["No language is known. ", "It still splits."]),
    ],
)
def test_sentence_ends(lang, expected):
    assert split_sentences("".join(expected), lang) == expected


def test_a_long_text_splits_as_its_parts_do():
    sentences = [f"오늘은 {number}번째 비가 와요. " for number in range(2000)]
    assert split_sentences("".join(sentences), "ko") == sentences


def test_a_cut_is_at_a_comma_before_a_space():
    assert cut("one two three, four five six seven.", 2) == ["one two three, ", "four five six seven."]


@settings(derandomize=True, deadline=None)
@given(st.text('aB가.,!。" \n', min_size=1, max_size=300), st.integers(1, 40))
def test_no_character_is_lost(text, parts):
    assert "".join(cut(text, parts)) == "".join(split_sentences(text, "ko")) == text
