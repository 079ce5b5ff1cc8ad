"""A checkpoint as a folder that CTranslate2 loads, checked against transformers before it takes its name."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graftmt.config import Config
from graftmt.corpus.splits import saved_splits
from graftmt.dataset.token_counts import read_token_counts
from graftmt.decoding.ctranslate.conversion import probe_sentences, quantize_model, write_checked_model
from graftmt.decoding.ctranslate.engine import CTranslate2Engine, is_converted
from graftmt.decoding.ctranslate.options import check_honoured
from graftmt.decoding.ctranslate.vocabularies import Vocabularies
from graftmt.decoding.engine import EngineOptions
from graftmt.decoding.settings import SETTINGS_FILE, Settings, checkpoint_settings
from graftmt.decoding.transformers_engine import TransformersEngine
from graftmt.decoding.translator import Translator
from graftmt.errors import Unsupported, UserError
from graftmt.evaluation.comparison import EvaluationSet, find_evaluation_set
from graftmt.model.checkpoints import load_model
from graftmt.progress import activity
from graftmt.reports.card import model_card, pretrained_parts, scores_on_card
from graftmt.scoring.metrics import score_corpus
from graftmt.store.cache import size_of
from graftmt.store.files import write_json, write_text
from graftmt.store.hub import CARD
from graftmt.store.outputs import output_folder
from graftmt.store.runs import find_checkpoint, run_folder_of
from graftmt.tokenization.loading import checkpoint_tokenizers
from graftmt.tokenization.pair import Tokenizers

logger = logging.getLogger(__name__)

_COMPARED_SENTENCES = 100
# Two hypotheses can tie to within rounding, so an exact conversion may still differ on a sentence or two.
_LEAST_SAME = 0.95
_SMALL_BEAMS, _MOST_BLEU_LOST = (1, 2, 4), 1.0


def export_checkpoint(
    name: str,
    output: Path,
    config: Config,
    *,
    quantization: str | None = None,
    compact: bool = False,
    data_files: Sequence[str] = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns what was measured: agreement with transformers, and what quantising costs."""
    if compact and quantization not in (None, "int8"):
        raise UserError("A compact export is in int8. Remove --quantization.")
    checkpoint, quantization = find_checkpoint(name), "int8" if compact else quantization
    if is_converted(checkpoint):
        raise UserError(f"{name} is already an export. Give the checkpoint that it was made from.")
    tokenizers = checkpoint_tokenizers(checkpoint, config)
    settings = checkpoint_settings(checkpoint, tokenizers, config)
    inputs = [checkpoint, config.model.source_tokenizer, config.model.target_tokenizer]
    run, validation = run_folder_of(checkpoint), None
    if data_files or (run and set(saved_splits(run)) - {"test"}):
        validation = find_evaluation_set([(name, checkpoint)], config, data_files, None, (), use="validation")
        inputs += validation.files
    kept = Vocabularies(tokenizers, read_token_counts(run)) if compact else None
    beams = settings["num_beams"]
    # Without pairs, nothing would show what a smaller beam costs.
    is_ours_to_choose = compact and validation and "num_beams" not in config.generate.model_fields_set
    smaller_beams = [size for size in _SMALL_BEAMS if size < beams] if is_ours_to_choose else []
    with output_folder(output, "export", overwrite, inputs) as folder:
        try:
            export = _Export(folder, tokenizers, settings, validation)
            report = export.write(checkpoint, quantization, kept, smaller_beams)
        except Unsupported as reason:
            raise UserError(f"Cannot export {name}: {reason}. `graftmt translate` runs it on transformers.") from None
        card = model_card(folder, export.tokenizers, pretrained_parts([name]), scores_on_card(checkpoint), report)
        write_text(folder / CARD, card)
    return {"output": str(output), **report, "megabytes": size_of(output) / 1e6}


@dataclass
class _Export:
    """A folder that is written in float32, checked, and then made smaller."""

    folder: Path
    tokenizers: Tokenizers
    settings: Settings
    validation: EvaluationSet | None

    def write(
        self, checkpoint: Path, quantization: str | None, kept: Vocabularies | None, smaller_beams: list[int]
    ) -> dict[str, Any]:
        check_honoured(self.settings)
        model = load_model(checkpoint, self.tokenizers)
        write_checked_model(model, self.tokenizers, self.folder)
        self._save_text_settings()

        sources = self.validation.sources if self.validation else []
        sources = sources or probe_sentences(self.tokenizers.source_lang, _COMPARED_SENTENCES)
        compared = sources[:_COMPARED_SENTENCES]
        logger.info("Comparing the export with transformers on %d sentences.", len(compared))
        reference = Translator(TransformersEngine(model, self.tokenizers, self.settings), self.tokenizers)
        exact, before = self._measure(sources if quantization else compared)
        same = _count_same(_texts(reference, compared), exact)
        if same < int(_LEAST_SAME * len(compared)):
            raise Unsupported(f"only {same} of {len(compared)} translations equal those of transformers")
        report: dict[str, Any] = {"quantization": quantization, "compact": bool(kept)}
        report |= {"compared": len(compared), "same_as_transformers": same}
        if not quantization:
            return report

        logger.info("Measuring %s on %d sentences.", quantization, len(sources))
        with activity("Quantising"):
            quantize_model(model, self.tokenizers, self.folder, quantization, kept)
        if kept:
            self.tokenizers, self.settings = kept.tokenizers, kept.renumber(self.settings)
        for beams in [*smaller_beams, self.settings["num_beams"]]:
            self.settings = self.settings | {"num_beams": beams}
            self._save_text_settings()
            rounded, after = self._measure(sources)
            if smaller_beams:
                logger.info(
                    "Beam %d: BLEU %.2f, %.1f sentences a second.", beams, after["bleu"], after["sentences_per_second"]
                )
            if after.get("bleu", 0) >= before.get("bleu", 0) - _MOST_BLEU_LOST:
                break
        report |= {"measured": len(sources), "same_as_float32": _count_same(exact, rounded)}
        report |= {"data": self.validation.name} if self.validation else {}
        return report | {f"float32_{key}": value for key, value in before.items()} | after

    def _save_text_settings(self) -> None:
        self.tokenizers.save(self.folder)
        write_json(self.folder / SETTINGS_FILE, self.settings)

    def _measure(self, sources: list[str]) -> tuple[list[str], dict[str, float]]:
        """The folder's translations as it now stands. They are scored if they are the whole validation set's."""
        translator = Translator(CTranslate2Engine(self.folder, self.settings, EngineOptions("cpu")), self.tokenizers)
        start = time.perf_counter()
        texts = _texts(translator, sources)
        figures = {"sentences_per_second": len(sources) / (time.perf_counter() - start)}
        figures |= {"megabytes": size_of(self.folder) / 1e6, "beams": self.settings["num_beams"]}
        if (pairs := self.validation) and sources == pairs.sources:
            figures["bleu"] = score_corpus(texts, pairs.references, pairs.target_lang, ["bleu"])["bleu"]
        return texts, figures


def _texts(translator: Translator, sentences: list[str]) -> list[str]:
    with activity("Translating", len(sentences)):
        return [line.text for line in translator.translate_in_detail(sentences, confidence=False)]


def _count_same(first: list[str], second: list[str]) -> int:
    return sum(one == other for one, other in zip(first, second, strict=False))
