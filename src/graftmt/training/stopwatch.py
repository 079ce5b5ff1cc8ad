"""Training time and throughput, without evaluation and saving."""

import time
from typing import Any

from transformers import TrainerCallback, TrainerState

from graftmt.training.batching import Batches


class Stopwatch(TrainerCallback):
    """Starts when it is made, which is just before the bridge is fitted. A resumed run goes on from its log."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._mark = time.perf_counter()
        self.seconds, self.pairs, self.tokens = 0.0, 0, 0
        self._last_reading = (0.0, 0, 0)

    def on_init_end(self, *args: Any, **_: Any) -> None:
        self._lap()

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        # Since the Trainer was made, the run has written its folder and started W&B.
        self._mark = time.perf_counter()
        if state.log_history:
            self.seconds, self.pairs = state.log_history[-1]["seconds"], state.log_history[-1]["pairs"]
        self._last_reading = (self.seconds, self.pairs, self.tokens)

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._lap()
        pairs, tokens = self._batches.totals(*divmod(state.global_step - 1, self._batches.updates_per_epoch))
        self.pairs += pairs
        self.tokens += tokens

    def on_evaluate(self, *args: Any, **_: Any) -> None:
        self._mark = time.perf_counter()

    on_save = on_evaluate

    def readings(self, *, with_rates: bool) -> dict[str, float]:
        """Totals so far, and rates since they were last read."""
        readings = {}
        if with_rates:
            # A GPU runs behind the host, and has just caught up to give the loss.
            self._lap()
            seconds, pairs, tokens = self._last_reading
            readings["pairs_per_second"] = (self.pairs - pairs) / (self.seconds - seconds)
            readings["tokens_per_second"] = (self.tokens - tokens) / (self.seconds - seconds)
            self._last_reading = (self.seconds, self.pairs, self.tokens)
        return {"seconds": self.seconds, "pairs": self.pairs, **readings}

    def _lap(self) -> None:
        now = time.perf_counter()
        self.seconds += now - self._mark
        self._mark = now
