"""Summaries of a corpus, in plain types that JSON can hold."""

from typing import Any

import numpy as np

from graftmt.corpus.buckets import length_buckets

PERCENTILES = (50, 90, 95, 99)
MOST_BINS = 16


def sizes(counts: dict[str, Any]) -> dict[str, int]:
    """Numbers of pairs by what becomes of them, for people to read."""
    always = {"read": counts["read"], "dropped": sum(counts["dropped"].values()), "to train on": counts["train"]}
    others = {"truncated": counts["truncated"], "outside the sample": counts["not_sampled"]}
    others |= {f"in {name}": size for name, size in {**counts["validation"], "test": counts["test"]}.items()}
    return always | {what: size for what, size in others.items() if size}


def describe_sizes(counts: dict[str, Any]) -> str:
    return f"Pairs: {', '.join(f'{size:,} {what}' for what, size in sizes(counts).items())}."


def summarize_lengths(lengths: np.ndarray) -> dict[str, float]:
    """The nth percentile is the smallest limit that n% of the rows fit."""
    percentiles = np.percentile(lengths, PERCENTILES, method="inverted_cdf")
    return {
        "min": int(lengths.min()),
        "mean": float(lengths.mean()),
        **{f"p{percent}": int(value) for percent, value in zip(PERCENTILES, percentiles, strict=True)},
        "max": int(lengths.max()),
    }


def histogram(lengths: np.ndarray) -> dict[str, Any]:
    """Bins of equal `width` from 0. The last also holds the rare giants, which would squeeze the rest into one."""
    width = int(np.percentile(lengths, 99.5)) // MOST_BINS + 1
    return {"width": width, "counts": np.bincount(np.minimum(lengths // width, MOST_BINS)).tolist()}


def padding_waste(source_lengths: np.ndarray, target_lengths: np.ndarray, max_tokens: int) -> dict[str, float]:
    """The share of a batch that is padding, in length buckets and in as many batches of shuffled pairs."""
    buckets = length_buckets(source_lengths, target_lengths, max_tokens)
    shuffled = np.array_split(np.random.default_rng(0).permutation(len(source_lengths)), len(buckets))
    real = int(source_lengths.sum()) + int(target_lengths.sum())

    def waste(batches: list[np.ndarray]) -> float:
        return 1 - real / sum(
            len(rows) * int(source_lengths[rows].max() + target_lengths[rows].max()) for rows in batches
        )

    return {"max_batch_tokens": max_tokens, "with_buckets": waste(buckets), "without_buckets": waste(shuffled)}
