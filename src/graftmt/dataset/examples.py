"""A kind of training example: real pairs, or any of those that are made up."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset

Example = dict[str, np.ndarray]
"""`input_ids` and `labels`."""


@dataclass(frozen=True)
class ExampleSource:
    """None of its rows may share a sentence with a validation or test set."""

    name: str
    input_ids: pa.ChunkedArray
    labels: pa.ChunkedArray
    draws: Sequence[tuple[np.ndarray, int]]
    """Groups of rows, each with how many an epoch takes from it."""
    fingerprint: str = ""
    """Of what it holds besides the corpus, which a resumed run must find unchanged."""
    vary: Callable[[int, random.Random], Sequence[int]] | None = None
    """Makes a row's input anew each time that it is drawn, at about the length of its `input_ids`."""

    @property
    def per_epoch(self) -> int:
        return sum(count for _, count in self.draws)

    @property
    def mean_tokens(self) -> float:
        return sum(pc.mean(pc.list_value_length(ids)).as_py() for ids in (self.input_ids, self.labels))


def real_pairs(pairs: Dataset, weights: Sequence[float] = (1.0,)) -> ExampleSource:
    columns = pairs.with_format("arrow")[:]
    corpus = columns["corpus"].to_numpy()
    corpora = ((np.flatnonzero(corpus == index), weight) for index, weight in enumerate(weights))
    draws = [(rows, max(round(weight * len(rows)), 1)) for rows, weight in corpora if len(rows)]
    return ExampleSource("pairs", columns["input_ids"], columns["labels"], draws)
