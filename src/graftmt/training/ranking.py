"""Which evaluation was the best, and when to give up on a better one. Both follow from the log alone."""

import math
from collections.abc import Sequence
from pathlib import Path

from transformers import TrainerState

from graftmt.config import TrainConfig
from graftmt.training.arguments import best_metric, greater_is_better

# BLEU can stay under this for a while, as the loss falls, and a lucky word or two says nothing.
CHANCE_BLEU = 1.0


class Ranking:
    def __init__(self, train: TrainConfig, state: TrainerState) -> None:
        key, sign = f"eval_{best_metric(train)}", -1 if greater_is_better(train) else 1
        # An evaluation before the first step has no checkpoint.
        logs = {log["step"]: log for log in state.log_history if key in log and log["step"]}
        self.scores: dict[int, float] = {step: log[key] for step, log in logs.items()}
        floor = CHANCE_BLEU if key == "eval_bleu" else -math.inf
        self.steps: list[int] = sorted(
            logs, key=lambda step: (sign * max(logs[step][key], floor), logs[step]["eval_loss"])
        )
        """Best first."""
        self._patience = train.early_stopping_patience

    @property
    def out_of_patience(self) -> bool:
        return bool(self._patience and sum(step > self.steps[0] for step in self.steps) >= self._patience)

    def best_of(self, checkpoints: Sequence[Path]) -> Path:
        """The best of these, or the newest if none was evaluated."""
        by_step = {step_of(checkpoint): checkpoint for checkpoint in checkpoints}
        return by_step[next((step for step in self.steps if step in by_step), max(by_step))]


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("checkpoint-"))
