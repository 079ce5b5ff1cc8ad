import pytest
from transformers import GenerationConfig

from graftmt.config import GenerateConfig
from graftmt.config.section import validate
from graftmt.decoding.settings import apply_generation_settings, resolve_settings
from graftmt.errors import UserError
from graftmt.model.checkpoints import load_model
from graftmt.tokenization.loading import checkpoint_tokenizers


@pytest.fixture(scope="module")
def tokenizers(toy_checkpoint):
    return checkpoint_tokenizers(toy_checkpoint)


@pytest.mark.parametrize(
    ("saved", "given", "expected"),
    [
        ({}, {}, {"num_beams": 4, "early_stopping": True, "max_new_tokens": 256}),
        ({"num_beams": 6, "max_length": 101}, {}, {"num_beams": 6, "max_new_tokens": 100, "max_length": None}),
        ({"num_beams": 6, "max_new_tokens": 9}, {"num_beams": 4, "max_length": 31}, {"max_new_tokens": 30}),
        ({"max_length": 20}, {}, {"max_new_tokens": 256}),
        ({"max_length": 5000}, {}, {"max_new_tokens": 512}),
        ({"length_penalty": 2.0}, {"num_beams": 1}, {"length_penalty": None, "early_stopping": None}),
        ({"no_repeat_ngram_size": 3, "top_k": 5}, {"no_repeat_ngram_size": None}, {"no_repeat_ngram_size": None}),
    ],
)
def test_the_user_wins_over_the_checkpoint_over_the_defaults(tokenizers, saved, given, expected):
    settings = resolve_settings(saved, tokenizers, GenerateConfig(**given), {"decoder": {"n_positions": 512}})
    assert {key: settings.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"num_beam": 2}, "Did you mean generate.num_beams"),
        ({"output_scores": True}, "no effect on text"),
        ({"num_beam_groups": 2}, "no longer holds"),
        ({"num_return_sequences": 5}, "num_beams"),
        ({"early_stopping": "soon"}, "early_stopping"),
        ({"no_repeat_ngram_size": "two"}, "no_repeat_ngram_size"),
        ({"repetition_penalty": -1}, "repetition_penalty"),
        ({"suppress_tokens": [10**6]}, "suppress_tokens"),
    ],
)
def test_bad_settings_are_refused_before_training(toy_checkpoint, tokenizers, given, message):
    with pytest.raises(UserError, match=message):
        apply_generation_settings(load_model(toy_checkpoint), tokenizers, validate(GenerateConfig, given))


def test_greedy_settings_can_be_saved_over_beam_settings(toy_checkpoint, tokenizers, tmp_path):
    model = load_model(toy_checkpoint)
    model.generation_config.max_new_tokens = 7
    apply_generation_settings(model, tokenizers, GenerateConfig(num_beams=1))
    model.generation_config.save_pretrained(tmp_path)
    saved = GenerationConfig.from_pretrained(tmp_path)
    assert (saved.num_beams, saved.early_stopping, saved.max_new_tokens) == (1, None, tokenizers.max_target_tokens)
