"""How a whole model is told its task: T5's prefix, and the language tokens of mBART, M2M100, NLLB and Marian."""

import re
from typing import Any

from graftmt.config import Config
from graftmt.errors import UserError, nearest
from graftmt.languages import language_code
from graftmt.tokenization.side import Side

LANGUAGE_TOKEN = re.compile(r"__(\w+)__|>>(\w+)<<|([a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2})")
_MARK_BOTH_SIDES = ("m2m_100", "nllb-moe", "mbart")
# These may borrow a tokenizer that has language tokens, and never use them.
_MARK_NEITHER_SIDE = ("encoder-decoder", "t5", "mt5", "bart")
# The languages that T5 was taught to translate. Any other goes by its code.
_T5_NAMES = {"en": "English", "de": "German", "fr": "French", "ro": "Romanian"}


def task_prefix(model_config: dict[str, Any], source_lang: str | None, target_lang: str | None) -> str:
    """The prefix of a T5 that was trained with them; no other model has one."""
    if model_config.get("model_type") != "t5" or not model_config.get("task_specific_params"):
        return ""
    if not (source_lang and target_lang):
        raise UserError("T5 is told its task by a prefix. Set data.source_lang and data.target_lang, or model.prefix.")
    if source_lang == target_lang:
        return "summarize: "
    source, target = (_T5_NAMES.get(language_code(lang), lang) for lang in (source_lang, target_lang))
    return f"translate {source} to {target}: "


def add_language_tokens(
    source: Side, target: Side, model_type: str, config: Config, source_lang: str | None, target_lang: str | None
) -> int | None:
    """Put the tokens into each side's frame, so that the saved tokenizers add them too.

    Returns the decoder's start id for mBART, whose config may lack it or hold another language's.
    """
    marks_both = model_type in _MARK_BOTH_SIDES
    marks_target = model_type == "marian" and _language_tokens(source)
    if not (marks_both or marks_target or model_type in _MARK_NEITHER_SIDE) and _language_tokens(source):
        raise UserError(
            f"{source.name} is a {model_type} model with language tokens, and graftmt does not know where they go. "
            "Use mBART, M2M100, NLLB or Marian."
        )
    for side, used in (("source", marks_both), ("target", marks_both or marks_target)):
        if getattr(config.model, f"{side}_lang_token") and not used:
            raise UserError(f"model.{side}_lang_token is set, but this model takes no such token. Remove it.")
    if marks_target:
        source.set_frame([_language_id(source, "target", config, target_lang)], source.frame[1])
    if not marks_both:
        return None
    source_id = _language_id(source, "source", config, source_lang)
    target_id = _language_id(target, "target", config, target_lang)
    closing = source.frame[1]
    # The first mBART, of 25 languages, closes a source with its token and starts the decoder from the target's.
    if model_type == "mbart" and len(closing) > 1:
        source.set_frame([], [closing[0], source_id])
        return target_id
    source.set_frame([source_id], closing[:1])
    target.set_frame([target_id], target.frame[1][:1])
    return target.role_id("eos_token") if model_type == "mbart" else None


def language_tokens_in_use(source: Side, target: Side, start_id: int) -> tuple[str | None, str | None]:
    """The source's token and the target's, as `add_language_tokens` placed them."""

    def first(side: Side, ids: list[int]) -> str | None:
        return next(filter(LANGUAGE_TOKEN.fullmatch, map(side.token, ids)), None)

    in_source = first(source, [*source.frame[0], *source.frame[1]])
    in_target = first(target, [start_id, *target.frame[0]])
    # Marian's one token names the target.
    return (in_source, in_target) if in_target else (None, in_source)


def _language_tokens(side: Side) -> dict[str, str]:
    """Each language token, by the tag inside it."""
    matches = filter(None, map(LANGUAGE_TOKEN.fullmatch, side.controls))
    return {match[match.lastindex or 0]: match[0] for match in matches}


def _language_id(side: Side, which: str, config: Config, language: str | None) -> int:
    key, tokens = f"model.{which}_lang_token", _language_tokens(side)
    if not tokens:
        raise UserError(f"The tokenizer {side.name} has no language tokens, and this model needs them. Use its own.")
    if token := getattr(config.model, f"{which}_lang_token"):
        if token not in tokens.values():
            raise UserError(f"{key}: {side.name} has no {token}. Did you mean {nearest(token, tokens.values())}?")
        return side.controls[token]
    if not language:
        raise UserError(f"{side.name} translates many languages. Set data.{which}_lang, or {key}.")
    same = sorted(token for tag, token in tokens.items() if language_code(tag) == language_code(language))
    script = language.replace("-", "_").partition("_")[2]
    fitting = [token for token in same if script and script in token] or same
    if len(fitting) != 1:
        choices = " or ".join(fitting) or f"one, such as {nearest(language, tokens.values())}"
        raise UserError(f"{side.name} has {len(fitting)} tokens for the language {language}. Set {key} to {choices}.")
    return side.controls[fitting[0]]
