import pytest
from datasets import Dataset

from graftmt.config import load_config
from graftmt.training.planning.generation import unrepeated_length, with_ban_on_loops

PLAIN = [list(range(20))] * 999


def twice(length):
    return [*range(length), 99, *range(length)]


@pytest.mark.parametrize(
    ("targets", "length"),
    [(PLAIN, 4), ([*PLAIN, twice(30)], 4), (PLAIN + [twice(6)] * 60, 7), (PLAIN + [twice(30)] * 20, None)],
)
def test_the_ban_on_repeats_spares_what_real_targets_repeat(targets, length):
    assert unrepeated_length(targets, 0.002) == length


@pytest.mark.parametrize(("run_length", "length"), [(0, 4), (0.25, 6), (0.5, 7)])
def test_a_longer_run_is_banned_from_less(run_length, length):
    pairs = Dataset.from_dict({"labels": PLAIN + [twice(6)] * 60})
    assert (
        with_ban_on_loops(load_config("ko2en"), pairs, run_length).generate.model_dump()["no_repeat_ngram_size"]
        == length
    )


@pytest.mark.parametrize(("overrides", "length"), [([], 4), (["--generate.no_repeat_ngram_size=None"], None)])
def test_given_generation_settings_win(overrides, length):
    config = with_ban_on_loops(load_config("ko2en", overrides), Dataset.from_dict({"labels": PLAIN}), 0)
    assert config.generate.model_dump() == {"num_beams": 4, "no_repeat_ngram_size": length, "renormalize_logits": True}
