"""From the `data` section to a cleaned, split and tokenized corpus, built once and cached."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftmt.config import DataConfig
from graftmt.corpus.cleaning import describe_heavy_drops, warn_of_idle_settings
from graftmt.corpus.digests import DIGESTS, save_digests
from graftmt.corpus.reader import weighted_corpora
from graftmt.corpus.selection import Selection, copy_dropped
from graftmt.corpus.splits import TextPairs, load_saved_split, save_split, saved_splits, split_path
from graftmt.corpus.statistics import describe_sizes
from graftmt.corpus.table import text_pairs
from graftmt.dataset.cache import build_once, entry_for
from graftmt.dataset.encoding import IDS, check_on_sample, encode_pairs, is_overlong
from graftmt.dataset.examples import ExampleSource
from graftmt.dataset.similarity import SentenceSimilarity
from graftmt.dataset.token_counts import save_token_counts
from graftmt.errors import UserError
from graftmt.progress import activity
from graftmt.store.files import atomic_file, digest, read_json, write_json
from graftmt.tokenization.pair import Tokenizers

logger = logging.getLogger(__name__)

TRAIN_SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "target": pa.string(),
        "input_ids": IDS,
        "labels": IDS,
        "source_length": pa.int32(),
        "target_length": pa.int32(),
        "corpus": pa.int32(),  # An index into `weights`.
    }
)


@dataclass(frozen=True)
class PreparedCorpus:
    train: datasets.Dataset
    """Memory-mapped, with the columns of `TRAIN_SCHEMA`."""
    validation: dict[str, TextPairs]
    test: TextPairs | None
    counts: dict[str, Any]
    fingerprint: str
    """Equal for the same pairs, splits and tokenizers, wherever the files lie and however they were saved."""
    weights: list[float]
    folder: Path
    moved: dict[str, str]
    """Where each file is now, by where it was when the cache's entry was built."""
    synthetic: Sequence[ExampleSource] = ()
    """The pairs of `data.synthetic`."""

    @property
    def held_out(self) -> dict[str, TextPairs]:
        return {**self.validation, **({"test": self.test} if self.test else {})}

    def save_to_run(self, folder: Path | str) -> None:
        """Copy the dropped rows, the held-out sets and what is kept of the rest, so that a run outlives the cache."""
        save_token_counts(Path(folder), self.train.data.table)
        sets = (split_path(self.folder, name) for name in saved_splits(self.folder))
        for file in [self.folder / DIGESTS, *sets]:
            with atomic_file(Path(folder) / file.relative_to(self.folder)) as copy:
                shutil.copyfile(file, copy)
        with atomic_file(Path(folder, "dropped.csv")) as copy:
            copy_dropped(self.folder / "dropped.csv", copy, self.moved)


def prepare_corpus(data: DataConfig, tokenizers: Tokenizers) -> PreparedCorpus:
    entry, files = entry_for(data, tokenizers)
    warn_of_idle_settings(data)
    with activity("Preparing the corpus"):
        build_once(entry, lambda folder: _build(data, tokenizers, files, folder))
    manifest = read_json(entry / "manifest.json")
    counts = manifest["counts"]
    _log_counts(counts)
    return PreparedCorpus(
        train=datasets.Dataset.from_file(str(entry / "train.arrow")),
        validation={name: load_saved_split(entry, name) for name in counts["validation"]},
        test=load_saved_split(entry, "test") if counts["test"] else None,
        counts=counts,
        fingerprint=manifest["fingerprint"],
        weights=[weight for _, weight in weighted_corpora(data)],
        folder=entry,
        moved=dict(zip(manifest["files"], files, strict=True)),
    )


def _build(data: DataConfig, tokenizers: Tokenizers, files: list[str], folder: Path) -> None:
    similarity = SentenceSimilarity(data.clean.embedding_model) if data.clean.misaligned else None
    logger.info("Reading and cleaning the corpus")
    selection = Selection(data, scratch_file := folder / "read.arrow")
    check_on_sample(tokenizers, selection)
    logger.info("Tokenizing the corpus")
    truncated = 0
    with pa.OSFile(str(folder / "train.arrow"), "wb") as file, pa.ipc.new_stream(file, TRAIN_SCHEMA) as writer:
        for batch in _encoded_batches(selection, tokenizers, similarity):
            overlong = is_overlong(batch, tokenizers)
            if overlong.any() and data.overlong == "drop":
                selection.drop(batch["row"].to_numpy()[overlong], "overlong")
                batch = batch.filter(~overlong)
            elif overlong.any():
                truncated += int(overlong.sum())
                batch = _truncate(batch, tokenizers)
            batch = batch.append_column("source_length", pc.list_value_length(batch["input_ids"]))
            batch = batch.append_column("target_length", pc.list_value_length(batch["labels"]))
            writer.write_batch(batch.select(TRAIN_SCHEMA.names))

    counts = selection.counts() | {"truncated": truncated}
    if not counts["train"]:
        reasons = [*describe_heavy_drops(counts), "`graftmt analyze` shows examples."]
        raise UserError(f"No pair of data.train is left to train on. {' '.join(reasons)}")
    selection.write_dropped(folder / "dropped.csv")
    for name, pairs in selection.held_out().items():
        save_split(folder, name, text_pairs(pairs))
    save_digests(folder, selection.pairs, selection.rows("train"), data.split_seed)
    manifest = {"counts": counts, "fingerprint": _fingerprint(selection, tokenizers), "files": files}
    write_json(folder / "manifest.json", manifest)
    del selection  # Windows cannot delete a mapped file.
    scratch_file.unlink()


def _encoded_batches(
    selection: Selection, tokenizers: Tokenizers, similarity: SentenceSimilarity | None
) -> Iterator[pa.RecordBatch]:
    data = selection.data
    for rows in selection.rounds():
        if similarity:
            misaligned = similarity.of_rows(selection.pairs, rows) < data.clean.min_similarity
            selection.drop(rows[misaligned], "misaligned")
            rows = rows[~misaligned]
        yield from encode_pairs(selection.pairs, rows, tokenizers, data.num_workers)


def _truncate(batch: pa.RecordBatch, tokenizers: Tokenizers) -> pa.RecordBatch:
    for name, truncate in (("input_ids", tokenizers.truncate_source), ("labels", tokenizers.truncate_target)):
        column = pa.array([truncate(ids) for ids in batch[name].to_pylist()], IDS)
        batch = batch.set_column(batch.schema.get_field_index(name), name, column)
    return batch


def _fingerprint(selection: Selection, tokenizers: Tokenizers) -> str:
    """The rules count through the pairs that they leave."""
    rows = selection.rows("train")
    train = np.stack([selection.pairs[column].to_numpy()[rows].astype(np.uint64) for column in ("pair_key", "corpus")])
    held_out = {name: pairs["pair_key"].to_pylist() for name, pairs in selection.held_out().items()}
    return digest(hashlib.sha256(train.data).hexdigest(), held_out, tokenizers.fingerprint)


def _log_counts(counts: dict[str, Any]) -> None:
    logger.info(describe_sizes(counts))
    if reasons := [f"{size:,} {rule}" for rule, size in counts["dropped"].items() if size]:
        logger.info("Dropped: %s. The run's dropped.csv lists them.", ", ".join(reasons))
    for warning in describe_heavy_drops(counts):
        logger.warning(warning)
