"""Checks before training, for faults that would otherwise show only as a poor model."""

import logging
import re
import unicodedata
from collections.abc import Sequence

from graftmt.errors import UserError
from graftmt.tokenization.pair import Tokenizers
from graftmt.tokenization.side import Side

logger = logging.getLogger(__name__)

MAX_UNKNOWN_RATE = 0.1
WARN_UNKNOWN_RATE = 0.02
# Multilingual uncased vocabularies spell some Korean in single letters; an English one spells all of it so.
MAX_LOOSE_JAMO_RATE = 0.5
MIN_RESTORED_RATE = 0.8
WARN_TOKENS_PER_CHARACTER = 1.5

_LOOSE_JAMO = re.compile("(##|▁)?[\u1100-\u11ff]")


def check_tokenizers(tokenizers: Tokenizers, sources: Sequence[str], targets: Sequence[str]) -> None:
    """Stop unless both tokenizers can read a sample of the corpus, and the target's can write it back."""
    _check_reads(tokenizers.source_side, sources, "source", "encoder")
    _check_reads(tokenizers.target_side, targets, "target", "decoder")
    _check_restores(tokenizers.target_side, targets)


def can_read_target(tokenizers: Tokenizers, targets: Sequence[str]) -> bool:
    """An encoder that has no tokens for the target language, or spells it out letter by letter, has not learnt it."""
    as_source = [id_ for ids in tokenizers.source_side.encode(targets, framed=False) for id_ in ids]
    as_target = sum(map(len, tokenizers.target_side.encode(targets, framed=False)))
    unknown_id = tokenizers.source_side.role_id("unk_token")
    return sum(id_ == unknown_id for id_ in as_source) <= 0.02 * len(as_source) and len(as_source) <= 2 * as_target


def _check_reads(side: Side, texts: Sequence[str], which: str, stack: str) -> None:
    if not (ids := [id_ for row in side.encode(texts, framed=False) for id_ in row]):
        return
    unknown = ids.count(side.role_id("unk_token")) / len(ids)  # type: ignore[arg-type]
    jamo = sum(bool(_LOOSE_JAMO.fullmatch(side.token(id_))) for id_ in ids) / len(ids)
    found = f"The {which} tokenizer {side.name} turns {unknown:.0%} of the {which} text's tokens into the unknown token"
    fix = (
        f"Check that the columns and languages are the right way round. Then choose a model.{stack} that knows the "
        f"language, or train a tokenizer with `graftmt tokenizer` and set model.{which}_tokenizer."
    )
    if unknown + jamo > MAX_LOOSE_JAMO_RATE and jamo:
        raise UserError(f"{found}, and {jamo:.0%} into loose Korean letters. {fix}")
    if unknown > MAX_UNKNOWN_RATE:
        raise UserError(f"{found}. {fix}")
    if unknown > WARN_UNKNOWN_RATE:
        logger.warning("%s.", found)
    if (per_character := len(ids) / sum(map(len, texts))) > WARN_TOKENS_PER_CHARACTER:
        logger.warning("The %s tokenizer %s needs %.1f tokens a character. %s", which, side.name, per_character, fix)


def _check_restores(side: Side, texts: Sequence[str]) -> None:
    unknown = side.role_id("unk_token")
    known = [
        (text, ids) for text, ids in zip(texts, side.encode(texts, framed=False), strict=True) if unknown not in ids
    ]
    trips = list(zip((text for text, _ in known), side.decode([ids for _, ids in known]), strict=True))
    respaced = [(text, back) for text, back in trips if _words(text, r"\S+") != _words(back, r"\S+")]
    # WordPiece cannot tell where punctuation had spaces, which costs little. A change of case or inside words does.
    changed = [(text, back) for text, back in respaced if _words(text, r"\w+|\S") != _words(back, r"\w+|\S")]
    tolerated = (1 - MIN_RESTORED_RATE) * len(trips)
    if len(changed) > tolerated:
        raise UserError(
            f"The target tokenizer {side.name} cannot restore {len(changed) / len(trips):.0%} of the targets: "
            f"{changed[0][0]!r} comes back as {changed[0][1]!r}. Translations would have the same fault. "
            "Choose another model.decoder (a cased one, if case is lost), or set model.target_tokenizer."
        )
    if len(respaced) > tolerated:
        logger.warning("The target tokenizer %s often changes spacing: %r comes back as %r.", side.name, *respaced[0])


def _words(text: str, pattern: str) -> list[str]:
    # Compatibility forms, such as full-width punctuation, are `restore_folded`'s to give back or to report.
    return re.findall(pattern, unicodedata.normalize("NFKC", text))
