import random
import re

import pytest
from datasets import Dataset

from graftmt.corpus.splits import TextPairs
from graftmt.dataset.examples import real_pairs
from graftmt.dataset.mixture import Mixture
from graftmt.dataset.synthetic.renumbering import renumber, renumbered_pairs
from graftmt.tokenization.loading import load_tokenizers
from tests.support.fixtures import toy_config


@pytest.fixture(scope="module")
def tokenizers(tiny_parts):
    return load_tokenizers(toy_config(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder))


def corpus_of(tokenizers, pairs):
    sources, targets = map(list, zip(*pairs, strict=True))
    ids, labels = tokenizers.encode_sources(sources), tokenizers.encode_targets(targets)
    lengths = {"source_length": list(map(len, ids)), "target_length": list(map(len, labels))}
    columns = {"source": sources, "target": targets, "input_ids": ids, "labels": labels, "corpus": [0] * len(ids)}
    return Dataset.from_dict(columns | lengths)


@pytest.mark.parametrize(
    ("source", "target", "pattern"),
    [
        ("그는 25살이다.", "He is 25.", r"그는 (\d+)살이다\.\|He is \1\."),
        ("7:30에 3,800명", "3,800 people at 7:30", r"(\d:\d\d)에 (\d,\d{3})명\|\2 people at \1"),
        ("1945년 제2차 대전", "World War Two, 1945", r"(\d+)년 제2차 대전\|World War Two, \1"),
        ("12명 중 2명", "2 of 12", r"(\d+)명 중 (\d+)명\|\2 of \1"),
    ],
)
def test_both_sides_get_the_same_new_numbers(source, target, pattern):
    made = {"|".join(renumber(source, target, random.Random(seed))) for seed in range(50)}
    assert len(made) > 30
    assert all(re.fullmatch(pattern, text) for text in made)


@pytest.mark.parametrize(
    "pair",
    [
        ("3월 3일", "March 3"),
        ("1시간", "1 hour"),
        ("3번째", "the 3rd"),
        ("MP3 파일", "an MP3 file"),
        ("5만 명", "50,000 people"),
        ("3.800 Bücher", "3,800 books"),
    ],
)
def test_a_number_that_is_not_simply_copied_stays(pair):
    assert renumber(*pair, random.Random(0)) == pair


@pytest.mark.parametrize(("with_numbers", "expected"), [(2, 10), (50, 20)])
def test_an_epoch_gains_new_repeats_that_do_not_count_as_pairs(tokenizers, with_numbers, expected):
    pairs = corpus_of(tokenizers, [("집 25", "house 25")] * with_numbers + [("집", "house")] * (200 - with_numbers))
    mixture = Mixture([real_pairs(pairs), renumbered_pairs(pairs, tokenizers, 0.1, [])], tokenizers)
    repeats = []
    for epoch in (0, 1):
        draw = mixture.draw(0, epoch)
        examples = mixture.examples(draw, list(range(len(draw))))
        assert (len(draw), draw.pair_counts.sum()) == (200 + expected, 200)
        assert [len(example["labels"]) for example in examples] == draw.target_lengths.tolist()
        assert {id_ for example in examples for id_ in example["labels"]} <= set(mixture.vocabulary("labels"))
        repeats.append({row for row in draw.rows[:, 0] if row >= 200})
    assert not repeats[0] & repeats[1]


def test_a_corpus_without_numbers_gains_nothing(tokenizers):
    assert renumbered_pairs(corpus_of(tokenizers, [("집", "house")] * 50), tokenizers, 0.5, []) is None


@pytest.mark.parametrize("side", [0, 1])
def test_a_repeat_is_never_a_held_out_sentence(tokenizers, side):
    pairs = corpus_of(tokenizers, [("집 5", "house 5")] * 50)
    sides = [["물"] * 10_000, ["water"] * 10_000]
    sides[side] = [f"{('집', 'House')[side]} {number}." for number in range(10_000)]
    assert renumbered_pairs(pairs, tokenizers, 0.5, [])
    assert renumbered_pairs(pairs, tokenizers, 0.5, [TextPairs(*sides)]) is None
