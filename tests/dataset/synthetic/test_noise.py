import random
import unicodedata
from collections import Counter
from dataclasses import replace

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from graftmt.dataset.synthetic.noise import Noise
from graftmt.tokenization.loading import load_tokenizers
from graftmt.tokenization.side import Side
from tests.support.fixtures import toy_config

ENGLISH = "The old dog (雪舟) sleeps under a tree in the garden of the school."
COUNTING = " ".join(map(str, range(100, 140)))


@pytest.fixture(scope="module")
def noise(tiny_parts):
    tokenizers = load_tokenizers(toy_config(**tiny_parts._asdict()))

    def make(languages, texts, words=()):
        pieces = [("<unk>", 0.0), *((piece, -5.0) for piece in {"▁", *"".join(texts), *words})]
        backend = Tokenizer(models.Unigram(pieces, unk_id=0))
        backend.pre_tokenizer = pre_tokenizers.Metaspace()
        source_lang, target_lang = languages.split("-")
        source = Side("pieces", backend, {})
        return Noise(texts, replace(tokenizers, source_side=source, source_lang=source_lang, target_lang=target_lang))

    return make


def copies(noise, text, count=50):
    return [noise.scramble(text, random.Random(seed)) for seed in range(count)]


def test_korean_to_english_copies_are_those_that_stored_runs_began_with(noise):
    assert copies(noise("ko-en", ["The dog is in a house of the town."]), ENGLISH, 3) == [
        "The school the garden old the tree sleeps under (雪舟) dog.",
        "old dog a sleeps (雪舟) under tree the garden school.",
        "the The school of garden the sleeps tree old (雪舟) dog under.",
    ]


@pytest.mark.parametrize(
    ("languages", "share"),
    [("ko-en", 0.7), ("en-ko", 0.7), ("tr-de", 0.7), ("kk-ru", 0.7), ("de-en", 0), ("ja-ko", 0), ("haw-en", 0)],
)
def test_words_run_backwards_only_where_one_language_is_verb_final(noise, languages, share):
    orders = [copy.split() for copy in copies(noise(languages, ["a"]), COUNTING, 200)]
    assert sum(words.index("135") < words.index("110") for words in orders) / 200 == pytest.approx(share, abs=0.08)


@pytest.mark.parametrize(
    ("language", "text", "word"),
    [
        ("zh", "我的朋友在2019年用Python写了很多有趣的程序。", "朋友"),
        ("ja", "私の友達は2019年にPythonでプログラムを書きました。", "友達"),
        ("th", "เพื่อนของฉันเขียนโปรแกรมด้วยPythonในปี2019ที่บ้าน", "เพื่อน"),
        ("wuu", "我个朋友2019年用Python写仔交关程序。", "朋友"),
    ],
)
def test_text_without_spaces_is_scrambled_by_the_encoders_words(noise, language, text, word):
    made = copies(noise(f"en-{language}", [text], [word]), text)
    assert text not in made
    for copy in made:
        assert Counter(copy.replace(" ", "")) <= Counter(text)
        assert not unicodedata.category(copy[0]).startswith("M")
        assert ("P" in copy, "2" in copy) == ("Python" in copy, "2019" in copy)
    assert sum(word in copy for copy in made) > 15
