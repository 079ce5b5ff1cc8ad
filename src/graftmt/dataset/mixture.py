"""What an epoch is made of: each corpus by its weight, short pairs joined into long ones, repeats and noisy copies."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import Dataset

from graftmt.dataset.synthetic.monolingual import Monolingual
from graftmt.dataset.synthetic.noise import Noise
from graftmt.dataset.synthetic.renumbering import Renumbered
from graftmt.tokenization.pair import Tokenizers

Example = dict[str, np.ndarray]
"""`input_ids` and `labels`."""

NONE = -1
MOST_JOINED = 3
_NOISE_SAMPLE = 20_000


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
        self._tokenizers, self._joined_share = tokenizers, joined_share
        self._frames = {"input_ids": tokenizers.source_side.frame, "labels": tokenizers.target_side.frame}
        self._monolingual = monolingual
        self.fingerprint = monolingual.fingerprint if monolingual else ""

        columns = pairs.with_format("arrow")[:]
        corpus = columns["corpus"].to_numpy()
        corpora = ((np.flatnonzero(corpus == index), weight) for index, weight in enumerate(weights))
        self._counts = [(rows, max(round(weight * len(rows)), 1)) for rows, weight in corpora if len(rows)]
        self.pairs_per_epoch = sum(count for _, count in self._counts)
        self._real_rows = len(pairs)
        self.renumbered_per_epoch = renumbered.per_epoch if renumbered else 0
        chunks = {key: columns[key].chunks for key in self._frames}
        self._first_copy = self._real_rows + (len(renumbered.labels) if renumbered else 0)
        if renumbered:
            self._counts.append((np.arange(self._real_rows, self._first_copy), renumbered.per_epoch))
            chunks = {key: [*chunks[key], pa.array(getattr(renumbered, key))] for key in chunks}
        if monolingual:
            copies = round(copies_per_pair * self.pairs_per_epoch)
            self._counts.append((self._first_copy + np.arange(len(monolingual.labels)), copies))
            chunks = {key: [*chunks[key], getattr(monolingual, key)] for key in chunks}
            self._noise = Noise(monolingual.texts[:_NOISE_SAMPLE].to_pylist(), tokenizers)
        self._ids = {key: _Ids(side) for key, side in chunks.items()}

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
            for lengths, frame in zip((side.lengths for side in self._ids.values()), self._frames.values(), strict=True)
        )
        return Draw(f"{seed}-{epoch}", rows, source_lengths, target_lengths, (used & (rows < self._real_rows)).sum(1))

    def examples(self, draw: Draw, indices: np.ndarray) -> list[Example]:
        rows = draw.rows[indices]
        sides = (side.take(rows[:, 0]) for side in self._ids.values())
        examples: list[Example] = [{"input_ids": ids, "labels": labels} for ids, labels in zip(*sides, strict=True)]
        for at in np.flatnonzero(rows[:, 1] != NONE):
            examples[at] = self._joined(rows[at][rows[at] != NONE])
        for at in np.flatnonzero(rows[:, 0] >= self._first_copy):
            rng = random.Random(f"{draw.seed}-{indices[at]}")
            examples[at]["input_ids"] = self._scrambled(rows[at, 0] - self._first_copy, rng)
        return examples

    def vocabulary(self, key: str) -> np.ndarray:
        """Every token that can be among the `input_ids`, or the `labels`."""
        return np.unique(np.concatenate([pc.unique(chunk.flatten()).to_numpy() for chunk in self._ids[key].chunks]))

    def _join(self, rows: np.ndarray) -> np.ndarray:
        """Short pairs in twos and threes teach the model to go on until the source is used up."""
        limits = self._tokenizers.max_source_tokens, self._tokenizers.max_target_tokens
        short = rows < self._first_copy
        for side, limit in zip(self._ids.values(), limits, strict=True):
            short &= side.lengths[rows] * MOST_JOINED <= limit
        # Five pairs make one example of two and one of three.
        count = int(min(self._joined_share * self.pairs_per_epoch, short.sum())) // 5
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

    def _scrambled(self, row: int, rng: random.Random) -> np.ndarray:
        assert self._monolingual
        source = self._tokenizers.encode_sources([self._noise.scramble(self._monolingual.texts[row].as_py(), rng)])
        return np.array(self._tokenizers.truncate_source(source[0]))
