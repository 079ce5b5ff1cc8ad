"""Batches of sentences of like length, so that little time goes on padding."""

from collections.abc import Sequence
from typing import NamedTuple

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
    batches: list[Batch] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        cap = cap_for(lengths[index], settings)
        last = batches[-1].indices if batches and batches[-1].cap == cap else None
        if last and len(last) != max_sentences and (len(last) + 1) * lengths[last[0]] <= max_tokens:
            last.append(index)
        else:
            batches.append(Batch([index], cap))
    return batches
