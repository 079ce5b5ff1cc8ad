"""What an epoch is made of: a draw from each source of examples, with short ones joined into long ones."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graftmt.dataset.examples import Example, ExampleSource
from graftmt.tokenization.pair import Tokenizers

NONE = -1
MOST_JOINED = 3


@dataclass(frozen=True)
class Draw:
    """An epoch's examples, shuffled, before any token is read."""

    seed: str
    rows: np.ndarray
    """(examples, MOST_JOINED): the rows that each is made of, then NONE. They are numbered through all sources."""
    source_lengths: np.ndarray
    target_lengths: np.ndarray
    pair_counts: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)


class _Ids:
    """One side's ids, read in place from Arrow's chunks. `datasets` would decode each row into a list."""

    def __init__(self, chunks: Sequence[pa.ListArray]) -> None:
        self.chunks = [chunk for chunk in chunks if len(chunk)]
        self._values = [chunk.values.to_numpy() for chunk in self.chunks]
        self._chunk_of = np.repeat(np.arange(len(self.chunks), dtype=np.int32), [len(chunk) for chunk in self.chunks])
        offsets = [chunk.offsets.to_numpy() for chunk in self.chunks]
        self._starts = np.concatenate([part[:-1] for part in offsets])
        self.lengths = np.concatenate([np.diff(part) for part in offsets])

    def take(self, rows: np.ndarray) -> list[np.ndarray]:
        places = (column[rows].tolist() for column in (self._chunk_of, self._starts, self.lengths))
        return [self._values[chunk][start : start + length] for chunk, start, length in zip(*places, strict=True)]


class Mixture:
    def __init__(self, sources: Sequence[ExampleSource], tokenizers: Tokenizers, joined_share: float = 0.0) -> None:
        """The first source holds the real pairs."""
        self.sources, self._tokenizers, self._joined_share = sources, tokenizers, joined_share
        self.fingerprint = "".join(source.fingerprint for source in sources)
        self._frames = {"input_ids": tokenizers.source_side.frame, "labels": tokenizers.target_side.frame}
        self._ids = {key: _Ids([ids for each in sources for ids in getattr(each, key).chunks]) for key in self._frames}
        sizes = [len(source.labels) for source in sources]
        self._starts = np.cumsum([0, *sizes])
        self._varies = np.repeat([bool(source.vary) for source in sources], sizes)

    def draw(self, seed: int, epoch: int) -> Draw:
        rng = np.random.default_rng([seed, epoch, 1])
        # Each epoch goes on through a corpus from where the last one stopped, so that no row is left out for long.
        drawn = [
            start + np.random.default_rng(seed).permutation(rows)[(epoch * count + np.arange(count)) % len(rows)]
            for source, start in zip(self.sources, self._starts, strict=False)
            for rows, count in source.draws
        ]
        rows = self._join(rng.permutation(np.concatenate(drawn)))
        rows = rows[rng.permutation(len(rows))]
        used = rows != NONE
        source_lengths, target_lengths = (
            (lengths[rows] * used).sum(1) - (used.sum(1) - 1) * sum(map(len, frame))
            for lengths, frame in zip((side.lengths for side in self._ids.values()), self._frames.values(), strict=True)
        )
        return Draw(f"{seed}-{epoch}", rows, source_lengths, target_lengths, (used & (rows < self._starts[1])).sum(1))

    def examples(self, draw: Draw, indices: np.ndarray) -> list[Example]:
        rows = draw.rows[indices]
        sides = (side.take(rows[:, 0]) for side in self._ids.values())
        examples: list[Example] = [{"input_ids": ids, "labels": labels} for ids, labels in zip(*sides, strict=True)]
        for at in np.flatnonzero(rows[:, 1] != NONE):
            examples[at] = self._joined(rows[at][rows[at] != NONE])
        for at in np.flatnonzero(self._varies[rows[:, 0]]):
            which = int(np.searchsorted(self._starts, rows[at, 0], side="right")) - 1
            vary, rng = self.sources[which].vary, random.Random(f"{draw.seed}-{indices[at]}")
            examples[at]["input_ids"] = np.array(vary and vary(rows[at, 0] - self._starts[which], rng))
        return examples

    def vocabulary(self, key: str) -> np.ndarray:
        """Every token that can be among the `input_ids`, or the `labels`."""
        return np.unique(np.concatenate([pc.unique(chunk.flatten()).to_numpy() for chunk in self._ids[key].chunks]))

    def _join(self, rows: np.ndarray) -> np.ndarray:
        """Short pairs in twos and threes teach the model to go on until the source is used up."""
        limits = self._tokenizers.max_source_tokens, self._tokenizers.max_target_tokens
        short = ~self._varies[rows]
        for side, limit in zip(self._ids.values(), limits, strict=True):
            short &= side.lengths[rows] * MOST_JOINED <= limit
        # Five pairs make one example of two and one of three.
        count = int(min(self._joined_share * self.sources[0].per_epoch, short.sum())) // 5
        chosen = np.flatnonzero(short)[: 5 * count]
        groups = np.delete(rows, chosen)[:, None], *np.split(rows[chosen].reshape(count, 5), [2], axis=1)
        return np.concatenate(
            [np.pad(group, ((0, 0), (0, MOST_JOINED - group.shape[1])), constant_values=NONE) for group in groups]
        )

    def _joined(self, rows: np.ndarray) -> Example:
        """Their text end to end, inside one set of control tokens."""
        joined = {}
        for key, (before, after) in self._frames.items():
            texts = (part[len(before) : -len(after) or None] for part in self._ids[key].take(rows))
            joined[key] = np.concatenate([before, *texts, after]).astype(np.int64)
        return joined
