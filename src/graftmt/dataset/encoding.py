"""Tokenizing a table of pairs in batches, on several cores."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftmt.config.section import Auto
from graftmt.cores import usable_cores
from graftmt.corpus.selection import Selection
from graftmt.corpus.table import take_rows
from graftmt.languages import SIDES
from graftmt.tokenization.checks import check_tokenizers
from graftmt.tokenization.pair import Tokenizers

Encode = Callable[[list[str]], list[list[int]]]

IDS = pa.list_(pa.int32())
CHECKED_PAIRS = 1000
BATCH_BYTES = 2_000_000
# Each text's encoding is large, and this many still fit in the processor's cache.
TEXTS_PER_CALL = 512
# The Python part of the work is serial, so more threads would only hold more batches in memory.
MOST_THREADS = 8


def encode_pairs(
    pairs: pa.Table, rows: np.ndarray, tokenizers: Tokenizers, workers: Auto | int
) -> Iterator[pa.RecordBatch]:
    """The rows at ascending indices, in order and never truncated, with their ids and their `row`."""
    pairs = pairs.select(["source", "target", "corpus"])
    sizes = sum(pc.binary_length(pairs[side]).to_numpy()[rows] for side in SIDES)
    starts = np.flatnonzero(np.diff(np.cumsum(sizes, dtype=np.int64) // BATCH_BYTES)) + 1
    # Left alone, `tokenizers` takes every core whatever `data.num_workers` says, and warns at each later fork.
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    with ThreadPoolExecutor(min(usable_cores(), MOST_THREADS) if workers == "auto" else workers) as pool:
        yield from pool.map(partial(_encode, pairs, tokenizers), np.split(rows, starts) if len(rows) else [])


def encode_texts(texts: pa.Array, encode: Encode) -> pa.ChunkedArray:
    parts = (texts[start : start + TEXTS_PER_CALL] for start in range(0, len(texts), TEXTS_PER_CALL))
    return pa.chunked_array([encode(part.to_pylist()) for part in parts], IDS)


def _encode(pairs: pa.Table, tokenizers: Tokenizers, rows: np.ndarray) -> pa.RecordBatch:
    table = take_rows(pairs, rows).append_column("row", [rows])
    table = table.append_column("input_ids", encode_texts(table["source"], tokenizers.encode_sources))
    table = table.append_column("labels", encode_texts(table["target"], tokenizers.encode_targets))
    return table.combine_chunks().to_batches()[0]


def check_on_sample(tokenizers: Tokenizers, selection: Selection) -> None:
    """Stop for a tokenizer that cannot read the corpus, before all of it is encoded."""
    rows = selection.rows("not_sampled")
    if len(rows):
        sample = take_rows(selection.pairs.select(["source", "target"]), rows[:: -(-len(rows) // CHECKED_PAIRS)])
        check_tokenizers(tokenizers, sample["source"].to_pylist(), sample["target"].to_pylist())


def is_overlong(batch: pa.RecordBatch, tokenizers: Tokenizers) -> np.ndarray:
    sources, targets = (pc.list_value_length(batch[name]).to_numpy() for name in ("input_ids", "labels"))
    return (sources > tokenizers.max_source_tokens) | (targets > tokenizers.max_target_tokens)
