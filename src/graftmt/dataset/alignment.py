"""Which target tokens translate which source tokens: IBM Model 1 on token ids."""

from collections.abc import Sequence

import numpy as np

ROUNDS = 5
# Added to each source token's total count, so that a rare token cannot claim its whole sentence.
SMOOTHING = 2.0

Ids = Sequence[int]


def align(sources: Sequence[Ids], targets: Sequence[Ids]) -> list[np.ndarray]:
    """For each pair, the chance that each target token came from each source token: (source, target)."""
    source_lengths = np.array([len(ids) for ids in sources])
    target_lengths = np.array([len(ids) for ids in targets])
    source_ids = np.concatenate(sources).astype(np.int64)
    target_ids = np.concatenate(targets).astype(np.int64)

    # A link joins one source position to one target position of the same pair.
    link_counts = source_lengths * target_lengths
    pair = np.repeat(np.arange(len(sources)), link_counts)
    row, column = np.divmod(np.arange(len(pair)) - _starts(link_counts)[pair], target_lengths[pair])
    source_position = _starts(source_lengths)[pair] + row
    target_position = _starts(target_lengths)[pair] + column

    stride = target_ids.max(initial=0) + 1
    entries, entry = np.unique(source_ids[source_position] * stride + target_ids[target_position], return_inverse=True)
    entry_source = entries // stride

    posterior = 1 / source_lengths[pair]
    for _ in range(ROUNDS):
        counts = np.bincount(entry, posterior)
        chance = (counts / (np.bincount(entry_source, counts)[entry_source] + SMOOTHING))[entry]
        posterior = chance / np.bincount(target_position, chance)[target_position]

    blocks = np.split(posterior.astype(np.float32), np.cumsum(link_counts)[:-1])
    return [
        block.reshape(rows, columns)
        for block, rows, columns in zip(blocks, source_lengths, target_lengths, strict=True)
    ]


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.cumsum(lengths) - lengths
