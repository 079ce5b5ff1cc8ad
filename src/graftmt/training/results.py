"""What a finished run leaves behind: its best model, and that model's scores."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graftmt.config import Config
from graftmt.corpus.splits import TextPairs
from graftmt.decoding.evaluation import evaluate_checkpoint
from graftmt.decoding.teacher_forcing import teacher_forced_loss
from graftmt.model.checkpoints import load_model
from graftmt.tokenization.pair import Tokenizers
from graftmt.training.validation import sample_of, samples_to_show

logger = logging.getLogger(__name__)

SOURCE_CHECK_PAIRS = 64
# A model that reads its source does far worse than this with the wrong one.
MIN_SHUFFLED_LOSS_RATIO = 1.1


def score_final(folder: Path, sets: Mapping[str, TextPairs], config: Config, device: str) -> dict[str, Any]:
    """Scores `final/` through the code behind `graftmt evaluate`, and saves its translations."""
    if not sets:
        return {"scores": {}, "samples": []}
    logger.info("Scoring the best model on %s.", " and ".join(sets))
    evaluations = evaluate_checkpoint(folder / "final", sets, metrics=config.train.metrics, device=device)
    (folder / "translations").mkdir(exist_ok=True)
    for name, evaluation in evaluations.items():
        lines = "".join(f"{line}\n" for line in evaluation.translations)
        (folder / "translations" / f"{name}.txt").write_text(lines, encoding="utf-8")
    first = next(iter(sets))
    return {
        "scores": {name: evaluation.scores for name, evaluation in evaluations.items()},
        "source_check": check_source_use(folder / "final", sets[first]),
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


def append_samples(folder: Path, step: int, samples: list[dict[str, str]]) -> None:
    with (folder / "samples.jsonl").open("a", encoding="utf-8") as file:
        file.writelines(json.dumps({"step": step, **sample}, ensure_ascii=False) + "\n" for sample in samples)
