import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graftmt.tokenization.reading import read_side
from graftmt.tokenization.trimming import ids_to_keep, trimmed
from tests.support.tiny import TEXT, tiny_tokenizer

CHARACTERS = sorted(set("".join(TEXT)))


@pytest.fixture(scope="module", params=["bert", "xlm-roberta", "gpt2", "nllb", "m2m_100", "marian"])
def side(request, tmp_path_factory):
    tiny_tokenizer(folder := tmp_path_factory.mktemp("tokenizer"), request.param)
    return read_side(folder, "tokenizer", target=True)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 60), st.lists(st.sampled_from(TEXT) | st.text(CHARACTERS, max_size=12), max_size=4))
def test_whatever_is_kept_any_text_is_still_spelt(side, most, texts):
    ids = ids_to_keep(side, ["en"], {}, most)
    smaller = trimmed(side, ids)
    assert [smaller.token(index) for index in range(smaller.size)] == list(map(side.token, ids))
    assert smaller.decode(smaller.encode(texts)) == side.decode(side.encode(texts))
    assert smaller.controls.keys() == side.controls.keys()


def test_a_text_of_kept_tokens_is_split_as_before(side):
    (wanted,) = side.encode(TEXT[-5:-4])
    ids = ids_to_keep(side, ["en"], dict.fromkeys(wanted, 1000), 3 * len(wanted))
    assert len(ids) < side.size
    assert [ids[index] for index in trimmed(side, ids).encode(TEXT[-5:-4])[0]] == wanted


def test_other_scripts_lose_their_words_and_an_unknown_language_keeps_all(tmp_path):
    tiny_tokenizer(tmp_path, "xlm-roberta")
    side = read_side(tmp_path, "tokenizer", target=True)

    def keeps(*languages):
        tokens = set(map(side.token, ids_to_keep(side, languages, {}, side.size)))
        return [token in tokens for token in ("▁고양이", "▁cat", "양")]

    assert keeps("en") == [False, True, True]
    assert keeps("ko") == [True, False, True]
    assert keeps("ko", "en") == keeps(None) == [True, True, True]
