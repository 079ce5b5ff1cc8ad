"""Generation settings that follow from the training pairs."""

from collections.abc import Sequence

from datasets import Dataset

from graftmt.config import Config
from graftmt.decoding.length_cap import fitting_ratio

BANNED_RUN_LENGTHS = range(4, 17)
MAX_SHARE_BANNED = 0.005
SAMPLED_TARGETS = 2000


def with_length_cap(config: Config, pairs: Dataset) -> Config:
    table = pairs.with_format("arrow")[:]
    ratio = fitting_ratio(table["source_length"].to_numpy(), table["target_length"].to_numpy())
    return config.with_settings("generate", {"max_length_ratio": ratio} | config.generate.model_dump())


def with_ban_on_loops(config: Config, pairs: Dataset) -> Config:
    """For a graft that has seen few pairs, which can fall into a loop. The user's own keys stand."""
    length = unrepeated_length(pairs[:: len(pairs) // SAMPLED_TARGETS + 1]["labels"])
    # CTranslate2 bans tokens only with renormalisation.
    ban = {"no_repeat_ngram_size": length, "renormalize_logits": True} if length else {}
    return config.with_settings("generate", ban | config.generate.model_dump())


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
