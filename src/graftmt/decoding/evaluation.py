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
from graftmt.decoding.loading import torch_device
from graftmt.decoding.translator import Translator
from graftmt.errors import UserError
from graftmt.model.checkpoints import load_model
from graftmt.scoring.metrics import DEFAULT_METRICS, check_metrics, score_corpus
from graftmt.tokenization.pair import Tokenizers
from graftmt.tokenization.runs import find_checkpoint

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Any]
    """The metrics, their signatures, the length ratio and the loss. None of them depends on timing."""
    translations: list[str]
    sentences_per_second: float
    """Of translating alone, without loading or converting the model."""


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
    translator = Translator.load(folder, config, device=device, engine=engine, quantization=quantization)
    tokenizers = translator.tokenizers
    if not (target_lang := tokenizers.target_lang):
        raise UserError(f"{checkpoint} does not record its target language, which scoring needs. Set data.target_lang.")
    check_metrics(metrics, target_lang)
    evaluations = {name: _translate_and_score(translator, pairs, target_lang, metrics) for name, pairs in sets.items()}
    # Free one copy of the weights before loading the other.
    del translator
    if loss and is_converted(folder):
        logger.info("%s is an export, so it has no loss.", checkpoint)
    elif loss:
        for name, value in _losses(folder, tokenizers, sets, device).items():
            evaluations[name].scores["loss"] = value
    return evaluations


def _translate_and_score(
    translator: Translator, pairs: TextPairs, target_lang: str, metrics: Sequence[str]
) -> Evaluation:
    start = time.perf_counter()
    translations = translator.translate(pairs.sources)
    speed = len(translations) / (time.perf_counter() - start)
    scores = score_corpus(translations, [pairs.references], target_lang, metrics)
    return Evaluation(scores, translations, speed)


def _losses(folder: Path, tokenizers: Tokenizers, sets: Mapping[str, TextPairs], device: str) -> dict[str, float]:
    # Translating on CTranslate2 needs no torch, whose import takes seconds.
    from graftmt.decoding.teacher_forcing import teacher_forced_loss

    model = load_model(folder, tokenizers).to(torch_device(device))
    sums = {
        name: teacher_forced_loss(model, tokenizers, pairs.sources, pairs.references) for name, pairs in sets.items()
    }
    return {name: total / max(tokens, 1) for name, (total, tokens) in sums.items()}
