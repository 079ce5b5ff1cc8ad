"""The tokens that tell mBART, M2M100, NLLB and Marian which languages to translate."""

import re
from typing import Any

from graftmt.config import Config
from graftmt.errors import UserError, nearest
from graftmt.families import family_of
from graftmt.families.parts import Frames
from graftmt.languages import SIDES, language_code
from graftmt.tokenization.side import Side

LANGUAGE_TOKEN = re.compile(r"__(\w+)__|>>(\w+)<<|([a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2})")


def add_language_tokens(
    source: Side, target: Side, model_config: dict[str, Any], config: Config, languages: tuple[str | None, str | None]
) -> int | None:
    """Put the tokens into each side's frame, so that the saved tokenizers add them too. Returns any new start id."""
    family = family_of(model_config)
    if family.language_tokens is None and _language_tokens(source):
        raise UserError(
            f"{source.name} is a {model_config.get('model_type')} model with language tokens, and graftmt does not "
            "know where they go. Use mBART, M2M100, NLLB or Marian."
        )
    marked = family.language_tokens or ()
    # A model that is told its target language alone reads that token with the source, unless it has one target.
    readers = {"source": source, "target": target if "source" in marked else source}
    if "source" not in marked and not _language_tokens(source):
        marked = ()
    for side in SIDES:
        if getattr(config.model, f"{side}_lang_token") and side not in marked:
            raise UserError(f"model.{side}_lang_token is set, but this model takes no such token. Remove it.")
    if not marked:
        return None
    ids = {side: _language_id(readers[side], side, config, languages[SIDES.index(side)]) for side in marked}
    frames = family.with_languages(Frames(source.frame, target.frame), ids, target.role_id("eos_token") or 0)
    source.set_frame(*frames.source)
    target.set_frame(*frames.target)
    return frames.start_id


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
