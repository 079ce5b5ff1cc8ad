"""Unigram, trained by SentencePiece on word counts. The trainer in `tokenizers` differs from run to run."""

import io
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import sentencepiece
from tokenizers import Tokenizer, models

_MAX_PIECE_LENGTH = 16
_MAX_CANDIDATES = 1_000_000
# Candidates come from the commonest words, up to this many characters of them, which bounds the memory.
_CANDIDATE_CHARACTERS = 1_000_000


def count_words(splitter: Tokenizer, batches: Iterable[list[str]]) -> Counter[str]:
    """The words that a tokenizer's normaliser and pre-tokenizer make of the text."""
    counts: Counter[str] = Counter()
    normalizer, pre_tokenizer = splitter.normalizer, splitter.pre_tokenizer
    for lines in batches:
        for line in map(normalizer.normalize_str, lines) if normalizer else lines:
            counts.update([word for word, _ in pre_tokenizer.pre_tokenize_str(line)])
    return counts


def learn_unigram(words: Counter[str], reserved: list[str], unknown: str, vocab_size: int) -> models.Unigram:
    """The result is larger than `vocab_size` if the characters alone are."""
    characters = set().union(*words)
    saved = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        sentencepiece.SentencePieceTrainer.train(
            input=[_write_table(Path(folder, "words.tsv"), words.items())],
            seed_sentencepieces_file=_write_table(Path(folder, "seeds.tsv"), _candidates(words)),
            input_format="tsv",
            model_writer=saved,
            # It adds an unknown token of its own.
            vocab_size=max(vocab_size - len(reserved), len(characters)) + 1,
            hard_vocab_limit=False,
            character_coverage=1.0,
            bos_id=-1,
            eos_id=-1,
            # The words are already normalised and split.
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            split_by_whitespace=False,
            split_by_unicode_script=False,
            split_by_number=False,
            minloglevel=2,
        )
    model = sentencepiece.SentencePieceProcessor(model_proto=saved.getvalue())
    space = " " if " " in characters else "▁"
    pieces = {model.id_to_piece(index).replace("▁", space): model.get_score(index) for index in range(1, len(model))}
    return models.Unigram(list((dict.fromkeys(reserved, 0.0) | pieces).items()), reserved.index(unknown))


def _candidates(words: Counter[str]) -> list[tuple[str, int]]:
    """Repeated substrings, scored by the characters that they cover.

    Both libraries consider only those that occur in two different words. A morpheme such as 학교 is one word here
    however often it occurs, so they would spell it out.
    """
    counts: Counter[str] = Counter()
    budget = _CANDIDATE_CHARACTERS
    for word, count in words.most_common():
        for start in range(min(len(word), budget)):
            for end in range(start + 2, min(start + _MAX_PIECE_LENGTH, len(word)) + 1):
                counts[word[start:end]] += count
        budget -= len(word)
    coverage = Counter({piece: count * len(piece) for piece, count in counts.items() if count > 1})
    return coverage.most_common(_MAX_CANDIDATES)


def _write_table(path: Path, rows: Iterable[tuple[str, int]]) -> str:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{text}\t{count}\n" for text, count in rows)
    return str(path)
