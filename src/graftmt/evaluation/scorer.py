"""A checkpoint's scores on held-out pairs: the code behind both `graftmt evaluate` and a run's results."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graftmt.config import Config
from graftmt.corpus.splits import TextPairs
from graftmt.decoding.ctranslate.engine import is_converted
from graftmt.decoding.results import Line
from graftmt.decoding.translator import Translator
from graftmt.evaluation.faithfulness import faithfulness
from graftmt.progress import activity
from graftmt.scoring.metrics import score_corpus

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Any]
    """The metrics, their signatures, the length ratio, the loss and the faithfulness. None depends on timing."""
    translations: list[str]
    sentences_per_second: float
    """Of translating alone, without loading or converting the model."""


class Scorer:
    """One model on held-out pairs, which may overlap. No sentence is translated twice."""

    def __init__(self, translator: Translator, *, confidence: bool = True) -> None:
        self.translator, self._confidence = translator, confidence
        self._lines: dict[str, Line] = {}
        self._losses: dict[tuple[tuple[str, ...], ...], tuple[float, int]] = {}

    def translate(self, sources: Sequence[str]) -> list[str]:
        new = [source for source in dict.fromkeys(sources) if source not in self._lines]
        with activity("Translating", len(new)):
            self._lines |= zip(new, self.translator.translate_in_detail(new, confidence=self._confidence), strict=True)
        return [self._lines[source].text for source in sources]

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
        scores |= faithfulness(pairs.sources, [self._lines[source] for source in pairs.sources])
        if loss:
            scores["loss"] = self.mean_loss(pairs.sources, pairs.references)
        return Evaluation(scores, translations, speed)


def evaluate_checkpoint(folder: Path, pairs: TextPairs, config: Config, loss: bool, **engine: Any) -> Evaluation:
    """Its translations, its speed and its loss. `engine` goes to `Translator.load`."""
    if loss and is_converted(folder):
        logger.info("%s is an export, so it has no loss.", folder)
        loss = False
    rounded = engine["quantization"]
    evaluation = Scorer(Translator.load(folder, config, **engine)).evaluate(pairs, (), loss and not rounded)
    if loss and rounded:
        # The loss is that of the checkpoint's own weights.
        exact = Scorer(Translator.load(folder, config, device=engine["device"], engine="transformers"))
        evaluation.scores["loss"] = exact.mean_loss(pairs.sources, pairs.references)
    return evaluation
