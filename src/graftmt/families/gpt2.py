"""GPT-2, as a decoder."""

from typing import Any

from graftmt.families.base import Family
from graftmt.families.parts import Affine, Attention, Ends, FeedForward


class Gpt2(Family):
    name = "GPT-2"
    roles = ("decoder",)
    layers = "h"
    pre_norm = True

    def grafted_modules(self, layer: Any) -> list[Any]:
        return [layer.crossattention, layer.ln_cross_attn]

    def cross_attention(self, layer: Any) -> Attention:
        block = layer.crossattention
        query, key, value, output = (*_maps(block.q_attn), *_maps(block.c_attn, 2), *_maps(block.c_proj))
        return Attention(query, key, value, output, layer.ln_cross_attn, block)

    def ends(self, stack: Any) -> Ends:
        return Ends(stack.transformer.wpe.weight, stack.transformer.ln_f, stack.config.activation_function)

    def self_attention(self, layer: Any) -> Attention:
        query, key, value, output = (*_maps(layer.attn.c_attn, 3), *_maps(layer.attn.c_proj))
        return Attention(query, key, value, output, layer.ln_1, layer.attn)

    def feed_forward(self, layer: Any) -> FeedForward:
        return FeedForward(_maps(layer.mlp.c_fc)[0], _maps(layer.mlp.c_proj)[0], layer.ln_2)


def _maps(conv: Any, count: int = 1) -> list[Affine]:
    """GPT-2 stores each matrix transposed, and those that read the same input as one."""
    weight, bias = Affine.of(conv)
    return list(map(Affine, weight.T.chunk(count), bias.chunk(count)))
