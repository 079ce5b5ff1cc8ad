"""An `EncoderDecoderModel` as a CTranslate2 `TransformerSpec`, for which CTranslate2 has no converter."""

import math
from typing import Any, NamedTuple

import torch
from ctranslate2.specs import Activation, TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from graftmt.decoding.engine import Unsupported

_BERT_FAMILY = ("bert", "roberta", "xlm-roberta")
_ACTIVATIONS = {
    "gelu": Activation.GELU,
    "gelu_python": Activation.GELU,
    "gelu_fast": Activation.GELUTanh,
    "gelu_new": Activation.GELUTanh,
    "gelu_pytorch_tanh": Activation.GELUTanh,
    "relu": Activation.RELU,
    "silu": Activation.SWISH,
    "swish": Activation.SWISH,
}
# See _set_bert_head. Powers of two lose no digits, and these two stay within float16's range.
_HEAD_INPUT_SCALE = 2.0**-12
_HEAD_OUTPUT_SCALE = 2.0**8


class Affine(NamedTuple):
    weight: Tensor
    """(outputs, inputs)"""
    bias: Tensor

    @classmethod
    def of(cls, *modules: Any) -> "Affine":
        """Linear layers that read the same input, as one."""
        weights = [module.weight.T if isinstance(module, Conv1D) else module.weight for module in modules]
        return cls(torch.cat(weights), torch.cat([module.bias for module in modules]))

    def after(self, first: "Affine | None") -> "Affine":
        return Affine(self.weight @ first.weight, self.weight @ first.bias + self.bias) if first else self


@torch.no_grad()
def mixed_spec(model: PreTrainedModel) -> TransformerSpec:
    encoder, decoder = model.encoder, model.decoder
    if encoder.config.model_type not in (*_BERT_FAMILY, "distilbert"):
        raise Unsupported(f"CTranslate2 cannot express a {encoder.config.model_type} encoder")
    if decoder.config.model_type not in (*_BERT_FAMILY, "gpt2"):
        raise Unsupported(f"CTranslate2 cannot express a {decoder.config.model_type} decoder")

    epsilon = max(module.eps for module in model.modules() if isinstance(module, nn.LayerNorm))
    # Only keys and values read the encoder, so the projection between the widths folds into them.
    projection = Affine.of(model.enc_to_dec_proj) if hasattr(model, "enc_to_dec_proj") else None
    spec = TransformerSpec(
        _encoder(encoder, epsilon),
        _gpt2_decoder(decoder, projection)
        if decoder.config.model_type == "gpt2"
        else _bert_decoder(decoder, projection, epsilon),
    )
    spec.config.layer_norm_epsilon = epsilon
    return spec


def _encoder(model: Any, epsilon: float) -> TransformerEncoderSpec:
    distilled = model.config.model_type == "distilbert"
    layers = model.transformer.layer if distilled else model.encoder.layer
    activation = _activation(model.config.activation if distilled else model.config.hidden_act)
    spec = TransformerEncoderSpec(
        len(layers), model.config.num_attention_heads, pre_norm=False, activation=activation, layernorm_embedding=True
    )
    _set_bert_embeddings(spec, spec.embeddings[0], model.embeddings, epsilon)
    for layer_spec, layer in zip(spec.layer, layers, strict=True):
        if distilled:
            attention = layer.attention
            inputs = Affine.of(attention.q_lin, attention.k_lin, attention.v_lin)
            _set_attention(layer_spec.self_attention, layer.sa_layer_norm, inputs, Affine.of(attention.out_lin))
            _set_ffn(layer_spec.ffn, layer.output_layer_norm, Affine.of(layer.ffn.lin1), Affine.of(layer.ffn.lin2))
        else:
            _set_bert_layer(layer_spec, layer)
    return spec


def _gpt2_decoder(model: Any, projection: Affine | None) -> TransformerDecoderSpec:
    body = model.transformer
    spec = TransformerDecoderSpec(
        len(body.h), model.config.n_head, pre_norm=True, activation=_activation(model.config.activation_function)
    )
    spec.scale_embeddings = False
    spec.embeddings.weight = body.wte.weight
    spec.position_encodings.encodings = body.wpe.weight
    for layer_spec, block in zip(spec.layer, body.h, strict=True):
        own, cross = block.attn, block.crossattention
        _set_attention(layer_spec.self_attention, block.ln_1, Affine.of(own.c_attn), Affine.of(own.c_proj))
        memory = Affine.of(cross.c_attn).after(projection)
        _set_attention(
            layer_spec.attention, block.ln_cross_attn, Affine.of(cross.q_attn), memory, Affine.of(cross.c_proj)
        )
        layer_spec.self_attention.queries_scale = float(own.scaling)
        layer_spec.attention.queries_scale = float(cross.scaling)
        _set_ffn(layer_spec.ffn, block.ln_2, Affine.of(block.mlp.c_fc), Affine.of(block.mlp.c_proj))
    _set_norm(spec.layer_norm, body.ln_f)
    spec.projection.weight = model.lm_head.weight
    return spec


def _bert_decoder(model: Any, projection: Affine | None, epsilon: float) -> TransformerDecoderSpec:
    body = model.base_model
    spec = TransformerDecoderSpec(
        len(body.encoder.layer) + 1,
        model.config.num_attention_heads,
        pre_norm=False,
        activation=_activation(model.config.hidden_act),
        layernorm_embedding=True,
    )
    _set_bert_embeddings(spec, spec.embeddings, body.embeddings, epsilon)
    for layer_spec, layer in zip(spec.layer, body.encoder.layer, strict=False):
        _set_bert_layer(layer_spec, layer)
        heads, output = layer.crossattention.self, layer.crossattention.output
        memory = Affine.of(heads.key, heads.value).after(projection)
        _set_attention(layer_spec.attention, output.LayerNorm, Affine.of(heads.query), memory, Affine.of(output.dense))
    if model.config.model_type == "bert":
        transform = model.cls.predictions.transform
        _set_bert_head(spec, Affine.of(transform.dense), transform.LayerNorm)
    else:
        _set_bert_head(spec, Affine.of(model.lm_head.dense), model.lm_head.layer_norm)
    spec.projection.weight = model.get_output_embeddings().weight
    spec.projection.bias = model.get_output_embeddings().bias
    return spec


def _set_bert_head(spec: TransformerDecoderSpec, dense: Affine, norm: nn.LayerNorm) -> None:
    """The head's norm(activation(dense(x))) has no slot, so one more layer computes it.

    That layer's attention is zero, and its first two norms leave x as it is, because the gain and offset of the
    norm before them move into `dense`. The residual that it must add is made a million times smaller than the rest.
    """
    last, extra = spec.layer[-2:]
    width = len(dense.bias)
    before = last.ffn.layer_norm
    dense = dense.after(Affine(torch.diag(before.gamma / _HEAD_INPUT_SCALE), before.beta))
    plain = nn.LayerNorm(width)
    _set_norm(before, plain)
    for name in ("self_attention", "attention"):
        zeros = [
            Affine(torch.zeros_like(like.weight), torch.zeros_like(like.bias)) for like in getattr(last, name).linear
        ]
        _set_attention(getattr(extra, name), plain, *zeros)
    extra.attention.layer_norm.gamma = plain.weight * _HEAD_INPUT_SCALE
    _set_ffn(extra.ffn, norm, dense, Affine(torch.eye(width) * _HEAD_OUTPUT_SCALE, torch.zeros(width)))


def _set_bert_embeddings(spec: Any, table_spec: Any, embeddings: Any, epsilon: float) -> None:
    # RoBERTa numbers its positions from after the pad id.
    positions = embeddings.position_embeddings.weight[getattr(embeddings, "padding_idx", -1) + 1 :]
    if hasattr(embeddings, "token_type_embeddings"):
        positions = positions + embeddings.token_type_embeddings.weight[0]
    # CTranslate2 has one epsilon for all norms. It matters only here, where the input is small, and scaling
    # a norm's input by c is the same as dividing its epsilon by c squared.
    scale = math.sqrt(epsilon / embeddings.LayerNorm.eps)
    spec.scale_embeddings = scale
    table_spec.weight = embeddings.word_embeddings.weight
    spec.position_encodings.encodings = positions * scale
    _set_norm(spec.layernorm_embedding, embeddings.LayerNorm)


def _set_bert_layer(spec: Any, layer: Any) -> None:
    heads, output = layer.attention.self, layer.attention.output
    inputs = Affine.of(heads.query, heads.key, heads.value)
    _set_attention(spec.self_attention, output.LayerNorm, inputs, Affine.of(output.dense))
    _set_ffn(spec.ffn, layer.output.LayerNorm, Affine.of(layer.intermediate.dense), Affine.of(layer.output.dense))


def _set_attention(spec: Any, norm: nn.LayerNorm, *maps: Affine) -> None:
    _set_norm(spec.layer_norm, norm)
    for linear, affine in zip(spec.linear, maps, strict=True):
        linear.weight, linear.bias = affine


def _set_ffn(spec: Any, norm: nn.LayerNorm, inner: Affine, outer: Affine) -> None:
    _set_norm(spec.layer_norm, norm)
    spec.linear_0.weight, spec.linear_0.bias = inner
    spec.linear_1.weight, spec.linear_1.bias = outer


def _set_norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = norm.weight, norm.bias


def _activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise Unsupported(f"CTranslate2 has no {name} activation")
    return _ACTIVATIONS[name]
