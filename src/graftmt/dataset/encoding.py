"""Tokenizing a table of pairs in batches, on several cores."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftmt.config.section import Auto
from graftmt.cores import usable_cores
from graftmt.corpus.selection import Selection
from graftmt.corpus.table import take_rows
from graftmt.dataset.words import corpus_encoder
from graftmt.languages import SIDES
from graftmt.tokenization.checks import check_tokenizers
from graftmt.tokenization.pair import Tokenizers

CHECKED_PAIRS = 1000
BATCH_BYTES = 2_000_000
# The Python part of the work is serial, so more threads would only hold more batches in memory.
MOST_THREADS = 8


class PairEncoder:
    def __init__(self, tokenizers: Tokenizers, num_workers: Auto | int) -> None:
        self._sources = corpus_encoder(tokenizers.encode_sources, tokenizers.source_side.backend)
        self._targets = corpus_encoder(tokenizers.encode_targets, tokenizers.target_side.backend)
        self._threads = min(usable_cores(), MOST_THREADS) if num_workers == "auto" else num_workers

    def batches(self, pairs: pa.Table, rows: np.ndarray) -> Iterator[pa.RecordBatch]:
        """The rows at ascending indices, in order and never truncated, with their ids and their `row`."""
        pairs = pairs.select(["source", "target", "corpus"])
        sizes = sum(pc.binary_length(pairs[side]).to_numpy()[rows] for side in SIDES)
        starts = np.flatnonzero(np.diff(np.cumsum(sizes, dtype=np.int64) // BATCH_BYTES)) + 1
        with _tokenizers_on_one_thread(), ThreadPoolExecutor(self._threads) as pool:
            yield from pool.map(lambda part: self._encode(pairs, part), np.split(rows, starts) if len(rows) else [])

    def _encode(self, pairs: pa.Table, rows: np.ndarray) -> pa.RecordBatch:
        (batch,) = take_rows(pairs, rows).combine_chunks().to_batches()
        encoded = {"input_ids": self._sources(batch["source"]), "labels": self._targets(batch["target"]), "row": rows}
        return pa.record_batch(dict(zip(batch.schema.names, batch.columns, strict=True)) | encoded)


def check_on_sample(tokenizers: Tokenizers, selection: Selection) -> None:
    """Stop for a tokenizer that cannot read the corpus, before all of it is encoded."""
    rows = selection.rows("not_sampled")
    if len(rows):
        sample = take_rows(selection.pairs.select(["source", "target"]), rows[:: -(-len(rows) // CHECKED_PAIRS)])
        check_tokenizers(tokenizers, sample["source"].to_pylist(), sample["target"].to_pylist())


def is_overlong(batch: pa.RecordBatch, tokenizers: Tokenizers) -> np.ndarray:
    sources, targets = (pc.list_value_length(batch[name]).to_numpy() for name in ("input_ids", "labels"))
    return (sources > tokenizers.max_source_tokens) | (targets > tokenizers.max_target_tokens)


@contextmanager
def _tokenizers_on_one_thread() -> Iterator[None]:
    """Left alone, `tokenizers` takes every core whatever `data.num_workers` says, and warns at each later fork."""
    before = os.environ.get("TOKENIZERS_PARALLELISM")
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    try:
        yield
    finally:
        if before is None:
            del os.environ["TOKENIZERS_PARALLELISM"]
        else:
            os.environ["TOKENIZERS_PARALLELISM"] = before
