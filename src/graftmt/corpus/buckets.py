"""Groups of pairs of similar length, so that batches hold little padding."""

import numpy as np


def length_buckets(
    source_lengths: np.ndarray, target_lengths: np.ndarray, max_tokens: float, max_rows: int | None = None
) -> list[np.ndarray]:
    """Row indices in groups whose two padded sides hold at most `max_tokens`; a longer pair goes alone.

    Pairs of equal lengths keep their order, so shuffle first for different groups of the same shapes.
    """
    source_lengths, target_lengths = np.asarray(source_lengths, np.int64), np.asarray(target_lengths, np.int64)
    # Source lengths rise and fall in turn, so a bucket that spans two target lengths has similar sources too.
    order = np.lexsort((np.where(target_lengths % 2, -source_lengths, source_lengths), target_lengths))
    sources, targets = source_lengths[order], target_lengths[order]
    buckets, start = [], 0
    while start < len(order):
        window = slice(start, start + int(max_tokens // max(sources[start] + targets[start], 1)) + 1)
        widths = np.maximum.accumulate(sources[window]) + targets[window]
        size = max(int(np.sum((widths * np.arange(1, len(widths) + 1) <= max_tokens)[:max_rows])), 1)
        buckets.append(order[start : start + size])
        start += size
    return buckets
