"""Which evaluation was the best, and when to give up on a better one. Both follow from the log alone."""

import math
from collections.abc import Sequence
from pathlib import Path

from transformers import TrainerState

from graftmt.config import TrainConfig
from graftmt.store.runs import number_of
from graftmt.training.arguments import best_metric, greater_is_better

# BLEU can stay under this for a while, as the loss falls, and a lucky word or two says nothing.
CHANCE_BLEU = 1.0
# On a sample, two models of one quality differ by about this much.
BLEU_NOISE = 1.0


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
        if key == "eval_bleu" and sign < 0 and logs:
            # A later model with a lower loss is the better, unless its BLEU is clearly behind.
            highest = logs[self.steps[0]]
            rivals = [
                step for step in logs if step >= highest["step"] and self.scores[step] > highest[key] - BLEU_NOISE
            ]
            best = min(rivals, key=lambda step: logs[step]["eval_loss"])
            self.steps = [best, *(step for step in self.steps if step != best)]
        self._patience = train.early_stopping_patience
        # A sample's score is noisy, and much of its gain comes only as the rate decays. A falling loss is progress too.
        lowest_loss = [] if key == "eval_loss" else sorted(logs, key=lambda step: logs[step]["eval_loss"])
        self._last_gain = max([*self.steps[:1], *lowest_loss[:1]], default=0)

    @property
    def out_of_patience(self) -> bool:
        return bool(self._patience and sum(step > self._last_gain for step in self.steps) >= self._patience)

    def mark_best(self, state: TrainerState, checkpoints: Sequence[Path]) -> None:
        """Replaces the Trainer's own choice, which goes by the bare score. Other commands read it from the state."""
        best = self.best_of(checkpoints)
        if (step := number_of(best)) in self.scores:
            state.best_global_step, state.best_metric, state.best_model_checkpoint = step, self.scores[step], str(best)
        else:
            state.best_global_step = state.best_metric = state.best_model_checkpoint = None

    def best_of(self, checkpoints: Sequence[Path]) -> Path:
        """The best of these, or the newest if none was evaluated."""
        by_step = {number_of(checkpoint): checkpoint for checkpoint in checkpoints}
        return by_step[next((step for step in self.steps if step in by_step), max(by_step))]
