"""The cap on a translation's tokens. It follows the source's length, so that a loop costs little time and BLEU."""

import math

import numpy as np

from graftmt.decoding.engine import end_ids
from graftmt.decoding.settings import Settings

SPARE_TOKENS = 10
MIN_RATIO = 2.0
# Short pairs fit in the spare tokens alone, and say nothing of what a long sentence needs.
OVER_THE_MEAN = 1.5
# The rest are mostly pairs that do not match.
FITTING_SHARE = 0.999


def fitting_ratio(source_lengths: np.ndarray, target_lengths: np.ndarray) -> float:
    """The `max_length_ratio` that leaves room for nearly all of these targets."""
    ratios = (target_lengths - SPARE_TOKENS) / np.maximum(source_lengths, 1)
    usual = target_lengths.sum() / max(source_lengths.sum(), 1)
    ratio = max(np.quantile(ratios, FITTING_SHARE, method="higher"), OVER_THE_MEAN * usual, MIN_RATIO)
    return math.ceil(10 * ratio) / 10


def cap_for(source_tokens: int, settings: Settings) -> int:
    """A batch has one cap, which must not depend on what shares it. So caps are few: powers of the root of two."""
    if not (ratio := settings.get("max_length_ratio")):
        return settings["max_new_tokens"]
    least = max(settings.get("min_length", 0), settings.get("min_new_tokens", 0))
    tokens = max(ratio * source_tokens, least) + SPARE_TOKENS
    return min(math.ceil(2 ** (math.ceil(2 * math.log2(tokens)) / 2)), settings["max_new_tokens"])


def hit_cap(source: list[int], output: list[int], settings: Settings) -> bool:
    ended_freely = output[-1] in end_ids(settings) and "forced_eos_token_id" not in settings
    return len(output) >= cap_for(len(source), settings) and not ended_freely
