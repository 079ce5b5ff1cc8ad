"""Int8 weights that keep a model's quality, which CTranslate2's own rounding does not.

CTranslate2 rounds each row of a weight, and at run time each token's activations, on a scale set by the largest value.
GPT-2 has a few channels hundreds of times larger than the rest, which leaves the rest almost no levels. The steps
before rounding change no output in float32; they only even out the numbers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from ctranslate2.specs import LayerSpec, TransformerSpec
from ctranslate2.specs.common_spec import EmbeddingsSpec, LinearSpec
from torch import Tensor, nn

# Processors without VNNI add two products of an unsigned and a signed byte in 16 bits, which overflows with
# weights beyond 64. An export may be run anywhere, so every weight matrix keeps to that.
_WEIGHT_LEVELS = 63
_EMBEDDING_LEVELS = 127
# How much of a channel's range moves from the activations into the weights (SmoothQuant's alpha).
_MIGRATION = 0.5

NormOutputs = dict[Tensor, list[Tensor]]
"""By a norm's gain: its outputs, each (tokens, width)."""


@contextmanager
def recording_norms(model: nn.Module) -> Iterator[NormOutputs]:
    outputs: NormOutputs = {}

    def record(norm: Any, inputs: Any, output: Tensor) -> None:
        outputs.setdefault(norm.weight, []).append(output.flatten(0, -2))

    hooks = [module.register_forward_hook(record) for module in model.modules() if "Norm" in type(module).__name__]
    try:
        yield outputs
    finally:
        for hook in hooks:
            hook.remove()


@torch.no_grad()
def quantize_int8(spec: TransformerSpec, norms: NormOutputs) -> None:
    """Replaces the spec's tensors and never writes to them: they are the model's own."""
    # The softmax ignores what all rows share, and in GPT-2 that is much of each row.
    output = spec.decoder.projection
    output.weight = output.weight - output.weight.mean(0)
    for norm, readers in _norms_before_linears(spec):
        if norm.gamma in norms:
            _even_out(norm, readers, torch.cat(norms[norm.gamma]))
    for layer in _layers(spec):
        if isinstance(layer, LinearSpec | EmbeddingsSpec):
            _round(layer, _WEIGHT_LEVELS if isinstance(layer, LinearSpec) else _EMBEDDING_LEVELS)


def _norms_before_linears(spec: TransformerSpec) -> Iterator[tuple[Any, list[LinearSpec]]]:
    """The norms whose output only linear layers read. In a post-norm stack the residual reads it too."""
    for stack in (spec.encoder, spec.decoder):
        for layer in stack.layer if stack.pre_norm else []:
            for attention in (layer.self_attention, getattr(layer, "attention", None)):
                if attention:
                    yield attention.layer_norm, attention.linear[:1]
            gate = [layer.ffn.linear_0_noact] if hasattr(layer.ffn, "linear_0_noact") else []
            yield layer.ffn.layer_norm, [layer.ffn.linear_0, *gate]
    # A factor between the last norm and the output layer, as in T5, comes only with a norm that has no offset.
    decoder = spec.decoder
    yield decoder.layer_norm if decoder.pre_norm else decoder.layer[-1].ffn.layer_norm, [decoder.projection]


def _even_out(norm: Any, readers: list[LinearSpec], outputs: Tensor) -> None:
    """Centre and scale each channel of the norm's output, and undo both in the layers that read it."""
    has_offset = hasattr(norm, "beta")
    centre = outputs.mean(0) if has_offset else torch.zeros_like(norm.gamma)
    spread = (outputs - centre).square().mean(0).sqrt()
    weight_spread = torch.cat([reader.weight for reader in readers]).square().mean(0).sqrt()
    scale = _floored(spread) ** _MIGRATION / _floored(weight_spread) ** (1 - _MIGRATION)
    norm.gamma = norm.gamma / scale
    if has_offset:
        norm.beta = (norm.beta - centre) / scale
    for reader in readers:
        reader.bias = reader.weight @ centre + (reader.bias if reader.has_bias() else 0)
        reader.weight = reader.weight * scale


def _floored(spread: Tensor) -> Tensor:
    """A channel that was quiet in the sample may not be in use."""
    return spread.clamp(min=spread.mean() / 20 + 1e-12)


def _round(layer: Any, levels: int) -> None:
    layer.weight_scale = levels / layer.weight.abs().amax(1).clamp(min=1e-12)
    layer.weight = (layer.weight * layer.weight_scale[:, None]).round_().to(torch.int8)


def _layers(spec: LayerSpec) -> Iterator[LayerSpec]:
    yield spec
    for value in vars(spec).values():
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, LayerSpec):
                yield from _layers(child)
