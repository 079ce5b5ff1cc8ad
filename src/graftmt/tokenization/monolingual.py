"""Target-language text, read and measured for use as noisy copies."""

import hashlib
import logging
import random
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from graftmt.config import DataConfig
from graftmt.corpus.cleaning import repeats, shares_sentence
from graftmt.corpus.formats.files import suffix_of
from graftmt.corpus.reader import text_files
from graftmt.corpus.splits import TextPairs
from graftmt.corpus.table import keyed_texts
from graftmt.corpus.text import normalize, read_sentences
from graftmt.errors import UserError
from graftmt.languages import language_code
from graftmt.tokenization.checks import can_read_target
from graftmt.tokenization.pair import Tokenizers
from graftmt.tokenization.words import corpus_encoder

logger = logging.getLogger(__name__)

MAX_SENTENCES = 1_000_000


@dataclass(frozen=True)
class Monolingual:
    texts: pa.Array
    labels: pa.ListArray
    input_ids: pa.ListArray
    """Each text as the encoder reads it, before any noise."""
    fingerprint: str


def load_monolingual(data: DataConfig, tokenizers: Tokenizers, held_out: list[TextPairs]) -> Monolingual | None:
    """Distinct sentences that fit the limits and are no reference of a validation or test set."""
    if not data.monolingual:
        return None
    lines, read = _sample(_lines(data))
    table = keyed_texts(lines)
    references = [keyed_texts(map(normalize, pairs.references)) for pairs in held_out]
    leaked = shares_sentence(table, references)
    texts = table["target"].filter(~(leaked | repeats(table["target_key"].to_numpy()))).combine_chunks()
    if not len(texts):
        raise UserError("data.monolingual holds no sentence that can be used. Give it text, one sentence a line.")
    if not can_read_target(tokenizers, texts[:500].to_pylist()):
        raise UserError(
            f"data.monolingual needs an encoder that can read that text, and {tokenizers.source_side.name} cannot. "
            "Remove it, or use a multilingual encoder."
        )

    labels = corpus_encoder(tokenizers.encode_targets, tokenizers.target_side.backend)(texts)
    sources = corpus_encoder(tokenizers.encode_sources, tokenizers.source_side.backend)(texts)
    source_lengths, target_lengths = (pc.list_value_length(ids).to_numpy() for ids in (sources, labels))
    fits = (source_lengths <= tokenizers.max_source_tokens) & (target_lengths <= tokenizers.max_target_tokens)
    if not fits.any():
        raise UserError("Every line of data.monolingual is over the length limits. Give it one sentence a line.")
    texts = texts.filter(fits)
    logger.info(
        "Monolingual text: %s lines read, %s used, %s left out as validation or test references.",
        *(f"{count:,}" for count in (read, len(texts), leaked.sum())),
    )
    fingerprint = hashlib.sha256("\n".join(texts.to_pylist()).encode()).hexdigest()
    return Monolingual(texts, labels.filter(fits), sources.filter(fits), fingerprint)


def _lines(data: DataConfig) -> Iterator[str]:
    other_language = {language_code(data.source_lang or "")} - {language_code(data.target_lang or ""), ""}
    for file in text_files(data.monolingual):
        # A folder or glob easily takes in the source side of a corpus too, which the decoder would learn to write.
        if language_code(suffix_of(file)[1:]) in other_language:
            raise UserError(f"data.monolingual: by its name, {file} is in the source language. Leave it out.")
        sentences = read_sentences(file, data.encoding)
        if (first := next(sentences, None)) is None:
            raise UserError(f"data.monolingual: {file} holds no sentence. Give a file that does, or leave it out.")
        yield first
        yield from sentences


def _sample(lines: Iterator[str]) -> tuple[list[str], int]:
    """An even sample of at most `MAX_SENTENCES` lines, and how many there were."""
    rng, count = random.Random(0), 0
    kept: list[str] = []
    for count, line in enumerate(lines, 1):
        if count <= MAX_SENTENCES:
            kept.append(line)
        elif (index := rng.randrange(count)) < MAX_SENTENCES:
            kept[index] = line
    return kept, count
