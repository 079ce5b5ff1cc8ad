"""Writing a loaded model as a CTranslate2 folder, and checking the result against transformers."""

import shutil
import sys
from pathlib import Path

from ctranslate2.specs import ModelSpec, TransformerSpec
from transformers import EncoderDecoderModel, PreTrainedModel

from graftmt.config import DataConfig, GenerateConfig
from graftmt.corpus.reader import read_pairs
from graftmt.decoding.ctranslate.engine import ENCODER_FOLDER, CTranslate2Engine
from graftmt.decoding.ctranslate.graft import encoder_spec, graft_spec
from graftmt.decoding.ctranslate.quantization import quantize_int8, sample_inputs
from graftmt.decoding.ctranslate.seq2seq import seq2seq_spec
from graftmt.decoding.ctranslate.vocabularies import Vocabularies
from graftmt.decoding.engine import EngineOptions
from graftmt.decoding.settings import resolve_settings
from graftmt.decoding.transformers_engine import TransformersEngine
from graftmt.errors import Unsupported
from graftmt.families import within_positions
from graftmt.languages import language_code
from graftmt.tokenization.pair import Tokenizers
from graftmt.tokenization.side import Side

_CHECK_SENTENCES = 8
_CALIBRATION_SENTENCES = 160
_PROBE_TOKENS = 24
# Of a translation's mean log-probability. Rounding in float32 moves it by about a hundredth of this.
_TOLERANCE = 2e-3


def write_checked_model(model: PreTrainedModel, tokenizers: Tokenizers, folder: Path) -> None:
    """In float32. CTranslate2 then translates, and transformers must find its output just as probable."""
    _save(_with_tokens(_spec(model, tokenizers), tokenizers), folder)
    sources = _probe_ids(tokenizers, _CHECK_SENTENCES)
    # Faults in the handling of positions show only far from the start.
    sources.append(tokenizers.truncate_source(sources[0][:-1] * tokenizers.max_source_tokens + sources[0][-1:]))
    for difference in _score_differences(model, tokenizers, folder, sources):
        if not difference <= _TOLERANCE:
            raise Unsupported(f"the converted model differs from transformers by {difference:.2g} in log-probability")
    if isinstance(model, EncoderDecoderModel):
        # It serves only to measure confidence, for which CTranslate2's own int8 is exact enough.
        (folder / ENCODER_FOLDER).mkdir()
        _save(encoder_spec(model), folder / ENCODER_FOLDER, "int8")


def quantize_model(
    model: PreTrainedModel, tokenizers: Tokenizers, folder: Path, quantization: str, kept: Vocabularies | None = None
) -> None:
    """Replace the model that `write_checked_model` left in `folder`. With `kept`, it has only those tokens."""
    spec, inputs = _spec(model, tokenizers), {}
    if quantization == "int8":
        sources = _probe_ids(tokenizers, _CALIBRATION_SENTENCES)
        inputs = sample_inputs(model, spec, lambda: _score_differences(model, tokenizers, folder, sources))
    if kept:
        kept.trim(spec)
        # The copy of the encoder would be a fifth of the size, and CTranslate2 prefers a shared vocabulary's file.
        shutil.rmtree(folder / ENCODER_FOLDER, ignore_errors=True)
        (folder / "shared_vocabulary.json").unlink(missing_ok=True)
    if quantization == "int8":
        quantize_int8(spec, inputs, has_bridge=isinstance(model, EncoderDecoderModel))
    _with_tokens(spec, kept.tokenizers if kept else tokenizers)
    _save(spec, folder, None if quantization == "int8" else quantization)


def _score_differences(
    model: PreTrainedModel, tokenizers: Tokenizers, folder: Path, sources: list[list[int]]
) -> list[float]:
    """The converted model translates each source, and `model` reads and scores that translation."""
    cap = min(_PROBE_TOKENS, tokenizers.max_target_tokens)
    settings = resolve_settings({}, tokenizers, GenerateConfig(num_beams=1, max_new_tokens=cap), {})
    try:
        found = CTranslate2Engine(folder, settings, EngineOptions("cpu")).search(sources, scored=True)
    except (RuntimeError, ValueError) as error:
        raise Unsupported(f"CTranslate2 cannot run the converted model: {error}") from error
    reference = TransformersEngine(model, tokenizers, settings)
    return [
        abs(reference.score(source, best.ids) - (best.score or 0))
        for source, (best,) in zip(sources, found, strict=True)
    ]


def probe_sentences(language: str | None, count: int) -> list[str]:
    """From the starter corpus, since a checkpoint may come with no data. English stands in for other languages."""
    pairs = list(read_pairs("starter", DataConfig(source_lang="ko", target_lang="en")))
    korean = language_code(language or "") == "ko"
    return [pair.source if korean else pair.target for pair in pairs[:: len(pairs) // count][:count]]


def _probe_ids(tokenizers: Tokenizers, count: int) -> list[list[int]]:
    encoded = tokenizers.encode_sources(probe_sentences(tokenizers.source_lang, count))
    return [tokenizers.truncate_source(ids) for ids in encoded]


def _spec(model: PreTrainedModel, tokenizers: Tokenizers) -> TransformerSpec:
    spec = graft_spec(model) if isinstance(model, EncoderDecoderModel) else seq2seq_spec(model, tokenizers)
    # Recorded as in a checkpoint's config, so that the same checks refuse a limit past an export's positions.
    for stack in ("encoder", "decoder"):
        positions = within_positions(sys.maxsize, stack, model.config.to_dict())
        spec.config.add_attribute(stack, {"max_position_embeddings": positions})
    return spec


def _with_tokens(spec: TransformerSpec, tokenizers: Tokenizers) -> TransformerSpec:
    target = _vocabulary(tokenizers.target_side, spec.get_target_vocabulary_size())
    spec.register_source_vocabulary(_vocabulary(tokenizers.source_side, spec.get_source_vocabulary_size()[0]))
    spec.register_target_vocabulary(target)
    spec.config.bos_token = spec.config.decoder_start_token = target[tokenizers.start_id]
    spec.config.eos_token = target[tokenizers.eos_id]
    # CTranslate2 would add an unknown token that the vocabulary lacks, past the end of the output layer.
    unknown = tokenizers.target_side.roles.get("unk_token")
    spec.config.unk_token = unknown if unknown in target else spec.config.eos_token
    return spec


def _vocabulary(side: Side, rows: int) -> list[str]:
    """A name for each row of an embedding table, which often has more rows than the tokenizer has tokens."""
    tokens = {index: token for token, index in side.backend.get_vocab().items()}
    return [tokens.get(index, f"<graftmt_unused_{index}>") for index in range(rows)]


def _save(spec: ModelSpec, folder: Path, precision: str | None = None) -> None:
    spec.validate()
    spec.optimize(precision)
    spec.save(str(folder))
