"""Generation settings for a graft that has seen few pairs. It can fall into a loop."""

from collections.abc import Sequence

from datasets import Dataset

from graftmt.config import Config

BANNED_RUN_LENGTHS = range(4, 17)
MAX_SHARE_BANNED = 0.005
SAMPLED_TARGETS = 2000


def with_ban_on_loops(config: Config, pairs: Dataset) -> Config:
    """`config` with our settings for the `generate` keys that it leaves out."""
    length = unrepeated_length(pairs[:: len(pairs) // SAMPLED_TARGETS + 1]["labels"])
    # CTranslate2 bans tokens only with renormalisation.
    ban = {"no_repeat_ngram_size": length, "renormalize_logits": True} if length else {}
    generate = config.generate.model_copy(update=ban | config.generate.model_dump())
    return config.model_copy(update={"generate": generate})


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
