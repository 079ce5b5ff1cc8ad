"""The whole command's seconds, by what they were spent on."""

import time
from collections.abc import Mapping

from transformers import TrainerState

PARTS = ("start_up", "data", "model", "fit", "training", "evaluation", "saving", "scoring")
_SAVED_AS = "graftmt_seconds"


class Clock:
    """Every second since `started` (a `time.time`) belongs to one part, so the parts add up to the whole."""

    def __init__(self, started: float | None = None) -> None:
        self.parts: dict[str, float] = dict.fromkeys(PARTS, 0.0)
        self._mark = time.perf_counter() - (time.time() - started if started else 0)

    def lap(self, part: str) -> float:
        """The time since the last lap went to this part. Returns that time."""
        now = time.perf_counter()
        seconds, self._mark = now - self._mark, now
        self.parts[part] += seconds
        return seconds

    def add(self, earlier: Mapping[str, float]) -> None:
        for part, seconds in earlier.items():
            self.parts[part] += seconds

    def save_in(self, state: TrainerState) -> None:
        state.stateful_callbacks[_SAVED_AS] = dict(self.parts)

    @property
    def total(self) -> float:
        return sum(self.parts.values()) + time.perf_counter() - self._mark

    @property
    def train_seconds(self) -> float:
        return self.parts["fit"] + self.parts["training"]


def seconds_until(state: TrainerState) -> dict[str, float]:
    """The parts of the clock when a checkpoint was saved. One in format 1 knows only its training time."""
    return state.stateful_callbacks.get(_SAVED_AS) or {"training": state.log_history[-1]["seconds"]}
