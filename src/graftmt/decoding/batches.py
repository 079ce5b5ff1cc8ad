"""Batches of sentences of like length, so that little time goes on padding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graftmt.corpus.buckets import length_buckets
from graftmt.decoding.length_cap import cap_for
from graftmt.decoding.settings import Settings


class Batch(NamedTuple):
    indices: list[int]
    cap: int
    """On the tokens of each translation."""


def length_sorted_batches(
    lengths: Sequence[int], settings: Settings, max_tokens: int, max_sentences: int | None = None
) -> list[Batch]:
    """Indices into `lengths`, longest first, in batches of at most `max_tokens` with padding (or of one sentence)."""
    sizes, caps = np.array(lengths), np.array([cap_for(length, settings) for length in lengths])
    batches = []
    for cap in np.unique(caps).tolist():
        rows = np.flatnonzero(caps == cap)
        buckets = length_buckets(np.zeros_like(rows), sizes[rows], max_tokens, max_sentences)
        batches += [Batch(rows[bucket[::-1]].tolist(), cap) for bucket in buckets]
    return batches[::-1]
