"""The supported architectures, and where each keeps its layers and its cross-attention."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from graftmt.errors import UserError

if TYPE_CHECKING:
    from torch import Tensor, nn
    from transformers import PreTrainedModel


class Projection(NamedTuple):
    """Views of a linear layer's parameters: writing into them changes the model."""

    weight: "Tensor"
    """(outputs, inputs), also for GPT-2, which stores the transpose."""
    bias: "Tensor"


class CrossAttention(NamedTuple):
    query: Projection
    key: Projection
    value: Projection
    output: Projection


def _gpt2_cross_attention(layer: Any) -> CrossAttention:
    block = layer.crossattention
    query, fused, output = (
        Projection(conv.weight.detach().T, conv.bias.detach()) for conv in (block.q_attn, block.c_attn, block.c_proj)
    )
    key, value = map(Projection, fused.weight.chunk(2), fused.bias.chunk(2))
    return CrossAttention(query, key, value, output)


def _bert_cross_attention(layer: Any) -> CrossAttention:
    block = layer.crossattention
    linears = (block.self.query, block.self.key, block.self.value, block.output.dense)
    return CrossAttention(*(Projection(linear.weight.detach(), linear.bias.detach()) for linear in linears))


@dataclass(frozen=True)
class Family:
    name: str
    layers: str
    """The path from a half's base model to its stack of layers."""
    roles: tuple[str, ...]
    """Which of model.encoder, model.decoder and model.checkpoint it can be."""
    cross_attention: Callable[[Any], CrossAttention] | None = None
    head_transform: str | None = None
    """The path from a decoder to the dense layer before its output embeddings."""


_EITHER_HALF = ("encoder", "decoder")
FAMILIES = {
    "bert": Family("BERT", "encoder.layer", _EITHER_HALF, _bert_cross_attention, "cls.predictions.transform.dense"),
    "distilbert": Family("DistilBERT", "transformer.layer", ("encoder",)),
    "roberta": Family("RoBERTa", "encoder.layer", _EITHER_HALF, _bert_cross_attention, "lm_head.dense"),
    "xlm-roberta": Family("XLM-R", "encoder.layer", _EITHER_HALF, _bert_cross_attention, "lm_head.dense"),
    "electra": Family("ELECTRA", "encoder.layer", ("encoder",)),
    "deberta": Family("DeBERTa", "encoder.layer", ("encoder",)),
    "deberta-v2": Family("DeBERTa v2 and v3", "encoder.layer", ("encoder",)),
    "gpt2": Family("GPT-2", "h", ("decoder",), _gpt2_cross_attention),
    "t5": Family("T5", "block", ("checkpoint",)),
    "mt5": Family("mT5", "block", ("checkpoint",)),
    "marian": Family("Marian", "layers", ("checkpoint",)),
    "bart": Family("BART", "layers", ("checkpoint",)),
    "mbart": Family("mBART", "layers", ("checkpoint",)),
    "m2m_100": Family("M2M100 and NLLB", "layers", ("checkpoint",)),
}


def halves_of(model: "PreTrainedModel") -> tuple["PreTrainedModel", "PreTrainedModel"]:
    """The encoder and the decoder, of a graft or of a whole model."""
    return model.base_model.encoder, model.base_model.decoder


def layers_of(half: "PreTrainedModel") -> "nn.ModuleList":
    """A half's layers, lowest first."""
    return half.base_model.get_submodule(FAMILIES[half.config.model_type].layers)


def cross_attention_of(decoder: "PreTrainedModel") -> list[CrossAttention]:
    """The cross-attention of each layer of a grafted decoder, lowest first."""
    read = FAMILIES[decoder.config.model_type].cross_attention
    assert read, "a whole model's decoder has no bridge"
    return [read(layer) for layer in layers_of(decoder)]


def check_family(model_type: str | None, role: str, name: str) -> None:
    """Refuse a model that cannot serve as `model.<role>`."""
    family = FAMILIES.get(model_type or "")
    if family and role in family.roles:
        return
    supported = [family.name for family in FAMILIES.values() if role in family.roles]
    supported += {"decoder": ["`random`"], "checkpoint": ["an earlier run"]}.get(role, [])
    found = f"is a {model_type} model" if model_type else "has no config.json with a model_type"
    fits = family.roles[0] if family else "checkpoint" if model_type == "encoder-decoder" else None
    hint = f" This one can be model.{fits}." if fits else ""
    raise UserError(f"model.{role}: {name} {found}. Supported here: {', '.join(supported)}.{hint}")
