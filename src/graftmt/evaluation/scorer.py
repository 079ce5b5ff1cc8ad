"""A checkpoint's scores on held-out pairs: the code behind both `graftmt evaluate` and a run's results."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graftmt.config import Config
from graftmt.corpus.splits import TextPairs
from graftmt.decoding.ctranslate.engine import is_converted
from graftmt.decoding.translator import Translator
from graftmt.errors import UserError
from graftmt.progress import activity
from graftmt.scoring.metrics import DEFAULT_METRICS, check_metrics, score_corpus
from graftmt.store.runs import find_checkpoint

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Any]
    """The metrics, their signatures, the length ratio and the loss. None of them depends on timing."""
    translations: list[str]
    sentences_per_second: float
    """Of translating alone, without loading or converting the model."""


class Scorer:
    """One model on held-out pairs, which may overlap. No sentence is translated twice."""

    def __init__(self, translator: Translator) -> None:
        self.translator = translator
        self._translations: dict[str, str] = {}
        self._losses: dict[tuple[tuple[str, ...], ...], tuple[float, int]] = {}

    def translate(self, sources: Sequence[str]) -> list[str]:
        # A blank stands in for what is known, so that warnings give the right line numbers.
        lines = ["" if source in self._translations else source for source in sources]
        with activity("Translating", len(set(lines) - {""})):
            self._translations = dict(zip(sources, self.translator.translate(lines), strict=True)) | self._translations
        return [self._translations[source] for source in sources]

    def loss(self, sources: Sequence[str], references: Sequence[str]) -> tuple[float, int]:
        if (key := (tuple(sources), tuple(references))) not in self._losses:
            with activity("Measuring the loss", len(sources)):
                self._losses[key] = self.translator.loss(sources, references)
        return self._losses[key]

    def mean_loss(self, sources: Sequence[str], references: Sequence[str]) -> float:
        total, tokens = self.loss(sources, references)
        return total / max(tokens, 1)

    def evaluate(self, pairs: TextPairs, metrics: Sequence[str], loss: bool = True) -> Evaluation:
        start = time.perf_counter()
        translations = self.translate(pairs.sources)
        speed = len(translations) / (time.perf_counter() - start)
        scores = score_corpus(translations, [pairs.references], self.translator.tokenizers.target_lang or "", metrics)
        if loss:
            scores["loss"] = self.mean_loss(pairs.sources, pairs.references)
        return Evaluation(scores, translations, speed)


def evaluate_checkpoint(
    checkpoint: str | Path,
    sets: Mapping[str, TextPairs],
    config: Config | None = None,
    metrics: Sequence[str] = DEFAULT_METRICS,
    loss: bool = True,
    *,
    device: str = "auto",
    engine: str = "auto",
    quantization: str | None = None,
) -> dict[str, Evaluation]:
    folder = find_checkpoint(str(checkpoint))
    scorer = Scorer(Translator.load(folder, config, device=device, engine=engine, quantization=quantization))
    if not (target_lang := scorer.translator.tokenizers.target_lang):
        raise UserError(f"{checkpoint} does not record its target language, which scoring needs. Set data.target_lang.")
    check_metrics(metrics, target_lang)
    if loss and is_converted(folder):
        logger.info("%s is an export, so it has no loss.", checkpoint)
        loss = False
    evaluations = {name: scorer.evaluate(pairs, metrics, loss and not quantization) for name, pairs in sets.items()}
    if loss and quantization:
        # The loss is that of the checkpoint's own weights. One copy is freed before the other loads.
        del scorer
        scorer = Scorer(Translator.load(folder, config, device=device, engine="transformers"))
        for name, pairs in sets.items():
            evaluations[name].scores["loss"] = scorer.mean_loss(pairs.sources, pairs.references)
    return evaluations
