"""A checkpoint as a folder that CTranslate2 loads, checked against transformers before it takes its name."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graftmt.config import Config
from graftmt.corpus.splits import saved_splits
from graftmt.decoding.ctranslate.conversion import probe_sentences, quantize_model, write_checked_model
from graftmt.decoding.ctranslate.engine import CTranslate2Engine, is_converted
from graftmt.decoding.ctranslate.options import check_honoured
from graftmt.decoding.engine import EngineOptions
from graftmt.decoding.settings import SETTINGS_FILE, Settings, checkpoint_settings
from graftmt.decoding.transformers_engine import TransformersEngine
from graftmt.decoding.translator import Translator
from graftmt.errors import Unsupported, UserError
from graftmt.evaluation.comparison import EvaluationSet, find_evaluation_set
from graftmt.model.checkpoints import load_model
from graftmt.reports.card import model_card, pretrained_parts, scores_on_card
from graftmt.scoring.metrics import score_corpus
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


def export_checkpoint(
    name: str,
    output: Path,
    config: Config,
    *,
    quantization: str | None = None,
    data_files: Sequence[str] = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns what was measured: agreement with transformers, and what quantising costs."""
    checkpoint = find_checkpoint(name)
    if is_converted(checkpoint):
        raise UserError(f"{name} is already an export. Give the checkpoint that it was made from.")
    tokenizers = checkpoint_tokenizers(checkpoint, config)
    settings = checkpoint_settings(checkpoint, tokenizers, config)
    inputs = [checkpoint, config.model.source_tokenizer, config.model.target_tokenizer]
    run, validation = run_folder_of(checkpoint), None
    if data_files or (run and set(saved_splits(run)) - {"test"}):
        validation = find_evaluation_set([(name, checkpoint)], config, data_files, None, (), use="validation")
        inputs += validation.files
    with output_folder(output, "export", overwrite, inputs) as folder:
        try:
            report = _write(checkpoint, tokenizers, folder, settings, quantization, validation)
        except Unsupported as reason:
            raise UserError(f"Cannot export {name}: {reason}. `graftmt translate` runs it on transformers.") from None
        card = model_card(folder, tokenizers, pretrained_parts([name]), scores_on_card(checkpoint), report)
        write_text(folder / CARD, card)
    return {
        "output": str(output),
        "megabytes": sum(file.stat().st_size for file in output.glob("**/model.bin")) / 1e6,
        **report,
    }


def _write(
    checkpoint: Path,
    tokenizers: Tokenizers,
    folder: Path,
    settings: Settings,
    quantization: str | None,
    validation: EvaluationSet | None,
) -> dict[str, Any]:
    check_honoured(settings)
    model = load_model(checkpoint, tokenizers)
    reference = Translator(TransformersEngine(model, tokenizers, settings), tokenizers)
    write_checked_model(model, tokenizers, folder)
    tokenizers.save(folder)
    write_json(folder / SETTINGS_FILE, settings)

    def translate_exported(sentences: list[str]) -> list[str]:
        engine = CTranslate2Engine(folder, settings, EngineOptions("cpu"))
        return _texts(Translator(engine, tokenizers), sentences)

    sources = validation.sources if validation else probe_sentences(tokenizers.source_lang, _COMPARED_SENTENCES)
    compared = sources[:_COMPARED_SENTENCES]
    logger.info("Comparing the export with transformers on %d sentences.", len(compared))
    exact = translate_exported(sources if quantization else compared)
    same = _count_same(_texts(reference, compared), exact)
    if same < int(_LEAST_SAME * len(compared)):
        raise Unsupported(f"only {same} of {len(compared)} translations equal those of transformers")
    report: dict[str, Any] = {"quantization": quantization, "compared": len(compared), "same_as_transformers": same}
    if not quantization:
        return report

    logger.info("Measuring %s on %d sentences.", quantization, len(sources))
    quantize_model(model, tokenizers, folder, quantization)
    rounded = translate_exported(sources)
    report |= {"measured": len(sources), "same_as_float32": _count_same(exact, rounded)}
    if validation:
        report["data"] = validation.name
        for key, translations in {"float32_bleu": exact, "bleu": rounded}.items():
            report[key] = score_corpus(translations, validation.references, validation.target_lang, ["bleu"])["bleu"]
    return report


def _texts(translator: Translator, sentences: list[str]) -> list[str]:
    return [line.text for line in translator.translate_in_detail(sentences, confidence=False)]


def _count_same(first: list[str], second: list[str]) -> int:
    return sum(one == other for one, other in zip(first, second, strict=False))
