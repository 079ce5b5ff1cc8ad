"""What `graftmt.train` returns. Importing this loads neither torch nor transformers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Results:
    """A finished run's `results.json`. The fields with defaults may be missing from it."""

    folder: Path
    scores: dict[str, dict[str, Any]]
    """Of the best model, by set and then by metric, as in `scores["validation"]["bleu"]`."""
    steps: int
    epochs: float
    best_step: int
    metric: str
    """What picked the best model."""
    best_score: float | None
    """That metric on the validation sample."""
    train_seconds: float
    pairs_per_second: float
    data: dict[str, Any] = field(repr=False)
    """How many pairs were read, dropped and held out."""
    samples: list[dict[str, str]] = field(repr=False)
    """A few validation pairs, each with its source, reference and translation."""
    source_check: dict[str, Any] | None = field(default=None, repr=False)
    """The loss with the right sources and with shuffled ones."""
    adaptation: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    """Of a run from `model.checkpoint`: for each set, the scores `before` and `after`, with p-values in the latter."""
    command_seconds: float | None = None
    seconds: dict[str, float] = field(default_factory=dict, repr=False)
    """`command_seconds`, by what they were spent on."""
    revisions: dict[str, str] = field(default_factory=dict, repr=False)
    """The commit of each model from the hub."""
