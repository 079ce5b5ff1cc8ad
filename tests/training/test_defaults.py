import pytest
import torch

from graftmt.config import load_config
from graftmt.errors import UserError
from graftmt.training.arguments import checked_trainer_keys
from graftmt.training.defaults import CorpusSize, resolve_defaults, with_intervals
from graftmt.training.hardware import Hardware
from tests.support.tiny import tiny_decoder, tiny_encoder

LAPTOP = Hardware(torch.device("cpu"), "CPU", torch.float32, 0, 1, None)


def gpus(count, memory_gb):
    return Hardware(torch.device("cuda"), "GPU", torch.bfloat16, 0, count, memory_gb)


@pytest.fixture(scope="module")
def resolve(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deep")
    encoder = tiny_encoder(folder / "encoder", num_hidden_layers=12)
    decoder = tiny_decoder(folder / "decoder", num_hidden_layers=6)

    def resolve(pairs, hardware, *overrides, tokens_per_pair=20):
        config = load_config("ko2en", [f"--model.encoder={encoder}", f"--model.decoder={decoder}", *overrides])
        return resolve_defaults(config, CorpusSize(pairs, tokens_per_pair), hardware)

    return resolve


def test_a_small_corpus_trains_few_weights_in_small_steps_and_a_large_one_all_in_large_steps(resolve):
    small, large = resolve(3000, LAPTOP), resolve(1_000_000, gpus(1, 80))
    layers = {"freeze_embeddings", "encoder_layers", "frozen_encoder_layers", "frozen_decoder_layers"}
    assert list(small.model.model_dump(include=layers).values()) == [True, 9, 5, 2]
    assert list(large.model.model_dump(include=layers).values()) == [False, None, 0, 0]
    assert (small.train.tokens_per_update, small.train.restricted_softmax) == (512, True)
    assert (large.train.tokens_per_update, large.train.restricted_softmax) == (16_128, False)
    assert "auto" not in [*small.train.model_dump().values(), *large.train.model_dump().values()]


@pytest.mark.parametrize(
    ("hardware", "accumulation"), [(gpus(1, 80), 1), (gpus(1, 16), 3), (gpus(4, 16), 1), (LAPTOP, 4)]
)
def test_the_device_divides_a_step_but_never_resizes_it(resolve, hardware, accumulation):
    train = resolve(1_000_000, hardware).train
    assert (train.tokens_per_update, train.gradient_accumulation_steps) == (16_128, accumulation)
    assert train.max_batch_tokens * accumulation * hardware.processes == 16_128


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
    assert resolve(3000, LAPTOP, tokens_per_pair=1024).train.tokens_per_update == 16 * 1024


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
        with_intervals(resolve(3000, LAPTOP, "--train.eval_strategy=epoch"), 100, 100, validated=False)


def test_a_bridge_rate_with_no_new_weights_is_reported(resolve, caplog):
    resolve(3000, LAPTOP, "--model.checkpoint=t5")
    assert not caplog.text
    resolve(3000, LAPTOP, "--model.checkpoint=t5", "--train.bridge_learning_rate=0.002")
    assert "train.bridge_learning_rate has no effect" in caplog.text


@pytest.mark.parametrize(
    ("vocabulary", "restricted", "steps"), [(50_000, True, 250), (250_000, True, 1000), (250_000, False, 250)]
)
def test_evaluation_is_rarer_where_it_is_dearer_than_training(resolve, vocabulary, restricted, steps):
    config = resolve(3000, LAPTOP, f"--train.restricted_softmax={restricted}")
    assert with_intervals(config, 2000, vocabulary, validated=True).train.trainer_keys["eval_steps"] == steps


@pytest.mark.parametrize(("epochs", "share"), [(0.1, 0.0), (1, 0.3), ("auto", 0.3)])
def test_a_brief_run_joins_no_pairs(resolve, epochs, share):
    assert resolve(7000, LAPTOP, f"--train.num_train_epochs={epochs}").train.joined_share == share
