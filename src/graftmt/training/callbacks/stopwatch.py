"""Training time and throughput, without evaluation and saving."""

from typing import Any

from transformers import TrainerCallback, TrainerState

from graftmt.dataset.batching import Batches
from graftmt.training.state.clock import Clock


class Stopwatch(TrainerCallback):
    """Laps the clock as the Trainer goes. A resumed run counts its pairs on from its log."""

    def __init__(self, batches: Batches, clock: Clock) -> None:
        self._batches, self.clock = batches, clock
        self.pairs, self.tokens = 0, 0
        self._last_reading = (0.0, 0, 0)

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.clock.lap("model")
        if state.log_history:
            self.pairs = state.log_history[-1]["pairs"]
        self._last_reading = (self.clock.parts["training"], self.pairs, self.tokens)

    def on_step_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.clock.lap("training")
        pairs, tokens = self._batches.totals(*divmod(state.global_step - 1, self._batches.updates_per_epoch))
        self.pairs += pairs
        self.tokens += tokens

    def on_log(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self.clock.save_in(state)

    def readings(self, *, with_rates: bool) -> dict[str, float]:
        """Totals so far, and rates since they were last read."""
        readings = {}
        if with_rates:
            # A GPU runs behind the host, and has just caught up to give the loss.
            self.clock.lap("training")
            now, (before, pairs, tokens) = self.clock.parts["training"], self._last_reading
            readings["pairs_per_second"] = (self.pairs - pairs) / (now - before)
            readings["tokens_per_second"] = (self.tokens - tokens) / (now - before)
            self._last_reading = (now, self.pairs, self.tokens)
        return {"seconds": self.clock.train_seconds, "pairs": self.pairs, **readings}
