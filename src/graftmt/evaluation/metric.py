"""The scorer as an `evaluate` metric. `evaluate.load("sacrebleu")` would need the hub."""

import tempfile
from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from graftmt.scoring.metrics import DEFAULT_METRICS, score_corpus


class TranslationMetric(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="BLEU, chrF, TER and ROUGE, with the tokenizer that suits the target language.",
            citation="",
            inputs_description="predictions and references: one string for each sentence. Also target_lang, metrics.",
            features=datasets.Features({"predictions": text, "references": text}),
        )

    def _compute(
        self, predictions: list[str], references: list[str], target_lang: str, metrics: Sequence[str] = DEFAULT_METRICS
    ) -> dict[str, Any]:
        return score_corpus(predictions, [references], target_lang, metrics)


def compute_scores(
    hypotheses: list[str], references: list[str], target_lang: str, metrics: Sequence[str] = DEFAULT_METRICS
) -> dict[str, Any]:
    # By default jobs queue for one file in the user's cache, which may also be read-only.
    with tempfile.TemporaryDirectory() as folder:
        metric = TranslationMetric(keep_in_memory=True, cache_dir=folder)
        return metric.compute(predictions=hypotheses, references=references, target_lang=target_lang, metrics=metrics)
