"""What a finished run leaves behind: its best model, and that model's scores."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from accelerate.utils.memory import clear_device_cache
from transformers import TrainerState

from graftmt.config.resolved import RunSettings
from graftmt.corpus.splits import TextPairs, sample_of
from graftmt.decoding.translator import Translator
from graftmt.errors import UserError
from graftmt.evaluation.adaptation import before_and_after, earlier_sets, is_adapting
from graftmt.evaluation.scorer import Scorer
from graftmt.model.checkpoints import load_model
from graftmt.model.weights import quietly
from graftmt.progress import activity
from graftmt.reports.card import model_card, pretrained_parts
from graftmt.reports.run import write_run_report
from graftmt.scoring.metrics import refuse_long_lines
from graftmt.store.files import json_text, read_json
from graftmt.store.hub import RUN_RECORD, is_partial
from graftmt.store.model_files import share_weights
from graftmt.store.runs import STATE, number_of
from graftmt.training.arguments import best_metric
from graftmt.training.callbacks.checkpointing import rotate, save_state
from graftmt.training.callbacks.divergence import refuse_diverged_model
from graftmt.training.callbacks.progress import report_evaluation
from graftmt.training.callbacks.tracking import Tracker
from graftmt.training.job import Job
from graftmt.training.planning.plan import Plan, scored_sets
from graftmt.training.results import Results
from graftmt.training.state.folder import RunFolder
from graftmt.training.state.ownership import REPORT, RESULTS, translations_name
from graftmt.training.state.ranking import Ranking
from graftmt.training.validation import Validated, Validator, samples_to_show

logger = logging.getLogger(__name__)

SOURCE_CHECK_PAIRS = 64
# A model that reads its source does far worse than this with the wrong one.
MIN_SHUFFLED_LOSS_RATIO = 1.1


def finish_run(job: Job, plan: Plan, tracker: Tracker) -> None:
    """Works from the checkpoints alone, so a job that is killed here loses no step, and no earlier result."""
    folder, clock, config, corpus = job.folder, job.clock, plan.settings, plan.corpus
    # CTranslate2 cannot use the memory that torch holds on to after training.
    clear_device_cache()
    last = folder.checkpoints()[-1]
    state = TrainerState.load_from_json(last / STATE)
    tracker.remember(state.log_history)
    sets = scored_sets(config, corpus)
    device = "cpu" if job.hardware.device.type == "cpu" else "auto"

    def staged(checkpoint: Path) -> Scorer | None:
        with activity("Copying the model"):
            copy = folder.stage(checkpoint)
            if is_partial(checkpoint):
                with quietly():
                    load_model(checkpoint).save_pretrained(copy)
            share_weights(copy)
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
    scores, translations = _score(scorer, sets, config, device) if scorer else ({"scores": {}, "samples": []}, {})
    # Windows cannot rename a folder whose weights are mapped.
    del scorer
    clock.lap("scoring")

    reads_its_source = bool(sets) and not scores["source_check"]["source_ignored"]
    refuse_diverged_model(state, number_of(best), reads_its_source=reads_its_source)
    clock.save_in(state)
    save_state(last, folder, config.train, state)
    # By default, a checkpoint that is neither the best nor the newest is kept only in case of a fault.
    rotate(folder, config.train, state, limit=None if plan.has_save_limit else 1)
    clock.lap("saving")
    totals = state.log_history[-1]
    results = {
        "command_seconds": sum(clock.parts.values()),
        "seconds": clock.parts,
        "train_seconds": totals["seconds"],
        "steps": state.global_step,
        "epochs": state.epoch,
        "pairs_per_second": totals["pairs"] / totals["seconds"],
        "best_step": number_of(best),
        "metric": best_metric(config.train),
        "best_score": ranking.scores.get(number_of(best)),
        "data": corpus.counts,
        "revisions": read_json(folder.path / RUN_RECORD)["revisions"],
        **scores,
    }
    starts = [config.model.checkpoint] if config.model.checkpoint else [config.model.encoder, config.model.decoder]
    card = model_card(best, plan.tokenizers, pretrained_parts(starts), scores["scores"])
    texts = {STATE: f"{json_text(asdict(state))}\n", **translations, RESULTS: f"{json_text(results)}\n"}
    folder.publish(texts, card)
    tracker.log_results(results)
    write_run_report(folder.path)
    folder.mark_finished()


def _log_last_evaluation(validated: Validated, state: TrainerState, folder: RunFolder, tracker: Tracker) -> None:
    totals = {key: state.log_history[-1][key] for key in ("seconds", "pairs", "epoch", "step")}
    state.log_history.append(validated.scores | totals)
    report_evaluation(state.global_step, validated.scores)
    tracker.log(state.log_history[-1], state.global_step)
    keep_samples(folder, tracker, state.global_step, validated.samples)


def keep_samples(folder: RunFolder, tracker: Tracker, step: int, samples: list[dict[str, str]]) -> None:
    folder.append_samples(step, samples)
    tracker.log_samples(step, samples)


def saved_results(folder: RunFolder) -> Results:
    if not (folder.path / REPORT).exists():
        write_run_report(folder.path)
    return Results(folder=folder.path, **read_json(folder.path / RESULTS))


def _score(
    scorer: Scorer, sets: Mapping[str, TextPairs], config: RunSettings, device: str
) -> tuple[dict[str, Any], dict[str, str]]:
    """The best model's scores, from the code behind `graftmt evaluate`, and its translations as files' texts."""
    logger.info("Scoring the best model on %s.", " and ".join(sets))
    evaluations = {
        name: scorer.evaluate(pairs, _metrics_that_take(scorer.translate(pairs.sources), name, config.train.metrics))
        for name, pairs in sets.items()
    }
    first = next(iter(sets))
    scores = {
        "scores": {name: evaluation.scores for name, evaluation in evaluations.items()},
        "source_check": check_source_use(scorer, sets[first]),
        "samples": samples_to_show(sets[first], evaluations[first].translations),
    }
    if is_adapting(config):
        earlier = earlier_sets(config)
        after = evaluations | {name: scorer.evaluate(pairs, (), loss=False) for name, pairs in earlier.items()}
        scores["adaptation"] = before_and_after(config, {**sets, **earlier}, after, device)
    return scores, {
        translations_name(name): "".join(f"{line}\n" for line in evaluation.translations)
        for name, evaluation in evaluations.items()
    }


def _metrics_that_take(translations: list[str], set_name: str, metrics: list[str]) -> list[str]:
    """The references were checked at the start. What the model writes could not be, and must not cost the run."""
    usable = []
    for metric in metrics:
        try:
            refuse_long_lines(translations, [metric])
        except UserError:
            logger.warning("A translation of the %s set is too long for %s, which is left out.", set_name, metric)
        else:
            usable.append(metric)
    return usable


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
            "pairs line up (graftmt pairs FILE --source-lang=%s --target-lang=%s), and train for longer or at a lower "
            "rate.",
            *losses.values(),
            scorer.translator.tokenizers.source_lang,
            scorer.translator.tokenizers.target_lang,
        )
    return {**losses, "source_ignored": ignored}
