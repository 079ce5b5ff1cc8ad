"""What the Translator asks of transformers and of CTranslate2: token ids in, token ids out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from graftmt.decoding.settings import Settings
from graftmt.errors import UserError

ENGINES = ("auto", "ctranslate2", "transformers")
QUANTIZATIONS = ("int8", "float16", "bfloat16")
# For the loss: a batch's tokens times the vocabulary. About half are target tokens, whose logits then take 128 MB.
MAX_LOGITS = 2**26


@dataclass(frozen=True)
class EngineOptions:
    device: str = "auto"
    engine: str = "auto"
    quantization: str | None = None
    batch_tokens: int | None = None
    """Source tokens in one batch, padding included."""
    low_latency: bool = False
    """Every core works on one batch."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|(cuda|mps|xpu)(:\d+)?", self.device):
            raise UserError(f"There is no device {self.device!r}. Use auto, cpu, cuda, cuda:N, mps or xpu.")
        if self.engine not in ENGINES:
            raise UserError(f"There is no engine {self.engine!r}. Use {', '.join(ENGINES)}.")
        if self.quantization not in (None, *QUANTIZATIONS):
            raise UserError(f"There is no quantization {self.quantization!r}. Use {', '.join(QUANTIZATIONS)}.")
        if self.batch_tokens is not None and self.batch_tokens < 1:
            raise UserError(f"A batch cannot hold {self.batch_tokens} tokens. Set --batch-tokens to 1 or more.")


class Hypothesis(NamedTuple):
    ids: list[int]
    """What follows the start token, up to and including the end token."""
    score: float | None
    """Log-probability over length to the power of the length penalty, when asked for."""


class Engine(Protocol):
    name: str
    settings: Settings

    @property
    def device(self) -> str: ...

    def search(self, sources: Sequence[list[int]], count: int = 1, scored: bool = False) -> list[list[Hypothesis]]:
        """The `count` best hypotheses for each source, best first."""

    def losses(self, sources: Sequence[list[int]], labels: Sequence[list[int]]) -> list[float]:
        """The summed cross-entropy of each row of labels, unsmoothed. Each ends with the end token."""

    def states(self, sources: Sequence[list[int]]) -> list[np.ndarray] | None:
        """The (tokens, width) output of a graft's encoder for each source. None for any other model."""


def end_ids(settings: Settings) -> list[int]:
    ids = settings["eos_token_id"]
    return ids if isinstance(ids, list) else [ids]
