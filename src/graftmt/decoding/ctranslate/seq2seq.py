"""A pretrained seq2seq model as a CTranslate2 `TransformerSpec`, through CTranslate2's own converter."""

from typing import Any

from ctranslate2.converters import TransformersConverter
from ctranslate2.specs import TransformerSpec
from transformers import PreTrainedModel

from graftmt.errors import Unsupported
from graftmt.families import family_of
from graftmt.model.weights import quietly
from graftmt.tokenization.pair import Tokenizers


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


def seq2seq_spec(model: PreTrainedModel, tokenizers: Tokenizers) -> TransformerSpec:
    """The layers only: vocabularies and special tokens are left to the caller."""
    family, kind = family_of(model), model.config.model_type
    model.config.update(family.converter_settings())
    try:
        converted = _LoadedModelConverter(model, tokenizers).spec()
    except (AttributeError, KeyError, NotImplementedError, TypeError, ValueError) as error:
        # It lists every model that it does support, in brackets.
        raise Unsupported(f"CTranslate2 cannot convert a {kind} model: {str(error).partition(' (')[0]}") from error

    spec = TransformerSpec(converted.encoder, converted.decoder)
    spec.config.layer_norm_epsilon = getattr(model.config, "layer_norm_epsilon", converted.config.layer_norm_epsilon)
    family.amend_spec(spec, model)
    return spec
