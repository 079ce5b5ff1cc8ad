"""Generation settings: the user's over the checkpoint's over our defaults, as plain `GenerationConfig` keys."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graftmt.config import Config, GenerateConfig
from graftmt.config.section import unknown_key
from graftmt.errors import UserError
from graftmt.families import within_positions
from graftmt.store.files import read_json
from graftmt.tokenization.pair import Tokenizers

if TYPE_CHECKING:
    from transformers import GenerationConfig, PreTrainedModel

logger = logging.getLogger(__name__)

Settings = dict[str, Any]

SETTINGS_FILE = "generation_config.json"
# Old checkpoints record transformers' default length as if it had been chosen.
_STOCK_MAX_LENGTH = 20
_NO_CAP = {"max_length": None, "max_new_tokens": None}
_BEAM_KEYS = ("early_stopping", "length_penalty")
_SAMPLING_KEYS = ("temperature", "top_k", "top_p", "min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff")
ID_KEYS = (
    "bad_words_ids",
    "begin_suppress_tokens",
    "eos_token_id",
    "forced_bos_token_id",
    "forced_eos_token_id",
    "suppress_tokens",
)
_OUTPUT_KEYS = (
    "output_attentions",
    "output_hidden_states",
    "output_logits",
    "output_scores",
    "return_dict_in_generate",
)
_BOOKKEEPING_KEYS = ("_commit_hash", "_from_model_config", "transformers_version")
# transformers moved these searches to code on the hub, which is never run here.
_REMOVED_KEYS = (
    "constraints",
    "diversity_penalty",
    "dola_layers",
    "force_words_ids",
    "num_beam_groups",
    "penalty_alpha",
)


def apply_generation_settings(model: "PreTrainedModel", tokenizers: Tokenizers, generate: GenerateConfig) -> None:
    """Write into `model.generation_config` all that stock `generate` needs to translate as we do."""
    # Lengths follow this run's data, not that of the run or the language model it starts from.
    lengths = _NO_CAP | dict.fromkeys(["max_length_ratio", "min_length", "min_new_tokens"])
    inherited = model.generation_config.to_diff_dict() | lengths
    settings = resolve_settings(inherited, tokenizers, generate, model.config.to_dict())
    model.generation_config = to_generation_config(settings)


def checkpoint_settings(folder: Path, tokenizers: Tokenizers, config: Config) -> Settings:
    saved = read_json(folder / SETTINGS_FILE)
    if "max_target_tokens" in config.data.model_fields_set:
        saved |= _NO_CAP
    return resolve_settings(saved, tokenizers, config.generate, read_json(folder / "config.json"), strict=True)


def resolve_settings(
    saved: Mapping[str, Any],
    tokenizers: Tokenizers,
    generate: GenerateConfig,
    model_config: Mapping[str, Any],
    *,
    strict: bool = False,
) -> Settings:
    """The settings in force. Only keys that have an effect remain, and the cap is always `max_new_tokens`.

    `strict` refuses a given key that has none. Training only warns, since a sweep may vary the key that it depends on.
    """
    given = _with_one_cap(generate.model_dump())
    check_keys(given)
    _check_ids(given, tokenizers)
    unused = _OUTPUT_KEYS + _BOOKKEEPING_KEYS + _REMOVED_KEYS
    inherited = {key: value for key, value in saved.items() if value is not None and key not in unused}
    if inherited.get("max_length") == _STOCK_MAX_LENGTH:
        del inherited["max_length"]
    defaults = {
        "num_beams": generate.num_beams,
        "early_stopping": generate.early_stopping,
        "max_new_tokens": tokenizers.max_target_tokens,
    }
    special_ids = {
        "decoder_start_token_id": tokenizers.start_id,
        "eos_token_id": tokenizers.eos_id,
        "pad_token_id": tokenizers.pad_id,
        "forced_bos_token_id": tokenizers.forced_bos_id,
    }
    settings: Settings = defaults | _with_one_cap(inherited) | special_ids | {"use_cache": True} | given

    cap = settings["max_new_tokens"]
    settings["max_new_tokens"] = room = within_positions(cap, "decoder", model_config)
    if room < cap and "max_new_tokens" in given:
        raise UserError(f"generate.max_new_tokens is {cap}, but the decoder has {room} positions. Lower it to that.")
    idle = _idle_keys(settings, generate)
    for key, reason in idle.items():
        if generate.model_dump().get(key) not in (None, 1):
            if strict:
                raise UserError(f"generate.{key} has no effect, since {reason}. Remove it.")
            logger.warning("generate.%s has no effect, since %s.", key, reason)
    settings = {key: value for key, value in settings.items() if value is not None and key not in idle}
    check_list_length(settings, settings.get("num_return_sequences", 1))
    return settings


def check_list_length(settings: Settings, count: int) -> None:
    beams = settings["num_beams"]
    if count < 1:
        raise UserError(f"An n-best list cannot hold {count} translations. Ask for 1 or more.")
    if count > beams and not (beams == 1 and settings.get("do_sample")):
        raise UserError(f"A list of the {count} best needs as many beams. Raise generate.num_beams from {beams}.")


def to_generation_config(settings: Settings) -> "GenerationConfig":
    from transformers import GenerationConfig

    try:
        config = GenerationConfig(**settings)
        config.validate(strict=True)
    except (TypeError, ValueError) as error:
        raise UserError(f"The settings under `generate` are not valid. {error}") from None
    return config


def check_keys(given: Settings) -> None:
    if given.keys() <= GenerateConfig.model_fields.keys():
        return
    # Imported only for the rarer keys, since it takes longer than translating a page.
    from transformers import GenerationConfig

    valid = [
        f"generate.{key}"
        for key in vars(GenerationConfig()) | GenerateConfig.model_fields
        if key not in _BOOKKEEPING_KEYS
    ]
    for key in given:
        if f"generate.{key}" not in valid:
            raise UserError(unknown_key(f"generate.{key}", valid))
        if key in _OUTPUT_KEYS:
            raise UserError(f"generate.{key} has no effect on text. Remove it; `translate --n-best` gives scores.")
        if key in _REMOVED_KEYS:
            raise UserError(f"generate.{key} selects a search that transformers no longer holds. Remove it.")


def _check_ids(given: Settings, tokenizers: Tokenizers) -> None:
    start = tokenizers.start_id
    for key, id_ in {"decoder_start_token_id": start, "bos_token_id": start, "pad_token_id": tokenizers.pad_id}.items():
        if given.get(key, id_) != id_:
            raise UserError(f"generate.{key} is {given[key]}, but this model's is fixed at {id_}. Remove it.")
    for key in ID_KEYS:
        if (largest := _largest_id(given.get(key))) and largest >= (size := tokenizers.target_side.size):
            raise UserError(f"generate.{key} holds {largest}, but the target tokenizer's ids end at {size - 1}.")


def _largest_id(ids: Any) -> int:
    return max(map(_largest_id, ids), default=0) if isinstance(ids, list) else ids if isinstance(ids, int) else 0


def _with_one_cap(settings: Settings) -> Settings:
    """`max_length`, which counts the start token, restated as `max_new_tokens`."""
    settings = dict(settings)
    max_length, cap = settings.pop("max_length", None), settings.pop("max_new_tokens", None)
    if cap or max_length:
        settings["max_new_tokens"] = cap or max_length - 1
    return settings


def _idle_keys(settings: Settings, generate: GenerateConfig) -> dict[str, str]:
    """The keys that the other settings leave without effect, each with the reason."""
    idle = {}
    if generate.max_new_tokens:
        idle["max_length"] = "generate.max_new_tokens is set"
    if settings.get("min_new_tokens") is not None:
        idle["min_length"] = "generate.min_new_tokens is set"
    if settings["num_beams"] == 1:
        idle |= dict.fromkeys(_BEAM_KEYS, "generate.num_beams is 1")
    if not settings.get("do_sample"):
        idle |= dict.fromkeys(_SAMPLING_KEYS, "generate.do_sample is not true")
    return idle
