"""Generation settings that follow from the training pairs."""

from collections.abc import Sequence

from datasets import Dataset

from graftmt.config.resolved import RunSettings
from graftmt.decoding.length_cap import fitting_ratio

BANNED_RUN_LENGTHS = range(4, 17)
# Of real targets' tokens. A barely trained model loses far more than this to its loops.
MAX_SHARE_BANNED = 0.015
SAMPLED_TARGETS = 2000


def with_length_cap(settings: RunSettings, pairs: Dataset) -> RunSettings:
    table = pairs.with_format("arrow")[:]
    ratio = fitting_ratio(table["source_length"].to_numpy(), table["target_length"].to_numpy())
    return settings.with_settings("generate", {"max_length_ratio": ratio} | settings.generate.model_dump())


def with_ban_on_loops(settings: RunSettings, pairs: Dataset, run_length: float) -> RunSettings:
    """For a graft that has seen few pairs, which can fall into a loop. The user's own keys stand.

    `run_length` is from 0 to 1. A better model loops less, and more of what it repeats is right.
    """
    targets = pairs[:: len(pairs) // SAMPLED_TARGETS + 1]["labels"]
    length = unrepeated_length(targets, MAX_SHARE_BANNED * (1 - run_length) ** 4)
    # CTranslate2 bans tokens only with renormalisation.
    ban = {"no_repeat_ngram_size": length, "renormalize_logits": True} if length else {}
    return settings.with_settings("generate", ban | settings.generate.model_dump())


def unrepeated_length(targets: Sequence[list[int]], share: float) -> int | None:
    """The shortest n-gram whose ban forbids at most this share of real tokens. Lyrics need a longer one."""
    allowed = share * sum(map(len, targets))
    return next((n for n in BANNED_RUN_LENGTHS if sum(_repeats(ids, n) for ids in targets) <= allowed), None)


def _repeats(ids: list[int], length: int) -> int:
    runs = [tuple(ids[start : start + length]) for start in range(len(ids) - length + 1)]
    return len(runs) - len(set(runs))
