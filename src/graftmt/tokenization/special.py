"""The start, EOS and pad tokens: the user's, else the model's, else derived from the tokenizer."""

from collections.abc import Mapping

from graftmt.config import ModelConfig
from graftmt.errors import UserError, nearest
from graftmt.tokenization.side import Side

# As a byte-level vocabulary spells it, and a SentencePiece one.
_NEWLINES = ("Ċ", "<0x0A>")


def set_source_tokens(source: Side) -> None:
    source.assign("pad_token", source.role_id("pad_token", "eos_token", "sep_token", "unk_token") or 0)


def set_target_tokens(target: Side, model: ModelConfig, trained: Mapping[str, object], keep_opening: bool) -> int:
    """Make the tokenizer give labels, and return the start id.

    `trained` holds the ids that a model was trained with, under the names of its config. `keep_opening` is for
    pretrained seq2seq models, whose labels may open with a token. Elsewhere a `[CLS]` would double the start.
    """
    before, after = target.frame

    def choose(key: str, trained_key: str, *derived: int | None) -> int:
        if (token := getattr(model, key)) is not None:
            return _id_of(target, token, key)
        for id_ in (trained.get(trained_key), *derived):
            if isinstance(id_, int) and target.token(id_):
                return id_
        raise UserError(f"The target tokenizer {target.name} has no {key.replace('_', ' ')}. Set model.{key}.")

    # Training scripts often take the pad id from the source's tokenizer, and here that would be a word to drop.
    if trained.get("pad_token_id") not in target.controls.values():
        trained = {**trained, "pad_token_id": None}
    eos = choose("eos_token", "eos_token_id", *after[:1], target.role_id("eos_token", "sep_token"))
    pad = choose("pad_token", "pad_token_id", target.role_id("pad_token"), eos)
    start = choose("start_token", "decoder_start_token_id", *before[:1], target.role_id("bos_token", "cls_token"), eos)
    target.assign("eos_token", eos)
    target.assign("pad_token", pad)
    if not keep_opening or start not in target.controls.values():
        target.assign("bos_token", start)
    target.set_frame(before if keep_opening else [], [eos])
    return start


def open_with_newline(target: Side) -> None:
    """Make every label begin with a line break, as a control token. A vocabulary that has none stays as it is."""
    for token in _NEWLINES:
        if (id_ := target.backend.token_to_id(token)) is not None:
            target.backend.add_special_tokens([token])
            target.set_frame([id_], target.frame[1])
            return


def _id_of(side: Side, token: int | str, key: str) -> int:
    if isinstance(token, int):
        if token >= side.size:
            raise UserError(f"model.{key} is {token}, but the ids of {side.name} end at {side.size - 1}.")
        return token
    if (id_ := side.backend.token_to_id(token)) is None:
        hint = f" Did you mean {nearest(token, side.controls)}?" if side.controls else ""
        raise UserError(f"model.{key}: the target tokenizer {side.name} has no token {token}.{hint}")
    return id_
