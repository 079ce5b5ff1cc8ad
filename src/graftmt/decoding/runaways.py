"""A batch runs until its last sentence ends, so a runaway in each would cost many times what the rest do."""

from collections.abc import Callable, Sequence

from graftmt.decoding.engine import Hypothesis
from graftmt.decoding.settings import Settings

Batch = list[int]
"""Indices of sources, longest first."""
Job = tuple[Batch, int, int]
"""A batch, the hypotheses wanted for each source, and the cap on their tokens."""


def search_runaways_last(
    sources: Sequence[list[int]],
    count: int,
    settings: Settings,
    batches_of: Callable[[list[int]], list[Batch]],
    run: Callable[[list[Job]], dict[int, list[Hypothesis]]],
    least_saving: float = 1,
) -> list[list[Hypothesis]]:
    """A first pass stops at a likely length. A search that had ended by then is just what the full cap would give,
    and the others start again together. `batches_of` takes the sources' lengths.

    A batch gets a first pass if the cap is over `least_saving` times its likely length.
    """
    cap, beams = settings["max_new_tokens"], settings["num_beams"]
    repeatable = not settings.get("do_sample") and (beams == 1 or settings.get("early_stopping") is True)
    slack = max(10, settings.get("min_length", 0), settings.get("min_new_tokens", 0))
    jobs = []
    for batch in batches_of([len(source) for source in sources]):
        likely = 2 * len(sources[batch[0]]) + slack
        has_first_pass = repeatable and len(batch) > 1 and likely * least_saving < cap
        # Every beam is asked for, to see whether the limit stopped any.
        jobs.append((batch, beams, likely) if has_first_pass else (batch, count, cap))
    found = run(jobs)
    unfinished = [
        index
        for batch, _, limit in jobs
        for index in batch
        if limit < cap and any(len(hypothesis.ids) >= limit for hypothesis in found[index])
    ]
    batches = batches_of([len(sources[index]) for index in unfinished])
    found |= run([([unfinished[position] for position in batch], count, cap) for batch in batches])
    return [found[index][:count] for index in range(len(sources))]
