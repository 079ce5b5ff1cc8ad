"""What a finished run leaves behind: its best model, and that model's scores."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accelerate.utils.memory import clear_device_cache
from transformers import TrainerState

from graftmt.config import Config
from graftmt.corpus.splits import TextPairs
from graftmt.decoding.evaluation import evaluate_checkpoint
from graftmt.decoding.teacher_forcing import teacher_forced_loss
from graftmt.files import read_json, write_json, write_text
from graftmt.model.checkpoints import load_model
from graftmt.reports.run import write_run_report
from graftmt.tokenization.pair import Tokenizers
from graftmt.tokenization.prepare import PreparedCorpus
from graftmt.training.arguments import best_metric
from graftmt.training.folder import FINAL, REPORT, RESULTS, STATE, RunFolder
from graftmt.training.hardware import Hardware
from graftmt.training.ranking import Ranking, step_of
from graftmt.training.tracking import Tracker
from graftmt.training.validation import sample_of, samples_to_show

logger = logging.getLogger(__name__)

SOURCE_CHECK_PAIRS = 64
# A model that reads its source does far worse than this with the wrong one.
MIN_SHUFFLED_LOSS_RATIO = 1.1


def finish_run(
    folder: RunFolder, config: Config, corpus: PreparedCorpus, hardware: Hardware, tracker: Tracker
) -> dict[str, Any]:
    """Works from the checkpoints alone, so a job that is killed here loses no step."""
    checkpoints = folder.checkpoints()
    state = TrainerState.load_from_json(checkpoints[-1] / STATE)
    ranking = Ranking(config.train, state)
    best = ranking.best_of(checkpoints)
    folder.publish(best)
    write_text(folder.path / STATE, (checkpoints[-1] / STATE).read_text(encoding="utf-8"))

    sets = {**corpus.validation, **({"test": corpus.test} if corpus.test and config.train.score_test else {})}
    clock = state.log_history[-1]
    results = {
        "train_seconds": clock["seconds"],
        "steps": state.global_step,
        "epochs": state.epoch,
        "pairs_per_second": clock["pairs"] / clock["seconds"],
        "best_step": step_of(best),
        "metric": best_metric(config.train),
        "best_score": ranking.scores.get(step_of(best)),
        "data": corpus.counts,
        **_score_final(folder, sets, config, hardware),
    }
    tracker.log_results(results)
    write_json(folder.path / RESULTS, results)
    return saved_results(folder)


def saved_results(folder: RunFolder) -> dict[str, Any]:
    if not (folder.path / REPORT).exists():
        write_run_report(folder.path)
    return {**read_json(folder.path / RESULTS), "folder": str(folder.path)}


def _score_final(
    folder: RunFolder, sets: Mapping[str, TextPairs], config: Config, hardware: Hardware
) -> dict[str, Any]:
    """Scores `final/` through the code behind `graftmt evaluate`, and saves its translations."""
    if not sets:
        return {"scores": {}, "samples": []}
    logger.info("Scoring the best model on %s.", " and ".join(sets))
    # CTranslate2 cannot use the memory that torch holds on to after training.
    clear_device_cache()
    final, device = folder.path / FINAL, "cpu" if hardware.device.type == "cpu" else "auto"
    evaluations = evaluate_checkpoint(final, sets, metrics=config.train.metrics, device=device)
    for name, evaluation in evaluations.items():
        write_text(folder.path / f"translations/{name}.txt", "".join(f"{line}\n" for line in evaluation.translations))
    first = next(iter(sets))
    return {
        "scores": {name: evaluation.scores for name, evaluation in evaluations.items()},
        "source_check": check_source_use(final, sets[first]),
        "samples": samples_to_show(sets[first], evaluations[first].translations),
    }


def check_source_use(checkpoint: Path, pairs: TextPairs) -> dict[str, Any]:
    """The loss with the right sources and with the wrong ones. It falls even in a model that ignores its source."""
    tokenizers = Tokenizers.load(checkpoint)
    model = load_model(checkpoint, tokenizers)
    sample = sample_of(pairs, SOURCE_CHECK_PAIRS)
    half = len(sample.sources) // 2
    losses = {}
    for name, sources in {
        "loss": sample.sources,
        "shuffled_loss": sample.sources[half:] + sample.sources[:half],
    }.items():
        total, tokens = teacher_forced_loss(model, tokenizers, sources, sample.references)
        losses[name] = total / max(tokens, 1)
    ignored = half > 0 and losses["shuffled_loss"] < MIN_SHUFFLED_LOSS_RATIO * losses["loss"]
    if ignored:
        logger.warning(
            "The model barely uses its source: the loss is %.2f, and %.2f with the sources shuffled. Check that the "
            "pairs line up (graftmt pairs), and train for longer.",
            *losses.values(),
        )
    return {**losses, "source_ignored": ignored}
