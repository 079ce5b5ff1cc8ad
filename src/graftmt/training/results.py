"""What a finished run leaves behind: its best model, and that model's scores."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from accelerate.utils.memory import clear_device_cache
from transformers import TrainerState

from graftmt.config import Config
from graftmt.corpus.splits import TextPairs
from graftmt.decoding.evaluation import Scorer
from graftmt.decoding.translator import Translator
from graftmt.files import read_json, write_json, write_text
from graftmt.progress import activity
from graftmt.reports.run import write_run_report
from graftmt.tokenization.prepare import PreparedCorpus
from graftmt.training.arguments import best_metric
from graftmt.training.checkpointing import rotate
from graftmt.training.clock import Clock
from graftmt.training.folder import REPORT, RESULTS, STATE, RunFolder
from graftmt.training.hardware import Hardware
from graftmt.training.plan import scored_sets
from graftmt.training.progress import report_evaluation
from graftmt.training.ranking import Ranking, step_of
from graftmt.training.stopwatch import keep_seconds
from graftmt.training.tracking import Tracker
from graftmt.training.validation import Validated, Validator, sample_of, samples_to_show

logger = logging.getLogger(__name__)

SOURCE_CHECK_PAIRS = 64
# A model that reads its source does far worse than this with the wrong one.
MIN_SHUFFLED_LOSS_RATIO = 1.1


def finish_run(
    folder: RunFolder, config: Config, corpus: PreparedCorpus, hardware: Hardware, tracker: Tracker, clock: Clock
) -> dict[str, Any]:
    """Works from the checkpoints alone, so a job that is killed here loses no step."""
    # CTranslate2 cannot use the memory that torch holds on to after training.
    clear_device_cache()
    last = folder.checkpoints()[-1]
    state = TrainerState.load_from_json(last / STATE)
    tracker.remember(state.log_history)
    sets = scored_sets(config, corpus)
    device = "cpu" if hardware.device.type == "cpu" else "auto"

    def staged(checkpoint: Path) -> Scorer | None:
        with activity("Copying the model"):
            copy = folder.stage(checkpoint)
        return Scorer(Translator.load(copy, device=device)) if sets else None

    # The last step is nearly always the best, and then its sample is a part of the final scores.
    scorer, evaluated = None, Ranking(config.train, state).scores
    if config.train.trainer_keys["eval_strategy"] != "no" and state.global_step not in evaluated:
        scorer = staged(last)
        assert scorer
        validated = Validator(corpus.validation, scorer.translator.tokenizers, config).score(scorer)
        _log_last_evaluation(validated, state, folder, tracker)
    ranking = Ranking(config.train, state)
    best = ranking.best_of(folder.checkpoints())
    if not (scorer and best == last):
        del scorer
        scorer = staged(best)
    scores = _score(scorer, folder, sets, config) if scorer else {"scores": {}, "samples": []}
    # Windows cannot rename a folder whose weights are mapped.
    del scorer
    clock.lap("scoring")

    if ranking.steps:
        ranking.mark_best(state)
        state.best_model_checkpoint = str(best)
    keep_seconds(state, clock)
    for place in (last, folder.path):
        write_json(place / STATE, asdict(state))
    rotate(folder, config.train, state)
    folder.publish()
    clock.lap("saving")
    totals = state.log_history[-1]
    results = {
        "command_seconds": sum(clock.parts.values()),
        "seconds": clock.parts,
        "train_seconds": totals["seconds"],
        "steps": state.global_step,
        "epochs": state.epoch,
        "pairs_per_second": totals["pairs"] / totals["seconds"],
        "best_step": step_of(best),
        "metric": best_metric(config.train),
        "best_score": ranking.scores.get(step_of(best)),
        "data": corpus.counts,
        **scores,
    }
    tracker.log_results(results)
    write_json(folder.path / RESULTS, results)
    return saved_results(folder)


def _log_last_evaluation(validated: Validated, state: TrainerState, folder: RunFolder, tracker: Tracker) -> None:
    totals = {key: state.log_history[-1][key] for key in ("seconds", "pairs", "epoch", "step")}
    state.log_history.append(validated.scores | totals)
    report_evaluation(state.global_step, validated.scores)
    tracker.log(state.log_history[-1], state.global_step)
    keep_samples(folder, tracker, state.global_step, validated.samples)


def keep_samples(folder: RunFolder, tracker: Tracker, step: int, samples: list[dict[str, str]]) -> None:
    folder.append_samples(step, samples)
    tracker.log_samples(step, samples)


def saved_results(folder: RunFolder) -> dict[str, Any]:
    if not (folder.path / REPORT).exists():
        write_run_report(folder.path)
    return {**read_json(folder.path / RESULTS), "folder": str(folder.path)}


def _score(scorer: Scorer, folder: RunFolder, sets: Mapping[str, TextPairs], config: Config) -> dict[str, Any]:
    """Scores the best model through the code behind `graftmt evaluate`, and saves its translations."""
    logger.info("Scoring the best model on %s.", " and ".join(sets))
    evaluations = {name: scorer.evaluate(pairs, config.train.metrics) for name, pairs in sets.items()}
    for name, evaluation in evaluations.items():
        write_text(folder.path / f"translations/{name}.txt", "".join(f"{line}\n" for line in evaluation.translations))
    first = next(iter(sets))
    return {
        "scores": {name: evaluation.scores for name, evaluation in evaluations.items()},
        "source_check": check_source_use(scorer, sets[first]),
        "samples": samples_to_show(sets[first], evaluations[first].translations),
    }


def check_source_use(scorer: Scorer, pairs: TextPairs) -> dict[str, Any]:
    """The loss with the right sources and with the wrong ones. It falls even in a model that ignores its source."""
    sample = sample_of(pairs, SOURCE_CHECK_PAIRS)
    half = len(sample.sources) // 2
    losses = {}
    for name, sources in {
        "loss": sample.sources,
        "shuffled_loss": sample.sources[half:] + sample.sources[:half],
    }.items():
        losses[name] = scorer.mean_loss(sources, sample.references)
    ignored = half > 0 and losses["shuffled_loss"] < MIN_SHUFFLED_LOSS_RATIO * losses["loss"]
    if ignored:
        logger.warning(
            "The model barely uses its source: the loss is %.2f, and %.2f with the sources shuffled. Check that the "
            "pairs line up (graftmt pairs), and train for longer.",
            *losses.values(),
        )
    return {**losses, "source_ignored": ignored}
