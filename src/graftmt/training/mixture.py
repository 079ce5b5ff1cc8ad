"""What an epoch is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from datasets import Dataset

Example = dict[str, list[int]]
"""`input_ids` and `labels`."""


@dataclass(frozen=True)
class Draw:
    """An epoch's examples, shuffled, before any token is read."""

    rows: np.ndarray
    source_lengths: np.ndarray
    target_lengths: np.ndarray
    pair_counts: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)


class Mixture:
    def __init__(self, pairs: Dataset, weights: Sequence[float] = (1.0,)) -> None:
        columns = pairs.with_format("arrow")[:]
        self._ids = pairs.select_columns(["input_ids", "labels"])
        self._labels = columns["labels"]
        self._source_lengths = columns["source_length"].to_numpy().astype(np.int64)
        self._target_lengths = columns["target_length"].to_numpy().astype(np.int64)
        corpus = columns["corpus"].to_numpy()
        self._corpora = [(np.flatnonzero(corpus == index), weight) for index, weight in enumerate(weights)]

    def draw(self, seed: int, epoch: int) -> Draw:
        rows = np.concatenate([cycle(rows, weight, seed, epoch) for rows, weight in self._corpora if len(rows)])
        rows = np.random.default_rng([seed, epoch, 1]).permutation(rows)
        return Draw(rows, self._source_lengths[rows], self._target_lengths[rows], np.ones(len(rows), np.int64))

    def examples(self, draw: Draw, indices: np.ndarray) -> list[Example]:
        return self._ids.__getitems__(draw.rows[indices].tolist())

    def target_vocabulary(self) -> np.ndarray:
        """Every token that can be a label."""
        return np.unique(np.concatenate([pc.unique(chunk.flatten()).to_numpy() for chunk in self._labels.chunks]))


def cycle(rows: np.ndarray, share: float, seed: int, epoch: int) -> np.ndarray:
    """`share` times as many rows, each epoch going on from the last, so that none is left out for long."""
    count = max(round(share * len(rows)), 1)
    return np.random.default_rng(seed).permutation(rows)[np.arange(epoch * count, (epoch + 1) * count) % len(rows)]
