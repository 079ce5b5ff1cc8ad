"""Int8 weights that keep a model's quality, which CTranslate2's own rounding does not.

CTranslate2 rounds each row of a weight, and at run time each token's activations, on a scale set by the largest value.
GPT-2 has a few channels far larger than the rest, and a fitted bridge has a large diagonal; either leaves the rest
almost no levels. The steps before rounding change no output in float32; they only even out the numbers.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from ctranslate2.specs import LayerSpec, TransformerSpec
from ctranslate2.specs.common_spec import EmbeddingsSpec, LinearSpec
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from graftmt.decoding.ctranslate.rounding import round_to_fit_inputs, row_scales

# Processors without VNNI add two products of an unsigned and a signed byte in 16 bits, which overflows with
# weights beyond 64. An export may be run anywhere, so every weight matrix keeps to that.
_WEIGHT_LEVELS = 63
_EMBEDDING_LEVELS = 127
# How much of a channel's range moves from the activations into the weights (SmoothQuant's alpha).
_MIGRATION = 0.5

Inputs = dict[LinearSpec, Tensor]
"""A sample of what each linear layer reads: (tokens, width)."""


def sample_inputs(model: PreTrainedModel, spec: TransformerSpec, run: Callable[[], Any]) -> Inputs:
    """What the spec's linear layers read while `run` uses the model."""
    seen: dict[nn.Module, list[Tensor]] = {}

    def record(module: nn.Module, tensor: Tensor) -> None:
        seen.setdefault(module, []).append(tensor.flatten(0, -2))

    encoder = model.base_model.encoder
    linears = [module for module in model.modules() if isinstance(module, nn.Linear | Conv1D)]
    hooks = [module.register_forward_pre_hook(lambda module, args: record(module, args[0])) for module in linears]
    hooks.append(encoder.register_forward_hook(lambda module, _, output: record(module, output[0])))
    try:
        run()
    finally:
        for hook in hooks:
            hook.remove()

    # A spec's layer is a copy of one module or several stacked, so its first row tells which.
    modules = {_first_row(each.weight.T if isinstance(each, Conv1D) else each.weight): each for each in linears}
    found = {layer: modules.get(_first_row(layer.weight)) for layer in _layers(spec) if isinstance(layer, LinearSpec)}
    found |= {attention.linear[1]: encoder for attention in _cross_attentions(spec)}
    samples = {module: torch.cat(seen.pop(module)) for module in set(found.values()) if module in seen}
    return {layer: samples[module] for layer, module in found.items() if module in samples}


@torch.no_grad()
def quantize_int8(spec: TransformerSpec, inputs: Inputs, has_bridge: bool) -> None:
    """Replaces the spec's tensors and never writes to them: they are the model's own."""
    # The softmax ignores what all rows share, and in GPT-2 that is much of each row.
    output = spec.decoder.projection
    output.weight = output.weight - output.weight.mean(0)
    for attention in _cross_attentions(spec) if has_bridge else []:
        _rotate_heads(attention, int(spec.decoder.num_heads), inputs)
    for norm, readers in _norms_before_linears(spec):
        if readers[0] in inputs:
            _even_out(norm, readers, inputs)

    for layer in _layers(spec):
        if layer in inputs:
            sample = inputs.pop(layer)
            layer.weight_scale = row_scales(layer.weight, _WEIGHT_LEVELS)
            rounded = round_to_fit_inputs(layer.weight * layer.weight_scale[:, None], sample, _WEIGHT_LEVELS)
            _add_bias(layer, layer.weight @ sample.mean(0) - rounded @ sample.mean(0) / layer.weight_scale)
            layer.weight = rounded.to(torch.int8)
        elif isinstance(layer, LinearSpec | EmbeddingsSpec):
            levels = _WEIGHT_LEVELS if isinstance(layer, LinearSpec) else _EMBEDDING_LEVELS
            layer.weight_scale = row_scales(layer.weight, levels)
            layer.weight = (layer.weight * layer.weight_scale[:, None]).round_().to(torch.int8)


def _rotate_heads(attention: Any, heads: int, inputs: Inputs) -> None:
    """Turn each head's queries, keys and values by one rotation, which spreads a diagonal over the whole head."""
    query, memory, output = attention.linear
    size = len(query.weight) // heads
    rotation = torch.linalg.qr(torch.randn(size, size, generator=torch.Generator().manual_seed(0))).Q

    def turned(tensor: Tensor) -> Tensor:
        return (tensor.unflatten(-1, (-1, size)) @ rotation).flatten(-2)

    for layer in (query, memory):
        layer.weight, layer.bias = turned(layer.weight.T).T, turned(layer.bias)
    output.weight = turned(output.weight)
    if output in inputs:
        inputs[output] = turned(inputs[output])


def _norms_before_linears(spec: TransformerSpec) -> Iterator[tuple[Any, list[LinearSpec]]]:
    """The norms whose output only linear layers read. Within a post-norm stack the residual reads it too."""
    for stack in (spec.encoder, spec.decoder):
        for layer in stack.layer if stack.pre_norm else []:
            for attention in filter(None, (layer.self_attention, getattr(layer, "attention", None))):
                yield attention.layer_norm, attention.linear[:1]
            gate = [layer.ffn.linear_0_noact] if hasattr(layer.ffn, "linear_0_noact") else []
            yield layer.ffn.layer_norm, [layer.ffn.linear_0, *gate]
    yield _last_norm(spec.encoder), [attention.linear[1] for attention in _cross_attentions(spec)]
    yield _last_norm(spec.decoder), [spec.decoder.projection]


def _even_out(norm: Any, readers: list[LinearSpec], inputs: Inputs) -> None:
    """Centre and scale each channel of the norm's output, and undo both in the layers that read it."""
    sample, has_offset = inputs[readers[0]], hasattr(norm, "beta")
    centre = sample.mean(0) if has_offset else torch.zeros_like(norm.gamma)
    weights = torch.cat([reader.weight for reader in readers])
    scale = _spread(sample - centre) ** _MIGRATION / _spread(weights) ** (1 - _MIGRATION)
    norm.gamma = norm.gamma / scale
    if has_offset:
        norm.beta = (norm.beta - centre) / scale
    inputs |= dict.fromkeys(readers, (sample - centre) / scale)
    for reader in readers:
        _add_bias(reader, reader.weight @ centre)
        reader.weight = reader.weight * scale


def _spread(rows: Tensor) -> Tensor:
    """Of each column, with a floor: a channel that was quiet in the sample may not be in use."""
    spread = rows.square().mean(0).sqrt()
    return spread.clamp(min=spread.mean() / 20 + 1e-12)


def _add_bias(layer: LinearSpec, bias: Tensor) -> None:
    layer.bias = layer.bias + bias if layer.has_bias() else bias


def _first_row(weight: Tensor) -> bytes:
    return weight[0].detach().numpy().tobytes()


def _last_norm(stack: Any) -> Any:
    return stack.layer_norm if stack.pre_norm else stack.layer[-1].ffn.layer_norm


def _cross_attentions(spec: TransformerSpec) -> list[Any]:
    return [layer.attention for layer in spec.decoder.layer]


def _layers(spec: LayerSpec) -> Iterator[Any]:
    yield spec
    for value in vars(spec).values():
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, LayerSpec):
                yield from _layers(child)
