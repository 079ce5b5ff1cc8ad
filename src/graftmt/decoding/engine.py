"""What the Translator asks of transformers and of CTranslate2: token ids in, token ids out."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from graftmt.decoding.settings import Settings


class Hypothesis(NamedTuple):
    ids: list[int]
    """What follows the start token, up to and including the end token."""
    score: float | None
    """Log-probability over length to the power of the length penalty, when asked for."""


class Engine(Protocol):
    name: str
    device: str
    settings: Settings

    def search(self, sources: Sequence[list[int]], count: int = 1, scored: bool = False) -> list[list[Hypothesis]]:
        """The `count` best hypotheses for each source, best first."""

    def log_probabilities(self, source: list[int], target: list[int]) -> list[float]:
        """Of each token of a target that ends in the end token."""


def end_ids(settings: Settings) -> list[int]:
    ids = settings["eos_token_id"]
    return ids if isinstance(ids, list) else [ids]


def hit_cap(ids: list[int], settings: Settings) -> bool:
    ended_freely = ids[-1] in end_ids(settings) and "forced_eos_token_id" not in settings
    return len(ids) >= settings["max_new_tokens"] and not ended_freely
