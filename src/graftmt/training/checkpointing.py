"""When checkpoints are saved, which are kept, and when training stops."""

import logging
import time
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState

from graftmt.config import TrainConfig
from graftmt.model.checkpoints import mark_whole
from graftmt.training.folder import RunFolder
from graftmt.training.interruption import Interrupted, Signals
from graftmt.training.processes import Processes
from graftmt.training.ranking import Ranking

logger = logging.getLogger(__name__)


class Checkpointing(TrainerCallback):
    """Adds to the Trainer's own schedule. It must be the last callback, to see what the others have asked for."""

    def __init__(self, train: TrainConfig, folder: RunFolder, processes: Processes, signals: Signals) -> None:
        self._train, self._folder, self._processes, self._signals = train, folder, processes, signals
        self._saved_at = time.monotonic()

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # A resumed state holds the intervals that the run had before.
        state.compute_steps(args, state.max_steps)

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # The Trainer would do an epoch's work after this step's checkpoint, and then write over it.
        if float(state.epoch).is_integer() or control.should_training_stop:
            control.should_log |= args.logging_strategy == "epoch"
            control.should_evaluate |= args.eval_strategy == "epoch" and state.epoch >= args.eval_delay
            control.should_save |= args.save_strategy == "epoch"
        control.should_save |= any(self._signal_and_clock()) or control.should_training_stop
        # A resumed run's clock goes on from the log, and a diverged run is caught there before it is saved.
        control.should_log |= control.should_save or control.should_evaluate

    def on_epoch_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        control.should_log = control.should_evaluate = control.should_save = False

    def on_evaluate(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if not (ranking := Ranking(self._train, state)).steps:
            return
        state.best_global_step = best = ranking.steps[0]
        state.best_metric = ranking.scores[best]
        if ranking.out_of_patience and not control.should_training_stop:
            logger.info("Stopping early: no evaluation has beaten step %d (train.early_stopping_patience).", best)
            control.should_training_stop = True
        due = any(self._signal_and_clock())
        control.should_save |= due or control.should_training_stop or best == state.global_step

    def on_save(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # Each process writes its own random state.
        self._processes.wait()
        if self._processes.is_main:
            mark_whole(self._folder.path / f"checkpoint-{state.global_step}")
            self._rotate(state)
        self._saved_at = time.monotonic()
        # Raised, since a Trainer that is asked to stop returns as if it had finished.
        if number := self._signal_and_clock()[0]:
            raise Interrupted(number, state.global_step)

    def _signal_and_clock(self) -> list[int]:
        """The signal that any process has received, and whether it is time to save by any process's clock."""
        minutes = self._train.save_minutes
        overdue = minutes is not None and time.monotonic() - self._saved_at >= 60 * minutes
        return self._processes.largest(self._signals.received, int(overdue))

    def _rotate(self, state: TrainerState) -> None:
        """Only now that the new checkpoint is whole may an older one go."""
        checkpoints = self._folder.checkpoints()
        if (limit := self._train.trainer_keys.get("save_total_limit") or 0) > 0:
            always_kept = {checkpoints[-1], Ranking(self._train, state).best_of(checkpoints)}
            spare = [checkpoint for checkpoint in checkpoints if checkpoint not in always_kept]
            self._folder.delete(spare[: max(len(checkpoints) - limit, 0)])
