"""Generation settings in CTranslate2's terms, where it gives the same output as transformers."""

from collections.abc import Sequence
from typing import Any

from graftmt.decoding.engine import end_ids
from graftmt.decoding.settings import Settings
from graftmt.errors import Unsupported

_HONOURED = {
    "bos_token_id",
    "decoder_start_token_id",
    "eos_token_id",
    "forced_bos_token_id",
    "forced_eos_token_id",
    "length_penalty",
    "max_length_ratio",
    "max_new_tokens",
    "num_beams",
    "num_return_sequences",
    "pad_token_id",
    "renormalize_logits",
}
_BANS = {"bad_words_ids", "min_length", "min_new_tokens", "no_repeat_ngram_size", "suppress_tokens"}
# Values at which a key asks for nothing that CTranslate2 does not do anyway.
_NEUTRAL = {
    "bad_words_ids": [],
    "begin_suppress_tokens": [],
    "do_sample": False,
    "early_stopping": True,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "min_length": 0,
    "min_new_tokens": 0,
    "no_repeat_ngram_size": 0,
    "remove_invalid_values": False,
    "repetition_penalty": 1,
    "suppress_tokens": [],
    "use_cache": True,
}


def check_honoured(settings: Settings) -> None:
    stock_defaults = {"early_stopping": False} if settings["num_beams"] > 1 else {}
    for key, value in (stock_defaults | settings).items():
        if key in _HONOURED or value == _NEUTRAL.get(key):
            continue
        # transformers counts the start token as written, so unigrams would differ.
        if key not in _BANS or (key, value) == ("no_repeat_ngram_size", 1):
            raise Unsupported(f"CTranslate2 cannot honour generate.{key}={value}")
        # CTranslate2 shares a banned token's probability among the others, which reorders the beams.
        if settings["num_beams"] > 1 and not settings.get("renormalize_logits"):
            raise Unsupported(f"CTranslate2 honours generate.{key} only with generate.renormalize_logits=true")


def translation_options(settings: Settings, vocabulary: Sequence[str]) -> dict[str, Any]:
    """Keyword arguments of `ctranslate2.Translator.translate_batch`."""
    ends = end_ids(settings)
    banned = [*settings.get("bad_words_ids", []), *([token] for token in settings.get("suppress_tokens", []))]
    return {
        "beam_size": settings["num_beams"],
        # At exactly zero CTranslate2 changes its rule for stopping.
        "length_penalty": settings.get("length_penalty", 1.0) or 1e-9,
        "max_decoding_length": max(1, settings["max_new_tokens"] - ("forced_eos_token_id" in settings)),
        "min_decoding_length": settings.get("min_new_tokens", max(0, settings.get("min_length", 0) - 1)),
        "no_repeat_ngram_size": settings.get("no_repeat_ngram_size", 0),
        "suppress_sequences": [[vocabulary[token] for token in ids] for ids in banned if ids != ends[:1]],
        "end_token": ends,
        "return_end_token": True,
        "max_input_length": 0,
    }
