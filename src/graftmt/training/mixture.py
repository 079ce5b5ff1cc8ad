"""What an epoch is made of: each corpus by its weight, short pairs joined into long ones, repeats and noisy copies."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset, concatenate_datasets

from graftmt.tokenization.monolingual import Monolingual
from graftmt.tokenization.pair import Tokenizers
from graftmt.training.noise import function_words, scramble
from graftmt.training.renumbering import Renumbered

Example = dict[str, list[int]]
"""`input_ids` and `labels`."""

NONE = -1
MOST_JOINED = 3
_FUNCTION_WORD_SAMPLE = 20_000


@dataclass(frozen=True)
class Draw:
    """An epoch's examples, shuffled, before any token is read."""

    seed: str
    rows: np.ndarray
    """(examples, MOST_JOINED): the pairs that each is made of, then NONE. Renumbered rows come after the
    corpus's, and monolingual ones after those."""
    source_lengths: np.ndarray
    target_lengths: np.ndarray
    pair_counts: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)


class Mixture:
    def __init__(
        self,
        pairs: Dataset,
        tokenizers: Tokenizers,
        weights: Sequence[float] = (1.0,),
        joined_share: float = 0.0,
        monolingual: Monolingual | None = None,
        copies_per_pair: float = 0.0,
        renumbered: Renumbered | None = None,
    ) -> None:
        self._pairs = pairs.select_columns(["input_ids", "labels"])
        self._tokenizers, self._joined_share = tokenizers, joined_share
        self._frames = {"input_ids": tokenizers.source_side.frame, "labels": tokenizers.target_side.frame}
        self._monolingual = monolingual
        self.fingerprint = monolingual.fingerprint if monolingual else ""

        columns = pairs.with_format("arrow")[:]
        corpus, *self._lengths = (columns[key].to_numpy() for key in ("corpus", "source_length", "target_length"))
        corpora = ((np.flatnonzero(corpus == index), weight) for index, weight in enumerate(weights))
        self._counts = [(rows, max(round(weight * len(rows)), 1)) for rows, weight in corpora if len(rows)]
        self.pairs_per_epoch = sum(count for _, count in self._counts)
        self._real_rows = len(pairs)
        self.renumbered_per_epoch = renumbered.per_epoch if renumbered else 0
        if renumbered:
            ids = {"input_ids": renumbered.input_ids, "labels": renumbered.labels}
            self._pairs = concatenate_datasets([self._pairs, Dataset.from_dict(ids, self._pairs.features)])
            self._add_rows(pa.array(renumbered.input_ids), pa.array(renumbered.labels), renumbered.per_epoch)
        if monolingual:
            self._add_rows(monolingual.input_ids, monolingual.labels, round(copies_per_pair * self.pairs_per_epoch))
            self._droppable = function_words(monolingual.texts[:_FUNCTION_WORD_SAMPLE].to_pylist())

    def draw(self, seed: int, epoch: int) -> Draw:
        rng = np.random.default_rng([seed, epoch, 1])
        # Each epoch goes on through a corpus from where the last one stopped, so that no row is left out for long.
        drawn = [
            np.random.default_rng(seed).permutation(rows)[np.arange(epoch * count, (epoch + 1) * count) % len(rows)]
            for rows, count in self._counts
        ]
        rows = self._join(rng.permutation(np.concatenate(drawn)))
        rows = rows[rng.permutation(len(rows))]
        used = rows != NONE
        source_lengths, target_lengths = (
            (lengths[rows] * used).sum(1) - (used.sum(1) - 1) * sum(map(len, frame))
            for lengths, frame in zip(self._lengths, self._frames.values(), strict=True)
        )
        return Draw(f"{seed}-{epoch}", rows, source_lengths, target_lengths, (used & (rows < self._real_rows)).sum(1))

    def examples(self, draw: Draw, indices: np.ndarray) -> list[Example]:
        rows = draw.rows[indices]
        real = rows[(rows != NONE) & (rows < len(self._pairs))]
        pairs = iter(self._pairs.__getitems__(real.tolist()) if len(real) else [])
        return [
            self._copy(parts[0] - len(self._pairs), random.Random(f"{draw.seed}-{index}"))
            if parts[0] >= len(self._pairs)
            else self._as_one([next(pairs) for row in parts if row != NONE])
            for index, parts in zip(indices, rows, strict=True)
        ]

    def target_vocabulary(self) -> np.ndarray:
        """Every token that can be a label."""
        return self._vocabulary("labels", [self._monolingual.labels] if self._monolingual else [])

    def source_vocabulary(self) -> np.ndarray:
        return self._vocabulary("input_ids", [self._monolingual.input_ids] if self._monolingual else [])

    def _add_rows(self, input_ids: pa.ListArray, labels: pa.ListArray, per_epoch: int) -> None:
        self._counts.append((len(self._lengths[0]) + np.arange(len(labels)), per_epoch))
        added = (pc.list_value_length(ids).to_numpy() for ids in (input_ids, labels))
        self._lengths = [np.concatenate(side) for side in zip(self._lengths, added, strict=True)]

    def _vocabulary(self, column: str, copies: list[pa.ListArray]) -> np.ndarray:
        chunks = [*self._pairs.with_format("arrow")[:][column].chunks, *copies]
        return np.unique(np.concatenate([pc.unique(chunk.flatten()).to_numpy() for chunk in chunks]))

    def _join(self, rows: np.ndarray) -> np.ndarray:
        """Short pairs in twos and threes teach the model to go on until the source is used up."""
        limits = self._tokenizers.max_source_tokens, self._tokenizers.max_target_tokens
        short = rows < len(self._pairs)
        for lengths, limit in zip(self._lengths, limits, strict=True):
            short &= lengths[rows] * MOST_JOINED <= limit
        # Five pairs make one example of two and one of three.
        count = int(min(self._joined_share * self.pairs_per_epoch, short.sum())) // 5
        chosen = np.flatnonzero(short)[: 5 * count]
        groups = np.delete(rows, chosen)[:, None], *np.split(rows[chosen].reshape(count, 5), [2], axis=1)
        return np.concatenate(
            [np.pad(group, ((0, 0), (0, MOST_JOINED - group.shape[1])), constant_values=NONE) for group in groups]
        )

    def _as_one(self, parts: list[Example]) -> Example:
        """Their text end to end, inside one set of control tokens."""
        if len(parts) == 1:
            return parts[0]
        return {
            key: [*before, *(id_ for part in parts for id_ in part[key][len(before) : -len(after) or None]), *after]
            for key, (before, after) in self._frames.items()
        }

    def _copy(self, row: int, rng: random.Random) -> Example:
        assert self._monolingual
        source = self._tokenizers.encode_sources([scramble(self._monolingual.texts[row].as_py(), self._droppable, rng)])
        return {
            "input_ids": self._tokenizers.truncate_source(source[0]),
            "labels": self._monolingual.labels[row].as_py(),
        }
