"""The settings that our checkpoints fix when they are saved. A command may repeat one, and may not change it."""

from collections.abc import Iterable
from pathlib import Path

from graftmt.config import Config
from graftmt.errors import UserError
from graftmt.languages import SIDES, language_code, words_of
from graftmt.tokenization.languages import language_tokens_in_use
from graftmt.tokenization.pair import Tokenizers, read_record
from graftmt.tokenization.reading import read_side

_SPECIAL_TOKENS = ("start_token", "eos_token", "pad_token")
_KEYS = (*_SPECIAL_TOKENS, *(f"{side}_{what}" for side in SIDES for what in ("tokenizer", "lang_token")))


def refuse_changes(folder: Path, saved: Tokenizers, config: Config) -> None:
    for side in SIDES:
        given, own = getattr(config.data, f"{side}_lang"), getattr(saved, f"{side}_lang")
        if given and own and not _is_same_language(given, own):
            task = f"{saved.source_lang} to {saved.target_lang}"
            raise UserError(f"data.{side}_lang is {given}, but {folder} translates {task}. Remove it.")
    for key in _KEYS:
        if (given := getattr(config.model, key)) is not None and (own := _other_value(key, given, saved, config)):
            raise UserError(f"model.{key} is {given}, but {folder} was saved with {own}, which is fixed. Remove it.")


def config_for(folder: Path, compared: Iterable[Path], config: Config) -> Config:
    """Where one of ours is compared with a checkpoint from plain transformers, these settings describe that one."""
    if read_record(folder) and not all(map(read_record, compared)):
        return config.with_settings("model", dict.fromkeys(_KEYS))
    return config


def _other_value(key: str, given: int | str, saved: Tokenizers, config: Config) -> str | None:
    """The checkpoint's own value, unless `given` means the same."""
    if key in _SPECIAL_TOKENS:
        id_ = getattr(saved, key.replace("token", "id"))
        token = saved.target_side.token(id_)
        return None if given in (id_, token) else token
    side, _, what = key.partition("_")
    if what == "lang_token":
        own = language_tokens_in_use(saved.source_side, saved.target_side, saved.start_id)[SIDES.index(side)]
        return None if given == own else own or "no such token"
    tokenizer = getattr(saved, f"{side}_side")
    if given == tokenizer.name:
        return None
    named = read_side(str(given), f"model.{key}", side == "target", config.model.trust_remote_code)
    return None if named.backend.get_vocab() == tokenizer.backend.get_vocab() else f"the tokenizer {tokenizer.name}"


def _is_same_language(one: str, other: str) -> bool:
    """`zh` and `zh-Hant` are, and so are `kor_Hang` and `ko-KR`. Two scripts, or two regions, are not."""
    subtags = {subtag for lang in (one, other) for subtag in words_of(lang)[1:]}
    return language_code(one) == language_code(other) and len(set(map(len, subtags))) == len(subtags)
