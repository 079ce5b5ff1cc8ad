import pytest
from graftmt.decoding.splitting import sentences, split_to_fit
from hypothesis import given, settings
from hypothesis import strategies as st


def characters(texts):
    return [list(text) for text in texts]


@pytest.mark.parametrize(
    "expected",
    [
        ["비가 온다.", "우산 있어요?", "없어요!"],
        ['He said "Stop."', "Dr. J. Kim paid $3.50, e.g. in coins.", "Then... he left"],
        ["今日は雨です。", "「本当？」", "はい。"],
    ],
)
def test_sentence_ends(expected):
    assert list(sentences(" ".join(expected))) == expected


def test_a_sentence_that_is_too_long_is_cut_at_a_comma_before_a_space():
    pieces = split_to_fit("one two three, four five six seven. Eight.", characters, 24)
    assert ["".join(piece) for piece in pieces] == ["one two three,", "four five six seven.", "Eight."]


@settings(derandomize=True, deadline=None)
@given(st.text("aB가.,!。 ", min_size=1, max_size=300), st.integers(1, 40))
def test_every_piece_fits_and_no_character_is_lost(text, limit):
    pieces = split_to_fit(" ".join(text.split()), characters, limit)
    assert all(0 < len(piece) <= limit for piece in pieces)
    assert "".join(map("".join, pieces)).replace(" ", "") == text.replace(" ", "")
