"""Pairs as read, in an Arrow table, with the hashes that cleaning and splitting compare.

A row's `source_key` and `target_key` ignore letter case and the punctuation around a sentence, so that "Thank you!"
in training counts as a leak of "thank you." in a test set. `pair_key` is of the exact text.
"""

import string
from collections.abc import Iterable, Iterator
from itertools import islice, repeat
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from graftmt.corpus.pairs import Pair
from graftmt.corpus.splits import TextPairs

BATCH_ROWS = 8192
OUTER_PUNCTUATION = string.punctuation + " ¡¿«»‹›„“”‚‘’…–—、。，．！？：；「」『』（）।؟"
SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "target": pa.string(),
        "reference": pa.string(),
        "file": pa.dictionary(pa.int32(), pa.string()),
        "line": pa.int64(),
        "corpus": pa.int32(),
        "source_key": pa.uint64(),
        "target_key": pa.uint64(),
        "pair_key": pa.uint64(),
        "unit_key": pa.uint64(),  # Of the row's group, else of its source: what a split keeps together.
    }
)


def to_batches(pairs: Iterable[Pair], seed: int, corpus: int = 0) -> Iterator[pa.RecordBatch]:
    pairs = iter(pairs)
    while rows := list(islice(pairs, BATCH_ROWS)):
        columns = dict(zip(Pair._fields, zip(*rows, strict=True), strict=True))
        source, target = pa.array(columns["source"], pa.string()), pa.array(columns["target"], pa.string())
        source_key, target_key = (_hashes(_loosen(side), seed) for side in (source, target))
        unit_key = source_key
        if any(columns["group"]):
            groups = pa.array([group or "" for group in columns["group"]], pa.string())
            unit_key = np.where(pc.equal(groups, ""), source_key, _hashes(groups, seed))
        yield pa.record_batch(
            {
                "source": source,
                "target": target,
                "reference": columns["raw_target"],
                "file": columns["file"],
                "line": columns["line"],
                "corpus": np.full(len(rows), corpus, np.int32),
                "source_key": source_key,
                "target_key": target_key,
                "pair_key": _hashes(pc.binary_join_element_wise(source, target, "\n"), seed),
                "unit_key": unit_key,
            },
            schema=SCHEMA,
        )


def spool(batches: Iterable[pa.RecordBatch], path: Path) -> pa.Table:
    """The batches as a memory-mapped table, so that a corpus need not fit in memory."""
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, SCHEMA) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return pa.ipc.open_stream(pa.memory_map(str(path))).read_all()


def take_rows(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """The rows at ascending indices. `Table.take` would first copy the whole table into memory."""
    if not len(rows):
        return table.slice(0, 0)
    wanted = np.zeros(rows[-1] - rows[0] + 1, bool)
    wanted[rows - rows[0]] = True
    return table.slice(rows[0], len(wanted)).filter(wanted)


def text_pairs(table: pa.Table) -> TextPairs:
    return TextPairs(table["source"].to_pylist(), table["reference"].to_pylist())


def _loosen(texts: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim(texts, OUTER_PUNCTUATION))


def _hashes(texts: pa.Array, seed: int) -> np.ndarray:
    encoded = texts.cast(pa.binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(xxh3_64_intdigest, encoded, repeat(seed)), np.uint64, len(texts))


def keyed_texts(texts: Iterable[str]) -> pa.Table:
    """Each normalised text as both sides of a pair, with the keys by which cleaning compares sentences."""
    pairs = (Pair(text, text, "", 0, None, text) for text in texts)
    return pa.Table.from_batches(to_batches(pairs, 0), SCHEMA)
