"""The speed of a Trainer once it has warmed up, for either side of a comparison."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from transformers import TrainerCallback


class _Done(BaseException):
    """Leaves the run without its closing save and scores."""


class TimedSteps(TrainerCallback):
    def __init__(self, first: int, last: int, pairs_of: Callable[[int, Any], int]) -> None:
        """`pairs_of` takes a step, counted from 0, and the training data."""
        self._first, self._last, self._pairs_of = first, last, pairs_of
        self._pairs, self._times = 0, []

    def on_step_end(self, args: Any, state: Any, control: Any, train_dataloader: Any, **_: Any) -> None:
        step = state.global_step
        self._pairs += self._pairs_of(step - 1, train_dataloader.dataset) * (step > self._first)
        if step in (self._first, self._last):
            if torch.accelerator.is_available():
                torch.accelerator.synchronize()
            self._times.append(time.perf_counter())
        if step == self._last:
            raise _Done

    def measure(self, train: Callable[[], Any]) -> dict[str, float]:
        with suppress(_Done):
            train()
        start, end = self._times
        figures = {
            "pairs_per_second": self._pairs / (end - start),
            "step_ms": 1000 * (end - start) / (self._last - self._first),
        }
        return figures | ({"peak_gb": torch.cuda.max_memory_allocated() / 1e9} if torch.cuda.is_available() else {})
