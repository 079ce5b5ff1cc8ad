import random

import pyarrow as pa
import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as n
from tokenizers import pre_tokenizers as p

from graftmt.corpus.text import normalize
from graftmt.dataset import words
from graftmt.dataset.words import corpus_encoder, never_looks_across_spaces
from graftmt.tokenization.reading import read_side

# Among them are characters that normalizers delete, pad, or turn into spaces.
PIECES = [
    *"     ab's1.가漢Σ",
    "the",
    "안녕",
    "^^",
    "BI",
    "</s>",
    "😀",
    "▁",
    "¨",
    "ﷺ",
    "\u0301",
    "\u200b",
    "\x07",
    "\ufffd",
]


def awkward_texts(seed, count=400):
    rng = random.Random(seed)
    return [normalize("".join(rng.choices(PIECES, k=rng.randrange(14)))) for _ in range(count)]


def trained(normalizer, pre_tokenizer, added=None):
    backend = Tokenizer(models.BPE(unk_token="<unk>"))
    backend.normalizer, backend.pre_tokenizer = normalizer, pre_tokenizer
    special = ["<s>", "</s>", "<unk>"]
    backend.train_from_iterator(
        awkward_texts(0), trainers.BpeTrainer(vocab_size=400, show_progress=False, special_tokens=special)
    )
    backend.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)])
    backend.add_tokens([added] if added else [])
    backend.encode_special_tokens = True
    return backend


def assert_same_ids(tokenizer, prefix=""):
    def encode(texts):
        return [tokenizer.encode(prefix + text).ids for text in texts]

    encoder = corpus_encoder(encode, tokenizer)
    for texts in (awkward_texts(1), awkward_texts(2), awkward_texts(2), [""]):
        assert encoder(pa.array(["skipped", *texts]).slice(1)).to_pylist() == encode(texts)


@pytest.mark.parametrize("prefix", ["", "translate: "])
@pytest.mark.parametrize(
    ("normalizer", "pre_tokenizer"),
    [
        (n.BertNormalizer(), p.BertPreTokenizer()),
        (n.Sequence([n.NFKC(), n.Strip()]), p.Sequence([p.WhitespaceSplit(), p.Metaspace()])),
        (n.Sequence([n.NFKC(), n.BertNormalizer()]), p.Metaspace()),
        (n.Sequence([n.NFKC(), n.BertNormalizer(), n.Strip(), n.Replace(Regex(" {2,}"), " ")]), p.Metaspace()),
        (n.Sequence([n.NFC(), n.Strip(), n.Prepend(" ")]), p.ByteLevel(add_prefix_space=False)),
        (n.NFC(), p.Metaspace(prepend_scheme="first")),
        (None, p.ByteLevel(add_prefix_space=False)),
        (n.NFC(), p.ByteLevel(add_prefix_space=True)),
    ],
)
def test_word_by_word_gives_the_tokenizers_own_ids(normalizer, pre_tokenizer, prefix):
    assert never_looks_across_spaces(trained(normalizer, pre_tokenizer))
    for added in (None, AddedToken("^^", normalized=True), AddedToken("^^", normalized=False)):
        assert_same_ids(trained(normalizer, pre_tokenizer, added), prefix)


@pytest.mark.parametrize(
    "pipeline",
    [
        (None, None),
        (None, p.Metaspace(split=False)),
        (n.NFKC(), p.ByteLevel()),
        (n.Replace(Regex("a b"), "1"), p.Whitespace()),
        (None, p.Whitespace(), "a b"),
        (None, p.Metaspace(), AddedToken("^^", rstrip=True)),
    ],
)
def test_a_tokenizer_that_may_look_across_spaces_gets_whole_sentences(pipeline):
    tokenizer = trained(*pipeline)
    assert not never_looks_across_spaces(tokenizer)
    assert_same_ids(tokenizer)


def test_ids_stay_right_once_no_more_words_are_remembered(monkeypatch):
    monkeypatch.setattr(words, "REMEMBERED_WORDS", 10)
    assert_same_ids(trained(None, p.ByteLevel()))


@pytest.mark.parametrize("name", ["kogpt2-base-v2", "kobert"])
def test_real_korean_tokenizers_give_their_own_ids(shared, name):
    tokenizer = read_side(shared / "tokenizers" / name, "tokenizer").backend
    assert never_looks_across_spaces(tokenizer)
    assert_same_ids(tokenizer)
