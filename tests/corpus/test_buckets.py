import numpy as np
import pytest

from graftmt.corpus.buckets import length_buckets


@pytest.mark.parametrize("seed", range(20))
def test_buckets_cover_every_row_once_within_the_budget(seed):
    rng = np.random.default_rng(seed)
    sources, targets = rng.integers(1, 80, (2, rng.integers(1, 400)))
    budget = int(rng.integers(20, 900))
    buckets = length_buckets(sources, targets, budget)
    assert sorted(np.concatenate(buckets)) == list(range(len(sources)))
    for rows in buckets:
        assert len(rows) == 1 or len(rows) * (sources[rows].max() + targets[rows].max()) <= budget


def test_buckets_hold_little_padding():
    rng = np.random.default_rng(0)
    targets = rng.geometric(0.1, 20_000) + 2
    sources = np.maximum(targets + rng.integers(-3, 6, len(targets)), 1)
    padded = sum(
        len(rows) * (sources[rows].max() + targets[rows].max()) for rows in length_buckets(sources, targets, 640)
    )
    assert padded < 1.03 * (sources + targets).sum()
