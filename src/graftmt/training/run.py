"""One training run, from a config to a folder with the best model and its scores."""

import gc
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from transformers import TrainerCallback

from graftmt.config import Config
from graftmt.errors import Interrupted
from graftmt.progress import activity
from graftmt.tracking.trials import as_trial
from graftmt.training.callbacks.checkpointing import Checkpointing
from graftmt.training.callbacks.divergence import DivergenceCheck
from graftmt.training.callbacks.pacing import Pacer
from graftmt.training.callbacks.progress import TrainingProgress
from graftmt.training.callbacks.signals import Signals
from graftmt.training.callbacks.tracking import Tracker, track
from graftmt.training.faults import faults_explained
from graftmt.training.finishing import finish_run, keep_samples, saved_results
from graftmt.training.inputs import check_settings, prepare_inputs
from graftmt.training.job import Job, start_job
from graftmt.training.passes import fit_in_memory
from graftmt.training.planning.plan import Plan, describe
from graftmt.training.results import Results
from graftmt.training.setup import trainer_for
from graftmt.training.starting import open_folder, plan_start, run_to_resume
from graftmt.training.state.resuming import Start
from graftmt.training.state.schedule import Schedule
from graftmt.training.trainer import GraftTrainer

logger = logging.getLogger(__name__)


def run(config: Config, overwrite: bool, callbacks: Sequence[TrainerCallback], started: float | None) -> Results:
    """Starts, resumes or extends the run in `train.output_dir`."""
    config = as_trial(config)
    check_settings(config)
    with start_job(config.train, overwrite, started) as job:
        earlier = run_to_resume(job)
        tokenizers, corpus = job.processes.main_first(partial(prepare_inputs, config))
        plan, start = plan_start(job, config, tokenizers, corpus, earlier)
        if not start.is_finished:
            logger.info("%s", describe(plan))
            with faults_explained(job.folder, plan):
                _train_and_score(job, plan, start, callbacks)
        return job.processes.from_main(partial(saved_results, job.folder))


def _train_and_score(job: Job, plan: Plan, start: Start, callbacks: Sequence[TrainerCallback]) -> None:
    with ExitStack() as training:
        if start.has_steps_left:
            with activity("Loading the model"):
                trainer = training.enter_context(trainer_for(plan, job.clock, start.checkpoint))
            fit_in_memory(trainer, plan, job.processes)
        # An earlier run is set aside only now that its successor is known to start.
        open_folder(job, plan, start)
        with track(plan.settings, job.folder.path, start.record.run_id) as tracker:
            job.clock.lap("start_up")
            if start.has_steps_left:
                _take_steps(job, plan, start, trainer, tracker, callbacks)
                # Scoring loads a model of its own, and the Trainer's parts refer to each other.
                training.close()
                del trainer
                gc.collect()
            if job.processes.is_main:
                with activity("Scoring"):
                    finish_run(job, plan, tracker)


def _take_steps(
    job: Job, plan: Plan, start: Start, trainer: GraftTrainer, tracker: Tracker, callbacks: Sequence[TrainerCallback]
) -> None:
    if job.processes.is_main:
        trainer.on_samples = partial(keep_samples, job.folder, tracker)
    if plan.settings.train.minutes:
        trainer.schedule = Schedule(start.record.schedule)
        trainer.add_callback(Pacer(job, plan, trainer.schedule))
    with activity("Training") as training, Signals() as signals:
        checkpointing = Checkpointing(job, plan.settings.train, signals)
        for callback in (TrainingProgress(training), tracker, *callbacks, DivergenceCheck(job.folder), checkpointing):
            trainer.add_callback(callback)
        trainer.train(resume_from_checkpoint=start.checkpoint and str(start.checkpoint))
    if signals.received:
        raise Interrupted(signals.received, trainer.state.global_step)
