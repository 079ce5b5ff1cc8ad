"""One training run, from a config to a folder with the best model and its scores."""

import json
import logging
import os
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, set_seed
from transformers.utils.logging import disable_progress_bar

from graftmt.config import Config
from graftmt.config.loading import to_yaml
from graftmt.model.assembly import check_model
from graftmt.reports.run import write_run_report
from graftmt.scoring.metrics import check_metrics
from graftmt.tokenization.loading import load_tokenizers
from graftmt.tokenization.prepare import prepare_corpus
from graftmt.training.arguments import best_metric, checked_trainer_keys
from graftmt.training.checkpointing import Checkpointing
from graftmt.training.hardware import detect_hardware
from graftmt.training.plan import plan_run
from graftmt.training.progress import ProgressBar
from graftmt.training.results import append_samples, score_final
from graftmt.training.setup import build_trainer
from graftmt.training.tracking import Tracker, new_run_id, track
from graftmt.training.trials import as_trial

logger = logging.getLogger(__name__)


def train(config: Config, overwrite: bool = False, callbacks: Sequence[TrainerCallback] = ()) -> dict[str, Any] | None:
    """The run's results, in the main process."""
    config = as_trial(config)
    checked_trainer_keys(config.train)
    check_metrics(config.train.metrics, config.data.target_lang)
    best_metric(config.train)
    check_model(config.model)
    hardware = detect_hardware(config.train)
    set_seed(config.train.seed)
    disable_progress_bar()

    tokenizers = load_tokenizers(config)
    corpus = prepare_corpus(config.data, tokenizers)
    plan = plan_run(config, corpus, tokenizers, hardware)
    config, folder = plan.config, Path(config.train.output_dir)
    if hardware.rank == 0:
        corpus.save_to_run(folder)
        (folder / "config.yaml").write_text(
            to_yaml(config.model_dump(mode="json", exclude={"train": {"hub_token"}})), encoding="utf-8"
        )

    progress = ProgressBar(hidden=hardware.rank > 0 or bool(config.train.trainer_keys.get("disable_tqdm")))
    with track(config, folder, new_run_id()) as tracker:
        callbacks = [progress, tracker, Checkpointing(config.train.early_stopping_patience), *callbacks]
        trainer = build_trainer(plan, corpus, tokenizers, hardware, callbacks)
        if hardware.rank == 0:
            trainer.on_samples = partial(_keep_samples, folder, tracker)
        try:
            trainer.train()
        finally:
            progress.close()
        if hardware.rank > 0:
            return None
        trainer.save_state()
        state, stopwatch = trainer.state, trainer.stopwatch
        del trainer
        best_step = state.best_global_step or state.global_step
        shutil.copytree(
            folder / f"checkpoint-{best_step}",
            folder / "final",
            copy_function=os.link,
            ignore=shutil.ignore_patterns("*.pt", "*.pth", "*.bin", "trainer_state.json"),
        )
        held_out = {**corpus.validation, **({"test": corpus.test} if corpus.test and config.train.score_test else {})}
        results = {
            "train_seconds": stopwatch.seconds,
            "steps": state.global_step,
            "epochs": state.epoch,
            "pairs_per_second": stopwatch.pairs / stopwatch.seconds,
            "best_step": best_step,
            "metric": best_metric(config.train),
            "best_score": state.best_metric,
            "data": corpus.counts,
            **score_final(folder, held_out, config, "cpu" if hardware.device.type == "cpu" else "auto"),
        }
        (folder / "results.json").write_text(json.dumps(results, indent=2, ensure_ascii=False), encoding="utf-8")
        tracker.log_results(results)
    write_run_report(folder)
    return {**results, "folder": str(folder)}


def _keep_samples(folder: Path, tracker: Tracker, step: int, samples: list[dict[str, str]]) -> None:
    append_samples(folder, step, samples)
    tracker.log_samples(step, samples)
