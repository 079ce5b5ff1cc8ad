"""The progress bar, and a line for each evaluation. Both go to stderr."""

import logging
import time
from datetime import timedelta
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from transformers import TrainerCallback, TrainerState

logger = logging.getLogger(__name__)

# Without a terminal, as in a scheduler's log, the bar becomes a line at this interval.
LINE_SECONDS = 30
_SHOWN_SCORES = ("bleu", "chrf", "ter", "rougeL", "loss")


class ProgressBar(TrainerCallback):
    def __init__(self, *, hidden: bool = False) -> None:
        console = Console(stderr=True)
        columns = TextColumn("Training"), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
        self._bar = Progress(
            *columns, console=console, disable=hidden or not console.is_terminal, redirect_stdout=False
        )
        self._loss = ""

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._task = self._bar.add_task("", total=state.max_steps, completed=state.global_step)
        self._first_step = state.global_step
        self._started = self._last_line = time.monotonic()
        self._bar.start()

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        now = time.monotonic()
        left = (now - self._started) / (state.global_step - self._first_step) * (state.max_steps - state.global_step)
        status = f"{timedelta(seconds=round(left))} left{self._loss}"
        self._bar.update(self._task, completed=state.global_step, description=status)
        if self._bar.disable and now - self._last_line > LINE_SECONDS:
            logger.info("Step %d of %d, %s", state.global_step, state.max_steps, status)
            self._last_line = now

    def on_log(self, args: Any, state: TrainerState, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            self._loss = f", loss {logs['loss']:.2f}, {logs['pairs_per_second']:,.0f} pairs a second"

    def on_evaluate(self, args: Any, state: TrainerState, control: Any, metrics: dict[str, float], **_: Any) -> None:
        scores = [
            f"{key.removeprefix('eval_')} {value:.2f}" for key, value in metrics.items() if key.endswith(_SHOWN_SCORES)
        ]
        logger.info("Step %d, on the validation sample: %s", state.global_step, ", ".join(scores))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        """Gives the terminal its cursor back, however training ended."""
        if not self._bar.disable:
            self._bar.stop()
