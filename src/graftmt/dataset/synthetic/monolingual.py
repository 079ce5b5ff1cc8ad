"""Target-language text, read and measured for denoising examples."""

import hashlib
import logging
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftmt.config import DataConfig
from graftmt.corpus.cleaning import repeats, shares_sentence, wrong_script
from graftmt.corpus.formats.files import suffix_of
from graftmt.corpus.reader import text_files
from graftmt.corpus.splits import TextPairs
from graftmt.corpus.table import keyed_texts
from graftmt.corpus.text import normalize, read_sentences
from graftmt.dataset.encoding import encode_texts
from graftmt.dataset.examples import ExampleSource
from graftmt.dataset.synthetic.noise import Noise
from graftmt.errors import UserError
from graftmt.languages import language_code, words_of
from graftmt.tokenization.checks import can_read_target
from graftmt.tokenization.pair import Tokenizers

logger = logging.getLogger(__name__)

MAX_SENTENCES = 1_000_000
_CHECKED_LINES = 500
_NOISE_SAMPLE = 20_000


@dataclass(frozen=True)
class Monolingual:
    texts: pa.Array
    labels: pa.ChunkedArray
    input_ids: pa.ChunkedArray
    """Each text as the encoder reads it, before any noise."""
    fingerprint: str


def load_monolingual(
    data: DataConfig, tokenizers: Tokenizers, held_out: list[TextPairs], resumed: str | None = None
) -> Monolingual | None:
    """Distinct sentences in the target's script that fit the limits and are no reference of a validation or test set.

    `resumed` is the fingerprint of the text that a resumed run began with.
    """
    if not data.monolingual:
        return None
    lines, read = even_sample(_lines(data, held_out), MAX_SENTENCES)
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

    labels, sources = (encode_texts(texts, encode) for encode in (tokenizers.encode_targets, tokenizers.encode_sources))
    source_lengths, target_lengths = (pc.list_value_length(ids).to_numpy() for ids in (sources, labels))
    fits = (source_lengths <= tokenizers.max_source_tokens) & (target_lengths <= tokenizers.max_target_tokens)
    # A stored run may have kept the lines in other scripts, and must resume on the same examples.
    keeps_strays = resumed is not None and resumed == _fingerprint(texts.filter(fits))
    used = fits if keeps_strays else fits & ~_in_other_script(texts, data)
    if not used.any():
        raise UserError("Every line of data.monolingual is over the length limits. Give it one sentence a line.")
    logger.info(
        "Monolingual text: %s lines read, %s used. Left out: %s validation or test references, %s in another script.",
        *(f"{count:,}" for count in (read, used.sum(), leaked.sum(), fits.sum() - used.sum())),
    )
    texts = texts.filter(used)
    return Monolingual(texts, labels.filter(used), sources.filter(used), _fingerprint(texts))


def denoising_examples(text: Monolingual, tokenizers: Tokenizers, count: int) -> ExampleSource:
    noise = Noise(text.texts[:_NOISE_SAMPLE].to_pylist(), tokenizers)

    def scrambled(row: int, rng: random.Random) -> list[int]:
        return tokenizers.truncate_source(tokenizers.encode_sources([noise.scramble(text.texts[row].as_py(), rng)])[0])

    draws = [(np.arange(len(text.texts)), count)]
    return ExampleSource("denoising examples", text.input_ids, text.labels, draws, text.fingerprint, scrambled)


def _fingerprint(texts: pa.Array) -> str:
    return hashlib.sha256("\n".join(texts.to_pylist()).encode()).hexdigest()


def _lines(data: DataConfig, held_out: list[TextPairs]) -> Iterator[str]:
    source_words = {word for pairs in held_out for text in pairs.sources[:_CHECKED_LINES] for word in words_of(text)}
    target_words = {word for pairs in held_out for text in pairs.references[:_CHECKED_LINES] for word in words_of(text)}
    for file in text_files(data.monolingual):
        sentences = read_sentences(file, data.encoding)
        if not (first := list(islice(sentences, _CHECKED_LINES))):
            raise UserError(f"data.monolingual: {file} holds no sentence. Give a file that does, or leave it out.")
        _check_language(file, first, data, source_words, target_words)
        yield from first
        yield from sentences


def _check_language(
    file: Path, lines: list[str], data: DataConfig, source_words: set[str], target_words: set[str]
) -> None:
    """A folder or glob easily takes in the source side of a corpus too, which the decoder would learn to write."""
    fix = f"Give text in {data.target_lang}, the target language, or leave the file out."
    if (source := language_code(data.source_lang or "")) not in (language_code(data.target_lang or ""), ""):
        if language_code(suffix_of(file)[1:]) == source:
            raise UserError(f"data.monolingual: by its name, {file} is in the source language. {fix}")
        # Two languages may share a script. A line leans to the source if two more of its words are found there.
        leanings = [len(words & source_words) - len(words & target_words) for words in map(set, map(words_of, lines))]
        if 2 * sum(leaning >= 2 for leaning in leanings) > len(lines):
            raise UserError(f"data.monolingual: by its words, {file} is in the source language. {fix}")
    if 2 * _in_other_script(pa.array(lines), data).sum() > len(lines):
        raise UserError(f"data.monolingual: {file} is not in the script of {data.target_lang}. {fix}")


def _in_other_script(texts: pa.Array, data: DataConfig) -> np.ndarray:
    return wrong_script(pa.chunked_array([texts]), data.target_lang if data.clean.wrong_script else None)


def even_sample(lines: Iterator[str], most: int) -> tuple[list[str], int]:
    """At most `most` of the lines, and how many there were."""
    rng, count = random.Random(0), 0
    kept: list[str] = []
    for count, line in enumerate(lines, 1):
        if count <= most:
            kept.append(line)
        elif (index := rng.randrange(count)) < most:
            kept[index] = line
    return kept, count
