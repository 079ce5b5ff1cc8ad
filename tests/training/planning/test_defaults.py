from itertools import pairwise

import pytest
import torch

from graftmt.config import load_config
from graftmt.errors import UserError
from graftmt.training.arguments import checked_trainer_keys
from graftmt.training.callbacks.checkpointing import seconds_between_saves
from graftmt.training.hardware.devices import Hardware
from graftmt.training.planning.costs import scoring_costs
from graftmt.training.planning.defaults import CorpusSize, resolve_defaults, size_of_run
from graftmt.training.planning.intervals import with_intervals
from tests.support.tiny import tiny_decoder, tiny_encoder, tiny_seq2seq

LAPTOP = Hardware(torch.device("cpu"), "CPU", torch.float32, 0, 1, None)


def gpus(count, memory_gb):
    return Hardware(torch.device("cuda"), "GPU", torch.bfloat16, 0, count, memory_gb)


@pytest.fixture(scope="module")
def resolve(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deep")
    encoder = tiny_encoder(folder / "encoder", num_hidden_layers=12)
    decoder = tiny_decoder(folder / "decoder", num_hidden_layers=6)

    def resolve(pairs, hardware, *overrides, tokens_per_pair=20):
        config = load_config(
            "ko2en", ["--data.train=pairs.csv", f"--model.encoder={encoder}", f"--model.decoder={decoder}", *overrides]
        )
        return resolve_defaults(config, size_of_run(config, CorpusSize(pairs, tokens_per_pair), hardware), hardware)

    return resolve


SWITCHES = {"freeze_embeddings", "encoder_layers", "frozen_encoder_layers", "frozen_decoder_layers"}


def test_a_short_run_trains_few_weights_in_small_steps_and_a_long_one_all_in_large_steps(resolve):
    short, long = resolve(3000, LAPTOP), resolve(1_600_000, gpus(1, 80), tokens_per_pair=40)
    assert list(short.model.model_dump(include=SWITCHES).values()) == [True, 9, 5, 2]
    assert list(long.model.model_dump(include=SWITCHES).values()) == [False, 12, 0, 0]
    assert (short.train.tokens_per_update, short.train.restricted_softmax) == (512, True)
    assert (long.train.tokens_per_update, long.train.restricted_softmax) == (19_264, False)
    assert short.train.learning_rate < long.train.learning_rate
    assert [key for key, value in long.train.model_dump().items() if value == "auto"] == ["save_minutes"]


@pytest.mark.parametrize("length", ["--train.max_steps=2000", "--train.num_train_epochs={}"])
def test_defaults_follow_the_run_and_not_the_corpus(resolve, length):
    runs = [resolve(pairs, LAPTOP, length.format(100_000 / pairs)) for pairs in (90_000, 110_000, 5_000_000)]
    settings = [(run.model, run.train.model_dump(exclude={"num_train_epochs"})) for run in runs]
    assert settings[0] == settings[1] == settings[2]
    assert runs[0].model.freeze_embeddings


def test_no_size_is_a_cliff(resolve):
    """A corpus a tenth larger changes at most two switches, by one layer, and no number by more than a little."""
    runs = [resolve(round(50_000 * 1.1**power), gpus(1, 80)) for power in range(45)]
    for before, after in pairwise(runs):
        changes = [abs(getattr(before.model, key) - getattr(after.model, key)) for key in SWITCHES]
        assert max(changes) <= 1 and sum(changes) <= 2
        assert after.train.tokens_per_update / before.train.tokens_per_update < 1.15
        assert after.train.trainer_keys == pytest.approx(before.train.trainer_keys, abs=0.011)


def test_many_passes_over_a_few_pairs_are_not_a_long_run(resolve):
    assert resolve(3000, LAPTOP, "--train.max_steps=1000000").model.freeze_embeddings


@pytest.mark.parametrize(
    ("pairs", "hardware", "tokens"),
    [
        (7000, gpus(1, 80), 1280),
        (100_000, gpus(1, 80), 12_032),
        (100_000, gpus(4, 80), 13_312),
        (1_600_000, gpus(4, 80), 48_000),
    ],
)
def test_a_gpu_is_kept_busy_while_the_run_has_steps_to_spare(resolve, pairs, hardware, tokens):
    assert resolve(pairs, hardware, tokens_per_pair=40).train.tokens_per_update == tokens


def test_only_the_starter_corpus_gets_two_epochs(resolve):
    assert [resolve(2565, LAPTOP, *data).train.num_train_epochs for data in ([], ["--data.train=starter"])] == [5, 2]


def test_a_cpu_divides_a_large_step(resolve):
    train = resolve(3000, LAPTOP, "--train.tokens_per_update=16000").train
    assert (train.max_batch_tokens, train.gradient_accumulation_steps) == (4000, 4)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["--train.max_batch_tokens=100", "--train.gradient_accumulation_steps=3"], (300, 100, None, 3)),
        (["--train.max_batch_tokens=100", "--train.tokens_per_update=400"], (400, 100, None, 4)),
        (["--train.gradient_accumulation_steps=2"], (512, 256, None, 2)),
        (["--train.per_device_train_batch_size=8"], (None, None, 8, 1)),
        (["--train.max_batch_tokens=None"], (None, None, 32, 1)),
    ],
)
def test_given_batch_settings_are_kept(resolve, overrides, expected):
    train = resolve(3000, LAPTOP, *overrides).train
    sizes = train.tokens_per_update, train.max_batch_tokens, train.per_device_train_batch_size
    assert (*sizes, train.gradient_accumulation_steps) == expected


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["--train.max_batch_tokens=100", "--train.per_device_train_batch_size=8"], "both are set"),
        (["--train.copies_per_pair=2"], "data.monolingual"),
        (["--train={'max_batch_tokens': 9, 'tokens_per_update': 90, 'gradient_accumulation_steps': 2}"], "takes 10"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(resolve, overrides, message):
    with pytest.raises(UserError, match=message):
        resolve(3000, LAPTOP, *overrides)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("--train.weight_decy=0.1", r"Did you mean train\.weight_decay\?"),
        ("--train.learning_rat=0.1", r"Did you mean train\.learning_rate\?"),
        ("--train.warmup_ratio=0.1", r"train\.warmup_steps"),
        ("--train.evaluation_strategy=steps", r"train\.eval_strategy"),
        ("--train.group_by_length=true", "always grouped by length"),
        ("--train.overwrite_output_dir=true", "--overwrite"),
        ("--train.predict_with_generate=false", "is always True"),
        ("--train.adam_beta2=high", r"train\.adam_beta2 is 'high'"),
    ],
)
def test_a_trainer_key_that_is_unknown_mistyped_or_idle_is_refused(override, message):
    with pytest.raises(UserError, match=message):
        checked_trainer_keys(load_config(None, [override]).train)


def test_a_step_of_long_documents_still_holds_several(resolve):
    assert resolve(1000, LAPTOP, tokens_per_pair=1024).train.tokens_per_update == 16 * 1024


def test_layers_that_are_named_as_frozen_are_kept(resolve):
    assert resolve(3000, LAPTOP, "--model.frozen_encoder_layers=12").model.encoder_layers == 12


def test_the_base_recipe_trains_every_weight_even_on_a_small_corpus():
    model = load_config("ko2en-base").model
    assert (model.encoder_layers, model.frozen_encoder_layers, model.frozen_decoder_layers) == (None, 0, 0)


def test_a_model_with_no_pretrained_weight_trains_at_the_given_learning_rate(resolve):
    overrides = "--model.checkpoint=t5", "--model.weights=random", "--train.learning_rate=0.002"
    assert resolve(3000, LAPTOP, *overrides).train.bridge_learning_rate == 0.002


def test_evaluation_without_a_validation_set_is_refused(resolve):
    with pytest.raises(UserError, match="needs a validation set"):
        with_intervals(resolve(3000, LAPTOP, "--train.eval_strategy=epoch"), 100, 0)


def test_a_bridge_rate_with_no_new_weights_is_reported(resolve, caplog, tmp_path):
    checkpoint = f"--model.checkpoint={tiny_seq2seq(tmp_path / 't5', 't5')}"
    resolve(3000, LAPTOP, checkpoint)
    assert not caplog.text
    resolve(3000, LAPTOP, checkpoint, "--train.bridge_learning_rate=0.002")
    assert "train.bridge_learning_rate has no effect" in caplog.text


@pytest.mark.parametrize(
    ("steps", "cost", "interval"), [(500, 60, 500), (2000, 60, 667), (2000, 200, 2000), (10**6, 60, 50_000)]
)
def test_evaluations_are_spaced_by_their_cost(resolve, steps, cost, interval):
    assert with_intervals(resolve(3000, LAPTOP), steps, cost).train.trainer_keys["eval_steps"] == interval


def test_translating_with_a_large_vocabulary_is_dearer_than_training_on_a_part_of_it():
    costs = [
        scoring_costs(LAPTOP, rows, restricted_softmax=part)[0] for rows in (50_000, 250_000) for part in (False, True)
    ]
    assert costs[0] == costs[1] == costs[2] < costs[3] / 3


@pytest.mark.parametrize(
    ("minutes", "cost", "seconds"), [("auto", 0, 180), ("auto", 10, 500), ("auto", 100, 1800), (2, 100, 120)]
)
def test_saves_are_spaced_by_their_cost(minutes, cost, seconds):
    assert seconds_between_saves(load_config(None, [f"--train.save_minutes={minutes}"]).train, cost) == seconds


@pytest.mark.parametrize(("epochs", "share"), [(0.1, 0.0), (1, 0.3), ("auto", 0.3)])
def test_a_brief_run_joins_no_pairs(resolve, epochs, share):
    assert resolve(7000, LAPTOP, f"--train.num_train_epochs={epochs}").train.joined_share == share
