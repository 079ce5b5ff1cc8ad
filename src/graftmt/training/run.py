"""One training run, from a config to a folder with the best model and its scores."""

import gc
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from transformers import TrainerCallback, set_seed

from graftmt.config import Config, TrainConfig
from graftmt.dataset.prepare import PreparedCorpus
from graftmt.errors import Interrupted, UserError
from graftmt.progress import activity
from graftmt.store.runs import is_run
from graftmt.tokenization.pair import Tokenizers
from graftmt.tracking.trials import as_trial
from graftmt.tracking.wandb_runs import new_run_id
from graftmt.training.callbacks.checkpointing import Checkpointing
from graftmt.training.callbacks.divergence import DivergenceCheck
from graftmt.training.callbacks.pacing import Pacer
from graftmt.training.callbacks.progress import TrainingProgress
from graftmt.training.callbacks.signals import Signals
from graftmt.training.callbacks.tracking import Tracker, track
from graftmt.training.faults import faults_explained
from graftmt.training.finishing import finish_run, keep_samples, saved_results
from graftmt.training.hardware.devices import Hardware, detect_hardware
from graftmt.training.hardware.processes import Processes
from graftmt.training.inputs import check_settings, prepare_inputs
from graftmt.training.passes import passes_needed, try_largest_pass
from graftmt.training.planning.costs import estimate_speed
from graftmt.training.planning.plan import Plan, describe, plan_run
from graftmt.training.setup import trainer_for
from graftmt.training.state.clock import Clock
from graftmt.training.state.folder import RunFolder
from graftmt.training.state.record import Record, describe_run
from graftmt.training.state.resuming import Start, find_start, is_requeued, open_run, run_to_resume
from graftmt.training.state.schedule import Schedule
from graftmt.training.trainer import GraftTrainer

logger = logging.getLogger(__name__)


def train(
    config: Config, overwrite: bool = False, callbacks: Sequence[TrainerCallback] = (), started: float | None = None
) -> dict[str, Any] | None:
    """Starts, resumes or extends the run in `train.output_dir`. Returns its results, in the main process.

    `started` is the `time.time` at which the command began, if that was before this call.
    """
    clock = Clock(started)
    config = as_trial(config)
    check_settings(config)
    hardware = detect_hardware(config.train)
    if overwrite and is_requeued():
        logger.warning("This job was requeued, so --overwrite does not apply again.")
        overwrite = False

    with Processes(hardware) as processes, RunFolder(config.train.output_dir) as folder, ExitStack() as patched:
        earlier = processes.from_main(partial(run_to_resume, folder, overwrite))
        clock.lap("start_up")
        tokenizers, corpus = processes.main_first(partial(prepare_inputs, config))
        plan, record, start = _plan_start(
            config, earlier, corpus, tokenizers, hardware, folder, processes, overwrite=overwrite
        )
        if start.is_finished:
            return saved_results(folder) if processes.is_main else None
        if start.record.schedule:
            plan = replace(plan, steps=Schedule(start.record.schedule).steps)
        logger.info("%s", describe(plan, hardware))
        clock.lap("data")
        clock.add(start.seconds)

        # An earlier run is set aside only once its successor is known to start.
        trainer = None
        if start.has_steps_left:
            with faults_explained(folder, plan.config.train), activity("Loading the model"):
                trainer = patched.enter_context(
                    trainer_for(plan, corpus, tokenizers, hardware, clock, resume_from=start.checkpoint)
                )
                plan = _within_memory(plan, config.train, trainer, hardware, processes)

        with faults_explained(folder, plan.config.train):
            if trainer:
                with activity("Trying the largest batch"):
                    try_largest_pass(trainer, hardware)
            clock.lap("model")
            processes.from_main(
                partial(open_run, folder, start, plan.config, corpus, fp16=hardware.dtype == torch.float16)
            )
            _check_shared(folder, processes, same_data=record.data == start.record.data)
            with track(plan.config, folder.path, start.record.run_id) as tracker:
                clock.lap("start_up")
                if trainer:
                    _take_steps(trainer, plan, start, folder, processes, tracker, callbacks)
                # Scoring loads a model of its own.
                patched.close()
                del trainer
                gc.collect()
                if not processes.is_main:
                    return None
                with activity("Scoring"):
                    return finish_run(folder, plan.config, corpus, hardware, tracker, clock)


def _plan_start(
    config: Config,
    earlier: Record | None,
    corpus: PreparedCorpus,
    tokenizers: Tokenizers,
    hardware: Hardware,
    folder: RunFolder,
    processes: Processes,
    *,
    overwrite: bool,
) -> tuple[Plan, Record, Start]:
    """The record is this process's own view of the run, and the start's is the main process's."""
    set_seed(config.train.seed)
    speed = earlier.speed if earlier else None
    if config.train.minutes and not speed:
        speed = processes.from_main(partial(estimate_speed, config.model, tokenizers.target_side.size, hardware))
    pinned = earlier.pin(config) if earlier else config
    try:
        text = earlier.data["mixture"] if earlier else None
        plan = plan_run(pinned, corpus, tokenizers, hardware, speed=speed, is_resumed=bool(earlier), resumed_text=text)
        record = describe_run(new_run_id(), config, plan, corpus, hardware, overwrite=overwrite)
        start = processes.from_main(partial(find_start, folder, earlier, record, plan, overwrite))
    except UserError:
        if not (earlier and overwrite):
            raise
        return _plan_start(config, None, corpus, tokenizers, hardware, folder, processes, overwrite=True)
    if earlier and overwrite:
        logger.info("The same command started this run, so --overwrite does not apply again.")
    return plan, record, start


def _within_memory(
    plan: Plan, asked: TrainConfig, trainer: GraftTrainer, hardware: Hardware, processes: Processes
) -> Plan:
    """On a GPU, divides each step of tokens into as many passes as the card needs, unless the user has."""
    is_ours = asked.max_batch_tokens == asked.gradient_accumulation_steps == "auto"
    if not (hardware.memory_gb and plan.batches.size.tokens and is_ours):
        return plan
    (passes,) = processes.largest(passes_needed(trainer, hardware))
    if passes > 1:
        logger.info("Each step takes %d passes, to fit in %.0f GB.", passes, hardware.memory_gb)
    trainer.args.gradient_accumulation_steps = passes
    return plan.divided(passes)


def _take_steps(
    trainer: GraftTrainer,
    plan: Plan,
    start: Start,
    folder: RunFolder,
    processes: Processes,
    tracker: Tracker,
    callbacks: Sequence[TrainerCallback],
) -> None:
    settings, clock = plan.config.train, trainer.stopwatch.clock
    if processes.is_main:
        trainer.on_samples = partial(keep_samples, folder, tracker)
    if settings.minutes:
        # The schedule revises the record's own list.
        trainer.schedule = Schedule(start.record.schedule)
        record = partial(folder.update_record, schedule=start.record.schedule)
        trainer.add_callback(Pacer(plan, trainer.schedule, clock, processes, record))
    with activity("Training") as training, Signals() as signals:
        checkpointing = Checkpointing(settings, folder, processes, signals, clock)
        for callback in (TrainingProgress(training), tracker, *callbacks, DivergenceCheck(folder), checkpointing):
            trainer.add_callback(callback)
        trainer.train(resume_from_checkpoint=start.checkpoint and str(start.checkpoint))
    if signals.received:
        raise Interrupted(signals.received, trainer.state.global_step)


def _check_shared(folder: RunFolder, processes: Processes, *, same_data: bool) -> None:
    if any(processes.largest(int(not same_data or not is_run(folder.path)))):
        raise UserError(
            f"The machines do not all see the same {folder.path} and the same data. "
            "Put both on a file system that they share."
        )
