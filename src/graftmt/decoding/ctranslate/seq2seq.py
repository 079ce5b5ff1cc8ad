"""A whole seq2seq model as a CTranslate2 `TransformerSpec`, through CTranslate2's own converter."""

from typing import Any

from ctranslate2.converters import TransformersConverter
from ctranslate2.specs import TransformerSpec
from transformers import PreTrainedModel

from graftmt.decoding.engine import Unsupported
from graftmt.model.weights import quietly
from graftmt.tokenization.pair import Tokenizers

# The converter reads these from the config, where transformers no longer puts them.
_LAYOUTS = {
    "bart": {"normalize_before": False, "normalize_embedding": True},
    "mbart": {"normalize_before": True, "normalize_embedding": True},
    "pegasus": {"normalize_before": True, "normalize_embedding": False},
}


class _LoadedModelConverter(TransformersConverter):
    def __init__(self, model: PreTrainedModel, tokenizers: Tokenizers) -> None:
        super().__init__(model.name_or_path, trust_remote_code=False)
        self._model, self._tokenizers = model, tokenizers

    def load_model(self, *args: Any, **kwargs: Any) -> PreTrainedModel:
        return self._model

    def load_tokenizer(self, *args: Any, **kwargs: Any) -> Any:
        return self._tokenizers.target

    def spec(self) -> TransformerSpec:
        with quietly():
            return self._load()


def whole_spec(model: PreTrainedModel, tokenizers: Tokenizers) -> TransformerSpec:
    """The layers only: vocabularies and special tokens are left to the caller."""
    family = model.config.model_type
    model.config.update(_LAYOUTS.get(family, {}))
    try:
        converted = _LoadedModelConverter(model, tokenizers).spec()
    except (AttributeError, KeyError, NotImplementedError, TypeError, ValueError) as error:
        # It lists every model that it does support, in brackets.
        raise Unsupported(f"CTranslate2 cannot convert a {family} model: {str(error).partition(' (')[0]}") from error

    spec = TransformerSpec(converted.encoder, converted.decoder)
    spec.config.layer_norm_epsilon = getattr(model.config, "layer_norm_epsilon", converted.config.layer_norm_epsilon)
    if family == "marian":
        _restore_pad_rows(spec, model)
    return spec


def _restore_pad_rows(spec: TransformerSpec, model: Any) -> None:
    """The converter drops the pad token and starts from zeros in its place, but fine-tuning moves that row."""
    spec.decoder.start_from_zero_embedding = False
    spec.encoder.embeddings[0].weight = model.get_encoder().embed_tokens.weight
    spec.decoder.embeddings.weight = model.get_decoder().embed_tokens.weight
    spec.decoder.projection.weight = model.lm_head.weight
    spec.decoder.projection.bias = model.final_logits_bias[0]
