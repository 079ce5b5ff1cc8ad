"""`train.minutes`: as many steps as leave time to score the result."""

import logging
import math
from functools import partial
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState

from graftmt.training.job import Job
from graftmt.training.planning.plan import Plan
from graftmt.training.state.schedule import Schedule

logger = logging.getLogger(__name__)

# Each of these is a share of the budget.
_FIRST_MEASURE = 0.02
_TOLERANCE = 0.015
_LEAST_TRAINING = 0.25
_CHECKS = 50


class Pacer(TrainerCallback):
    """Measures the run's speed, and revises the schedule whenever the command would end too early or too late."""

    def __init__(self, job: Job, plan: Plan, schedule: Schedule) -> None:
        self._plan, self._schedule, self._clock, self._processes = plan, schedule, job.clock, job.processes
        self._folder, self._budget = job.folder, 60 * (plan.settings.train.minutes or 0)
        # A resumed run follows what was recorded, so that it takes the very steps of an unbroken one.
        self._is_fixed = self._is_measured
        self._training_seconds: dict[int, float] = {}
        self._next_check = 0
        self._has_warned = False

    @property
    def _is_measured(self) -> bool:
        return len(self._schedule.revisions) > 1

    def on_train_begin(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._first_step = state.global_step
        self._training_seconds[state.global_step] = self._clock.parts["training"]
        self._next_check = state.global_step + 2
        state.max_steps = self._schedule.steps_at(state.global_step)

    def on_step_end(self, args: Any, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        step = state.global_step
        if not (self._is_fixed or control.should_training_stop) and step >= self._next_check:
            if steps := self._processes.from_main(partial(self._revised_steps, args, state)):
                self._schedule.revisions.append([step, steps])
                self._processes.from_main(partial(self._folder.update_record, schedule=self._schedule.revisions))
            self._next_check = step + min(step - self._first_step, math.ceil(self._schedule.steps / _CHECKS))
        state.max_steps = self._schedule.steps_at(step)
        # The Trainer would turn a share of the run into a number of steps, which each revision outdates.
        if args.eval_strategy == "steps" and args.eval_steps < 1:
            control.should_evaluate = self._passes_a_mark(step, args.eval_steps) and step >= args.eval_delay
        if args.save_strategy == "steps" and 0 < args.save_steps < 1:
            control.should_save = self._passes_a_mark(step, args.save_steps)

    def _passes_a_mark(self, step: int, share: float) -> bool:
        return self._schedule.marks_passed(step, share) > self._schedule.marks_passed(step - 1, share)

    def _revised_steps(self, args: Any, state: TrainerState) -> int | None:
        step, parts, seconds = state.global_step, self._clock.parts, self._training_seconds
        seconds[step] = parts["training"]
        is_early = seconds[step] - seconds[self._first_step] < _FIRST_MEASURE * self._budget
        if is_early and step - self._first_step < (state.max_steps - self._first_step) / 4:
            return None
        # The first steps are slow, so only the latest half count.
        since = max(earlier for earlier in seconds if earlier <= (self._first_step + step) / 2)
        step_seconds = (seconds[step] - seconds[since]) / (step - since)

        left = self._budget - self._clock.total - self._seconds_besides_steps(args, state, step_seconds)
        if left < (least := _LEAST_TRAINING * self._budget - parts["training"]) and least > 0 and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "train.minutes leaves too little for training after start-up and final scoring, so the command will "
                "take longer. Raise it, or use smaller validation and test sets."
            )
        steps = step + max(1, math.floor(max(left, least) / step_seconds))
        is_close = abs(steps - state.max_steps) * step_seconds < _TOLERANCE * self._budget or steps == state.max_steps
        return None if is_close and self._is_measured else steps

    def _seconds_besides_steps(self, args: Any, state: TrainerState, step_seconds: float) -> float:
        """Still to be spent on evaluations, saves and the final scores."""
        scoring, parts = self._plan.scoring, self._clock.parts
        done = sum("eval_loss" in log for log in state.log_history)
        evaluation = parts["evaluation"] / done if done and parts["evaluation"] else scoring.evaluation * step_seconds
        saving = parts["saving"] * (state.max_steps - state.global_step) / state.global_step
        # Converting the model for the final scores takes about as long as loading it did.
        return self._evaluations_left(args, state) * evaluation + saving + parts["model"] + scoring.final * step_seconds

    def _evaluations_left(self, args: Any, state: TrainerState) -> int:
        """Before the last step."""
        if args.eval_strategy == "no":
            return 0
        step, last = state.global_step, state.max_steps - 1
        interval = args.eval_steps if args.eval_strategy == "steps" else self._plan.batches.updates_per_epoch
        if interval < 1:
            return self._schedule.marks_passed(last, interval) - self._schedule.marks_passed(step, interval)
        return int(last // interval - step // interval)
