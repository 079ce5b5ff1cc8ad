"""When checkpoints are saved, which are kept, and when training stops."""

import logging
import math
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState

from graftmt.config import TrainConfig
from graftmt.errors import Interrupted
from graftmt.model.checkpoints import mark_complete
from graftmt.store.files import write_json
from graftmt.store.links import link_equal_weights
from graftmt.store.runs import STATE
from graftmt.training.callbacks.signals import Signals
from graftmt.training.job import Job
from graftmt.training.state.folder import RunFolder
from graftmt.training.state.ranking import Ranking

logger = logging.getLogger(__name__)

# With `save_minutes: auto`, saving takes a fiftieth of a run, within these bounds on the work that is at stake.
SAVE_COSTS_BETWEEN_SAVES = 50
MIN_SAVE_SECONDS, MAX_SAVE_SECONDS = 180, 1800


class Checkpointing(TrainerCallback):
    """Adds to the Trainer's own schedule. It must be the last callback, to see what the others have asked for."""

    def __init__(self, job: Job, train: TrainConfig, signals: Signals) -> None:
        self._train, self._folder, self._processes, self._signals = train, job.folder, job.processes, signals
        self._clock, self._saved_at, self._save_seconds = job.clock, time.monotonic(), 0.0

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # A resumed state holds the intervals that the run had before.
        state.compute_steps(args, state.max_steps)
        # A lower save_total_limit must free the disk before the next save needs it.
        if self._processes.is_main and state.global_step:
            rotate(self._folder, self._train, state)

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # The Trainer would do an epoch's work after this step's checkpoint, and then write over it.
        if float(state.epoch).is_integer() or control.should_training_stop:
            control.should_log |= args.logging_strategy == "epoch"
            control.should_evaluate |= args.eval_strategy == "epoch" and state.epoch >= args.eval_delay
            control.should_save |= args.save_strategy == "epoch"
        # The last step is evaluated from its checkpoint, by the same work that gives the final scores.
        control.should_evaluate &= not control.should_training_stop
        control.should_save |= any(self._signal_and_clock()) or control.should_training_stop
        # A resumed run's clock goes on from the log, and a diverged run is caught there before it is saved.
        control.should_log |= control.should_save or control.should_evaluate

    def on_epoch_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        control.should_log = control.should_evaluate = control.should_save = False

    def on_evaluate(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if not (ranking := Ranking(self._train, state)).steps:
            return
        best = ranking.steps[0]
        if ranking.out_of_patience and not control.should_training_stop:
            logger.info(
                "Stopping early: step %d is unbeaten, and the loss no lower (train.early_stopping_patience).",
                best,
            )
            control.should_training_stop = True
        due = any(self._signal_and_clock())
        control.should_save |= due or control.should_training_stop or best == state.global_step

    def on_save(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # Each process writes its own random state.
        self._processes.wait()
        if self._processes.is_main:
            checkpoint = self._folder.path / f"checkpoint-{state.global_step}"
            save_state(checkpoint, self._folder, self._train, state)
            for earlier in self._folder.checkpoints()[-1:]:
                link_equal_weights(checkpoint, earlier)
            mark_complete(checkpoint)
            self._folder.update_record(saved_step=state.global_step)
            rotate(self._folder, self._train, state)
        self._saved_at, self._save_seconds = time.monotonic(), self._clock.lap("saving")
        # Raised, since a Trainer that is asked to stop returns as if it had finished.
        if number := self._signal_and_clock()[0]:
            raise Interrupted(number, state.global_step)

    def _signal_and_clock(self) -> list[int]:
        """The signal that any process has received, and whether it is time to save by any process's clock."""
        overdue = time.monotonic() - self._saved_at >= seconds_between_saves(self._train, self._save_seconds)
        return self._processes.largest(self._signals.received, int(overdue))


def seconds_between_saves(train: TrainConfig, save_seconds: float) -> float:
    if train.save_minutes == "auto":
        return min(max(SAVE_COSTS_BETWEEN_SAVES * save_seconds, MIN_SAVE_SECONDS), MAX_SAVE_SECONDS)
    return 60 * (train.save_minutes or math.inf)


def save_state(newest: Path, folder: RunFolder, train: TrainConfig, state: TrainerState) -> None:
    """The newest checkpoint's state says which checkpoint is the best."""
    Ranking(train, state).mark_best(state, [*folder.checkpoints(), newest])
    write_json(newest / STATE, asdict(state))


def rotate(folder: RunFolder, train: TrainConfig, state: TrainerState, limit: int | None = None) -> None:
    """Only once the newest checkpoint is complete may an older one go."""
    checkpoints = folder.checkpoints()
    if (limit := limit or train.trainer_keys.get("save_total_limit") or 0) > 0:
        always_kept = {checkpoints[-1], Ranking(train, state).best_of(checkpoints)}
        spare = [checkpoint for checkpoint in checkpoints if checkpoint not in always_kept]
        folder.delete_checkpoints(spare[: max(len(checkpoints) - limit, 0)])
