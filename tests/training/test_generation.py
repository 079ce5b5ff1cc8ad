import pytest
from datasets import Dataset

from graftmt.config import load_config
from graftmt.training.generation import unrepeated_length, with_small_corpus_search

PLAIN = [list(range(20))] * 999


def twice(length):
    return [*range(length), 99, *range(length)]


@pytest.mark.parametrize(
    ("targets", "length"),
    [(PLAIN, 4), ([*PLAIN, twice(30)], 4), (PLAIN + [twice(6)] * 20, 7), (PLAIN + [twice(30)] * 20, None)],
)
def test_the_ban_on_repeats_spares_what_real_targets_repeat(targets, length):
    assert unrepeated_length(targets) == length


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], {"length_penalty": 2.0, "no_repeat_ngram_size": 4}),
        (["--generate.num_beams=1"], {"no_repeat_ngram_size": 4}),
        (
            ["--generate.length_penalty=1", "--generate.no_repeat_ngram_size=None"],
            {"length_penalty": 1.0, "no_repeat_ngram_size": None},
        ),
    ],
)
def test_given_generation_settings_win(overrides, expected):
    config = with_small_corpus_search(load_config("ko2en", overrides), Dataset.from_dict({"labels": PLAIN}))
    chosen = config.generate.model_dump(exclude={"num_beams", "renormalize_logits"})
    assert chosen == expected
