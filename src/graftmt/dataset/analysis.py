"""What a corpus holds, and what training would make of it. No model weights are loaded."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftmt.config import DataConfig
from graftmt.corpus.cleaning import RULES, describe_heavy_drops, is_enabled, repeats, shares_sentence
from graftmt.corpus.selection import Selection
from graftmt.corpus.statistics import histogram, padding_waste, summarize_lengths
from graftmt.corpus.table import take_rows
from graftmt.dataset.cache import corpora_folder
from graftmt.dataset.encoding import Encode, check_on_sample, encode_pairs
from graftmt.errors import UserError
from graftmt.tokenization.pair import Tokenizers
from graftmt.tokenization.side import Side

EXAMPLES = 10


def analyze_corpus(data: DataConfig, tokenizers: Tokenizers, max_batch_tokens: int) -> dict[str, Any]:
    # The system's temporary folder is often in memory, or too small for a corpus.
    with TemporaryDirectory(dir=corpora_folder(data), ignore_cleanup_errors=True) as scratch:
        return _analyze(Selection(data, Path(scratch) / "read.arrow"), tokenizers, max_batch_tokens)


def _analyze(selection: Selection, tokenizers: Tokenizers, max_batch_tokens: int) -> dict[str, Any]:
    data, pairs, warnings = selection.data, selection.pairs, []
    try:
        check_on_sample(tokenizers, selection)
    except UserError as error:
        warnings.append(f"Training would stop. {error}")

    sets = {name: _measure(table, data, tokenizers) for name, table in {"train": pairs, **selection.held_out()}.items()}
    source, target = sets["train"]
    overlong = source.is_overlong() | target.is_overlong()
    for rows in selection.rounds():
        if is_enabled("overlong", data):
            selection.drop(rows[overlong[rows]], "overlong")
    kept = selection.rows("train")
    counts = selection.counts() | {"truncated": int(overlong[kept].sum())}
    matches = selection.matches | {"overlong": overlong}
    kept_lengths = [np.minimum(side.lengths()[kept], side.limit) for side in (source, target)]
    return {
        "source_lang": data.source_lang,
        "target_lang": data.target_lang,
        "warnings": warnings + describe_heavy_drops(counts),
        "counts": counts,
        "sets": {name: {side.name: side.summary() for side in sides} for name, sides in sets.items()},
        "duplicates": {
            f"{what}s": int(repeats(pairs[f"{what}_key"].to_numpy()).sum()) for what in ("pair", "source", "target")
        },
        "leakage": {name: _leakage(selection, table) for name, table in selection.held_out().items()},
        "rules": {rule: _describe_rule(rule, matches.get(rule), selection) for rule in RULES},
        "padding": padding_waste(kept_lengths[0], kept_lengths[1], max_batch_tokens) if len(kept) else None,
    }


class _Tally:
    """The tokens of one side of a set, counted batch by batch."""

    def __init__(self, name: str, pairs: pa.Table, side: Side, limit: int, encode: Encode) -> None:
        self.name, self.limit = name, limit
        self._pairs, self._unknown_id = pairs, side.role_id("unk_token")
        # The ids that every text is given: control tokens and any prefix.
        (self._frame,) = encode([""])
        self._lengths: list[np.ndarray] = []
        self._unknown = self._words = 0

    def add(self, texts: pa.Array, ids: pa.ListArray) -> None:
        self._lengths.append(pc.list_value_length(ids).to_numpy())
        self._words += pc.sum(pc.count_substring(texts, " ")).as_py() + pc.not_equal(texts, "").true_count
        if self._unknown_id is not None:
            # GPT-2 names its end-of-text token as the unknown one too.
            self._unknown += pc.equal(ids.flatten(), self._unknown_id).true_count
            self._unknown -= len(ids) * self._frame.count(self._unknown_id)

    def lengths(self) -> np.ndarray:
        return np.concatenate(self._lengths)

    def is_overlong(self) -> np.ndarray:
        return self.lengths() > self.limit

    def summary(self) -> dict[str, Any]:
        lengths, overlong = self.lengths(), np.flatnonzero(self.is_overlong())
        text_tokens = int(lengths.sum()) - len(lengths) * len(self._frame)
        places = take_rows(self._pairs.select(["file", "line"]), overlong).to_pylist()
        return {
            "tokens": summarize_lengths(lengths),
            "unknown_rate": self._unknown / max(text_tokens, 1),
            "tokens_per_word": text_tokens / max(self._words, 1),
            "histogram": histogram(lengths),
            "limit": self.limit,
            "over_limit": [place | {"tokens": int(lengths[row])} for place, row in zip(places, overlong, strict=True)],
        }


def _measure(pairs: pa.Table, data: DataConfig, tokenizers: Tokenizers) -> tuple[_Tally, _Tally]:
    source = _Tally("source", pairs, tokenizers.source_side, tokenizers.max_source_tokens, tokenizers.encode_sources)
    target = _Tally("target", pairs, tokenizers.target_side, tokenizers.max_target_tokens, tokenizers.encode_targets)
    for batch in encode_pairs(pairs, np.arange(len(pairs)), tokenizers, data.num_workers):
        source.add(batch["source"], batch["input_ids"])
        target.add(batch["target"], batch["labels"])
    return source, target


def _leakage(selection: Selection, held_out: pa.Table) -> dict[str, int]:
    """How many held-out pairs share a sentence with the training pairs, before and after cleaning."""
    keys = selection.pairs.select(["source_key", "target_key"])
    as_read = np.delete(np.arange(len(keys)), selection.rows("validation"))
    return {
        "pairs": len(held_out),
        "as_read": int(shares_sentence(held_out, [take_rows(keys, as_read)]).sum()),
        "after_cleaning": int(shares_sentence(held_out, [take_rows(keys, selection.rows("train"))]).sum()),
    }


def _describe_rule(rule: str, matched: np.ndarray | None, selection: Selection) -> dict[str, Any]:
    """`matched` is None for a rule that needs a model."""
    rows = np.flatnonzero(matched) if matched is not None else np.empty(0, int)
    # Examples come from all over the corpus, since its first file may be unlike the rest.
    examples = np.sort(np.random.default_rng(0).choice(rows, min(EXAMPLES, len(rows)), replace=False))
    return {
        "description": RULES[rule],
        "enabled": is_enabled(rule, selection.data),
        "matches": None if matched is None else len(rows),
        "examples": take_rows(selection.pairs.select(["file", "line", "source", "target"]), examples).to_pylist(),
    }
