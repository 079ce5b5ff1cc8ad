"""Training's progress, and a line for each evaluation."""

import logging
import time
from datetime import timedelta
from typing import Any

from transformers import TrainerCallback, TrainerState

from graftmt.progress import Activity

logger = logging.getLogger(__name__)

_SHOWN_SCORES = ("bleu", "chrf", "ter", "rougeL", "loss")


class TrainingProgress(TrainerCallback):
    def __init__(self, training: Activity) -> None:
        self._training = training
        self._loss = ""

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._first_step, self._started = state.global_step, time.monotonic()

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        step_seconds = (time.monotonic() - self._started) / (state.global_step - self._first_step)
        left = timedelta(seconds=round(step_seconds * (state.max_steps - state.global_step)))
        self._training.done, self._training.total = state.global_step, state.max_steps
        self._training.note = f"{left} left{self._loss}"

    def on_log(self, args: Any, state: TrainerState, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            self._loss = f", loss {logs['loss']:.2f}, {logs['pairs_per_second']:,.0f} pairs a second"

    def on_evaluate(self, args: Any, state: TrainerState, control: Any, metrics: dict[str, float], **_: Any) -> None:
        report_evaluation(state.global_step, metrics)


def report_evaluation(step: int, metrics: dict[str, float]) -> None:
    scores = [
        f"{key.removeprefix('eval_')} {value:.2f}" for key, value in metrics.items() if key.endswith(_SHOWN_SCORES)
    ]
    logger.info("Step %d, on the validation sample: %s", step, ", ".join(scores))
