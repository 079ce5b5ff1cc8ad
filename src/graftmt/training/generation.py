"""Generation settings for a graft that has seen few pairs. It stops early, and can fall into a loop."""

from collections.abc import Sequence
from typing import Any

from datasets import Dataset

from graftmt.config import Config

LENGTH_PENALTY = 2.0
BANNED_RUN_LENGTHS = range(4, 17)
MAX_SHARE_BANNED = 0.005
SAMPLED_TARGETS = 2000


def with_small_corpus_search(config: Config, pairs: Dataset) -> Config:
    """`config` with our settings for the `generate` keys that it leaves out."""
    given = config.generate.model_dump()
    defaults: dict[str, Any] = {}
    if config.generate.num_beams > 1:
        defaults["length_penalty"] = LENGTH_PENALTY
    if length := unrepeated_length(pairs[:: len(pairs) // SAMPLED_TARGETS + 1]["labels"]):
        # CTranslate2 bans tokens only with renormalisation.
        defaults |= {"no_repeat_ngram_size": length, "renormalize_logits": True}
    return config.model_copy(update={"generate": config.generate.model_copy(update=defaults | given)})


def unrepeated_length(targets: Sequence[list[int]]) -> int | None:
    """The shortest run of tokens that real targets hardly ever hold twice. Lyrics, or a token a byte, need more."""
    repeating = targets
    for length in BANNED_RUN_LENGTHS:
        repeating = [ids for ids in repeating if _repeats(ids, length)]
        if len(repeating) <= MAX_SHARE_BANNED * len(targets):
            return length
    return None


def _repeats(ids: list[int], length: int) -> bool:
    runs = [tuple(ids[start : start + length]) for start in range(len(ids) - length + 1)]
    return len(set(runs)) < len(runs)
