"""An `EncoderDecoderModel` as a CTranslate2 `TransformerSpec`, for which CTranslate2 has no converter."""

import copy
import math
from typing import Any

import torch
from ctranslate2.specs import (
    Activation,
    TransformerDecoderSpec,
    TransformerEncoderModelSpec,
    TransformerEncoderSpec,
    TransformerSpec,
)
from ctranslate2.specs.attention_spec import MultiHeadAttentionSpec
from torch import nn
from transformers import PreTrainedModel

from graftmt.errors import Unsupported
from graftmt.families import cross_attentions, family_of, layers_of
from graftmt.families.parts import Affine, Attention, FeedForward, Head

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
# See _set_head. Powers of two lose no digits, and these two stay within float16's range.
_HEAD_INPUT_SCALE = 2.0**-12
_HEAD_OUTPUT_SCALE = 2.0**8


@torch.no_grad()
def graft_spec(model: PreTrainedModel) -> TransformerSpec:
    epsilon = _epsilon(model)
    decoder, family = model.decoder, family_of(model.decoder)
    head = family.head(decoder)
    spec = TransformerSpec(
        _stack(TransformerEncoderSpec, model.encoder, epsilon),
        _stack(TransformerDecoderSpec, decoder, epsilon, extra_layers=int(bool(head))),
    )
    spec.config.layer_norm_epsilon = epsilon
    # Only keys and values read the encoder, so the projection between the widths folds into them.
    projection = Affine.of(model.enc_to_dec_proj) if hasattr(model, "enc_to_dec_proj") else None
    attentions = cross_attentions(decoder)
    for index, layer_spec in enumerate(spec.decoder.layer[: len(layers_of(decoder))]):
        cross = attentions.get(index)
        if cross and any(tensor.any() for tensor in cross.output):
            # Whatever the decoder's own attention is like, the grafted one is plain.
            layer_spec.attention = MultiHeadAttentionSpec()
            _set_attention(layer_spec.attention, cross, cross.query, _stacked(cross.key, cross.value).after(projection))
        else:
            layer_spec.attention = _silent_attention(model, cross.norm if cross else None)
    if head:
        spec.decoder.layer[-1].attention = _silent_attention(model)
        _set_head(spec.decoder, head)
    for name, weight in decoder.get_output_embeddings().named_parameters():
        setattr(spec.decoder.projection, name, weight)
    family.amend_spec(spec, model)
    return spec


@torch.no_grad()
def encoder_spec(model: PreTrainedModel) -> TransformerEncoderModelSpec:
    """The encoder alone, which reads ids and so needs no names for them."""
    # A copy, since CTranslate2 quantises in place.
    spec = TransformerEncoderModelSpec(_stack(TransformerEncoderSpec, copy.deepcopy(model.encoder), _epsilon(model)))
    spec.config.layer_norm_epsilon, spec.config.unk_token = _epsilon(model), "0"
    spec.register_vocabulary(list(map(str, range(spec.get_vocabulary_size()))))
    return spec


def _epsilon(model: PreTrainedModel) -> float:
    """Each norm of a pre-norm decoder may get small inputs, so its epsilon is the one that must be exact."""
    stack = model.decoder if family_of(model.decoder).pre_norm else model
    return max(module.eps for module in stack.modules() if isinstance(module, nn.LayerNorm))


def _stack(kind: Any, stack: PreTrainedModel, epsilon: float, extra_layers: int = 0) -> Any:
    """All of an encoder, or a decoder less its cross-attention and its output layer."""
    family, layers = family_of(stack), layers_of(stack)
    ends = family.ends(stack)
    if ends.activation not in _ACTIVATIONS:
        raise Unsupported(f"CTranslate2 has no {ends.activation} activation")
    spec = kind(
        len(layers) + extra_layers,
        stack.config.num_attention_heads,
        pre_norm=family.pre_norm,
        activation=_ACTIVATIONS[ends.activation],
        layernorm_embedding=not family.pre_norm,
        **family.spec_options(stack),
    )
    # CTranslate2 has one epsilon for all norms. It matters only after the embeddings, which are small, and scaling
    # a norm's input by c is the same as dividing its epsilon by c squared.
    scale = 1.0 if family.pre_norm else math.sqrt(epsilon / ends.norm.eps)
    spec.scale_embeddings = not family.pre_norm and scale
    table = spec.embeddings[0] if kind is TransformerEncoderSpec else spec.embeddings
    table.weight = stack.get_input_embeddings().weight
    if ends.positions is not None:
        spec.position_encodings.encodings = ends.positions * scale
    _set_norm(spec.layer_norm if family.pre_norm else spec.layernorm_embedding, ends.norm)
    for layer_spec, layer in zip(spec.layer, layers, strict=False):
        own = family.self_attention(layer)
        _set_attention(layer_spec.self_attention, own, _stacked(own.query, own.key, own.value))
        _set_ffn(layer_spec.ffn, family.feed_forward(layer))
    return spec


def _set_head(spec: TransformerDecoderSpec, head: Head) -> None:
    """The head's norm(activation(dense(x))) has no slot, so one more layer computes it.

    That layer's attention is zero, and its first two norms leave x as it is, because the gain and offset of the
    norm before them move into `dense`. The residual that it must add is made a million times smaller than the rest.
    """
    last, extra = spec.layer[-2:]
    before, width = last.ffn.layer_norm, head.dense.out_features
    dense = Affine.of(head.dense).after(Affine(torch.diag(before.gamma / _HEAD_INPUT_SCALE), before.beta))
    plain = nn.LayerNorm(width)
    _set_norm(before, plain)
    _set_norm(extra.self_attention.layer_norm, plain)
    for linear, shaped in zip(extra.self_attention.linear, last.self_attention.linear, strict=True):
        linear.weight, linear.bias = torch.zeros_like(shaped.weight), torch.zeros_like(shaped.bias)
    extra.attention.layer_norm.gamma = plain.weight * _HEAD_INPUT_SCALE
    outer = Affine(torch.eye(width) * _HEAD_OUTPUT_SCALE, torch.zeros(width))
    _set_ffn(extra.ffn, FeedForward(dense, outer, head.norm))


def _silent_attention(model: PreTrainedModel, norm: nn.LayerNorm | None = None) -> MultiHeadAttentionSpec:
    """CTranslate2 wants cross-attention in every layer. This one adds nothing, and its heads are one number wide."""
    spec, decoder = MultiHeadAttentionSpec(head_dim=1), model.decoder.config
    heads, width, source_width = decoder.num_attention_heads, decoder.hidden_size, model.encoder.config.hidden_size
    _set_norm(spec.layer_norm, norm or nn.LayerNorm(width))
    for linear, shape in zip(spec.linear, [(heads, width), (2 * heads, source_width), (width, heads)], strict=True):
        _set_linear(linear, Affine(torch.zeros(shape), torch.zeros(shape[0])))
    return spec


def _stacked(*maps: Affine) -> Affine:
    """Maps that read the same input, as one."""
    return Affine(*map(torch.cat, zip(*maps, strict=True)))


def _set_attention(spec: Any, attention: Attention, *inputs: Affine) -> None:
    _set_norm(spec.layer_norm, attention.norm)
    spec.queries_scale = float(attention.core.scaling)
    for linear, affine in zip(spec.linear, (*inputs, attention.output), strict=True):
        _set_linear(linear, affine)


def _set_ffn(spec: Any, feed_forward: FeedForward) -> None:
    _set_norm(spec.layer_norm, feed_forward.norm)
    _set_linear(spec.linear_0, feed_forward.inner)
    _set_linear(spec.linear_1, feed_forward.outer)
    if feed_forward.factor:
        _set_linear(spec.linear_0_noact, feed_forward.factor)


def _set_linear(spec: Any, affine: Affine) -> None:
    spec.weight, spec.bias = affine.weight.contiguous(), affine.bias


def _set_norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma = norm.weight
    if hasattr(spec, "beta"):
        spec.beta = norm.bias
