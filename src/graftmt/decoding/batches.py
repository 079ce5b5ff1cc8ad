"""Batches of sentences of like length, so that little time goes on padding."""

from collections.abc import Sequence


def length_sorted_batches(lengths: Sequence[int], max_tokens: int, max_sentences: int | None = None) -> list[list[int]]:
    """Indices into `lengths`, longest first, in batches of at most `max_tokens` with padding (or of one sentence)."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if (
            batches
            and len(batches[-1]) != max_sentences
            and (len(batches[-1]) + 1) * lengths[batches[-1][0]] <= max_tokens
        ):
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches
