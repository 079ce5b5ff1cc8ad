"""The tokenizers that a config asks for: of a new graft, of an earlier run, or of a model from plain transformers."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from graftmt.config import Config
from graftmt.config.model import RANDOM
from graftmt.errors import UserError
from graftmt.families import GRAFT, family_of, within_positions
from graftmt.languages import STACK_OF
from graftmt.store.files import read_json, user_path
from graftmt.store.hub import SOURCE_FOLDER, has_tokenizer, tokenizer_folder
from graftmt.store.runs import find_checkpoint
from graftmt.tokenization.fixed import refuse_changes
from graftmt.tokenization.languages import add_language_tokens
from graftmt.tokenization.pair import Tokenizers, read_record, read_saved
from graftmt.tokenization.reading import add_leading_space, read_side
from graftmt.tokenization.side import Side
from graftmt.tokenization.special import open_with_newline, set_source_tokens, set_target_tokens

logger = logging.getLogger(__name__)


def load_tokenizers(config: Config) -> Tokenizers:
    """The tokenizers to train with."""
    model = config.model
    if not model.checkpoint:
        return _of_new_graft(config)
    folder = find_checkpoint(model.checkpoint, "model.checkpoint", weights=False)
    if read_record(folder):
        return _of_earlier_run(folder, config)
    # A hub model goes by its id, in messages and in checkpoints, and not by its place in the cache.
    return _of_plain_model(folder, config, None if user_path(model.checkpoint).exists() else model.checkpoint)


def checkpoint_tokenizers(folder: str | Path, config: Config | None = None) -> Tokenizers:
    """The tokenizers to translate with. For a checkpoint from plain transformers, `config` supplies what it lacks."""
    folder, config = Path(folder), config or Config()
    if not read_record(folder):
        return _of_plain_model(folder, config)
    saved = read_saved(folder)
    refuse_changes(folder, saved, config)
    return replace(
        saved,
        source_lang=saved.source_lang or config.data.source_lang,
        target_lang=saved.target_lang or config.data.target_lang,
        prefix=saved.prefix if config.model.prefix == "auto" else config.model.prefix,
        **_limits(config, read_json(folder / "config.json"), saved),
    )


def _of_new_graft(config: Config) -> Tokenizers:
    model = config.model
    if not (model.encoder and model.decoder):
        raise UserError("Set model.encoder and model.decoder, or model.checkpoint, or start from --config ko2en.yaml.")
    stacks = {"encoder": model.encoder} | ({} if model.decoder == RANDOM else {"decoder": model.decoder})
    configs = {
        stack: read_json(tokenizer_folder(name, f"model.{stack}") / "config.json") for stack, name in stacks.items()
    }
    source = _read("source", config, model.encoder, "model.encoder")
    # A new decoder has no tokenizer of its own, and a multilingual encoder's serves both sides.
    target = _read("target", config, stacks.get("decoder", model.encoder), "model.decoder")
    add_leading_space(target)
    return _finish(source, target, config, {"model_type": GRAFT, "decoder": {}} | configs, trained={})


def _of_earlier_run(folder: Path, config: Config) -> Tokenizers:
    saved, model, data = read_saved(folder), config.model, config.data
    model_config = read_json(folder / "config.json")
    source, target = saved.source_side, saved.target_side
    trained = {"decoder_start_token_id": saved.start_id, "eos_token_id": saved.eos_id, "pad_token_id": saved.pad_id}
    if model.source_tokenizer:
        source = _read("source", config)
    if model.target_tokenizer:
        target, trained = _read("target", config), {}
        if model_config.get("model_type") == GRAFT:
            add_leading_space(target)
    languages = (data.source_lang or saved.source_lang, data.target_lang or saved.target_lang)
    if languages != (saved.source_lang, saved.target_lang):
        logger.warning(
            "%s translates %s to %s, and this run %s to %s.", folder, saved.source_lang, saved.target_lang, *languages
        )
    return _finish(source, target, config, model_config, trained, saved)


def _of_plain_model(folder: Path, config: Config, name: str | None = None) -> Tokenizers:
    model_config = read_json(folder / "config.json")
    if model_config.get("model_type") == GRAFT:
        source, target = (_read_plain_stack(side, folder, model_config, config) for side in STACK_OF)
    else:
        source, target = (_read(side, config, name or folder, "model.checkpoint") for side in STACK_OF)
    trained = model_config | read_json(folder / "generation_config.json")
    if model_config.get("model_type") != GRAFT and config.model.target_tokenizer and has_tokenizer(folder):
        own = read_side(folder, "model.checkpoint", target=True)
        trained = trained if own.backend.get_vocab() == target.backend.get_vocab() else {}
    return _finish(source, target, config, model_config, trained)


def _read_plain_stack(side: str, folder: Path, model_config: dict[str, Any], config: Config) -> Side:
    """Plain transformers saves one tokenizer at most, and does not say whose it is."""
    stack = STACK_OF[side]
    if getattr(config.model, f"{side}_tokenizer"):
        return _read(side, config)
    rows = model_config[stack].get("vocab_size", 0)
    for place in [folder / SOURCE_FOLDER] * (side == "source") + [folder]:
        # Embedding tables are padded to a round size.
        if has_tokenizer(place) and 0 <= rows - (found := _read(side, config, place, "checkpoint")).size < 128:
            return found
    if name := getattr(config.model, stack):
        return _read(side, config, name, f"model.{stack}")
    example = model_config[stack].get("_name_or_path") or "NAME"
    raise UserError(
        f"{folder} does not hold its {stack}'s tokenizer. Name it, as in --model.{side}_tokenizer={example}."
    )


def _read(side: str, config: Config, own: str | Path = "", own_key: str = "") -> Side:
    """The tokenizer that the user named for a side, else the model's own."""
    named = getattr(config.model, f"{side}_tokenizer")
    name, key = (named, f"model.{side}_tokenizer") if named else (own, own_key)
    return read_side(name, key, side == "target", config.model.trust_remote_code)


def _finish(
    source: Side,
    target: Side,
    config: Config,
    model_config: dict[str, Any],
    trained: dict[str, Any],
    saved: Tokenizers | None = None,
) -> Tokenizers:
    model, model_type = config.model, model_config.get("model_type", "")
    source_lang = config.data.source_lang or (saved.source_lang if saved else None)
    target_lang = config.data.target_lang or (saved.target_lang if saved else None)
    same_task = saved is not None and (source_lang, target_lang) == (saved.source_lang, saved.target_lang)

    set_source_tokens(source)
    start_id = set_target_tokens(target, model, trained, keep_opening=model_type != GRAFT and bool(trained))
    if model_type == GRAFT and family_of(model_config["decoder"]).opens_with_newline:
        open_with_newline(target)
    if not same_task or model.source_lang_token or model.target_lang_token:
        language_start = add_language_tokens(source, target, model_config, config, (source_lang, target_lang))
        if language_start is not None and model.start_token is None:
            start_id = language_start
    prefix = saved.prefix if saved and same_task and model.prefix == "auto" else model.prefix
    if prefix == "auto":
        prefix = family_of(model_config).task_prefix(model_config, source_lang, target_lang)
    glossary, limits = saved.glossary if saved and same_task else {}, _limits(config, model_config, saved)
    return Tokenizers(source, target, start_id, source_lang, target_lang, prefix, **limits, glossary=glossary)


def _limits(config: Config, model_config: dict[str, Any], saved: Tokenizers | None) -> dict[str, Any]:
    """The length settings: the user's, else the checkpoint's, else the defaults."""
    asked = config.data.model_fields_set
    keys = ("max_source_tokens", "max_target_tokens", "overlong")
    limits = {key: getattr(saved if saved and key not in asked else config.data, key) for key in keys}
    for side, stack in STACK_OF.items():
        tokens = limits[key := f"max_{side}_tokens"]
        limits[key] = room = within_positions(tokens, stack, model_config)
        if key in asked and room < tokens:
            raise UserError(
                f"data.{key} is {tokens}, but the {stack} has {room} positions. "
                f"Lower it to {room}, or choose another {stack}."
            )
    return limits
