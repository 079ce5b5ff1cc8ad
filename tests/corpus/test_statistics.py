import numpy as np

from graftmt.corpus.statistics import histogram, padding_waste, summarize_lengths


def test_lengths_are_summarized():
    expected = {"min": 1, "mean": 50.5, "p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
    assert summarize_lengths(np.arange(1, 101)) == expected


def test_one_giant_does_not_flatten_the_histogram():
    result = histogram(np.array([*range(10)] * 100 + [100_000]))
    assert result == {"width": 1, "counts": [100] * 10 + [0] * 6 + [1]}


def test_buckets_remove_the_padding_of_mixed_lengths():
    lengths = np.array([5, 45] * 180)
    waste = padding_waste(lengths, lengths, max_tokens=1800)
    assert waste["with_buckets"] == 0
    assert waste["without_buckets"] == 1 - 25 / 45
