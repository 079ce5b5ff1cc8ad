import random
from collections import Counter

import pytest
from datasets import Dataset, concatenate_datasets

from graftmt.config import load_config
from graftmt.corpus.splits import TextPairs
from graftmt.dataset.batching import Batches, UpdateSize
from graftmt.dataset.collator import IGNORED
from graftmt.dataset.examples import real_pairs
from graftmt.dataset.mixture import Mixture
from graftmt.dataset.synthetic.monolingual import denoising_examples, load_monolingual
from graftmt.errors import UserError
from graftmt.tokenization.loading import load_tokenizers
from tests.support.fixtures import toy_config
from tests.support.toy import toy_pairs

FIRST_ID = 1000


@pytest.fixture(scope="module")
def tokenizers(tiny_parts):
    return load_tokenizers(toy_config(encoder=tiny_parts.encoder, decoder=tiny_parts.decoder))


def random_pairs(rng, tokenizers, corpora=1):
    """Each pair's labels spell its row number, so that it can be found in a batch."""
    before, after = tokenizers.source_side.frame
    rows = []
    for row in range(rng.randint(corpora, 300)):
        source = [*before, *[FIRST_ID + row] * rng.randint(1, 20), *after]
        labels = [*[FIRST_ID + row] * rng.randint(1, 20), tokenizers.eos_id]
        lengths = {"source_length": len(source), "target_length": len(labels)}
        rows.append({"input_ids": source, "labels": labels, "corpus": row % corpora, **lengths})
    return Dataset.from_list(rows)


def steps_of(epoch, mixture, size, accumulation=1, processes=1):
    """The scored examples of each step, over all processes."""
    ranks = [Batches(mixture, size, 3, accumulation, rank, processes) for rank in range(processes)]
    assert len({len(batches) for batches in ranks}) == 1
    return [
        sorted(
            (list(example["labels"]), list(example["input_ids"]))
            for batches in ranks
            for number in range(first, first + accumulation)
            for example in batches[epoch, number]
            if example["labels"][0] != IGNORED
        )
        for first in range(0, len(ranks[0]), accumulation)
    ]


def rows_in(steps):
    return Counter(id_ - FIRST_ID for step in steps for labels, _ in step for id_ in set(labels[:-1]))


@pytest.mark.parametrize("seed", range(12))
def test_every_epoch_has_as_many_steps_and_covers_every_pair_once_however_it_is_divided(tokenizers, seed):
    rng = random.Random(seed)
    pairs = random_pairs(rng, tokenizers)
    mixture = Mixture([real_pairs(pairs)], tokenizers, joined_share=rng.choice([0, 0.4]))
    size = rng.choice([UpdateSize(tokens=rng.randint(30, 700)), UpdateSize(sentences=rng.randint(1, 40))])
    epochs = [steps_of(epoch, mixture, size) for epoch in range(3)]
    assert len({len(steps) for steps in epochs}) == 1
    for steps in epochs:
        assert rows_in(steps) == Counter(range(len(pairs)))
        assert all(steps), "a step with nothing to score would divide by zero"
    assert epochs[1] == steps_of(1, mixture, size, rng.randint(1, 4), rng.randint(2, 3))
    assert len(pairs) < 10 or epochs[0] != epochs[1]


@pytest.mark.parametrize("seed", range(12))
def test_a_corpus_is_seen_as_often_as_its_weight_says(tokenizers, seed):
    rng = random.Random(seed)
    pairs = random_pairs(rng, tokenizers, corpora=2)
    mixture = Mixture([real_pairs(pairs, [3, 0.5])], tokenizers)
    epochs = [steps_of(epoch, mixture, UpdateSize(tokens=45 + seed * 20)) for epoch in range(4)]
    seen = rows_in(step for steps in epochs for step in steps)
    assert all(step for steps in epochs for step in steps)
    assert {seen[row] for row in range(0, len(pairs), 2)} == {12}
    assert {seen[row] for row in range(1, len(pairs), 2)} <= {1, 2, 3}


def test_joined_pairs_are_their_texts_end_to_end(tokenizers):
    pairs = random_pairs(random.Random(1), tokenizers)
    mixture = Mixture([real_pairs(pairs)], tokenizers, joined_share=0.5)
    draw = mixture.draw(0, 0)
    assert draw.pair_counts[draw.pair_counts > 1].sum() == len(pairs) // 10 * 5
    before, after = tokenizers.source_side.frame
    for index, example in enumerate(mixture.examples(draw, list(range(len(draw))))):
        parts = [pairs[int(row)] for row in draw.rows[index] if row >= 0]
        assert list(example["input_ids"]) == [
            *before,
            *(id_ for part in parts for id_ in part["input_ids"][1:-1]),
            *after,
        ]
        assert list(example["labels"]) == [*(id_ for part in parts for id_ in part["labels"][:-1]), tokenizers.eos_id]
        assert (draw.source_lengths[index], draw.target_lengths[index]) == tuple(map(len, example.values()))


def test_ids_are_read_right_from_sliced_chunks(tokenizers):
    pairs = random_pairs(random.Random(2), tokenizers)
    chunked = concatenate_datasets([pairs.select(range(10, 20)), pairs.select(range(3, 9))])
    mixture = Mixture([real_pairs(chunked)], tokenizers)
    draw = mixture.draw(0, 0)
    found = [list(example["labels"]) for example in mixture.examples(draw, list(range(16)))]
    assert found == [chunked[int(row)]["labels"] for row in draw.rows[:, 0]]


def monolingual_of(path, tokenizers, held_out=()):
    return load_monolingual(load_config(None, [f"--data.monolingual={path}"]).data, tokenizers, list(held_out))


def test_monolingual_text_is_mixed_in_as_scrambled_copies(tokenizers, tmp_path):
    sentences = [target for _, target in toy_pairs(50, lengths=(5, 8))]
    (tmp_path / "text.en").write_text("\n".join(sentences))
    pairs = random_pairs(random.Random(1), tokenizers)
    denoising = denoising_examples(monolingual_of(tmp_path / "text.en", tokenizers), tokenizers, round(len(pairs) / 2))
    mixture = Mixture([real_pairs(pairs), denoising], tokenizers)
    steps = steps_of(0, mixture, UpdateSize(tokens=200))
    copies = [example for step in steps for example in step if example[0][0] < FIRST_ID]
    assert len(copies) == round(len(pairs) / 2)
    targets = tokenizers.decode([labels for labels, _ in copies])
    sources = tokenizers.source_side.decode([source for _, source in copies])
    assert set(targets) <= set(sentences)
    assert all(set(source.split()) <= set(target.split()) for source, target in zip(sources, targets, strict=True))
    assert sum(source != target for source, target in zip(sources, targets, strict=True)) > 0.9 * len(copies)
    assert {id_ for labels, _ in copies for id_ in labels} <= set(mixture.vocabulary("labels"))
    assert steps == steps_of(0, mixture, UpdateSize(tokens=200), processes=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_monolingual_text_loses_blanks_repeats_long_lines_and_held_out_references(tokenizers, tmp_path, encoding):
    lines = ["cat  dog", "", "cat dog", "Moon sea.", "tree " * 300, "bird book"]
    (tmp_path / "text.en").write_bytes("\r\n".join(lines).encode(encoding))
    found = monolingual_of(tmp_path / "text.en", tokenizers, [TextPairs(["달 바다"], ["moon sea"])])
    assert found.texts.to_pylist() == ["cat dog", "bird book"]


@pytest.mark.parametrize(
    ("text", "message"), [("\n\n", "holds no sentence"), ("кошка и собака", "encoder that can read")]
)
def test_monolingual_text_that_cannot_teach_is_refused(tokenizers, tmp_path, text, message):
    (tmp_path / "text.en").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        monolingual_of(tmp_path / "text.en", tokenizers)
