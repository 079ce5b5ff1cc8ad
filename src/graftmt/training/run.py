"""One training run, from a config to a folder with the best model and its scores."""

import gc
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from transformers import TrainerCallback, set_seed

from graftmt.config import Config
from graftmt.errors import UserError
from graftmt.tokenization.pair import Tokenizers
from graftmt.training.checkpointing import Checkpointing
from graftmt.training.false_alarms import silence_false_alarms
from graftmt.training.faults import DivergenceCheck, faults_explained
from graftmt.training.folder import RECORD, RunFolder
from graftmt.training.hardware import detect_hardware
from graftmt.training.inputs import check_settings, prepare_inputs
from graftmt.training.interruption import Interrupted, Signals
from graftmt.training.memory import freed_memory_kept
from graftmt.training.plan import Plan, plan_run
from graftmt.training.processes import Processes
from graftmt.training.progress import ProgressBar
from graftmt.training.record import describe_run
from graftmt.training.results import finish_run, saved_results
from graftmt.training.resuming import Start, find_start, open_run, run_to_resume
from graftmt.training.setup import build_trainer
from graftmt.training.tracking import Tracker, new_run_id, track
from graftmt.training.trainer import GraftTrainer
from graftmt.training.trials import as_trial


def train(config: Config, overwrite: bool = False, callbacks: Sequence[TrainerCallback] = ()) -> dict[str, Any] | None:
    """Starts, resumes or extends the run in `train.output_dir`. Returns its results, in the main process."""
    config = as_trial(config)
    check_settings(config)
    hardware = detect_hardware(config.train)
    silence_false_alarms()

    with Processes(hardware) as processes, RunFolder(config.train.output_dir) as folder:
        earlier = processes.from_main(partial(run_to_resume, folder, overwrite))
        tokenizers, corpus = processes.main_first(partial(prepare_inputs, config))
        set_seed(config.train.seed)
        plan = plan_run(earlier.pin(config) if earlier else config, corpus, tokenizers, hardware)
        plan = _with_length_limits(plan, tokenizers)
        record = describe_run(new_run_id(), config, plan, corpus, hardware)
        start = processes.from_main(partial(find_start, folder, earlier, record, plan))
        if start.is_finished:
            return saved_results(folder) if processes.is_main else None

        with faults_explained(folder, plan.config.train):
            # An earlier run is deleted only once its successor is known to start.
            trainer = None
            if start.has_steps_left:
                trainer = build_trainer(plan, corpus, tokenizers, hardware, resume_from=start.checkpoint)
            processes.from_main(
                partial(open_run, folder, start, plan.config, corpus, fp16=hardware.dtype == torch.float16)
            )
            _check_shared(folder, processes, same_data=record.data == start.record.data)
            with track(plan.config, folder.path, start.record.run_id) as tracker:
                with freed_memory_kept():
                    if trainer:
                        _take_steps(trainer, plan, start, folder, processes, tracker, callbacks)
                    # Scoring loads a model of its own, and the Trainer's parts refer to each other.
                    del trainer
                    gc.collect()
                return finish_run(folder, plan.config, corpus, hardware, tracker) if processes.is_main else None


def _take_steps(
    trainer: GraftTrainer,
    plan: Plan,
    start: Start,
    folder: RunFolder,
    processes: Processes,
    tracker: Tracker,
    callbacks: Sequence[TrainerCallback],
) -> None:
    settings = plan.config.train
    hidden = not processes.is_main or bool(settings.trainer_keys.get("disable_tqdm"))
    if processes.is_main:
        trainer.on_samples = partial(_keep_samples, folder, tracker)
    with ProgressBar(hidden=hidden) as progress, Signals() as signals:
        checkpointing = Checkpointing(settings, folder, processes, signals)
        for callback in (progress, tracker, *callbacks, DivergenceCheck(folder), checkpointing):
            trainer.add_callback(callback)
        trainer.train(resume_from_checkpoint=start.checkpoint and str(start.checkpoint))
    if signals.received:
        raise Interrupted(signals.received, trainer.state.global_step)


def _keep_samples(folder: RunFolder, tracker: Tracker, step: int, samples: list[dict[str, str]]) -> None:
    folder.append_samples(step, samples)
    tracker.log_samples(step, samples)


def _with_length_limits(plan: Plan, tokenizers: Tokenizers) -> Plan:
    """Default limits may have been lowered to the model's, or inherited from an earlier run."""
    limits = {key: getattr(tokenizers, key) for key in ("max_source_tokens", "max_target_tokens", "overlong")}
    return replace(plan, config=plan.config.model_copy(update={"data": plan.config.data.model_copy(update=limits)}))


def _check_shared(folder: RunFolder, processes: Processes, *, same_data: bool) -> None:
    if any(processes.largest(int(not same_data or not (folder.path / RECORD).is_file()))):
        raise UserError(
            f"The machines do not all see the same {folder.path} and the same data. "
            "Put both on a file system that they share."
        )
